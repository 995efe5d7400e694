"""Grow trees of a limited number of leaves, on any back end, without growing them in full.

A node's split does not depend on the order of growth, so the best splits can be picked from any
larger tree that holds them. A shallow tree mostly does. Where it may not, the tree is grown again
deeper, without the splits that gain less than the weakest one picked so far: more candidates can
only raise the smallest gain that is picked.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fasttree.grow.request import GrowRequest
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import join_trees, take_tree
from fasttree.model.pruning import BestFirst, keep_best_first
from fasttree.threads import run_jobs
from fasttree_kernels.records import Trees

_SPARE_DEPTH = 3  # How much deeper than a balanced tree the shallow one is.
_MARGIN = 0.95  # Growth finds its gains from the rows, and pruning from the rounded leaves.
# Gains outside these limits may have underflowed or overflowed.
_MIN_TRUSTED_GAIN = 1e-280
_MAX_TRUSTED_GAIN = 1e280


def _gain_bound(pick: BestFirst) -> float:
    """A gain that every split of the final tree exceeds."""
    if pick.min_gain > _MIN_TRUSTED_GAIN:
        return min(_MARGIN * pick.min_gain, _MAX_TRUSTED_GAIN)
    return 0.0


def _may_go_deeper(pick: BestFirst, max_depth: int) -> bool:
    """Whether a leaf that `max_depth` stopped could have a split that is good enough."""
    max_gains = pick.max_leaf_gains[pick.leaf_depths == max_depth]
    return not (max_gains < _gain_bound(pick)).all()


def grow_best_first(
    request: GrowRequest,
    grow: Callable[[GrowRequest], Trees],
    output_spec: OutputSpec,
    max_leaf_nodes: int,
) -> Trees:
    """The trees that `grow` would give, each cut to its best `max_leaf_nodes - 1` splits."""
    params = request.params
    max_leaf_nodes = int(max_leaf_nodes)
    full_depth = min(params.max_depth, max_leaf_nodes - 1)
    shallow_depth = min(full_depth, (max_leaf_nodes - 1).bit_length() + _SPARE_DEPTH)
    picks: dict[int, BestFirst] = {}

    def grow_and_pick(request: GrowRequest, numbers: list[int], depth: int, gain: float) -> None:
        """Set `picks` for these trees, grown up to `depth` with splits of at least this `gain`."""
        limits = params._replace(max_depth=depth, min_impurity_decrease=gain)
        seeds = np.take(request.seeds, numbers)
        trees = grow(replace(request, params=limits, seeds=seeds))

        def pick(index: int) -> BestFirst:
            tree = take_tree(trees, index)
            return keep_best_first(tree, output_spec, request.criterion, max_leaf_nodes)

        new_picks = run_jobs(pick, range(len(numbers)), request.n_threads)
        picks.update(zip(numbers, new_picks, strict=True))

    all_trees = list(range(len(request.seeds)))
    grow_and_pick(request, all_trees, shallow_depth, params.min_impurity_decrease)
    unsure = []
    if shallow_depth < full_depth:
        unsure = [tree for tree in all_trees if _may_go_deeper(picks[tree], shallow_depth)]
    if unsure:
        silent_request = replace(request, on_progress=lambda n_trees: None)
        bound = min(_gain_bound(picks[tree]) for tree in unsure)
        bound = max(params.min_impurity_decrease, bound)
        grow_and_pick(silent_request, unsure, full_depth, bound)
        # Targets that differ only in their last bits can give gains that miss the margin.
        too_small = [tree for tree in unsure if len(picks[tree].leaf_depths) < max_leaf_nodes]
        if too_small and bound > params.min_impurity_decrease:
            grow_and_pick(silent_request, too_small, full_depth, params.min_impurity_decrease)
    return join_trees([picks[tree].tree for tree in all_trees], request.n_threads)
