"""Grow one tree on several threads: large nodes a level at a time, then a subtree per thread."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fasttree.grow.cpu.layout import Layout
from fasttree.grow.cpu.medians import with_medians
from fasttree.grow.cpu.worker import Workers, aligned_lanes
from fasttree.model.packing import concatenate, graft
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu import state
from fasttree_kernels.cpu.stages import (
    PIECE,
    build_histograms,
    make_children,
    open_node,
    place_pieces,
    search_node,
    separate_pieces,
    write_levels,
)
from fasttree_kernels.records import NODE, Trees

_SUBTREES_PER_THREAD = 2
_LEAST_SUBTREE_CELLS = 16_000_000  # Some milliseconds, as sharing one more level takes too.
_SMALL_ROWS, _SMALL_NODE_LEVELS = 64, 80  # A subtree's small nodes cost as much as so many levels.
_LEAST_CELLS_PER_JOB = 1_000_000  # A shorter job would mostly wait for the GIL.
_LIGHT_LANES = 100_000  # One thread scans such histograms sooner than others could start.
_MOST_SORTED_ROWS = 1 << 25  # For medians, each thread on a node sorts all of its rows.
_LEAST_ROWS_PER_JOB = 1 << 17


@dataclass
class _Node:
    task: np.ndarray  # (1,) TASK
    start: int
    stop: int
    histogram: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return self.stop - self.start


class _Split(NamedTuple):
    record: np.ndarray  # (1,) SPLIT
    sets: np.ndarray

    def field(self, name: str) -> Any:
        return self.record[name][0]


class _Levels:
    def __init__(self, layout: Layout, n_threads: int, workers: Workers) -> None:
        self.layout, self.n_threads, self.workers = layout, n_threads, workers
        self.items, self.spare = layout.empty_items(), layout.empty_items()
        # Each thread's share of a level holds the histograms of two children and a piece per node.
        self.keeps_histograms = layout.n_kept >= 4 * _SUBTREES_PER_THREAD
        self._parts = np.empty(0, np.int64)
        self.nodes, self.level_sets = np.zeros(1, NODE), np.empty(0, np.int64)

    def _pieces(self, nodes: list[_Node], least_rows: int) -> tuple[np.ndarray, list[slice]]:
        """The nodes' rows as PIECE, in order, and equal runs of those: about one job per thread."""
        ends = np.cumsum([node.n_rows for node in nodes])
        n_rows = int(ends[-1])
        n_jobs = min(self.n_threads, n_rows // least_rows)
        jobs = even_ranges(n_rows, max(n_jobs, n_rows // self.layout.most_rows_per_call()))
        cuts = np.union1d(ends, jobs)
        pieces = np.zeros(len(cuts) - 1, PIECE)
        pieces["node"] = numbers = ends.searchsorted(cuts[1:])
        shifts = (np.array([node.stop for node in nodes]) - ends)[numbers]
        pieces["start"], pieces["stop"] = cuts[:-1] + shifts, cuts[1:] + shifts
        return pieces, [slice(*own) for own in cuts.searchsorted(jobs).tolist()]

    @contextlib.contextmanager
    def _work(self) -> Iterator[state.Work]:
        """Scratch space with every feature and class in play."""
        with self.workers.lend() as worker:
            worker.forget_dead_features()
            worker.work.classes["present"] = np.arange(self.layout.n_planes)
            yield worker.work

    def is_shared(self, node: _Node, even_rows: int) -> bool:
        """Whether a node is too large for one call, or its subtree both uneven and long work."""
        rules, n_rows = self.layout.rules, node.n_rows
        n_levels = min(rules.max_depth - int(node.task["depth"][0]), n_rows.bit_length())
        if n_rows >> n_levels < _SMALL_ROWS:
            n_levels += _SMALL_NODE_LEVELS
        n_cells = n_rows * rules.n_tried * n_levels * (1 if self.keeps_histograms else 3)
        is_long = n_rows > even_rows and n_cells > _LEAST_SUBTREE_CELLS
        return is_long or n_rows > self.layout.most_rows_per_call()

    def may_split(self, node: _Node) -> bool:
        layout = self.layout
        arguments = (layout.criterion.n_classes, layout.data, layout.rules, self.items)
        return open_node(*arguments, node.task[0])

    def build_histograms(self, nodes: list[_Node]) -> None:
        layout, length = self.layout, self.layout.histogram_length
        least_rows = max(4 * layout.data.keep_rows, _LEAST_CELLS_PER_JOB // layout.n_features)
        pieces, jobs = self._pieces(nodes, least_rows)
        tasks = concatenate([node.task for node in nodes]).take(pieces["node"])
        tasks["start"], tasks["stop"] = pieces["start"], pieces["stop"]
        if len(self._parts) < len(pieces) * length:
            (self._parts,) = aligned_lanes(2 * len(pieces) * length)

        def build(job: slice) -> None:
            with self._work() as work:
                inputs = (layout.criterion, layout.data, work, self.items, tasks[job])
                build_histograms(*inputs, layout.n_planes, self._parts[job.start * length :])

        run_jobs(build, jobs, self.n_threads)
        bounds = length * pieces["node"].searchsorted(np.arange(len(nodes) + 1))
        for node, (start, stop) in zip(nodes, pairwise(bounds), strict=True):
            node.histogram = self._parts[start:stop].reshape(-1, length).sum(axis=0)
            node.task["has_histogram"] = 1

    def _count_shares(self, nodes: list[_Node]) -> int:
        n_shares, sizes = -(-self.n_threads // len(nodes)), [node.n_rows for node in nodes]
        if self.layout.has_medians:
            return min(n_shares, _MOST_SORTED_ROWS // (sum(sizes) * self.layout.data.n_outputs))
        if self.keeps_histograms:
            return n_shares
        return max(n_shares, max(sizes) // self.layout.most_rows_per_call())

    def find_splits(self, nodes: list[_Node]) -> list[_Split]:
        """Each node's best split. Threads share a node by its features."""
        layout, n_tried = self.layout, self.layout.rules.n_tried

        def search(job: tuple[_Node, tuple[int, int]]) -> _Split:
            node, share = job
            with self._work() as work:
                split = np.zeros(1, state.SPLIT)
                kept = work.histogram if node.histogram is None else node.histogram
                inputs = (layout.criterion, layout.data, layout.rules, work, self.items)
                search_node(*inputs, node.task[0], layout.n_planes, kept, share, split[0])
                return _Split(split, work.sets.copy())

        is_light = self.keeps_histograms and layout.histogram_length < _LIGHT_LANES
        shares = even_ranges(n_tried, 1 if is_light else self._count_shares(nodes))
        jobs = [(node, share) for node in nodes for share in shares]
        found = iter(run_jobs(search, jobs, 1 if is_light else self.n_threads))
        splits = []
        for node in nodes:
            best = max(
                (next(found) for _ in shares), key=lambda s: (s.field("score"), s.field("rank"))
            )
            if best.field("score") == -np.inf and len(shares) > 1:
                best = search((node, (0, n_tried)))  # Only a whole search goes on to more features.
            splits.append(best)
        return splits

    def partition(self, nodes: list[_Node], splits: list[_Split]) -> list[int]:
        """Reorder the nodes' items, by way of `spare`; return the left children's sizes."""
        data, items, spare = self.layout.data, self.items, self.spare
        records = concatenate([split.record for split in splits])
        sets = np.array([split.sets for split in splits])
        pieces, jobs = self._pieces(nodes, _LEAST_ROWS_PER_JOB)
        run_jobs(
            lambda job: separate_pieces(data, records, sets, pieces[job], items, spare),
            jobs,
            self.n_threads,
        )
        numbers, counts = pieces["node"], pieces["n_left"]
        firsts = numbers.searchsorted(np.arange(len(nodes)))
        n_lefts, earlier = np.add.reduceat(counts, firsts), counts.cumsum() - counts
        earlier -= earlier[firsts][numbers]  # The left rows of the node's earlier pieces.
        pieces["left"] = pieces["start"][firsts][numbers] + earlier
        pieces["right"] = pieces["start"] + n_lefts[numbers] - earlier
        run_jobs(lambda job: place_pieces(pieces[job], spare, items), jobs, self.n_threads)
        return n_lefts.tolist()

    def _write_levels(self, node: np.void, split: _Split, sizes: tuple[int, int]) -> None:
        words = np.empty_like(split.sets)
        n_words = write_levels(self.layout.data, split.record[0], split.sets, sizes, node, words)
        node["value"] = len(self.level_sets)
        self.level_sets = np.append(self.level_sets, words[:n_words])

    def split(self, nodes: list[_Node], splits: list[_Split]) -> list[_Node]:
        """The nodes' children, with histograms where subtraction gives them cheaply."""
        first_child, families, data = len(self.nodes), [], self.layout.data
        self.nodes = concatenate([self.nodes, np.zeros(2 * len(nodes), NODE)])
        for node, split, n_left in zip(nodes, splits, self.partition(nodes, splits), strict=True):
            left = _Node(node.task.copy(), node.start, node.start + n_left)
            right = _Node(node.task.copy(), node.start + n_left, node.stop)
            tasks = left.task[0], right.task[0]
            make_children(
                data, node.task[0], split.record[0], n_left, self.nodes, first_child, *tasks
            )
            if data.kinds is not None and data.kinds[split.field("feature")] == state.LEVELS:
                self._write_levels(self.nodes[node.task["node"][0]], split, (n_left, right.n_rows))
            first_child += 2
            families.append(sorted([left, right], key=lambda child: child.n_rows))
        if self.keeps_histograms and nodes[0].task["depth"][0] + 1 < self.layout.rules.max_depth:
            self.build_histograms([smaller for smaller, _ in families])
            for node, (smaller, larger) in zip(nodes, families, strict=True):
                assert node.histogram is not None and smaller.histogram is not None
                node.histogram -= smaller.histogram
                larger.histogram, larger.task["has_histogram"] = node.histogram, 1
        return [child for family in families for child in family]

    def grow_subtree(self, node: _Node) -> Trees:
        with self.workers.lend() as worker:
            if node.histogram is not None:
                worker.work.kept[: len(node.histogram)], node.histogram = node.histogram, None
            return worker.grow_subtrees(node.task, self.items, self.spare[2 * node.start :])


def grow_on_threads(layout: Layout, seed: int, n_threads: int, workers: Workers) -> Trees:
    levels = _Levels(layout, n_threads, workers)
    root = layout.plant(seed, levels.items, n_threads)
    level = [_Node(root, 0, int(root["stop"][0]))]
    subtrees: list[_Node] = []
    even_rows = level[0].n_rows // (_SUBTREES_PER_THREAD * n_threads)
    while level:
        large: list[_Node] = []
        for node in level:
            is_large = levels.is_shared(node, even_rows) and levels.may_split(node)
            (large if is_large else subtrees).append(node)
        subtrees.sort(key=lambda node: -node.n_rows)
        for node in subtrees[2 * _SUBTREES_PER_THREAD * n_threads :]:
            node.histogram, node.task["has_histogram"] = None, 0  # A long branch sheds many.
        if not large:
            break
        lacking = [node for node in large if not node.task["has_histogram"][0]]
        if levels.keeps_histograms and lacking:
            levels.build_histograms(lacking)
        parents, splits = [], []
        for node, split in zip(large, levels.find_splits(large), strict=True):
            if split.field("score") > -np.inf and not split.field("is_weak"):
                parents.append(node)
                splits.append(split)
            else:
                node.task["depth"] = layout.rules.max_depth  # It is a leaf: search no more.
                subtrees.append(node)
        level = levels.split(parents, splits) if parents else []
    subtrees.sort(key=lambda node: -node.n_rows)
    grown = run_jobs(levels.grow_subtree, subtrees, n_threads)
    places = [int(node.task["node"][0]) for node in subtrees]
    tree = graft(levels.nodes, levels.level_sets, places, grown, n_threads)
    return with_medians(tree, layout, levels.items, root) if layout.has_medians else tree
