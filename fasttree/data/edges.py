"""Place bin edges from a sample of the rows. No back end or thread count changes them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fasttree.data.readers import Columns, Table, select
from fasttree.data.values import Selection
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.edges import Missed, place_edges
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
    if len(parts) == 1:
        return parts[0]
    features, edges, *ranges = zip(*parts, strict=True)
    starts, *others = zip(*edges, strict=True)
    joined = np.concatenate([[0], *map(np.diff, starts)]).cumsum()
    return Placement(
        np.concatenate(features),
        Edges(joined, *map(np.concatenate, others)),
        *map(np.concatenate, ranges),
    )


class SampledTable(Table):
    """Stands in for a table that is slow to read, by holding all that `place` asks of it."""

    def __init__(self, table: Table, max_bins: int) -> None:
        self.shape, self.schema, self.float_type = table.shape, table.schema, table.float_type
        needed = ~table.schema.categorical
        self._places = needed.cumsum() - 1
        if needed.any():
            rows = sample_rows(len(table), max_bins)
            self._sample = np.asarray(table.columns(rows, np.flatnonzero(needed)))
            self.float_type = self._sample.dtype

    def columns(self, rows: Selection, features: Selection) -> Columns:
        """`rows` must be those of the sample."""
        return self._sample[self._places[features]]


def _place_on_sample(
    table: Table, features: np.ndarray, max_bins: int, n_threads: int, missed: Missed | None
) -> Placement:
    rows = sample_rows(len(table), max_bins)
    n_sampled = len(table) if isinstance(rows, slice) else len(rows)
    weight = len(table) / n_sampled
    starts, values = missed or (np.zeros(len(features) + 1, np.int64), np.empty(0))
    most_values = n_sampled + (int(np.diff(starts).max()) if missed else 0)

    def place_group(group: tuple[int, int]) -> Placement:
        first, stop = group
        n = stop - first
        samples = np.array(
            table.columns(rows, select(features[first:stop])), table.float_type, order="C"
        )
        samples.sort()
        room = n * min(max_bins, most_values)
        edges = Edges(
            np.empty(n + 1, np.int64),
            np.empty(room),
            np.empty(room),
            np.empty(n, bool),
            np.empty(n, bool),
        )
        ranges, scratch = np.empty((2, n, 2)), tuple(np.empty((3, most_values + 1)))
        own = Missed(starts[first : stop + 1], values)
        place_edges(samples.ravel(), n_sampled, weight, own, max_bins, scratch, edges, *ranges)
        used = slice(edges.starts[n])
        edges = Edges(edges.starts, edges.uppers[used], edges.centres[used], *edges[3:])
        return Placement(features[first:stop], edges, *ranges)

    n_cells = n_sampled * len(features)
    n_threads = max(1, min(n_threads, n_cells // _LEAST_CELLS_PER_THREAD))
    n_jobs = n_threads * -(-n_cells // (n_threads * _MOST_CELLS_PER_JOB))
    return _join(run_jobs(place_group, even_ranges(len(features), n_jobs), n_threads))


def place(
    table: Table, features: np.ndarray, max_bins: int, n_threads: int, missed: Missed | None = None
) -> Placement:
    """Edges for `features`, from the sample and from the values that it is known to have missed.

    Unordered levels get the bins 0, 1, ..., whatever the rows hold, so none is ever missed.
    """
    categorical = table.schema.categorical[features]
    if not categorical.any():
        return _place_on_sample(table, features, max_bins, n_threads, missed)
    levels, sizes = table.schema.unordered(), np.ones(len(features), np.int64)
    sizes[categorical] = [levels[feature].n_bins for feature in features[categorical]]
    starts = np.append(0, sizes.cumsum())
    uppers = np.arange(starts[-1], dtype=np.float64) - np.repeat(starts[:-1], sizes)
    edges = Edges(starts, uppers, uppers.copy(), categorical, np.zeros_like(categorical))
    spans = np.column_stack([np.zeros(len(features)), sizes - 1])
    bodies = np.full(spans.shape, [-np.inf, np.inf])
    if len(others := np.flatnonzero(~categorical)):
        own = missed and Missed(missed.starts[np.append(others, -1)], missed.values)
        sampled = _place_on_sample(table, features[others], max_bins, n_threads, own)
        edges, spans[others] = replace(edges, sampled._replace(features=others)), sampled.spans
        edges.missing[others], bodies[others] = sampled.edges.missing, sampled.bodies
    return Placement(features, edges, spans, bodies)


def replace(edges: Edges, placement: Placement) -> Edges:
    """A whole table's edges, with those of the placement's features put in."""
    features, new = placement.features, placement.edges
    is_new = np.zeros(len(edges.lossless), bool)
    is_new[features] = True
    sizes, lossless = np.diff(edges.starts), edges.lossless.copy()
    kept = np.repeat(~is_new, sizes)
    sizes[features], lossless[features] = np.diff(new.starts), new.lossless
    from_new = np.repeat(is_new, sizes)
    entries = np.empty((2, len(from_new)))
    entries[:, from_new] = new.uppers, new.centres
    entries[:, ~from_new] = edges.uppers[kept], edges.centres[kept]
    return Edges(np.append(0, sizes.cumsum()), entries[0], entries[1], lossless, edges.missing)
