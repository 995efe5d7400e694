"""One fitted tree as scikit-learn shows it."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fasttree.criteria import CRITERIA, Criterion
from fasttree.data.conform import conform_table
from fasttree.data.schema import Schema
from fasttree.data.table import Table
from fasttree.model.monotonic import clipped_values
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import has_level_set
from fasttree.model.predict import find_leaves
from fasttree.model.summary import TreeSummary
from fasttree.model.thresholds import GuardedThresholds
from fasttree.public import pickled_by_public_name, with_plain_signatures
from fasttree.sklearn_conventions import make_csr
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, MISSING_RIGHT, Trees
from fasttree_kernels.reference.level_sets import sides_of_levels

NO_CHILD = -1
UNDEFINED = -2

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_MAX_TABLE_CELLS = 1 << 20  # A larger `value` is built only when it is asked for by name.


def _read_only(array: np.ndarray) -> np.ndarray:
    """A view, since kernels would be compiled again for an original that is read-only."""
    view = array.view()
    view.flags.writeable = False
    return view


@with_plain_signatures
@pickled_by_public_name
class TreeView:
    """The arrays of scikit-learn's `tree_`, in preorder, each built when first asked for.

    They are read-only, since the model predicts from arrays of its own. A node's id is its index
    in them, and the root's is 0.

    Attributes
    ----------
    children_left, children_right : ndarray of shape (n_nodes,), dtype intp
        The ids of a node's children; -1 at a leaf.
    feature : ndarray of shape (n_nodes,), dtype intp
        The column that a node splits; -2 at a leaf.
    missing_go_to_left : ndarray of shape (n_nodes,), dtype uint8
        1 where missing values go left.
    n_node_samples : ndarray of shape (n_nodes,), dtype intp
        The number of distinct training rows of positive weight.
    weighted_n_node_samples : ndarray of shape (n_nodes,), dtype float64
        Their weight, bootstrap draws included.
    impurity : ndarray of shape (n_nodes,), dtype float64
        The impurity by the model's criterion.
    node_count, n_leaves : int
        How many nodes there are, and how many of them are leaves.
    max_depth : int
        The most splits between the root and a leaf.
    n_features, n_outputs : int
        The number of columns of X and of y.
    n_classes : ndarray of shape (n_outputs,), dtype intp
        Each output's number of classes; 1 in regression.
    max_n_classes : int
        The largest of those.
    """

    def __init__(
        self,
        tree: Trees,
        n_features: int,
        output_spec: OutputSpec,
        criterion: Criterion,
        directions: np.ndarray | None = None,
        schema: Schema | None = None,
    ) -> None:
        """`directions` is that of `Features`. Without a `schema`, the view cannot read rows."""
        self._tree = tree
        self._schema = schema
        self._criterion = criterion
        self._output_spec = output_spec
        self._summary = TreeSummary(tree, output_spec, criterion)
        self._directions = directions if directions is not None and directions.any() else None
        self.n_features = n_features
        self.n_outputs = output_spec.n_outputs
        self.n_classes = _read_only(np.maximum(output_spec.class_counts, 1, dtype=np.intp))
        self.max_n_classes = max(1, *output_spec.class_counts)
        self.node_count = len(tree.nodes)
        self.capacity = self.node_count
        self.n_leaves = (self.node_count + 1) // 2

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or hasattr(TreeView, name):
            raise AttributeError(
                f"tree_.{name} is read-only. To edit a tree, edit that of to_sklearn(), and "
                "convert the result with fasttree.from_sklearn."
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "tree": self._tree._asdict(),
            "n_features": self.n_features,
            "output_spec": self._output_spec._asdict(),
            "criterion": self._criterion.name,
            "directions": self._directions,
            # Levels are cells of the training table, and a view's pickle holds none.
            "takes_plain_numbers": self._schema is not None and self._schema.takes_plain_numbers,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        TreeView.__init__(
            self,
            Trees(**state["tree"]),
            state["n_features"],
            OutputSpec(**state["output_spec"]),
            CRITERIA[state["criterion"]],
            state["directions"],
            Schema(state["n_features"]) if state.get("takes_plain_numbers") else None,
        )

    # ---- Structure

    def _at_splits(self, by_position: np.ndarray, at_leaves: int, dtype: type) -> np.ndarray:
        """(n_nodes,) by id: the splits' entries of `by_position`, and `at_leaves` elsewhere."""
        by_id = self._summary.by_id(by_position.astype(dtype, copy=False))
        by_id[self._summary.leaves] = at_leaves
        return _read_only(by_id)

    @cached_property
    def children_left(self) -> np.ndarray:
        return self._at_splits(self._summary.order.ids + 1, NO_CHILD, np.intp)

    @cached_property
    def children_right(self) -> np.ndarray:
        return _read_only(self._summary.order.right.copy())  # Kernels trust the original.

    @cached_property
    def feature(self) -> np.ndarray:
        return self._at_splits(self._tree.nodes["feature"] & FEATURE_MASK, UNDEFINED, np.intp)

    @cached_property
    def threshold(self) -> np.ndarray:
        """(n_nodes,) x <= threshold goes left; -2 at a leaf.

        A categorical split has none. Reading its entry, alone or with the whole array, raises
        ValueError, so that code which knows only thresholds cannot misread the tree.
        """
        thresholds = self.threshold_or_nan
        if self.splits_by_level.any():
            return cast(np.ndarray, GuardedThresholds(thresholds))
        return thresholds

    @cached_property
    def threshold_or_nan(self) -> np.ndarray:
        """(n_nodes,) as `threshold`, with NaN at a categorical split."""
        nodes = self._tree.nodes
        thresholds = np.where(nodes["feature"] & CATEGORICAL, np.nan, nodes["value"])
        return self._at_splits(thresholds, UNDEFINED, np.float64)

    @cached_property
    def missing_go_to_left(self) -> np.ndarray:
        return self._at_splits(self._tree.nodes["feature"] < MISSING_RIGHT, 0, np.uint8)

    @cached_property
    def _level_positions(self) -> np.ndarray:
        """(n_nodes,) the position of each categorical split, and -1 for other nodes."""
        nodes = self._tree.nodes
        positions = np.where(has_level_set(nodes), np.arange(len(nodes)), -1)
        return self._at_splits(positions, -1, np.intp)

    @cached_property
    def splits_by_level(self) -> np.ndarray:
        """(n_nodes,) bool: the node divides a categorical feature's categories into two sets."""
        return _read_only(self._level_positions >= 0)

    @cached_property
    def split_kind(self) -> np.ndarray:
        """(n_nodes,) int8: 0 at a threshold, 1 at a categorical split and -1 at a leaf."""
        return self._at_splits(has_level_set(self._tree.nodes), -1, np.int8)

    def levels_go_to_left(self, node: int, n_levels: int) -> np.ndarray:
        """Which categories a categorical split sends left.

        Parameters
        ----------
        node : int
            The id of a node for which `splits_by_level` is True.
        n_levels : int
            The number of categories of its feature.

        Returns
        -------
        ndarray of shape (n_levels,), dtype bool
            True for the categories that go left.
        """
        position = self._level_positions[node]
        if position < 0:
            raise ValueError(f"Node {node} does not split by category: see splits_by_level.")
        return ~sides_of_levels(self._tree.level_sets, self._tree.nodes[position], n_levels)

    @cached_property
    def max_depth(self) -> int:
        return int(self._summary.order.depths.max())

    def compute_node_depths(self) -> np.ndarray:
        """The depth of every node.

        Returns
        -------
        ndarray of shape (n_nodes,)
            Counted from 1 at the root, as in scikit-learn.
        """
        return self._summary.order.depths + 1

    def node_ids(self, positions: np.ndarray) -> np.ndarray:
        """Turn the engine's numbers for nodes into ids.

        Parameters
        ----------
        positions : ndarray of int
            Indices into the tree's `Trees.nodes`.

        Returns
        -------
        ndarray of int
            The ids of those nodes.
        """
        return self._summary.order.ids[positions]

    # ---- Rows

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each row reaches.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_rows, n_features)
            Rows with the values that the model takes: categories as they are, not as their numbers.

        Returns
        -------
        ndarray of shape (n_rows,), dtype intp
            The ids of the leaves.
        """
        schema = self._schema
        if schema is None:
            raise ValueError(
                "This tree_ was pickled without its model, so it does not know the categories and "
                "units of the columns. Use the tree_ of the model."
            )
        if isinstance(X, Table):
            raise TypeError("tree_ takes raw rows. Pass a BinnedTable to the model's own method.")
        if not hasattr(X, "columns"):  # As in scikit-learn, it needs no names.
            schema = replace(schema, labels=None)
        table = conform_table(schema, X, "tree_")
        return self.node_ids(find_leaves(self._tree, table, 1, "cpu")[:, 0])

    def predict(self, X: Any) -> np.ndarray:
        """The `value` of the leaf that each row reaches.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_rows, n_features)
            As in `apply`.

        Returns
        -------
        ndarray of shape (n_rows, max_n_classes), or (n_rows, n_outputs, max_n_classes)
            The targets or class shares. Only several outputs have the middle axis.
        """
        leaves, leaf_of_row = np.unique(self.apply(X), return_inverse=True)
        values = self.values_of(leaves)[leaf_of_row]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any) -> "csr_matrix":
        """The paths from the root to the rows' leaves, or to given nodes.

        Parameters
        ----------
        X : table of shape (n_paths, n_features), or array-like of shape (n_paths,)
            Rows as in `apply`, or the ids of the nodes at which the paths end.

        Returns
        -------
        CSR matrix of shape (n_paths, n_nodes)
            A 1 at each node on a path. scikit-learn's `sparse_interface` can make it a CSR array.
        """
        is_table = hasattr(X, "columns") or np.ndim(X) != 1
        node_ids = self.apply(X) if is_table else np.asarray(X)
        summary = self._summary
        parents = np.zeros(self.node_count, np.intp)
        for side in summary.children:
            parents[side] = summary.splits
        starts = np.concatenate([[0], np.cumsum(summary.order.depths[node_ids] + 1)])
        paths = np.zeros(starts[-1], np.intp)
        # Fill all paths from their ends, one step towards the root at a time.
        nodes = node_ids
        slots = starts[1:] - 1
        while len(nodes):
            paths[slots] = nodes
            below_root = nodes > 0
            nodes = parents[nodes[below_root]]
            slots = slots[below_root] - 1
        return make_csr(np.ones_like(paths), paths, starts, (len(node_ids), self.node_count))

    # ---- Statistics

    @cached_property
    def n_node_samples(self) -> np.ndarray:
        return _read_only(self._summary.counts)

    @cached_property
    def weighted_n_node_samples(self) -> np.ndarray:
        return _read_only(self._summary.weights)

    @cached_property
    def impurity(self) -> np.ndarray:
        return _read_only(self._summary.impurities)

    @cached_property
    def value(self) -> np.ndarray:
        """(n_nodes, n_outputs, max_n_classes) each node's targets or class shares."""
        return _read_only(self._all_values())

    def _all_values(self) -> np.ndarray:
        output_spec = self._output_spec
        summary = self._summary
        if self._directions is not None:
            values = clipped_values(summary, self._directions)
            if output_spec.n_classes:
                columns = [1 - values, values][: output_spec.n_classes]
            else:
                columns = [values]
            return np.column_stack(columns)[:, None]
        if not output_spec.n_classes:
            return summary.values[:, :, None]
        return self._by_output(summary.class_shares())

    def _by_output(self, shares: np.ndarray) -> np.ndarray:
        return shares[:, None] if self.n_outputs == 1 else self._output_spec.by_output(shares)

    def values_of(self, node_ids: Any) -> np.ndarray:
        """`value[node_ids]`, without the memory that all nodes take if there are many classes.

        Parameters
        ----------
        node_ids : array-like of shape (n_ids,)
            The nodes.

        Returns
        -------
        ndarray of shape (n_ids, n_outputs, max_n_classes)
            Their targets or class shares. A split's shares may differ from `value` by rounding.
        """
        spec = self._output_spec
        if spec.is_scalar or not spec.n_classes or self.node_count * spec.width <= _MAX_TABLE_CELLS:
            return self.value.take(node_ids, axis=0)
        node_ids = [range(self.node_count)[node] for node in node_ids]  # This checks their bounds.
        return self._by_output(self._summary.class_shares_of(node_ids))

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """The decrease in weighted impurity that each feature brings.

        Parameters
        ----------
        normalize : bool, default=True
            Whether to scale the importances so that they add up to 1.

        Returns
        -------
        ndarray of shape (n_features,)
            All 0 if no split decreases the impurity.
        """
        half_sqrt_gains = self._summary.half_sqrt_gains
        if not half_sqrt_gains.any():
            return np.zeros(self.n_features)
        with np.errstate(over="ignore"):
            if normalize:  # Scale before squaring, to stay in range.
                gains = np.square(half_sqrt_gains / half_sqrt_gains.max())
            else:
                gains = np.square(2 * half_sqrt_gains)
        importances = np.bincount(self.feature[self._summary.splits], gains, self.n_features)
        return importances / importances.sum() if normalize else importances


def view_of_format_2(
    tree: Trees, n_features: int, output_spec: OutputSpec, criterion: int, directions: Any
) -> TreeView:
    """Unpickle a view of pickle format 2, which numbered the criteria."""
    name = ("squared_error", "gini", "entropy", "poisson", "absolute_error")[criterion]
    return TreeView(tree, n_features, output_spec, CRITERIA[name], directions)
