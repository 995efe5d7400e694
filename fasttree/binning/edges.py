"""Place bin edges on a sample of the rows. No back end or thread count changes them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.numeric import Selection, as_exact_numbers
from fasttree.data.parts import PartedTable
from fasttree.data.table import Columns, SparseTable, Table, as_selection
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.binning.edges import MissedValues, place_edges
from fasttree_kernels.records import Edges

_MIN_SAMPLE_ROWS = 4096
_USUAL_SAMPLE_ROWS = 16_384
_SAMPLE_ROWS_PER_BIN = 4
_ROWS_PER_SAMPLE_ROW = 8
_MIN_CELLS_PER_THREAD = 1 << 14
_MAX_CELLS_PER_JOB = 1 << 19


class Placement(NamedTuple):
    """Edges for some of a table's features, and what the sample showed of those features.

    Attributes
    ----------
    features : ndarray of shape (n,), dtype int64
        In increasing order.
    edges : Edges
        For those features. Until they are encoded, `missing` describes only the sample.
    spans : ndarray of shape (n, 2), dtype float64
        The range in which the sample is trusted, or (inf, -inf) if it has no values. A value
        outside it counts as missed.
    bodies : ndarray of shape (n, 2), dtype float64
        The range between the long tails. An end without a long tail is -inf or inf.
    """

    features: np.ndarray
    edges: Edges
    spans: np.ndarray
    bodies: np.ndarray


class _Samples(NamedTuple):
    """How to get the sampled values of features.

    Attributes
    ----------
    read : callable
        `read(features)` returns a new C-ordered float array of shape (len(features), length).
    length : int
    weight : float
        The number of rows that one sampled row stands for.
    """

    read: Callable[[np.ndarray], np.ndarray]
    length: int
    weight: float


def sample_rows(n_rows: int, max_bins: int) -> Selection:
    """One pseudo-random row from each of many equal runs, so no order or period misleads it."""
    usual_size = min(n_rows // _ROWS_PER_SAMPLE_ROW, _USUAL_SAMPLE_ROWS)
    size = max(_MIN_SAMPLE_ROWS, _SAMPLE_ROWS_PER_BIN * max_bins, usual_size)
    if size >= n_rows:
        return slice(0, n_rows)
    bounds = np.arange(size + 1) * n_rows // size
    # NumPy keeps a bit generator's raw stream the same in every release. These are in 1 / 2**32.
    fractions = np.random.PCG64(0).random_raw(size).view(np.int64) & 0xFFFFFFFF
    return bounds[:-1] + ((fractions * np.diff(bounds)) >> 32)


def _sample_counted(table: Table, max_bins: int) -> Selection:
    """`sample_rows`, as if the table had only the rows that count."""
    rows = sample_rows(table.n_counted, max_bins)
    return rows if table.counted is None else np.flatnonzero(table.counted)[rows]


class SampledTable(Table):
    """Stands in for a table that is slow to read: it holds the rows that edges are placed on."""

    def __init__(self, table: PartedTable, max_bins: int) -> None:
        self.shape = table.shape
        self.schema = table.schema
        self.counted = table.counted
        self.float_type = table.float_type
        is_sampled = ~table.schema.categorical
        self._positions = is_sampled.cumsum() - 1  # Of each feature in `_sample`.
        if is_sampled.any():
            rows = _sample_counted(table, max_bins)
            self._sample = table.take(rows, np.flatnonzero(is_sampled))
            self.float_type = self._sample.float_type

    def columns(self, rows: Selection, features: Selection) -> Columns:
        """`rows` must be those of `_sample_counted`."""
        return self._sample.columns(slice(None), as_selection(self._positions[features]))


def choose_edges(
    table: Table,
    features: np.ndarray,
    max_bins: int,
    n_threads: int,
    missed: MissedValues | None = None,
) -> Placement:
    """Edges for `features`, from the sample and from the values that it is known to have missed."""
    if missed is None:
        missed = MissedValues(np.zeros(len(features) + 1, np.int64), np.empty(0))
    is_categorical = table.schema.categorical[features]
    placements = []
    if is_categorical.any():
        placements.append(_place_categorical(table, features[is_categorical]))

    rows = _sample_counted(table, max_bins)
    n_sampled = len(table) if isinstance(rows, slice) else len(rows)
    weight = table.n_counted / n_sampled
    # Each group is a mask over `features`, and the samples of those features.
    if isinstance(table, SparseTable):
        matrix = table.csc[rows]
        read = partial(_read_sparse, matrix, table.float_type)
        # A feature with so few values is lossless, so one zero gives the same edges as all zeros.
        n_stored = np.diff(matrix.indptr)[features]
        is_short = n_stored + np.diff(missed.starts) < min(max_bins, n_sampled)
        short_length = int(n_stored[is_short].max(initial=0)) + 1
        groups = [
            (is_short, _Samples(partial(read, short_length), short_length, weight)),
            (~is_short, _Samples(partial(read, n_sampled), n_sampled, weight)),
        ]
    else:
        groups = [(~is_categorical, _Samples(partial(_read_dense, table, rows), n_sampled, weight))]

    for mask, samples in groups:
        if mask.any():
            group_missed = _select_missed(missed, mask)
            placement = _place_numeric(features[mask], samples, group_missed, max_bins, n_threads)
            placements.append(placement)
    return join_placements(placements)


def _read_dense(table: Table, rows: Selection, features: np.ndarray) -> np.ndarray:
    return np.array(table.columns(rows, as_selection(features)), table.float_type, order="C")


def _read_sparse(matrix: Any, dtype: np.dtype, length: int, features: np.ndarray) -> np.ndarray:
    """Each feature's stored values in a CSC matrix, padded with zeros to `length`."""
    columns = matrix[:, features]
    block = np.zeros((len(features), length), columns.dtype)
    block[np.arange(length) < np.diff(columns.indptr)[:, None]] = columns.data
    return as_exact_numbers(block.T, features.tolist()).T.astype(dtype, copy=False)


def _select_missed(missed: MissedValues, mask: np.ndarray) -> MissedValues:
    """The missed values of the features that `mask` selects."""
    if not len(missed.values):
        return MissedValues(np.zeros(np.count_nonzero(mask) + 1, np.int64), missed.values)
    counts = np.diff(missed.starts)
    return MissedValues(np.append(0, counts[mask].cumsum()), missed.values[mask.repeat(counts)])


def _place_categorical(table: Table, features: np.ndarray) -> Placement:
    """Unordered levels get the bins 0, 1, ..., whatever the rows hold, so none is ever missed."""
    levels = table.schema.unordered()
    n_features = len(features)
    n_bins = np.array([levels[feature].n_bins for feature in features])
    starts = np.append(0, n_bins.cumsum())
    uppers = np.arange(starts[-1], dtype=np.float64) - np.repeat(starts[:-1], n_bins)
    edges = Edges(
        starts=starts,
        uppers=uppers,
        centres=uppers,
        lossless=np.ones(n_features, bool),
        missing=np.zeros(n_features, bool),
    )
    spans = np.column_stack([np.zeros(n_features), n_bins - 1])
    bodies = np.full((n_features, 2), [-np.inf, np.inf])
    return Placement(features, edges, spans, bodies)


def _place_numeric(
    features: np.ndarray, samples: _Samples, missed: MissedValues, max_bins: int, n_threads: int
) -> Placement:
    """Sort each feature's sample and place its edges, in one job for each run of features."""
    max_missed = int(np.diff(missed.starts).max()) if len(missed.values) else 0
    max_values = samples.length + max_missed

    def run_job(bounds: tuple[int, int]) -> Placement:
        first, stop = bounds
        n_features = stop - first
        values = samples.read(features[first:stop])
        values.sort()
        max_entries = n_features * min(max_bins, max_values)
        edges = Edges(
            starts=np.empty(n_features + 1, np.int64),
            uppers=np.empty(max_entries),
            centres=np.empty(max_entries),
            lossless=np.empty(n_features, bool),
            missing=np.empty(n_features, bool),
        )
        spans, bodies = np.empty((2, n_features, 2))
        scratch = tuple(np.empty((3, max_values + 1)))
        place_edges(
            values.ravel(),
            samples.length,
            samples.weight,
            MissedValues(missed.starts[first : stop + 1], missed.values),
            max_bins,
            scratch,
            edges,
            spans,
            bodies,
        )
        n_entries = edges.starts[-1]
        # Copies let go of the unused room. Where all features are lossless, one array serves twice.
        uppers = edges.uppers[:n_entries].copy()
        centres = uppers if edges.lossless.all() else edges.centres[:n_entries].copy()
        edges = edges._replace(uppers=uppers, centres=centres)
        return Placement(features[first:stop], edges, spans, bodies)

    n_cells = samples.length * len(features)
    n_threads = max(1, min(n_threads, n_cells // _MIN_CELLS_PER_THREAD))
    jobs_per_thread = -(-n_cells // (n_threads * _MAX_CELLS_PER_JOB))
    jobs = even_ranges(len(features), n_threads * jobs_per_thread)
    return join_placements(run_jobs(run_job, jobs, n_threads))


def join_placements(placements: Sequence[Placement]) -> Placement:
    """One placement of all the features, in increasing order. They may come interleaved."""
    if len(placements) == 1:
        return placements[0]
    all_edges = [placement.edges for placement in placements]
    features = np.concatenate([placement.features for placement in placements])
    n_bins = np.concatenate([np.diff(edges.starts) for edges in all_edges])
    feature_order: Selection = slice(None)
    entry_order: Selection = slice(None)
    if (np.diff(features) < 0).any():
        feature_order = features.argsort()
        entry_order = features.repeat(n_bins).argsort(kind="stable")
    uppers = centres = np.concatenate([edges.uppers for edges in all_edges])[entry_order]
    if any(edges.centres is not edges.uppers for edges in all_edges):
        centres = np.concatenate([edges.centres for edges in all_edges])[entry_order]
    joined = Edges(
        starts=np.append(0, n_bins[feature_order].cumsum()),
        uppers=uppers,
        centres=centres,
        lossless=np.concatenate([edges.lossless for edges in all_edges])[feature_order],
        missing=np.concatenate([edges.missing for edges in all_edges])[feature_order],
    )
    spans = np.concatenate([placement.spans for placement in placements])[feature_order]
    bodies = np.concatenate([placement.bodies for placement in placements])[feature_order]
    return Placement(features[feature_order], joined, spans, bodies)


def slice_edges(edges: Edges, first: int, stop: int) -> Edges:
    """The edges of the features first:stop, as views."""
    starts = edges.starts[first : stop + 1]
    entries = slice(starts[0], starts[-1])
    return Edges(
        starts=starts - starts[0],
        uppers=edges.uppers[entries],
        centres=edges.centres[entries],
        lossless=edges.lossless[first:stop],
        missing=edges.missing[first:stop],
    )


def replace_edges(edges: Edges, placement: Placement) -> Edges:
    """A table's `edges`, with those of the placement's features exchanged for the placement's."""
    new_edges = placement.edges
    is_new = np.zeros(len(edges.lossless), bool)
    is_new[placement.features] = True
    n_bins = np.diff(edges.starts)
    entry_stays = np.repeat(~is_new, n_bins)

    n_bins[placement.features] = np.diff(new_edges.starts)
    lossless = edges.lossless.copy()
    lossless[placement.features] = new_edges.lossless
    entry_is_new = np.repeat(is_new, n_bins)
    uppers, centres = np.empty((2, len(entry_is_new)))
    uppers[entry_is_new] = new_edges.uppers
    uppers[~entry_is_new] = edges.uppers[entry_stays]
    centres[entry_is_new] = new_edges.centres
    centres[~entry_is_new] = edges.centres[entry_stays]
    return Edges(np.append(0, n_bins.cumsum()), uppers, centres, lossless, edges.missing)
