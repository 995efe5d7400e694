"""Breiman's importance: each tree's loss on its out-of-bag rows, with one feature shuffled.

A row takes the feature's value from another row that the same tree did not draw. To the tree, the
two values of a noise feature are then alike, so its expected importance is exactly 0, however many
values it has.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from fasttree.data.table import SparseTable, Table
from fasttree.display.formatting import name_feature
from fasttree.display.result_table import ResultTable
from fasttree.model.model import Model
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import take_tree
from fasttree.model.used_features import mark_used_features
from fasttree.threads import even_ranges, raise_if_cancelled, run_jobs
from fasttree_kernels.cpu.model import permutation as kernels
from fasttree_kernels.cpu.model.permutation import DONORS, Loss, LossInputs
from fasttree_kernels.records import FEATURE_MASK, Trees

CLASS_SCORES = {"accuracy": Loss.MISMATCH, "balanced_accuracy": Loss.MISMATCH}
REGRESSION_SCORES = {
    "r2": Loss.SQUARED,
    "neg_mean_squared_error": Loss.SQUARED,
    "neg_mean_absolute_error": Loss.ABSOLUTE,
}

# Rows are shuffled within blocks, and the kernel starts a tile of those at a time.
_BLOCK_CELLS = 1 << 16
_MIN_BLOCK_ROWS = 64
_TILE_CELLS = 4096
_MAX_TILE_ROWS = 32
_MAX_FEATURES_SHOWN = 30


class PermutationImportances(Bunch):
    """scikit-learn's result of `permutation_importance`, which prints as a ranking.

    Attributes
    ----------
    importances : ndarray of shape (n_features, n_repeats)
        The fall in the score when each feature is shuffled.
    importances_mean : ndarray of shape (n_features,)
        Its mean over the repeats.
    importances_std : ndarray of shape (n_features,)
        Its standard deviation over the repeats.
    feature_names : ndarray of shape (n_features,), dtype object
        The features' names; "x[0]", "x[1]", ... if X had none.
    scoring : str
        The score's name.
    """

    importances: np.ndarray
    importances_mean: np.ndarray
    importances_std: np.ndarray
    feature_names: np.ndarray
    scoring: str

    def _ranking(self) -> ResultTable:
        columns = {
            "feature": self.feature_names,
            "mean": self.importances_mean,
            "std": self.importances_std,
        }
        order = np.argsort(-self.importances_mean, kind="stable")[:_MAX_FEATURES_SHOWN]
        title = f"Fall in out-of-bag {self.scoring} when a feature is shuffled"
        if len(order) < len(self.importances):
            title += f" (the top {len(order)} of {len(self.importances):,})"
        return ResultTable({name: values[order] for name, values in columns.items()}, title)

    def __repr__(self) -> str:
        return repr(self._ranking())

    def _repr_html_(self) -> str:
        return self._ranking()._repr_html_()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # IPython would show any dict as a dict.


class TrainingRows(NamedTuple):
    """The training rows. `truth` (n_rows, n_outputs) holds targets or class numbers."""

    table: Table
    truth: np.ndarray
    weights: np.ndarray


class _Scoring(NamedTuple):
    """A score as the kernel computes it: a loss, with a factor for each output's error."""

    loss: Loss
    factors: np.ndarray


class _TreeChanges(NamedTuple):
    """What shuffling does to one tree's loss.

    Attributes
    ----------
    features : ndarray of shape (n_used,)
        The features that the tree uses.
    rises : ndarray of shape (n_used, n_repeats)
        The weighted sums of the rises in its rows' losses.
    weight : float
        The weight of those rows.
    """

    features: np.ndarray
    rises: np.ndarray
    weight: float


def _error_factors(rows: TrainingRows, scoring: str) -> np.ndarray:
    """For each output, what turns its errors into its part of the score, a mean over outputs."""
    n_outputs = rows.truth.shape[1]
    if scoring == "neg_mean_absolute_error":
        return np.full(n_outputs, 1 / n_outputs)
    if scoring != "r2":
        return np.full(n_outputs, n_outputs**-0.5)
    # Divided by their largest size, the targets have finite squares.
    sizes = np.maximum(np.abs(rows.truth).max(axis=0), np.finfo(float).tiny)
    scaled = rows.truth / sizes
    scaled -= np.average(scaled, 0, rows.weights)
    spreads = sizes * np.sqrt(np.average(scaled**2, 0, rows.weights))
    varies = np.ptp(scaled[rows.weights > 0], axis=0) > 0
    return np.divide(n_outputs**-0.5, spreads, out=np.zeros(n_outputs), where=varies)


def _prepare_tree(
    tree: Trees, output_spec: OutputSpec, column_starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The tree's nodes in the kernel's form, and its leaves' predictions."""
    nodes = np.empty_like(tree.nodes)
    predictions = np.empty((len(nodes), output_spec.n_outputs))
    class_outputs = np.arange(output_spec.n_outputs).repeat(output_spec.class_counts)
    kernels.prepare_tree(
        tree.nodes,
        tree.mixed_classes,
        tree.mixed_shares,
        class_outputs,
        column_starts,
        nodes,
        predictions,
    )
    return nodes, predictions


def _loss_rises(
    model: Model,
    number: int,
    rows: TrainingRows,
    order: np.ndarray,
    scoring: _Scoring,
    n_repeats: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The `features` and `rises` of a tree's `_TreeChanges`.

    `order` holds its out-of-bag rows, shuffled, and is cut into blocks. In repeat r a row's donor
    is r + 1 places further round its block: that is the repeat's shift.
    """
    tree = take_tree(model.trees, number)
    is_used = mark_used_features(tree, model.schema.n_features)
    used = np.flatnonzero(is_used)
    n_used = len(used)
    if n_used == 0:
        return used, np.zeros((0, n_repeats))

    n_shifts = min(n_repeats, len(order) - 1)  # One more would make a row its own donor.
    min_block_rows = max(_MIN_BLOCK_ROWS, n_shifts + 1, _BLOCK_CELLS // n_used)
    blocks = even_ranges(len(order), len(order), min_block_rows)
    column_length = math.ceil(len(order) / len(blocks)) + n_shifts + DONORS
    if column_length * n_used > FEATURE_MASK:
        raise ValueError(f"n_repeats={n_repeats} is too many for a tree of {n_used:,} features.")
    n_used_before = is_used.cumsum() - is_used.astype(np.int64)
    nodes, predictions = _prepare_tree(tree, model.output_spec, column_length * n_used_before)

    first_shifts = range(1, n_shifts + 1, DONORS)  # A kernel call takes DONORS shifts.
    rises = np.zeros((len(first_shifts), n_used, DONORS))
    tile_rows = max(1, min(_TILE_CELLS // n_used, _MAX_TILE_ROWS))
    scratch = kernels.make_scratch(column_length, tile_rows, n_used)
    features = slice(None) if is_used.all() else used
    table = rows.table
    if isinstance(table, SparseTable):  # Choosing them in each block would take longer.
        table, features = table.take_features(used), slice(None)
    padded_sets = np.append(0, tree.level_sets)
    for start, stop in blocks:
        block = order[start:stop]
        wrapped_block = np.resize(block, column_length)
        cells = np.array(table.columns(wrapped_block, features), float, order="C")
        level_sets = padded_sets if len(tree.level_sets) or np.isnan(cells.min()) else None
        inputs = LossInputs(
            loss=scoring.loss.value,
            predictions=predictions,
            truth=rows.truth.take(block, axis=0),
            factors=scoring.factors,
            weights=rows.weights.take(block),
        )
        for first_shift, shift_rises in zip(first_shifts, rises, strict=True):
            n_donors = min(DONORS, n_shifts + 1 - first_shift)
            row = 0
            while row := kernels.add_loss_changes(
                nodes, level_sets, cells, first_shift, n_donors, inputs, scratch, shift_rises, row
            ):
                raise_if_cancelled()
            raise_if_cancelled()
    rises_by_shift = np.hstack(list(rises))
    return used, rises_by_shift[:, np.arange(n_repeats) % n_shifts]


def permutation_importances(
    model: Model,
    rows: TrainingRows,
    choose_rows: Callable[[int, np.random.Generator], np.ndarray],
    scoring: str,
    n_repeats: int,
    seeds: np.ndarray,
    n_threads: int,
) -> PermutationImportances:
    """Shuffle each feature among each tree's out-of-bag rows, and measure the fall in the score.

    Parameters
    ----------
    choose_rows : callable
        Takes a tree's number and its generator, and returns the rows to score that tree on.
    scoring : str
        A key of CLASS_SCORES or REGRESSION_SCORES.
    seeds : ndarray of shape (n_trees,)
        The seed of each tree's shuffle.
    """
    weights = rows.weights / rows.weights.max()
    if scoring == "balanced_accuracy":
        classes = rows.truth[:, 0].astype(np.intp)
        weights /= np.where(weights > 0, np.bincount(classes, weights)[classes], 1)
    rows = rows._replace(table=rows.table.as_sparse_table() or rows.table, weights=weights)
    loss = (CLASS_SCORES | REGRESSION_SCORES)[scoring]
    kernel_scoring = _Scoring(loss, _error_factors(rows, scoring))

    def shuffle_tree(number: int) -> _TreeChanges | None:
        random = np.random.default_rng(seeds[number])
        out_of_bag = choose_rows(number, random)
        if len(out_of_bag) < 2:
            return None
        order = random.permutation(out_of_bag)
        features, rises = _loss_rises(model, number, rows, order, kernel_scoring, n_repeats)
        return _TreeChanges(features, rises, weights[out_of_bag].sum())

    results = run_jobs(shuffle_tree, range(len(seeds)), n_threads)
    scored_trees = [changes for changes in results if changes is not None]
    if not scored_trees:
        raise ValueError(
            "No tree has two out-of-bag rows to shuffle. Fit on more rows, or lower max_samples."
        )
    importances = np.zeros((model.schema.n_features, n_repeats))
    for changes in scored_trees:
        importances[changes.features] += changes.rises
    importances /= sum(changes.weight for changes in scored_trees)
    return as_result(model, importances, scoring)


def as_result(model: Model, importances: np.ndarray, scoring: str) -> PermutationImportances:
    names = [name_feature(model.schema, feature) for feature in range(len(importances))]
    return PermutationImportances(
        importances_mean=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
        importances=importances,
        feature_names=np.array(names, object),
        scoring=scoring,
    )
