"""How large a fit's histograms are, and which nodes keep theirs."""

from typing import NamedTuple

import numpy as np

from fasttree.grow.request import GrowRequest
from fasttree_kernels.cpu.node.interfaces import Problem, Specialisation
from fasttree_kernels.cpu.node.state import STACK_SIZE
from fasttree_kernels.cpu.split.ranks import CODES_PER_VECTOR
from fasttree_kernels.cpu.split.tiny import TINY_ROWS, TINY_SLOTS
from fasttree_kernels.cpu.split.window import MAX_WINDOW_SLOTS
from fasttree_kernels.records import MAX_ROWS, Edges, Features

_BATCH_SLOTS = 8192  # A batch's histogram stays in the second-level cache.
_BATCH_BYTES = 1 << 22
_MIN_KEPT_ROWS = 32
_WORDS_PER_CACHE_LINE = 8


class FeatureSlots(NamedTuple):
    """The slots of the features in a histogram of them all.

    Attributes
    ----------
    firsts : ndarray of shape (n_features,), dtype uint32
    n_slots : int
    max_slots, max_level_slots : int
        The most that one feature has, and one categorical feature.
    """

    firsts: np.ndarray
    n_slots: int
    max_slots: int
    max_level_slots: int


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
    """

    n_kept: int
    min_kept_rows: int
    batch_slots: int
    first_spare_slot: int
    plane_size: int
    n_words: int


def _round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def count_slots(edges: Edges, features: Features | None) -> FeatureSlots:
    """Each feature has a slot for each bin, and for NaN, padded to a multiple of 4."""
    counts = (edges.starts[1:] - edges.starts[:-1] + edges.missing + 3) & -4
    stops = counts.cumsum()
    max_level_slots = 0 if features is None else int(counts[features.categorical].max(initial=0))
    return FeatureSlots(
        firsts=(stops - counts).astype(np.uint32),
        n_slots=int(stops[-1]),
        max_slots=int(counts.max()),
        max_level_slots=max_level_slots,
    )


def _min_kept_rows(problem: Problem, choice: Specialisation, slots: FeatureSlots) -> int:
    """The rows from which adding them costs more than clearing and subtracting a histogram."""
    n_planes = choice.layout_type.count_planes(problem)
    n_sweeps = n_planes if choice.layout_type.has_sum_planes else problem.n_outputs
    adds_per_row = len(slots.firsts) * n_sweeps
    break_even = slots.n_slots * n_planes // (2 * adds_per_row)
    return max(break_even, slots.max_slots // 4, _MIN_KEPT_ROWS)


def _count_kept(request: GrowRequest, choice: Specialisation, histogram_bytes: int) -> int:
    """How many histograms a thread keeps: none where subtraction would not pay."""
    n_features = request.bins.codes.shape[1]
    tries_most_features = 2 * request.params.max_features > n_features
    if not tries_most_features or choice.criterion_type.scores_from_rows:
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

    n_kept = _count_kept(request, choice, bytes_per_slot * slots.n_slots)
    min_kept_rows = _min_kept_rows(problem, choice, slots)
    if n_kept == 0 or min_kept_rows > problem.n_rows:
        n_kept = 0
        min_kept_rows = MAX_ROWS + 1

    batch_slots = min(slots.n_slots, _BATCH_SLOTS, 1 + _BATCH_BYTES // bytes_per_slot)
    # The last feature may join a batch that is one slot short of full.
    used_slots = max(batch_slots + slots.max_slots, TINY_SLOTS)
    if n_kept or holds_all_features:
        used_slots = max(used_slots, slots.n_slots)
    first_spare_slot = _round_up(used_slots, 4)
    window_slots = 0 if request.bins.edges.lossless.all() else MAX_WINDOW_SLOTS
    padded_slots = first_spare_slot + max(slots.max_level_slots, window_slots) + CODES_PER_VECTOR
    # An odd number of cache lines spreads the planes over the cache's sets.
    plane_size = _round_up(padded_slots, 2 * _WORDS_PER_CACHE_LINE) + _WORDS_PER_CACHE_LINE
    return HistogramSizes(
        n_kept=n_kept,
        min_kept_rows=min_kept_rows,
        batch_slots=batch_slots,
        first_spare_slot=first_spare_slot,
        plane_size=plane_size,
        n_words=plane_size * words_per_slot,
    )


def max_tiny_rows(request: GrowRequest, problem: Problem, choice: Specialisation) -> int:
    """The largest node to search by subsets; 0 where `search_tiny_node` does not apply.

    Each further row doubles the subsets, a cost that the node's features share.
    """
    if problem.has_random_thresholds or not problem.has_plain_features:
        return 0
    if choice.criterion_type.scores_from_rows:
        return 0
    return min(TINY_ROWS, 4 + request.params.max_features.bit_length())
