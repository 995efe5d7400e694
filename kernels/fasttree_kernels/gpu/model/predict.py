"""Send rows down trees, with a thread per row. Leaves are added in the order of the trees."""

import numpy as np

from fasttree_kernels.gpu.bitset import is_in_set
from fasttree_kernels.gpu.compiler.language import (
    Array,
    Bundle,
    Record,
    Records,
    block_number,
    block_size,
    quotient,
    record_type,
    shared_like,
    sync_block,
    thread_number,
)
from fasttree_kernels.gpu.compiler.threads import grid_thread
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, LISTED, MISSING_RIGHT

# A `records.NODE` as two words: `fields` is (link << 32) | feature.
NODE_WORDS = record_type(f8="value", i8="fields")


class DeviceTrees(Bundle):
    """Fitted trees on the device."""

    has_categorical: bool
    n_trees: int
    nodes: Records  # NODE_WORDS
    # As in `records.Trees`.
    node_starts: Array
    mixed_classes: Array
    mixed_shares: Array
    mixed_starts: Array
    set_starts: Array
    level_sets: Array


class TraversalJob(Bundle):
    """The rows and trees of one launch."""

    rows: Array  # (n_rows, n_features) float32 or float64
    n_rows: int
    n_features: int
    is_staged: bool  # Each block first copies its rows to shared memory.
    first_tree: int
    stop_tree: int


def _load_row(job: TraversalJob) -> Array:
    """This thread's row, with its features `_stride` apart."""
    first_row = block_number() * block_size()
    rows = job.rows + first_row * job.n_features
    if job.is_staged:
        # Stored feature by feature, so that threads never compete for a bank.
        staged = shared_like(job.rows, 0)
        n_cells = min(block_size(), job.n_rows - first_row) * job.n_features
        for cell in range(thread_number(), n_cells, block_size()):
            row = quotient(cell, job.n_features)
            staged[(cell - row * job.n_features) * block_size() + row] = rows[cell]
        sync_block()
        return staged + thread_number()
    else:
        return rows + thread_number() * job.n_features


def _stride(job: TraversalJob) -> int:
    if job.is_staged:
        return block_size()
    else:
        return 1


def _link(fields: int) -> int:
    return fields >> 32


def _list_entry(words: Array, place: int) -> int:
    return (words[place >> 2] >> (16 * (place & 3))) & 0xFFFF


def _goes_right_by_list(words: Array, level: int) -> bool:
    """The side of a level by a LISTED set."""
    header = _list_entry(words, 0)
    place = 0  # Of the last level that is not above this one, if there is any.
    n_later = header >> 1
    while n_later > 0:
        step = (n_later + 1) >> 1
        place += select(_list_entry(words, place + step) <= level, step, 0)
        n_later -= step
    is_listed = place > 0 and _list_entry(words, place) == level
    return np.int64(is_listed) == header & 1


def _find_leaf(trees: DeviceTrees, job: TraversalJob, tree: int, row: Array) -> int:
    node = trees.node_starts[tree]
    threshold = trees.nodes[node].value
    fields = trees.nodes[node].fields
    while _link(fields) > 0:
        value = np.float64(row[np.int32(fields & FEATURE_MASK) * np.int32(_stride(job))])
        # NaN fails both comparisons.
        goes_right = select(fields & MISSING_RIGHT, not value <= threshold, value > threshold)
        if trees.has_categorical:
            if fields & CATEGORICAL and value == value:
                level_set = trees.level_sets + trees.set_starts[tree] + np.int64(threshold)
                if fields & LISTED:
                    goes_right = _goes_right_by_list(level_set, np.int64(value))
                else:
                    goes_right = is_in_set(level_set, np.int64(value))
        node += _link(fields) + np.int64(goes_right)
        threshold = trees.nodes[node].value
        fields = trees.nodes[node].fields
    return node


def _add_shares(trees: DeviceTrees, tree: int, leaf: Record, scale: float, sums: Array) -> None:
    first = np.int64(leaf.value)
    n_parts = -_link(leaf.fields)
    if n_parts == 0:  # A pure leaf, whose value is its class.
        sums[first] += 1.0
    first += trees.mixed_starts[tree]
    for part in range(first, first + n_parts):
        sums[trees.mixed_classes[part]] += trees.mixed_shares[part] * scale


def add_leaves(
    trees: DeviceTrees, job: TraversalJob, width: int, scale: float, sums: Array
) -> None:
    """Add the job's trees to `sums` (n_rows, width): scaled values, or class shares."""
    row = _load_row(job)
    if grid_thread() >= job.n_rows:
        return
    if width == 1:
        total = sums[grid_thread()]
        for tree in range(job.first_tree, job.stop_tree):
            total += trees.nodes[_find_leaf(trees, job, tree, row)].value * scale
        sums[grid_thread()] = total
    else:
        for tree in range(job.first_tree, job.stop_tree):
            leaf = trees.nodes[_find_leaf(trees, job, tree, row)]
            _add_shares(trees, tree, leaf, scale, sums + grid_thread() * width)


def find_leaves(trees: DeviceTrees, job: TraversalJob, positions: Array) -> None:
    """Write the job's columns of `positions` (n_rows, n_trees): each leaf's place in its tree."""
    row = _load_row(job)
    if grid_thread() < job.n_rows:
        for tree in range(job.first_tree, job.stop_tree):
            position = _find_leaf(trees, job, tree, row) - trees.node_starts[tree]
            positions[grid_thread() * trees.n_trees + tree] = position
