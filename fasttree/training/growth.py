"""From checked input and a tree's settings to finished trees, for single trees and forests."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fasttree.binning.binned_table import BinnedTable, ClusterTable, bin_table
from fasttree.criteria import ABSOLUTE_ERROR, POISSON, Criterion
from fasttree.data.mapped import find_map
from fasttree.data.memory import memory_bytes
from fasttree.data.parts import PartedTable
from fasttree.data.table import Table
from fasttree.estimators.tables import lossy_fingerprint
from fasttree.grow import grow_trees
from fasttree.grow.best_first import grow_best_first
from fasttree.grow.memory import FIT_ROW_BYTES
from fasttree.grow.request import GrowRequest
from fasttree.model.model import Model
from fasttree.model.monotonic import clip_values
from fasttree.model.output_spec import OutputSpec
from fasttree.model.pruning import prune_by_cost
from fasttree.training import params as settings
from fasttree.training.monotonic import read_directions
from fasttree.training.targets import check_counts
from fasttree_kernels.records import Features, GrowthParams, Targets, Trees

_SPARE_BYTES_PER_THREAD = 1 << 28
_SPARE_SHARE = 0.25


class Training(NamedTuple):
    """The checked input of one `fit`. `classes` has an array for each output of a classifier."""

    table: Table
    targets: Targets
    output_spec: OutputSpec
    classes: list[np.ndarray]
    n_threads: int
    backend: str

    def bin(self, max_bins: int | str) -> BinnedTable:
        if isinstance(self.table, ClusterTable):
            return self.table
        return bin_table(self.table, max_bins, n_jobs=self.n_threads, backend=self.backend)

    def model_of(self, trees: Trees, binned: BinnedTable) -> Model:
        return Model(
            trees, binned.schema, self.output_spec, self.classes, lossy_fingerprint(binned)
        )


class TreeParams(NamedTuple):
    """A tree's checked settings. `directions` is as in `Features`, or None if all are free."""

    criterion: Criterion
    growth: GrowthParams
    max_leaf_nodes: int | None
    ccp_alpha: float
    directions: np.ndarray | None


def make_tree_params(
    parameters: Mapping[str, Any], criteria: Mapping[str, Criterion], training: Training
) -> TreeParams:
    """Check a single tree's `parameters`, and that they suit the input."""
    table = training.table
    targets = training.targets
    criterion = criteria[settings.check_choice("criterion", parameters["criterion"], criteria)]
    params = settings.make_growth_params(parameters, table.shape, targets.weights)
    if criterion == POISSON:
        check_counts(targets.values)
    if criterion == ABSOLUTE_ERROR and training.backend == "cuda":
        raise ValueError(
            "criterion='absolute_error' does not run on the GPU (backend='cuda', which 'auto' "
            "chooses for X in GPU memory). Use backend='cpu'."
        )
    return TreeParams(
        criterion,
        params,
        settings.check_limit("max_leaf_nodes", parameters["max_leaf_nodes"], 2),
        settings.check_amount("ccp_alpha", parameters["ccp_alpha"]),
        read_directions(parameters["monotonic_cst"], table.schema, training.output_spec),
    )


def _spare_bytes(training: Training, binned: BinnedTable) -> float:
    """A table that stays on disk gets a fixed amount, and others a share of the free memory."""
    fixed = _SPARE_BYTES_PER_THREAD * training.n_threads
    if isinstance(training.table, PartedTable) or find_map(binned.bins.codes) is not None:
        return fixed
    needed = binned.bins.codes.nbytes + FIT_ROW_BYTES * len(binned)
    return max(fixed, _SPARE_SHARE * (memory_bytes() - needed))


def make_request(
    training: Training, tree_params: TreeParams, binned: BinnedTable, seeds: np.ndarray
) -> GrowRequest:
    """A plan for trees on all rows."""
    schema = binned.schema
    directions = tree_params.directions
    features = None
    if directions is not None:
        features = Features(schema.categorical, directions)
    elif schema.unordered():
        features = Features(schema.categorical, np.zeros(schema.n_features, np.int8))
    return GrowRequest(
        binned.bins,
        training.targets,
        tree_params.criterion,
        tree_params.growth,
        seeds,
        n_threads=training.n_threads,
        features=features,
        spare_bytes=_spare_bytes(training, binned),
    )


def grow_unpruned(training: Training, tree_params: TreeParams, request: GrowRequest) -> Trees:
    if tree_params.max_leaf_nodes is None:
        return grow_trees(request, training.backend)
    return grow_best_first(
        request, training.backend, training.output_spec, tree_params.max_leaf_nodes
    )


def grow(training: Training, tree_params: TreeParams, request: GrowRequest) -> Trees:
    """Grow, prune, and only then clip: pruning needs the leaves' own values."""
    trees = grow_unpruned(training, tree_params, request)
    output_spec = training.output_spec
    if tree_params.ccp_alpha:
        trees = prune_by_cost(
            trees, output_spec, tree_params.criterion, tree_params.ccp_alpha, request.n_threads
        )
    if tree_params.directions is not None:
        trees = clip_values(trees, output_spec, tree_params.directions, request.n_threads)
    return trees
