"""Predictions from fitted trees, a block of rows at a time.

Each row's leaves are added in the order of the trees, so no bit of a result depends on the threads
or on the other rows. Callers check that the table has the columns that the trees were grown on.

A leaf's values are scaled before they are added. `total` is the number of trees that were added,
scaled in the same way, so a mean is `sums / total`.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.table import SparseTable, Table
from fasttree.device import array_module, current_device
from fasttree.model import device_predict
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import count_trees
from fasttree.model.sparse_traversal import SparseTraverser
from fasttree.model.traversal import MAX_CACHED_NODES, StoredTraverser, Traverser, choose_traverser
from fasttree.model.two_classes import round_ties_to_half, second_wins
from fasttree.threads import even_ranges, raise_if_cancelled, run_jobs
from fasttree_kernels.cpu.model.traverse_sparse import TILE_ROWS
from fasttree_kernels.records import Trees

# The sizes of blocks and of kernel calls. A lookup is one row in one tree.
_MIN_BLOCK_ROWS = 4096
_MIN_BLOCK_LOOKUPS = 1 << 15  # Work enough that threads seldom wait for the GIL.
_MAX_BLOCK_ROWS = 1 << 16
_MAX_BLOCK_BYTES = 1 << 24
_MAX_CACHED_BLOCK_BYTES = 3 << 19
_MAX_CACHED_SUMS = 1 << 16
_LOOKUPS_PER_CALL = 1 << 18
_SHARES_PER_CALL = 1 << 26
_MIN_LOOKUPS_PER_THREAD = 4096
_OUT_OF_BAG_TREES = 256  # Their samples are held together, at a bit per row and tree.
_MAX_SPARSE_BLOCK_VALUES = 1 << 17  # So many stay in the cache while they are converted and read.
_MAX_SPARSE_COLUMNS_ON_GPU = 1024  # It reads dense blocks, so the CPU takes wider sparse rows.


def _as_returned(means: np.ndarray, output_spec: OutputSpec) -> np.ndarray:
    """One regression output is returned as a vector."""
    return means.ravel() if output_spec.class_counts == (0,) else means


def _if_read_sparse(table: Table, backend: str) -> SparseTable | None:
    """The table's sparse form, if it has one and is not to be read in dense blocks."""
    suits_gpu = backend == "cuda" and table.shape[1] <= _MAX_SPARSE_COLUMNS_ON_GPU
    return None if suits_gpu or backend == "reference" else table.as_sparse_table()


def _dense_block_rows(trees: Trees, table: Table, width: int) -> int:
    """Enough rows to repay loading a tree."""
    n_trees = count_trees(trees)
    row_bytes = table.shape[1] * table.float_type.itemsize + 8 * width
    block_rows = max(4 * len(trees.nodes), _MIN_BLOCK_LOOKUPS) // n_trees
    if len(trees.nodes) <= MAX_CACHED_NODES:  # Then copying the rows is most of the work.
        block_rows = min(block_rows, _MAX_CACHED_BLOCK_BYTES // row_bytes)
    block_rows = min(block_rows, _MAX_CACHED_SUMS // width)  # Every tree adds to each row's sums.
    block_rows = max(_MIN_BLOCK_ROWS, block_rows)
    return min(block_rows, _MAX_BLOCK_ROWS, _MAX_BLOCK_BYTES // row_bytes)


def _sparse_block_rows(trees: Trees, table: SparseTable, width: int) -> int:
    """Few enough rows for one batch of trees, since each batch sorts the rows' values anew."""
    values_per_row = table.n_stored // len(table) + 1
    block_rows = min(
        _LOOKUPS_PER_CALL // count_trees(trees), _MAX_SPARSE_BLOCK_VALUES // values_per_row
    )
    row_bytes = 16 * values_per_row + 8 * width
    return min(max(TILE_ROWS, block_rows), _MAX_BLOCK_BYTES // row_bytes)


class _Plan(NamedTuple):
    """What is read, how, and in which ranges of rows. Each thread gets equally many."""

    table: Table
    traverser: Traverser
    blocks: list[tuple[int, int]]


def _plan(trees: Trees, table: Table, width: int, n_threads: int, backend: str) -> _Plan | None:
    """None if the GPU does the work."""
    traverser: Traverser
    n_rows, n_columns = table.shape
    if sparse_table := _if_read_sparse(table, backend):
        table = sparse_table
        traverser = SparseTraverser(trees, n_columns, n_threads)
        block_rows = _sparse_block_rows(trees, sparse_table, width)
    elif backend == "cuda":
        return None
    else:
        traverser = choose_traverser(trees, table, n_threads, backend)
        block_rows = _dense_block_rows(trees, table, width)
    n_threads = max(1, min(n_threads, n_rows * count_trees(trees) // _MIN_LOOKUPS_PER_THREAD))
    blocks_per_thread = math.ceil(n_rows / (max(1, block_rows) * n_threads))
    return _Plan(table, traverser, even_ranges(n_rows, blocks_per_thread * n_threads))


def _leaves_by_batch(
    plan: _Plan,
    block: tuple[int, int],
    tree_numbers: range,
    width: int,
    in_bag: np.ndarray | None = None,
) -> Iterator[tuple[int, np.ndarray]]:
    """For each batch of the trees, yield its first tree and its leaves (n_trees, n_rows).

    `in_bag` (len(tree_numbers), n_bytes) has a bit for each row. Where it is set, the leaf is -1.
    """
    find_batch_leaves = plan.traverser.prepare(plan.table, *block)
    n_rows = block[1] - block[0]
    batch_size = max(1, min(_LOOKUPS_PER_CALL, _SHARES_PER_CALL // width) // n_rows)
    for start in range(0, len(tree_numbers), batch_size):
        if start > 0:
            raise_if_cancelled()
        stop = min(start + batch_size, len(tree_numbers))
        if in_bag is None:
            leaves = np.empty((stop - start, n_rows), np.int32)
        else:
            bits = np.unpackbits(in_bag[start:stop], axis=1, count=n_rows)
            leaves = np.negative(bits, dtype=np.int32)
        find_batch_leaves(tree_numbers[start], leaves, skip_negative=in_bag is not None)
        yield tree_numbers[start], leaves


def _sum_scale(trees: Trees, output_spec: OutputSpec) -> float:
    """A power of two that keeps a sum of the largest targets finite."""
    return 1.0 if output_spec.n_classes else 0.5 ** (count_trees(trees) - 1).bit_length()


def _write_means(
    sums: np.ndarray, total: float | np.ndarray, output_spec: OutputSpec, out: np.ndarray
) -> None:
    """Divide `sums` (n_rows, output_spec.n_sums) into `out` (n_rows, output_spec.width)."""
    if output_spec.is_scalar and output_spec.n_classes:
        # Only the second class is summed, and the first gets the rest.
        sums = round_ties_to_half(sums, total)
        np.subtract(total, sums, out[:, :1])
        out[:, 1:] = sums
        sums = out
    np.divide(sums, total, out)


def _sum_blocks(
    trees: Trees,
    table: Table,
    output_spec: OutputSpec,
    n_threads: int,
    backend: str,
    on_block: Callable[[slice, np.ndarray, float], None],
) -> None:
    """Add up the leaves of each block of rows, and call `on_block(rows, sums, total)`."""
    if backend == "cpu" and table.shape[0] == 1:
        on_block(slice(0, 1), *_sum_one_row(trees, table, output_spec))
        return
    tree_numbers = range(count_trees(trees))
    scale = _sum_scale(trees, output_spec)
    total = scale * len(tree_numbers)
    n_sums = output_spec.n_sums
    plan = _plan(trees, table, output_spec.width, n_threads, backend)
    if plan is None:
        for rows, sums in device_predict.sums_by_block(trees, table, n_sums, scale, n_threads):
            on_block(rows, sums, total)
        return

    def sum_block(block: tuple[int, int]) -> None:
        sums = np.zeros((block[1] - block[0], n_sums))
        for first_tree, leaves in _leaves_by_batch(plan, block, tree_numbers, n_sums):
            plan.traverser.add_leaves(first_tree, leaves, scale, sums)
        on_block(slice(*block), sums, total)

    run_jobs(sum_block, plan.blocks, n_threads)


def _sum_one_row(trees: Trees, table: Table, output_spec: OutputSpec) -> tuple[np.ndarray, float]:
    """The sums and their total, without planning blocks, which takes longer than the traversal."""
    n_trees = count_trees(trees)
    scale = _sum_scale(trees, output_spec)
    traverser = StoredTraverser(trees)
    leaves = np.empty((n_trees, 1), np.int32)
    sums = np.zeros((1, output_spec.n_sums))
    if sparse_table := table.as_sparse_table():
        SparseTraverser(trees, table.shape[1], 1).prepare(sparse_table, 0, 1)(0, leaves, False)
    else:
        traverser.find_leaves(table.rows(0, 1), 0, leaves, skip_negative=False)
    traverser.add_leaves(0, leaves, scale, sums)
    return sums, scale * n_trees


def _result_module(table: Table, backend: str) -> Any:
    """CuPy if both the rows and the work are on the GPU, so that results stay there; else NumPy."""
    return current_device().xp if table.on_device and backend == "cuda" else np


def predict_values(
    trees: Trees, table: Table, output_spec: OutputSpec, n_threads: int, backend: str
) -> np.ndarray:
    """The mean over the trees of each row's leaf values.

    Returns
    -------
    ndarray of shape (n_rows, output_spec.width), or (n_rows,) for one regression output
    """
    means = _result_module(table, backend).empty((table.shape[0], output_spec.width))

    def write_block(rows: slice, sums: np.ndarray, total: float) -> None:
        _write_means(sums, total, output_spec, means[rows])

    _sum_blocks(trees, table, output_spec, n_threads, backend, write_block)
    return _as_returned(means, output_spec)


def choose_classes(sums: np.ndarray, total: float, output_spec: OutputSpec) -> np.ndarray:
    """The number of each output's winning class.

    Parameters
    ----------
    sums : ndarray of shape (..., output_spec.n_sums)

    Returns
    -------
    ndarray of shape (..., n_outputs)
    """
    if output_spec.is_scalar:
        return second_wins(sums, total)
    shares = sums / total  # Dividing can make a tie, which goes to the first class.
    winners = array_module(sums).empty((*sums.shape[:-1], output_spec.n_outputs), np.intp)
    for output, classes in enumerate(output_spec.class_slices()):
        winners[..., output] = shares[..., classes].argmax(axis=-1)
    return winners


def predict_class_numbers(
    trees: Trees, table: Table, output_spec: OutputSpec, n_threads: int, backend: str
) -> np.ndarray:
    """Each output's argmax of `predict_values`, without holding every row's shares.

    Returns
    -------
    ndarray of shape (n_rows, n_outputs), or (n_rows,) for one output, dtype intp
    """
    # For one row, each NumPy call takes as long as traversing a tree.
    if backend == "cpu" and table.shape[0] == 1 and output_spec.is_scalar:
        sums, total = _sum_one_row(trees, table, output_spec)
        return np.array([second_wins(sums.item(), total)], np.intp)
    winners = _result_module(table, backend).empty((table.shape[0], output_spec.n_outputs), np.intp)

    def write_block(rows: slice, sums: np.ndarray, total: float) -> None:
        winners[rows] = choose_classes(sums, total, output_spec)

    _sum_blocks(trees, table, output_spec, n_threads, backend, write_block)
    return winners if output_spec.n_outputs > 1 else winners.ravel()


def find_leaves(trees: Trees, table: Table, n_threads: int, backend: str) -> np.ndarray:
    """The position of each row's leaf among its tree's nodes.

    Returns
    -------
    ndarray of shape (n_rows, n_trees), dtype intp
    """
    tree_numbers = range(count_trees(trees))
    positions = np.empty((table.shape[0], len(tree_numbers)), np.intp)
    plan = _plan(trees, table, 1, n_threads, backend)
    if plan is None:
        device_predict.write_leaves(trees, table, positions, n_threads)
        return positions

    def write_block(block: tuple[int, int]) -> None:
        for first_tree, leaves in _leaves_by_batch(plan, block, tree_numbers, 1):
            positions[slice(*block), first_tree : first_tree + len(leaves)] = leaves.T

    run_jobs(write_block, plan.blocks, n_threads)
    return positions


def visit_leaves(
    trees: Trees,
    table: Table,
    n_threads: int,
    backend: str,
    on_block: Callable[[slice, np.ndarray], None],
) -> None:
    """Call `on_block(rows, positions)`, from any thread, with (n_trees, n_rows) of a block."""
    tree_numbers = range(count_trees(trees))
    plan = _plan(trees, table, len(tree_numbers), n_threads, backend)
    if plan is None:
        on_block(slice(0, table.shape[0]), find_leaves(trees, table, n_threads, backend).T)
        return

    def visit(block: tuple[int, int]) -> None:
        batches = [leaves for _, leaves in _leaves_by_batch(plan, block, tree_numbers, 1)]
        on_block(slice(*block), np.concatenate(batches))

    run_jobs(visit, plan.blocks, n_threads)


def predict_out_of_bag(
    trees: Trees,
    table: Table,
    output_spec: OutputSpec,
    row_draws: Callable[[int], np.ndarray],
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each training row's mean over the trees that did not draw it.

    Parameters
    ----------
    row_draws : callable
        Takes a tree's number, and returns how often it drew each row.

    Returns
    -------
    means : ndarray
        Shaped as in `predict_values`. NaN for a row that every tree drew.
    n_votes : ndarray of shape (n_rows,), dtype intp
        How many trees each mean is over.
    """
    n_rows = table.shape[0]
    n_trees = count_trees(trees)
    width = output_spec.width
    plan = _plan(trees, table, width, n_threads, "cpu")
    assert plan is not None
    scale = _sum_scale(trees, output_spec)
    sums = np.zeros((n_rows, output_spec.n_sums))
    n_votes = np.zeros(n_rows, np.intp)

    def add_votes(group: range) -> None:
        in_bag = np.empty((len(group), math.ceil(n_rows / 8)), np.uint8)

        def draw(index: int) -> None:
            in_bag[index] = np.packbits(row_draws(group[index]) > 0)

        def sum_block(block: tuple[int, int]) -> None:
            # A block must begin where a byte of `in_bag` does.
            start, stop = (min(8 * math.ceil(end / 8), n_rows) for end in block)
            if start == stop:
                return
            batches = _leaves_by_batch(plan, (start, stop), group, width, in_bag[:, start // 8 :])
            for first_tree, leaves in batches:
                plan.traverser.add_leaves(first_tree, leaves, scale, sums[start:stop])
                n_votes[start:stop] += (leaves >= 0).sum(axis=0, dtype=np.int32)

        run_jobs(draw, range(len(group)), n_threads)
        run_jobs(sum_block, plan.blocks, n_threads)

    for first_tree in range(0, n_trees, _OUT_OF_BAG_TREES):
        add_votes(range(first_tree, min(first_tree + _OUT_OF_BAG_TREES, n_trees)))
    means = np.empty((n_rows, width)) if output_spec.is_scalar else sums
    with np.errstate(invalid="ignore"):
        _write_means(sums, scale * n_votes[:, None], output_spec, means)
    return _as_returned(means, output_spec), n_votes
