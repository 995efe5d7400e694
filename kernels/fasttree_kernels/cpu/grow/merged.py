"""Merge the rows that have the same codes and the same class, which no split can part.

A *merged row* stands for all of those, with their total weight. Weights are integers, so a tree
gets the same splits and leaves from it. What depends on a count of rows is set afterwards.
"""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import after, get, int64, put
from fasttree_kernels.cpu.grow.node_medians import NodeRanges
from fasttree_kernels.cpu.grow.partition import copy_entries, send_entry
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.records import MISSING_RIGHT

NO_MERGED_ROW = -1


class RowIndex(NamedTuple):
    """A hash table of the merged rows, which are numbered in the order of their first rows.

    Attributes
    ----------
    factors : ndarray of shape (n_features,), dtype uint32
        Random numbers, by which a row's codes are hashed.
    slots : ndarray, dtype int32
        Merged rows, or NO_MERGED_ROW. Its length is a power of two, and it never fills.
    first_rows : ndarray, dtype int32
        By merged row. No more rows than this has room for are merged.
    merged_rows : ndarray of shape (n_rows,), dtype int32
        By row.
    """

    factors: np.ndarray
    slots: np.ndarray
    first_rows: np.ndarray
    merged_rows: np.ndarray


@inlined
def _hash_row(codes: np.ndarray, row: int, label: int, factors: np.ndarray) -> int:
    n_features = len(factors)
    total = 0
    for feature in range(n_features):
        total += int64(get(codes, row * n_features + feature)) * int64(get(factors, feature))
    return int64(formulas.draw(total, formulas.ROW, label) >> np.uint64(32))


@inlined
def _have_same_codes(codes: np.ndarray, row: int, other: int) -> bool:
    n_features = codes.shape[1]
    differ = False
    for feature in range(n_features):
        differ |= get(codes, row * n_features + feature) != get(codes, other * n_features + feature)
    return not differ


@kernel
def index_rows(
    codes: np.ndarray, labels: np.ndarray, start: int, stop: int, n_merged: int, index: RowIndex
) -> int:
    """Enter the rows start:stop in an index that holds `n_merged` merged rows.

    Returns how many it holds then, or NO_MERGED_ROW if it has no room for them.
    """
    factors, slots, first_rows, merged_rows = index
    last_slot = len(slots) - 1
    for row in range(start, stop):
        label = get(labels, row)
        slot = _hash_row(codes, row, int64(label), factors) & last_slot
        while get(slots, slot) != NO_MERGED_ROW:
            other = get(first_rows, get(slots, slot))
            if get(labels, other) == label and _have_same_codes(codes, row, other):
                break
            slot = (slot + 1) & last_slot
        if get(slots, slot) == NO_MERGED_ROW:
            if n_merged == len(first_rows):
                return NO_MERGED_ROW
            put(slots, slot, n_merged)
            put(first_rows, n_merged, row)
            n_merged += 1
        put(merged_rows, row, get(slots, slot))
    return n_merged


@kernel
def fill_merged_entries(
    merged_rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    totals: np.ndarray,
    entries: np.ndarray,
    row_counts: np.ndarray,
) -> int:
    """Write an entry for each merged row that has weight in a tree; return how many.

    Parameters
    ----------
    merged_rows, weights : ndarray of shape (n_rows,)
        As in `RowIndex`, and each row's integer weight or draws.
    labels : ndarray of shape (n_merged,)
    totals : ndarray of shape (n_merged,), dtype int64
        Scratch space, which is 0 before and after.
    entries : ndarray of ROW_ENTRY
        With one to spare.
    row_counts : ndarray of shape (n_merged,), dtype int32
        Receives how many rows of weight each merged row stands for.
    """
    for row in range(len(merged_rows)):
        weight = int64(get(weights, row))
        merged = get(merged_rows, row)
        put(totals, merged, get(totals, merged) + weight + (int64(weight > 0) << 32))
    n_entries = 0
    for merged in range(len(totals)):
        total = get(totals, merged)
        put(totals, merged, 0)
        put(row_counts, merged, total >> 32)
        entry = get(entries, n_entries)
        entry.row = merged
        entry.weight = total & 0xFFFFFFFF
        entry.target = get(labels, merged)
        n_entries += total > 0
    return n_entries


@inlined
def _holds_missing(bins: DenseBins, feature: int, entries: np.ndarray, n_entries: int) -> bool:
    for position in range(n_entries if get(bins.edges.missing, feature) else 0):
        if bins.code_at(get(entries, position).row, feature) == bins.count_bins(feature):
            return True
    return False


@kernel
def partition_small_nodes(
    bins: DenseBins,
    nodes: np.ndarray,
    ranges: NodeRanges,
    max_entries: int,
    entries: np.ndarray,
    spare_entries: np.ndarray,
) -> None:
    """Give each node its own entries in presorted subtrees, which move none. They hold no NaN."""
    bins = bundle(bins)
    links, starts, counts = ranges
    for number in range(len(nodes)):
        n_entries = get(counts, number)
        if get(links, number) <= 0 or n_entries > max_entries:
            continue
        node = get(nodes, number)
        feature = node.feature & ~MISSING_RIGHT
        uppers = after(bins.edges.uppers, get(bins.edges.starts, feature))
        own = after(entries, get(starts, number))
        n_left = 0
        for position in range(n_entries):
            code = bins.code_at(get(own, position).row, feature)
            send_entry(own, position, n_entries, n_left, (own, spare_entries))
            n_left += get(uppers, code) <= node.value
        copy_entries(spare_entries, n_entries - 1, -1, n_entries - n_left, after(own, n_left))


@kernel
def count_rows(
    bins: DenseBins,
    entries: np.ndarray,
    row_counts: np.ndarray,
    ranges: NodeRanges,
    rows_before: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """Make a grown tree's `nodes` count rows in place of merged rows.

    `rows_before` is scratch space of one more than the entries.
    """
    bins = bundle(bins)
    links, starts, counts = ranges
    put(rows_before, 0, 0)
    for position in range(get(counts, 0)):
        n_rows = get(row_counts, get(entries, position).row)
        put(rows_before, position + 1, get(rows_before, position) + n_rows)
    for number in range(len(nodes)):
        node = get(nodes, number)
        start = get(starts, number)
        n_entries = get(counts, number)
        n_rows = get(rows_before, start + n_entries) - get(rows_before, start)
        if node.link <= 0:
            node.feature = n_rows
            continue
        feature = node.feature & ~MISSING_RIGHT
        if not _holds_missing(bins, feature, after(entries, start), n_entries):
            middle = start + get(counts, number + get(links, number))
            n_left = get(rows_before, middle) - get(rows_before, start)
            goes_right = formulas.unseen_missing_goes_right(n_left, n_rows - n_left)
            node.feature = feature + MISSING_RIGHT * goes_right
