"""Check that X and y are the rows that a forest was fitted on, of which it keeps no copy."""

from typing import Any

import numpy as np

from fasttree.criteria import ABSOLUTE_ERROR
from fasttree.estimators.sources import open_training
from fasttree.estimators.tables import check_bins
from fasttree.inspection.permutation import Rows
from fasttree.model.model import Model
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import take_tree
from fasttree.model.predict import find_leaves
from fasttree.model.summary import leaf_entries
from fasttree.training.growth import TreeParams
from fasttree.training.targets import read_on_host
from fasttree.training.weights import balance, read_sample_weights
from fasttree_kernels.records import Trees

_ADVICE = "Pass the X and y of fit, with the rows in the same order."
_TOLERANCE = 1e-6  # Of the largest target.


def read_rows(
    estimator: Any, model: Model, X: Any, y: Any, weights: Any, counts: set[int], n_threads: int
) -> Rows:
    """`counts` holds the number of rows in each of the forest's fits."""
    table, y, weights = open_training(estimator, X, y, weights, model.schema, n_threads)
    check_bins(table, model.fingerprint)
    n_rows = table.shape[0]
    output_spec = model.output_spec
    if len(counts) > 1:
        raise ValueError("Out-of-bag rows need the same rows in every fit of a warm start.")
    if counts != {n_rows}:
        raise ValueError(f"X has {n_rows:,} rows, but fit had {min(counts):,}. {_ADVICE}")
    classes, truth = read_on_host(y, bool(model.classes), n_rows, n_threads)
    truth = np.ascontiguousarray(truth, np.float64)
    if truth.shape[1] != output_spec.n_outputs:
        raise ValueError(
            f"y has {truth.shape[1]} outputs, but fit had {output_spec.n_outputs}. {_ADVICE}"
        )
    for given, known in zip(classes, model.classes, strict=True):
        if not np.array_equal(given, known):
            raise ValueError(f"y has the classes {given}, but fit had {known}. {_ADVICE}")
    weights = read_sample_weights(weights, n_rows, n_threads)
    return Rows(table, truth, np.ones(n_rows) if weights is None else weights)


def _leaf_means(tree: Trees, output_spec: OutputSpec, positions: np.ndarray) -> np.ndarray:
    """(n_leaves, n_outputs) the unclipped values of the leaves, or their mean class numbers."""
    leaves = tree.nodes[positions]
    if output_spec.is_scalar:
        return (tree.node_values[positions] if len(tree.node_values) else leaves["value"])[:, None]
    owners, columns, shares = leaf_entries(tree, leaves)
    if output_spec.n_classes:
        outputs = np.arange(output_spec.n_outputs).repeat(output_spec.class_counts)
        columns, shares = outputs[columns], shares * columns
    means = np.zeros((len(leaves), output_spec.n_outputs))
    np.add.at(means, (owners, columns), shares)
    return means


def check_draws(
    model: Model,
    number: int,
    tree_params: TreeParams,
    rows: Rows,
    draws: np.ndarray,
    n_threads: int,
) -> None:
    """The rows that a tree drew must fill its leaves, and give them their values."""
    tree = take_tree(model.trees, number)
    output_spec = model.output_spec
    drawn = draws > 0
    is_leaf = tree.nodes["link"] <= 0
    positions = np.flatnonzero(is_leaf)
    leaves = (is_leaf.cumsum() - 1)[find_leaves(tree, rows.table, n_threads, "cpu")[drawn, 0]]

    def by_leaf(weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(leaves, weights, len(positions))

    if not np.array_equal(by_leaf(None), tree.nodes["feature"][positions]):
        raise ValueError(
            f"X cannot be the training rows: those that tree {number} drew do not fill its leaves "
            f"as they did in fit. {_ADVICE}"
        )
    truth = rows.truth[drawn]
    weights = draws[drawn].astype(np.float64)
    if output_spec.n_classes and not np.array_equal(by_leaf(weights), tree.leaf_weights):
        # class_weight="balanced_subsample"
        numbers = rows.truth.astype(np.int32)
        numbers = numbers if output_spec.n_outputs > 1 else numbers[:, 0]
        weights = balance(numbers, output_spec.n_classes, draws, n_threads)[drawn]
    shares = weights / by_leaf(weights)[leaves]
    for targets, values in zip(truth.T, _leaf_means(tree, output_spec, positions).T, strict=True):
        size = np.abs(targets).max() or 1.0
        errors = targets / size - values[leaves] / size
        if tree_params.criterion == ABSOLUTE_ERROR:  # At most half lies on either side of a median.
            sides = (
                by_leaf(shares * (errors > _TOLERANCE)),
                by_leaf(shares * (errors < -_TOLERANCE)),
            )
            excess = np.maximum(*sides) - 0.5
        else:
            excess = np.abs(by_leaf(shares * errors))
        if excess.max() > _TOLERANCE:
            raise ValueError(
                f"y cannot be the training targets: the rows that tree {number} drew do not give "
                f"its leaves their values. {_ADVICE}"
            )
