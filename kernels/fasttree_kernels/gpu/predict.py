"""Send rows down trees, a thread per row. Leaves are added in the order of the trees."""

import numpy as np

from fasttree_kernels.gpu.categorical import is_in_set
from fasttree_kernels.gpu.compiler.language import (
    block_number,
    block_size,
    quotient,
    record_type,
    shared_like,
    sync_block,
    thread_number,
)
from fasttree_kernels.gpu.compiler.threads import grid_thread
from fasttree_kernels.gpu.state import Array, Fit, Record
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, MISSING_RIGHT

Model = Fit
Walk = Fit

# A NODE as two words: `fields` is (link << 32) | feature.
NODE_WORDS = record_type(f8="value", i8="fields")


def _own_row(walk: Walk) -> Array:
    """The thread's row, with its features `_stride` apart."""
    first_row = block_number() * block_size()
    rows = walk.rows + first_row * walk.n_features
    if walk.is_staged:
        # Feature by feature in shared memory, where threads never compete for a bank.
        staged = shared_like(walk.rows, 0)
        n_cells = min(block_size(), walk.n_rows - first_row) * walk.n_features
        for cell in range(thread_number(), n_cells, block_size()):
            row = quotient(cell, walk.n_features)
            staged[(cell - row * walk.n_features) * block_size() + row] = rows[cell]
        sync_block()
        return staged + thread_number()
    else:
        return rows + thread_number() * walk.n_features


def _stride(walk: Walk) -> int:
    if walk.is_staged:
        return block_size()
    else:
        return 1


def _find_leaf(model: Model, walk: Walk, tree: int, row: Array) -> int:
    at = model.node_starts[tree]
    threshold = model.nodes[at].value
    fields = model.nodes[at].fields
    while fields >> 32 > 0:
        value = np.float64(row[np.int32(fields & FEATURE_MASK) * np.int32(_stride(walk))])
        goes_right = select(fields & MISSING_RIGHT, not value <= threshold, value > threshold)
        if model.has_levels:
            if fields & CATEGORICAL and value == value:
                words = model.level_sets + model.set_starts[tree] + np.int64(threshold)
                goes_right = is_in_set(words, np.int64(value))
        at += (fields >> 32) + np.int64(goes_right)
        threshold = model.nodes[at].value
        fields = model.nodes[at].fields
    return at


def _add_shares(model: Model, tree: int, leaf: Record, scale: float, sums: Array) -> None:
    first = np.int64(leaf.value)
    n_entries = -(leaf.fields >> 32)
    if n_entries == 0:
        sums[first] += 1.0
    first += model.mixed_starts[tree]
    for entry in range(first, first + n_entries):
        sums[model.mixed_classes[entry]] += model.mixed_shares[entry] * scale


def add_leaves(model: Model, walk: Walk, width: int, scale: float, sums: Array) -> None:
    """Add the walk's trees to `sums` (n_rows, width): scaled values, or class shares."""
    row = _own_row(walk)
    if grid_thread() >= walk.n_rows:
        return
    if width == 1:
        total = sums[grid_thread()]
        for tree in range(walk.first_tree, walk.stop_tree):
            total += model.nodes[_find_leaf(model, walk, tree, row)].value * scale
        sums[grid_thread()] = total
    else:
        for tree in range(walk.first_tree, walk.stop_tree):
            leaf = model.nodes[_find_leaf(model, walk, tree, row)]
            _add_shares(model, tree, leaf, scale, sums + grid_thread() * width)


def find_leaves(model: Model, walk: Walk, positions: Array) -> None:
    """Write the walk's columns of `positions` (n_rows, n_trees)."""
    row = _own_row(walk)
    if grid_thread() < walk.n_rows:
        for tree in range(walk.first_tree, walk.stop_tree):
            position = _find_leaf(model, walk, tree, row) - model.node_starts[tree]
            positions[grid_thread() * model.n_trees + tree] = position
