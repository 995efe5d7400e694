"""The engine's stages, for libraries that are built on it."""

from typing import Any, NamedTuple

import numpy as np

from fasttree.binning.binned_table import BinnedTable
from fasttree.data.levels import Levels
from fasttree.device import to_host
from fasttree.threads import checkpoint, even_ranges, run_jobs
from fasttree.training import params as settings
from fasttree.training.labels import encode_labels
from fasttree.training.vectors import as_finite_floats, as_target_vector
from fasttree.training.weights import read_sample_weights
from fasttree.validation import choose_threads
from fasttree_kernels.cpu.grow.float_histogram import add_moments

_CELLS_PER_CALL = 1 << 25
_LEAST_CELLS_PER_THREAD = 1 << 16


class Histogram(NamedTuple):
    """One feature's sums by bin. Each array of sums ends with one more bin, for missing values.

    uppers          (n_bins,) a value falls in the first bin whose entry is at least the value
    count           (n_bins + 1,) int64, the rows of positive weight
    weight          (n_bins + 1,) their weight
    sum             (n_bins + 1,) of weight * y; None for classes
    sum_of_squares  (n_bins + 1,) of weight * y**2; None for classes
    class_counts    (n_bins + 1, n_classes) the weight of each class; None for regression
    classes         (n_classes,) the sorted labels of all of y; None for regression
    levels          for a categorical feature, the names in each bin; none in that of rare levels
    """

    uppers: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    weight: np.ndarray
    sum: np.ndarray | None = None
    sum_of_squares: np.ndarray | None = None
    class_counts: np.ndarray | None = None
    classes: np.ndarray | None = None
    levels: list[tuple[Any, ...]] | None = None


def _row_numbers(rows: Any, n_rows: int) -> np.ndarray:
    if rows is None or isinstance(rows, slice):
        return np.arange(*(rows or slice(None)).indices(n_rows))
    rows = np.asarray(to_host(rows))
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (len(rows) and rows.dtype.kind not in "iu"):
        raise ValueError(f"rows must be a slice, row numbers or a mask of {n_rows} entries.")
    if len(outside := rows[(rows < -n_rows) | (rows >= n_rows)]):
        raise IndexError(f"rows holds {outside[0]}, but the table has {n_rows} rows.")
    rows = rows.astype(np.int64)
    return np.where(rows < 0, rows + n_rows, rows)


def histograms(
    binned: BinnedTable,
    y: Any,
    rows: Any = None,
    *,
    sample_weight: Any = None,
    criterion: str = "squared_error",
    n_jobs: int | None = None,
) -> list[Histogram]:
    """A `Histogram` for each feature. The sums are float64, added in the order of `rows`.

    binned         from `bin_table`
    y              (n_rows,) for the whole table, as is `sample_weight`
    rows           those to add up: row numbers (a repeat counts again), a mask, a slice or None
    sample_weight  at least 0; rows of weight 0 are not counted
    criterion      "squared_error" for sums of targets; "gini" or "entropy" for class counts
    n_jobs         threads, which change no result; None is all cores
    """
    if not isinstance(binned, BinnedTable):
        raise TypeError(f"histograms takes the result of bin_table, not {type(binned).__name__}.")
    criteria = (*settings.REGRESSION_CRITERIA, *settings.CLASS_CRITERIA)
    codes, edges = binned.host_bins
    n_threads = choose_threads(n_jobs)
    n_rows, n_features = codes.shape
    classes = None
    if settings.check_choice("criterion", criterion, criteria) in settings.CLASS_CRITERIA:
        classes, targets = encode_labels(y, n_rows, n_threads)
    else:
        targets = as_finite_floats("y", as_target_vector(y, n_rows), n_threads)
    targets = to_host(targets)
    weights = read_sample_weights(sample_weight, n_rows, n_threads)
    numbers = _row_numbers(rows, n_rows)
    n_classes = 0 if classes is None else len(classes)
    places = edges.starts + np.arange(n_features + 1)
    sums = np.zeros((places[-1], 2 + (n_classes or 2)))
    inputs = (targets, np.empty(0) if weights is None else weights, places)

    def add(features: tuple[int, int]) -> None:
        n_calls = len(numbers) * (features[1] - features[0]) // _CELLS_PER_CALL + 1
        for start, stop in even_ranges(len(numbers), n_calls):
            checkpoint()
            add_moments(codes, numbers[start:stop], *inputs, features, n_classes, sums)

    n_threads = min(n_threads, len(numbers) * n_features // _LEAST_CELLS_PER_THREAD)
    run_jobs(add, even_ranges(n_features, n_threads), n_threads)

    def describe(feature: int, uppers: np.ndarray, own: np.ndarray) -> Histogram:
        column_type = binned.schema[feature]
        levels = column_type.by_bin(uppers) if isinstance(column_type, Levels) else None
        sizes = Histogram(uppers, own[:, 0].astype(np.int64), own[:, 1], levels=levels)
        if n_classes:
            return sizes._replace(class_counts=own[:, 2:], classes=classes)
        return sizes._replace(sum=own[:, 2], sum_of_squares=own[:, 3])

    uppers = np.split(edges.uppers.copy(), edges.starts[1:-1])
    return list(map(describe, range(n_features), uppers, np.split(sums, places[1:-1])))
