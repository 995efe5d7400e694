"""From a training set and a tree's settings to finished trees, for single trees and forests."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fasttree.binning.binned_table import BinnedTable, lossy_fingerprint
from fasttree.binning.ranks import has_large_edges, rank_table
from fasttree.criteria import Criterion
from fasttree.data.mapped import find_map
from fasttree.data.memory import memory_bytes
from fasttree.data.parts import PartedTable
from fasttree.data.resident import limiting_resident
from fasttree.grow.best_first import grow_best_first
from fasttree.grow.memory import FIT_ROW_BYTES
from fasttree.grow.request import GrowRequest
from fasttree.model.kinds import ModelKind
from fasttree.model.model import Model, TreeParams
from fasttree.model.monotonic import clip_values
from fasttree.model.packing import count_trees
from fasttree.model.pruning import prune_by_cost
from fasttree.training.missing import find_missing_features
from fasttree.training.monotonic import read_directions
from fasttree.training.params import make_growth_params
from fasttree.training.targets import check_counts
from fasttree.training.training_set import TrainingSet
from fasttree.validation import check_amount, check_choice, check_limit
from fasttree_kernels.records import Features, Trees

_SPARE_BYTES_PER_THREAD = 1 << 28
_SPARE_SHARE = 0.25
# A deeper tree keeps the pages of mapped values. Each of its small nodes would wait for one to be
# mapped again, which makes growth three times as slow.
_MAX_DEPTH_WITH_RELEASE = 14


def _check_criterion(criterion: Criterion, training_set: TrainingSet) -> None:
    if criterion.needs_counts:
        check_counts(training_set.targets.values, criterion.name)
    if training_set.executor.backend == "cuda" and not criterion.runs_on_gpu:
        raise ValueError(
            f"criterion={criterion.name!r} does not run on the GPU (backend='cuda', which 'auto' "
            "chooses for X in GPU memory). Use backend='cpu'."
        )


def make_tree_params(
    kind: ModelKind, settings: Mapping[str, Any], training_set: TrainingSet
) -> TreeParams:
    """Check one tree's `settings`, and that they suit the input."""
    table = training_set.executor.table
    criterion = kind.criteria[check_choice("criterion", settings["criterion"], kind.criteria)]
    growth = make_growth_params(settings, table.shape, training_set.targets.weights)
    _check_criterion(criterion, training_set)
    return TreeParams(
        criterion=criterion,
        growth=growth,
        max_leaf_nodes=check_limit("max_leaf_nodes", settings["max_leaf_nodes"], 2),
        ccp_alpha=check_amount("ccp_alpha", settings["ccp_alpha"]),
        directions=read_directions(
            settings["monotonic_cst"], table.schema, training_set.output_spec
        ),
    )


class Grower:
    """Bins a training set, and grows trees of the same `params` on it."""

    def __init__(self, params: TreeParams, training_set: TrainingSet, max_bins: int | str) -> None:
        self.params = params
        self._training_set = training_set
        self._executor = training_set.executor
        self._binned = self._bin(max_bins)
        self._missing_features = find_missing_features(self._binned.stored_bins, training_set)

    def _bin(self, max_bins: int | str) -> BinnedTable:
        executor = self._executor
        if max_bins == "auto" and executor.backend == "cpu" and has_large_edges(executor.table):
            return rank_table(executor.table, executor.n_threads)
        return executor.bin(max_bins)

    def request(self, seeds: np.ndarray) -> GrowRequest:
        """A request for one tree per seed, each on all rows."""
        binned = self._binned if self._executor.backend == "cpu" else self._binned.as_dense()
        return GrowRequest(
            bins=binned.stored_bins,
            targets=self._training_set.targets,
            criterion=self.params.criterion,
            params=self.params.growth,
            seeds=seeds,
            n_threads=self._executor.n_threads,
            features=self._feature_constraints(),
            lossy_values=None if binned.is_sparse else binned.lossy_values,
            pure_bins=self._binned._pure_bins,
            spare_bytes=self._spare_bytes(),
        )

    def grow_unpruned(self, request: GrowRequest) -> Trees:
        max_leaf_nodes = self.params.max_leaf_nodes
        if max_leaf_nodes is None:
            return self._grow_to_depth(request)
        output_spec = self._training_set.output_spec
        return grow_best_first(request, self._grow_to_depth, output_spec, max_leaf_nodes)

    def _grow_to_depth(self, request: GrowRequest) -> Trees:
        if request.params.max_depth > _MAX_DEPTH_WITH_RELEASE:
            return self._executor.grow(request)
        with limiting_resident(block.values for block in self._binned.value_blocks):
            return self._executor.grow(request)

    def grow(self, request: GrowRequest) -> Trees:
        """Grow, prune, and only then clip to the constraints: pruning needs unclipped leaves."""
        params = self.params
        output_spec = self._training_set.output_spec
        n_threads = request.n_threads
        trees = self.grow_unpruned(request)
        if params.ccp_alpha:
            trees = prune_by_cost(trees, output_spec, params.criterion, params.ccp_alpha, n_threads)
        if params.directions is not None:
            trees = clip_values(trees, output_spec, params.directions, n_threads)
        return trees

    def model_of(self, trees: Trees) -> Model:
        return Model(
            trees=trees,
            schema=self._binned.schema.with_targets(self._training_set.target_names),
            output_spec=self._training_set.output_spec,
            classes=self._training_set.classes,
            fingerprint=lossy_fingerprint(self._binned),
            tree_params=(self.params,) * count_trees(trees),
            precision=self._binned._precision,
            missing_features=self._missing_features,
        )

    def _feature_constraints(self) -> Features | None:
        schema = self._binned.schema
        if self.params.directions is not None:
            return Features(schema.categorical, self.params.directions)
        if schema.unordered():
            return Features(schema.categorical, np.zeros(schema.n_features, np.int8))
        return None

    def _spare_bytes(self) -> float:
        """A table that stays on disk gets a fixed amount, and others a share of the free memory."""
        codes = self._binned.stored_bins.codes
        fixed = _SPARE_BYTES_PER_THREAD * self._executor.n_threads
        if isinstance(self._executor.table, PartedTable) or find_map(codes) is not None:
            return fixed
        needed = codes.nbytes + FIT_ROW_BYTES * len(self._binned)
        return max(fixed, _SPARE_SHARE * (memory_bytes() - needed))
