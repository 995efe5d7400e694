"""From checked input and a tree's settings to finished trees, for single trees and forests."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.binned import BinnedTable, ClusterTable, bin_table
from fasttree.data.mapped import find_map
from fasttree.data.memory import memory_bytes
from fasttree.data.parts import PartedTable
from fasttree.data.table import Table
from fasttree.estimators import settings
from fasttree.estimators.constraints import read_directions
from fasttree.estimators.tables import lossy_fingerprint
from fasttree.estimators.targets import check_counts
from fasttree.grow import grow_trees
from fasttree.grow.best_first import grow_best_first
from fasttree.grow.memory import FIT_ROW_BYTES
from fasttree.grow.plan import Plan
from fasttree.model.constraints import clip_values
from fasttree.model.fitted import Model
from fasttree.model.head import Head
from fasttree.model.pruning import prune_by_cost
from fasttree_kernels.records import ABSOLUTE, POISSON, Features, Rules, Targets, Trees

_SPARE_BYTES_PER_THREAD = 1 << 28
_SPARE_SHARE = 0.25


class Training(NamedTuple):
    """The checked input of one `fit`. `classes` has an array for each output of a classifier."""

    table: Table
    targets: Targets
    head: Head
    classes: list[np.ndarray]
    n_threads: int
    backend: str

    def bin(self, max_bins: int | str) -> BinnedTable:
        if isinstance(self.table, ClusterTable):
            return self.table
        return bin_table(self.table, max_bins, n_jobs=self.n_threads, backend=self.backend)

    def model_of(self, trees: Trees, binned: BinnedTable) -> Model:
        return Model(trees, binned.schema, self.head, self.classes, lossy_fingerprint(binned))


class Recipe(NamedTuple):
    """A tree's checked settings. `directions` is as in `Features`, or None if all are free."""

    rules: Rules
    max_leaf_nodes: int | None
    ccp_alpha: float
    directions: np.ndarray | None


def make_recipe(
    parameters: Mapping[str, Any], criteria: Mapping[str, int], training: Training
) -> Recipe:
    """Check a single tree's `parameters`, and that they suit the input."""
    table, targets = training.table, training.targets
    rules = settings.make_rules(parameters, criteria, table.shape, targets.weights)
    if rules.criterion == POISSON:
        check_counts(targets.values)
    if rules.criterion == ABSOLUTE and training.backend == "cuda":
        raise ValueError(
            "criterion='absolute_error' does not run on the GPU (backend='cuda', which 'auto' "
            "chooses for X in GPU memory). Use backend='cpu'."
        )
    return Recipe(
        rules,
        settings.check_limit("max_leaf_nodes", parameters["max_leaf_nodes"], 2),
        settings.check_amount("ccp_alpha", parameters["ccp_alpha"]),
        read_directions(parameters["monotonic_cst"], table.schema, training.head),
    )


def _spare_bytes(training: Training, binned: BinnedTable) -> float:
    """A table that stays on disk gets a fixed amount, and others a share of the free memory."""
    fixed = _SPARE_BYTES_PER_THREAD * training.n_threads
    if isinstance(training.table, PartedTable) or find_map(binned.bins.codes) is not None:
        return fixed
    needed = binned.bins.codes.nbytes + FIT_ROW_BYTES * len(binned)
    return max(fixed, _SPARE_SHARE * (memory_bytes() - needed))


def make_plan(training: Training, recipe: Recipe, binned: BinnedTable, seeds: np.ndarray) -> Plan:
    """A plan for trees on all rows."""
    schema, directions = binned.schema, recipe.directions
    features = None
    if directions is not None:
        features = Features(schema.categorical, directions)
    elif schema.unordered():
        features = Features(schema.categorical, np.zeros(schema.n_features, np.int8))
    return Plan(
        binned.bins,
        training.targets,
        recipe.rules,
        seeds,
        n_threads=training.n_threads,
        features=features,
        spare_bytes=_spare_bytes(training, binned),
    )


def grow_unpruned(training: Training, recipe: Recipe, plan: Plan) -> Trees:
    if recipe.max_leaf_nodes is None:
        return grow_trees(plan, training.backend)
    return grow_best_first(plan, training.backend, training.head, recipe.max_leaf_nodes)


def grow(training: Training, recipe: Recipe, plan: Plan) -> Trees:
    """Grow, prune, and only then clip: pruning needs the leaves' own values."""
    trees, head = grow_unpruned(training, recipe, plan), training.head
    if recipe.ccp_alpha:
        trees = prune_by_cost(trees, head, recipe.rules.criterion, recipe.ccp_alpha, plan.n_threads)
    if recipe.directions is not None:
        trees = clip_values(trees, head, recipe.directions, plan.n_threads)
    return trees
