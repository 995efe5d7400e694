"""Place bin edges from a sample of the rows. No back end or thread count changes them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.readers import Columns, SparseTable, Table, select
from fasttree.data.values import Selection, readable
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.binning.edges import Missed, place_edges
from fasttree_kernels.records import Edges

_LEAST_SAMPLE = 4096
_USUAL_SAMPLE = 16_384
_SAMPLE_PER_BIN = 4
_ROWS_PER_SAMPLED = 8
_LEAST_CELLS_PER_THREAD = 1 << 14
_MOST_CELLS_PER_JOB = 1 << 19


class Placement(NamedTuple):
    """Edges for some of a table's features, and what they were placed on.

    features  (n,) int64, rising
    edges     for those features; `missing` tells only of the sample
    spans     (n, 2) float64, the range of values that the sample vouches for; (inf, -inf) if none
    bodies    (n, 2) float64, where long tails begin; -inf or inf if there is none
    """

    features: np.ndarray
    edges: Edges
    spans: np.ndarray
    bodies: np.ndarray


def sample_rows(n_rows: int, max_bins: int) -> slice | np.ndarray:
    """One pseudo-random row from each of many even runs, so no order or period misleads it."""
    usual = min(n_rows // _ROWS_PER_SAMPLED, _USUAL_SAMPLE)
    size = max(_LEAST_SAMPLE, _SAMPLE_PER_BIN * max_bins, usual)
    if size >= n_rows:
        return slice(0, n_rows)
    bounds = np.arange(size + 1) * n_rows // size
    # NumPy keeps a bit generator's raw stream the same in every release.
    shares = np.random.PCG64(0).random_raw(size).view(np.int64) & 0xFFFFFFFF
    return bounds[:-1] + (shares * np.diff(bounds) >> 32)


def _join(parts: Sequence[Placement]) -> Placement:
    """One placement of the parts' features, which may alternate between them."""
    if len(parts) == 1:
        return parts[0]
    by_part, edges, *ranges = zip(*parts, strict=True)
    starts, uppers, centres, *flags = zip(*edges, strict=True)
    features = np.concatenate(by_part)
    sizes = np.concatenate(list(map(np.diff, starts)))
    order: Selection = slice(None)
    entries = order
    if (np.diff(features) < 0).any():
        order = features.argsort()
        entries = features.repeat(sizes).argsort(kind="stable")
    joined = Edges(
        np.append(0, sizes[order].cumsum()),
        *(np.concatenate(own)[entries] for own in (uppers, centres)),
        *(np.concatenate(own)[order] for own in flags),
    )
    return Placement(features[order], joined, *(np.concatenate(own)[order] for own in ranges))


class SampledTable(Table):
    """Stands in for a table that is slow to read, by holding all that `place` asks of it."""

    def __init__(self, table: Table, max_bins: int) -> None:
        self.shape = table.shape
        self.schema = table.schema
        self.float_type = table.float_type
        needed = ~table.schema.categorical
        self._places = needed.cumsum() - 1
        if needed.any():
            rows = sample_rows(len(table), max_bins)
            self._sample = np.asarray(table.columns(rows, np.flatnonzero(needed)))
            self.float_type = self._sample.dtype

    def columns(self, rows: Selection, features: Selection) -> Columns:
        """`rows` must be those of the sample."""
        return self._sample[self._places[features]]


def _place_on_samples(
    read: Callable[[np.ndarray], np.ndarray],
    n_sampled: int,
    weight: float,
    max_bins: int,
    n_threads: int,
    features: np.ndarray,
    missed: Missed,
) -> Placement:
    """`read(features)` gives a new (len(features), n_sampled) array of floats, in C order."""
    starts, values = missed
    most_values = n_sampled + (int(np.diff(starts).max()) if len(values) else 0)

    def place_group(group: tuple[int, int]) -> Placement:
        first, stop = group
        n = stop - first
        samples = read(features[first:stop])
        samples.sort()
        room = n * min(max_bins, most_values)
        edges = Edges(
            np.empty(n + 1, np.int64),
            np.empty(room),
            np.empty(room),
            np.empty(n, bool),
            np.empty(n, bool),
        )
        ranges = np.empty((2, n, 2))
        scratch = tuple(np.empty((3, most_values + 1)))
        own = Missed(starts[first : stop + 1], values)
        place_edges(samples.ravel(), n_sampled, weight, own, max_bins, scratch, edges, *ranges)
        used = slice(edges.starts[n])
        edges = Edges(edges.starts, edges.uppers[used], edges.centres[used], *edges[3:])
        return Placement(features[first:stop], edges, *ranges)

    n_cells = n_sampled * len(features)
    n_threads = max(1, min(n_threads, n_cells // _LEAST_CELLS_PER_THREAD))
    n_jobs = n_threads * -(-n_cells // (n_threads * _MOST_CELLS_PER_JOB))
    return _join(run_jobs(place_group, even_ranges(len(features), n_jobs), n_threads))


def _stored_then_zeros(
    sample: Any, length: int, dtype: np.dtype, features: np.ndarray
) -> np.ndarray:
    """(len(features), length) the values in columns of a CSC matrix, in no order."""
    own = sample[:, features]
    block = np.zeros((len(features), length), own.dtype)
    block[np.arange(length) < np.diff(own.indptr)[:, None]] = own.data
    return readable(block.T, features.tolist()).T.astype(dtype, copy=False)


def _place_levels(table: Table, features: np.ndarray) -> Placement:
    """Unordered levels get the bins 0, 1, ..., whatever the rows hold, so none is ever missed."""
    levels = table.schema.unordered()
    n = len(features)
    sizes = np.array([levels[feature].n_bins for feature in features])
    starts = np.append(0, sizes.cumsum())
    uppers = np.arange(starts[-1], dtype=np.float64) - np.repeat(starts[:-1], sizes)
    edges = Edges(starts, uppers, uppers.copy(), np.ones(n, bool), np.zeros(n, bool))
    spans = np.column_stack([np.zeros(n), sizes - 1])
    return Placement(features, edges, spans, np.full((n, 2), [-np.inf, np.inf]))


def place(
    table: Table, features: np.ndarray, max_bins: int, n_threads: int, missed: Missed | None = None
) -> Placement:
    """Edges for `features`, from the sample and from the values that it is known to have missed."""
    rows = sample_rows(len(table), max_bins)
    dtype = table.float_type
    n_sampled = len(table) if isinstance(rows, slice) else len(rows)
    n_missed = np.diff(missed.starts) if missed else np.zeros(len(features), np.int64)

    def place_some(chosen: np.ndarray, length: int, read: Callable[..., np.ndarray]) -> Placement:
        own = Missed(np.zeros(np.count_nonzero(chosen) + 1, np.int64), np.empty(0))
        if missed:
            own = Missed(
                np.append(0, n_missed[chosen].cumsum()), missed.values[chosen.repeat(n_missed)]
            )
        weight = len(table) / n_sampled
        return _place_on_samples(read, length, weight, max_bins, n_threads, features[chosen], own)

    def read_dense(own: np.ndarray) -> np.ndarray:
        return np.array(table.columns(rows, select(own)), dtype, order="C")

    categorical = table.schema.categorical[features]
    parts = [_place_levels(table, features[categorical])] if categorical.any() else []
    groups = [(~categorical, n_sampled, read_dense)]
    if isinstance(table, SparseTable):
        # With so few values a feature is lossless, and one zero gives the same edges as all do.
        sample = table.compressed_columns(rows)
        n_stored = np.diff(sample.indptr)[features]
        is_short = n_stored + n_missed < min(max_bins, n_sampled)
        lengths = (is_short, int(n_stored[is_short].max(initial=0)) + 1), (~is_short, n_sampled)
        groups = [(own, n, partial(_stored_then_zeros, sample, n, dtype)) for own, n in lengths]
    return _join(parts + [place_some(*group) for group in groups if group[0].any()])


def replace(edges: Edges, placement: Placement) -> Edges:
    """A whole table's edges, with those of the placement's features put in."""
    features = placement.features
    new = placement.edges
    is_new = np.zeros(len(edges.lossless), bool)
    is_new[features] = True
    sizes = np.diff(edges.starts)
    lossless = edges.lossless.copy()
    kept = np.repeat(~is_new, sizes)
    sizes[features], lossless[features] = np.diff(new.starts), new.lossless
    from_new = np.repeat(is_new, sizes)
    entries = np.empty((2, len(from_new)))
    entries[:, from_new] = new.uppers, new.centres
    entries[:, ~from_new] = edges.uppers[kept], edges.centres[kept]
    return Edges(np.append(0, sizes.cumsum()), entries[0], entries[1], lossless, edges.missing)
