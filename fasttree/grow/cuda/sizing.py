"""How the work is cut to fit the device's memories. None of this changes the trees."""

from typing import NamedTuple

import numpy as np

from fasttree.device import Device, ceil_div
from fasttree.grow.request import GrowRequest
from fasttree_kernels.formulas import FEW_ROWS, ZOOM_BINS
from fasttree_kernels.gpu.compiler.language import MAX_THREADS, WARP
from fasttree_kernels.gpu.histogram.build import GROUP_BYTES, MAX_GROUP_SIZE, STAGE_BYTES, Tiling
from fasttree_kernels.gpu.node.state import (
    FINISHED,
    NONE,
    TASK,
    DeviceParams,
    DeviceTargets,
    DeviceValues,
    HistogramLayout,
    Tuning,
)
from fasttree_kernels.gpu.split.level_order import SORT_LINES
from fasttree_kernels.gpu.split.slots import RANGE, SLOT_WIDTH
from fasttree_kernels.gpu.split.tiny import CELLS_PER_ROW, WarpMemory
from fasttree_kernels.gpu.split.windows import WINDOW
from fasttree_kernels.gpu.split.zoom import ZOOM

_MAX_TILE_BYTES = 110_000  # So that two blocks share a multiprocessor of a large GPU.
_MAX_HISTOGRAM_BYTES = 1 << 30
_MAX_BATCH_ENTRIES = 1 << 27
_MAX_NARROW_LEVELS = 256  # With NaN. A categorical feature of more may be wide.
_MIN_TINY_ROWS = 64
_MAX_TINY_ROWS = 512
_MAX_TINY_PAIRS = 1024  # Of a row and an output.
_MIN_PIECE_SHIFT = 9
_MAX_PIECES_SHIFT = 13  # A node has at most 2 ** this many pieces.
_MIN_CHUNK_ROWS = 2048
_CHUNKS_PER_MULTIPROCESSOR = 8


class BatchLimits(NamedTuple):
    """How many trees may grow together, and how many histograms may be built together."""

    max_trees: int
    max_histograms: int


class Widths(NamedTuple):
    """How many codes the lines of a histogram have room for: see `gpu/histogram/lines.py`."""

    narrow: int
    widest: int
    total: int
    wide_starts: np.ndarray


def choose_widths(request: GrowRequest) -> Widths:
    """Give features of many levels places of their own, if that makes the histogram shorter."""
    edges = request.bins.edges
    max_features = request.params.max_features
    n_codes = np.diff(edges.starts) + edges.missing
    widest = int(n_codes.max())
    may_be_wide = request.feature_constraints().categorical & (n_codes > _MAX_NARROW_LEVELS)
    narrow = int(n_codes[~may_be_wide].max(initial=1))
    wide_codes = n_codes * (n_codes > narrow)
    stops = max_features * narrow + wide_codes.cumsum()
    if stops[-1] >= max_features * widest:
        return Widths(widest, widest, max_features * widest, np.full(len(n_codes), NONE))
    return Widths(narrow, widest, int(stops[-1]), np.where(wide_codes, stops - wide_codes, NONE))


def choose_tiny_rows(layout: HistogramLayout, targets: DeviceTargets, params: DeviceParams) -> int:
    """The largest node that is searched without a histogram."""
    # Comparing all pairs of rows costs about as much as a histogram at this size.
    words_per_feature = histogram_words(layout) // params.max_features
    balance = int(3.5 * words_per_feature**0.4) // WARP * WARP
    n_rows = min(max(balance, _MIN_TINY_ROWS), _MAX_TINY_ROWS)
    return min(n_rows, _MAX_TINY_PAIRS // targets.n_outputs)


def plan_warp_memory(
    tiny_rows: int, targets: DeviceTargets, params: DeviceParams, values: DeviceValues
) -> WarpMemory:
    """Lay out the arrays with which one warp searches a tiny node, each aligned to 16 bytes."""
    n_cells = CELLS_PER_ROW * tiny_rows
    has_categorical = params.set_words > 0
    array_bytes = {
        "pairs": 16 * tiny_rows * targets.n_outputs,
        "rows": 4 * tiny_rows,
        "features": 4 * WARP,
        "codes": 2 * n_cells,
        "keys": 8 * n_cells if has_categorical else 0,
        "places": 2 * n_cells if has_categorical else 0,
        "level_counts": 4 * WARP if has_categorical else 0,
        "values": 8 * tiny_rows if values.are_at_hand else 0,
        "thresholds": 8 * WARP if values.are_at_hand else 0,
    }
    starts = {}
    size = 0
    for name, n_bytes in array_bytes.items():
        starts[name] = size
        size += ceil_div(n_bytes, 16) * 16
    return WarpMemory(**starts, size=size)


def _odd(n_words: int) -> int:
    """Round up to an odd stride, which spreads equal codes over shared memory's banks."""
    return n_words | 1


def plan_tiles(
    device: Device,
    layout: HistogramLayout,
    targets: DeviceTargets,
    params: DeviceParams,
    width: int,
    is_wide: bool,
) -> Tiling:
    """Give a tile as many of `width` codes as shared memory holds, then stats, then features."""
    is_narrow = not targets.has_float_weights and not layout.count_bits
    weight_words = 1 if is_narrow else 2
    tile_bytes = min(device.max_shared_bytes, _MAX_TILE_BYTES)
    n_words = (tile_bytes - GROUP_BYTES - STAGE_BYTES * MAX_THREADS) // 4

    # A tile needs at least a weight and a sum, or one class. Each "- 1" leaves room for `_odd`.
    min_code_words = weight_words + 2 if layout.is_regression else weight_words
    n_codes = min(width, (n_words - 1) // min_code_words - 1)
    stride = _odd(n_codes)
    if layout.is_regression:
        n_stats = 2
        n_stat_ranges = targets.n_outputs
        code_words = min_code_words
        high_words = weight_words * stride  # A narrow weight leaves no gap before the sum's.
    else:
        n_stats = min(layout.n_stats, (n_words - 1) // stride // weight_words)
        n_stat_ranges = ceil_div(layout.n_stats, n_stats)
        code_words = n_stats * weight_words
        high_words = n_stats * stride
    feature_words = _odd(code_words * stride)

    group_size = 1 if is_wide else min(MAX_GROUP_SIZE, n_words // feature_words)
    n_groups = ceil_div(params.max_features, group_size)
    n_code_ranges = ceil_div(width, n_codes)
    return Tiling(
        is_narrow=is_narrow,
        is_partial=n_codes < width,
        is_wide=int(is_wide),
        n_features=ceil_div(params.max_features, n_groups),
        n_stats=n_stats,
        n_codes=n_codes,
        stride=stride,
        high_words=high_words,
        feature_words=feature_words,
        n_stat_ranges=n_stat_ranges,
        n_code_ranges=n_code_ranges,
        n_tiles=n_groups * n_stat_ranges * n_code_ranges,
    )


def choose_tuning(device: Device, tiny_rows: int, n_rows: int, n_entries: int) -> Tuning:
    """The sizes of pieces and chunks, for a batch of `n_entries` from a table of `n_rows`."""
    # Each piece adds up the counts of those before it, so their number per node is limited.
    piece_shift = max(_MIN_PIECE_SHIFT, n_rows.bit_length() - _MAX_PIECES_SHIFT)
    n_chunks = _CHUNKS_PER_MULTIPROCESSOR * device.n_multiprocessors
    return Tuning(
        tiny_rows=tiny_rows,
        piece_rows=1 << piece_shift,
        piece_shift=piece_shift,
        chunk_rows=max(_MIN_CHUNK_ROWS, ceil_div(n_entries, n_chunks)),
    )


def lists_parts(targets: DeviceTargets) -> bool:
    """Whether leaves list their classes' shares or their outputs' values."""
    return targets.n_classes > 2 or targets.is_multi_output


def histogram_words(layout: HistogramLayout) -> int:
    return layout.total_width * layout.n_stats


def sort_words(layout: HistogramLayout, params: DeviceParams) -> int:
    """The room that a large node needs to sort levels."""
    return layout.total_width * (layout.n_stats + SORT_LINES) if params.set_words else 0


def bytes_per_histogram(layout: HistogramLayout, params: DeviceParams, values: DeviceValues) -> int:
    """This includes a node's room to sort levels, and to look inside bins."""
    n_bytes = 8 * (histogram_words(layout) + sort_words(layout, params))
    if values.are_at_hand:
        zoom_bytes = ZOOM.itemsize + SLOT_WIDTH + ZOOM_BINS * RANGE.itemsize
        n_bytes += params.max_features * (8 * layout.n_stats * SLOT_WIDTH + zoom_bytes)
        n_bytes += WINDOW.itemsize + 2 * RANGE.itemsize + 4 * FEW_ROWS
    return n_bytes


def _set_bytes_per_leaf(params: DeviceParams) -> int:
    """A leaf brings two tasks with two sets each, and all are copied once."""
    return 2 * 2 * 2 * 8 * params.set_words


def bytes_per_tree(
    n_entries: int, layout: HistogramLayout, targets: DeviceTargets, params: DeviceParams
) -> int:
    """The most that a tree of `n_entries` may need, apart from the bins and histograms."""
    n_leaves = min(n_entries // params.min_samples_leaf + 1, 1 << min(params.max_depth, 31))
    # A row, a weight and a target in each of the two buffers, `goes_left` and a slot.
    entry_bytes = 2 * (4 + 8 + targets.values.itemsize) + 2
    leaf_bytes = 2 * TASK.itemsize + 6 * FINISHED.itemsize + _set_bytes_per_leaf(params)
    n_bytes = n_entries * entry_bytes + n_leaves * leaf_bytes
    if lists_parts(targets):
        n_bytes += 32 * min(n_entries * targets.n_outputs, n_leaves * layout.n_stats)
    return n_bytes


def advise_on_memory(params: DeviceParams, values: DeviceValues) -> str:
    """What else could make a tree fit."""
    advice = ""
    if _set_bytes_per_leaf(params) >= 1024:
        advice += (
            f" {_set_bytes_per_leaf(params) // 1024} KiB a leaf go to the levels of the widest "
            "categorical feature, so a max_depth or a larger min_samples_leaf would help."
        )
    if values.are_at_hand:
        advice += " With max_bins=255, the features' values need no room."
    return advice


def limit_batches(
    *, free_bytes: int, tree_bytes: int, node_bytes: int, n_rows: int, advice: str
) -> BatchLimits:
    """Share the free memory between trees and histograms, or refuse if one tree cannot fit."""
    # The histograms of two rounds are held at once.
    min_bytes = tree_bytes + 2 * node_bytes
    if min_bytes > free_bytes:
        raise MemoryError(
            f"One tree may need {min_bytes / 2**20:,.0f} MiB beside the "
            f"bins, and {free_bytes / 2**20:,.0f} MiB are free.{advice}"
        )
    histogram_bytes = min(_MAX_HISTOGRAM_BYTES, (free_bytes - tree_bytes) // 4)
    max_histograms = max(1, histogram_bytes // node_bytes)
    bytes_for_trees = (free_bytes - 2 * max_histograms * node_bytes) * 3 // 4
    max_trees = min(bytes_for_trees // tree_bytes, _MAX_BATCH_ENTRIES // n_rows)
    return BatchLimits(max_trees=max(1, max_trees), max_histograms=max_histograms)
