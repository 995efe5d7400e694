"""Make one of our forests from the trees of a user's own learner."""

import threading
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from fasttree.binning.binned_table import BinnedTable, open_if_saved
from fasttree.bootstrap import Sampling
from fasttree.data.table import Table
from fasttree.estimators.forests import RandomForestClassifier, RandomForestRegressor
from fasttree.model.given_nodes import read_arrays, store_tree
from fasttree.model.kinds import ModelSpec
from fasttree.model.model import Model, TreeBatch, TreeParams
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import join_trees
from fasttree.model.predict import visit_leaves
from fasttree.stages import bin_table
from fasttree.training.params import make_growth_params
from fasttree.validation import check_choice, choose_threads, refuse
from fasttree_kernels.records import MAX_OUTPUTS, Trees

if TYPE_CHECKING:
    from fasttree.estimators.loading import AnyModel


def _read_classes(classes: Any, aggregate: str, base: Any) -> list[np.ndarray]:
    if classes is None:
        return []
    labels = np.array(classes)
    if labels.ndim != 1 or len(labels) < 2 or not (labels[:-1] < labels[1:]).all():
        refuse("classes", classes, "two or more distinct labels, sorted")
    if aggregate != "mean" or np.any(base):
        raise ValueError("With classes, leaves hold shares: give aggregate='mean' and no base.")
    return [labels]


def _read_base(base: Any, width: int) -> np.ndarray:
    numbers = np.asarray(base)
    is_valid = numbers.dtype.kind in "iuf" and numbers.shape in ((), (width,))
    if not (is_valid and np.isfinite(numbers).all()):
        refuse("base", base, f"a finite number, or one for each of the {width} outputs")
    return numbers


def _with_counts(trees: Trees, table: Table, n_threads: int) -> Trees:
    """Give each leaf its number of rows. A leaf must have a row, so an empty one counts one."""
    by_node = np.zeros(len(trees.nodes), np.int64)
    lock = threading.Lock()

    def count(rows: slice, positions: np.ndarray) -> None:
        with lock:
            np.add.at(by_node, (positions + trees.node_starts[:-1, None]).ravel(), 1)

    visit_leaves(trees, table, n_threads, "cpu", count)
    is_leaf = trees.nodes["link"] <= 0
    counts = np.maximum(by_node[is_leaf], 1)
    trees.nodes["feature"][is_leaf] = counts
    return trees._replace(leaf_weights=counts.astype(np.uint32))


def _as_model(
    spec: ModelSpec, trees: Trees, table: BinnedTable, output_spec: OutputSpec, classes: list[Any]
) -> Model:
    """The trees are recorded as if they had grown without limits, on rows that nobody knows."""
    n_trees = len(trees.node_starts) - 1
    settings = spec.kind.tree_settings(spec.settings)
    growth = make_growth_params(settings, table.shape, None)
    params = TreeParams(spec.kind.criteria[settings["criterion"]], growth, None, 0.0, None)
    sampling = Sampling(len(table), None, forgotten=True)
    return Model(
        trees=trees,
        schema=table.schema.with_targets(table.targets),
        output_spec=output_spec,
        classes=classes,
        fingerprint=None,
        tree_params=(params,) * n_trees,
        batches=(TreeBatch(np.zeros(n_trees, np.int64), settings, sampling),),
        precision=table._precision,
        missing_features=np.flatnonzero(table.stored_bins.edges.missing),
    )


def from_nodes(
    trees: Iterable[Mapping[str, Any]],
    X: Any,
    *,
    aggregate: str,
    base: ArrayLike = 0.0,
    classes: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> "AnyModel":
    """Your own trees as a forest, which predicts, saves, explains and exports as a fitted one does.

    Everything is checked and copied. A fault raises ValueError, with its tree and its node.

    Parameters
    ----------
    trees : iterable of dict
        Each has arrays with an entry per node, named as in `tree_`. Node 0 is the root.

        - "children_left", "children_right": a split's children. Both are negative at a leaf.
        - "feature", "threshold": a row goes left if its `to_numbers` is at most the threshold.
        - "value": what a leaf predicts, of shape (n_nodes,) or (n_nodes, n_outputs or n_classes).
        - "missing_go_to_left", optional: by default, missing values go right.
        - "left_levels", no array but a dict: for each node that splits an unordered category, the
          numbers of the categories that go left. They are the feature's bin codes.
    X : BinnedTable or table of shape (n_rows, n_features)
        The training rows. They give the columns' names and types, and the rows in each leaf, by
        which SHAP values weigh the branches. A leaf that no row reaches counts one.
    aggregate : {"sum", "mean"}
        How the trees' values are combined. A forest averages, so for a sum its leaves hold your
        values times the number of trees.
    base : float or array-like of shape (n_outputs,), default=0.0
        What is added to every prediction. It is added to every leaf.
    classes : array-like of shape (n_classes,), optional
        Sorted labels, if the values are the shares of those classes.
    n_jobs : int, optional
        The number of threads, here and in the result. None is all cores.

    Returns
    -------
    RandomForestRegressor, or with `classes` RandomForestClassifier
        Its `fit` would replace your trees with a random forest's.
    """
    check_choice("aggregate", aggregate, ("sum", "mean"))
    labels = _read_classes(classes, aggregate, base)
    given = [] if isinstance(trees, Mapping) else list(trees)
    if not given:
        raise ValueError("trees must be a list of at least one dict.")
    table = open_if_saved(X)
    if not isinstance(table, BinnedTable):
        table = bin_table(table, n_jobs=n_jobs)
    scale = len(given) if aggregate == "sum" else 1
    output_spec = OutputSpec(tuple(map(len, labels)))
    stored = []
    for number, tree in enumerate(given):
        try:
            arrays = read_arrays(tree)
            if not output_spec.n_outputs:
                if arrays["value"].shape[1] > MAX_OUTPUTS:
                    raise ValueError(f"a node may have up to {MAX_OUTPUTS} values")
                output_spec = OutputSpec((0,) * arrays["value"].shape[1])
            with np.errstate(over="ignore"):  # Leaves are checked afterwards.
                arrays["value"] = scale * arrays["value"] + _read_base(base, output_spec.width)
            stored.append(
                store_tree(arrays, tree.get("left_levels", {}), table.schema, output_spec)
            )
        except ValueError as error:
            raise ValueError(f"In tree {number}, {str(error).rstrip('.')}.") from None
    joined = _with_counts(join_trees(stored), table, choose_threads(n_jobs))
    forest_class = RandomForestClassifier if labels else RandomForestRegressor
    forest = forest_class(len(given), n_jobs=n_jobs)
    forest._set_fitted(_as_model(forest._model_spec(), joined, table, output_spec, labels))
    return cast("AnyModel", forest)
