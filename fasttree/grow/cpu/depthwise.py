"""Grow the large nodes of trees a depth at a time, wherever their rows lie.

The driver holds the nodes' histograms, searches them and records the splits. A subclass holds the
rows: on the threads of this process, or on a cluster.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.worker import FoundSplit, Worker, Workers
from fasttree.model.packing import concatenate, graft
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.grow import stages
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.records import TASK
from fasttree_kernels.cpu.node.rows import NodeRows
from fasttree_kernels.cpu.split.best_split import beats
from fasttree_kernels.records import NODE, Trees


@dataclass(eq=False)
class UpperNode:
    """A node that the driver knows.

    Attributes
    ----------
    tree : UpperTree
    task : ndarray of shape (1,), dtype TASK
    start, stop : int
        The task's, as plain numbers, which are quicker to read.
    histogram : ndarray or None
    """

    tree: "UpperTree"
    task: np.ndarray
    start: int
    stop: int
    histogram: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return self.stop - self.start

    @property
    def depth(self) -> int:
        return int(self.task["depth"][0])

    def __lt__(self, other: "UpperNode") -> bool:
        """Larger nodes come first."""
        return self.n_rows > other.n_rows

    def set_histogram(self, histogram: np.ndarray | None) -> None:
        self.histogram = histogram
        self.task["has_histogram"] = histogram is not None

    def as_rows(self, entries: np.ndarray) -> NodeRows:
        """The node as a search takes it. `entries` begin with its own."""
        task: Any = self.task.reshape(())
        return NodeRows(task=task, entries=entries, n_rows=self.n_rows)

    def make_children(self, split: FoundSplit, n_left: int) -> tuple["UpperNode", "UpperNode"]:
        """The left and the right child. `UpperTree.record_split` gives them their positions."""
        children = np.empty(2, TASK)
        stages.make_children(self.task[0], split.record[0], n_left, children)
        middle = self.start + n_left
        left = UpperNode(self.tree, children[:1], self.start, middle)
        right = UpperNode(self.tree, children[1:], middle, self.stop)
        return left, right


class UpperTree:
    """The splits that the driver has made in one tree."""

    def __init__(self) -> None:
        self._nodes = np.zeros(63, NODE)
        self._n_nodes = 1
        self._level_sets = np.empty(0, np.int64)

    def add_split(
        self, bins: DenseBins, node: UpperNode, split: FoundSplit, n_left: int
    ) -> tuple[UpperNode, UpperNode]:
        """Record a node's split, and return its left and right child."""
        children = node.make_children(split, n_left)
        self.record_split(bins, node, split, *children)
        return children

    def record_split(
        self, bins: DenseBins, node: UpperNode, split: FoundSplit, left: UpperNode, right: UpperNode
    ) -> None:
        """Write the split of a node that has a position, and give its children theirs."""
        left.task["node"] = self._n_nodes
        right.task["node"] = self._n_nodes + 1
        self._n_nodes += 2
        if self._n_nodes > len(self._nodes):
            self._nodes = concatenate([self._nodes, np.zeros(self._n_nodes, NODE)])
        task = node.task[0]
        record = split.record[0]
        written = self._nodes[task["node"]]
        unseen_go_right = stages.write_split(task, record, left.task[0], written)
        if record["is_categorical"]:
            words = np.empty_like(split.level_sides)
            n_words = stages.write_level_set(
                bins, record, split.level_sides, unseen_go_right, written, words
            )
            written["value"] = len(self._level_sets)
            self._level_sets = np.append(self._level_sets, words[:n_words])

    def complete(self, frontier: list[UpperNode], subtrees: list[Trees], n_threads: int) -> Trees:
        """The whole tree, from a subtree for each node at which the driver stopped."""
        places = [int(node.task["node"][0]) for node in frontier]
        return graft(self._nodes[: self._n_nodes], self._level_sets, places, subtrees, n_threads)


def stack_splits(splits: list[FoundSplit]) -> tuple[np.ndarray, np.ndarray]:
    """The records and level sides of some splits, as `stages.partition_pieces` takes them."""
    records = concatenate([split.record for split in splits])
    return records, np.array([split.level_sides for split in splits])


def subtract_histogram(parent: UpperNode, known: UpperNode, sibling: UpperNode) -> None:
    """Give the sibling what the parent's histogram holds beyond the known child's."""
    assert parent.histogram is not None and known.histogram is not None
    parent.histogram -= known.histogram
    sibling.set_histogram(parent.histogram)


class DepthwiseDriver(ABC):
    """Splits nodes for as long as they are large.

    Attributes
    ----------
    frontier : list of UpperNode
        The nodes that it does not split: leaves, and roots of subtrees.
    keeps_histograms : bool
        Whether every node that it searches has a histogram of all features.
    """

    keeps_histograms: bool

    def __init__(self, context: CpuContext, n_threads: int, workers: Workers) -> None:
        self.context = context
        self.n_threads = n_threads
        self.workers = workers
        self.frontier: list[UpperNode] = []

    @abstractmethod
    def open_large_nodes(self, nodes: list[UpperNode]) -> list[UpperNode]:
        """The nodes that the driver should search, with scales. The others join the frontier."""

    @abstractmethod
    def build_histograms(self, nodes: list[UpperNode]) -> None:
        """Give each node the histogram of its rows."""

    @abstractmethod
    def search(self, worker: Worker, node: UpperNode, draws: tuple[int, int]) -> FoundSplit:
        """A node's best split among a range of its feature draws."""

    @abstractmethod
    def split_nodes(self, nodes: list[UpperNode], splits: list[FoundSplit]) -> list[UpperNode]:
        """Send the nodes' rows to their children, and return those."""

    def count_shares(self, nodes: list[UpperNode]) -> int:
        """How many jobs share the features of each node."""
        return math.ceil(self.n_threads / len(nodes))

    def find_splits(self, nodes: list[UpperNode]) -> list[FoundSplit]:
        """Each node's best split."""
        context = self.context
        all_draws = (0, context.params.max_features)

        def search(job: tuple[UpperNode, tuple[int, int]]) -> FoundSplit:
            with self.workers.lend() as worker:
                return self.search(worker, *job)

        if (
            self.keeps_histograms
            and context.sizes.n_words < context.tuning.min_shared_histogram_words
        ):
            # Scanning is quick, but refining a cut takes a pass over the node's rows.
            n_threads = self.n_threads if context.request.lossy_values else 1
            return run_jobs(search, [(node, all_draws) for node in nodes], n_threads)
        shares = even_ranges(context.params.max_features, self.count_shares(nodes))
        jobs = [(node, share) for node in nodes for share in shares]
        results = run_jobs(search, jobs, self.n_threads)
        if len(shares) == 1:
            return results
        context.note_path("shared_searches")
        splits = []
        for number, node in enumerate(nodes):
            best, *rivals = results[number * len(shares) : (number + 1) * len(shares)]
            for rival in rivals:
                if beats(rival.score, rival.rank, best.score, best.rank):
                    best = rival
            if best.score == -np.inf:  # Only a search of all draws goes on to more features.
                best = search((node, all_draws))
            splits.append(best)
        return splits

    def close(self, node: UpperNode) -> None:
        """Let nothing search a node again."""
        node.task["depth"] = self.context.params.max_depth
        node.set_histogram(None)

    def end_as_leaf(self, node: UpperNode) -> None:
        self.close(node)
        self.frontier.append(node)

    def grow(self, nodes: list[UpperNode]) -> None:
        """Split some roots and their descendants, until all that are left are in the frontier."""
        while large := self.open_large_nodes(nodes):
            lacking = [node for node in large if not node.task["has_histogram"][0]]
            if self.keeps_histograms and lacking:
                self.build_histograms(lacking)
            parents = []
            splits = []
            for node, split in zip(large, self.find_splits(large), strict=True):
                if split.is_worth_making:
                    parents.append(node)
                    splits.append(split)
                else:
                    self.end_as_leaf(node)
            nodes = self.split_nodes(parents, splits) if parents else []
