"""Carry out a split: send the node's rows to its children, and write the node and their tasks."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.dispatch import only_with
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    count_bits,
    get,
    int64,
    load,
    lowest_bit,
)
from fasttree_kernels.cpu.compiler.structs import copy_record
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.records import Split, Task
from fasttree_kernels.cpu.node.rows import NodeRows, copy_two_entries, load_entry, store_entry
from fasttree_kernels.cpu.node.state import Scratch
from fasttree_kernels.cpu.node.vectors import first_bits
from fasttree_kernels.cpu.split.level_sides import write_set
from fasttree_kernels.cpu.split.window import GATHERED_ROWS, WORD_ROWS
from fasttree_kernels.primitives import select
from fasttree_kernels.records import MISSING_RIGHT

TreeNode = Any  # A record of `records.NODE`.
Sides = tuple[np.ndarray, np.ndarray]
LeftCodes = tuple[int, int]  # All up to the first go left, and the second, which may be NaN's.


@inlined
def has_bit(words: np.ndarray, number: int) -> int:
    return (get(words, number >> 6) >> (number & 63)) & 1


@inlined
def left_codes_of(bins: DenseBins, split: Split) -> LeftCodes:
    missing_code = bins.count_bins(split.feature)
    return split.cut, select(split.missing_goes_left, missing_code, split.cut)


@inlined
def goes_left(code: Any, left_codes: LeftCodes) -> Any:
    """The side of a code, or of a vector of codes, unless an ordered split parts its bin."""
    return (code <= left_codes[0]) | (code == left_codes[1])


@inlined
def send_entry(entries: np.ndarray, position: int, n_rows: int, n_left: int, sides: Sides) -> None:
    """Write an entry to both sides, of which one keeps it. A branch would often be mispredicted."""
    entry = load_entry(entries, position)
    store_entry(sides[0], n_left, entry)
    # That is n_rows - 1 - n_right, in a form that needs only one counter.
    store_entry(after(sides[1], n_rows - 1 - position), n_left, entry)


@inlined
def partition_rows(
    bins: DenseBins,
    split: Split,
    level_sides: np.ndarray | None,
    entries: np.ndarray,
    n_rows: int,
    sides: Sides,
) -> int:
    """Send some row entries to the sides of a split, and return how many go left.

    Of the two arrays `sides`, the first gets the left entries from its front on, and the second
    gets the right entries backwards from place `n_rows`. The first may be `entries` or the second.
    """
    view = bundle(bins.choose_view(n_rows, 1))
    feature = split.feature
    is_categorical = split.is_categorical
    left_codes = left_codes_of(bins, split)
    column = bundle(bins.values_of(feature))
    parted_code = split.cut if split.is_within_bin and not is_categorical else -1
    n_left = 0
    for position in range(n_rows):
        code = view.code_of(feature, entries, position)
        goes_right = 1 - int64(goes_left(code, left_codes))
        if code == parted_code:
            goes_right = int64(column.value_of(int64(get(entries, position).row)) > split.threshold)
        if level_sides is not None and is_categorical:
            goes_right = 1 - has_bit(level_sides, code)
        send_entry(entries, position, n_rows, n_left, sides)
        n_left += 1 - goes_right
    return n_left


@inlined
def _find_lefts(
    bins: DenseBins,
    split: Split,
    level_sides: np.ndarray | None,
    codes: np.ndarray,
    entries: np.ndarray,
    all_rows: int,
) -> int:
    """Which of up to WORD_ROWS entries go left, given their codes. Both sets are words of bits."""
    if level_sides is not None and split.is_categorical:
        lefts = 0
        for position in range(count_bits(all_rows)):
            lefts |= has_bit(level_sides, int64(get(codes, position))) << position
        return lefts
    vector = load(codes, 0, WORD_ROWS)
    lefts = bit_mask(goes_left(vector, left_codes_of(bins, split))) & all_rows
    if split.is_within_bin:
        column = bundle(bins.values_of(split.feature))
        parted = bit_mask(vector == split.cut) & all_rows
        while parted:
            position = lowest_bit(parted)
            parted &= parted - 1
            value = column.value_of(int64(get(entries, position).row))
            lefts ^= int64(value > split.threshold) << position
    return lefts


@inlined
def _append_entries(source: np.ndarray, rows: int, target: np.ndarray, length: int) -> int:
    """Append a set of the source's first entries to the target; return its new length."""
    while rows:
        store_entry(target, length, load_entry(source, lowest_bit(rows)))
        rows &= rows - 1
        length += 1
    return length


@inlined
def partition_node(
    bins: DenseBins, scratch: Scratch, rows: NodeRows, spare_entries: np.ndarray
) -> int:
    """Put a node's left entries before its right ones, each in order. Return how many go left.

    Stores limit the speed. So the sides are found first, and each entry is written only to its own.
    """
    split = scratch.split
    window = scratch.window
    view = bundle(bins.choose_view(rows.n_rows, scratch.search.n_read))
    is_coded = window.state.coded_feature == split.feature
    n_left = n_right = 0
    for first in range(0, rows.n_rows, GATHERED_ROWS):
        n_rows = min(GATHERED_ROWS, rows.n_rows - first)
        codes = after(window.codes, select(is_coded, first, 0))
        if not is_coded:
            view.gather_rows(split.feature, after(rows.entries, first), n_rows, codes)
        for start in range(0, n_rows, WORD_ROWS):
            entries = after(rows.entries, first + start)
            all_rows = first_bits(min(WORD_ROWS, n_rows - start))
            lefts = _find_lefts(
                bins, split, scratch.level_sides, after(codes, start), entries, all_rows
            )
            n_right = _append_entries(entries, all_rows ^ lefts, spare_entries, n_right)
            n_left = _append_entries(entries, lefts, rows.entries, n_left)
    rights = after(rows.entries, n_left)
    for position in range(0, n_right - 1, 2):
        copy_two_entries(spare_entries, position, rights)
    if n_right:  # An odd one is left, or else the last is copied again.
        store_entry(rights, n_right - 1, load_entry(spare_entries, n_right - 1))
    return n_left


@inlined
def copy_entries(
    source: np.ndarray, first: int, step: int, n_rows: int, target: np.ndarray
) -> None:
    """Copy the source's entries first, first + step, ... to the front of `target`."""
    for position in range(n_rows):
        store_entry(target, position, load_entry(source, first + position * step))


@inlined
def make_children(
    task: Task, split: Split, n_left: int, first_child: int, left: Task, right: Task
) -> None:
    """Write the tasks of a node's children, which inherit its scales."""
    copy_record(task, left)
    copy_record(task, right)
    left.stop = right.start = task.start + n_left
    left.depth = right.depth = task.depth + 1
    left.has_histogram = right.has_histogram = False
    left.node = first_child
    right.node = first_child + 1
    left.weight = split.left_weight
    right.weight = task.weight - split.left_weight
    left.key = formulas.child_key(task.key, 0)
    right.key = formulas.child_key(task.key, 1)
    if split.direction > 0:
        left.upper = right.lower = split.middle
    elif split.direction < 0:
        left.lower = right.upper = split.middle


@inlined
def write_split(task: Task, split: Split, left: Task, node: TreeNode) -> bool:
    """Write a split to its node, as an ordered one. Return whether unseen values go right.

    Unseen values are NaN and the levels that the node does not hold.
    """
    unseen_go_right = formulas.unseen_missing_goes_right(
        left.stop - left.start, task.stop - left.stop
    )
    missing_goes_right = not split.missing_goes_left if split.has_missing else unseen_go_right
    node.value = split.threshold
    node.feature = split.feature + (MISSING_RIGHT if missing_goes_right else 0)
    node.link = left.node - task.node
    return unseen_go_right


@inlined
def _write_no_level_set(
    bins: DenseBins,
    split: Split,
    level_sides: None,
    unseen_go_right: bool,
    node: TreeNode,
    words: np.ndarray,
) -> int:
    return 0


@only_with("level_sides", otherwise=_write_no_level_set)
@inlined
def write_level_set(
    bins: DenseBins,
    split: Split,
    level_sides: np.ndarray,
    unseen_go_right: bool,
    node: TreeNode,
    words: np.ndarray,
) -> int:
    """After `write_split`, write a categorical split's level set to `words`; return its length.

    The caller sets the node's `value` to where those words are.
    """
    n_bins = bins.count_bins(split.feature)
    n_words, flags = write_set(level_sides, n_bins, unseen_go_right, words)
    node.feature = split.feature + flags
    return n_words
