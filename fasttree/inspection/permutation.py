"""Breiman's importance: each tree's loss on its out-of-bag rows, with one feature shuffled.

A row takes the feature's value from another row that the same tree did not draw. To the tree, the
two values of a noise feature are then alike, so its expected importance is exactly 0, however many
values it has.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from fasttree.data.table import Table
from fasttree.display.formatting import name_feature
from fasttree.display.result_table import ResultTable
from fasttree.model.model import Model
from fasttree.model.packing import take_tree
from fasttree.threads import checkpoint, even_ranges, run_jobs
from fasttree_kernels.cpu.model import permutation as cpu
from fasttree_kernels.records import FEATURE_MASK

CLASS_SCORES = {"accuracy": cpu.MISMATCH, "balanced_accuracy": cpu.MISMATCH}
REGRESSION_SCORES = {
    "r2": cpu.SQUARED,
    "neg_mean_squared_error": cpu.SQUARED,
    "neg_mean_absolute_error": cpu.ABSOLUTE,
}

_BLOCK_CELLS = 1 << 16
_LEAST_BLOCK_ROWS = 64
_TILE_CELLS = 4096
_MOST_TILE_ROWS = 32
_MOST_FEATURES_SHOWN = 30


class PermutationImportances(Bunch):
    """scikit-learn's result of `permutation_importance`, which prints as a ranking.

    importances       (n_features, n_repeats) the fall in the score
    importances_mean  (n_features,) over the repeats
    importances_std   (n_features,) over the repeats
    feature_names     (n_features,) str; "x[0]", "x[1]", ... if X had none
    scoring           the score's name
    """

    def _ranking(self) -> ResultTable:
        columns = {
            "feature": self.feature_names,
            "mean": self.importances_mean,
            "std": self.importances_std,
        }
        order = np.argsort(-self.importances_mean, kind="stable")[:_MOST_FEATURES_SHOWN]
        title = f"Fall in out-of-bag {self.scoring} when a feature is shuffled"
        if len(order) < len(self.importances):
            title += f" (the top {len(order)} of {len(self.importances):,})"
        return ResultTable({name: own[order] for name, own in columns.items()}, title)

    def __repr__(self) -> str:
        return repr(self._ranking())

    def _repr_html_(self) -> str:
        return self._ranking()._repr_html_()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # IPython would show any dict as a dict.


class Rows(NamedTuple):
    """The training rows. `truth` (n_rows, n_outputs) holds targets or class numbers."""

    table: Table
    truth: np.ndarray
    weights: np.ndarray


def _error_factors(rows: Rows, scoring: str) -> np.ndarray:
    """(n_outputs,) what turns errors into the score's unit, as a mean over the outputs."""
    n_outputs = rows.truth.shape[1]
    if scoring == "neg_mean_absolute_error":
        return np.full(n_outputs, 1 / n_outputs)
    if scoring != "r2":
        return np.full(n_outputs, n_outputs**-0.5)
    sizes = np.maximum(np.abs(rows.truth).max(axis=0), np.finfo(float).tiny)  # Squares stay finite.
    scaled = rows.truth / sizes
    scaled -= np.average(scaled, 0, rows.weights)
    spreads = sizes * np.sqrt(np.average(scaled**2, 0, rows.weights))
    varies = np.ptp(scaled[rows.weights > 0], axis=0) > 0
    return np.divide(n_outputs**-0.5, spreads, out=np.zeros(n_outputs), where=varies)


def _tree_changes(
    model: Model,
    number: int,
    rows: Rows,
    order: np.ndarray,
    loss: tuple[int, np.ndarray],
    n_repeats: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The features that a tree uses, and (n_used, n_repeats) the weighted rises in its loss.

    `order` holds its out-of-bag rows, shuffled, and is cut into blocks. In repeat r a row's donor
    is r + 1 places further round its block.
    """
    tree = take_tree(model.trees, number)
    output_spec = model.output_spec
    is_used = np.zeros(model.schema.n_features, bool)
    is_used[(tree.nodes["feature"] & FEATURE_MASK).compress(tree.nodes["link"] > 0)] = True
    used = np.flatnonzero(is_used)
    if not len(used):
        return used, np.zeros((0, n_repeats))
    n_shifts = min(n_repeats, len(order) - 1)
    least_rows = max(_LEAST_BLOCK_ROWS, n_shifts + 1, _BLOCK_CELLS // len(used))
    blocks = even_ranges(len(order), len(order), least_rows)
    length = -(-len(order) // len(blocks)) + n_shifts + cpu.DONORS
    if length * len(used) > FEATURE_MASK:
        raise ValueError(f"n_repeats={n_repeats} is too many for a tree of {len(used):,} features.")
    nodes = np.empty_like(tree.nodes)
    predictions = np.empty((len(tree.nodes), output_spec.n_outputs))
    outputs = np.arange(output_spec.n_outputs).repeat(output_spec.class_counts)
    columns = length * (is_used.cumsum() - is_used.astype(np.int64))
    mixed = tree.mixed_classes, tree.mixed_shares
    cpu.relabel(tree.nodes, mixed, outputs, columns, nodes, predictions)
    firsts = range(1, n_shifts + 1, cpu.DONORS)
    changes = np.zeros((len(firsts), len(used), cpu.DONORS))
    staying = np.empty((np.clip(_TILE_CELLS // len(used), 1, _MOST_TILE_ROWS), len(used)), np.int64)
    lanes, forks = np.zeros((2, cpu.BATCH + cpu.GROUP + cpu.DONORS * staying.size), cpu.LANE)
    scratch = cpu.Scratch(lanes, np.empty(len(staying), cpu.LANE), forks, np.empty(length), staying)
    features = slice(None) if is_used.all() else used
    level_sets = np.append(0, tree.level_sets)
    for start, stop in blocks:
        block = order[start:stop]
        cells = np.array(rows.table.columns(np.resize(block, length), features), float, order="C")
        sets = level_sets if len(tree.level_sets) or np.isnan(cells.min()) else None
        truth = rows.truth.take(block, axis=0)
        weights = rows.weights.take(block)
        scored = cpu.Scored(loss[0], predictions, truth, loss[1], weights)
        for first, own in zip(firsts, changes, strict=True):
            shifts = (first, min(first + cpu.DONORS, n_shifts + 1))
            row = 0
            while row := cpu.add_loss_changes(
                nodes, sets, cells, shifts, scored, scratch, own, row
            ):
                checkpoint()
            checkpoint()
    return used, np.hstack(list(changes))[:, np.arange(n_repeats) % n_shifts]


def permutation_importances(
    model: Model,
    rows: Rows,
    row_draws: Callable[[int], np.ndarray],
    scoring: str,
    n_repeats: int,
    seeds: np.ndarray,
    n_threads: int,
) -> PermutationImportances:
    """`row_draws(t)` is (n_rows,) tree t's draws, and `seeds[t]` the seed of its shuffles."""
    weights = rows.weights / rows.weights.max()
    if scoring == "balanced_accuracy":
        classes = rows.truth[:, 0].astype(np.intp)
        weights /= np.where(weights > 0, np.bincount(classes, weights)[classes], 1)
    rows = rows._replace(weights=weights)
    loss = (CLASS_SCORES | REGRESSION_SCORES)[scoring], _error_factors(rows, scoring)
    is_scored = weights > 0

    def score(number: int) -> tuple[float, np.ndarray, np.ndarray] | None:
        left_out = np.flatnonzero((row_draws(number) == 0) & is_scored)
        if len(left_out) < 2:
            return None
        order = np.random.default_rng(seeds[number]).permutation(left_out)
        changes = _tree_changes(model, number, rows, order, loss, n_repeats)
        return weights[left_out].sum(), *changes

    scores = [own for own in run_jobs(score, range(len(seeds)), n_threads) if own]
    if not scores:
        raise ValueError(
            "No tree has two out-of-bag rows to shuffle. Fit on more rows, or lower max_samples."
        )
    importances = np.zeros((model.schema.n_features, n_repeats))
    for _, used, changes in scores:
        importances[used] += changes
    importances /= sum(weight for weight, _, _ in scores)
    names = [name_feature(model.schema, feature) for feature in range(len(importances))]
    return PermutationImportances(
        importances_mean=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
        importances=importances,
        feature_names=np.array(names, object),
        scoring=scoring,
    )
