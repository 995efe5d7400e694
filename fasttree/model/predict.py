"""Predictions from fitted trees, a block of rows at a time.

Each row's leaves are added in the order of the trees, so no bit of a result depends on the threads
or on the other rows. Callers check that the table has the columns that the trees were grown on.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fasttree.data.table import Table
from fasttree.device import array_module, current_device
from fasttree.model import device_predict as card
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import count_trees
from fasttree.model.traversal import StoredWalker, Walker, choose_walker
from fasttree.model.two_classes import round_ties_to_half, second_wins
from fasttree.threads import checkpoint, even_ranges, run_jobs
from fasttree_kernels.records import Trees

_LEAST_BLOCK_ROWS = 4096
_LEAST_BLOCK_LEAVES = 1 << 15  # Work enough that threads seldom wait for the GIL.
_MOST_BLOCK_ROWS = 1 << 16
_MOST_BLOCK_BYTES = 1 << 24
_CACHED_NODES = 1 << 15
_CACHED_BLOCK_BYTES = 3 << 19
_LEAVES_PER_CALL = 1 << 18
_SHARES_PER_CALL = 1 << 26
_LEAST_LEAVES_PER_THREAD = 4096
_OUT_OF_BAG_TREES = 256  # Their samples are held together, at a bit per row and tree.


def _shaped(means: np.ndarray, output_spec: OutputSpec) -> np.ndarray:
    return means.ravel() if output_spec.class_counts == (0,) else means


def _blocks(trees: Trees, table: Table, width: int, n_threads: int) -> list[tuple[int, int]]:
    """Row ranges, equally many for each thread, and long enough to repay loading a tree."""
    n_rows, n_columns = table.shape
    n_trees = count_trees(trees)
    row_bytes = n_columns * table.float_type.itemsize + 8 * width
    wanted = max(4 * len(trees.nodes), _LEAST_BLOCK_LEAVES) // n_trees
    if len(trees.nodes) <= _CACHED_NODES:  # Then copying the rows is most of the work.
        wanted = min(wanted, _CACHED_BLOCK_BYTES // row_bytes)
    wanted = max(_LEAST_BLOCK_ROWS, wanted)
    longest = max(1, min(wanted, _MOST_BLOCK_ROWS, _MOST_BLOCK_BYTES // row_bytes))
    n_threads = max(1, min(n_threads, n_rows * n_trees // _LEAST_LEAVES_PER_THREAD))
    return even_ranges(n_rows, -(-n_rows // (longest * n_threads)) * n_threads)


def _leaves_by_batch(
    walker: Walker,
    rows: np.ndarray,
    numbers: range,
    width: int,
    drawn: np.ndarray | None = None,
) -> Iterator[tuple[int, np.ndarray]]:
    """For each batch of the trees `numbers`, its first tree and its leaves (n_trees, n_rows).

    `drawn` (len(numbers), n_bytes) has a bit for each row. Where it is set, the leaf is -1.
    """
    find = walker.prepare(rows)
    size = max(1, min(_LEAVES_PER_CALL, _SHARES_PER_CALL // width) // len(rows))
    for done in range(0, len(numbers), size):
        if done:
            checkpoint()
        if drawn is None:
            leaves = np.empty((min(size, len(numbers) - done), len(rows)), np.int32)
        else:
            bits = np.unpackbits(drawn[done : done + size], axis=1, count=len(rows))
            leaves = np.negative(bits, dtype=np.int32)
        find(numbers[done], leaves, drawn is not None)
        yield numbers[done], leaves


def _sum_scale(trees: Trees, output_spec: OutputSpec) -> float:
    """A power of two that keeps a sum of the largest targets finite."""
    return 1.0 if output_spec.n_classes else 0.5 ** (count_trees(trees) - 1).bit_length()


def _write_means(
    sums: np.ndarray, total: float | np.ndarray, output_spec: OutputSpec, out: np.ndarray
) -> None:
    """`out` is (n_rows, head.width). `total` is the votes, scaled as the sums are."""
    if output_spec.is_scalar and output_spec.n_classes:
        sums = round_ties_to_half(sums, total)
        np.subtract(total, sums, out[:, :1])
        out[:, 1:] = sums
        sums = out
    np.divide(sums, total, out)


def _for_each_sum(
    trees: Trees,
    table: Table,
    output_spec: OutputSpec,
    n_threads: int,
    backend: str,
    use: Callable[[slice, np.ndarray, float], None],
) -> None:
    """Call `use(rows, sums, total)` on each block, with `total` as in `_write_means`."""
    if backend == "cpu" and table.shape[0] == 1:
        use(slice(0, 1), *_sum_one_row(trees, table, output_spec))
        return
    numbers = range(count_trees(trees))
    scale = _sum_scale(trees, output_spec)
    width = output_spec.n_sums
    if backend == "cuda":
        for block in card.sums_by_block(trees, table, width, scale, n_threads):
            use(*block, scale * len(numbers))
        return
    walker = choose_walker(trees, table, n_threads, backend)

    def add_up(block: tuple[int, int]) -> None:
        rows = table.rows(*block)
        sums = np.zeros((len(rows), width))
        for first, leaves in _leaves_by_batch(walker, rows, numbers, width):
            walker.add(first, leaves, scale, sums)
        use(slice(*block), sums, scale * len(numbers))

    run_jobs(add_up, _blocks(trees, table, output_spec.width, n_threads), n_threads)


def _sum_one_row(trees: Trees, table: Table, output_spec: OutputSpec) -> tuple[np.ndarray, float]:
    """The sums and their total, without planning blocks, which takes longer than the walk."""
    n_trees = count_trees(trees)
    scale = _sum_scale(trees, output_spec)
    stored = StoredWalker(trees)
    leaves = np.empty((n_trees, 1), np.int32)
    sums = np.zeros((1, output_spec.n_sums))
    stored.find(table.rows(0, 1), 0, leaves, False)
    stored.add(0, leaves, scale, sums)
    return sums, scale * n_trees


def _result_module(table: Table, backend: str) -> Any:
    """Results stay on the card if the rows and the work are there."""
    return current_device().xp if table.on_device and backend == "cuda" else np


def predict_values(
    trees: Trees, table: Table, output_spec: OutputSpec, n_threads: int, backend: str
) -> np.ndarray:
    """The mean over the trees: (n_rows, head.width), or (n_rows,) for one regression output."""
    means = _result_module(table, backend).empty((table.shape[0], output_spec.width))

    def use(rows: slice, sums: np.ndarray, total: float) -> None:
        _write_means(sums, total, output_spec, means[rows])

    _for_each_sum(trees, table, output_spec, n_threads, backend, use)
    return _shaped(means, output_spec)


def choose_classes(sums: np.ndarray, total: float, output_spec: OutputSpec) -> np.ndarray:
    """(..., n_outputs) the winners of `sums` (..., head.n_sums)."""
    if output_spec.is_scalar:
        return second_wins(sums, total)
    shares = sums / total  # Dividing can make a tie, which goes to the first class.
    numbers = array_module(sums).empty((*sums.shape[:-1], output_spec.n_outputs), np.intp)
    for output, classes in enumerate(output_spec.class_slices()):
        numbers[..., output] = shares[..., classes].argmax(axis=-1)
    return numbers


def predict_class_numbers(
    trees: Trees, table: Table, output_spec: OutputSpec, n_threads: int, backend: str
) -> np.ndarray:
    """Each output's argmax of `predict_values`, without holding every row's shares.

    The shape is (n_rows, n_outputs), or (n_rows,) for one output.
    """
    # For one row, each step of NumPy's takes as long as a tree's walk.
    if backend == "cpu" and table.shape[0] == 1 and output_spec.is_scalar:
        sums, total = _sum_one_row(trees, table, output_spec)
        return np.array([second_wins(sums.item(), total)], np.intp)
    numbers = _result_module(table, backend).empty((table.shape[0], output_spec.n_outputs), np.intp)

    def use(rows: slice, sums: np.ndarray, total: float) -> None:
        numbers[rows] = choose_classes(sums, total, output_spec)

    _for_each_sum(trees, table, output_spec, n_threads, backend, use)
    return numbers if output_spec.n_outputs > 1 else numbers.ravel()


def find_leaves(trees: Trees, table: Table, n_threads: int, backend: str) -> np.ndarray:
    """(n_rows, n_trees) the position of each row's leaf among its tree's nodes."""
    numbers = range(count_trees(trees))
    positions = np.empty((table.shape[0], len(numbers)), np.intp)
    if backend == "cuda":
        card.write_leaves(trees, table, positions, n_threads)
        return positions
    walker = choose_walker(trees, table, n_threads, backend)

    def find(block: tuple[int, int]) -> None:
        for first, leaves in _leaves_by_batch(walker, table.rows(*block), numbers, 1):
            positions[slice(*block), first : first + len(leaves)] = leaves.T

    run_jobs(find, _blocks(trees, table, 1, n_threads), n_threads)
    return positions


def predict_out_of_bag(
    trees: Trees,
    table: Table,
    output_spec: OutputSpec,
    row_draws: Callable[[int], np.ndarray],
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each training row's mean over the trees that did not draw it, and how many those are.

    `row_draws(t)` is (n_rows,) tree t's draws. The means are shaped as in `predict_values`, and are
    NaN for a row without votes.
    """
    n_rows = table.shape[0]
    numbers = range(count_trees(trees))
    walker = choose_walker(trees, table, n_threads, "cpu")
    scale = _sum_scale(trees, output_spec)
    sums = np.zeros((n_rows, output_spec.n_sums))
    n_votes = np.zeros(n_rows, np.intp)
    blocks = _blocks(trees, table, output_spec.width, n_threads)

    def vote(group: range) -> None:
        drawn = np.empty((len(group), -(-n_rows // 8)), np.uint8)

        def draw(slot: int) -> None:
            drawn[slot] = np.packbits(row_draws(group[slot]) > 0)

        def add_up(block: tuple[int, int]) -> None:
            # Whole bytes of `drawn`.
            start, stop = (min(-(-end // 8) * 8, n_rows) for end in block)
            if start == stop:
                return
            rows = table.rows(start, stop)
            bits = drawn[:, start // 8 :]
            for first, leaves in _leaves_by_batch(walker, rows, group, output_spec.width, bits):
                walker.add(first, leaves, scale, sums[start:stop])
                n_votes[start:stop] += (leaves >= 0).sum(axis=0, dtype=np.int32)

        run_jobs(draw, range(len(group)), n_threads)
        run_jobs(add_up, blocks, n_threads)

    for first in numbers[::_OUT_OF_BAG_TREES]:
        vote(numbers[first : first + _OUT_OF_BAG_TREES])
    means = np.empty((n_rows, output_spec.width)) if output_spec.is_scalar else sums
    with np.errstate(invalid="ignore"):
        _write_means(sums, scale * n_votes[:, None], output_spec, means)
    return _shaped(means, output_spec), n_votes
