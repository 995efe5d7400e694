"""One thread's memory, and the kernels that it calls with it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.cut_bits import make_bit_lanes
from fasttree.grow.cpu.lanes import make_lanes
from fasttree.grow.cpu.medians import with_medians
from fasttree.grow.cpu.presorted import make_presorted
from fasttree.grow.cpu.roots import init_roots
from fasttree.grow.cpu.scratch import make_scratch, reset_scratch, with_room_in_window
from fasttree.threads import raise_if_cancelled
from fasttree_kernels.cpu.compiler.structs import new_record
from fasttree_kernels.cpu.cut_bits.subtree import grow_bit_subtrees
from fasttree_kernels.cpu.extra.subtree import grow_extra_subtrees
from fasttree_kernels.cpu.grow import stages
from fasttree_kernels.cpu.grow.leaves import pack_leaves
from fasttree_kernels.cpu.grow.subtree import grow_subtrees
from fasttree_kernels.cpu.node.records import PROGRESS, ROW_ENTRY, TASK
from fasttree_kernels.cpu.node.rows import LOOK_AHEAD, NodeRows
from fasttree_kernels.cpu.node.state import STACK_SIZE, Subtrees, TreeOutput
from fasttree_kernels.records import NODE, Trees

_FIRST_SETS = 16  # A thread begins with room for at least so many level sets.


class FoundSplit(NamedTuple):
    """The result of a search.

    Attributes
    ----------
    record : ndarray of shape (1,), dtype SPLIT
    level_sides : ndarray, dtype int64
        As in `Scratch`, but empty in place of None.
    """

    record: np.ndarray
    level_sides: np.ndarray

    @property
    def score(self) -> float:
        return float(self.record["score"][0])

    @property
    def rank(self) -> int:
        return int(self.record["rank"][0])

    @property
    def is_worth_making(self) -> bool:
        return self.score > -np.inf and not self.record["is_weak"][0]


class Worker:
    """The memory of one thread, which it uses again for each job."""

    def __init__(self, context: CpuContext) -> None:
        self.context = context
        self.criterion = context.specialisation.make_criterion(context.layout)
        self.scratch = make_scratch(context)
        self._stack = np.empty(STACK_SIZE + 1, TASK)
        self._lanes: Any = None  # `Lanes` or `BitLanes`, for nodes of up to `_max_lane_rows`.
        self._max_lane_rows = -1
        self._presorted = make_presorted(context)
        self._buffers: dict[str, np.ndarray] = {}
        level_sides = self.scratch.level_sides
        self._first_set_words = 0 if level_sides is None else _FIRST_SETS * len(level_sides)

    # ---- Whole trees and subtrees

    def grow_trees(self, seeds: np.ndarray) -> Trees:
        """Grow a tree for each seed."""
        context = self.context
        entries = self._buffer("entries", len(seeds) * context.n_rows + LOOK_AHEAD, ROW_ENTRY)
        spare_entries = self._buffer("spare_entries", context.n_rows, ROW_ENTRY)
        roots = init_roots(context, seeds, entries)
        trees = self.grow_subtrees(roots, entries, spare_entries)
        if context.request.criterion.uses_medians:
            return with_medians(trees, context, entries, roots)
        return trees

    def grow_subtrees(
        self, roots: np.ndarray, entries: np.ndarray, spare_entries: np.ndarray
    ) -> Trees:
        """Grow each TASK as a tree of its own. Their ranges of `entries` must rise.

        A lone root may have its histogram at the front of `scratch.kept_histograms`.
        """
        subtrees = Subtrees(
            roots=roots,
            entries=entries,
            spare_entries=spare_entries,
            stack=self._stack,
            presorted=self._presorted,
        )
        output = self._output_for(roots)
        while not self._grow_for_a_while(subtrees, output):
            raise_if_cancelled()
            output = self._with_room_for_sets(output)
            self.scratch = with_room_in_window(self.context, self.scratch)
        return self._copy_trees(output)

    def _grow_for_a_while(self, subtrees: Subtrees, output: TreeOutput) -> bool:
        context = self.context
        data = context.data
        if not (context.cut_tables or context.cut_bits):
            return grow_subtrees(self.criterion, data, self.scratch, subtrees, output)
        n_rows = int((subtrees.roots["stop"] - subtrees.roots["start"]).max())
        if n_rows > self._max_lane_rows:
            self._make_lanes(n_rows)
        context.note_path("bit_searches" if context.cut_bits else "lane_searches")
        grow = grow_bit_subtrees if context.cut_bits else grow_extra_subtrees
        return grow(self.criterion, data, self.scratch, self._lanes, subtrees, output)

    def _make_lanes(self, max_rows: int) -> None:
        context = self.context
        layout_type = type(context.layout)
        if context.cut_bits:
            self._lanes = make_bit_lanes(context.cut_bits, layout_type, max_rows)
        elif context.cut_tables:
            self._lanes = make_lanes(context.data, context.cut_tables, layout_type, max_rows)
        self._max_lane_rows = max_rows

    def _buffer(self, name: str, length: int, dtype: DTypeLike) -> np.ndarray:
        """An unset array that later trees use again. Pages that stay untouched cost no memory."""
        if name not in self._buffers or len(self._buffers[name]) < length:
            self._buffers[name] = np.empty(length + length // 8, dtype)
        return self._buffers[name]

    def _output_for(self, roots: np.ndarray) -> TreeOutput:
        """Room for the largest trees that some roots can grow, apart from their level sets."""
        params = self.context.params
        n_classes = self.context.data.targets.n_classes
        n_outputs = self.context.data.targets.n_outputs
        n_trees = len(roots)
        n_rows = int(roots["stop"][-1] - roots["start"][0])
        n_depths = min(params.max_depth - int(roots["depth"].min()), 31)
        n_leaves = min(n_rows // params.min_samples_leaf + n_trees, n_trees << n_depths)
        n_nodes = 2 * n_leaves
        n_mixed = 0
        if n_classes > 2 or n_outputs > 1:
            n_mixed = min(n_rows * n_outputs, n_leaves * (n_classes or n_outputs))
        return TreeOutput(
            progress=new_record(PROGRESS),
            nodes=self._buffer("nodes", n_nodes, NODE),
            node_starts=np.empty(n_trees + 1, np.int64),
            weights=self._buffer("weights", n_nodes, np.float64),
            impurities=self._buffer("impurities", 0 if n_classes else n_nodes, np.float64),
            mixed_classes=self._buffer("mixed_classes", n_mixed, np.int32),
            mixed_shares=self._buffer("mixed_shares", n_mixed, np.float64),
            mixed_starts=np.empty(n_trees + 1, np.int64),
            set_starts=np.empty(n_trees + 1, np.int64),
            level_sets=self._buffer("level_sets", self._first_set_words, np.int64),
        )

    def _with_room_for_sets(self, output: TreeOutput) -> TreeOutput:
        """Keep half of `level_sets` free. Room for a bit set at every split could be gigabytes."""
        n_words = int(np.asarray(output.progress)["n_words"])
        if 2 * n_words <= len(output.level_sets):
            return output
        level_sets = self._buffer("level_sets", 4 * n_words, np.int64)
        level_sets[:n_words] = output.level_sets[:n_words]
        return output._replace(level_sets=level_sets)

    def _copy_trees(self, output: TreeOutput) -> Trees:
        """The finished trees, in arrays of their own."""
        progress = np.asarray(output.progress)[()]
        n_nodes = output.node_starts[-1] = progress["n_nodes"]
        n_mixed = output.mixed_starts[-1] = progress["n_mixed"]
        n_words = output.set_starts[-1] = progress["n_words"]
        n_leaves = (n_nodes + progress["n_roots"]) // 2
        nodes = output.nodes[:n_nodes]
        max_weight = pack_leaves(nodes, output.weights, output.impurities)
        has_float_weights = self.context.has_float_weights
        weight_dtype = np.float64 if has_float_weights else np.min_scalar_type(int(max_weight))
        return Trees(
            nodes=nodes.view(np.uint8).copy().view(NODE),  # NumPy copies records field by field.
            node_starts=output.node_starts,
            leaf_weights=output.weights[:n_leaves].astype(weight_dtype),
            leaf_impurities=output.impurities[:n_leaves].copy(),
            mixed_classes=output.mixed_classes[:n_mixed].copy(),
            mixed_shares=output.mixed_shares[:n_mixed].copy(),
            mixed_starts=output.mixed_starts,
            set_starts=output.set_starts,
            level_sets=output.level_sets[:n_words].copy(),
        )

    # ---- Single steps, for the depthwise drivers

    def build_histograms(self, entries: np.ndarray, tasks: np.ndarray, out: np.ndarray) -> None:
        """Write a histogram of all features for each TASK, end to end, to the flat `out`."""
        context = self.context
        reset_scratch(self.scratch)
        stages.build_histograms(context.layout, context.data, self.scratch, entries, tasks, out)

    def search(
        self, rows: NodeRows, histogram: np.ndarray | None, draws: tuple[int, int]
    ) -> FoundSplit:
        """The best split of a node that has scales, among a range of its feature draws.

        `histogram` is the node's, if its task `has_histogram`.
        """
        scratch = self.scratch
        reset_scratch(scratch)
        if histogram is None:
            histogram = scratch.batch.histogram  # Not read, but the kernel needs an array.
        stages.search_node(self.criterion, self.context.data, scratch, rows, histogram, draws)
        self.scratch = with_room_in_window(self.context, scratch)
        if self.scratch is not scratch:
            return self.search(rows, histogram, draws)
        level_sides = (
            np.empty(0, np.int64) if scratch.level_sides is None else scratch.level_sides.copy()
        )
        return FoundSplit(np.array(scratch.split, ndmin=1), level_sides)

    def partition(self, rows: NodeRows, spare_entries: np.ndarray) -> int:
        """Carry out the split that `search` has just found. Return how many rows go left."""
        return stages.partition_node(self.context.data.bins, self.scratch, rows, spare_entries)


class Workers:
    """Lends each job a worker, so that there are only as many as work at once."""

    def __init__(
        self, context: CpuContext, make_worker: Callable[[CpuContext], Worker] = Worker
    ) -> None:
        self._context = context
        self._make_worker = make_worker
        self._idle: list[Worker] = []

    @contextlib.contextmanager
    def lend(self) -> Iterator[Worker]:
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = self._make_worker(self._context)
        yield worker
        self._idle.append(worker)
