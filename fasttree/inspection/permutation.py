"""Breiman's importance: each tree's loss on its out-of-bag rows, with one feature shuffled.

A row takes the feature's value from another row that the same tree did not draw. To the tree, the
two values of a noise feature are then alike, so its expected importance is exactly 0, however many
values it has.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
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

# The scores that are means over rows, which the kernel adds up itself.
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
NO_ROWS_TO_SHUFFLE = (
    "No tree has two out-of-bag rows to shuffle. Fit on more rows, or lower max_samples."
)

# Takes a tree's number, and returns the rows to score that tree on, in random order.
Shuffle = Callable[[int], np.ndarray]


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


class _Pass(NamedTuple):
    """What the kernel found for one block of a tree's rows, and up to DONORS shifts.

    Attributes
    ----------
    start, stop : int
        The block's place among the tree's rows.
    first_shift : int
        Counted from 0.
    features : ndarray of shape (n_used,)
    rises : ndarray of shape (n_used, DONORS)
    leaves : ndarray
        As in `PermutationScratch`. The next pass overwrites it.
    """

    start: int
    stop: int
    first_shift: int
    features: np.ndarray
    rises: np.ndarray
    leaves: np.ndarray


class BlockLeaves(NamedTuple):
    """Where shuffles send a block of a tree's rows, which begins at `start` among them.

    Attributes
    ----------
    usual : ndarray of shape (n_block_rows,)
        The position of each row's leaf, with nothing shuffled.
    features, shifts, rows, leaves : ndarray of shape (n_moves,)
        Each shuffle that sends a row of the block to another leaf, in sorted order.
    """

    start: int
    usual: np.ndarray
    features: np.ndarray
    shifts: np.ndarray
    rows: np.ndarray
    leaves: np.ndarray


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


def leaf_predictions(tree: Trees, output_spec: OutputSpec) -> np.ndarray:
    """(n_nodes, n_outputs) each leaf's values, or the numbers of its likeliest classes."""
    n_features = (tree.nodes["feature"][tree.nodes["link"] > 0] & FEATURE_MASK).max(initial=0) + 1
    return _prepare_tree(tree, output_spec, np.zeros(n_features, np.int64))[1]


def _shuffle_blocks(
    model: Model,
    number: int,
    rows: TrainingRows,
    order: np.ndarray,
    scoring: _Scoring,
    n_shifts: int,
    keeps_leaves: bool = False,
) -> Iterator[_Pass]:
    """Run the kernel on a tree's rows.

    `order` holds its out-of-bag rows, shuffled, and is cut into blocks. With shift s, a row's donor
    is s + 1 places further round its block. So `n_shifts` must be below the number of rows.
    """
    tree = take_tree(model.trees, number)
    is_used = mark_used_features(tree, model.schema.n_features)
    used = np.flatnonzero(is_used)
    n_used = len(used)
    if n_used == 0:
        return

    min_block_rows = max(_MIN_BLOCK_ROWS, n_shifts + 1, _BLOCK_CELLS // n_used)
    blocks = even_ranges(len(order), len(order), min_block_rows)
    column_length = math.ceil(len(order) / len(blocks)) + n_shifts + DONORS
    if column_length * n_used > FEATURE_MASK:
        raise ValueError(f"n_repeats is too large for a tree of {n_used:,} features.")
    n_used_before = is_used.cumsum() - is_used.astype(np.int64)
    nodes, predictions = _prepare_tree(tree, model.output_spec, column_length * n_used_before)

    tile_rows = max(1, min(_TILE_CELLS // n_used, _MAX_TILE_ROWS))
    scratch = kernels.make_scratch(column_length, tile_rows, n_used, keeps_leaves)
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
        for shift in range(0, n_shifts, DONORS):  # A kernel call takes DONORS shifts.
            n_donors = min(DONORS, n_shifts - shift)
            rises = np.zeros((n_used, DONORS))
            scratch.leaves.fill(0)
            row = 0
            while row := kernels.add_loss_changes(
                nodes, level_sets, cells, shift + 1, n_donors, inputs, scratch, rises, row
            ):
                raise_if_cancelled()
            raise_if_cancelled()
            yield _Pass(start, stop, shift, used, rises, scratch.leaves)


def shuffled_leaves(
    model: Model, number: int, rows: TrainingRows, order: np.ndarray, n_shifts: int
) -> Iterator[BlockLeaves]:
    """The leaves of a tree's rows, in the shuffles of `_shuffle_blocks`. One leaf yields none."""
    any_loss = _Scoring(Loss.MISMATCH, np.ones(rows.truth.shape[1]))
    for found in _shuffle_blocks(model, number, rows, order, any_loss, n_shifts, keeps_leaves=True):
        moved = found.leaves[:-1]
        cells = np.flatnonzero(moved > 0)  # The root is no leaf.
        entries = cells // moved.shape[1]
        yield BlockLeaves(
            start=found.start,
            usual=found.leaves[-1, : found.stop - found.start],
            features=found.features[entries // DONORS],
            shifts=found.first_shift + entries % DONORS,
            rows=cells - entries * moved.shape[1],
            leaves=moved.take(cells),
        )


def loss_rises(
    model: Model, rows: TrainingRows, shuffle: Shuffle, scoring: str, n_repeats: int, n_threads: int
) -> np.ndarray:
    """(n_features, n_repeats) the falls in a score of CLASS_SCORES or REGRESSION_SCORES."""
    weights = rows.weights / rows.weights.max()
    if scoring == "balanced_accuracy":
        classes = rows.truth[:, 0].astype(np.intp)
        weights /= np.where(weights > 0, np.bincount(classes, weights)[classes], 1)
    rows = rows._replace(weights=weights)
    loss = (CLASS_SCORES | REGRESSION_SCORES)[scoring]
    kernel_scoring = _Scoring(loss, _error_factors(rows, scoring))

    def shuffle_tree(number: int) -> _TreeChanges | None:
        order = shuffle(number)
        if len(order) < 2:
            return None
        n_shifts = min(n_repeats, len(order) - 1)  # One more would make a row its own donor.
        rises: defaultdict[int, Any] = defaultdict(float)  # By the first shift of a pass.
        for found in _shuffle_blocks(model, number, rows, order, kernel_scoring, n_shifts):
            rises[found.first_shift] += found.rises
        weight = weights[order].sum()
        if not rises:  # The tree is one leaf.
            return _TreeChanges(np.empty(0, np.intp), np.empty((0, n_repeats)), weight)
        by_shift = np.hstack(list(rises.values()))
        return _TreeChanges(found.features, by_shift[:, np.arange(n_repeats) % n_shifts], weight)

    results = run_jobs(shuffle_tree, range(model.n_trees), n_threads)
    scored_trees = [changes for changes in results if changes is not None]
    if not scored_trees:
        raise ValueError(NO_ROWS_TO_SHUFFLE)
    importances = np.zeros((model.schema.n_features, n_repeats))
    for changes in scored_trees:
        importances[changes.features] += changes.rises
    return importances / sum(changes.weight for changes in scored_trees)


def as_result(model: Model, importances: np.ndarray, scoring: str) -> PermutationImportances:
    names = [name_feature(model.schema, feature) for feature in range(len(importances))]
    return PermutationImportances(
        importances_mean=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
        importances=importances,
        feature_names=np.array(names, object),
        scoring=scoring,
    )
