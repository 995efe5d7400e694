"""How large a fit's histograms are, and which nodes keep theirs."""

from typing import NamedTuple

import numpy as np

from fasttree.grow.request import GrowRequest
from fasttree_kernels.cpu.histogram.totals import N_TOTAL_SLOTS
from fasttree_kernels.cpu.node.bins import KEPT_BINS_PER_ROW
from fasttree_kernels.cpu.node.interfaces import Problem, Specialisation
from fasttree_kernels.cpu.node.state import STACK_SIZE
from fasttree_kernels.cpu.split.ranks import CODES_PER_VECTOR
from fasttree_kernels.cpu.split.tiny import TINY_ROWS, TINY_SLOTS
from fasttree_kernels.cpu.split.window import MAX_WINDOW_SLOTS
from fasttree_kernels.records import MAX_ROWS, Edges, Features, SparseBins

_BATCH_SLOTS = 8192  # A batch's histogram stays in the second-level cache.
_BATCH_BYTES = 1 << 22
_MIN_KEPT_ROWS = 32
_MIN_KEPT_NODES = 3  # Subtracting only below the root saves less than the histograms' memory costs.
_MIN_CELLS_PER_KEPT_WORD = 2
_MAX_NARROW_SLOTS = 512
_MAX_TINY_CATEGORICAL_SHARE = 0.5
_WORDS_PER_CACHE_LINE = 8


class FeatureSlots(NamedTuple):
    """The slots of the features in a histogram of them all.

    Attributes
    ----------
    firsts : ndarray of shape (n_features,), dtype uint32
    wide_features : ndarray, dtype int64
        As in `DenseBins`.
    n_slots : int
    max_slots, max_level_slots : int
        The most that one feature has, and one categorical feature.
    narrow_counts : ndarray, dtype int64
        The slots of each feature that is not wide.
    """

    firsts: np.ndarray
    wide_features: np.ndarray
    n_slots: int
    max_slots: int
    max_level_slots: int
    narrow_counts: np.ndarray


class HistogramSizes(NamedTuple):
    """The sizes of one thread's histograms.

    Attributes
    ----------
    n_kept : int
        How many histograms of all features it may keep.
    min_kept_rows, batch_slots : int
        As in `KernelTuning`.
    first_spare_slot : int
        Where a plane has room for a categorical feature's levels in order, or for a window.
    plane_size : int
        The slots from one plane to the next.
    n_words : int
        The length of a histogram.
    n_scanned_slots : int
        The first slots of a plane. After them, sparse bins keep a histogram and the nodes' totals.
    kept_counts : ndarray of shape (n_features,), or None
        Each feature's slots in that histogram, if there is one.
    """

    n_kept: int
    min_kept_rows: int
    batch_slots: int
    first_spare_slot: int
    plane_size: int
    n_words: int
    n_scanned_slots: int
    kept_counts: np.ndarray | None


def _round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def count_slots(edges: Edges, features: Features | None, is_shard: bool) -> FeatureSlots:
    """Each feature has a slot for each bin, and for NaN, padded to a multiple of 4.

    No feature of a shard counts as wide, since a cluster's search has no rows to rank.
    """
    n_bins = edges.starts[1:] - edges.starts[:-1]
    counts = (n_bins + edges.missing + 3) & -4
    max_level_slots = 0 if features is None else int(counts[features.categorical].max(initial=0))
    firsts = counts.cumsum() - counts
    wide_features = np.empty(0, np.int64)
    narrow_counts = counts
    if features is not None and not is_shard:
        is_wide = features.categorical & (counts > _MAX_NARROW_SLOTS)
        if 2 * is_wide.sum() <= len(is_wide):  # Or too little would be left to keep.
            order = np.argsort(n_bins * is_wide, kind="stable")
            firsts[order] = counts[order].cumsum() - counts[order]
            narrow_counts = counts[~is_wide]
            wide_features = order[len(narrow_counts) :]
    return FeatureSlots(
        firsts=firsts.astype(np.uint32),
        wide_features=wide_features,
        n_slots=int(counts.sum()),
        max_slots=int(counts.max()),
        max_level_slots=max_level_slots,
        narrow_counts=narrow_counts,
    )


def _min_kept_rows(problem: Problem, choice: Specialisation, slots: FeatureSlots) -> int:
    """The rows from which adding them costs more than clearing and subtracting a histogram."""
    n_planes = choice.layout_type.count_planes(problem)
    n_sweeps = n_planes if choice.layout_type.has_sum_planes else problem.n_outputs
    counts = slots.narrow_counts
    adds_per_row = len(counts) * n_sweeps
    break_even = int(counts.sum()) * n_planes // (2 * adds_per_row)
    return max(break_even, int(counts.max()) // KEPT_BINS_PER_ROW, _MIN_KEPT_ROWS)


def _may_subtract(request: GrowRequest, choice: Specialisation) -> bool:
    tries_most_features = 2 * request.params.max_features > request.bins.shape[1]
    return tries_most_features and not choice.criterion_type.scores_from_rows


def _count_kept_sparse_slots(bins: SparseBins, words_per_slot: int) -> np.ndarray | None:
    """Keep the lossless features that have far more cells than slots, if those have most cells."""
    n_cells = np.diff(bins.starts)
    counts = np.diff(bins.edges.starts) + bins.edges.missing
    is_kept = bins.edges.lossless & (n_cells >= _MIN_CELLS_PER_KEPT_WORD * words_per_slot * counts)
    return counts * is_kept if 2 * n_cells[is_kept].sum() > len(bins.rows) else None


def _count_kept(request: GrowRequest, choice: Specialisation, histogram_bytes: int) -> int:
    """How many histograms a thread keeps: none where subtraction would not pay."""
    if not _may_subtract(request, choice):
        return 0
    n_kept = min(request.cpu_tuning.histogram_bytes // histogram_bytes, STACK_SIZE)
    return n_kept if n_kept >= 2 else 0  # A subtraction takes two.


def size_histograms(
    request: GrowRequest,
    problem: Problem,
    choice: Specialisation,
    slots: FeatureSlots,
    holds_all_features: bool,
) -> HistogramSizes:
    """With `holds_all_features`, a histogram has room for them even if no node would keep one."""
    words_per_slot = choice.layout_type.count_planes(problem) * choice.layout_type.slot_width
    bytes_per_slot = 8 * words_per_slot

    n_kept = 0
    kept_counts = None
    if isinstance(request.bins, SparseBins):
        if _may_subtract(request, choice):
            kept_counts = _count_kept_sparse_slots(request.bins, words_per_slot)
    else:
        n_kept = _count_kept(request, choice, bytes_per_slot * slots.n_slots)
    min_kept_rows = _min_kept_rows(problem, choice, slots)
    if n_kept == 0 or _MIN_KEPT_NODES * min_kept_rows > problem.n_rows:
        n_kept = 0
        min_kept_rows = MAX_ROWS + 1

    batch_slots = min(slots.n_slots, _BATCH_SLOTS, 1 + _BATCH_BYTES // bytes_per_slot)
    if problem.is_sparse:  # Its batches have one feature.
        batch_slots = 1
    # The last feature may join a batch that is one slot short of full.
    used_slots = max(batch_slots + slots.max_slots, TINY_SLOTS)
    if n_kept or holds_all_features:
        used_slots = max(used_slots, slots.n_slots)
    first_spare_slot = _round_up(used_slots, 4)
    may_have_values = request.lossy_values or not request.bins.edges.lossless.all()
    window_slots = MAX_WINDOW_SLOTS if may_have_values else 0
    padded_slots = first_spare_slot + max(slots.max_level_slots, window_slots) + CODES_PER_VECTOR
    last_slots = N_TOTAL_SLOTS if problem.is_sparse else 0
    if kept_counts is not None:  # With padding, and a slot for the cells that are not kept.
        last_slots += _round_up(int(kept_counts.sum()), 4) + 1
    # An odd number of cache lines spreads the planes over the cache's sets.
    plane_size = (
        _round_up(padded_slots + last_slots, 2 * _WORDS_PER_CACHE_LINE) + _WORDS_PER_CACHE_LINE
    )
    return HistogramSizes(
        n_kept=n_kept,
        min_kept_rows=min_kept_rows,
        batch_slots=batch_slots,
        first_spare_slot=first_spare_slot,
        plane_size=plane_size,
        n_words=plane_size * words_per_slot,
        n_scanned_slots=plane_size - last_slots,
        kept_counts=kept_counts,
    )


def max_tiny_rows(request: GrowRequest, features: Features | None, choice: Specialisation) -> int:
    """The largest node to search by subsets; 0 where `search_tiny_node` does not apply.

    Each further row doubles the subsets, a cost that the node's ordered features share.
    """
    if request.params.random_thresholds or choice.criterion_type.scores_from_rows:
        return 0
    edges = request.bins.edges
    # The search gives rows new codes by their values, which must stay below the code of NaN.
    if request.lossy_values and (np.diff(edges.starts)[~edges.lossless] < TINY_ROWS + 2).any():
        return 0
    n_ordered = request.params.max_features
    if features is not None:
        if features.directions.any() or features.categorical.mean() > _MAX_TINY_CATEGORICAL_SHARE:
            return 0
        n_ordered = round(n_ordered * (1 - features.categorical.mean()))
    return min(TINY_ROWS, 4 + n_ordered.bit_length())
