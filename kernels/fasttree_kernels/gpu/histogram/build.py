"""Build large nodes' histograms in shared memory. A block adds one chunk of rows to one tile.

A *tile* is as much of a histogram as fits in shared memory: a group of features, a range of stats
and a range of codes. In regression its stats are the weight and one output's sum. Each thread
keeps to one feature, a *member* of the group, so that a warp reads few rows' bins at a time.

A block's shared memory holds, in this order:

- the group's features, int32
- two int64 per thread for the row that it has staged: its weight stat, and then its sum or the
  offset of its class's cells
- a uint32 per thread for that row's number
- each member's cells, uint32: the low words of its stats, then their high words
"""

import numpy as np

from fasttree_kernels.gpu.compiler.language import (
    WARP,
    Array,
    Bundle,
    Record,
    atomic_add,
    block_number,
    block_size,
    from_lane,
    local_array,
    local_record,
    prefetch,
    quotient,
    record_type,
    shared_array,
    sync_block,
    thread_number,
)
from fasttree_kernels.gpu.compiler.threads import (
    block_warps,
    lane_number,
    warp_number,
    warp_running_sum,
)
from fasttree_kernels.gpu.histogram.lines import (
    feature_lines,
    histogram_length,
    is_wide,
    node_histogram,
    width_of,
)
from fasttree_kernels.gpu.node.bins import code_in_column, column_of, count_codes
from fasttree_kernels.gpu.node.feature_sampling import count_drawn, drawn_feature
from fasttree_kernels.gpu.node.quantiser import fixed_weight_of, sum_stat, weight_stat
from fasttree_kernels.gpu.node.rows import class_of, count_outputs, weight_index
from fasttree_kernels.gpu.node.state import Fit, Frontier
from fasttree_kernels.primitives import select

MAX_GROUP_SIZE = 32
GROUP_BYTES = 4 * MAX_GROUP_SIZE
STAGE_BYTES = 20  # Per thread.
READS_IN_FLIGHT = 8

# Where one tile lies. `first_drawn` counts among the features that the node searches this round.
TILE = record_type(i8="first_drawn n_features first_stat first_code")


class Tiling(Bundle):
    """How a histogram is cut into tiles."""

    is_narrow: bool  # A weight stat fits 32 bits, so it has no high word.
    is_partial: bool  # A tile has only some of the codes.
    is_wide: int  # 1 for the tiles of wide features, which have one member; 0 for all others'.
    # The size of a tile.
    n_features: int
    n_stats: int
    n_codes: int
    # The words between a cell and the same cell of...
    stride: int  # the next stat,
    high_words: int  # the high words,
    feature_words: int  # and the next member.
    # The numbers of tiles: along the stats, along the codes, and in all.
    n_stat_ranges: int
    n_code_ranges: int
    n_tiles: int


class HistogramBatch(Bundle):
    """The large nodes whose histograms are in memory together."""

    first_slot: int
    n_slots: int
    n_chunks: int  # In the whole frontier's list.
    histograms: Array  # (n_slots, total_width * n_stats) int64: see lines.py
    parents: Array  # The previous round's histograms.
    sort_spaces: Array  # For categorical features: see split/level_order.py.


def _group_features() -> Array:
    return shared_array(np.int32, 0)


def _staged_stats() -> Array:
    return shared_array(np.int64, GROUP_BYTES)


def _staged_rows() -> Array:
    return shared_array(np.uint32, GROUP_BYTES + 16 * block_size())


def _cells() -> Array:
    return shared_array(np.uint32, GROUP_BYTES + STAGE_BYTES * block_size())


def _is_tiled(fit: Fit, tiling: Tiling, feature: int) -> bool:
    """Whether this launch builds a feature's lines."""
    if fit.params.is_general:
        return np.int64(is_wide(fit, feature)) == tiling.is_wide
    else:
        return True


def _add_wide(cells: Array, low_cell: int, high_cell: int, value: int) -> None:
    """A 64-bit add as two 32-bit ones, which shared memory does natively."""
    low = value & 0xFFFFFFFF
    carry = (atomic_add(cells, low_cell, low) + low) >> 32
    high = (value >> 32) + carry
    if high != 0:
        atomic_add(cells, high_cell, high)


def _add_row(fit: Fit, tiling: Tiling, cells: Array, cell: int, staged: Array) -> None:
    """Add one row's two `staged` words to one member's cells."""
    if not fit.layout.is_regression:
        cell += staged[1]
    if tiling.is_narrow:
        atomic_add(cells, cell, staged[0])
    else:
        _add_wide(cells, cell, cell + tiling.high_words, staged[0])
    if fit.layout.is_regression:
        cell += tiling.stride
        _add_wide(cells, cell, cell + tiling.high_words, staged[1])


def _add_staged_rows(
    fit: Fit, tiling: Tiling, n_staged: int, column: Array, cells: Array, first_code: int
) -> None:
    """Add this thread's share of the staged rows. It reads several codes before it uses any."""
    stats = _staged_stats()
    rows = _staged_rows()
    codes = local_array(np.int32, READS_IN_FLIGHT)
    step = np.int32(quotient(block_size(), tiling.n_features))
    stop = np.int32(n_staged)
    first = np.int32(quotient(thread_number(), tiling.n_features))
    while first < stop:
        for turn in range(READS_IN_FLIGHT):
            i = first + np.int32(turn) * step
            if i < stop:
                codes[turn] = code_in_column(fit.bins, column, rows[i])
        for turn in range(READS_IN_FLIGHT):
            i = first + np.int32(turn) * step
            if i < stop:
                if tiling.is_partial:
                    # Codes below the tile's count as its first, since it writes running sums.
                    cell = max(codes[turn] - first_code, 0)
                    if cell < tiling.n_codes:
                        _add_row(fit, tiling, cells, cell, stats + i + i)
                else:
                    _add_row(fit, tiling, cells, np.int64(codes[turn]), stats + i + i)
        first += np.int32(READS_IN_FLIGHT) * step


def _stage_row(
    fit: Fit, tiling: Tiling, task: Record, entry: int, output: int, first_stat: int
) -> None:
    weight = fixed_weight_of(fit, task, entry)
    first_word = weight_stat(fit, weight)
    if fit.layout.is_regression:
        second_word = sum_stat(fit, task, entry, output, weight)
    else:
        stat = class_of(fit, entry, output) - first_stat
        if stat < 0 or stat >= tiling.n_stats:  # Its class is in another tile, so it adds 0.
            first_word = 0
            stat = 0
        second_word = stat * tiling.stride
    _staged_stats()[2 * thread_number()] = first_word
    _staged_stats()[2 * thread_number() + 1] = second_word
    _staged_rows()[thread_number()] = np.uint32(fit.scratch.rows[entry])


def _prefetch_entry(fit: Fit, entry: int) -> None:
    prefetch(fit.scratch.rows, entry)
    prefetch(fit.scratch.weights, weight_index(fit, entry))
    if not fit.targets.is_multi_output:
        prefetch(fit.scratch.targets, entry)


def _add_chunk(
    fit: Fit, tiling: Tiling, task: Record, chunk: int, tile: Record, output: int
) -> None:
    """The threads stage a row each, then add the staged rows in teams of a thread per member."""
    team = quotient(thread_number(), tiling.n_features)
    member = thread_number() - team * tiling.n_features
    is_adding = member < tile.n_features and team < quotient(block_size(), tiling.n_features)
    cells = _cells() + member * tiling.feature_words
    first = task.buffer + task.start + chunk * fit.tuning.chunk_rows
    stop = min(first + fit.tuning.chunk_rows, task.buffer + task.stop)
    for start in range(first, stop, block_size()):
        if start + thread_number() < stop:
            _stage_row(fit, tiling, task, start + thread_number(), output, tile.first_stat)
        _prefetch_entry(fit, min(start + block_size() + thread_number(), stop - 1))
        sync_block()
        if is_adding:
            feature = _group_features()[member]
            if _is_tiled(fit, tiling, feature):
                n_staged = min(block_size(), stop - start)
                column = column_of(fit.bins, feature)
                _add_staged_rows(fit, tiling, n_staged, column, cells, tile.first_code)
        sync_block()


def _write_line(
    tiling: Tiling, cells: Array, has_high: bool, n_codes: int, line: Array, is_shared: bool
) -> None:
    """Write the running sums of one stat of one feature, with one warp."""
    carried = 0
    for start in range(0, n_codes, WARP):
        code = start + lane_number()
        value = 0
        if code < n_codes:
            value = np.int64(cells[code])
            if has_high:
                value += np.int64(cells[code + tiling.high_words]) << 32
        value = carried + warp_running_sum(value)
        carried = from_lane(value, WARP - 1)
        if code < n_codes:
            if is_shared:
                atomic_add(line, code, value)
            else:
                line[code] = value


def _write_tile(fit: Fit, tiling: Tiling, tile: Record, histogram: Array, is_shared: bool) -> None:
    """Write a tile to the node's histogram, or add it if other chunks share that histogram."""
    layout = fit.layout
    n_stats = min(tiling.n_stats, layout.n_stats - tile.first_stat)
    for line in range(warp_number(), tile.n_features * n_stats, block_warps()):
        member = quotient(line, n_stats)
        stat = line - member * n_stats
        if layout.is_regression and stat == 0 and tile.first_stat > 0:
            continue  # The first output's tile writes the weights.
        feature = np.int64(_group_features()[member])
        if not _is_tiled(fit, tiling, feature):
            continue
        lines = feature_lines(fit, histogram, tile.first_drawn + member, feature)
        _write_line(
            tiling,
            _cells() + member * tiling.feature_words + stat * tiling.stride,
            not tiling.is_narrow or (layout.is_regression and stat == 1),
            min(tiling.n_codes, count_codes(fit.bins, feature) - tile.first_code),
            lines + (tile.first_stat + stat) * width_of(fit, feature) + tile.first_code,
            is_shared,
        )


def _locate_tile(fit: Fit, tiling: Tiling, task: Record, number: int, tile: Record) -> None:
    """Tiles are numbered by group, then range of stats, then range of codes."""
    group = quotient(number, tiling.n_stat_ranges * tiling.n_code_ranges)
    number -= group * tiling.n_stat_ranges * tiling.n_code_ranges
    stat_range = quotient(number, tiling.n_code_ranges)
    tile.first_stat = stat_range * select(fit.layout.is_regression, 1, tiling.n_stats)
    tile.first_code = (number - stat_range * tiling.n_code_ranges) * tiling.n_codes
    tile.first_drawn = group * tiling.n_features
    tile.n_features = min(count_drawn(fit, task) - tile.first_drawn, tiling.n_features)


def _is_idle(fit: Fit, task: Record, tile: Record) -> bool:
    """Whether a tile for wide features has no such member, or lies beyond its codes."""
    if tile.n_features <= 0:
        return True
    feature = drawn_feature(fit, task.key, task.first_draw + tile.first_drawn)
    return not is_wide(fit, feature) or tile.first_code >= count_codes(fit.bins, feature)


def _build_tile(
    fit: Fit, tiling: Tiling, task: Record, chunk: int, number: int, histogram: Array
) -> None:
    tile = local_record(TILE)
    _locate_tile(fit, tiling, task, number, tile)
    if fit.params.is_general:
        if tiling.is_wide and _is_idle(fit, task, tile):
            return
    if thread_number() < tile.n_features:
        draw = task.first_draw + tile.first_drawn + thread_number()
        _group_features()[thread_number()] = drawn_feature(fit, task.key, draw)
    for cell in range(thread_number(), tiling.n_features * tiling.feature_words, block_size()):
        _cells()[cell] = np.uint32(0)
    if fit.layout.is_regression:
        _add_chunk(fit, tiling, task, chunk, tile, tile.first_stat)  # That is its output's number.
    else:
        for output in range(count_outputs(fit)):
            _add_chunk(fit, tiling, task, chunk, tile, output)
    _write_tile(fit, tiling, tile, histogram, task.stop - task.start > fit.tuning.chunk_rows)


def clear_histograms(fit: Fit, frontier: Frontier, batch: HistogramBatch) -> None:
    """A block per listed chunk: zero the histograms that several chunks add to."""
    chunk = frontier.chunks[block_number()]
    slot = frontier.tasks[chunk.task].slot - batch.first_slot
    if chunk.number == 1 and slot >= 0 and slot < batch.n_slots:
        histogram = node_histogram(fit, batch.histograms, slot)
        for i in range(thread_number(), histogram_length(fit), block_size()):
            histogram[i] = 0


def build_histograms(fit: Fit, frontier: Frontier, batch: HistogramBatch, tiling: Tiling) -> None:
    """A block per tile and chunk: first the listed chunks, then chunk 0 of the batch's nodes."""
    job = quotient(block_number(), tiling.n_tiles)
    chunk = 0
    if job < batch.n_chunks:
        number = frontier.chunks[job].task
        chunk = frontier.chunks[job].number
    else:
        number = np.int64(frontier.large_tasks[batch.first_slot + job - batch.n_chunks])
    task = frontier.tasks[number]
    slot = task.slot - batch.first_slot
    if slot >= 0 and slot < batch.n_slots and not task.is_derived:
        histogram = node_histogram(fit, batch.histograms, slot)
        _build_tile(fit, tiling, task, chunk, block_number() - job * tiling.n_tiles, histogram)


def complete_histogram(fit: Fit, frontier: Frontier, batch: HistogramBatch, number: int) -> None:
    """With one block: write a derived histogram, as the parent's minus the sibling's."""
    task = frontier.tasks[number]
    if task.is_derived:
        histogram = node_histogram(fit, batch.histograms, task.slot - batch.first_slot)
        parent = node_histogram(fit, batch.parents, task.parent_slot)
        sibling = node_histogram(fit, batch.histograms, frontier.tasks[number ^ 1].slot)
        for i in range(thread_number(), histogram_length(fit), block_size()):
            histogram[i] = parent[i] - sibling[i]
        sync_block()
