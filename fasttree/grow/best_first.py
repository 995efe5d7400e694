"""Grow trees of a limited number of leaves, on any back end, without growing them whole.

A node's split does not depend on the order of growth, so the best splits can be picked from any
larger tree that holds them. A shallow tree mostly does. Where it may not, the weakest split picked
from it bounds the search, since more candidates can only raise the least gain that is picked.
"""

from dataclasses import replace

import numpy as np

from fasttree.grow import grow_trees
from fasttree.grow.plan import Plan
from fasttree.model.head import Head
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


def grow_best_first(plan: Plan, backend: str, head: Head, max_leaf_nodes: int) -> Trees:
    """As `grow_trees`, with each tree's best `max_leaf_nodes - 1` splits, taken best first."""
    rules, max_leaf_nodes = plan.rules, int(max_leaf_nodes)
    deepest = min(rules.max_depth, max_leaf_nodes - 1)
    shallow = min(deepest, (max_leaf_nodes - 1).bit_length() + _SPARE_DEPTH)
    picks: dict[int, BestFirst] = {}

    def grow(plan: Plan, numbers: list[int], depth: int, least_gain: float) -> None:
        limits = rules._replace(max_depth=depth, min_impurity_decrease=least_gain)
        trees = grow_trees(replace(plan, rules=limits, seeds=np.take(plan.seeds, numbers)), backend)

        def pick(slot: int) -> None:
            tree = take_tree(trees, slot)
            picks[numbers[slot]] = keep_best_first(tree, head, rules.criterion, max_leaf_nodes)

        run_jobs(pick, range(len(numbers)), plan.n_threads)

    numbers = list(range(len(plan.seeds)))
    grow(plan, numbers, shallow, rules.min_impurity_decrease)
    unsure = [t for t in numbers if shallow < deepest and _may_go_deeper(picks[t], shallow)]
    if unsure:
        again = replace(plan, on_progress=lambda n_trees: None)
        bound = max(rules.min_impurity_decrease, min(_bound(picks[t]) for t in unsure))
        grow(again, unsure, deepest, bound)
        # Targets that differ only in their last bits can give gains that miss the margin.
        short = [t for t in unsure if len(picks[t].depths) < max_leaf_nodes]
        if short and bound > rules.min_impurity_decrease:
            grow(again, short, deepest, rules.min_impurity_decrease)
    return join_trees([picks[t].tree for t in numbers], plan.n_threads)
