"""Grow one tree, a node at a time."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.records import Bins, Features, GrowthParams, LossyValues, Trees
from fasttree_kernels.reference.criteria.base import NodeCriterion
from fasttree_kernels.reference.leaves import TreeWriter
from fasttree_kernels.reference.partition import partition
from fasttree_kernels.reference.quantiser import Quantiser, Scales
from fasttree_kernels.reference.scan import (
    Search,
    Split,
    best_of_feature,
    best_of_node,
    list_candidates,
    missing_bin,
    refine_split,
)
from fasttree_kernels.reference.slots import Slots, zoom

Bounds = tuple[float, float]


class Problem(NamedTuple):
    """What all trees of a fit have in common. `targets` is (n_rows, n_outputs)."""

    bins: Bins
    lossy_values: LossyValues | None
    targets: np.ndarray
    n_classes: int
    criterion: type[NodeCriterion]
    quantiser: Quantiser
    params: GrowthParams
    features: Features


class PendingNode(NamedTuple):
    """A node that has yet to become a split or a leaf.

    Attributes
    ----------
    rows : ndarray of shape (n_node_rows,)
        Its rows in the table, rising.
    targets, weights : ndarray
        Those of its rows.
    key : uint64
        Its source of randomness.
    depth : int
        0 at the root.
    parent_scales : Scales or None
        None at the root.
    bounds : tuple of float
        The lowest and the highest value that monotonic constraints allow it.
    root_weight : float or None
        The weight of its tree, as the root's scales rounded it. None at the root itself.
    """

    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    key: np.uint64
    depth: int = 0
    parent_scales: Scales | None = None
    bounds: Bounds = (-np.inf, np.inf)
    root_weight: float | None = None


@np.errstate(all="ignore")
def grow_tree(problem: Problem, weights: np.ndarray, seed: int) -> Trees:
    """Grow a tree on the rows whose `weights` (n_rows,) are positive, breadth first."""
    tree = TreeWriter(problem.criterion, problem.n_classes)
    queue = deque([make_root(problem, weights, seed)])
    while queue:
        node = queue.popleft()
        tree.add_node_stats(node.targets, node.weights)
        split = None
        if may_split(problem.params, node):
            search = start_search(problem, node)
            split = _find_split(problem, search, node)
        if split is None or _gains_too_little(search, node, split):
            tree.add_leaf(node.targets, node.weights)
            continue

        left_rows, right_rows, goes_right = partition(node.rows, split)
        is_categorical = problem.features.categorical[split.feature]
        tree.add_split(split, is_categorical, goes_right, link=len(queue) + 1)
        bounds = _child_bounds(node.bounds, problem.features.directions[split.feature], split)
        for side, rows in enumerate([left_rows, right_rows]):
            child = PendingNode(
                rows=rows,
                targets=problem.targets[rows],
                weights=weights[rows],
                key=formulas.child_key(node.key, side),
                depth=node.depth + 1,
                parent_scales=search.criterion.scales,
                bounds=bounds[side],
                root_weight=_root_weight(node, search.criterion),
            )
            queue.append(child)
    return tree.finish()


def make_root(problem: Problem, weights: np.ndarray, seed: int) -> PendingNode:
    """The node of all rows of positive weight."""
    rows = np.flatnonzero(weights > 0)
    return PendingNode(rows, problem.targets[rows], weights[rows], formulas.root_key(seed))


def may_split(params: GrowthParams, node: PendingNode) -> bool:
    """Whether a node is shallow enough, has enough rows, and has targets that differ."""
    return (
        node.depth < params.max_depth
        and len(node.rows) >= params.min_samples_split
        and bool((node.targets != node.targets[0]).any())
    )


def start_search(problem: Problem, node: PendingNode) -> Search:
    """Choose a node's scales, and apply the criterion to its rows."""
    target_range = problem.criterion.target_range(node.targets)
    scales = problem.quantiser.choose_scales(node.parent_scales, node.weights, target_range)
    criterion = problem.criterion(node.targets, node.weights, problem.n_classes, scales)
    min_weight = problem.params.min_weight_fraction * _root_weight(node, criterion)
    return Search(
        edges=problem.bins.edges,
        params=problem.params,
        features=problem.features,
        criterion=criterion,
        key=node.key,
        min_weight=min_weight * scales.weight_scale,
        bounds=node.bounds,
    )


def _root_weight(node: PendingNode, criterion: NodeCriterion) -> float:
    if node.root_weight is None:
        return float(criterion.node_weight) / criterion.scales.weight_scale
    return node.root_weight


def shuffled_features(key: np.uint64, n_features: int) -> Iterator[int]:
    """All features, in the order in which a node draws them."""
    order = list(range(n_features))
    for position in range(n_features):
        if n_features > formulas.MAX_SWAPPED_FEATURES:
            yield int(formulas.shuffled_feature(key, position, n_features))
            continue
        partner = formulas.swap_partner(key, position, n_features)
        order[position], order[partner] = order[partner], order[position]
        yield order[position]


def slots_of(problem: Problem, node: PendingNode, feature: int) -> Slots:
    """The slots of a node's rows in one feature: their bins, or finer ones."""
    column = problem.lossy_values[feature] if problem.lossy_values else None
    bins = Slots(
        numbers=problem.bins.codes[node.rows, feature],
        missing=missing_bin(problem.bins.edges, feature),
        values=None if column is None else column[node.rows].astype(np.float64),
    )
    return zoom(bins, node.key, feature, problem.params.random_thresholds)


def _find_split(problem: Problem, search: Search, node: PendingNode) -> Split | None:
    """The best split among `max_features` random features, or more while all are constant."""
    splits: list[Split] = []
    all_are_constant = True
    for n_drawn, feature in enumerate(shuffled_features(node.key, problem.bins.codes.shape[1])):
        if n_drawn >= problem.params.max_features and not all_are_constant:
            break
        slots = slots_of(problem, node, feature)
        if slots.is_constant:
            continue
        all_are_constant = False
        if candidates := list_candidates(search, feature, slots):
            splits.append(best_of_feature(search, candidates))
    best = best_of_node(search, splits)
    return best and refine_split(search, best)


def _gains_too_little(search: Search, node: PendingNode, split: Split) -> bool:
    criterion = search.criterion
    gain = criterion.gain(split.score) / criterion.n_outputs
    root_weight = _root_weight(node, criterion) * criterion.scales.weight_scale
    return formulas.gains_too_little(gain, root_weight, search.params.min_impurity_decrease)


def _child_bounds(bounds: Bounds, direction: int, split: Split) -> tuple[Bounds, Bounds]:
    """The bounds of the left child and of the right one."""
    if direction == 0:
        return bounds, bounds
    lowest, highest = bounds
    below = (lowest, split.middle)
    above = (split.middle, highest)
    return (below, above) if direction > 0 else (above, below)
