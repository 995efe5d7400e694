"""Grow one tree, a node at a time."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.records import Bins, Features, GrowthParams, Trees
from fasttree_kernels.reference.criteria import criterion_type
from fasttree_kernels.reference.histogram import Quantiser
from fasttree_kernels.reference.leaves import Nodes
from fasttree_kernels.reference.partition import partition
from fasttree_kernels.reference.scan import Search, Split, best_split


class Problem(NamedTuple):
    bins: Bins
    y: np.ndarray  # (n_rows, n_outputs)
    quantiser: Quantiser
    params: GrowthParams
    features: Features


def _shuffled_features(key: np.uint64, n_features: int) -> Iterator[int]:
    order = list(range(n_features))
    for position in range(n_features):
        partner = formulas.swap_partner(key, position, n_features)
        order[position], order[partner] = order[partner], order[position]
        yield order[position]


def _choose(search: Search, codes: np.ndarray) -> Split | None:
    splits: list[Split] = []
    for n_drawn, feature in enumerate(_shuffled_features(search.key, codes.shape[1])):
        if splits and n_drawn >= search.params.max_features:
            break
        if split := best_split(search, feature, codes[:, feature]):
            splits.append(split)
    return max(
        splits, key=lambda s: (s.merit, formulas.tie_rank(search.key, s.feature)), default=None
    )


def _child_bounds(bounds: tuple[float, float], direction: int, middle: float) -> list:
    if not direction:
        return [bounds, bounds]
    return [(bounds[0], middle), (middle, bounds[1])][::direction]


@np.errstate(all="ignore")
def grow_tree(problem: Problem, weights: np.ndarray, seed: int) -> Trees:
    """Grow a tree on the rows of positive weight, breadth first."""
    bins, y, quantiser, params, features = problem
    tree = Nodes(quantiser.criterion, quantiser.n_classes)
    root_weight = 0.0
    root = np.flatnonzero(weights), formulas.root_key(seed), 0, None, (-np.inf, np.inf)
    queue: deque = deque([root])
    while queue:
        rows, key, depth, frame, bounds = queue.popleft()
        targets = y[rows]
        split = None
        tree.describe(targets, weights[rows])
        is_mixed = (targets != targets[0]).any()
        if depth < params.max_depth and len(rows) >= params.min_samples_split and is_mixed:
            frame = quantiser.frame(frame, targets, weights[rows])
            lanes = quantiser.lanes(frame, targets, weights[rows])
            criterion = criterion_type(quantiser)(frame, targets, lanes)
            if depth == 0:
                root_weight = float(criterion.weight) / frame.weight_scale
            min_weight = params.min_weight_fraction * root_weight * frame.weight_scale
            search = Search(bins.edges, params, features, criterion, key, min_weight, bounds)
            split = _choose(search, bins.codes[rows])
        if split is None or formulas.gains_too_little(
            criterion.gain(split.score) / y.shape[1],
            root_weight * frame.weight_scale,
            params.min_impurity_decrease,
        ):
            tree.add_leaf(targets, weights[rows])
            continue
        *children, goes_right = partition(bins, rows, split)
        tree.add_split(split, features.categorical[split.feature], goes_right, len(queue) + 1)
        child_bounds = _child_bounds(bounds, features.directions[split.feature], split.middle)
        for side, child in enumerate(children):
            queue.append(
                (child, formulas.child_key(key, side), depth + 1, frame, child_bounds[side])
            )
    return tree.as_trees()
