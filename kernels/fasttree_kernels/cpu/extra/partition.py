"""Send a node's rows to its children, by the sides that the search has noted."""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    count_bits,
    get,
    int64,
    load,
    look_up,
    shuffle,
    store,
)
from fasttree_kernels.cpu.compiler.structs import as_words
from fasttree_kernels.cpu.grow.partition import copy_entries, send_entry
from fasttree_kernels.cpu.node.rows import NodeRows

_MIN_VECTOR_ROWS = 16
_LOW_BITS = 0x01010101  # Of four bytes. Times the next, they come together in the fourth.
_GATHERING_FACTOR = 0x01020408


def _list_orders() -> np.ndarray:
    """The words of four entries: those that go left, and then the rest backwards.

    It is flat (16, 8), by a bit for each entry that goes left.
    """
    rows = np.arange(4)
    goes_left = (np.arange(16)[:, None] >> rows) & 1
    orders = np.where(goes_left, rows, 8 - rows).argsort()
    return (2 * orders[..., None] + [0, 1]).reshape(-1)


_ORDERS = _list_orders()


@inlined
def partition_by_lane(
    rows: NodeRows, sides: np.ndarray, lane: int, spare_entries: np.ndarray, has_avx512: bool
) -> int:
    """Partition a node by one lane of its `Lanes.sides`, and return how many rows go left.

    The right entries wait in `spare_entries`, backwards, as in `partition_rows`.
    """
    entries = rows.entries
    n_rows = rows.n_rows
    words = as_words(entries)
    spare_words = as_words(spare_entries)
    is_large = n_rows >= _MIN_VECTOR_ROWS
    n_by_four = n_rows & -4 if is_large and has_avx512 else 0
    n_left = 0
    for start in range(0, n_by_four, 4):
        left_bits = (int64(get(sides, start >> 2)) >> lane) & _LOW_BITS
        order = load(_ORDERS, 8 * ((left_bits * _GATHERING_FACTOR >> 24) & 15), 8)
        four = look_up(load(words, 2 * start, 8), order)
        store(words, 2 * n_left, four)
        store(spare_words, 2 * (n_rows - 4 - start + n_left), four)
        n_left += count_bits(left_bits)
    for position in range(n_by_four, n_rows):
        goes_left = (int64(get(sides, position >> 2)) >> (8 * (position & 3) + lane)) & 1
        send_entry(entries, position, n_rows, n_left, (entries, spare_entries))
        n_left += goes_left

    n_right = n_rows - n_left
    n_by_four = n_right & -4 if is_large else 0
    for start in range(0, n_by_four, 4):
        four = load(spare_words, 2 * (n_rows - 4 - start), 8)
        store(words, 2 * (n_left + start), shuffle(four, four, (6, 7, 4, 5, 2, 3, 0, 1)))
    rest = after(entries, n_left + n_by_four)
    copy_entries(spare_entries, n_rows - 1 - n_by_four, -1, n_right - n_by_four, rest)
    return n_left
