"""Pieces: the ranges of a node's entries that one warp each takes. They count within a buffer."""

from fasttree_kernels.gpu.compiler.language import Record
from fasttree_kernels.gpu.node.state import Fit, Frontier


def task_of_piece(frontier: Frontier, piece: int) -> Record:
    return frontier.tasks[frontier.pieces[piece].task]


def piece_start(fit: Fit, task: Record, piece: int) -> int:
    return task.start + (piece - task.first_piece) * fit.tuning.piece_rows


def piece_stop(fit: Fit, task: Record, start: int) -> int:
    return min(start + fit.tuning.piece_rows, task.stop)
