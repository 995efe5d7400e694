"""Build large nodes' histograms in shared memory, a tile of one chunk of rows per block.

A tile is a group of features, a range of lanes and a range of bins; it is as much as fits. In
regression its lanes are the weight and one output. Each thread keeps to one feature, so that a
warp reads few rows' bins at a time.
"""

import numpy as np

from fasttree_kernels.gpu.candidates import count_slots, drawn_feature
from fasttree_kernels.gpu.compiler.language import (
    WARP,
    atomic_add,
    block_number,
    block_size,
    from_lane,
    local_array,
    local_record,
    prefetch,
    quotient,
    read,
    record_type,
    shared_array,
    sync_block,
    thread_number,
)
from fasttree_kernels.gpu.compiler.threads import lane_number, warp_running_sum
from fasttree_kernels.gpu.state import Array, Fit, Level, Record
from fasttree_kernels.gpu.targets import (
    class_of,
    count_outputs,
    fixed_weight_of,
    sum_lane,
    weight_lane,
)
from fasttree_kernels.primitives import select

STAGE_BYTES = 20  # Per thread: a row's two lanes and its number.
IN_FLIGHT = 8
MOST_GROUPED = 32
GROUP_BYTES = 4 * MOST_GROUPED

TILE = record_type(i8="first_tried n_features first_lane first_bin")

Tiling = Fit
Batch = Fit


def node_histogram(fit: Fit, histograms: Array, slot: int) -> Array:
    return histograms + slot * fit.max_features * fit.n_lanes * fit.n_slots


def _cells() -> Array:
    return shared_array(np.uint32, GROUP_BYTES + STAGE_BYTES * block_size())


def _add_wide(cells: Array, low_cell: int, high_cell: int, value: int) -> None:
    """A 64-bit add as two 32-bit ones, which shared memory does natively."""
    low = value & 0xFFFFFFFF
    high = (value >> 32) + ((atomic_add(cells, low_cell, low) + low) >> 32)
    if high != 0:
        atomic_add(cells, high_cell, high)


def _add_cell(fit: Fit, tiling: Tiling, cells: Array, cell: int, staged: Array) -> None:
    """Add a staged row to one feature's cells: (lanes, tiling.stride) low words, then high."""
    if not fit.is_regression:
        cell += staged[1]
    if tiling.is_narrow:
        atomic_add(cells, cell, staged[0])
    else:
        _add_wide(cells, cell, cell + tiling.high_words, staged[0])
    if fit.is_regression:
        cell += tiling.stride
        _add_wide(cells, cell, cell + tiling.high_words, staged[1])


def _add_rows(
    fit: Fit, tiling: Tiling, n_staged: int, column: Array, cells: Array, first_bin: int
) -> None:
    """Add this thread's share of the staged rows, reading several bins before it needs any."""
    lanes = shared_array(np.int64, GROUP_BYTES)
    rows = shared_array(np.uint32, GROUP_BYTES + 16 * block_size())
    codes = local_array(np.int32, IN_FLIGHT)
    step = np.int32(quotient(block_size(), tiling.n_features))
    stop = np.int32(n_staged)
    first = np.int32(quotient(thread_number(), tiling.n_features))
    while first < stop:
        for turn in range(IN_FLIGHT):
            at = first + np.int32(turn) * step
            if at < stop:
                codes[turn] = read(column, np.int64(rows[at]) * np.uint32(fit.n_features))
        for turn in range(IN_FLIGHT):
            at = first + np.int32(turn) * step
            if at < stop:
                if tiling.is_partial:  # Lower bins count too, as histograms are cumulative.
                    cell = max(codes[turn] - first_bin, 0)
                    if cell < tiling.n_bins:
                        _add_cell(fit, tiling, cells, cell, lanes + at + at)
                else:
                    _add_cell(fit, tiling, cells, np.int64(codes[turn]), lanes + at + at)
        first += np.int32(IN_FLIGHT) * step


def _stage_row(
    fit: Fit, tiling: Tiling, task: Record, item: int, output: int, first_lane: int
) -> None:
    lanes = shared_array(np.int64, GROUP_BYTES)
    rows = shared_array(np.uint32, GROUP_BYTES + 16 * block_size())
    weight = fixed_weight_of(fit, task, item)
    packed = weight_lane(fit, weight)
    if fit.is_regression:
        second = sum_lane(fit, task, item, output, weight)
    else:
        second = class_of(fit, item, output) - first_lane
        if second < 0 or second >= tiling.n_lanes:
            packed = 0
            second = 0
        second *= tiling.stride
    lanes[2 * thread_number()] = packed
    lanes[2 * thread_number() + 1] = second
    rows[thread_number()] = np.uint32(fit.item_rows[item])


def _flush_line(
    tiling: Tiling, cells: Array, is_wide: bool, n_bins: int, line: Array, adds: bool
) -> None:
    """Write the running sums of one feature's lane, with one warp."""
    carried = 0
    for start in range(0, n_bins, WARP):
        at = start + lane_number()
        value = 0
        if at < n_bins:
            value = np.int64(cells[at])
            if is_wide:
                value += np.int64(cells[at + tiling.high_words]) << 32
        value = carried + warp_running_sum(value)
        carried = from_lane(value, WARP - 1)
        if at < n_bins:
            if adds:
                atomic_add(line, at, value)
            else:
                line[at] = value


def _add_chunk(
    fit: Fit, tiling: Tiling, task: Record, chunk: int, tile: Record, output: int
) -> None:
    features = shared_array(np.int32, 0)
    sharer = quotient(thread_number(), tiling.n_features)
    member = thread_number() - sharer * tiling.n_features
    is_adding = member < tile.n_features and sharer < quotient(block_size(), tiling.n_features)
    cells = _cells() + member * tiling.feature_words
    first = task.buffer + task.start + chunk * fit.chunk_rows
    stop = min(first + fit.chunk_rows, task.buffer + task.stop)
    for start in range(first, stop, block_size()):
        if start + thread_number() < stop:
            _stage_row(fit, tiling, task, start + thread_number(), output, tile.first_lane)
        following = min(start + block_size() + thread_number(), stop - 1)
        prefetch(fit.item_rows, following)
        prefetch(fit.item_weights, following * fit.has_weights)
        if not fit.has_outputs:
            prefetch(fit.item_targets, following)
        sync_block()
        if is_adding:
            n_staged = min(block_size(), stop - start)
            _add_rows(fit, tiling, n_staged, fit.codes + features[member], cells, tile.first_bin)
        sync_block()


def _flush(fit: Fit, tiling: Tiling, tile: Record, histogram: Array, adds: bool) -> None:
    features = shared_array(np.int32, 0)
    n_lanes = min(tiling.n_lanes, fit.n_lanes - tile.first_lane)
    for line in range(thread_number() >> 5, tile.n_features * n_lanes, block_size() >> 5):
        member = quotient(line, n_lanes)
        lane = line - member * n_lanes
        if fit.is_regression and lane == 0 and tile.first_lane > 0:
            continue  # The first output's tile writes the weights.
        n_slots = count_slots(fit, np.int64(features[member]))
        first_line = (tile.first_tried + member) * fit.n_lanes + tile.first_lane
        _flush_line(
            tiling,
            _cells() + member * tiling.feature_words + lane * tiling.stride,
            not tiling.is_narrow or (fit.is_regression and lane == 1),
            min(tiling.n_bins, n_slots - tile.first_bin),
            histogram + (first_line + lane) * fit.n_slots + tile.first_bin,
            adds,
        )


def _build_tile(
    fit: Fit, tiling: Tiling, task: Record, chunk: int, number: int, histogram: Array
) -> None:
    tile = local_record(TILE)
    group = quotient(number, tiling.n_lane_ranges * tiling.n_bin_ranges)
    number -= group * tiling.n_lane_ranges * tiling.n_bin_ranges
    lane_range = quotient(number, tiling.n_bin_ranges)
    tile.first_lane = lane_range * select(fit.is_regression, 1, tiling.n_lanes)
    tile.first_bin = (number - lane_range * tiling.n_bin_ranges) * tiling.n_bins
    tile.first_tried = group * tiling.n_features
    n_drawn = min(fit.max_features, fit.n_features - task.first_draw)
    tile.n_features = min(n_drawn - tile.first_tried, tiling.n_features)
    if thread_number() < tile.n_features:
        draw = task.first_draw + tile.first_tried + thread_number()
        shared_array(np.int32, 0)[thread_number()] = drawn_feature(fit, task.key, draw)
    for cell in range(thread_number(), tiling.n_features * tiling.feature_words, block_size()):
        _cells()[cell] = np.uint32(0)
    if fit.is_regression:
        _add_chunk(fit, tiling, task, chunk, tile, lane_range)
    else:
        for output in range(count_outputs(fit)):
            _add_chunk(fit, tiling, task, chunk, tile, output)
    _flush(fit, tiling, tile, histogram, task.stop - task.start > fit.chunk_rows)


def clear_histograms(fit: Fit, level: Level, batch: Batch) -> None:
    """A block per further chunk: zero the histograms that several chunks add to."""
    chunk = level.chunks[block_number()]
    slot = level.tasks[chunk.task].slot - batch.first_slot
    if chunk.number == 1 and slot >= 0 and slot < batch.n_slots:
        histogram = node_histogram(fit, batch.histograms, slot)
        for at in range(
            thread_number(), fit.max_features * fit.n_lanes * fit.n_slots, block_size()
        ):
            histogram[at] = 0


def build_histograms(fit: Fit, level: Level, batch: Batch, tiling: Tiling) -> None:
    """A block per tile: of each further chunk, then of each of the batch's nodes' first."""
    job = quotient(block_number(), tiling.n_tiles)
    chunk = 0
    if job < batch.n_chunks:
        number = level.chunks[job].task
        chunk = level.chunks[job].number
    else:
        number = np.int64(level.large_tasks[batch.first_slot + job - batch.n_chunks])
    task = level.tasks[number]
    slot = task.slot - batch.first_slot
    if slot >= 0 and slot < batch.n_slots and not task.is_derived:
        histogram = node_histogram(fit, batch.histograms, slot)
        _build_tile(fit, tiling, task, chunk, block_number() - job * tiling.n_tiles, histogram)
