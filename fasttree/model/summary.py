"""The statistics of every node of one tree, merged from its leaves'."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fasttree.criteria import ABSOLUTE_ERROR, ENTROPY, POISSON, Criterion
from fasttree.model.output_spec import OutputSpec
from fasttree_kernels.cpu.model import summarise
from fasttree_kernels.formulas import LARGEST
from fasttree_kernels.records import Trees

Value = TypeVar("Value")


class _Lazy(Generic[Value]):
    """`functools.cached_property`, less the one lock that Python 3.11 takes for all instances."""

    def __init__(self, build: Callable[[Any], Value]) -> None:
        self._build = build

    def __get__(self, owner: Any, kind: Any = None) -> Value:
        value = vars(owner)[self._build.__name__] = self._build(owner)
        return value


class Order(NamedTuple):
    """`ids` is indexed by position in `Trees.nodes`; the others by id. The root's depth is 0."""

    ids: np.ndarray
    right: np.ndarray
    depths: np.ndarray


class ClassLists(NamedTuple):
    """A node's rising classes and their shares take `lengths[node]` entries from `starts[node]`."""

    starts: np.ndarray
    lengths: np.ndarray
    classes: np.ndarray
    shares: np.ndarray


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers of every range(start, start + length), end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths)


def leaf_entries(tree: Trees, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each value in `leaves`, nodes of a tree with several: its leaf's place, column and size."""
    numbers = leaves["value"].astype(np.intp)
    lengths = -leaves["link"].astype(np.intp)
    pure = np.flatnonzero(lengths == 0)
    mixed = spans(numbers, lengths)
    return (
        np.append(pure, np.arange(len(leaves)).repeat(lengths)),
        np.append(numbers[pure], tree.mixed_classes[mixed]),
        np.append(np.ones(len(pure)), tree.mixed_shares[mixed]),
    )


def _poisson_excess(side: np.ndarray, whole: np.ndarray, difference: np.ndarray) -> np.ndarray:
    """Half the deviance of a child's mean from its parent's, without cancelling large terms."""
    with np.errstate(all="ignore"):
        is_near = np.abs(difference) < 0.5 * whole
        logs = np.where(is_near, np.log1p(difference / whole), np.log(side) - np.log(whole))
        return np.where((side > 0) & (whole > 0), side * logs, 0.0) - difference


class Summary:
    """Arrays are built when first asked for, and indexed by id: the node's place in preorder.

    Values are as growth found them, before any constraint clipped them.
    """

    def __init__(self, tree: Trees, output_spec: OutputSpec, criterion: Criterion) -> None:
        self.tree = tree
        self.output_spec = output_spec
        self.criterion = criterion
        self.n_nodes = len(tree.nodes)

    # ---- Structure

    @_Lazy
    def order(self) -> Order:
        order = Order._make(np.empty(self.n_nodes, np.intp) for _ in Order._fields)
        summarise.number_nodes(self.tree.nodes["link"].copy(), *order)
        return order

    @_Lazy
    def splits(self) -> np.ndarray:
        return np.flatnonzero(self.order.right >= 0)

    @_Lazy
    def children(self) -> tuple[np.ndarray, np.ndarray]:
        """(n_splits,) twice: the left ones and the right ones."""
        return self.splits + 1, self.order.right.take(self.splits)

    @_Lazy
    def leaf_positions(self) -> np.ndarray:
        return np.flatnonzero(self.tree.nodes["link"] <= 0)

    @_Lazy
    def leaves(self) -> np.ndarray:
        """The leaves' ids, in the order in which `Trees` keeps their statistics."""
        return self.order.ids.take(self.leaf_positions)

    def by_id(self, by_position: np.ndarray) -> np.ndarray:
        ordered = np.empty(by_position.shape, by_position.dtype)
        ordered[self.order.ids] = by_position
        return ordered

    def _leaf_field(self, name: str) -> np.ndarray:
        return self.tree.nodes[name][self.leaf_positions]

    def _at_leaves(self, values: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """(n_nodes, ...) `values` at the leaves, and 0 at splits."""
        spread: np.ndarray = np.zeros((self.n_nodes, *values.shape[1:]), dtype)
        spread[self.leaves] = values
        return spread

    # ---- Sizes

    def _add_up(self, at_leaves: np.ndarray) -> np.ndarray:
        totals = self._at_leaves(at_leaves)
        summarise.add_up(self.order.right, self.splits, totals)
        return totals

    @_Lazy
    def counts(self) -> np.ndarray:
        return self._add_up(self._leaf_field("feature")).astype(np.intp)

    @_Lazy
    def weights(self) -> np.ndarray:
        return self._add_up(self.tree.leaf_weights)

    @_Lazy
    def _child_shares(self) -> list[np.ndarray]:
        return [self.weights[side] / self.weights[self.splits] for side in self.children]

    # ---- Values

    def _leaf_values(self) -> np.ndarray:
        """(n_leaves,) the nodes' `value`, as it was before clipping."""
        if self.output_spec.is_scalar and len(self.tree.node_values):
            return self.tree.node_values[self.leaf_positions]
        return self._leaf_field("value")

    @_Lazy
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means, and each split's half of (right mean - left mean), which cannot overflow."""
        values = self._leaf_values()[:, None]
        if not self.output_spec.is_scalar:
            values = self.tree.mixed_shares[
                values.astype(np.intp) + np.arange(self.output_spec.width)
            ]
        lowest = values.min()
        highest = values.max()
        scale = 0.5 if max(-lowest, highest) > LARGEST / 2 else 1.0
        anchors = self._at_leaves(values * scale)
        offsets = np.zeros_like(anchors)
        gaps = np.empty((len(self.splits), anchors.shape[1]))
        summarise.merge_means(self.order.right, self.splits, self.weights, anchors, offsets, gaps)
        with np.errstate(over="ignore"):
            means = ((anchors + offsets) / scale).clip(lowest, highest)
        return means, gaps * (0.5 / scale)

    @_Lazy
    def values(self) -> np.ndarray:
        """(n_nodes, n_outputs) means or medians. With up to two classes, the second's share."""
        if self.criterion == ABSOLUTE_ERROR:
            return self.by_id(self.tree.node_values.reshape(self.n_nodes, -1))
        return self._moments[0]

    def _leaf_classes(self) -> ClassLists:
        values = self._leaf_values()
        links = self._leaf_field("link")
        n_classes = self.output_spec.width
        leaf_lengths = (
            np.full_like(links, n_classes) if self.output_spec.is_scalar else (-links).clip(1)
        )
        lengths = self._at_leaves(leaf_lengths, np.intp)
        starts = lengths.cumsum() - lengths
        firsts = starts[self.leaves]
        classes = np.zeros(lengths.sum() + n_classes, np.intp)
        shares = np.ones(len(classes))
        if not self.output_spec.is_scalar:
            mixed = links < 0
            classes[firsts] = values
            sources = spans(values[mixed].astype(np.intp), leaf_lengths[mixed])
            slots = spans(firsts[mixed], leaf_lengths[mixed])
            classes[slots] = self.tree.mixed_classes[sources]
            shares[slots] = self.tree.mixed_shares[sources]
        elif n_classes == 2:
            classes[firsts + 1] = 1
            shares[firsts] = 1 - values
            shares[firsts + 1] = values
        return ClassLists(starts, lengths, classes, shares)

    def _merge_classes(
        self, right: np.ndarray, n_rows: int
    ) -> tuple[ClassLists, np.ndarray, np.ndarray]:
        """The lists, impurities and `n_rows` of shares after merging the splits of `right`."""
        lists = self._leaf_classes()
        entropy = self.criterion == ENTROPY
        impurities = np.empty(self.n_nodes)
        table = np.zeros((n_rows, self.output_spec.width))
        summarise.merge_classes(right, self.weights, lists, entropy, impurities, table)
        return lists, impurities / self.output_spec.n_outputs, table

    def class_shares(self) -> np.ndarray:
        """(n_nodes, n_classes)"""
        return self._merge_classes(self.order.right, self.n_nodes)[2]

    def classes_below(self, kept: np.ndarray) -> ClassLists:
        """Lists that hold for the nodes that are leaves if only the `kept` splits stay."""
        return self._merge_classes(np.where(kept, -1, self.order.right), 0)[0]

    # ---- Impurities

    def _mean_falls(self) -> np.ndarray:
        """(n_splits,) how far the impurity of a criterion of means is above its children's."""
        means, half_gaps = self._moments
        left, right = self._child_shares
        if self.criterion != POISSON:
            with np.errstate(over="ignore"):
                return np.square(np.sqrt(left) * np.sqrt(right) * self._half_distances() * 2)
        whole = means[self.splits]
        first, second = self.children
        falls = left * _poisson_excess(means[first], whole, -2 * right[:, None] * half_gaps).T
        falls += right * _poisson_excess(means[second], whole, 2 * left[:, None] * half_gaps).T
        return (falls / len(falls)).sum(axis=0).clip(0.0, LARGEST)

    def _half_distances(self) -> np.ndarray:
        """(n_splits,) the root of the mean square of the half gaps."""
        parts = np.abs(self._moments[1]) / np.sqrt(self.output_spec.n_outputs)
        return parts[:, 0] if self.output_spec.is_scalar else np.hypot.reduce(parts, axis=1)

    @_Lazy
    def impurities(self) -> np.ndarray:
        if self.output_spec.n_classes:
            return self._merge_classes(self.order.right, 0)[1]
        if self.criterion == ABSOLUTE_ERROR:
            return self.by_id(self.tree.node_impurities)
        impurities = self._at_leaves(self.tree.leaf_impurities)
        impurities[self.splits] = self._mean_falls()
        summarise.merge_impurities(self.order.right, self.weights, impurities)
        return impurities

    @_Lazy
    def root_shares(self) -> np.ndarray:
        """The square root of each node's share of the tree's weight."""
        return np.sqrt(self.weights) / np.sqrt(self.weights[0])

    @_Lazy
    def root_gains(self) -> np.ndarray:
        """(n_splits,) half the square root of each split's weighted fall in impurity.

        Roots stay in range where the squares of tiny or huge targets do not.
        """
        left, right = self._child_shares
        reach = self.root_shares[self.splits]
        if self.output_spec.n_classes or self.criterion == ABSOLUTE_ERROR:
            own = self.impurities[self.splits]
            first, second = self.children
            falls = left * (own - self.impurities[first]) + right * (own - self.impurities[second])
            return reach * np.sqrt(falls.clip(0.0)) / 2
        if self.criterion == POISSON:
            return reach * np.sqrt(self._mean_falls()) / 2
        return reach * np.sqrt(left) * np.sqrt(right) * self._half_distances()
