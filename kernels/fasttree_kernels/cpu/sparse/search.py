"""Find a sparse node's best split, a feature at a time.

A feature's slots are filled from the node's cells, and the slot of 0 gets the rest. From there on,
the steps are those of `split/search.py`, on a batch of that one feature.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import address_of, bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, put
from fasttree_kernels.cpu.histogram.build import block_of, clear, load_block
from fasttree_kernels.cpu.histogram.totals import add_remainder
from fasttree_kernels.cpu.node.feature_sampling import revive_features
from fasttree_kernels.cpu.node.interfaces import Criterion, Layout
from fasttree_kernels.cpu.node.records import NO_FEATURE, NO_SLOT, FeatureScan
from fasttree_kernels.cpu.node.rows import NodeRows, load_entry, store_entry
from fasttree_kernels.cpu.node.state import Draws, OpenNode, Scratch
from fasttree_kernels.cpu.sparse.bins import (
    SparseFitData,
    StoredBins,
    copy_cells,
    load_feature,
)
from fasttree_kernels.cpu.sparse.draws import (
    list_by_draw,
    list_by_row,
    suits_pass_by_row,
    take_cells,
)
from fasttree_kernels.cpu.sparse.kept import copy_kept_slots, is_kept, owns_histogram
from fasttree_kernels.cpu.split.batch import BatchSize
from fasttree_kernels.cpu.split.best_split import check_gain, forget_split
from fasttree_kernels.cpu.split.categorical import search_categorical_features
from fasttree_kernels.cpu.split.feature_types import is_categorical
from fasttree_kernels.cpu.split.random_cuts import rank_by_cut
from fasttree_kernels.cpu.split.ranks import rank_feature
from fasttree_kernels.cpu.split.scan import describe_node
from fasttree_kernels.cpu.split.search import (
    begin_search,
    keep_best_ordered_split,
    score_ordered_features,
)
from fasttree_kernels.cpu.split.value_search import NO_LEADER, search_values
from fasttree_kernels.cpu.split.zoom import zooms
from fasttree_kernels.primitives import select

_KEPT = -1  # In place of a number of cells: they are in the kept histogram.


@inlined
def _load_rows(
    criterion: Criterion,
    bins: StoredBins,
    scratch: Scratch,
    node: OpenNode,
    feature: int,
    n_cells: int,
) -> NodeRows:
    """Load a feature for the search of its values, and return the rows to search.

    Where the zeros are too many to be searched one by one, one of them stands for all.
    """
    rows = node.rows
    if criterion.scores_from_rows or rows.n_rows - n_cells <= formulas.FEW_ROWS:
        load_feature(bins, rows, feature, n_cells, rows.n_rows)
        return NodeRows(address_of(node.task), rows.entries, rows.n_rows)
    load_feature(bins, rows, feature, n_cells, n_cells + 1)  # One of so many rows has no cell.
    position = 0
    while get(bins.loaded_values, get(rows.entries, position).row) != 0.0:
        position += 1
    store_entry(bins.node_cells.entries, n_cells, load_entry(rows.entries, position))
    scratch.window.state.stand_in = n_cells
    scratch.window.state.n_hidden = rows.n_rows - n_cells - 1
    return NodeRows(address_of(node.task), bins.node_cells.entries, n_cells + 1)


@inlined
def _rank_codes(
    criterion: Criterion,
    data: SparseFitData,
    scratch: Scratch,
    node: OpenNode,
    scan: FeatureScan,
    n_codes: int,
) -> None:
    """Rank the `n_codes` codes that are in the batch, unless the bins serve better as slots."""
    bins = data.bins
    n_bins = bins.count_bins(scan.feature)
    # Ranks are by cell here, but those two would read them by row.
    may_rank = not (criterion.scores_from_rows or is_categorical(data.features, scan.feature))
    is_random = data.params.random_thresholds
    scan.is_ranked = may_rank and (is_random or n_bins > n_codes + 4)
    if scan.is_ranked and is_random:
        rank_by_cut(bins, scratch.batch, node.task.key, scan, n_codes)
    elif scan.is_ranked:
        rank_feature(scratch.batch, scan, n_codes)


@inlined
def _fill_slots(
    layout: Layout,
    data: SparseFitData,
    scratch: Scratch,
    node: OpenNode,
    scan: FeatureScan,
    n_cells: int,
) -> None:
    """Add the rows of the cells to their slots, and the other rows to the slot after them."""
    block = scratch.block
    slots = scratch.batch.ranks if scan.is_ranked else scratch.batch.codes
    view = bundle(data.bins.view_by_row())
    rows = bundle(NodeRows(address_of(node.task), data.bins.node_cells.entries, n_cells))
    clear(layout, node.planes, node.n_planes, node.histogram, (scan.n_slots + 3) & -4)
    for sweep in range(layout.count_sweeps(data.targets)):
        for start in range(0, n_cells, len(block.offsets)):
            block_rows = bundle(block_of(rows, start, block))
            load_block(layout, data, view, block_rows, sweep, block)
            block_slots = after(slots, start)
            for position in range(block_rows.n_rows):
                word = int64(get(block_slots, position)) * layout.slot_width
                layout.add(node.histogram, word, block.stats_of(position))
    if n_cells < node.n_rows:
        add_remainder(layout, node, scan, int64(get(slots, n_cells)))


@inlined
def _search_feature(
    criterion: Criterion,
    data: SparseFitData,
    scratch: Scratch,
    node: OpenNode,
    feature: int,
    n_cells: int,
    refines: bool,
) -> tuple[bool, bool]:
    """Let a feature compete with the node's best split so far. Its cells are listed, or _KEPT.

    Returns whether it varies in the node, and whether it leads with a cut that awaits refining.
    """
    bins = data.bins
    batch = scratch.batch
    if n_cells != _KEPT:
        copy_cells(bins, node.rows, n_cells, batch.codes)
        put(batch.codes, n_cells, get(bins.by_column.zero_codes, feature))
    is_zoomable = get(bins.is_zoomable, feature)
    rows = NodeRows(address_of(node.task), node.rows.entries, node.rows.n_rows)
    if is_zoomable or criterion.scores_from_rows:
        rows = _load_rows(criterion, bins, scratch, node, feature, n_cells)
    loaded = bundle(describe_node(data, scratch, bundle(rows), node.n_planes, node.histogram))
    is_zoomed = int64(is_zoomable and zooms(bins, feature, loaded, data.params.random_thresholds))

    scan = get(batch.scans, 0)
    has_missing = get(bins.edges.missing, feature)
    scan.feature = feature
    scan.n_slots = bins.count_bins(feature) + has_missing
    scan.missing_slot = select(has_missing, bins.count_bins(feature), NO_SLOT)
    scan.is_ranked = False
    size = BatchSize(1 - is_zoomed, 1 - is_zoomed, 0, is_zoomed)
    if is_zoomed:
        put(batch.zoomed, 0, feature)
    elif n_cells == _KEPT:
        copy_kept_slots(criterion.layout, bins, node, scan)
    else:
        _rank_codes(criterion, data, scratch, node, scan, min(n_cells + 1, node.n_rows))
        _fill_slots(criterion.layout, data, scratch, node, scan, n_cells)
    score_ordered_features(criterion, data, scratch, node, size)
    leader = keep_best_ordered_split(data, scratch, node, size)
    search_categorical_features(criterion, data, scratch, node, size)
    if is_zoomed or refines:
        search_values(criterion, data, scratch, loaded, size, leader)

    scratch.window.state.n_hidden = 0
    varies = scratch.sampler.dead_log.length == 0
    revive_features(scratch.sampler, 0)
    return varies, leader != NO_LEADER


@inlined
def _is_too_rare(data: SparseFitData, feature: int, n_cells: int, n_rows: int) -> bool:
    """Whether a feature surely varies, but has too few cells to fill a leaf."""
    if not 0 < n_cells < min(data.params.min_samples_leaf, n_rows):
        return False
    columns = data.bins.by_column
    first_code = get(columns.codes, get(data.bins.node_cells.cells, 0))
    return first_code != get(columns.zero_codes, feature)


@inlined
def search_sparse_node(
    criterion: Criterion, data: SparseFitData, scratch: Scratch, node: OpenNode
) -> None:
    """Write a node's best split to `node.split`, whose score is -inf if there is none.

    Each turn of the loop lists more features or searches one. The last turn searches the winner
    again if its cut must be refined. One loop serves all, so that a search is compiled only once.
    """
    draws: Draws = scratch.draws
    rows = node.rows
    split = node.split
    forget_split(split)
    begin_search(criterion, data, scratch, node)
    next_draw = 0
    n_listed = 0
    went_by_row = False
    min_cells = data.params.min_samples_leaf  # A shorter column cannot fill a leaf.
    any_varies = False
    unrefined = NO_FEATURE
    is_last_turn = False
    while not is_last_turn:
        if n_listed:
            n_listed -= 1
            feature = int64(get(draws.features, n_listed))
        elif not any_varies and next_draw > 0 and min_cells > 1:
            min_cells = 1  # But if a short one varies, the node may not draw on.
            next_draw = 0
            went_by_row = False
            continue
        elif not any_varies and next_draw < data.bins.n_features:
            first_draw = next_draw
            next_draw = max(first_draw + 1, data.params.max_features)
            # After a pass by row, the next draw is of a feature that has cells.
            may_go_by_row = not (went_by_row or owns_histogram(data.bins, node.task))
            went_by_row = may_go_by_row and suits_pass_by_row(data.bins, draws, rows, next_draw)
            if went_by_row:
                n_listed, next_draw = list_by_row(data, draws, rows, first_draw, next_draw)
            else:
                n_listed = list_by_draw(
                    data, draws, node.task.key, first_draw, next_draw, min_cells
                )
            continue
        elif split.score > -np.inf and split.feature == unrefined:
            feature = unrefined
            forget_split(split)
            is_last_turn = True
        else:
            break
        n_cells = _KEPT
        if not is_kept(data.bins, node.task, feature):
            n_cells = take_cells(data.bins, draws, rows, feature)
        if n_cells == 0:
            continue
        if _is_too_rare(data, feature, n_cells, rows.n_rows):
            any_varies = True
            continue
        varies, awaits_refining = _search_feature(
            criterion, data, scratch, node, feature, n_cells, is_last_turn
        )
        any_varies |= varies
        unrefined = select(awaits_refining, feature, unrefined)
    check_gain(criterion, data.params, node)
