"""Which extra trees are searched in SIMD lanes, and the tables and memory that this takes."""

import math

import numpy as np

from fasttree.arrays import aligned_int64_arrays
from fasttree.grow.request import GrowRequest
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.extra import state
from fasttree_kernels.cpu.extra.centres import fill_centres
from fasttree_kernels.cpu.extra.groups import MAX_PICKED_BITS
from fasttree_kernels.cpu.extra.small import GROUP_CELLS
from fasttree_kernels.cpu.extra.state import N_LANES, CutTables, Lanes, SmallRows
from fasttree_kernels.cpu.extra.sums import SUMS_BY_LAYOUT
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.interfaces import Specialisation
from fasttree_kernels.cpu.node.state import FitData
from fasttree_kernels.records import Bins, Features

_OTHER_ROW_BYTES = 11  # Of `Lanes`, besides a row's codes.
_CENTRE_BYTES = 9  # With the higher tiers.
_FEATURES_PER_JOB = 32  # Their centres stay in the cache while the rows go by.
_SMALL_CELLS = 1 << 13  # Of the copy of a small subtree, which then stays in the cache.
_MIN_SMALL_ROWS, _MAX_SMALL_ROWS = 16, 256


def suits_lanes(request: GrowRequest, features: Features | None, choice: Specialisation) -> bool:
    """Whether the sides of a request's cuts can be added up in lanes, without a histogram."""
    if not isinstance(request.bins, Bins) or features is not None or request.n_outputs > 1:
        return False
    return choice.layout_type in SUMS_BY_LAYOUT and not choice.criterion_type.scores_from_rows


def draws_cuts_in_lanes(request: GrowRequest) -> bool:
    """Whether a request that `suits_lanes` is for extra trees, and their tables are worth it."""
    if not request.params.random_thresholds:
        return False
    codes, edges = request.dense_bins
    n_rows, n_features = codes.shape
    n_trees = len(request.seeds)
    # Finding a ranked table's centres is repaid once the roots have drawn a quarter of them.
    if not len(edges.centres) and 4 * n_trees * request.params.max_features < n_features:
        return False
    thread_bytes = n_rows * (N_LANES * codes.itemsize + _OTHER_ROW_BYTES)
    table_bytes = _CENTRE_BYTES * edges.starts[-1]
    return bool(table_bytes + min(n_trees, request.n_threads) * thread_bytes <= request.spare_bytes)


def reads_whole_rows(codes: np.ndarray) -> bool:
    """Whether a search in lanes is quickest by row, and so has no use for a copy by column."""
    return 8 * codes[0].nbytes <= MAX_PICKED_BITS


def with_cut_tables(bins: DenseBins, n_threads: int) -> tuple[DenseBins, CutTables]:
    """The tables for some bins, and those bins with centres if they lacked them."""
    edges = bins.edges
    last_bins = np.diff(edges.starts) - 1
    steps = [
        1 << shift for shift in range(0, int(last_bins.max() | 1).bit_length(), state.TIER_BITS)
    ]
    n_entries = int(edges.starts[-1])
    starts = np.cumsum([0] + [math.ceil(n_entries / step) for step in steps])
    tiers = np.zeros(starts[-1] + state.TIER_STEP + 1)
    centres = tiers[:n_entries]
    if len(edges.centres):
        centres[:] = edges.centres
    else:
        jobs = even_ranges(bins.n_features, math.ceil(bins.n_features / _FEATURES_PER_JOB))
        run_jobs(lambda job: fill_centres(bins, *job, centres), jobs, n_threads)
        bins = bins._replace(
            edges=edges._replace(uppers=centres, centres=centres),
            value_locations=np.zeros_like(bins.value_locations),
            is_zoomable=np.zeros_like(bins.is_zoomable),
        )
    for tier in range(1, len(steps)):
        tiers[starts[tier] : starts[tier + 1]] = centres[:: steps[tier]]

    summaries = (edges.starts[:-1] << state.FIRST_SHIFT) + (last_bins << state.LAST_BIN_SHIFT)
    summaries += np.where(edges.lossless, state.LOSSLESS, state.ZOOMABLE * bins.is_zoomable)
    summaries = np.append(summaries, summaries[-1].repeat(N_LANES))
    return bins, CutTables(summaries=summaries, centres=tiers, tier_starts=starts[:-1])


def _make_small_rows(data: FitData) -> SmallRows:
    bins = data.bins
    row_cells = math.ceil(bins.n_features / N_LANES) * GROUP_CELLS
    max_rows = min(_SMALL_CELLS // row_cells, _MAX_SMALL_ROWS)
    if max_rows < _MIN_SMALL_ROWS or data.params.max_features < bins.n_features:
        max_rows = 0
    cells, offsets = aligned_int64_arrays(max_rows * row_cells, max_rows + 3)
    cells[:] = 0  # Features without values leave theirs unset.
    numbers = np.empty(bins.n_rows if max_rows else 0, np.uint8)
    return SmallRows(
        max_rows=max_rows, cells=cells.view(np.float64), numbers=numbers, offsets=offsets
    )


def make_lanes(data: FitData, tables: CutTables, layout_type: type, max_rows: int) -> Lanes:
    """One thread's space for nodes of up to `max_rows`."""
    thresholds, places = aligned_int64_arrays(N_LANES, N_LANES)
    return Lanes(
        sums=SUMS_BY_LAYOUT[layout_type](),
        tables=tables,
        small=_make_small_rows(data),
        codes=np.empty((max_rows + 3) * N_LANES, data.bins.by_row.dtype),
        sides=np.empty(max_rows // 2 + 2, np.uint32),
        values=np.empty(max_rows),
        thresholds=thresholds.view(np.float64),
        places=places,
    )
