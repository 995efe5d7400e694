"""The bins of a fit, and the values inside them. No other growth kernel knows how they are stored.

`DenseBins` tells what a feature's bins mean, and gives a `DenseView` for reading a node's codes and
a `ValueColumn` for reading values. Another storage is another set of classes with these methods.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.memory import ADDRESS, KIND, STRIDE, prefetch_address, read_float
from fasttree_kernels.cpu.compiler.simd import (
    TILE,
    after,
    gather,
    get,
    int64,
    lane,
    load,
    prefetch,
    put,
    shuffle,
    store,
    transpose_tile,
    widen,
)
from fasttree_kernels.cpu.node.rows import LOOK_AHEAD, NodeRows, Vector
from fasttree_kernels.primitives import select
from fasttree_kernels.records import Edges

KEPT_BINS_PER_ROW = 4  # With more, clearing and subtracting a feature costs more than it saves.
_CACHED_ROWS = 512  # A smaller node's bins are still in cache from its parent.
_CACHE_LINE = 64
_LANE_NUMBERS = np.arange(8)
_CACHED_BYTES = 1 << 19  # A smaller table stays in cache.
_BAND_FEATURES = 64  # Their slots fit the second-level cache.

Four = tuple[Any, Any, Any, Any]  # One for each of four rows.


class SlotAdder(Protocol):
    """The part of a histogram's `Layout` that adding rows needs."""

    slot_width: int

    def add(self, histogram: np.ndarray, word: int, stats: Vector) -> None: ...


class Block(NamedTuple):
    """Up to some thousands of a node's rows, loaded so that many features can add them.

    Attributes
    ----------
    stats : ndarray of shape (2 * max_rows,), dtype int64
        Two words a row: what it adds to a slot, as the histogram's layout defines.
    offsets : ndarray of shape (max_rows,), dtype int64
        Where each row's codes are, from `DenseView.locate`.
    """

    stats: np.ndarray
    offsets: np.ndarray

    @inlined
    def stats_of(self, position: int) -> Vector:
        return load(self.stats, 2 * position, 2)

    @inlined
    def four_stats(self, position: int) -> Four:
        return (
            self.stats_of(position),
            self.stats_of(position + 1),
            self.stats_of(position + 2),
            self.stats_of(position + 3),
        )

    @inlined
    def four_offsets(self, position: int) -> Four:
        return _read_four(self.offsets, (position, position + 1, position + 2, position + 3))

    @inlined
    def pad(self, n_rows: int) -> None:
        """Fill up the last four rows with copies of the first that add nothing."""
        start = (n_rows - 1) & -4
        numbers = load(_LANE_NUMBERS, 0, 8)
        is_row = load(_LANE_NUMBERS, 0, 4) < n_rows - start
        offsets = select(is_row, load(self.offsets, start, 4), get(self.offsets, 0))
        store(self.offsets, start, offsets)
        stats = select(numbers < 2 * (n_rows - start), load(self.stats, 2 * start, 8), 0)
        store(self.stats, 2 * start, stats)

    @inlined
    def set_stats(self, position: int, first: int, second: int) -> None:
        put(self.stats, 2 * position, first)
        put(self.stats, 2 * position + 1, second)

    @inlined
    def set_four_stats(self, position: int, firsts: Vector, seconds: Vector) -> None:
        store(self.stats, 2 * position, shuffle(firsts, seconds, (0, 4, 1, 5, 2, 6, 3, 7)))


@inlined
def _read_four(array: np.ndarray, offsets: Four) -> Four:
    a, b, c, d = offsets
    return int64(get(array, a)), int64(get(array, b)), int64(get(array, c)), int64(get(array, d))


@inlined
def _prefetch_four(codes: np.ndarray, offsets: Four) -> None:
    prefetch(codes, offsets[0])
    prefetch(codes, offsets[1])
    prefetch(codes, offsets[2])
    prefetch(codes, offsets[3])


@inlined
def _add_four(
    layout: SlotAdder, codes: np.ndarray, offsets: Four, stats: Four, slots: np.ndarray
) -> None:
    """Add four rows to one feature's slots."""
    layout.add(slots, int64(get(codes, offsets[0])) * layout.slot_width, stats[0])
    layout.add(slots, int64(get(codes, offsets[1])) * layout.slot_width, stats[1])
    layout.add(slots, int64(get(codes, offsets[2])) * layout.slot_width, stats[2])
    layout.add(slots, int64(get(codes, offsets[3])) * layout.slot_width, stats[3])


class DenseView(NamedTuple):
    """One of the copies of the codes, by row or by column, as a node reads it.

    Attributes
    ----------
    codes : ndarray, dtype uint8 or uint16
        A code is at row * row_stride + feature * feature_stride.
    row_stride, feature_stride : int
    is_uncached : bool
        Whether the node should prefetch its codes.
    is_by_column : bool
    """

    codes: np.ndarray
    row_stride: int
    feature_stride: int
    is_uncached: bool
    is_by_column: bool

    @inlined
    def locate(self, row_numbers: Vector) -> Vector:
        """The `Block.offsets` of some rows."""
        return row_numbers * (self.row_stride & 0xFFFFFFFF)  # The mask allows a 32-bit multiply.

    @inlined
    def code_of(self, feature: int, entries: np.ndarray, position: int) -> int:
        """One row's code, in a loop over a node's entries."""
        column = after(self.codes, feature * self.feature_stride)
        if self.is_uncached:
            prefetch(column, get(entries, position + LOOK_AHEAD).row * self.row_stride)
        return int64(get(column, get(entries, position).row * self.row_stride))

    @inlined
    def locate_four(self, entries: np.ndarray, position: int) -> Four:
        """The `Block.offsets` of four entries."""
        return (
            get(entries, position).row * self.row_stride,
            get(entries, position + 1).row * self.row_stride,
            get(entries, position + 2).row * self.row_stride,
            get(entries, position + 3).row * self.row_stride,
        )

    @inlined
    def four_codes_of(self, feature: int, entries: np.ndarray, position: int) -> Four:
        """`code_of` for four entries."""
        column = after(self.codes, feature * self.feature_stride)
        if self.is_uncached:
            _prefetch_four(column, self.locate_four(entries, position + LOOK_AHEAD))
        return _read_four(column, self.locate_four(entries, position))

    @inlined
    def gather_block(
        self, feature: int, later_feature: int, block: Block, n_rows: int, out: np.ndarray
    ) -> None:
        """Write one feature's codes for the rows of a loaded block, and prefetch another's."""
        column = after(self.codes, feature * self.feature_stride)
        later_column = after(self.codes, later_feature * self.feature_stride)
        for position in range(n_rows):
            offset = get(block.offsets, position)
            prefetch(later_column, offset)
            put(out, position, get(column, offset))

    @inlined
    def gather_vector(self, feature: int, offsets: Vector) -> Vector:
        """One feature's codes for a vector of `Block.offsets`."""
        return gather(after(self.codes, feature * self.feature_stride), offsets)

    @inlined
    def gather_rows(self, feature: int, entries: np.ndarray, n_rows: int, out: np.ndarray) -> None:
        """Write one feature's codes for one or more entries."""
        column = after(self.codes, feature * self.feature_stride)
        stride = self.row_stride
        last = n_rows - 1
        for position in range(0, n_rows & -4, 4):
            four = after(entries, position)
            codes = after(out, position)
            put(codes, 0, get(column, get(four, 0).row * stride))
            put(codes, 1, get(column, get(four, 1).row * stride))
            put(codes, 2, get(column, get(four, 2).row * stride))
            put(codes, 3, get(column, get(four, 3).row * stride))
        for offset in range(3):  # The last rows, perhaps once more, as a loop would mispredict.
            position = max(last - offset, 0)
            put(out, position, get(column, get(entries, position).row * stride))

    @inlined
    def add_all_features(
        self,
        layout: SlotAdder,
        block: Block,
        rows: NodeRows,
        first_slots: np.ndarray,
        histogram: np.ndarray,
    ) -> None:
        """Add a loaded block to the slots of every feature. The view must be by row."""
        n_features = self.row_stride
        width = layout.slot_width
        for first_feature in range(0, n_features, _BAND_FEATURES):
            n_band = min(_BAND_FEATURES, n_features - first_feature)
            n_by_four = n_band & -4
            band = after(self.codes, first_feature)
            band_slots = after(first_slots, first_feature)
            for position in range(rows.n_rows):
                ahead = get(rows.entries, position + LOOK_AHEAD).row * n_features
                prefetch(band, ahead)
                prefetch(band, ahead + n_band - 1)
                codes = after(band, get(block.offsets, position))
                stats = block.stats_of(position)
                for feature in range(0, n_by_four, 4):
                    words = (widen(load(codes, feature, 4)) + load(band_slots, feature, 4)) * width
                    layout.add(histogram, int64(lane(words, 0)), stats)
                    layout.add(histogram, int64(lane(words, 1)), stats)
                    layout.add(histogram, int64(lane(words, 2)), stats)
                    layout.add(histogram, int64(lane(words, 3)), stats)
                for feature in range(n_by_four, n_band):
                    slot = int64(get(band_slots, feature) + get(codes, feature))
                    layout.add(histogram, slot * width, stats)

    @inlined
    def add_few_features(
        self,
        layout: SlotAdder,
        block: Block,
        rows: NodeRows,
        scans: np.ndarray,
        n_scans: int,
        histogram: np.ndarray,
        is_first_pass: bool,
    ) -> None:
        """Add a loaded block to the slots of one to four FEATURE_SCAN.

        An add waits for the last add to its slot. So features of few values would be slow one at a
        time, and four are interleaved. Four rows a step keep the loop's own cost low.
        """
        width = layout.slot_width
        last = n_scans - 1
        a = get(scans, 0)
        b = get(scans, min(1, last))
        c = get(scans, min(2, last))
        d = get(scans, last)
        codes_a = after(self.codes, a.feature * self.feature_stride)
        codes_b = after(self.codes, b.feature * self.feature_stride)
        codes_c = after(self.codes, c.feature * self.feature_stride)
        codes_d = after(self.codes, d.feature * self.feature_stride)
        slots_a = after(histogram, a.first_slot * width)
        slots_b = after(histogram, b.first_slot * width)
        slots_c = after(histogram, c.first_slot * width)
        slots_d = after(histogram, d.first_slot * width)
        is_in_two_lines = not self.is_by_column and self.row_stride <= _CACHE_LINE
        prefetches = self.is_uncached and (is_first_pass or not is_in_two_lines)
        block.pad(rows.n_rows)
        for position in range(0, rows.n_rows, 4):
            if prefetches:
                ahead = self.locate_four(rows.entries, position + LOOK_AHEAD - 4)
                if is_in_two_lines:
                    _prefetch_four(self.codes, ahead)
                    _prefetch_four(after(self.codes, self.row_stride - 1), ahead)
                else:
                    _prefetch_four(codes_a, ahead)
                    _prefetch_four(codes_b, ahead)
                    _prefetch_four(codes_c, ahead)
                    _prefetch_four(codes_d, ahead)
            offsets = block.four_offsets(position)
            stats = block.four_stats(position)
            _add_four(layout, codes_a, offsets, stats, slots_a)
            if n_scans > 1:
                _add_four(layout, codes_b, offsets, stats, slots_b)
                if n_scans > 2:
                    _add_four(layout, codes_c, offsets, stats, slots_c)
                    if n_scans > 3:
                        _add_four(layout, codes_d, offsets, stats, slots_d)


class ValueColumn(NamedTuple):
    """Where one feature's values lie, as `memory.locate` says it."""

    address: int
    stride: int
    kind: int

    @inlined
    def value_of(self, row: int) -> float:
        return read_float(self.address + row * self.stride, self.kind)

    @inlined
    def prefetch(self, row: int) -> None:
        prefetch_address(self.address + row * self.stride, 1)


class DenseBins(NamedTuple):
    """A code for every row and feature. NaN has the code after a feature's last bin.

    Attributes
    ----------
    by_row : ndarray of shape (n_rows * n_features,), dtype uint8 or uint16
    by_column : ndarray
        The same codes, column-major; or empty.
    edges : Edges
    value_locations : ndarray of shape (n_features, 3), dtype int64
        From `memory.locate`, with zeros for a feature whose values are not at hand.
    is_zoomable : ndarray of shape (n_features,), dtype bool
        Whether a feature has values, and its bins may hold several. Extra trees also zoom into
        lossless features that have values, which stand in for their edges.
    is_mixed, pure_values : ndarray of shape (n_entries,), dtype bool and float64
        By entry of `edges`, for zoomable features: whether a bin may hold several values, and if
        not its one value.
    first_slots : ndarray of shape (n_features,), dtype uint32
        Where each feature begins in a histogram of all features.
    wide_features : ndarray, dtype int64
        Categorical features of very many levels, the widest last. Their slots end the histogram.
    n_slots : int
        The slots of all features together.
    n_rows, n_features : int
    """

    by_row: np.ndarray
    by_column: np.ndarray
    edges: Edges
    value_locations: np.ndarray
    is_zoomable: np.ndarray
    is_mixed: np.ndarray
    pure_values: np.ndarray
    first_slots: np.ndarray
    wide_features: np.ndarray
    n_slots: int
    n_rows: int
    n_features: int

    @inlined
    def count_bins(self, feature: int) -> int:
        """A feature's bins without NaN's. That is also the code of NaN."""
        return get(self.edges.starts, feature + 1) - get(self.edges.starts, feature)

    @inlined
    def code_at(self, row: int, feature: int) -> int:
        return int64(get(self.by_row, row * self.n_features + feature))

    @inlined
    def load_codes(self, row: int, first_feature: int, spare: np.ndarray) -> Vector:
        """A row's codes in TILE features; rubbish beyond the last. `spare` has room for them."""
        start = row * self.n_features + first_feature
        if start + TILE <= len(self.by_row):
            return load(self.by_row, start, TILE)
        for offset in range(len(self.by_row) - start):
            put(spare, offset, get(self.by_row, start + offset))
        return load(spare, 0, TILE)

    @inlined
    def has_values(self, feature: int) -> bool:
        return get(self.value_locations, 3 * feature + ADDRESS) != 0

    @inlined
    def values_of(self, feature: int) -> ValueColumn:
        """The values of a feature that `has_values`."""
        locations = self.value_locations
        return ValueColumn(
            get(locations, 3 * feature + ADDRESS),
            get(locations, 3 * feature + STRIDE),
            get(locations, 3 * feature + KIND),
        )

    @inlined
    def is_pure(self, feature: int, code: int) -> bool:
        """Whether a bin of a zoomable feature is known to hold at most one value."""
        return not get(self.is_mixed, get(self.edges.starts, feature) + code)

    @inlined
    def needs_values(self, feature: int, low_bin: int, high_bin: int) -> bool:
        """Whether a cut between two occupied bins cannot do with `threshold_between`."""
        if not get(self.is_zoomable, feature):
            return self.has_values(feature)
        return not (self.is_pure(feature, low_bin) & self.is_pure(feature, high_bin))

    @inlined
    def bin_holding(self, feature: int, threshold: float) -> int:
        """A bin of a lossy feature such that lower bins lie below a threshold, and higher above."""
        first = get(self.edges.starts, feature)
        n_inner_edges = self.count_bins(feature) - 1
        return formulas.count_up_to(self.edges.uppers, first, n_inner_edges, threshold)

    @inlined
    def count_kept_slots(self, n_node_rows: int) -> int:
        """The first slots of its kept histogram that a node fills, and may subtract from.

        The rest are those of features that are too wide for it, and so for all nodes below it. Its
        search ranks those afresh, in the same place.
        """
        for number in range(len(self.wide_features)):
            feature = get(self.wide_features, number)
            if self.count_bins(feature) > KEPT_BINS_PER_ROW * n_node_rows:
                return int64(get(self.first_slots, feature))
        return self.n_slots

    @inlined
    def threshold_between(self, feature: int, low_bin: int, high_bin: int) -> float:
        """The threshold between two bins that are neighbours in a node."""
        edges = self.edges
        first = get(edges.starts, feature)
        if get(self.is_zoomable, feature):  # Then both are pure.
            values = after(self.pure_values, first)
            return formulas.threshold_between(get(values, low_bin), get(values, high_bin))
        is_lossless = get(edges.lossless, feature)
        return formulas.middle_threshold(edges.uppers, first, is_lossless, low_bin, high_bin)

    @inlined
    def draw_threshold(
        self, feature: int, key: int, low_bin: int, high_bin: int
    ) -> tuple[float, int]:
        """A random threshold between a node's outermost bins, and the last bin that goes left."""
        edges = self.edges
        first = get(edges.starts, feature)
        is_lossless = get(edges.lossless, feature)
        value = formulas.random_value(key, feature, edges.centres, first, low_bin, high_bin)
        cut = formulas.random_cut(value, edges.centres, first, low_bin, high_bin)
        return formulas.random_threshold(value, edges.uppers, first, is_lossless, cut), cut

    @inlined
    def view_by_row(self) -> DenseView:
        """The view for reading whole rows."""
        return DenseView(self.by_row, self.n_features, 1, False, False)

    @inlined
    def choose_view(self, n_node_rows: int, n_read: int) -> DenseView:
        """The view that loads fewer cache lines to read `n_read` features of a node.

        A line of a column counts a third: columns stream in order, and other nodes load them too.
        """
        code_bytes = self.by_row.itemsize
        column_lines = n_read * min(n_node_rows, self.n_rows * code_bytes // (3 * _CACHE_LINE))
        row_lines = n_node_rows * min(n_read, 1 + self.n_features * code_bytes // _CACHE_LINE)
        is_large = n_node_rows > _CACHED_ROWS
        if len(self.by_column) and column_lines < row_lines:
            is_scattered = 16 * n_node_rows < self.n_rows
            return DenseView(self.by_column, 1, self.n_rows, is_large & is_scattered, True)
        is_large_table = len(self.by_row) * code_bytes > _CACHED_BYTES
        return DenseView(self.by_row, self.n_features, 1, is_large & is_large_table, False)


@inlined
def code_in_table(codes: np.ndarray, row: int, feature: int) -> int:
    """One code of a table of shape (n_rows, n_features), for kernels that have no `DenseBins`."""
    return get(codes, row * codes.shape[1] + feature)


@kernel
def transpose(
    codes: np.ndarray, start: int, stop: int, tiles: np.ndarray, by_column: np.ndarray
) -> None:
    """Copy rows start:stop of `codes` (n_rows, n_features) to the flat `by_column`.

    `tiles` is scratch space for whole tiles, enough for a cache line or more of each column.
    """
    n_rows, n_features = codes.shape
    step = len(tiles) // TILE
    # Short rows need the next step's rows, and long rows their own next line.
    ahead = step * n_features if n_features <= _BAND_FEATURES else _CACHE_LINE
    for first in range(start, stop, step):
        if first + step > min(stop, n_rows - TILE):  # A tile reads on into the rows that follow.
            for feature in range(n_features):
                for row in range(first, min(first + step, stop)):
                    put(by_column, feature * n_rows + row, get(codes, row * n_features + feature))
            continue
        for band in range(0, n_features, TILE):
            for row in range(0, step, TILE):
                offset = (first + row) * n_features + band
                for line in range(TILE):
                    prefetch(codes, offset + line * n_features + ahead)
                transpose_tile(codes, offset, n_features, after(tiles, row * TILE))
            for feature in range(min(TILE, n_features - band)):
                column = after(by_column, (band + feature) * n_rows + first)
                for row in range(0, step, TILE):
                    prefetch(column, TILE * n_rows + row)
                    store(column, row, load(tiles, (row + feature) * TILE, TILE))
