"""The window: the rows of a node whose values in one feature are being searched.

It holds all rows of a node that zooms, or the rows of the two slots beside a cut. Its histogram is
that of a feature with these slots, in the spare part of the batch's histogram:

    | the node's rows below the window | the window's rows, by value ... | those above | NaN |
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import address_of, bundle
from fasttree_kernels.cpu.compiler.dispatch import only_with
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    convert,
    get,
    int64,
    lane,
    load,
    lowest_bit,
    put,
    splat,
    store,
)
from fasttree_kernels.cpu.histogram.build import block_of, clear, load_block
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.interfaces import Criterion, Layout
from fasttree_kernels.cpu.node.records import NO_FEATURE, NO_SLOT, FeatureScan
from fasttree_kernels.cpu.node.rows import NodeRows, Vector, load_entry, store_entry
from fasttree_kernels.cpu.node.state import FitData, OpenNode, Scratch, Window
from fasttree_kernels.cpu.node.vectors import join_four, sum_even_and_odd
from fasttree_kernels.cpu.split.ranks import CODES_PER_VECTOR
from fasttree_kernels.cpu.split.zoom import count_held, with_bin
from fasttree_kernels.formulas import FEW_ROWS, REFINE_SLOTS, ZOOM_SLOTS
from fasttree_kernels.primitives import select

MAX_WINDOW_SLOTS = 256
SPARE_ROWS = 4  # Vectors read and write past the last row.
LEFT, RIGHT = range(2)  # The `Window.slots` of rows that have just been listed beside a cut.
_N_OUTER_SLOTS = 3
_VALUES_AHEAD = 64
GATHERED_ROWS = 1024  # The codes that are gathered at a time. `Window.codes` has room for them,
WORD_ROWS = 64  # and for so many more, which are compared at once to a bit each in a word.

Range = tuple[float, float]


# ---- Listing rows


@inlined
def has_room(window: Window, n_rows: int) -> bool:
    """Whether so many rows fit. If not, the search is void, and its caller must make room."""
    window.state.needed_rows = max(window.state.needed_rows, n_rows + SPARE_ROWS)
    return n_rows + SPARE_ROWS <= len(window.positions)


@inlined
def list_all_rows(window: Window, n_rows: int) -> None:
    for position in range(n_rows):
        put(window.positions, position, position)
    window.state.n_rows = n_rows


@inlined
def list_rows_in_bins(
    bins: DenseBins, window: Window, node: OpenNode, feature: int, low_bin: int, high_bin: int
) -> bool:
    """List the rows of two bins, as LEFT and RIGHT. Return whether they have room.

    All rows' codes are kept if they fit, which spares the partition from gathering them again.
    """
    rows = node.rows
    view = bundle(bins.choose_view(rows.n_rows, node.search.n_read))
    keeps_codes = rows.n_rows + WORD_ROWS <= len(window.codes)
    window.state.coded_feature = select(keeps_codes, feature, NO_FEATURE)
    column = bundle(bins.values_of(feature))
    last_place = len(window.positions) - 1
    n_listed = 0
    # Gather first, in a loop without branches, so that many codes are on their way at once.
    for first in range(0, rows.n_rows, GATHERED_ROWS):
        n_rows = min(GATHERED_ROWS, rows.n_rows - first)
        entries = after(rows.entries, first)
        codes = after(window.codes, select(keeps_codes, first, 0))
        view.gather_rows(feature, entries, n_rows, codes)
        for start in range(0, n_rows, CODES_PER_VECTOR):
            vector = load(codes, start, CODES_PER_VECTOR)
            is_row = (1 << min(n_rows - start, CODES_PER_VECTOR)) - 1
            rights = bit_mask(vector == high_bin)
            found = (bit_mask(vector == low_bin) | rights) & is_row
            while found:
                offset = lowest_bit(found)
                found &= found - 1
                column.prefetch(int64(get(entries, start + offset).row))
                place = min(n_listed, last_place)
                put(window.positions, place, first + start + offset)
                put(window.slots, place, select((rights >> offset) & 1 == 0, LEFT, RIGHT))
                n_listed += 1
    window.state.n_rows = n_listed
    return has_room(window, n_listed)


@inlined
def keep_rows_in_slots(window: Window, left_slot: int, right_slot: int) -> None:
    """Narrow the window to two neighbouring slots, whose rows become LEFT and RIGHT."""
    n_kept = 0
    for number in range(window.state.n_rows):
        slot = int64(get(window.slots, number))
        if left_slot <= slot <= right_slot:
            put(window.positions, n_kept, get(window.positions, number))
            put(window.values, n_kept, get(window.values, number))
            put(window.slots, n_kept, select(slot == left_slot, LEFT, RIGHT))
            n_kept += 1
    window.state.n_rows = n_kept


@inlined
def listed_row(window: Window, rows: NodeRows, number: int) -> int:
    """One of the window's rows, as its number in the table."""
    return int64(get(rows.entries, get(window.positions, number)).row)


@inlined
def prefetch_first_values(bins: DenseBins, rows: NodeRows, feature: int) -> None:
    """Start to load the values that `read_values` would wait for, in a window of all rows."""
    column = bundle(bins.values_of(feature))
    for position in range(min(rows.n_rows, _VALUES_AHEAD)):
        column.prefetch(int64(get(rows.entries, position).row))


@inlined
def read_values(bins: DenseBins, window: Window, rows: NodeRows, feature: int) -> None:
    column = bundle(bins.values_of(feature))
    n_rows = window.state.n_rows
    for number in range(n_rows):
        if number + _VALUES_AHEAD < n_rows:
            column.prefetch(listed_row(window, rows, number + _VALUES_AHEAD))
        put(window.values, number, column.value_of(listed_row(window, rows, number)))


# ---- Giving them slots


@inlined
def range_of_values(window: Window) -> Range:
    """The lowest and the highest value, NaN aside."""
    lowest = np.inf
    highest = -np.inf
    for number in range(window.state.n_rows):
        value = get(window.values, number)
        lowest = select(value < lowest, value, lowest)
        highest = select(value > highest, value, highest)
    return lowest, highest


@inlined
def ranges_of_sides(window: Window) -> tuple[Range, Range]:
    """The range of the LEFT rows' values, and that of the RIGHT rows'."""
    lowest, highest = range_of_values(window)
    below = lowest
    above = highest
    for number in range(window.state.n_rows):
        value = get(window.values, number)
        is_left = get(window.slots, number) == LEFT
        below = select(is_left & (value > below), value, below)
        above = select((not is_left) & (value < above), value, above)
    return (lowest, below), (above, highest)


@inlined
def rank_values(window: Window) -> int:
    """Give each value a slot. Like the next functions, it returns the number of inner slots."""
    n_rows = window.state.n_rows
    for start in range(0, n_rows, 4):
        ranked = load(window.values, start, 4)
        slots = splat(1, 4)
        for other in range(n_rows):
            slots = select(ranked > get(window.values, other), slots + 1, slots)
        slots = select(ranked == ranked, slots, n_rows + 2)
        for offset in range(4):
            put(window.slots, start + offset, lane(slots, offset))
    return n_rows


@inlined
def _measure_bins(bins: DenseBins, window: Window, rows: NodeRows, feature: int) -> Vector:
    """Find the range of each bin, and return the set of those that hold rows. Slots get codes.

    It reads the values itself, so that its work fills the wait for them.
    """
    view = bundle(bins.choose_view(rows.n_rows, 1))
    column = bundle(bins.values_of(feature))
    held = splat(0, 4)
    last = rows.n_rows - 1
    for position in range(rows.n_rows):
        column.prefetch(int64(get(rows.entries, min(position + _VALUES_AHEAD, last)).row))
        code = view.code_of(feature, rows.entries, position)
        value = column.value_of(int64(get(rows.entries, position).row))
        put(window.values, position, value)
        zoomed = get(window.bins, code)
        zoomed.lowest = select(value < zoomed.lowest, value, zoomed.lowest)
        zoomed.highest = select(value > zoomed.highest, value, zoomed.highest)
        held = with_bin(held, code)
        put(window.slots, position, code)
    return held


@inlined
def divide_bins(bins: DenseBins, window: Window, rows: NodeRows, feature: int) -> int:
    """Read all values of a node that zooms, and give them slots. A bin of one value takes one."""
    held = _measure_bins(bins, window, rows, feature)
    n_slots = ZOOM_SLOTS // count_held(held)
    n_inner = 0
    for word in range(4):
        bits = lane(held, word)
        while bits:
            zoomed = get(window.bins, 64 * word + lowest_bit(bits))
            bits &= bits - 1
            zoomed.first_slot = 1 + n_inner
            n_inner += select(zoomed.lowest < zoomed.highest, n_slots, 1)
    for position in range(0, rows.n_rows, 4):
        values = load(window.values, position, 4)
        a = get(window.bins, int64(get(window.slots, position)))
        b = get(window.bins, int64(get(window.slots, position + 1)))
        c = get(window.bins, int64(get(window.slots, position + 2)))
        d = get(window.bins, int64(get(window.slots, position + 3)))
        lowest = join_four(a.lowest, b.lowest, c.lowest, d.lowest)
        highest = join_four(a.highest, b.highest, c.highest, d.highest)
        firsts = join_four(a.first_slot, b.first_slot, c.first_slot, d.first_slot)
        slots = firsts + formulas.value_slot(values, lowest, highest, n_slots)
        slots = select(values == values, slots, n_inner + 2)
        store(window.slots, position, convert(slots, window.slots.dtype))
    for word in range(4):
        bits = lane(held, word)
        while bits:
            zoomed = get(window.bins, 64 * word + lowest_bit(bits))
            bits &= bits - 1
            zoomed.lowest = np.inf
            zoomed.highest = -np.inf
    return n_inner


@inlined
def divide_at(window: Window, threshold: float) -> int:
    """Give the rows on each side of a threshold one slot."""
    for number in range(window.state.n_rows):
        value = get(window.values, number)
        put(window.slots, number, select(value == value, 1 + (value > threshold), 4))
    return 2


@inlined
def divide_sides(window: Window, left: Range, right: Range) -> int:
    """Divide the LEFT and the RIGHT rows, which have these ranges."""
    for number in range(window.state.n_rows):
        is_left = get(window.slots, number) == LEFT
        lowest = select(is_left, left[0], right[0])
        highest = select(is_left, left[1], right[1])
        slot = formulas.value_slot(get(window.values, number), lowest, highest, REFINE_SLOTS)
        put(window.slots, number, slot + select(is_left, 1, 1 + REFINE_SLOTS))
    return 2 * REFINE_SLOTS


@inlined
def holds_hidden_rows(window: Window) -> bool:
    """Whether the window's last row stands for more rows. Then those are more than FEW_ROWS."""
    state = window.state
    return state.n_hidden > 0 and get(window.positions, state.n_rows - 1) == state.stand_in


@inlined
def is_small(window: Window) -> bool:
    return window.state.n_rows <= FEW_ROWS and not holds_hidden_rows(window)


@inlined
def write_row_slots(bins: DenseBins, window: Window, rows: NodeRows, out: np.ndarray) -> None:
    """Write the slot of each of the node's rows, for criteria that score from the rows."""
    scan = window.scan
    if window.state.n_rows < rows.n_rows:
        column = bundle(bins.values_of(scan.feature))
        inside = get(window.values, 0)
        for position in range(rows.n_rows):
            value = column.value_of(int64(get(rows.entries, position).row))
            slot = select(value < inside, 0, scan.n_slots - 2)
            put(out, position, select(value == value, slot, scan.n_slots - 1))
    for number in range(window.state.n_rows):
        put(out, get(window.positions, number), get(window.slots, number))


# ---- The histogram


@inlined
def _add_words(words: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """The sums of the even and of the odd words from `start` on."""
    n_by_four = (stop - start) & -4
    even, odd = sum_even_and_odd(after(words, start), n_by_four)
    for offset in range(n_by_four, stop - start):
        word = get(words, start + offset)
        even += select(offset & 1 == 0, word, 0)
        odd += select(offset & 1 == 0, 0, word)
    return even, odd


@inlined
def _put_sums(layout: Layout, words: np.ndarray, slot: int, sums: tuple[int, int]) -> None:
    if layout.slot_width == 1:
        put(words, slot, sums[0] + sums[1])
    else:
        put(words, 2 * slot, sums[0])
        put(words, 2 * slot + 1, sums[1])


@inlined
def begin_histogram(
    layout: Layout,
    scratch: Scratch,
    node: OpenNode,
    histogram: np.ndarray,
    bounds: tuple[int, int, int, int, int],
    n_inner: int,
) -> None:
    """Clear the window's slots, and fill the outer ones from another feature's slots, or its own.

    `bounds` are slots of `histogram`: the rows below the window lie between the first two, those
    above it between the third and the fourth, and NaN between the last two.
    """
    width = layout.slot_width
    scan = scratch.window.scan
    scan.n_slots = n_inner + _N_OUTER_SLOTS
    scan.missing_slot = n_inner + 2
    for position in range(node.n_planes):
        plane_start = get(node.planes, position).number * layout.plane_size
        source = after(histogram, plane_start)
        below = _add_words(source, bounds[0] * width, bounds[1] * width)
        above = _add_words(source, bounds[2] * width, bounds[3] * width)
        missing = _add_words(source, bounds[3] * width, bounds[4] * width)
        target = after(scratch.batch.histogram, plane_start + scan.first_slot * width)
        for word in range(0, ((scan.n_slots + 3) & -4) * width, 4):
            store(target, word, splat(0, 4))
        _put_sums(layout, target, 0, below)
        _put_sums(layout, target, n_inner + 1, above)
        _put_sums(layout, target, n_inner + 2, missing)


@inlined
def bounds_around(
    scan: FeatureScan, left_slot: int, right_slot: int
) -> tuple[int, int, int, int, int]:
    """The `bounds` for a window of two of a scanned feature's slots."""
    first = scan.first_slot
    stop = first + scan.n_slots
    missing = select(scan.missing_slot == NO_SLOT, stop, first + scan.missing_slot)
    return first, first + left_slot, first + right_slot + 1, missing, stop


@only_with("criterion.may_skip_histogram")
@inlined
def add_rows_by_side(
    criterion: Criterion, data: FitData, scratch: Scratch, node: OpenNode, low: int, high: int
) -> None:
    """For a node that has no histogram, fill the window's first four slots from its rows.

    They get the rows below the bin `low`, up to the bin `high`, above that, and with NaN.
    """
    layout = criterion.layout
    scan = scratch.window.scan
    block = scratch.block
    slots = after(scratch.batch.histogram, scan.first_slot * layout.slot_width)
    view = bundle(data.bins.view_by_row())
    missing_code = data.bins.count_bins(scan.feature)
    clear(layout, node.planes, node.n_planes, slots, 4)
    for sweep in range(layout.count_sweeps(data.targets)):
        for start in range(0, node.rows.n_rows, len(block.offsets)):
            rows = bundle(block_of(node.rows, start, block))
            load_block(layout, data, view, rows, sweep, block)
            for position in range(rows.n_rows):
                code = view.code_of(scan.feature, rows.entries, position)
                slot = int64(code >= low) + int64(code > high) + int64(code == missing_code)
                layout.add(slots, slot * layout.slot_width, block.stats_of(position))


@inlined
def add_listed_rows(layout: Layout, data: FitData, scratch: Scratch, node: OpenNode) -> None:
    """Add the window's rows to their slots."""
    window = scratch.window
    block = scratch.block
    width = layout.slot_width
    words = after(scratch.batch.histogram, window.scan.first_slot * width)
    view = bundle(data.bins.view_by_row())
    n_listed = window.state.n_rows
    block_size = len(window.entries) - SPARE_ROWS
    for start in range(0, n_listed, block_size):
        n_rows = min(block_size, n_listed - start)
        entries = after(node.rows.entries, start)
        if n_listed < node.rows.n_rows:
            entries = window.entries
            for number in range(n_rows):
                position = int64(get(window.positions, start + number))
                store_entry(entries, number, load_entry(node.rows.entries, position))
        rows = bundle(NodeRows(address_of(node.task), entries, n_rows))
        slots = after(window.slots, start)
        for sweep in range(layout.count_sweeps(data.targets)):
            load_block(layout, data, view, rows, sweep, block)
            for number in range(n_rows):
                layout.add(words, int64(get(slots, number)) * width, block.stats_of(number))
