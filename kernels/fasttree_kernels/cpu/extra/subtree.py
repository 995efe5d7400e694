"""Grow subtrees of extra trees, depth first on one thread."""

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined, kernel, wide_kernel
from fasttree_kernels.cpu.compiler.simd import after, get, int64, keep_loops_rolled, load, store, shuffle, count_bits
from fasttree_kernels.cpu.compiler.tmp import look_up, has_avx512
from fasttree_kernels.cpu.compiler.structs import as_words
from fasttree_kernels.cpu.extra.groups import N_LANES
from fasttree_kernels.cpu.extra.search import Lanes, search_lanes
from fasttree_kernels.cpu.grow.leaves import write_leaf
from fasttree_kernels.cpu.grow.partition import _send_entry, copy_entries
from fasttree_kernels.cpu.grow.stack import push_children, take_task
from fasttree_kernels.cpu.node.feature_sampling import revive_features
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.quantiser import open_node
from fasttree_kernels.cpu.node.rows import NodeRows, rows_of
from fasttree_kernels.cpu.node.state import STACK_SIZE, FitData, Scratch, Subtrees, TreeOutput
from fasttree_kernels.cpu.split.scan import describe_node

_CELLS_PER_CALL = 50_000_000  # Some tens of milliseconds, after which Python can see Ctrl-C.


def _list_orders() -> np.ndarray:
    """By a bit for each of four entries that goes left: the words of those, then the rest reversed."""
    orders = [
        [row for row in range(4) if left >> row & 1] + [row for row in (3, 2, 1, 0) if ~left >> row & 1]
        for left in range(16)
    ]
    return (2 * np.array(orders)[..., None] + [0, 1]).reshape(-1)


_ORDERS = _list_orders()


@inlined
def _partition(
    rows: NodeRows, words: np.ndarray, number: int, spare_entries: np.ndarray, has_permute: bool
) -> int:
    """Send a node's rows to the sides of a cut in one lane, and return how many go left."""
    n_rows = rows.n_rows
    entry_words = as_words(rows.entries)
    spare_words = as_words(spare_entries)
    n_by_four = n_rows & -4 if has_permute and n_rows >= 16 else 0
    n_left = 0
    for start in range(0, n_by_four, 4):
        bits = (int64(get(words, start >> 2)) >> number) & 0x01010101
        left = (bits * 0x01020408 >> 24) & 15
        four = look_up(load(entry_words, 2 * start, 8), load(_ORDERS, 8 * left, 8))
        store(entry_words, 2 * n_left, four)
        store(spare_words, 2 * (n_rows - 4 - start + n_left), four)
        n_left += count_bits(bits)
    sides = rows.entries, spare_entries
    for position in range(n_by_four, n_rows):
        goes_left = (int64(get(words, position >> 2)) >> (8 * (position & 3) + number)) & 1
        _send_entry(rows.entries, position, n_rows, n_left, sides)
        n_left += goes_left
    n_right = n_rows - n_left
    n_by_four = n_right & -4 if n_rows >= 16 else 0
    for start in range(0, n_by_four, 4):
        four = load(spare_words, 2 * (n_rows - 4 - start), 8)
        store(entry_words, 2 * (n_left + start), shuffle(four, four, (6, 7, 4, 5, 2, 3, 0, 1)))
    rest = after(rows.entries, n_left + n_by_four)
    copy_entries(spare_entries, n_rows - 1 - n_by_four, -1, n_right - n_by_four, rest)
    return n_left


@wide_kernel
def grow_extra_subtrees(
    criterion: Criterion,
    data: FitData,
    scratch: Scratch,
    lanes: Lanes,
    subtrees: Subtrees,
    output: TreeOutput,
) -> bool:
    """`grow_subtrees` for random thresholds, one output, and no `data.features`."""
    #keep
    criterion = bundle(criterion)
    data = bundle(data)
    scratch = bundle(scratch)
    lanes = bundle(lanes)
    subtrees = bundle(subtrees)
    output = bundle(output)
    task = get(subtrees.stack, STACK_SIZE)
    split = scratch.split
    n_cells = 0
    while n_cells < _CELLS_PER_CALL:
        if not take_task(subtrees, output, task):
            return True
        rows = bundle(rows_of(subtrees.entries, task))
        revive_features(scratch.sampler, task.n_dead)
        if open_node(data, rows):
            n_planes = criterion.layout.list_planes(data.targets, scratch, rows)
            n_cells += (rows.n_rows + n_planes + 32) * (data.params.max_features + 8)
            node = bundle(describe_node(data, scratch, rows, n_planes, scratch.batch.histogram))
            place, number = search_lanes(criterion, data, scratch, lanes, node)
            if split.score > -np.inf and not split.is_weak:
                row_sides = after(lanes.sides, place)
                n_left = _partition(rows, row_sides, number, subtrees.spare_entries, has_avx512())
                push_children(data.bins, scratch, subtrees, task, n_left, output)
                continue
        write_leaf(criterion, data.targets, scratch, rows, output)
    return False
