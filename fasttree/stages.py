"""The engine's stages, for libraries that are built on it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fasttree.binning.binned_table import BinnedTable
from fasttree.binning.build import bin_in_process
from fasttree.binning.sparse_sums import sum_sparse_bins
from fasttree.criteria import CLASS_CRITERIA, REGRESSION_CRITERIA
from fasttree.data.inputs import is_collection
from fasttree.data.levels import Levels
from fasttree.data.target_columns import as_names
from fasttree.device import to_host
from fasttree.distributed import bin_on_cluster
from fasttree.public import with_plain_signatures
from fasttree.storage.table_file import FilePath
from fasttree.threads import even_ranges, raise_if_cancelled, run_jobs
from fasttree.training.labels import encode_labels
from fasttree.training.vectors import as_finite_floats, as_rows, as_target_vector
from fasttree.training.weights import read_sample_weights
from fasttree.validation import check_choice, check_count, choose_threads
from fasttree_kernels.cpu.histogram.float_sums import add_by_node, add_moments
from fasttree_kernels.records import SparseBins

_CELLS_PER_CALL = 1 << 25
_MIN_CELLS_PER_THREAD = 1 << 16


def bin_table(
    X: Any,
    max_bins: int | str = "auto",
    *,
    categorical_features: Any = "from_dtype",
    n_jobs: int | None = None,
    backend: str = "auto",
    drop: str | Sequence[str] | None = None,
    targets: str | Sequence[str] | None = None,
    out: FilePath | None = None,
) -> BinnedTable:
    """Bin a table. The result is the same for any `n_jobs` and `backend`.

    Parquet, CSV and Arrow files (a path, folder, pattern or list) and memory-mapped arrays are read
    a batch at a time, and the bins of a Dask collection stay on its cluster. All give the bins that
    the rows would give in memory. A `BinnedTable`, or the path of a saved one, keeps its bins, if
    `max_bins` is "auto" or its own. Later changes to X do not reach the result.

    Parameters
    ----------
    X : table of shape (n_rows, n_features)
        An array, nested lists, sparse matrix, frame, path or Dask collection. NaN, nulls and masked
        cells are missing.
    max_bins : "auto" or int, default="auto"
        With "auto", the table also keeps the values of features that have more values than bins,
        so it fits and predicts exactly as X does. Large ones lie in a temporary file. A number from
        2 to 65,535 keeps only that many bins for each feature, besides the one for missing values.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns of unordered categories, as in the estimators.
    n_jobs : int, optional
        The number of threads. None is every core that this process may use.
    backend : {"auto", "cpu", "cuda", "reference"}, default="auto"
        "auto" is "cuda" for an array in GPU memory. With "cuda" the bins stay there.
    drop : str or list of str, optional
        The columns to leave out.
    targets : str or list of str, optional
        The columns to keep as they are, in `table.targets`, and not as features.
        `fit(table, "price", sample_weight="exposure")` finds them.
    out : str or path-like, optional
        Build the bins on disk, save the table to this file, and return it as `BinnedTable.open`
        would.

    Returns
    -------
    BinnedTable
        The bins, their edges, any values, and the columns of `targets`.
    """
    n_threads = choose_threads(n_jobs)
    drop = as_names(drop, "drop")
    targets = as_names(targets, "targets")
    if is_collection(X):
        if out is not None or backend not in ("auto", "cpu"):
            raise ValueError("A Dask collection is binned on its workers' CPUs, without a file.")
        return bin_on_cluster(X, max_bins, categorical_features, drop=drop, targets=targets)
    return bin_in_process(
        X,
        max_bins,
        n_threads=n_threads,
        backend=backend,
        categorical_features=categorical_features,
        drop=drop,
        targets=targets,
        out=out,
        owns_values=True,
    )


@with_plain_signatures
class Histogram(NamedTuple):
    """One feature's sums by bin. Each array of sums ends with one more bin, for missing values.

    Attributes
    ----------
    uppers : ndarray of shape (n_bins,)
        A value falls in the first bin whose entry is at least the value.
    count : ndarray of shape (n_bins + 1,), dtype int64
        The rows of positive weight.
    weight : ndarray of shape (n_bins + 1,)
        Their total weight.
    sum : ndarray of shape (n_bins + 1,) or None
        The sum of `weight * y`. None for classes.
    sum_of_squares : ndarray of shape (n_bins + 1,) or None
        The sum of `weight * y**2`. None for classes.
    class_counts : ndarray of shape (n_bins + 1, n_classes) or None
        The weight of each class. None for regression.
    classes : ndarray of shape (n_classes,) or None
        The sorted labels of all of y. None for regression.
    levels : list of tuple or None
        For a categorical feature, the names in each bin. The bin of rare categories has none.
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


def _checked_table(binned: Any, caller: str) -> BinnedTable:
    if not isinstance(binned, BinnedTable):
        raise TypeError(f"{caller} takes the result of bin_table, not {type(binned).__name__}.")
    return binned


def _add_in_pieces(add: Callable[..., None], n_rows: int, n_features: int, n_threads: int) -> None:
    """Call `add(rows, features)` on ranges. Each feature has one thread, to keep its order."""

    def add_features(features: tuple[int, int]) -> None:
        n_calls = n_rows * (features[1] - features[0]) // _CELLS_PER_CALL + 1
        for rows in even_ranges(n_rows, n_calls):
            raise_if_cancelled()
            add(rows, features)

    n_threads = min(n_threads, n_rows * n_features // _MIN_CELLS_PER_THREAD)
    run_jobs(add_features, even_ranges(n_features, n_threads), n_threads)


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

    In a sparse table, the bin of 0 gets the total less the stored cells, which rounds differently.

    Parameters
    ----------
    binned : BinnedTable
        The result of `bin_table`.
    y : array-like of shape (n_rows,)
        The targets of the whole table.
    rows : array-like, slice or None, default=None
        The rows to add up: row numbers (a repeat counts again), a mask or a slice. None is all.
    sample_weight : array-like of shape (n_rows,), optional
        The weights of the whole table, each at least 0. Rows of weight 0 are not counted.
    criterion : str, default="squared_error"
        "squared_error" for sums of targets; "gini" or "entropy" for class counts.
    n_jobs : int, optional
        The number of threads, which changes no result. None is all cores.

    Returns
    -------
    list of Histogram
        One for each feature.
    """
    criteria = (*REGRESSION_CRITERIA, *CLASS_CRITERIA)
    bins = _checked_table(binned, "histograms")._stored_on_host()
    edges = bins.edges
    n_threads = choose_threads(n_jobs)
    n_rows, n_features = bins.shape
    classes = None
    if check_choice("criterion", criterion, criteria) in CLASS_CRITERIA:
        classes, targets = encode_labels(y, n_rows, n_threads)
    else:
        targets = as_finite_floats("y", as_target_vector(y, n_rows), n_threads)
    targets = to_host(targets)
    weights = read_sample_weights(sample_weight, n_rows, n_threads)
    row_numbers = _row_numbers(rows, n_rows)
    n_classes = 0 if classes is None else len(classes)
    first_bins = edges.starts + np.arange(n_features + 1)
    sums = np.zeros((first_bins[-1], 2 + (n_classes or 2)))
    inputs = (targets, np.empty(0) if weights is None else weights, first_bins)

    def add(piece: tuple[int, int], features: tuple[int, int]) -> None:
        add_moments(bins.codes, row_numbers[slice(*piece)], *inputs, features, n_classes, sums)

    if isinstance(bins, SparseBins):
        sums = sum_sparse_bins(bins, row_numbers, targets, weights, n_classes)
    else:
        _add_in_pieces(add, len(row_numbers), n_features, n_threads)

    def describe(feature: int, uppers: np.ndarray, stats: np.ndarray) -> Histogram:
        column_type = binned.schema[feature]
        levels = column_type.by_bin(uppers) if isinstance(column_type, Levels) else None
        sizes = Histogram(uppers, stats[:, 0].astype(np.int64), stats[:, 1], levels=levels)
        if n_classes:
            return sizes._replace(class_counts=stats[:, 2:], classes=classes)
        return sizes._replace(sum=stats[:, 2], sum_of_squares=stats[:, 3])

    uppers = np.split(edges.uppers.copy(), edges.starts[1:-1])
    return list(map(describe, range(n_features), uppers, np.split(sums, first_bins[1:-1])))


@with_plain_signatures
class NodeHistograms(NamedTuple):
    """The sums of several targets, by node, feature and bin.

    Attributes
    ----------
    sums : ndarray of shape (n_nodes, n_features, n_bins + 1, n_targets)
        `n_bins` is the most that a feature has. The last entry of every feature is for its missing
        values, and those of bins that it lacks are 0.
    uppers : ndarray of shape (n_features, n_bins)
        A value falls in the first bin whose entry is at least the value. Bins that a feature lacks
        have inf.
    """

    sums: np.ndarray
    uppers: np.ndarray


def _node_numbers(nodes: Any, n_nodes: Any, n_rows: int) -> tuple[np.ndarray, int]:
    """A copy, so that no other thread can change the numbers once they are checked."""
    numbers = to_host(as_rows("nodes", np.zeros(n_rows, int) if nodes is None else nodes, n_rows))
    if numbers.dtype.kind not in "iub":
        raise ValueError(f"nodes must hold integers, not {numbers.dtype}.")
    n_needed = int(numbers.max()) + 1
    if n_nodes is not None and check_count("n_nodes", n_nodes, 0) < n_needed:
        row = numbers.argmax()
        raise ValueError(f"Row {row} is in node {numbers[row]}, but n_nodes is {n_nodes}.")
    return numbers.astype(np.int64), max(0, n_needed) if n_nodes is None else int(n_nodes)


def node_histograms(
    binned: BinnedTable,
    targets: Any,
    nodes: Any = None,
    *,
    n_nodes: int | None = None,
    n_jobs: int | None = None,
) -> NodeHistograms:
    """The histograms of many nodes and several targets, in one pass over the rows.

    The sums are float64, added in the order of the rows. A sparse table is made dense.

    Parameters
    ----------
    binned : BinnedTable
        The result of `bin_table`.
    targets : array-like of shape (n_rows, n_targets) or (n_rows,)
        Finite numbers to add up, such as gradients and Hessians. A column of ones counts the rows.
    nodes : array-like of shape (n_rows,), optional
        The number of each row's node, from 0. A negative one leaves the row out. By default all
        rows are in node 0.
    n_nodes : int, optional
        How many nodes there are, if the last ones may have no rows.
    n_jobs : int, optional
        The number of threads, which changes no result. None is all cores.

    Returns
    -------
    NodeHistograms
        The sums, and the edges of their bins.
    """
    codes, edges = _checked_table(binned, "node_histograms").host_bins
    n_threads = choose_threads(n_jobs)
    n_rows, n_features = codes.shape
    targets = to_host(targets)
    targets = as_rows("targets", targets, n_rows, 1 if np.ndim(targets) < 2 else 2)
    targets = as_finite_floats("targets", targets, n_threads).reshape(n_rows, -1)
    numbers, n_nodes = _node_numbers(nodes, n_nodes, n_rows)
    n_bins = np.diff(edges.starts)
    most_bins = n_bins.max()
    sums = np.zeros((n_nodes, n_features, most_bins + 1, targets.shape[1]))

    def add(rows: tuple[int, int], features: tuple[int, int]) -> None:
        add_by_node(codes, numbers, targets, rows, features, sums)

    _add_in_pieces(add, n_rows, n_features, n_threads)
    # The code of NaN follows its feature's own bins.
    short = np.flatnonzero(n_bins < most_bins)
    sums[:, short, -1] = sums[:, short, n_bins[short]]
    sums[:, short, n_bins[short]] = 0
    uppers = np.full((n_features, most_bins), np.inf)
    uppers[np.arange(most_bins) < n_bins[:, None]] = edges.uppers
    return NodeHistograms(sums, uppers)
