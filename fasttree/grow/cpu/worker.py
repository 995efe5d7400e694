"""One thread's scratch space, and the trees and subtrees that it grows."""

import contextlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from fasttree.arrays import aligned_int64_arrays
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.medians import with_medians
from fasttree.threads import raise_if_cancelled
from fasttree_kernels.cpu.grow import state
from fasttree_kernels.cpu.grow.leaves import pack_leaves
from fasttree_kernels.cpu.grow.subtree import grow_subtrees
from fasttree_kernels.cpu.split.level_order import NUMBER_LINES, REAL_LINES
from fasttree_kernels.cpu.split.medians import ROW_LINES
from fasttree_kernels.cpu.split.ranks import CODES_PER_VECTOR
from fasttree_kernels.cpu.split.sorted_gini import WALK_LINES
from fasttree_kernels.records import NODE, Trees

_BLOCK_ROWS = 1024


class Worker:
    def __init__(self, context: CpuContext) -> None:
        self.context = context
        plane = context.data.plane
        # A node whose bins are ranked has fewer rows than bins, and must fit one block.
        block_rows = max(_BLOCK_ROWS, context.most_slots)
        features = np.zeros(context.n_features, state.FEATURE_STATE)
        features["drawn"] = np.arange(context.n_features)
        classes = np.zeros(context.n_planes, state.CLASS_STATE)
        classes["present"] = np.arange(context.n_planes)
        length = context.histogram_length
        has_kinds = context.data.kinds is not None
        n_lines = state.N_LINES if has_kinds or context.has_medians else state.MIDDLES
        n_levels = context.level_slots + CODES_PER_VECTOR
        n_rows = context.n_rows + context.most_slots
        block, offsets, histogram, scans, kept = aligned_int64_arrays(
            2 * block_rows, block_rows, length, n_lines * plane + 8, context.n_kept * length
        )
        self.work = state.Work(
            block=block,
            offsets=offsets,
            runs=np.empty(context.n_features + 1, state.RUN),
            features=features,
            classes=classes,
            histogram=histogram,
            codes=np.empty(plane, context.data.codes.dtype),
            ranks=np.empty(plane, context.data.codes.dtype),
            words=np.zeros(3 * (context.most_slots // 64 + 1), np.int64),
            scans=scans.view(np.float64),
            kept=kept,
            stack=np.empty(state.STACK_SIZE + 1, state.TASK),
            splits=np.empty(1, state.SPLIT),
            counters=np.zeros(1, state.COUNTERS),
            sets=np.zeros(2 * (context.level_slots // 64 + 1), np.int64),
            walk=np.empty(WALK_LINES * context.most_walked_rows(), np.int64),
            level_reals=np.empty(REAL_LINES * n_levels) if has_kinds else None,
            level_numbers=np.zeros(NUMBER_LINES * n_levels, np.int32) if has_kinds else None,
            links=np.empty(context.data.n_outputs * n_rows, state.LINK)
            if context.has_medians
            else None,
            row_lines=np.empty(ROW_LINES * n_rows, np.int64) if context.has_medians else None,
        )
        self._arrays: dict[str, np.ndarray] = {}

    def _room(self, name: str, length: int, dtype: DTypeLike) -> np.ndarray:
        """An unset array that later trees use again. Pages that stay untouched cost no memory."""
        if name not in self._arrays or len(self._arrays[name]) < length:
            self._arrays[name] = np.empty(length + length // 8, dtype)
        return self._arrays[name]

    def _output_for(self, roots: np.ndarray) -> state.Output:
        """Room for the largest trees that roots can grow, whose items are in rising order."""
        params = self.context.params
        n_classes = self.context.criterion.n_classes
        n_trees = len(roots)
        n_rows = int(roots["stop"][-1] - roots["start"][0])
        depth = int(roots["depth"].min())
        most_leaves = n_trees << min(params.max_depth - depth, 31)
        n_leaves = min(n_rows // params.min_samples_leaf + n_trees, most_leaves)
        n_outputs = self.context.data.n_outputs
        n_words = -(-self.context.level_slots // 64)
        n_mixed = min(n_rows * n_outputs, n_leaves * (n_classes or n_outputs))
        n_mixed *= n_classes > 2 or n_outputs > 1
        return state.Output(
            nodes=self._room("nodes", 2 * n_leaves, NODE),
            node_starts=np.empty(n_trees + 1, np.int64),
            weights=self._room("weights", 2 * n_leaves, np.float64),
            impurities=self._room("impurities", 0 if n_classes else 2 * n_leaves, np.float64),
            mixed_classes=self._room("mixed_classes", n_mixed, np.int32),
            mixed_shares=self._room("mixed_shares", n_mixed, np.float64),
            mixed_starts=np.empty(n_trees + 1, np.int64),
            set_starts=np.empty(n_trees + 1, np.int64),
            level_sets=self._room("level_sets", n_leaves * n_words, np.int64),
        )

    def fresh_work(self) -> state.Work:
        """The scratch space, with every feature and class in play."""
        self.work.features["is_dead"] = 0
        self.work.counters["n_dead"] = 0
        self.work.classes["present"] = np.arange(self.context.n_planes)
        return self.work

    def grow_trees(self, seeds: np.ndarray) -> Trees:
        n_rows = self.context.n_rows
        items = self._room("items", 2 * (len(seeds) * n_rows + state.LOOK_AHEAD), np.int64)
        spare = self._room("spare", 2 * n_rows, np.int64)
        roots = self.context.plant_trees(seeds, items)
        trees = self.grow_subtrees(roots, items, spare)
        return (
            with_medians(trees, self.context, items, roots) if self.context.has_medians else trees
        )

    def grow_subtrees(self, roots: np.ndarray, items: np.ndarray, spare: np.ndarray) -> Trees:
        """Grow each TASK as a tree of its own. A lone root may have a histogram in `kept`."""
        context = self.context
        counters = self.work.counters
        output = self._output_for(roots)
        counters.view(np.int64)[:-1] = 0  # All but the length of the log of dead features.
        inputs = (context.criterion, context.data, context.params, self.work, roots, items, spare)
        while not grow_subtrees(*inputs, output):
            raise_if_cancelled()
        n_nodes = output.node_starts[-1] = counters["n_nodes"][0]
        n_mixed = output.mixed_starts[-1] = counters["n_mixed"][0]
        n_words = output.set_starts[-1] = counters["n_words"][0]
        nodes = output.nodes[:n_nodes]
        n_leaves = (n_nodes + len(roots)) // 2
        heaviest = pack_leaves(nodes, output.weights, output.impurities)
        weight_type = np.float64 if context.float_weights else np.min_scalar_type(int(heaviest))
        return Trees(
            nodes.view(np.uint8).copy().view(NODE),
            output.node_starts,
            output.weights[:n_leaves].astype(weight_type),
            output.impurities[:n_leaves].copy(),
            output.mixed_classes[:n_mixed].copy(),
            output.mixed_shares[:n_mixed].copy(),
            output.mixed_starts,
            output.set_starts,
            output.level_sets[:n_words].copy(),
        )


class Workers:
    """Lends each job a worker, so that there are only as many as work at once."""

    def __init__(self, context: CpuContext) -> None:
        self._layout = context
        self._idle: list[Worker] = []

    @contextlib.contextmanager
    def lend(self) -> Iterator[Worker]:
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = Worker(self._layout)
        yield worker
        self._idle.append(worker)
