"""Grow one tree on several threads: large nodes a level at a time, then a subtree per thread."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fasttree.grow.cpu.layout import Layout
from fasttree.grow.cpu.medians import with_medians
from fasttree.grow.cpu.worker import Worker, aligned_lanes
from fasttree.model.packing import graft
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu import state
from fasttree_kernels.cpu.stages import (
    build_histogram,
    copy_items,
    make_children,
    open_node,
    search_node,
    separate,
    write_levels,
)
from fasttree_kernels.records import NODE, Trees

_SUBTREES_PER_THREAD = 3
_LEAST_CELLS_PER_JOB = 100_000
_MOST_CELLS_PER_JOB = 200_000_000  # Ctrl-C is seen between jobs.
_LEAST_ROWS_PER_JOB = 1 << 14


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
    record: np.void  # SPLIT
    sets: np.ndarray


class _Levels:
    def __init__(self, layout: Layout, n_threads: int, own_worker: Callable[[], Worker]) -> None:
        self.layout, self.n_threads, self.own_worker = layout, n_threads, own_worker
        self.items, self.spare = layout.empty_items(), layout.empty_items()
        # Each thread's share of a level holds the histograms of two children and a piece per node.
        self.keeps_histograms = layout.n_kept >= 3 * _SUBTREES_PER_THREAD
        self.nodes, self.level_sets = np.zeros(1, NODE), np.empty(0, np.int64)

    def _pieces(self, nodes: list[_Node], least_rows: int) -> list[tuple[int, int, int]]:
        """(node number, start, stop): the nodes' rows in about one piece per thread."""
        n_rows = sum(node.n_rows for node in nodes)
        n_pieces = max(self.n_threads, n_rows * self.layout.n_features // _MOST_CELLS_PER_JOB)
        return [
            (number, node.start + start, node.start + stop)
            for number, node in enumerate(nodes)
            for start, stop in even_ranges(
                node.n_rows, -(-n_pieces * node.n_rows // n_rows) + (len(nodes) > 1), least_rows
            )
        ]

    def _worker(self) -> Worker:
        """The calling thread's worker, with every feature and class in play."""
        worker = self.own_worker()
        worker.forget_dead_features()
        worker.work.classes["present"] = np.arange(self.layout.n_planes)
        return worker

    def may_split(self, node: _Node) -> bool:
        layout = self.layout
        arguments = (layout.criterion.n_classes, layout.data, layout.rules, self.items)
        return open_node(*arguments, node.task[0])

    def build_histograms(self, nodes: list[_Node]) -> None:
        layout = self.layout

        def build(piece: tuple[int, int, int]) -> np.ndarray:
            number, start, stop = piece
            task, histogram = nodes[number].task.copy(), aligned_lanes(layout.histogram_length)[0]
            task["start"], task["stop"] = start, stop
            inputs = (layout.criterion, layout.data, self._worker().work, self.items)
            build_histogram(*inputs, task[0], layout.n_planes, histogram)
            return histogram

        least_rows = max(4 * layout.data.keep_rows, _LEAST_CELLS_PER_JOB // layout.n_features)
        pieces = self._pieces(nodes, least_rows)
        parts: list[list[np.ndarray]] = [[] for _ in nodes]
        for piece, part in zip(pieces, run_jobs(build, pieces, self.n_threads), strict=True):
            parts[piece[0]].append(part)
        for node, (total, *others) in zip(nodes, parts, strict=True):
            for other in others:
                total += other
            node.histogram, node.task["has_histogram"] = total, 1

    def find_splits(self, nodes: list[_Node]) -> list[_Split]:
        """Each node's best split. Threads share a node by its features."""
        layout, n_tried = self.layout, self.layout.rules.n_tried

        def search(job: tuple[_Node, tuple[int, int]]) -> _Split:
            node, share = job
            work, split = self._worker().work, np.zeros(1, state.SPLIT)
            kept = work.histogram if node.histogram is None else node.histogram
            inputs = (layout.criterion, layout.data, layout.rules, work, self.items)
            search_node(*inputs, node.task[0], layout.n_planes, kept, share, split[0])
            return _Split(split[0], work.sets.copy())

        is_light = self.keeps_histograms and layout.histogram_length < _LEAST_CELLS_PER_JOB
        shares = even_ranges(n_tried, 1 if is_light else -(-self.n_threads // len(nodes)))
        jobs = [(node, share) for node in nodes for share in shares]
        found = iter(run_jobs(search, jobs, 1 if is_light else self.n_threads))
        splits = []
        for node in nodes:
            best = max(
                (next(found) for _ in shares), key=lambda s: (s.record["score"], s.record["rank"])
            )
            if best.record["score"] == -np.inf and len(shares) > 1:
                best = search((node, (0, n_tried)))  # Only a whole search goes on to more features.
            splits.append(best)
        return splits

    def partition(self, nodes: list[_Node], splits: list[_Split]) -> list[int]:
        """Reorder the nodes' items, by way of `spare`; return the left children's sizes."""
        items, spare = self.items, self.spare

        def separate_piece(piece: tuple[int, int, int]) -> int:
            number, start, stop = piece
            own, room = items[2 * start :], spare[2 * start :]
            return separate(self.layout.data, *splits[number], own, stop - start, room, room)

        pieces = self._pieces(nodes, _LEAST_ROWS_PER_JOB)
        counts = run_jobs(separate_piece, pieces, self.n_threads)
        n_lefts = [0] * len(nodes)
        for (number, _, _), n_left in zip(pieces, counts, strict=True):
            n_lefts[number] += n_left
        lefts = [node.start for node in nodes]
        rights = [node.start + n_left for node, n_left in zip(nodes, n_lefts, strict=True)]
        moves = []
        for (number, start, stop), n_left in zip(pieces, counts, strict=True):
            moves.append((start, stop, n_left, lefts[number], rights[number]))
            lefts[number] += n_left
            rights[number] += stop - start - n_left

        def move_back(move: tuple[int, int, int, int, int]) -> None:
            start, stop, n_left, left, right = move
            copy_items(spare, start, 1, n_left, items[2 * left :])
            copy_items(spare, stop - 1, -1, stop - start - n_left, items[2 * right :])

        run_jobs(move_back, moves, self.n_threads)
        return n_lefts

    def _write_levels(self, node: np.void, split: _Split, sizes: tuple[int, int]) -> None:
        words = np.empty_like(split.sets)
        n_words = write_levels(self.layout.data, *split, sizes, node, words)
        node["value"] = len(self.level_sets)
        self.level_sets = np.append(self.level_sets, words[:n_words])

    def split(self, nodes: list[_Node], splits: list[_Split]) -> list[_Node]:
        """The nodes' children, with histograms where subtraction gives them cheaply."""
        first_child, families, data = len(self.nodes), [], self.layout.data
        self.nodes = np.concatenate([self.nodes, np.zeros(2 * len(nodes), NODE)])
        for node, split, n_left in zip(nodes, splits, self.partition(nodes, splits), strict=True):
            left = _Node(node.task.copy(), node.start, node.start + n_left)
            right = _Node(node.task.copy(), node.start + n_left, node.stop)
            tasks = left.task[0], right.task[0]
            make_children(data, node.task[0], split.record, n_left, self.nodes, first_child, *tasks)
            if data.kinds is not None and data.kinds[split.record["feature"]] == state.LEVELS:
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
        worker = self.own_worker()
        if node.histogram is not None:
            worker.work.kept[: len(node.histogram)], node.histogram = node.histogram, None
        return worker.grow_subtrees(node.task, self.items, self.spare[2 * node.start :])


def grow_on_threads(
    layout: Layout, seed: int, n_threads: int, own_worker: Callable[[], Worker]
) -> Trees:
    levels = _Levels(layout, n_threads, own_worker)
    root = layout.plant(seed, levels.items, n_threads)
    level = [_Node(root, 0, int(root["stop"][0]))]
    subtrees: list[_Node] = []
    most_subtree_rows = max(
        level[0].n_rows // (_SUBTREES_PER_THREAD * n_threads),
        _LEAST_CELLS_PER_JOB // layout.rules.n_tried,
    )
    while level:
        large: list[_Node] = []
        for node in level:
            is_large = node.n_rows > most_subtree_rows and levels.may_split(node)
            (large if is_large else subtrees).append(node)
        subtrees.sort(key=lambda node: -node.n_rows)
        for node in subtrees[2 * _SUBTREES_PER_THREAD * n_threads :]:
            node.histogram, node.task["has_histogram"] = None, 0  # A long branch sheds many.
        if not large:
            break
        if levels.keeps_histograms:
            levels.build_histograms([n for n in large if not n.task["has_histogram"][0]])
        parents, splits = [], []
        for node, split in zip(large, levels.find_splits(large), strict=True):
            if split.record["score"] > -np.inf and not split.record["is_weak"]:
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
