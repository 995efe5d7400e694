"""Draw a batch of a node's features, and add the node's rows to the batch's histogram."""

from typing import NamedTuple

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.dispatch import only_with
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, put
from fasttree_kernels.cpu.histogram.build import add_dense_features, block_of, clear, load_block
from fasttree_kernels.cpu.node.bins import DenseView
from fasttree_kernels.cpu.node.feature_sampling import draw_feature
from fasttree_kernels.cpu.node.interfaces import Criterion, Layout
from fasttree_kernels.cpu.node.records import NO_SLOT, FeatureScan
from fasttree_kernels.cpu.node.state import Batch, FitData, OpenNode, Scratch
from fasttree_kernels.cpu.split.feature_types import is_categorical
from fasttree_kernels.cpu.split.random_cuts import rank_by_cut
from fasttree_kernels.cpu.split.ranks import rank_feature
from fasttree_kernels.cpu.split.zoom import choose_witnesses, may_zoom, zooms, zooms_by_histogram
from fasttree_kernels.primitives import select

_PREFETCHED_CODES = 192


class BatchSize(NamedTuple):
    """A batch's features in `scans`, the dense among them, their slots, and its zoomed features."""

    n_features: int
    n_dense: int
    n_slots: int
    n_zoomed: int


@inlined
def scan_in(batch: Batch, size: BatchSize, number: int) -> FeatureScan:
    """One of a batch's features. The dense ones come first."""
    from_back = len(batch.scans) - 1 - (number - size.n_dense)
    return get(batch.scans, select(number < size.n_dense, number, from_back))


@inlined
def draw_batch(
    layout: Layout,
    data: FitData,
    scratch: Scratch,
    node: OpenNode,
    n_drawn: int,
    stop_draw: int,
    bins_per_row: int,
    only_levels: bool,
) -> tuple[int, BatchSize]:
    """Draw features until the batch is full, or `stop_draw` have been drawn in all.

    A feature is ranked if it has more than `bins_per_row` bins for each of the node's rows, or if
    the node's kept histogram leaves it out.
    Returns how many have been drawn now, and the size of the batch, which omits dead features.
    """
    bins = data.bins
    scans = scratch.batch.scans
    n_rows = node.rows.n_rows
    is_kept = node.task.has_histogram
    max_dense_bins = bins_per_row * n_rows + 4
    n_kept_slots = bins.count_kept_slots(n_rows) if is_kept else 0
    is_random = data.params.random_thresholds
    reads_histogram = is_kept and formulas.divides_bins(n_rows, is_random)
    witnesses = choose_witnesses(node.rows)
    # Otherwise the witnesses tell nothing, and may miss the cache.
    asks_witnesses = len(bins.is_mixed) > 0 and not formulas.divides_bins(n_rows, is_random)
    n_dense = n_ranked = n_slots = n_zoomed = 0
    while n_drawn < stop_draw and n_slots < data.tuning.batch_slots:
        feature = draw_feature(scratch.sampler, data.params.max_features, node.task.key, n_drawn)
        n_drawn += 1
        if only_levels and not is_categorical(data.features, feature):
            continue
        is_live = get(scratch.sampler.states, feature).is_dead == 0
        is_candidate = get(bins.is_zoomable, feature) & is_live
        if asks_witnesses:
            is_candidate &= may_zoom(bins, feature, witnesses, n_rows, is_random)
        if is_candidate and (
            zooms_by_histogram(layout, bins, feature, node)
            if reads_histogram
            else zooms(bins, feature, node, is_random)
        ):
            put(scratch.batch.zoomed, n_zoomed, feature)
            n_zoomed += 1
            continue
        n_bins = bins.count_bins(feature)
        has_missing = get(bins.edges.missing, feature)
        first_slot = int64(get(bins.first_slots, feature)) if is_kept else n_slots
        is_ranked = first_slot >= n_kept_slots if is_kept else n_bins > max_dense_bins
        scan = get(scans, select(is_ranked, len(scans) - 1 - n_ranked, n_dense))
        scan.feature = feature
        scan.is_ranked = is_ranked
        scan.first_slot = first_slot
        scan.n_slots = n_bins + has_missing
        scan.missing_slot = select(has_missing, n_bins, NO_SLOT)
        # A dead feature is written too, but not counted, which needs no branch.
        padded_slots = (select(is_ranked, n_rows, n_bins + has_missing) + 3) & -4
        n_slots += select(is_live, padded_slots, 0)
        n_ranked += is_live & is_ranked
        n_dense += is_live & (not is_ranked)
    return n_drawn, BatchSize(n_dense + n_ranked, n_dense, n_slots, n_zoomed)


@inlined
def _rank_features(
    data: FitData, scratch: Scratch, view: DenseView, node: OpenNode, n_ranked: int
) -> None:
    """Give each row of the loaded block its slot in each of the batch's ranked features."""
    batch = scratch.batch
    n_rows = node.rows.n_rows
    last = len(batch.scans) - 1
    # A wide table's codes come from memory, so they are loaded while earlier features are ranked.
    n_ahead = 1 + _PREFETCHED_CODES // (n_rows + 1)
    for number in range(-1, n_ranked):
        # Gather one feature early: a vector load would have to wait for bytes just stored.
        if number + 1 < n_ranked:
            scan = get(batch.scans, last - number - 1)
            later = get(batch.scans, last - min(number + 1 + n_ahead, n_ranked - 1))
            codes = after(batch.codes, scan.first_slot)
            view.gather_block(scan.feature, later.feature, scratch.block, n_rows, codes)
        if number < 0:
            continue
        scan = get(batch.scans, last - number)
        if data.params.random_thresholds and not is_categorical(data.features, scan.feature):
            rank_by_cut(data.bins, batch, node.task.key, scan, n_rows)
        else:
            rank_feature(batch, scan, n_rows)
    scratch.path_counts.ranked_features += n_ranked


@inlined
def _clear_ranked_features(layout: Layout, batch: Batch, node: OpenNode, n_ranked: int) -> None:
    for number in range(n_ranked):
        first_slot = get(batch.scans, len(batch.scans) - 1 - number).first_slot
        slots = after(node.histogram, first_slot * layout.slot_width)
        clear(layout, node.planes, node.n_planes, slots, (node.rows.n_rows + 3) & -4)


@inlined
def _add_ranked_features(layout: Layout, scratch: Scratch, node: OpenNode, n_ranked: int) -> None:
    """Add the loaded block to the batch's ranked features."""
    batch = scratch.batch
    width = layout.slot_width
    for number in range(n_ranked):
        first_slot = get(batch.scans, len(batch.scans) - 1 - number).first_slot
        ranks = after(batch.ranks, first_slot)
        slots = after(node.histogram, first_slot * width)
        for position in range(node.rows.n_rows):
            layout.add(slots, int64(get(ranks, position)) * width, scratch.block.stats_of(position))


@inlined
def fill_batch(
    layout: Layout, data: FitData, scratch: Scratch, node: OpenNode, size: BatchSize
) -> None:
    """Rank the batch's ranked features, and fill its histogram unless the node skips that.

    A node that has ranked features has fewer rows than they have bins, so it fits one block.
    """
    rows = node.rows
    block = scratch.block
    histogram = node.histogram
    adds_rows = not node.search.skips_histogram
    n_ranked = size.n_features - size.n_dense
    if (size.n_features if adds_rows else n_ranked) == 0:
        return
    node.search.n_read = size.n_features
    view = bundle(data.bins.choose_view(rows.n_rows, size.n_features))
    scratch.path_counts.column_reads += view.is_by_column
    n_added = size.n_dense
    if node.task.has_histogram:  # Its dense features are filled already.
        n_added = 0
        _clear_ranked_features(layout, scratch.batch, node, n_ranked)
    elif adds_rows:
        clear(layout, node.planes, node.n_planes, histogram, size.n_slots)
    for sweep in range(layout.count_sweeps(data.targets)):
        for start in range(0, rows.n_rows, len(block.offsets)):
            block_rows = bundle(block_of(rows, start, block))
            load_block(layout, data, view, block_rows, sweep, block)
            if adds_rows:
                add_dense_features(layout, view, scratch, block_rows, n_added, histogram)
        if sweep == 0:
            _rank_features(data, scratch, view, node, n_ranked)
        if adds_rows:
            _add_ranked_features(layout, scratch, node, n_ranked)


@only_with("criterion.may_skip_histogram")
@inlined
def fill_skipped_feature(
    criterion: Criterion, data: FitData, scratch: Scratch, node: OpenNode, scan: FeatureScan
) -> None:
    """Fill one feature's slots after all, in a node of one output that skips the histogram."""
    layout = criterion.layout
    rows = node.rows
    block = scratch.block
    view = bundle(data.bins.choose_view(rows.n_rows, 1))
    slots = after(node.histogram, scan.first_slot * layout.slot_width)
    clear(layout, node.planes, node.n_planes, slots, (scan.n_slots + 3) & -4)
    for start in range(0, rows.n_rows, len(block.offsets)):
        block_rows = bundle(block_of(rows, start, block))
        load_block(layout, data, view, block_rows, 0, block)
        for position in range(block_rows.n_rows):
            if scan.is_ranked:
                slot = int64(get(scratch.batch.ranks, scan.first_slot + position))
            else:
                slot = view.code_of(scan.feature, block_rows.entries, position)
            layout.add(slots, slot * layout.slot_width, block.stats_of(position))
    node.search.parent_stat = layout.sum_node(criterion, node, node.histogram, scan)
