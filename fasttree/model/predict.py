"""Predictions from fitted trees, a block of rows at a time.

Each row's leaves are added in the order of the trees, so no bit of a result depends on the threads
or on the other rows. Callers check that the table has the columns that the trees were grown on.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fasttree.data.table import Table
from fasttree.device import current_device
from fasttree.model import card
from fasttree.model.walkers import Walker, choose_walker
from fasttree.threads import checkpoint, even_ranges, run_jobs
from fasttree_kernels.records import Trees

_LEAST_BLOCK_ROWS = 4096
_LEAST_BLOCK_LEAVES = 1 << 15  # Work enough that threads seldom wait for the GIL.
_MOST_BLOCK_ROWS = 1 << 16
_MOST_BLOCK_BYTES = 1 << 24
_LEAVES_PER_CALL = 1 << 18
_SHARES_PER_CALL = 1 << 26
_LEAST_LEAVES_PER_THREAD = 4096
_OUT_OF_BAG_TREES = 256  # Their samples are held together, at a bit per row and tree.


def _count_trees(trees: Trees) -> int:
    return len(trees.node_starts) - 1


def _sum_width(n_classes: int) -> int:
    """With up to two classes, as in regression, a leaf is one number."""
    return n_classes if n_classes > 2 else 1


def _blocks(trees: Trees, table: Table, n_classes: int, n_threads: int) -> list[tuple[int, int]]:
    """Row ranges, equally many for each thread, and long enough to repay loading a tree."""
    (n_rows, n_columns), n_trees = table.shape, _count_trees(trees)
    if n_rows == 1:
        return [(0, 1)]
    wanted = max(_LEAST_BLOCK_ROWS, max(4 * len(trees.nodes), _LEAST_BLOCK_LEAVES) // n_trees)
    row_bytes = n_columns * table.float_type.itemsize + 8 * n_classes
    longest = max(1, min(wanted, _MOST_BLOCK_ROWS, _MOST_BLOCK_BYTES // row_bytes))
    n_threads = max(1, min(n_threads, n_rows * n_trees // _LEAST_LEAVES_PER_THREAD))
    return even_ranges(n_rows, -(-n_rows // (longest * n_threads)) * n_threads)


def _leaves_by_batch(
    walker: Walker,
    rows: np.ndarray,
    numbers: range,
    n_classes: int,
    drawn: np.ndarray | None = None,
) -> Iterator[tuple[int, np.ndarray]]:
    """For each batch of the trees `numbers`, its first tree and its leaves (n_trees, n_rows).

    `drawn` (len(numbers), n_bytes) has a bit for each row. Where it is set, the leaf is -1.
    """
    find = walker.prepare(rows)
    size = max(1, min(_LEAVES_PER_CALL, _SHARES_PER_CALL // (n_classes or 1)) // len(rows))
    for done in range(0, len(numbers), size):
        checkpoint()
        if drawn is None:
            leaves = np.empty((min(size, len(numbers) - done), len(rows)), np.int32)
        else:
            bits = np.unpackbits(drawn[done : done + size], axis=1, count=len(rows))
            leaves = np.negative(bits, dtype=np.int32)
        find(numbers[done], leaves, drawn is not None)
        yield numbers[done], leaves


def _sum_scale(trees: Trees, n_classes: int) -> float:
    """A power of two that keeps a sum of the largest targets finite."""
    return 1.0 if n_classes else 0.5 ** (_count_trees(trees) - 1).bit_length()


def _write_means(
    sums: np.ndarray, total: float | np.ndarray, n_classes: int, out: np.ndarray
) -> None:
    """`out` is (n_rows, max(1, n_classes)). `total` is the votes, scaled as the sums are."""
    if n_classes in (1, 2):
        np.subtract(total, sums, out[:, :1])
        out[:, 1:] = sums
        sums = out
    np.divide(sums, total, out)


def _for_each_sum(
    trees: Trees,
    table: Table,
    n_classes: int,
    n_threads: int,
    backend: str,
    use: Callable[[slice, np.ndarray, float], None],
) -> None:
    """Call `use(rows, sums, total)` on each block, with `total` as in `_write_means`."""
    numbers, scale = range(_count_trees(trees)), _sum_scale(trees, n_classes)
    if backend == "cuda":
        for block in card.sums_by_block(trees, table, _sum_width(n_classes), scale, n_threads):
            use(*block, scale * len(numbers))
        return
    walker = choose_walker(trees, table, n_threads, backend)

    def add_up(block: tuple[int, int]) -> None:
        rows = table.rows(*block)
        sums = np.zeros((len(rows), _sum_width(n_classes)))
        for first, leaves in _leaves_by_batch(walker, rows, numbers, n_classes):
            walker.add(first, leaves, n_classes, scale, sums)
        use(slice(*block), sums, scale * len(numbers))

    run_jobs(add_up, _blocks(trees, table, n_classes, n_threads), n_threads)


def _result_module(table: Table, backend: str) -> Any:
    """Results stay on the card if the rows and the work are there."""
    return current_device().xp if table.on_card and backend == "cuda" else np


def predict_values(
    trees: Trees, table: Table, n_classes: int, n_threads: int, backend: str
) -> np.ndarray:
    """The mean over the trees: (n_rows, n_classes) shares, or (n_rows,) if `n_classes` is 0."""
    means = _result_module(table, backend).empty((table.shape[0], n_classes or 1))

    def use(rows: slice, sums: np.ndarray, total: float) -> None:
        _write_means(sums, total, n_classes, means[rows])

    _for_each_sum(trees, table, n_classes, n_threads, backend, use)
    return means if n_classes else means.ravel()


def predict_class_numbers(
    trees: Trees, table: Table, n_classes: int, n_threads: int, backend: str
) -> np.ndarray:
    """(n_rows,) the argmax of `predict_values`, without holding every row's shares."""
    numbers = _result_module(table, backend).empty(table.shape[0], np.intp)

    def use(rows: slice, sums: np.ndarray, total: float) -> None:
        # Dividing can make a tie, which goes to the first class.
        if n_classes > 2:
            np.divide(sums, total, sums).argmax(axis=1, out=numbers[rows])
        else:
            numbers[rows] = (sums / total > (total - sums) / total)[:, 0]

    _for_each_sum(trees, table, n_classes, n_threads, backend, use)
    return numbers


def find_leaves(trees: Trees, table: Table, n_threads: int, backend: str) -> np.ndarray:
    """(n_rows, n_trees) the position of each row's leaf among its tree's nodes."""
    numbers = range(_count_trees(trees))
    positions = np.empty((table.shape[0], len(numbers)), np.intp)
    if backend == "cuda":
        card.write_leaves(trees, table, positions, n_threads)
        return positions
    walker = choose_walker(trees, table, n_threads, backend)

    def find(block: tuple[int, int]) -> None:
        for first, leaves in _leaves_by_batch(walker, table.rows(*block), numbers, 0):
            positions[slice(*block), first : first + len(leaves)] = leaves.T

    run_jobs(find, _blocks(trees, table, 0, n_threads), n_threads)
    return positions


def predict_out_of_bag(
    trees: Trees,
    table: Table,
    n_classes: int,
    row_draws: Callable[[int], np.ndarray],
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each training row's mean over the trees that did not draw it, and how many those are.

    `row_draws(t)` is (n_rows,) tree t's draws. The means are shaped as in `predict_values`, and are
    NaN for a row without votes.
    """
    n_rows, numbers = table.shape[0], range(_count_trees(trees))
    walker, scale = choose_walker(trees, table, n_threads, "cpu"), _sum_scale(trees, n_classes)
    sums, n_votes = np.zeros((n_rows, _sum_width(n_classes))), np.zeros(n_rows, np.intp)
    blocks = _blocks(trees, table, n_classes, n_threads)

    def vote(group: range) -> None:
        drawn = np.empty((len(group), -(-n_rows // 8)), np.uint8)

        def draw(slot: int) -> None:
            drawn[slot] = np.packbits(row_draws(group[slot]) > 0)

        def add_up(block: tuple[int, int]) -> None:
            start, stop = (
                min(-(-end // 8) * 8, n_rows) for end in block
            )  # Whole bytes of `drawn`.
            if start == stop:
                return
            rows, bits = table.rows(start, stop), drawn[:, start // 8 :]
            for first, leaves in _leaves_by_batch(walker, rows, group, n_classes, bits):
                walker.add(first, leaves, n_classes, scale, sums[start:stop])
                n_votes[start:stop] += (leaves >= 0).sum(axis=0, dtype=np.int32)

        run_jobs(draw, range(len(group)), n_threads)
        run_jobs(add_up, blocks, n_threads)

    for first in numbers[::_OUT_OF_BAG_TREES]:
        vote(numbers[first : first + _OUT_OF_BAG_TREES])
    means = np.empty((n_rows, 2)) if n_classes == 2 else sums
    with np.errstate(invalid="ignore"):
        _write_means(sums, scale * n_votes[:, None], n_classes, means)
    return (means if n_classes else means.ravel()), n_votes
