"""Partition the row entries of several nodes on several threads.

The nodes' rows are cut into pieces, so that each thread has as many. A thread partitions its pieces
into the spare entries. When all are counted, it copies each side to its place:

    entries   [ piece 0       | piece 1       ]
    spare     [ L0 | R0       | L1      | R1  ]    with each R backwards
    entries   [ L0 | L1      | R0       | R1  ]
"""

import numpy as np

from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.depthwise import stack_splits
from fasttree.grow.cpu.worker import FoundSplit
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.grow.stages import partition_pieces, place_pieces
from fasttree_kernels.cpu.node.records import PIECE

ENTRY_AS_BYTES = np.dtype("V16")  # NumPy copies these at once, and records field by field.


def cut_pieces(
    context: CpuContext, ranges: np.ndarray, n_threads: int, min_rows: int
) -> tuple[np.ndarray, list[slice]]:
    """Cut ranges (n_nodes, 2) of entries into jobs of equal size, each of `min_rows` or more.

    Returns the PIECE, in order, and each job's slice of them.
    """
    # The cuts are made along the ranges laid end to end, as they will lie in the spare entries.
    node_stops = np.cumsum(ranges[:, 1] - ranges[:, 0])
    n_rows = int(node_stops[-1])
    n_jobs = max(min(n_threads, n_rows // min_rows), n_rows // context.max_rows_per_call())
    job_ranges = even_ranges(n_rows, n_jobs)
    cuts = np.union1d(node_stops, job_ranges)
    nodes = node_stops.searchsorted(cuts[1:])
    shifts = (ranges[:, 1] - node_stops)[nodes]
    pieces = np.zeros(len(cuts) - 1, PIECE)
    pieces["node"] = nodes
    pieces["spare_start"] = cuts[:-1]
    pieces["start"] = cuts[:-1] + shifts
    pieces["stop"] = cuts[1:] + shifts
    return pieces, [slice(start, stop) for start, stop in cuts.searchsorted(job_ranges).tolist()]


class Partitioner:
    """Partitions nodes of one tree, through spare entries for at least half of its rows."""

    def __init__(
        self, context: CpuContext, entries: np.ndarray, spare_entries: np.ndarray, n_threads: int
    ) -> None:
        self._context = context
        self._entries = entries
        self._spare_entries = spare_entries
        self._n_threads = n_threads

    def partition(self, ranges: np.ndarray, splits: list[FoundSplit]) -> np.ndarray:
        """Partition ranges (n_nodes, 2) of entries by their splits; return how many go left."""
        room = len(self._spare_entries)
        node_stops = np.cumsum(ranges[:, 1] - ranges[:, 0])
        if node_stops[-1] <= room:
            return self._partition_at_once(ranges, splits)

        self._context.note_path("halved_partitions")
        middle_node = int(node_stops.searchsorted(room, "right"))  # The room ends in this node.
        middle = ranges[middle_node, 1] - (node_stops[middle_node] - room)
        n_middle_done = int(middle - ranges[middle_node, 0])
        first_half = ranges[: middle_node + 1].copy()
        first_half[-1, 1] = middle
        second_half = ranges[middle_node:].copy()
        second_half[0, 0] = middle

        n_lefts = np.zeros(len(ranges), np.int64)
        n_first = middle_node + 1 if n_middle_done else middle_node
        n_lefts[:n_first] = self._partition_at_once(first_half[:n_first], splits[:n_first])
        n_rights_done = n_middle_done - int(n_lefts[middle_node])
        n_lefts[middle_node:] += self._partition_at_once(
            second_half, splits[middle_node:], n_rights_done
        )
        return n_lefts

    def _partition_at_once(
        self, ranges: np.ndarray, splits: list[FoundSplit], n_rights_done: int = 0
    ) -> np.ndarray:
        """The same for ranges that fit the spare entries together.

        The first range may be the rest of a node that is partly done. Then `n_rights_done` entries
        of the right side lie just before it, and move up to let its left entries join the others.
        """
        context = self._context
        entries = self._entries
        spare_entries = self._spare_entries
        records, level_sides = stack_splits(splits)
        pieces, jobs = cut_pieces(context, ranges, self._n_threads, context.tuning.min_rows_per_job)

        def partition(job: slice) -> None:
            partition_pieces(
                context.data.bins, records, level_sides, pieces[job], entries, spare_entries
            )

        run_jobs(partition, jobs, self._n_threads)

        nodes = pieces["node"]
        first_pieces = nodes.searchsorted(np.arange(len(ranges)))
        n_lefts = np.add.reduceat(pieces["n_left"], first_pieces)
        lefts_before = pieces["n_left"].cumsum() - pieces["n_left"]
        lefts_before -= lefts_before[first_pieces][nodes]  # Within each piece's node.
        pieces["left_start"] = ranges[nodes, 0] + lefts_before
        pieces["right_start"] = pieces["start"] + n_lefts[nodes] - lefts_before
        if n_rights_done:
            pieces["left_start"][nodes == 0] -= n_rights_done
            rights = entries.view(ENTRY_AS_BYTES)[ranges[0, 0] - n_rights_done :]
            rights[n_lefts[0] : n_lefts[0] + n_rights_done] = rights[:n_rights_done]

        run_jobs(
            lambda job: place_pieces(pieces[job], spare_entries, entries), jobs, self._n_threads
        )
        return n_lefts
