"""Search a large node's histogram with one block: a warp per feature, and a thread per bin."""

import numpy as np

from fasttree_kernels.gpu.compiler.language import (
    WARP,
    Array,
    Record,
    block_number,
    block_size,
    copy_record,
    from_lane,
    local_array,
    local_record,
    shared_records,
    sync_block,
    sync_warp,
    thread_number,
)
from fasttree_kernels.gpu.compiler.threads import block_warps, lane_number, warp_number
from fasttree_kernels.gpu.histogram.build import HistogramBatch, complete_histogram
from fasttree_kernels.gpu.histogram.lines import (
    accumulate_lines,
    feature_lines,
    node_histogram,
    prefetch_lines,
    width_of,
)
from fasttree_kernels.gpu.node.bins import count_bins, count_codes
from fasttree_kernels.gpu.node.feature_sampling import count_drawn, drawn_feature
from fasttree_kernels.gpu.node.state import SEARCH_ON, Fit, Frontier
from fasttree_kernels.gpu.split import candidates, categorical, level_order, refine, zoom
from fasttree_kernels.gpu.split.candidates import BEST, CANDIDATE
from fasttree_kernels.gpu.split.categorical import CODE_ORDER
from fasttree_kernels.gpu.split.ordered import scan_ordered
from fasttree_kernels.gpu.split.slots import SLOT_WIDTH, SlotBatch, slot_lines
from fasttree_kernels.primitives import select

BEST_BYTES = WARP * BEST.itemsize


def _choose_orders(
    fit: Fit, task: Record, histogram: Array, candidate: Record, orders: Array
) -> int:
    """Read the node's totals from its first feature's lines, and return how many orders to try."""
    feature = drawn_feature(fit, task.key, task.first_draw)
    totals = feature_lines(fit, histogram, 0, feature) + (count_codes(fit.bins, feature) - 1)
    categorical.clear_totals(candidate, orders)
    first_stat = np.int64(fit.layout.has_sums)  # Sums begin at stat 1, and classes at stat 0.
    for stat in range(first_stat, fit.layout.n_stats):
        total = level_order.sum_or_weight(fit, totals[stat * width_of(fit, feature)])
        categorical.add_total(fit, task, candidate, orders, stat, total)
    return categorical.finish_totals(fit, task, candidate, orders)


def _gather_bests(fit: Fit, best: Record) -> None:
    """Give lane i of the first warp the best split of warp i."""
    bests = shared_records(BEST, 0)
    if candidates.leading_lane(fit, best) == lane_number():
        copy_record(bests[warp_number()], best)
    sync_block()
    candidates.clear_best(best)
    if thread_number() < block_warps():
        copy_record(best, bests[thread_number()])


def scan_histograms(fit: Fit, frontier: Frontier, batch: HistogramBatch, slots: SlotBatch) -> None:
    """A block per node of the batch: find its best split, and write that to its task."""
    node = block_number()
    number = np.int64(frontier.large_tasks[batch.first_slot + node])
    task = frontier.tasks[number]
    histogram = node_histogram(fit, batch.histograms, node)
    if not fit.values.are_at_hand:  # Otherwise `choose_zooms` has done this.
        complete_histogram(fit, frontier, batch, number)

    candidate = local_record(CANDIDATE)
    best = local_record(BEST)
    orders = local_array(np.int64, categorical.ORDER_WORDS)
    candidates.clear_best(best)
    n_orders = 1
    if fit.params.is_general:
        if fit.params.set_words:
            n_orders = _choose_orders(fit, task, histogram, candidate, orders)

    n_drawn = count_drawn(fit, task)
    for drawn in range(warp_number(), n_drawn, block_warps()):
        candidate.draw = task.first_draw + drawn
        feature = drawn_feature(fit, task.key, candidate.draw)
        candidate.feature = feature
        lines = feature_lines(fit, histogram, drawn, feature)
        width = width_of(fit, feature)
        if fit.values.are_at_hand:
            zoomed = zoom.zoom_of(fit, slots, node, drawn)
            candidate.zoomed_threshold = zoom.random_threshold(fit, task, zoomed)
            if zoom.is_zoomed(zoomed):
                lines = slot_lines(fit, slots, node, drawn)
                width = SLOT_WIDTH
                accumulate_lines(fit, lines, width, width)
        prefetch_lines(fit, lines, width)
        if fit.params.is_general:
            if fit.params.categorical[feature]:
                space = level_order.sort_space_of(fit, batch.sort_spaces, node, drawn, feature)
                n_codes = count_codes(fit.bins, feature)
                for order in range(n_orders + categorical.count_code_orders(fit, n_codes)):
                    candidate.order = select(order < n_orders, order, CODE_ORDER)
                    sort_by = categorical.sorted_by(fit, orders, candidate.order)
                    level_order.scan_levels(fit, task, lines, space, sort_by, candidate, best)
                continue
        scan_ordered(fit, task, lines, width, count_bins(fit.bins, feature), candidate, best)

    if block_size() > WARP:
        _gather_bests(fit, best)
    if thread_number() >= WARP:
        return
    leader = candidates.leading_lane(fit, best)
    candidates.commit(fit, task, best, leader)
    draws_on = candidates.all_are_constant(best)
    if draws_on and lane_number() == 0 and task.first_draw + n_drawn < fit.bins.n_features:
        task.feature = SEARCH_ON
    if fit.values.are_at_hand:
        winner = from_lane(best.draw, leader) - task.first_draw
        refine.start_refining(fit, task, histogram, slots, node, winner)
    if fit.params.is_general:
        winner = from_lane(best.draw, leader) - task.first_draw
        sync_warp()
        if categorical.has_categorical_split(fit, task):
            lines = feature_lines(fit, histogram, winner, task.feature)
            space = level_order.sort_space_of(fit, batch.sort_spaces, node, winner, task.feature)
            sort_by = categorical.sorted_by(fit, orders, task.level_order)
            sets = categorical.sets_of(fit, frontier, number)
            level_order.write_sets(fit, task, lines, space, sort_by, candidate, sets)
