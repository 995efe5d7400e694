"""Grow trees of a limited number of leaves, on any back end, without growing them whole.

A node's split does not depend on the order of growth, so the best splits can be picked from any
larger tree that holds them. A shallow tree mostly does. Where it may not, the weakest split picked
from it bounds the search, since more candidates can only raise the least gain that is picked.
"""

from dataclasses import replace

import numpy as np

from fasttree.grow import grow_trees
from fasttree.grow.request import GrowRequest
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import join_trees, take_tree
from fasttree.model.pruning import BestFirst, keep_best_first
from fasttree.threads import run_jobs
from fasttree_kernels.records import Trees

_SPARE_DEPTH = 3
_MARGIN = 0.95  # Growth finds its gains from the rows, and pruning from the rounded leaves.
_LEAST_BOUND, _MOST_BOUND = 1e-280, 1e280  # Gains beyond these may have left the range of floats.


def _bound(pick: BestFirst) -> float:
    """A gain that every split of the final tree exceeds."""
    return min(_MARGIN * pick.least_gain, _MOST_BOUND) if pick.least_gain > _LEAST_BOUND else 0.0


def _may_go_deeper(pick: BestFirst, depth: int) -> bool:
    return not (pick.most_gains[pick.depths == depth] < _bound(pick)).all()


def grow_best_first(
    request: GrowRequest, backend: str, output_spec: OutputSpec, max_leaf_nodes: int
) -> Trees:
    """As `grow_trees`, with each tree's best `max_leaf_nodes - 1` splits, taken best first."""
    params = request.params
    max_leaf_nodes = int(max_leaf_nodes)
    deepest = min(params.max_depth, max_leaf_nodes - 1)
    shallow = min(deepest, (max_leaf_nodes - 1).bit_length() + _SPARE_DEPTH)
    picks: dict[int, BestFirst] = {}

    def grow(request: GrowRequest, numbers: list[int], depth: int, least_gain: float) -> None:
        limits = params._replace(max_depth=depth, min_impurity_decrease=least_gain)
        trees = grow_trees(
            replace(request, params=limits, seeds=np.take(request.seeds, numbers)), backend
        )

        def pick(slot: int) -> None:
            tree = take_tree(trees, slot)
            picks[numbers[slot]] = keep_best_first(
                tree, output_spec, request.criterion, max_leaf_nodes
            )

        run_jobs(pick, range(len(numbers)), request.n_threads)

    numbers = list(range(len(request.seeds)))
    grow(request, numbers, shallow, params.min_impurity_decrease)
    unsure = [t for t in numbers if shallow < deepest and _may_go_deeper(picks[t], shallow)]
    if unsure:
        again = replace(request, on_progress=lambda n_trees: None)
        bound = max(params.min_impurity_decrease, min(_bound(picks[t]) for t in unsure))
        grow(again, unsure, deepest, bound)
        # Targets that differ only in their last bits can give gains that miss the margin.
        short = [t for t in unsure if len(picks[t].depths) < max_leaf_nodes]
        if short and bound > params.min_impurity_decrease:
            grow(again, short, deepest, params.min_impurity_decrease)
    return join_trees([picks[t].tree for t in numbers], request.n_threads)
