"""Grow the large nodes of trees a level at a time, wherever their rows lie.

The driver holds the nodes' histograms, searches them and records the splits. A subclass holds the
rows: on the threads of this process, or on a cluster.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.worker import Workers
from fasttree.model.packing import concatenate, graft
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.grow import state
from fasttree_kernels.cpu.grow.stages import make_children, search_node, write_levels
from fasttree_kernels.records import NODE, Trees

_LIGHT_LANES = 100_000  # One thread scans such histograms sooner than others could start.


class Split(NamedTuple):
    record: np.ndarray  # (1,) SPLIT
    sets: np.ndarray

    def field(self, name: str) -> Any:
        return self.record[name][0]


@dataclass(eq=False)
class Node:
    """`start` and `stop` are the task's, as plain numbers."""

    top: "Top"
    task: np.ndarray  # (1,) TASK
    start: int
    stop: int
    histogram: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return self.stop - self.start

    @property
    def depth(self) -> int:
        return int(self.task["depth"][0])

    def keep(self, histogram: np.ndarray | None) -> None:
        self.histogram = histogram
        self.task["has_histogram"] = histogram is not None


class Top:
    """The splits that the driver has made in one tree."""

    def __init__(self) -> None:
        self._nodes = np.zeros(63, NODE)
        self._n_nodes = 1
        self._level_sets = np.empty(0, np.int64)

    def split(self, data: state.Data, node: Node, split: Split, n_left: int) -> tuple[Node, Node]:
        first_child = self._n_nodes
        self._n_nodes = self._n_nodes + 2
        if self._n_nodes > len(self._nodes):
            self._nodes = concatenate([self._nodes, np.zeros(self._n_nodes, NODE)])
        left = Node(self, node.task.copy(), node.start, node.start + n_left)
        right = Node(self, node.task.copy(), node.start + n_left, node.stop)
        task = node.task[0]
        record = split.record[0]
        children = (left.task[0], right.task[0])
        make_children(data, task, record, n_left, self._nodes, first_child, *children)
        if data.kinds is not None and data.kinds[record["feature"]] == state.LEVELS:
            own = self._nodes[task["node"]]
            words = np.empty_like(split.sets)
            n_words = write_levels(data, record, split.sets, (n_left, right.n_rows), own, words)
            own["value"] = len(self._level_sets)
            self._level_sets = np.append(self._level_sets, words[:n_words])
        return left, right

    def complete(self, ends: list[Node], subtrees: list[Trees], n_threads: int) -> Trees:
        """The whole tree, from a subtree for each node at which the driver stopped."""
        places = [int(node.task["node"][0]) for node in ends]
        return graft(self._nodes[: self._n_nodes], self._level_sets, places, subtrees, n_threads)


class Driver(ABC):
    """`ends` collects the nodes that it does not split: leaves, and roots of subtrees."""

    keeps_histograms: bool

    def __init__(self, context: CpuContext, n_threads: int, workers: Workers) -> None:
        self.context = context
        self.n_threads = n_threads
        self.workers = workers
        self.ends: list[Node] = []

    @abstractmethod
    def open_large(self, level: list[Node]) -> list[Node]:
        """The nodes that the driver should search, each with a frame. The others go to `ends`."""

    @abstractmethod
    def build_histograms(self, nodes: list[Node]) -> None:
        """Let each node keep the histogram of its rows."""

    @abstractmethod
    def rows_of(self, node: Node) -> tuple[np.ndarray, np.void]:
        """The items and the task that a search of the node reads."""

    @abstractmethod
    def split(self, nodes: list[Node], splits: list[Split]) -> list[Node]:
        """Send the rows to the nodes' children, and return those."""

    def count_shares(self, nodes: list[Node]) -> int:
        """How many threads share the features of each node."""
        return -(-self.n_threads // len(nodes))

    @contextlib.contextmanager
    def lend_work(self) -> Iterator[state.Work]:
        with self.workers.lend() as worker:
            yield worker.fresh_work()

    def find_splits(self, nodes: list[Node]) -> list[Split]:
        context = self.context
        max_features = self.context.params.max_features

        def search(job: tuple[Node, tuple[int, int]]) -> Split:
            node, share = job
            with self.lend_work() as work:
                split = np.zeros(1, state.SPLIT)
                kept = work.histogram if node.histogram is None else node.histogram
                inputs = (
                    context.criterion,
                    context.data,
                    context.params,
                    work,
                    *self.rows_of(node),
                )
                search_node(*inputs, context.n_planes, kept, share, split[0])
                return Split(split, work.sets.copy())

        is_light = self.keeps_histograms and context.histogram_length < _LIGHT_LANES
        shares = even_ranges(max_features, 1 if is_light else self.count_shares(nodes))
        jobs = [(node, share) for node in nodes for share in shares]
        found = iter(run_jobs(search, jobs, 1 if is_light else self.n_threads))
        splits = []
        for node in nodes:
            best = max(
                (next(found) for _ in shares), key=lambda s: (s.field("score"), s.field("rank"))
            )
            if best.field("score") == -np.inf and len(shares) > 1:
                best = search(
                    (node, (0, max_features))
                )  # Only a whole search goes on to more features.
            splits.append(best)
        return splits

    def end_as_leaf(self, node: Node) -> None:
        node.task["depth"] = self.context.params.max_depth  # Nothing searches it again.
        node.keep(None)
        self.ends.append(node)

    def grow(self, level: list[Node]) -> None:
        while large := self.open_large(level):
            lacking = [node for node in large if not node.task["has_histogram"][0]]
            if self.keeps_histograms and lacking:
                self.build_histograms(lacking)
            parents = []
            splits = []
            for node, split in zip(large, self.find_splits(large), strict=True):
                if split.field("score") > -np.inf and not split.field("is_weak"):
                    parents.append(node)
                    splits.append(split)
                else:
                    self.end_as_leaf(node)
            level = self.split(parents, splits) if parents else []


def subtract_histogram(parent: Node, known: Node, sibling: Node) -> None:
    """Give the sibling what the parent's histogram holds beyond the known child's."""
    assert parent.histogram is not None and known.histogram is not None
    parent.histogram -= known.histogram
    sibling.keep(parent.histogram)
