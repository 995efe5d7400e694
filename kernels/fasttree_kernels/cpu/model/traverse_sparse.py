"""Send sparse rows down `Chains`, a tile of rows at a time.

A set of a tile's rows is a vector with a bit for each. The tile is first sorted by column: each
column that it stores gets a slot, which has the set of those rows and their values. All rows on a
chain then pass a split with one AND, and only those that store its column are looked at.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    count_bits,
    get,
    load,
    lowest_bit,
    prefetch,
    put,
    splat,
    store,
)
from fasttree_kernels.cpu.model.chains import Chains, first_split, look_up_feature, side_of_value
from fasttree_kernels.cpu.model.cursors import STEPS_PER_CALL
from fasttree_kernels.cpu.model.lookups import record_at
from fasttree_kernels.primitives import select
from fasttree_kernels.records import CATEGORICAL

Array = np.ndarray
RowSet = Any  # A vector of SET_WORDS int64.

SET_WORDS = 8
TILE_ROWS = 64 * SET_WORDS
REPEATED = -1
_ALL_WORDS = (1 << SET_WORDS) - 1
# The chains that wait hold distinct rows, so this ring never fills.
QUEUE_LENGTH = TILE_ROWS

# A stored value in a column that the trees use. `column` is later replaced by its slot.
CELL = np.dtype([("value", "f8"), ("column", "i4"), ("row", "i4")])
SLOT = np.dtype([("lowest", "f8"), ("column", "i8")])  # A NaN makes `lowest` -inf.


class SparseScratch(NamedTuple):
    """Room for a tile of up to `n_cells` stored values. Slot 0 is for columns that it lacks.

    Attributes
    ----------
    slot_numbers : ndarray of shape (n_columns,), dtype int32
        Zeros between tiles.
    cells : ndarray of shape (n_cells + 1,), dtype CELL
    slots : ndarray of shape (n_slots,), dtype SLOT
        `n_slots` is min(n_cells, n_columns) + 2.
    row_sets : ndarray of shape (n_slots * SET_WORDS,), dtype int64
    value_starts : ndarray of shape (n_slots * SET_WORDS,), dtype int64
        Where the values of each word of `row_sets` begin.
    values : ndarray of shape (n_cells,), dtype float64
    queued_sets : ndarray of shape (QUEUE_LENGTH * SET_WORDS,), dtype int64
        The rows that wait for a chain.
    queued_chains : ndarray of shape (QUEUE_LENGTH * 2,), dtype int64
        That chain's number and first entry.
    """

    slot_numbers: Array
    cells: Array
    slots: Array
    row_sets: Array
    value_starts: Array
    values: Array
    queued_sets: Array
    queued_chains: Array


@inlined
def _filled_words(rows: RowSet) -> int:
    """A bit for each word of a set that holds a row."""
    return bit_mask(rows == 0) ^ _ALL_WORDS


@inlined
def _list_cells(
    used: Array, row_starts: Array, features: Array, values: Array, n_rows: int, cells: Array
) -> int:
    """List the first rows' values in the used columns. Returns their number."""
    n_cells = 0
    for row in range(n_rows):
        for entry in range(get(row_starts, row), get(row_starts, row + 1)):
            is_used, column = look_up_feature(used, get(features, entry))
            cell = record_at(cells, n_cells)  # To save a branch, it is written in any case.
            cell.value = get(values, entry)
            cell.column = column
            cell.row = row
            n_cells += is_used
    return n_cells


@inlined
def _fill_slots(scratch: SparseScratch, n_cells: int) -> tuple[int, bool]:
    """Add each cell's row to its slot. Returns the number of slots, and whether a cell repeats."""
    row_sets = scratch.row_sets
    store(row_sets, 0, splat(0, SET_WORDS))
    n_slots = 1
    repeats = 0
    for number in range(n_cells):
        cell = record_at(scratch.cells, number)
        # To save a branch, the next slot is always made ready.
        store(row_sets, n_slots * SET_WORDS, splat(0, SET_WORDS))
        record_at(scratch.slots, n_slots).lowest = np.inf
        record_at(scratch.slots, n_slots).column = cell.column
        known = np.int64(get(scratch.slot_numbers, cell.column))
        slot_number = select(known == 0, n_slots, known)
        n_slots += known == 0
        put(scratch.slot_numbers, cell.column, slot_number)
        cell.column = slot_number

        word = slot_number * SET_WORDS + (cell.row >> 6)
        bit = 1 << (cell.row & 63)
        repeats |= get(row_sets, word) & bit
        put(row_sets, word, get(row_sets, word) | bit)
        slot = record_at(scratch.slots, slot_number)
        x = select(cell.value == cell.value, cell.value, -np.inf)
        slot.lowest = select(x < slot.lowest, x, slot.lowest)
    return n_slots, repeats != 0


@inlined
def _value_place(scratch: SparseScratch, word: int, bit: int) -> int:
    """Where the value lies that belongs to one bit of a word of `row_sets`."""
    return get(scratch.value_starts, word) + count_bits(get(scratch.row_sets, word) & (bit - 1))


@inlined
def _place_values(scratch: SparseScratch, n_cells: int, n_slots: int) -> None:
    n_values = 0
    for word in range(n_slots * SET_WORDS):
        put(scratch.value_starts, word, n_values)
        n_values += count_bits(get(scratch.row_sets, word))
    for number in range(n_cells):
        cell = record_at(scratch.cells, number)
        word = cell.column * SET_WORDS + (cell.row >> 6)
        put(scratch.values, _value_place(scratch, word, 1 << (cell.row & 63)), cell.value)


@inlined
def _queue_root(scratch: SparseScratch, leaves: Array, n_rows: int, skip_negative: bool) -> None:
    """Let the rows that need a leaf wait for chain 0."""
    put(scratch.queued_chains, 0, 0)
    put(scratch.queued_chains, 1, 0)
    for word in range(SET_WORDS):
        n_bits = min(max(n_rows - 64 * word, 0), 64)
        bits = select(n_bits == 64, -1, (1 << (n_bits & 63)) - 1)
        if skip_negative:
            for bit in range(n_bits):
                bits ^= np.int64(get(leaves, 64 * word + bit) < 0) << bit
        put(scratch.queued_sets, word, bits)


@inlined
def _keep_leaving_rows(
    chains: Chains,
    tree: int,
    split: Any,
    scratch: SparseScratch,
    slot_number: int,
    set_start: int,
    words: int,
) -> int:
    """Of the queued set at `set_start`, keep the rows whose values go the other way than 0.

    Returns the number of values that were read.
    """
    n_values = 0
    while words:
        word = lowest_bit(words)
        words &= words - 1
        bits = get(scratch.queued_sets, set_start + word)
        n_values += count_bits(bits)
        leaving = 0
        while bits:
            bit = bits & -bits
            bits ^= bit
            x = get(scratch.values, _value_place(scratch, slot_number * SET_WORDS + word, bit))
            leaving |= bit & -(side_of_value(chains, tree, split, x) ^ (split.feature & 1))
        put(scratch.queued_sets, set_start + word, leaving)
    return n_values


@inlined
def _write_leaf(scratch: SparseScratch, set_start: int, leaf: int, leaves: Array) -> None:
    words = _filled_words(load(scratch.queued_sets, set_start, SET_WORDS))
    while words:
        word = lowest_bit(words)
        words &= words - 1
        bits = get(scratch.queued_sets, set_start + word)
        while bits:
            put(leaves, 64 * word + lowest_bit(bits), leaf)
            bits &= bits - 1


@inlined
def _descend(chains: Chains, tree: int, scratch: SparseScratch, leaves: Array) -> int:
    """Take the rows that wait for chain 0 to their leaves. Returns the number of steps."""
    entries = after(chains.entries, get(chains.node_starts, tree))
    exits = after(chains.exits, first_split(chains, tree))
    queued_sets = scratch.queued_sets
    n_steps = 0
    head = 0
    tail = 1
    while head < tail:
        place = head & (QUEUE_LENGTH - 1)
        head += 1
        rows = load(queued_sets, place * SET_WORDS, SET_WORDS)
        chain = get(scratch.queued_chains, 2 * place)
        entry = get(scratch.queued_chains, 2 * place + 1)
        n_steps -= entry
        while get(entries, entry) >= 0:
            slot_number = np.int64(get(scratch.slot_numbers, get(entries, entry)))
            leaving = rows & load(scratch.row_sets, slot_number * SET_WORDS, SET_WORDS)
            words = _filled_words(leaving)
            if words:
                split = record_at(exits, entry - chain)
                place = tail & (QUEUE_LENGTH - 1)
                store(queued_sets, place * SET_WORDS, leaving)
                # With counts and indicators, every stored value usually takes the exit.
                is_above = record_at(scratch.slots, slot_number).lowest > split.value
                if not (is_above & (split.feature & (CATEGORICAL | 1) == 0)):
                    set_start = place * SET_WORDS
                    n_steps += _keep_leaving_rows(
                        chains, tree, split, scratch, slot_number, set_start, words
                    )
                    leaving = load(queued_sets, set_start, SET_WORDS)
                exit_chain = entry - chain + 1
                put(scratch.queued_chains, 2 * place, exit_chain)
                put(scratch.queued_chains, 2 * place + 1, split.link)
                prefetch(entries, split.link)
                prefetch(exits, split.link - exit_chain)
                tail += _filled_words(leaving) != 0
                rows = rows - leaving
                if not _filled_words(rows):
                    break
            entry += 1
        n_steps += entry + 1
        if _filled_words(rows):
            set_start = (tail & (QUEUE_LENGTH - 1)) * SET_WORDS
            store(queued_sets, set_start, rows)
            _write_leaf(scratch, set_start, ~get(entries, entry), leaves)
    return n_steps


@kernel
def traverse_sparse(
    chains: Chains,
    first_tree: int,
    row_starts: Array,
    features: Array,
    values: Array,
    leaves: Array,
    n_rows: int,
    skip_negative: bool,
    scratch: SparseScratch,
    n_done: int,
) -> int:
    """Find the leaves of CSR rows, in the trees from `first_tree` on.

    A row's features may come in any order. `leaves` is as in `cursors`, but flattened.
    `n_done` counts the pairs of a tile and a tree that earlier calls have finished.

    Returns
    -------
    int
        The `n_done` to go on from, or 0 at the end. REPEATED if a row stores a used feature twice,
        after which `scratch` is of no use.
    """
    n_trees = len(leaves) // n_rows
    n_steps = 0
    for tile in range(n_done // n_trees, (n_rows + TILE_ROWS - 1) // TILE_ROWS):
        start = tile * TILE_ROWS
        n_tile_rows = min(TILE_ROWS, n_rows - start)
        starts = after(row_starts, start)
        n_cells = _list_cells(chains.used, starts, features, values, n_tile_rows, scratch.cells)
        n_slots, has_repeats = _fill_slots(scratch, n_cells)
        if has_repeats:
            return REPEATED
        _place_values(scratch, n_cells, n_slots)
        while n_done < (tile + 1) * n_trees and n_steps <= STEPS_PER_CALL:
            tree = n_done - tile * n_trees
            tile_leaves = after(leaves, tree * n_rows + start)
            _queue_root(scratch, tile_leaves, n_tile_rows, skip_negative)
            n_steps += _descend(chains, first_tree + tree, scratch, tile_leaves)
            n_done += 1
        for slot_number in range(1, n_slots):
            put(scratch.slot_numbers, record_at(scratch.slots, slot_number).column, 0)
        if n_done < (tile + 1) * n_trees:
            return n_done
    return 0
