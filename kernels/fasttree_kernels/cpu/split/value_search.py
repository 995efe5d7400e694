"""Look inside bins: search the features that a node zooms into, and refine the cut that leads.

`reference/slots.py` states the rule. Features compete by their scores before refining. So refining
a leading cut early does no harm, even if another feature then beats it.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.dispatch import only_with
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get, int64
from fasttree_kernels.cpu.histogram.totals import add_remainder
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.feature_sampling import mark_feature
from fasttree_kernels.cpu.node.interfaces import Criterion, Layout
from fasttree_kernels.cpu.node.records import NO_ROW, NO_SLOT, FeatureScan, Split
from fasttree_kernels.cpu.node.state import FitData, OpenNode, Scratch, Window
from fasttree_kernels.cpu.split.batch import BatchSize, scan_in
from fasttree_kernels.cpu.split.best_split import beats, find_best_cut, take_cut
from fasttree_kernels.cpu.split.scan import is_constant, scan_histogram
from fasttree_kernels.cpu.split.window import (
    LEFT,
    add_listed_rows,
    add_rows_by_side,
    begin_histogram,
    bounds_around,
    divide_at,
    divide_bins,
    divide_sides,
    has_room,
    holds_hidden_rows,
    is_small,
    keep_rows_in_slots,
    list_all_rows,
    list_rows_in_bins,
    listed_row,
    prefetch_first_values,
    range_of_values,
    ranges_of_sides,
    rank_values,
    read_values,
)
from fasttree_kernels.primitives import select

NO_LEADER = -1
_DONE = 0  # In place of a window's number of inner slots: there is nothing more to search.


@inlined
def cut_at(bins: DenseBins, split: Split, threshold: float) -> None:
    """Give a split a threshold that may lie inside a bin."""
    split.threshold = threshold
    split.cut = bins.bin_holding(split.feature, threshold)
    split.is_within_bin = True
    split.below_row = NO_ROW


@inlined
def _cut_at_random(bins: DenseBins, window: Window, node: OpenNode, threshold: float) -> None:
    """`cut_at` from the window of all of a node's rows, since the bins may have no edges."""
    split = node.split
    view = bundle(bins.choose_view(node.rows.n_rows, 1))
    cut = 0
    for number in range(window.state.n_rows):
        code = view.code_of(split.feature, node.rows.entries, int64(get(window.positions, number)))
        cut = max(cut, select(get(window.values, number) <= threshold, code, 0))
    split.threshold = threshold
    split.cut = cut
    split.is_within_bin = True


@inlined
def _divides_bins(data: FitData, window: Window) -> bool:
    """Whether `divide_bins` serves a zoomed window. It reads the values too."""
    return not (data.params.random_thresholds or is_small(window))


@inlined
def _divide_zoomed(data: FitData, scratch: Scratch, node: OpenNode) -> int:
    """Give the window's rows, which are all of the node's, their slots."""
    window = scratch.window
    scan = window.scan
    if _divides_bins(data, window):
        return divide_bins(data.bins, window, node.rows, scan.feature)
    if not data.params.random_thresholds:
        return rank_values(window)
    lowest, highest = range_of_values(window)
    scan.threshold = formulas.random_between(node.task.key, scan.feature, lowest, highest)
    return divide_at(window, scan.threshold)


@inlined
def _divide_sides(bins: DenseBins, scratch: Scratch, split: Split) -> int:
    """Give the rows beside the cut finer slots. If each side has one value, set the threshold."""
    window = scratch.window
    left, right = ranges_of_sides(window)
    if left[0] == left[1] and right[0] == right[1]:
        cut_at(bins, split, formulas.threshold_between(left[1], right[0]))
        return _DONE
    scratch.path_counts.refinements += 1
    if is_small(window):
        return rank_values(window)
    return divide_sides(window, left, right)


@inlined
def _list_rows_beside_cut(
    bins: DenseBins, scratch: Scratch, node: OpenNode, scan: FeatureScan
) -> bool:
    """Put the two bins beside the leading cut in the window. Return whether it may move.

    If it cannot, the split is left with a row of each bin. The caller reads their values later,
    by when they are in the cache.
    """
    window = scratch.window
    split = node.split
    next_bin = node.search.right_bin
    if not list_rows_in_bins(bins, window, node, scan.feature, split.cut, next_bin):
        return False
    if window.state.n_rows > 2 and get(bins.is_zoomable, scan.feature):
        return True
    for number in range(window.state.n_rows):
        row = listed_row(window, node.rows, number)
        is_left = get(window.slots, number) == LEFT
        split.below_row = select(is_left, row, split.below_row)
        split.above_row = select(is_left, split.above_row, row)
    return False


@only_with("scratch.draws")
@inlined
def _add_hidden_rows(layout: Layout, data: FitData, scratch: Scratch, node: OpenNode) -> None:
    window = scratch.window
    if holds_hidden_rows(window):
        slot = int64(get(window.slots, window.state.n_rows - 1))
        add_remainder(layout, node, window.scan, slot)


@inlined
def _score_window(criterion: Criterion, data: FitData, scratch: Scratch, node: OpenNode) -> None:
    """Add the window's rows to its begun histogram, and give `window.scan` its best score."""
    layout = criterion.layout
    search = node.search
    scan = scratch.window.scan
    histogram = scratch.batch.histogram
    add_listed_rows(layout, data, scratch, node)
    _add_hidden_rows(layout, data, scratch, node)
    if search.skips_histogram or not search.has_parent_stat:
        search.parent_stat = layout.sum_node(criterion, node, histogram, scan)
        search.has_parent_stat = True
    if layout.slot_weight(node, histogram, scan.first_slot + scan.missing_slot) == 0:
        scan.missing_slot = NO_SLOT
    scan_histogram(criterion, node, histogram, scan, scratch.lines)
    if scan.score == -np.inf:
        mark_feature(scratch.sampler, scan.feature, is_constant(node, scan, scratch.lines))
    criterion.rescore(data, scratch, node, scan, scan)
    criterion.apply_constraint(data, scratch, node, scan)


@inlined
def _take_lead(node: OpenNode, scan: FeatureScan) -> bool:
    """Let a zoomed feature compete with the node's best split so far; return whether it wins."""
    split = node.split
    rank = formulas.tie_rank(node.task.key, scan.feature)
    if not beats(scan.score, rank, split.score, split.rank):
        return False
    split.score = scan.score
    split.rank = rank
    return True


@inlined
def search_values(
    criterion: Criterion,
    data: FitData,
    scratch: Scratch,
    node: OpenNode,
    size: BatchSize,
    leader: int,
) -> None:
    """Search a scored batch's zoomed features, and refine the cut that leads at the end.

    `leader` is the number of the batch's feature whose cut between bins took the lead, if it needs
    values. It comes last, as it may be overtaken. One loop serves both, to compile it only once.
    """
    bins = data.bins
    window = scratch.window
    scan = window.scan
    split = node.split
    search = node.search
    binned = scan_in(scratch.batch, size, max(leader, 0))
    for number in range(size.n_zoomed + (leader != NO_LEADER)):
        is_leading = number == size.n_zoomed
        histogram = scratch.batch.histogram
        bounds = (0, 0, 0, 0, 0)
        if is_leading:
            scan.feature = binned.feature
            if split.feature != scan.feature:
                return
            if not _list_rows_beside_cut(bins, scratch, node, binned):
                return
            if search.skips_histogram:
                add_rows_by_side(criterion, data, scratch, node, split.cut, search.right_bin)
                first = scan.first_slot
                bounds = (first, first + 1, first + 2, first + 3, first + 4)
            else:
                histogram = node.histogram
                bounds = bounds_around(binned, search.left_slot, search.right_slot)
        else:
            if not has_room(window, node.rows.n_rows):
                return
            scan.feature = get(scratch.batch.zoomed, number)
            if number + 2 < size.n_zoomed:
                prefetch_first_values(bins, node.rows, get(scratch.batch.zoomed, number + 2))
            list_all_rows(window, node.rows.n_rows)
            scratch.path_counts.zoomed_features += 1
        if is_leading or not _divides_bins(data, window):
            read_values(bins, window, node.rows, scan.feature)

        while True:
            if is_leading:
                n_inner = _divide_sides(bins, scratch, split)
                if n_inner == _DONE:
                    break
            else:
                n_inner = _divide_zoomed(data, scratch, node)
            begin_histogram(criterion.layout, scratch, node, histogram, bounds, n_inner)
            _score_window(criterion, data, scratch, node)
            if not (is_leading or _take_lead(node, scan)):
                break
            is_leading = True
            place, left_slot, right_slot = find_best_cut(scratch.lines, scan)
            take_cut(data.features, scratch.lines, scan, place, split)
            is_missing_alone = right_slot == scan.missing_slot
            if data.params.random_thresholds:
                _cut_at_random(bins, window, node, select(is_missing_alone, np.inf, scan.threshold))
                break
            if is_missing_alone:
                cut_at(bins, split, np.inf)
                break
            keep_rows_in_slots(window, left_slot, right_slot)
            histogram = scratch.batch.histogram
            bounds = bounds_around(scan, left_slot, right_slot)
