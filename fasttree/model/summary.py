"""The statistics of every node of one tree, merged from its leaves'.

A node's position is its index in `Trees.nodes`, and its id is its place in preorder. Three classes
build on each other, and compute their arrays, indexed by id, when these are first asked for:
`TreeStructure` has the links and sizes, `NodeValues` adds the predictions, and `TreeSummary` adds
what depends on the criterion's impurity.
"""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fasttree.criteria import Criterion, FromClassShares, FromMeans, SplitMeans, StoredAtEveryNode
from fasttree.model.output_spec import OutputSpec
from fasttree_kernels import formulas
from fasttree_kernels.cpu.model import summarise
from fasttree_kernels.cpu.model.summarise import ClassLists
from fasttree_kernels.records import Trees

Value = TypeVar("Value")


class _Lazy(Generic[Value]):
    """`functools.cached_property` without the lock that Python 3.11 shares among all instances."""

    def __init__(self, build: Callable[[Any], Value]) -> None:
        self._build = build

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        value = self._build(instance)
        vars(instance)[self._build.__name__] = value
        return value


def join_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers of every range(start, start + length), end to end."""
    starts_in_result = lengths.cumsum() - lengths
    return np.arange(lengths.sum()) + np.repeat(starts - starts_in_result, lengths)


def leaf_entries(tree: Trees, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nonzero predictions of some leaves, as the entries of a sparse matrix.

    Parameters
    ----------
    tree : Trees
        One tree, whose leaves predict several numbers each.
    leaves : ndarray of shape (n_leaves,), dtype NODE
        Some of its leaves.

    Returns
    -------
    rows, columns, values : ndarray of shape (n_entries,)
        Each entry's index in `leaves`, its class or output, and its share or value.
    """
    pointers = leaves["value"].astype(np.intp)  # A pure leaf's class, a mixed one's first entry.
    lengths = -leaves["link"].astype(np.intp)
    pure_leaves = np.flatnonzero(lengths == 0)
    mixed_entries = join_ranges(pointers, lengths)
    return (
        np.append(pure_leaves, np.arange(len(leaves)).repeat(lengths)),
        np.append(pointers[pure_leaves], tree.mixed_classes[mixed_entries]),
        np.append(np.ones(len(pure_leaves)), tree.mixed_shares[mixed_entries]),
    )


class Preorder(NamedTuple):
    """One tree's nodes in preorder, where a split's left child is the next node.

    Attributes
    ----------
    ids : ndarray of shape (n_nodes,), dtype intp
        The id of the node at each position.
    right : ndarray of shape (n_nodes,), dtype intp
        By id, each split's right child; -1 at a leaf.
    depths : ndarray of shape (n_nodes,), dtype intp
        By id; 0 at the root.
    """

    ids: np.ndarray
    right: np.ndarray
    depths: np.ndarray


class TreeStructure:
    """The links between one tree's nodes, and their numbers of rows and weights."""

    def __init__(self, tree: Trees) -> None:
        self.tree = tree
        self.n_nodes = len(tree.nodes)

    @_Lazy
    def order(self) -> Preorder:
        order = Preorder._make(np.empty(self.n_nodes, np.intp) for _ in Preorder._fields)
        summarise.number_nodes(self.tree.nodes["link"].copy(), *order)
        return order

    @_Lazy
    def splits(self) -> np.ndarray:
        """(n_splits,) the ids of the splits, rising."""
        return np.flatnonzero(self.order.right >= 0)

    @_Lazy
    def children(self) -> tuple[np.ndarray, np.ndarray]:
        """(n_splits,) twice: the ids of the left children, and of the right ones."""
        return self.splits + 1, self.order.right.take(self.splits)

    @_Lazy
    def leaf_positions(self) -> np.ndarray:
        return np.flatnonzero(self.tree.nodes["link"] <= 0)

    @_Lazy
    def leaves(self) -> np.ndarray:
        """The leaves' ids, in the order in which `Trees` keeps their statistics."""
        return self.order.ids.take(self.leaf_positions)

    def by_id(self, by_position: np.ndarray) -> np.ndarray:
        """A copy of an array with a row for each position, with the rows in preorder."""
        ordered = np.empty(by_position.shape, by_position.dtype)
        ordered[self.order.ids] = by_position
        return ordered

    def _leaf_field(self, name: str) -> np.ndarray:
        return self.tree.nodes[name][self.leaf_positions]

    def _at_leaves(self, values: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """(n_nodes, ...) `values` at the leaves, and 0 at the splits."""
        by_id: np.ndarray = np.zeros((self.n_nodes, *values.shape[1:]), dtype)
        by_id[self.leaves] = values
        return by_id

    def _add_up(self, by_leaf: np.ndarray) -> np.ndarray:
        totals = self._at_leaves(by_leaf)
        summarise.add_up(self.order.right, self.splits, totals)
        return totals

    @_Lazy
    def counts(self) -> np.ndarray:
        """(n_nodes,) the numbers of training rows, which a leaf keeps in its `feature`."""
        return self._add_up(self._leaf_field("feature")).astype(np.intp)

    @_Lazy
    def weights(self) -> np.ndarray:
        return self._add_up(self.tree.leaf_weights)

    @_Lazy
    def _child_shares(self) -> list[np.ndarray]:
        """(n_splits,) twice: the left and the right child's share of their parent's weight."""
        return [self.weights[side] / self.weights[self.splits] for side in self.children]

    @_Lazy
    def sqrt_weight_shares(self) -> np.ndarray:
        """(n_nodes,) the square root of each node's share of the tree's weight."""
        return np.sqrt(self.weights) / np.sqrt(self.weights[0])


class _Means(NamedTuple):
    """As `means` and `half_gaps` in `SplitMeans`."""

    by_node: np.ndarray
    half_gaps: np.ndarray


class NodeValues(TreeStructure):
    """What each node predicts, as growth found it, before any constraint clipped it."""

    def __init__(self, tree: Trees, output_spec: OutputSpec, uses_medians: bool) -> None:
        super().__init__(tree)
        self.output_spec = output_spec
        self.uses_medians = uses_medians

    def _leaf_values(self) -> np.ndarray:
        """(n_leaves,) the `value` of each leaf's NODE, as it was before clipping."""
        if self.output_spec.is_scalar and len(self.tree.node_values):
            return self.tree.node_values[self.leaf_positions]
        return self._leaf_field("value")

    @_Lazy
    def _means(self) -> _Means:
        values = self._leaf_values()[:, None]
        if not self.output_spec.is_scalar:
            entries = values.astype(np.intp) + np.arange(self.output_spec.width)
            values = self.tree.mixed_shares[entries]
        lowest = values.min()
        highest = values.max()
        # Halve huge values, so that their differences do not overflow.
        scale = 0.5 if max(-lowest, highest) > formulas.LARGEST / 2 else 1.0
        anchors = self._at_leaves(values * scale)
        offsets = np.zeros_like(anchors)
        gaps = np.empty((len(self.splits), anchors.shape[1]))
        summarise.merge_means(self.order.right, self.splits, self.weights, anchors, offsets, gaps)
        with np.errstate(over="ignore"):
            means = ((anchors + offsets) / scale).clip(lowest, highest)
        return _Means(means, gaps * (0.5 / scale))

    @_Lazy
    def values(self) -> np.ndarray:
        """(n_nodes, n_outputs) means or medians. With up to two classes, the second's share."""
        if self.uses_medians:
            return self.by_id(self.tree.node_values.reshape(self.n_nodes, -1))
        return self._means.by_node


class _MergedClasses(NamedTuple):
    lists: ClassLists
    impurities: np.ndarray
    share_table: np.ndarray


class TreeSummary(NodeValues):
    """All statistics of one tree's nodes, by its criterion's merge rule."""

    def __init__(self, tree: Trees, output_spec: OutputSpec, criterion: Criterion) -> None:
        super().__init__(tree, output_spec, criterion.uses_medians)
        self.merge_rule = criterion.merge_rule

    # ---- Classes

    def _leaf_classes(self) -> ClassLists:
        """Lists that are filled in at the leaves, and empty at the splits."""
        values = self._leaf_values()
        links = self._leaf_field("link")
        n_classes = self.output_spec.width
        if self.output_spec.is_scalar:
            leaf_lengths = np.full_like(links, n_classes)
        else:
            leaf_lengths = np.maximum(-links, 1)
        lengths = self._at_leaves(leaf_lengths, np.intp)
        starts = lengths.cumsum() - lengths
        leaf_starts = starts[self.leaves]
        classes = np.zeros(lengths.sum() + n_classes, np.intp)
        shares = np.ones(len(classes))
        if not self.output_spec.is_scalar:
            classes[leaf_starts] = values  # Right for pure leaves. Mixed ones are overwritten.
            is_mixed = links < 0
            sources = join_ranges(values[is_mixed].astype(np.intp), leaf_lengths[is_mixed])
            destinations = join_ranges(leaf_starts[is_mixed], leaf_lengths[is_mixed])
            classes[destinations] = self.tree.mixed_classes[sources]
            shares[destinations] = self.tree.mixed_shares[sources]
        elif n_classes == 2:
            classes[leaf_starts + 1] = 1
            shares[leaf_starts] = 1 - values
            shares[leaf_starts + 1] = values
        return ClassLists(starts, lengths, classes, shares)

    def _merge_classes(self, right: np.ndarray, with_table: bool = False) -> _MergedClasses:
        """Merge the children of every node that is a split in `right`."""
        assert isinstance(self.merge_rule, FromClassShares)
        merge_classes = summarise.class_merger(getattr(formulas, self.merge_rule.impurity_term))
        lists = self._leaf_classes()
        impurities = np.empty(self.n_nodes)
        table = np.zeros((self.n_nodes if with_table else 0, self.output_spec.width))
        merge_classes(right, self.weights, lists, impurities, table)
        return _MergedClasses(lists, impurities / self.output_spec.n_outputs, table)

    def class_shares(self) -> np.ndarray:
        """(n_nodes, n_classes) each node's share of each class."""
        return self._merge_classes(self.order.right, with_table=True).share_table

    @_Lazy
    def _unmerged_classes(self) -> ClassLists:
        return self._leaf_classes()

    def class_shares_of(self, nodes: list[int]) -> np.ndarray:
        """(len(nodes), n_classes) some rows of `class_shares`, each added up from its leaves."""
        starts, lengths, classes, shares = self._unmerged_classes
        right = self.order.right
        table = np.empty((len(nodes), self.output_spec.width))
        for row, node in zip(table, nodes, strict=True):
            last = node  # In preorder, a subtree's nodes lie together, and so do their entries.
            while right[last] >= 0:
                last = right[last]
            entries = slice(starts[node], starts[last] + lengths[last])
            weights = self.weights[node : last + 1].repeat(lengths[node : last + 1])
            if last == node:  # Multiplying by the weight and dividing again would round.
                row[:] = np.bincount(classes[entries], shares[entries], len(row))
            else:
                totals = np.bincount(classes[entries], shares[entries] * weights, len(row))
                row[:] = totals / self.weights[node]
        return table

    def classes_after_pruning(self, is_kept: np.ndarray) -> ClassLists:
        """Lists that are valid at the nodes that are leaves if only the `is_kept` splits stay."""
        return self._merge_classes(np.where(is_kept, -1, self.order.right)).lists

    # ---- Impurities

    def _split_means(self) -> SplitMeans:
        left, right = self.children
        left_share, right_share = self._child_shares
        return SplitMeans(
            means=self._means.by_node,
            parents=self.splits,
            left=left,
            right=right,
            left_share=left_share,
            right_share=right_share,
            half_gaps=self._means.half_gaps,
        )

    @_Lazy
    def impurities(self) -> np.ndarray:
        """(n_nodes,) as a mean over the outputs."""
        match self.merge_rule:
            case FromClassShares():
                return self._merge_classes(self.order.right).impurities
            case StoredAtEveryNode():
                return self.by_id(self.tree.node_impurities)
            case FromMeans() as rule:
                impurities = self._at_leaves(self.tree.leaf_impurities)
                impurities[self.splits] = rule.impurity_decrease(self._split_means())
                summarise.merge_impurities(self.order.right, self.weights, impurities)
                return impurities

    def _impurity_decreases(self) -> np.ndarray:
        """(n_splits,) each split's impurity less the weighted mean of its children's."""
        if isinstance(self.merge_rule, FromMeans):
            return self.merge_rule.impurity_decrease(self._split_means())
        left, right = self.children
        left_share, right_share = self._child_shares
        parents = self.impurities[self.splits]
        left_part = left_share * (parents - self.impurities[left])
        right_part = right_share * (parents - self.impurities[right])
        return (left_part + right_part).clip(0.0)

    @_Lazy
    def half_sqrt_gains(self) -> np.ndarray:
        """(n_splits,) sqrt(gain) / 2. A gain is the impurity decrease times the share of weight.

        These stay in range where the gains themselves, squares of tiny or huge targets, do not.
        """
        factors = self.sqrt_weight_shares[self.splits]
        rule = self.merge_rule
        if isinstance(rule, FromMeans) and rule.half_sqrt_decrease is not None:
            return rule.half_sqrt_decrease(self._split_means(), factors)
        return factors * np.sqrt(self._impurity_decreases()) / 2
