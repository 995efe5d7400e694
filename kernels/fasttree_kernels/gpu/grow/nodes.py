"""Open the frontier's nodes: make leaves of those that must stop, and list the work on the rest."""

import numpy as np

from fasttree_kernels.gpu.compiler.language import Record, atomic_add_to, quotient
from fasttree_kernels.gpu.compiler.threads import grid_thread
from fasttree_kernels.gpu.node.quantiser import renew_stale_scales
from fasttree_kernels.gpu.node.state import INT_MAX, NONE, Fit, Frontier
from fasttree_kernels.gpu.node.target_range import is_pure, lowest_of


def order_of(parent_start: int, depth: int, side: int) -> int:
    """Sorting by this puts trees end to end, and pairs of children in their parents' preorder."""
    return (parent_start << 32) | (depth << 1) | side


def finish_leaf(fit: Fit, task: Record, finished: Record) -> None:
    finished.order = task.order
    finished.feature = task.stop - task.start
    finished.first_entry = task.buffer + task.start
    finished.is_plain = is_pure(task) and not fit.targets.is_multi_output
    finished.value = lowest_of(task)
    finished.weight = np.float64(task.weight)


def _clear_split(fit: Fit, task: Record) -> None:
    task.feature = NONE
    task.n_left = 0
    task.next_bin = INT_MAX
    task.has_missing = 0
    if fit.params.set_words:
        task.weight_squares = 0
        task.squares = 0
        task.low_squares = 0


def _open(fit: Fit, frontier: Frontier, number: int) -> None:
    params = fit.params
    task = frontier.tasks[number]
    counters = frontier.counters[0]
    n_rows = task.stop - task.start
    frontier.finished[number].order = INT_MAX
    task.slot = NONE
    task.has_new_scales = 0
    task.is_derived = 0
    if n_rows == 0:
        return
    if task.depth >= params.max_depth or n_rows < params.min_samples_split or is_pure(task):
        finish_leaf(fit, task, frontier.finished[number])
        return
    renew_stale_scales(fit, task)
    _clear_split(fit, task)

    frontier.open_tasks[atomic_add_to(counters.n_open, 1)] = number
    if n_rows <= fit.tuning.tiny_rows:
        frontier.tiny_tasks[atomic_add_to(counters.n_tiny, 1)] = number
    else:
        task.slot = atomic_add_to(counters.n_large, 1)
        frontier.large_tasks[task.slot] = number
    n_pieces = (n_rows + fit.tuning.piece_rows - 1) >> fit.tuning.piece_shift
    first_piece = atomic_add_to(counters.n_pieces, n_pieces)
    task.first_piece = first_piece
    for piece in range(first_piece, first_piece + n_pieces):
        frontier.pieces[piece].task = number


def _list_chunks(fit: Fit, frontier: Frontier, number: int) -> None:
    task = frontier.tasks[number]
    if task.slot != NONE and not task.is_derived:
        n_further = quotient(task.stop - task.start - 1, fit.tuning.chunk_rows)
        if n_further:
            first = atomic_add_to(frontier.counters[0].n_chunks, n_further)
            for chunk in range(n_further):
                frontier.chunks[first + chunk].task = number
                frontier.chunks[first + chunk].number = chunk + 1


def open_nodes(fit: Fit, frontier: Frontier) -> None:
    """A thread per pair of siblings."""
    first = 2 * grid_thread()
    if first >= frontier.n_tasks:
        return
    for number in range(first, first + 2):
        _open(fit, frontier, number)
    left = frontier.tasks[first]
    right = frontier.tasks[first + 1]
    # Subtraction needs both siblings to have histograms, on their parent's scales.
    if frontier.may_subtract and min(left.slot, right.slot) != NONE:
        if not (left.has_new_scales or right.has_new_scales):
            left.is_derived = left.stop - left.start > right.stop - right.start
            right.is_derived = not left.is_derived
    for number in range(first, first + 2):
        _list_chunks(fit, frontier, number)
