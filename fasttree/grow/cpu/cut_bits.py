"""Which fits search a bit for each cut, and the table and memory that this takes."""

import numpy as np

from fasttree.grow.request import GrowRequest
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.compiler.processors import has_byte_shuffle, runnable
from fasttree_kernels.cpu.cut_bits.search import BitLanes
from fasttree_kernels.cpu.cut_bits.table import (
    MAX_CUTS,
    MAX_FEATURE_CUTS,
    WORD_CUTS,
    CutBits,
    fill_words,
)
from fasttree_kernels.cpu.extra.sums import SUMS_BY_LAYOUT
from fasttree_kernels.cpu.histogram.one_plane import Packed

_MIN_DEPTHS = 32  # Of all trees together. Fewer do not repay making the table.
_TABLE_ROW_BYTES = 16
_THREAD_ROW_BYTES = 18
_CELLS_PER_JOB = 1 << 20


def _max_mean_cuts(request: GrowRequest, layout_type: type) -> float:
    """The cuts per feature up to which a lane for each is quicker than a histogram."""
    if request.cpu_tuning.max_mean_cuts is not None:
        return request.cpu_tuning.max_mean_cuts
    if not has_byte_shuffle():  # Other processors have narrow vectors, and no quick bit masks.
        return 0
    return (3 if runnable(is_wide=True)[0].has_avx512 else 1) + (layout_type is Packed)


def _is_worth_making(request: GrowRequest) -> bool:
    n_rows = request.bins.shape[0]
    n_trees = len(request.seeds)
    row_bytes = _TABLE_ROW_BYTES + _THREAD_ROW_BYTES * min(n_trees, request.n_threads)
    return (
        n_rows >= request.cpu_tuning.min_cut_bit_rows
        and request.n_depths >= _MIN_DEPTHS
        and n_rows * row_bytes <= request.spare_bytes
    )


def make_cut_bits(request: GrowRequest, layout_type: type) -> CutBits | None:
    """The table for a request that `lanes.suits_lanes`; None unless its features have few cuts."""
    codes, edges = request.dense_bins
    if request.params.random_thresholds or request.lossy_values or not _is_worth_making(request):
        return None
    n_cuts = np.diff(edges.starts) - 1
    max_total = min(MAX_CUTS, _max_mean_cuts(request, layout_type) * len(n_cuts))
    if n_cuts.sum() > max_total or n_cuts.max() > MAX_FEATURE_CUTS or edges.missing.any():
        return None
    # The features that do not fit the first word begin the second.
    stops = n_cuts.cumsum()
    is_second = stops > WORD_CUTS
    stops += is_second * (WORD_CUTS - stops[~is_second].max())
    if stops[-1] > MAX_CUTS:
        return None
    first_cuts = stops - n_cuts
    masks = ((1 << n_cuts) - 1) << (first_cuts % WORD_CUTS)
    table = CutBits(words=np.empty(2 * len(codes), np.int64), first_cuts=first_cuts, masks=masks)
    jobs = even_ranges(len(codes), 1 + codes.size // _CELLS_PER_JOB)
    run_jobs(lambda rows: fill_words(codes, *rows, table), jobs, request.n_threads)
    return table


def make_bit_lanes(table: CutBits, layout_type: type, max_rows: int) -> BitLanes:
    """One thread's space for nodes of up to `max_rows`."""
    n_places = MAX_CUTS + MAX_FEATURE_CUTS
    return BitLanes(
        sums=SUMS_BY_LAYOUT[layout_type](),
        sides=np.empty(max_rows // 2 + 2, np.uint32),
        table=table,
        words=np.empty(2 * (max_rows + 3), np.int64),
        cuts=np.zeros(n_places, np.int32),
        features=np.zeros(n_places, np.int32),
        left_weights=np.zeros(n_places),
    )
