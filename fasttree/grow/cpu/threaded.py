"""Grow one tree on several threads.

All threads share the largest nodes, a depth at a time. Below those, each node is one thread's job.
It splits a large node, whose children become further jobs, and grows the subtree of any other.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fasttree.arrays import aligned_int64_arrays
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.depthwise import DepthwiseDriver, UpperNode, UpperTree, subtract_histogram
from fasttree.grow.cpu.medians import with_medians
from fasttree.grow.cpu.pieces import Partitioner, cut_pieces
from fasttree.grow.cpu.roots import empty_entries, init_roots
from fasttree.grow.cpu.worker import FoundSplit, Worker, Workers
from fasttree.model.packing import concatenate
from fasttree.threads import run_jobs, run_queue
from fasttree_kernels.cpu.grow.stages import open_node
from fasttree_kernels.cpu.node.records import ROW_ENTRY
from fasttree_kernels.records import Trees

_SUBTREES_PER_THREAD = 2
_MAX_SHARES_ALONE = 1.5  # A thread splits a node alone if it has up to so many threads' rows.
_SMALL_NODE_ROWS = 64
_SMALL_NODE_DEPTHS = 80  # A subtree's small nodes cost as much as so many more depths.
_MAX_SORTED_ROWS = 1 << 25  # For medians, each thread on a node sorts all of its rows.


def _ranges_of(nodes: list[UpperNode]) -> np.ndarray:
    return np.array([(node.start, node.stop) for node in nodes])


class _LoneSplit(NamedTuple):
    """A split that one thread has made. Its children have no places in the upper tree yet."""

    split: FoundSplit
    left: UpperNode
    right: UpperNode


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
        max_lone_rows = 0 if self._is_halved else _MAX_SHARES_ALONE * n_rows / n_threads
        self._max_lone_rows = min(max_lone_rows, context.max_rows_per_call())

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

    def _open_if_large(self, node: UpperNode) -> bool:
        return self._is_large(node) and open_node(self.context.data, self._entries, node.task[0])

    def open_large_nodes(self, nodes: list[UpperNode]) -> list[UpperNode]:
        large = []
        for node in nodes:
            if node.n_rows > self._max_lone_rows and self._open_if_large(node):
                self.context.note_path("shared_nodes")
                large.append(node)
            else:
                self.frontier.append(node)
        # One long branch adds a node to the frontier at every depth. To bound the memory, only the
        # largest keep their histograms.
        self.frontier.sort()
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

    # ---- Nodes that are one thread's job

    def _build_alone(self, worker: Worker, node: UpperNode) -> None:
        (histogram,) = aligned_int64_arrays(self.context.sizes.n_words)
        worker.build_histograms(self._entries, node.task, histogram)
        node.set_histogram(histogram)

    def _split_alone(self, worker: Worker, node: UpperNode) -> _LoneSplit | None:
        context = self.context
        if self.keeps_histograms and not node.task["has_histogram"][0]:
            self._build_alone(worker, node)
        rows = node.as_rows(self._entries[node.start :])
        split = worker.search(rows, node.histogram, (0, context.params.max_features))
        if not split.is_worth_making:
            self.close(node)
            return None
        context.note_path("lone_splits")
        n_left = worker.partition(rows, self._spare_entries[node.start :])
        left, right = node.make_children(split, n_left)
        if self.keeps_histograms and left.depth < context.params.max_depth:
            larger, smaller = sorted([left, right])
            self._build_alone(worker, smaller)
            subtract_histogram(node, smaller, larger)
            # One long branch has a small child at every depth, and those must not fill the memory.
            if 4 * smaller.n_rows < self._even_rows:
                smaller.set_histogram(None)
        node.histogram = None
        return _LoneSplit(split, left, right)

    def _grow_subtree(self, worker: Worker, node: UpperNode) -> Trees:
        if self._is_halved:
            spare_entries = np.empty(node.n_rows, ROW_ENTRY)
        else:
            spare_entries = self._spare_entries[node.start :]
        if node.histogram is not None:
            worker.scratch.kept_histograms[: len(node.histogram)] = node.histogram
            node.histogram = None
        return worker.grow_subtrees(node.task, self._entries, spare_entries)

    def grow_frontier(self, tree: UpperTree) -> Trees:
        """Grow all that lies below the frontier, and return the whole tree."""
        if self._is_halved:  # Each subtree takes only what it needs, while it grows.
            del self._spare_entries
        lone_splits: dict[UpperNode, _LoneSplit] = {}
        subtrees: dict[UpperNode, Trees] = {}

        def grow_node(node: UpperNode) -> list[UpperNode]:
            with self.workers.lend() as worker:
                may_split = node.n_rows <= self._max_lone_rows and self._open_if_large(node)
                if may_split and (made := self._split_alone(worker, node)):
                    lone_splits[node] = made
                    return [made.left, made.right]
                subtrees[node] = self._grow_subtree(worker, node)
                return []

        run_queue(grow_node, self.frontier, self.n_threads)
        # Recording the splits only now keeps the nodes' positions independent of timing.
        nodes = list(self.frontier)
        for node in nodes:
            if made := lone_splits.get(node):
                tree.record_split(self.context.data.bins, node, *made)
                nodes += [made.left, made.right]
        roots = [node for node in nodes if node in subtrees]
        return tree.complete(roots, [subtrees[node] for node in roots], self.n_threads)


def grow_on_threads(context: CpuContext, seed: int, n_threads: int, workers: Workers) -> Trees:
    """Grow the tree of one seed."""
    entries = empty_entries(context.n_rows)
    root = init_roots(context, np.array([seed], np.int64), entries, n_threads)
    n_rows = int(root["stop"][0])
    upper_tree = UpperTree()
    driver = _ThreadedDriver(context, n_threads, workers, entries, n_rows)
    driver.grow([UpperNode(upper_tree, root, 0, n_rows)])
    tree = driver.grow_frontier(upper_tree)
    if context.request.criterion.uses_medians:
        return with_medians(tree, context, entries, root)
    return tree
