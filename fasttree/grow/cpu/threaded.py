"""Grow one tree on several threads: large nodes a depth at a time, then a subtree per thread."""

import math
from itertools import pairwise

import numpy as np

from fasttree.arrays import aligned_int64_arrays
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.depthwise import DepthwiseDriver, UpperNode, UpperTree, subtract_histogram
from fasttree.grow.cpu.medians import with_medians
from fasttree.grow.cpu.pieces import Partitioner, cut_pieces
from fasttree.grow.cpu.roots import empty_entries, init_roots
from fasttree.grow.cpu.worker import FoundSplit, Worker, Workers
from fasttree.model.packing import concatenate
from fasttree.threads import run_jobs
from fasttree_kernels.cpu.grow.stages import open_node
from fasttree_kernels.cpu.node.records import ROW_ENTRY
from fasttree_kernels.records import Trees

_SUBTREES_PER_THREAD = 2
_SMALL_NODE_ROWS = 64
_SMALL_NODE_DEPTHS = 80  # A subtree's small nodes cost as much as so many more depths.
_MAX_SORTED_ROWS = 1 << 25  # For medians, each thread on a node sorts all of its rows.


def _ranges_of(nodes: list[UpperNode]) -> np.ndarray:
    return np.array([(node.start, node.stop) for node in nodes])


class _ThreadedDriver(DepthwiseDriver):
    """Splits the large nodes of one tree, whose `n_rows` row entries are all in this process."""

    def __init__(
        self,
        context: CpuContext,
        n_threads: int,
        workers: Workers,
        entries: np.ndarray,
        n_rows: int,
    ) -> None:
        super().__init__(context, n_threads, workers)
        # For each of its nodes, a thread holds the histograms of two children and a piece.
        self.keeps_histograms = context.sizes.n_kept >= 4 * _SUBTREES_PER_THREAD
        self._entries = entries
        self._even_rows = n_rows // (_SUBTREES_PER_THREAD * n_threads)
        self._piece_histograms = np.empty(0, np.int64)
        self._is_halved = n_rows > context.tuning.max_spare_rows
        n_spare = math.ceil(n_rows / 2) if self._is_halved else n_rows
        self._spare_entries = np.empty(n_spare, ROW_ENTRY)

    def _is_large(self, node: UpperNode) -> bool:
        """Whether a node is too large for one call, or its subtree is both uneven and long work."""
        context = self.context
        n_rows = node.n_rows
        if n_rows > context.max_rows_per_call():
            return True
        n_depths = min(context.params.max_depth - node.depth, n_rows.bit_length())
        if n_rows >> n_depths < _SMALL_NODE_ROWS:
            n_depths += _SMALL_NODE_DEPTHS
        n_cells = n_rows * context.params.max_features * n_depths
        if not self.keeps_histograms:
            n_cells *= 3  # Subtraction saves about two thirds.
        return n_rows > self._even_rows and n_cells > context.tuning.min_subtree_cells

    def open_large_nodes(self, nodes: list[UpperNode]) -> list[UpperNode]:
        large = []
        for node in nodes:
            if self._is_large(node) and open_node(self.context.data, self._entries, node.task[0]):
                self.context.note_path("shared_nodes")
                large.append(node)
            else:
                self.frontier.append(node)
        # One long branch adds a node to the frontier at every depth. To bound the memory, only the
        # largest keep their histograms.
        self.frontier.sort(key=lambda node: -node.n_rows)
        for node in self.frontier[2 * _SUBTREES_PER_THREAD * self.n_threads :]:
            node.set_histogram(None)
        return large

    def build_histograms(self, nodes: list[UpperNode]) -> None:
        context = self.context
        length = context.sizes.n_words
        min_rows = context.tuning.min_cells_per_job // context.n_features
        min_rows = max(min_rows, 4 * context.sizes.min_kept_rows, context.slots.max_slots)
        pieces, jobs = cut_pieces(context, _ranges_of(nodes), self.n_threads, min_rows)
        tasks = concatenate([node.task for node in nodes]).take(pieces["node"])
        tasks["start"] = pieces["start"]
        tasks["stop"] = pieces["stop"]
        if len(self._piece_histograms) < len(pieces) * length:
            (self._piece_histograms,) = aligned_int64_arrays(2 * len(pieces) * length)
        histograms = self._piece_histograms

        def build(job: slice) -> None:
            with self.workers.lend() as worker:
                worker.build_histograms(self._entries, tasks[job], histograms[job.start * length :])

        run_jobs(build, jobs, self.n_threads)
        bounds = length * pieces["node"].searchsorted(np.arange(len(nodes) + 1))
        for node, (start, stop) in zip(nodes, pairwise(bounds), strict=True):
            node.set_histogram(histograms[start:stop].reshape(-1, length).sum(axis=0))

    def count_shares(self, nodes: list[UpperNode]) -> int:
        context = self.context
        n_shares = super().count_shares(nodes)
        sizes = [node.n_rows for node in nodes]
        if context.request.criterion.uses_medians:
            return min(n_shares, _MAX_SORTED_ROWS // (sum(sizes) * context.request.n_outputs))
        if self.keeps_histograms:
            return n_shares
        return max(n_shares, max(sizes) // context.max_rows_per_call())

    def search(self, worker: Worker, node: UpperNode, draws: tuple[int, int]) -> FoundSplit:
        return worker.search(node.as_rows(self._entries[node.start :]), node.histogram, draws)

    def split_nodes(self, nodes: list[UpperNode], splits: list[FoundSplit]) -> list[UpperNode]:
        context = self.context
        partitioner = Partitioner(context, self._entries, self._spare_entries, self.n_threads)
        n_lefts = partitioner.partition(_ranges_of(nodes), splits).tolist()
        families = []
        for node, split, n_left in zip(nodes, splits, n_lefts, strict=True):
            children = node.tree.add_split(context.data.bins, node, split, n_left)
            families.append(sorted(children, key=lambda child: child.n_rows))
        if self.keeps_histograms and nodes[0].depth + 1 < context.params.max_depth:
            self.build_histograms([smaller for smaller, _ in families])
            for node, (smaller, larger) in zip(nodes, families, strict=True):
                subtract_histogram(node, smaller, larger)
        return [child for family in families for child in family]

    def grow_frontier(self) -> list[Trees]:
        """Grow the subtree of each node of the frontier, each on one thread."""
        if self._is_halved:  # Each subtree takes only what it needs, while it grows.
            del self._spare_entries

        def grow_subtree(node: UpperNode) -> Trees:
            if self._is_halved:
                spare_entries = np.empty(node.n_rows, ROW_ENTRY)
            else:
                spare_entries = self._spare_entries[node.start :]
            with self.workers.lend() as worker:
                if node.histogram is not None:
                    worker.scratch.kept_histograms[: len(node.histogram)] = node.histogram
                    node.histogram = None
                return worker.grow_subtrees(node.task, self._entries, spare_entries)

        return run_jobs(grow_subtree, self.frontier, self.n_threads)


def grow_on_threads(context: CpuContext, seed: int, n_threads: int, workers: Workers) -> Trees:
    """Grow the tree of one seed."""
    entries = empty_entries(context.n_rows)
    root = init_roots(context, np.array([seed], np.int64), entries, n_threads)
    n_rows = int(root["stop"][0])
    upper_tree = UpperTree()
    driver = _ThreadedDriver(context, n_threads, workers, entries, n_rows)
    driver.grow([UpperNode(upper_tree, root, 0, n_rows)])
    tree = upper_tree.complete(driver.frontier, driver.grow_frontier(), n_threads)
    if context.request.criterion.uses_medians:
        return with_medians(tree, context, entries, root)
    return tree
