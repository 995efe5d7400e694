"""Add a large node's rows up in a tally, which is quicker to update than a histogram.

Adding rows is limited by the stores that the processor can make, so a tally has fewer and smaller
ones. It has a line of 256 words for each update of a row, which makes an address cheap too:

- Features of few values share a line. Its code is their codes' combination, and one multiplication
  finds that from the row's bytes. Eight binary features then cost one update.
- A weight and a sum share a word, until they might overflow it.

The tally is emptied into the histogram at the end, and is all zeros between nodes. Only codes of
one byte have a tally.
"""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    get,
    int64,
    lane,
    load,
    load_word,
    prefetch,
    put,
    shuffle,
    splat,
    store,
    word_bits,
)
from fasttree_kernels.cpu.node.bins import Block, DenseBins
from fasttree_kernels.cpu.node.interfaces import Layout
from fasttree_kernels.cpu.node.records import FeatureGroup
from fasttree_kernels.cpu.node.rows import LOOK_AHEAD, NodeRows, Vector
from fasttree_kernels.cpu.node.state import Tally
from fasttree_kernels.primitives import select

LINE_WORDS = 256
RUN_LENGTH = 8
MAX_RUNS = 3  # In a band.
_RUN_WORDS = RUN_LENGTH * LINE_WORDS
GROUP_SPAN = 8  # A group's features lie in one word of the row.

# A word of a layout of pairs is (sum << _WEIGHT_BITS) + weight.
_WEIGHT_BITS = 15
_WEIGHT_MASK = (1 << _WEIGHT_BITS) - 1
_SUM_BIAS = 1 << (63 - _WEIGHT_BITS)
FULL_LOAD = 1 << (_WEIGHT_BITS - 1)  # Two loads below this fit the words together.
_SUM_TO_LOAD = 63 - 2 * _WEIGHT_BITS
_ENTRIES_AHEAD = 1024  # Those of the next block.
_SIGN_BIT = -(1 << 63)

# Rough costs, in quarters of a cycle.
_DIRECT_COST = 4
_DIRECT_WORD_COST = 2
_SINGLE_COST = 5
_GROUP_COST = 7


@inlined
def pays(layout: Layout, bins: DenseBins, tally: Tally, n_rows: int, n_live: int) -> bool:
    """Whether a tally saves more than emptying it costs, with so many rows for each plane."""
    if word_bits(bins.by_row) > 8 or len(tally.words) == 0:
        return False
    n_singles = len(tally.singles)
    n_groups = len(tally.groups)
    direct_cost = (_DIRECT_COST + _DIRECT_WORD_COST * layout.slot_width) * n_live
    saving = direct_cost - _SINGLE_COST * n_singles - _GROUP_COST * n_groups
    return n_rows * saving >= tally.emptying_cost


@inlined
def measure_load(layout: Layout, block: Block, n_rows: int) -> int:
    """How far a loaded block fills the words at most, as a weight. Only pairs can fill them."""
    if layout.slot_width == 1:
        return 1
    totals = splat(0, 2)
    for position in range(n_rows):
        stats = block.stats_of(position)
        totals = totals + select(stats < 0, 0 - stats, stats)
    return max(lane(totals, 0), 1 + (lane(totals, 1) >> _SUM_TO_LOAD))


@inlined
def _add(lines: np.ndarray, place: int, word: int) -> None:
    put(lines, place, get(lines, place) + word)


@inlined
def _add_pair(lines: np.ndarray, codes: np.ndarray, first: int, word: int) -> None:
    _add(lines, first * LINE_WORDS + int64(get(codes, first)), word)
    _add(lines, (first + 1) * LINE_WORDS + int64(get(codes, first + 1)), word)


@inlined
def _add_run(lines: np.ndarray, codes: np.ndarray, word: int) -> None:
    """Written out, so that every offset is a constant."""
    _add_pair(lines, codes, 0, word)
    _add_pair(lines, codes, 2, word)
    _add_pair(lines, codes, 4, word)
    _add_pair(lines, codes, 6, word)


@inlined
def _add_runs(
    lines: np.ndarray, codes: np.ndarray, firsts: tuple[int, int, int], n_runs: int, word: int
) -> None:
    """Add to up to MAX_RUNS runs, which begin at these features. A loop takes a tenth longer."""
    if n_runs > 0:
        _add_run(lines, after(codes, firsts[0]), word)
        if n_runs > 1:
            _add_run(after(lines, _RUN_WORDS), after(codes, firsts[1]), word)
            if n_runs > 2:
                _add_run(after(lines, 2 * _RUN_WORDS), after(codes, firsts[2]), word)


@inlined
def _add_group(line: np.ndarray, codes: np.ndarray, group: FeatureGroup, word: int) -> None:
    combined = (load_word(codes, group.first_feature) & group.mask) * group.multiplier
    _add(line, int64(np.uint64(combined) >> np.uint64(56)), word)


@inlined
def add_block(layout: Layout, bins: DenseBins, tally: Tally, block: Block, rows: NodeRows) -> None:
    """Add a block that was loaded by row. A band's lines stay in cache while all rows pass."""
    # The loop over rows takes all this from locals, as any store might have changed a bundle.
    all_codes = bins.by_row
    row_length = bins.n_features
    entries = rows.entries
    offsets = block.offsets
    stats = block.stats
    plane_spacing = tally.plane_spacing
    for number in range(len(tally.bands)):
        band = get(tally.bands, number)
        singles = after(tally.singles, band.first_single)
        groups = after(tally.groups, band.first_group)
        n_runs = band.n_runs
        n_singles = band.n_singles
        n_groups = band.n_groups
        run_firsts = (
            get(singles, 0) if n_runs > 0 else 0,
            get(singles, RUN_LENGTH) if n_runs > 1 else 0,
            get(singles, 2 * RUN_LENGTH) if n_runs > 2 else 0,
        )
        single_lines = after(tally.words, band.first_single * LINE_WORDS)
        first_group_word = (len(tally.singles) + band.first_group - band.first_single) * LINE_WORDS
        first_codes = after(all_codes, band.first_feature)
        last_codes = after(all_codes, band.last_feature)
        for position in range(rows.n_rows):
            ahead = get(entries, position + LOOK_AHEAD).row * row_length
            prefetch(first_codes, ahead)
            prefetch(last_codes, ahead)
            prefetch(entries, position + _ENTRIES_AHEAD)
            codes = after(all_codes, get(offsets, position))
            word = get(stats, 2 * position)
            second = get(stats, 2 * position + 1)
            lines = single_lines
            if layout.slot_width == 2:
                word += second << _WEIGHT_BITS
            elif layout.n_planes > 1:
                lines = after(single_lines, second * plane_spacing)
            _add_runs(lines, codes, run_firsts, n_runs, word)
            for i in range(n_runs * RUN_LENGTH, n_singles):
                _add(lines, int64(get(codes, get(singles, i))) + i * LINE_WORDS, word)
            for i in range(n_groups):
                line = after(lines, first_group_word + i * LINE_WORDS)
                _add_group(line, codes, get(groups, i), word)


@inlined
def _add_four_slots(layout: Layout, plane: np.ndarray, slot: int, words: Vector) -> None:
    if layout.slot_width == 1:
        store(plane, slot, load(plane, slot, 4) + words)
        return
    sums = ((words + _SIGN_BIT) >> _WEIGHT_BITS) - _SUM_BIAS  # A vector's shift ignores the sign.
    pairs = shuffle(words & _WEIGHT_MASK, sums, (0, 4, 1, 5, 2, 6, 3, 7))
    store(plane, 2 * slot, load(plane, 2 * slot, 8) + pairs)


@inlined
def _count_codes(bins: DenseBins, feature: int) -> int:
    return bins.count_bins(feature) + get(bins.edges.missing, feature)


@inlined
def _empty_group(
    layout: Layout, bins: DenseBins, group: FeatureGroup, line: np.ndarray, plane: np.ndarray
) -> None:
    """Each code of the first feature has a run of the line. Fold the runs into one, and go on."""
    for member in range(GROUP_SPAN):
        run_length = (group.multiplier >> (56 - 8 * member)) & 255
        if run_length == 0:
            continue
        feature = group.first_feature + member
        for code in range(_count_codes(bins, feature)):
            total = 0
            for place in range(run_length):
                word = get(line, code * run_length + place)
                put(line, code * run_length + place, 0)
                _add(line, place, word)
                total += word
            slot = int64(get(bins.first_slots, feature)) + code
            if layout.slot_width == 1:
                _add(plane, slot, total)
            else:
                _add(plane, 2 * slot, total & _WEIGHT_MASK)
                _add(plane, 2 * slot + 1, total >> _WEIGHT_BITS)
    put(line, 0, 0)


@inlined
def empty_into(
    layout: Layout,
    bins: DenseBins,
    tally: Tally,
    planes: np.ndarray,
    n_planes: int,
    histogram: np.ndarray,
) -> None:
    """Add the listed planes of the tally to a histogram of all features, and zero them."""
    for position in range(n_planes):
        plane_start = get(planes, position).number * layout.plane_size
        plane = after(histogram, plane_start)
        lines = after(tally.words, plane_start * tally.plane_spacing)
        for number in range(len(tally.singles)):
            feature = get(tally.singles, number)
            first_slot = int64(get(bins.first_slots, feature))
            line = after(lines, number * LINE_WORDS)
            for code in range(0, _count_codes(bins, feature), 4):
                _add_four_slots(layout, plane, first_slot + code, load(line, code, 4))
                store(line, code, splat(0, 4))
        for number in range(len(tally.groups)):
            line = after(lines, (len(tally.singles) + number) * LINE_WORDS)
            _empty_group(layout, bins, get(tally.groups, number), line, plane)
