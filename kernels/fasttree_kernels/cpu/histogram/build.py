"""Add a node's rows to histograms. The sums are integers, so their order makes no difference."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import address_of, bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, load, put, splat, store
from fasttree_kernels.cpu.histogram import tally
from fasttree_kernels.cpu.node.bins import Block, DenseView
from fasttree_kernels.cpu.node.interfaces import Layout
from fasttree_kernels.cpu.node.rows import NodeRows, load_four_entries
from fasttree_kernels.cpu.node.state import FitData, Scratch


@inlined
def clear(
    layout: Layout, planes: np.ndarray, n_planes: int, histogram: np.ndarray, n_slots: int
) -> None:
    """Zero the first slots, a multiple of 4, of each listed plane."""
    for position in range(n_planes):
        words = after(histogram, get(planes, position).number * layout.plane_size)
        for start in range(0, n_slots * layout.slot_width, 4):
            store(words, start, splat(0, 4))


@inlined
def subtract(
    layout: Layout,
    planes: np.ndarray,
    n_planes: int,
    histogram: np.ndarray,
    part: np.ndarray,
    n_slots: int,
) -> None:
    """Take `part` from `histogram`, in the first slots of each listed plane."""
    for position in range(n_planes):
        first = get(planes, position).number * layout.plane_size
        for start in range(first, first + n_slots * layout.slot_width, 4):
            store(histogram, start, load(histogram, start, 4) - load(part, start, 4))


@inlined
def load_block(
    layout: Layout, data: FitData, view: DenseView, rows: NodeRows, sweep: int, block: Block
) -> None:
    """Load some rows into `block` for one sweep. Up to 3 entries after them are loaded too."""
    task = rows.task
    float_weights = data.targets.float_weights
    has_float_weights = len(float_weights) > 0
    row_count = int64(layout.count_bits > 0)
    # Float weights wait in the place of the offsets, which the second loop writes after reading.
    fixed_weights = block.offsets
    if has_float_weights:
        for position in range(rows.n_rows):
            weight = get(float_weights, get(rows.entries, position).row)
            put(fixed_weights, position, formulas.fixed_weight(weight, task.weight_scale))
    for position in range(0, rows.n_rows, 4):
        row_numbers, weights, targets = load_four_entries(rows.entries, position)
        if has_float_weights:
            weights = load(fixed_weights, position, 4)
        weight_stats = (weights << layout.count_bits) + row_count
        firsts, seconds = layout.row_stats(data, task, targets, weights, weight_stats)
        block.set_four_stats(position, firsts, seconds)
        store(block.offsets, position, view.locate(row_numbers))
    if sweep:
        layout.change_sweep(data, block, rows, sweep)


@inlined
def add_dense_features(
    layout: Layout,
    view: DenseView,
    scratch: Scratch,
    rows: NodeRows,
    n_dense: int,
    histogram: np.ndarray,
) -> None:
    """Add the loaded block of `rows` to the batch's first `n_dense` features."""
    n_done = 0
    while n_done < n_dense:
        n_left = n_dense - n_done
        n_scans = 3 if n_left == 5 else min(4, n_left)  # A lone feature is slow: leave two.
        scans = after(scratch.batch.scans, n_done)
        view.add_few_features(layout, scratch.block, rows, scans, n_scans, histogram, n_done == 0)
        n_done += n_scans


@inlined
def block_of(rows: NodeRows, start: int, block: Block) -> NodeRows:
    """As many of a node's rows from `start` on as fit a block."""
    n_rows = min(len(block.offsets), rows.n_rows - start)
    return NodeRows(address_of(rows.task), after(rows.entries, start), n_rows)


@inlined
def build_histogram(
    layout: Layout,
    data: FitData,
    scratch: Scratch,
    rows: NodeRows,
    n_planes: int,
    histogram: np.ndarray,
    n_slots: int,
) -> None:
    """Fill the first `n_slots` of the listed planes of a histogram of all features.

    Dead features may be left out, and later slots may get rubbish.
    """
    bins = data.bins
    block = scratch.block
    n_live = 0
    for feature in range(bins.n_features):
        scan = get(scratch.batch.scans, n_live)
        scan.feature = feature
        scan.first_slot = get(bins.first_slots, feature)
        n_live += 1 - get(scratch.sampler.states, feature).is_dead
    uses_tally = tally.pays(layout, bins, scratch.tally, rows.n_rows // n_planes, n_live)
    reads_whole_rows = uses_tally or 3 * n_live >= 2 * bins.n_features
    view = bundle(bins.view_by_row() if reads_whole_rows else bins.choose_view(rows.n_rows, n_live))
    scratch.path_counts.column_reads += view.is_by_column
    clear(layout, scratch.planes, n_planes, histogram, n_slots)
    tally_load = 0
    for sweep in range(layout.count_sweeps(data.targets)):
        for start in range(0, rows.n_rows, len(block.offsets)):
            block_rows = bundle(block_of(rows, start, block))
            load_block(layout, data, view, block_rows, sweep, block)
            block_load = tally.measure_load(layout, block, block_rows.n_rows) if uses_tally else 0
            if uses_tally and block_load < tally.FULL_LOAD:
                tally.add_block(layout, bins, scratch.tally, block, block_rows)
                scratch.path_counts.tallied_blocks += 1
                tally_load += block_load
            elif reads_whole_rows:
                view.add_all_features(layout, block, block_rows, bins.first_slots, histogram)
            else:
                add_dense_features(layout, view, scratch, block_rows, n_live, histogram)
            is_last = start + block_rows.n_rows == rows.n_rows
            if tally_load >= (1 if is_last else tally.FULL_LOAD):
                tally.empty_into(layout, bins, scratch.tally, scratch.planes, n_planes, histogram)
                tally_load = 0
