"""A tree's arrays, with values from the real targets and weights."""

import numpy as np

from fasttree_kernels.records import CATEGORICAL, MISSING_RIGHT, NODE, Trees
from fasttree_kernels.reference.criteria import weighted_median
from fasttree_kernels.reference.scan import Split


def _near_one(weights: np.ndarray) -> np.ndarray:
    return np.ldexp(weights, -np.frexp(weights.max())[1])


def _regress(criterion: str, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Each output's value, and their mean impurity."""
    shares = weights / weights.sum()
    if criterion == "absolute_error":
        values = np.array([weighted_median(column, weights)[0] for column in targets.T])
        return values, (shares @ np.abs(targets - values)).mean()
    values = np.where((targets == targets[0]).all(axis=0), targets[0], shares @ targets)
    if criterion == "poisson":
        logs = np.log(np.where(targets > 0, targets / values, 1))
        return values, (shares @ (targets * logs)).mean()
    return values, (shares @ (targets - values) ** 2).mean()


class Nodes:
    """Filled in the order of the nodes."""

    def __init__(self, criterion: str, n_classes: int) -> None:
        self.criterion = criterion
        self.n_classes = n_classes
        self.nodes: list[tuple[float, int, int]] = []
        self.lists: dict[str, list] = {name: [] for name in Trees._fields}

    def describe(self, targets: np.ndarray, weights: np.ndarray) -> None:
        """Keep what a node's leaves cannot tell of it."""
        if self.criterion == "absolute_error":
            values, impurity = _regress(self.criterion, targets, _near_one(weights))
            self.lists["node_values"] += list(values)
            self.lists["node_impurities"].append(impurity)

    def add_split(self, split: Split, by_level: bool, goes_right: np.ndarray, link: int) -> None:
        value = split.threshold
        if by_level:
            value = len(self.lists["level_sets"])
            bits = np.pad(goes_right[:-1], (0, -(len(goes_right) - 1) % 64))
            self.lists["level_sets"] += list(np.packbits(bits, bitorder="little").view("<i8"))
        flags = MISSING_RIGHT * goes_right[-1] + CATEGORICAL * by_level
        self.nodes.append((value, split.feature + flags, link))

    def add_leaf(self, targets: np.ndarray, weights: np.ndarray) -> None:
        self.lists["leaf_weights"].append(weights.sum())
        weights = _near_one(weights)
        is_single = targets.shape[1] == 1
        if self.n_classes:
            numbers = np.unique(targets)
            sums = [weights[(targets == number).any(axis=1)].sum() for number in numbers]
            values = np.array(sums) / weights.sum()
        else:
            values, impurity = _regress(self.criterion, targets, weights)
            numbers = np.arange(len(values))
            self.lists["leaf_impurities"].append(impurity)
        if is_single and self.n_classes and len(numbers) == 1:
            self.nodes.append((numbers[0], len(targets), 0))
        elif is_single and self.n_classes <= 2:
            self.nodes.append((values[-1], len(targets), 0))
        else:
            self.nodes.append((len(self.lists["mixed_shares"]), len(targets), -len(numbers)))
            self.lists["mixed_classes"] += list(numbers)
            self.lists["mixed_shares"] += list(values)

    def as_trees(self) -> Trees:
        lists = self.lists
        return Trees._make(np.array(own, np.float64) for own in lists.values())._replace(
            nodes=np.array(self.nodes, NODE),
            node_starts=np.array([0, len(self.nodes)]),
            mixed_classes=np.array(lists["mixed_classes"], np.int32),
            mixed_starts=np.array([0, len(lists["mixed_classes"])]),
            level_sets=np.array(lists["level_sets"], np.int64),
            set_starts=np.array([0, len(lists["level_sets"])]),
        )
