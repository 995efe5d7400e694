"""Grow one tree, a node at a time."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.records import MISSING_RIGHT, NODE, Bins, Rules, Trees
from fasttree_kernels.reference.histogram import WEIGHT, Quantiser, histogram
from fasttree_kernels.reference.partition import partition
from fasttree_kernels.reference.scan import Search, Split, best_split, gain


def _shuffled_features(key: np.uint64, n_features: int) -> Iterator[int]:
    order = list(range(n_features))
    for position in range(n_features):
        partner = formulas.swap_partner(key, position, n_features)
        order[position], order[partner] = order[partner], order[position]
        yield order[position]


def _choose(search: Search, codes: np.ndarray, lanes: np.ndarray) -> Split | None:
    splits: list[Split] = []
    for n_drawn, feature in enumerate(_shuffled_features(search.key, codes.shape[1])):
        if splits and n_drawn >= search.rules.n_tried:
            break
        if split := best_split(search, feature, *histogram(codes[:, feature], lanes)):
            splits.append(split)
    if not splits:
        return None
    return max(splits, key=lambda s: (s.score, formulas.tie_rank(search.key, s.feature)))


class _Nodes:
    """A tree's arrays, filled in the order of its nodes."""

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes
        self.nodes: list[tuple[float, int, int]] = []
        self.weights: list[float] = []
        self.variances: list[float] = []
        self.classes: list[int] = []
        self.shares: list[float] = []

    def add_leaf(self, targets: np.ndarray, weights: np.ndarray) -> None:
        self.weights.append(weights.sum())
        weights = np.ldexp(weights, -np.frexp(weights.max())[1])
        classes, link = np.unique(targets), 0
        if len(classes) == 1:
            value = classes[0]
        elif self.n_classes > 2:
            value, link = len(self.classes), -len(classes)
            self.classes += list(classes)
            self.shares += [weights[targets == c].sum() / weights.sum() for c in classes]
        elif self.n_classes:
            value = np.average(targets, weights=weights)
        else:
            value = (weights / weights.sum() * targets).sum()
        if not self.n_classes:
            self.variances.append(np.average((targets - value) ** 2, weights=weights))
        self.nodes.append((value, len(targets), link))

    def as_trees(self) -> Trees:
        return Trees(
            np.array(self.nodes, NODE),
            np.array([0, len(self.nodes)]),
            np.array(self.weights, np.float64),
            np.array(self.variances, np.float64),
            np.array(self.classes, np.int32),
            np.array(self.shares, np.float64),
            np.array([0, len(self.classes)]),
        )


@np.errstate(over="ignore", invalid="ignore")
def grow_tree(
    bins: Bins, y: np.ndarray, weights: np.ndarray, quantiser: Quantiser, rules: Rules, seed: int
) -> Trees:
    """Grow a tree on the rows of positive weight, breadth first."""
    tree, root_weight = _Nodes(quantiser.n_classes), 0.0
    queue: deque = deque([(np.flatnonzero(weights), formulas.root_key(seed), 0, None)])
    while queue:
        rows, key, depth, frame = queue.popleft()
        targets, split = y[rows], None
        if depth < rules.max_depth and len(rows) >= rules.min_samples_split and np.ptp(targets):
            frame = quantiser.frame(frame, targets, weights[rows])
            lanes = quantiser.lanes(frame, targets, weights[rows])
            total = lanes.sum(axis=0)
            if depth == 0:
                root_weight = total[WEIGHT] / frame.weight_scale
            min_weight = rules.min_weight_fraction * root_weight * frame.weight_scale
            split = _choose(Search(bins.edges, rules, key, min_weight), bins.codes[rows], lanes)
        if split is None or formulas.gains_too_little(
            gain(rules.criterion, split.score, total, frame),
            root_weight * frame.weight_scale,
            rules.min_impurity_decrease,
        ):
            tree.add_leaf(targets, weights[rows])
            continue
        *children, missing_right = partition(bins, rows, split)
        feature = split.feature + MISSING_RIGHT * missing_right
        tree.nodes.append((split.threshold, feature, len(queue) + 1))
        for side, child in enumerate(children):
            queue.append((child, formulas.child_key(key, side), depth + 1, frame))
    return tree.as_trees()
