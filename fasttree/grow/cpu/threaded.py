"""Grow one tree on several threads: large nodes a level at a time, then a subtree per thread."""

from itertools import pairwise

import numpy as np

from fasttree.arrays import aligned_int64_arrays
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.depthwise import Driver, Node, Split, Top, subtract_histogram
from fasttree.grow.cpu.medians import with_medians
from fasttree.grow.cpu.worker import Workers
from fasttree.model.packing import concatenate
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.grow.stages import (
    PIECE,
    build_histograms,
    open_node,
    place_pieces,
    separate_pieces,
)
from fasttree_kernels.records import Trees

_SUBTREES_PER_THREAD = 2
_LEAST_SUBTREE_CELLS = 16_000_000  # Some milliseconds, as sharing one more level takes too.
_SMALL_ROWS, _SMALL_NODE_LEVELS = 64, 80  # A subtree's small nodes cost as much as so many levels.
_LEAST_CELLS_PER_JOB = 1_000_000  # A shorter job would mostly wait for the GIL.
_MOST_SORTED_ROWS = 1 << 25  # For medians, each thread on a node sorts all of its rows.
_LEAST_ROWS_PER_JOB = 1 << 17
_WHOLE_SPARE_ROWS = 1 << 21  # A longer table is partitioned in halves, to save memory.


class _Threads(Driver):
    def __init__(self, context: CpuContext, n_threads: int, workers: Workers) -> None:
        super().__init__(context, n_threads, workers)
        self.items = context.empty_items()
        # Each thread's share of a level holds the histograms of two children and a piece per node.
        self.keeps_histograms = context.n_kept >= 4 * _SUBTREES_PER_THREAD
        self._parts = np.empty(0, np.int64)

    def _pieces(self, ranges: np.ndarray, least_rows: int) -> tuple[np.ndarray, list[slice]]:
        """`ranges` (n, 2) of items as PIECE, in order, and equal runs of those: a job a thread."""
        ends = np.cumsum(ranges[:, 1] - ranges[:, 0])
        n_rows = int(ends[-1])
        n_jobs = min(self.n_threads, n_rows // least_rows)
        jobs = even_ranges(n_rows, max(n_jobs, n_rows // self.context.most_rows_per_call()))
        cuts = np.union1d(ends, jobs)
        pieces = np.zeros(len(cuts) - 1, PIECE)
        pieces["node"] = numbers = ends.searchsorted(cuts[1:])
        shifts = (ranges[:, 1] - ends)[numbers]
        pieces["room"] = cuts[:-1]
        pieces["start"], pieces["stop"] = cuts[:-1] + shifts, cuts[1:] + shifts
        return pieces, [slice(*own) for own in cuts.searchsorted(jobs).tolist()]

    def _is_large(self, node: Node) -> bool:
        """Whether a node is too large for one call, or its subtree both uneven and long work."""
        params = self.context.params
        n_rows = node.n_rows
        n_levels = min(params.max_depth - node.depth, n_rows.bit_length())
        if n_rows >> n_levels < _SMALL_ROWS:
            n_levels += _SMALL_NODE_LEVELS
        n_cells = n_rows * params.max_features * n_levels * (1 if self.keeps_histograms else 3)
        is_long = n_rows > self._even_rows and n_cells > _LEAST_SUBTREE_CELLS
        return is_long or n_rows > self.context.most_rows_per_call()

    def open_large(self, level: list[Node]) -> list[Node]:
        context = self.context
        large = list[Node]()
        arguments = (context.criterion.n_classes, context.data, context.params, self.items)
        for node in level:
            is_large = self._is_large(node) and open_node(*arguments, node.task[0])
            (large if is_large else self.ends).append(node)
        self.ends.sort(key=lambda node: -node.n_rows)
        for node in self.ends[2 * _SUBTREES_PER_THREAD * self.n_threads :]:
            node.keep(None)  # A long branch sheds many.
        return large

    def rows_of(self, node: Node) -> tuple[np.ndarray, np.void]:
        return self.items, node.task[0]

    def build_histograms(self, nodes: list[Node]) -> None:
        context = self.context
        length = self.context.histogram_length
        least_rows = max(4 * context.data.keep_rows, _LEAST_CELLS_PER_JOB // context.n_features)
        pieces, jobs = self._pieces(_ranges(nodes), least_rows)
        tasks = concatenate([node.task for node in nodes]).take(pieces["node"])
        tasks["start"], tasks["stop"] = pieces["start"], pieces["stop"]
        if len(self._parts) < len(pieces) * length:
            (self._parts,) = aligned_int64_arrays(2 * len(pieces) * length)

        def build(job: slice) -> None:
            with self.lend_work() as work:
                inputs = (context.criterion, context.data, work, self.items, tasks[job])
                build_histograms(*inputs, context.n_planes, self._parts[job.start * length :])

        run_jobs(build, jobs, self.n_threads)
        bounds = length * pieces["node"].searchsorted(np.arange(len(nodes) + 1))
        for node, (start, stop) in zip(nodes, pairwise(bounds), strict=True):
            node.keep(self._parts[start:stop].reshape(-1, length).sum(axis=0))

    def count_shares(self, nodes: list[Node]) -> int:
        n_shares = super().count_shares(nodes)
        sizes = [node.n_rows for node in nodes]
        if self.context.has_medians:
            return min(n_shares, _MOST_SORTED_ROWS // (sum(sizes) * self.context.data.n_outputs))
        if self.keeps_histograms:
            return n_shares
        return max(n_shares, max(sizes) // self.context.most_rows_per_call())

    def _partition(self, ranges: np.ndarray, splits: list[Split], n_passed: int = 0) -> np.ndarray:
        """Reorder ranges that fit `spare` together; return how many items of each go left.

        The first range follows `n_passed` items of its node's right side, which its left joins.
        """
        data = self.context.data
        items = self.items
        spare = self._spare
        records = concatenate([split.record for split in splits])
        sets = np.array([split.sets for split in splits])
        pieces, jobs = self._pieces(ranges, _LEAST_ROWS_PER_JOB)
        run_jobs(
            lambda job: separate_pieces(data, records, sets, pieces[job], items, spare),
            jobs,
            self.n_threads,
        )
        numbers = pieces["node"]
        counts = pieces["n_left"]
        firsts = numbers.searchsorted(np.arange(len(ranges)))
        n_lefts = np.add.reduceat(counts, firsts)
        earlier = counts.cumsum() - counts
        earlier -= earlier[firsts][numbers]  # The left rows of the node's earlier pieces.
        pieces["left"] = ranges[numbers, 0] + earlier - n_passed * (numbers == 0)
        pieces["right"] = pieces["start"] + n_lefts[numbers] - earlier
        if n_passed:
            passed = items[2 * (ranges[0, 0] - n_passed) :]
            passed[2 * n_lefts[0] :][: 2 * n_passed] = passed[: 2 * n_passed]
        run_jobs(lambda job: place_pieces(pieces[job], spare, items), jobs, self.n_threads)
        return n_lefts

    def _partition_level(self, nodes: list[Node], splits: list[Split]) -> list[int]:
        ranges = _ranges(nodes)
        room = len(self._spare) // 2
        ends = np.cumsum(ranges[:, 1] - ranges[:, 0])
        if ends[-1] <= room:
            return self._partition(ranges, splits).tolist()
        at = int(ends.searchsorted(room, "right"))  # The node in which the room ends.
        first = ranges[: at + 1].copy()
        second = ranges[at:].copy()
        first[-1, 1] = second[0, 0] = ranges[at, 1] - (ends[at] - room)
        n_lefts = np.zeros(len(nodes), np.int64)
        n_done = int(first[-1, 1] - first[-1, 0])
        n_first = at + (n_done > 0)
        n_lefts[:n_first] = self._partition(first[:n_first], splits[:n_first])
        n_lefts[at:] += self._partition(second, splits[at:], n_done - int(n_lefts[at]))
        return n_lefts.tolist()

    def split(self, nodes: list[Node], splits: list[Split]) -> list[Node]:
        data = self.context.data
        n_lefts = self._partition_level(nodes, splits)
        families = [
            sorted(node.top.split(data, node, split, n_left), key=lambda child: child.n_rows)
            for node, split, n_left in zip(nodes, splits, n_lefts, strict=True)
        ]
        if self.keeps_histograms and nodes[0].depth + 1 < self.context.params.max_depth:
            self.build_histograms([smaller for smaller, _ in families])
            for node, family in zip(nodes, families, strict=True):
                subtract_histogram(node, *family)
        return [child for family in families for child in family]

    def grow_tree(self, seed: int) -> Trees:
        context = self.context
        top = Top()
        root = context.plant(seed, self.items, self.n_threads)
        n_rows = int(root["stop"][0])
        self._even_rows = n_rows // (_SUBTREES_PER_THREAD * self.n_threads)
        is_halved = n_rows > _WHOLE_SPARE_ROWS
        self._spare = np.empty(2 * (-(-n_rows // 2) if is_halved else n_rows), np.int64)
        self.grow([Node(top, root, 0, n_rows)])
        if is_halved:
            del self._spare

        def grow_subtree(node: Node) -> Trees:
            spare = (
                np.empty(2 * node.n_rows, np.int64) if is_halved else self._spare[2 * node.start :]
            )
            with self.workers.lend() as worker:
                if node.histogram is not None:
                    worker.work.kept[: len(node.histogram)] = node.histogram
                    node.histogram = None
                return worker.grow_subtrees(node.task, self.items, spare)

        subtrees = run_jobs(grow_subtree, self.ends, self.n_threads)
        tree = top.complete(self.ends, subtrees, self.n_threads)
        return with_medians(tree, context, self.items, root) if context.has_medians else tree


def _ranges(nodes: list[Node]) -> np.ndarray:
    return np.array([(node.start, node.stop) for node in nodes])


def grow_on_threads(context: CpuContext, seed: int, n_threads: int, workers: Workers) -> Trees:
    return _Threads(context, n_threads, workers).grow_tree(seed)
