"""One thread's scratch space, and the trees and subtrees that it grows."""

import functools

import numpy as np

from fasttree.grow.cpu.layout import Layout
from fasttree.threads import checkpoint
from fasttree_kernels.cpu import state
from fasttree_kernels.cpu.leaves import pack_leaves
from fasttree_kernels.cpu.subtree import grow_subtree
from fasttree_kernels.records import NODE, Trees

_BLOCK_ROWS = 1024


def aligned_lanes(*shape: int) -> np.ndarray:
    """Unset int64 that start on a cache line."""
    size = functools.reduce(int.__mul__, shape)
    lanes = np.empty(size + 8, np.int64)
    skip = -lanes.ctypes.data % 64 // 8
    return lanes[skip : skip + size].reshape(shape)


class Worker:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        plane = layout.data.plane
        # A node whose bins are ranked has under half as many rows as bins, and must fit one block.
        block_rows = max(_BLOCK_ROWS, (layout.most_slots + 7) // 8 * 4)
        features = np.zeros(layout.n_features, state.FEATURE_STATE)
        features["drawn"] = np.arange(layout.n_features)
        self.work = state.Work(
            aligned_lanes(3 * block_rows),
            np.empty(layout.n_features + 1, state.RUN),
            features,
            np.zeros(layout.n_planes, state.CLASS_STATE),
            aligned_lanes(layout.histogram_length),
            np.empty(2 * plane, layout.data.codes.dtype),
            np.zeros(3 * (layout.most_slots // 64 + 1), np.int64),
            aligned_lanes(4 * plane + 8).view(np.float64),
            np.zeros(1, state.COUNTERS),
            block_rows,
        )
        self.kept = aligned_lanes(layout.n_kept, layout.histogram_length)
        self._stack = np.empty(state.STACK_SIZE + 1, state.TASK)
        self._splits = np.empty(1, state.SPLIT)
        self._output = self._empty_output(0, 0)

    @functools.cached_property
    def _own_items(self) -> tuple[np.ndarray, np.ndarray]:
        return self.layout.empty_items(), self.layout.empty_items()

    def _empty_output(self, n_nodes: int, n_mixed: int) -> state.Output:
        n_classes = self.layout.criterion.n_classes
        return state.Output(
            np.empty(n_nodes, NODE),
            np.empty(n_nodes),
            np.empty(0 if n_classes else n_nodes),
            np.empty(n_mixed, np.int32),
            np.empty(n_mixed),
        )

    def _output_for(self, n_rows: int, depth: int) -> state.Output:
        """Room for the largest possible subtree. Pages that stay untouched cost no memory."""
        rules, n_classes = self.layout.rules, self.layout.criterion.n_classes
        n_leaves = min(n_rows // rules.min_samples_leaf + 1, 1 << min(rules.max_depth - depth, 31))
        n_mixed = min(n_rows, n_leaves * n_classes) if n_classes > 2 else 0
        if len(self._output.nodes) < 2 * n_leaves or len(self._output.mixed_shares) < n_mixed:
            self._output = self._empty_output(9 * n_leaves // 4, 9 * n_mixed // 8)
        return self._output

    def forget_dead_features(self) -> None:
        self.work.features["is_dead"] = 0
        self.work.counters["n_dead"] = 0

    def grow_tree(self, seed: int) -> Trees:
        items, spare = self._own_items
        return self.grow_subtree(self.layout.plant(seed, items, 1), items, spare)

    def grow_subtree(self, task: np.ndarray, items: np.ndarray, spare: np.ndarray) -> Trees:
        """Grow (1,) TASK as a tree of its own. Its histogram, if it has one, is in `kept[0]`."""
        layout, counters = self.layout, self.work.counters
        start, stop, depth = task[0].item()[:3]
        output = self._output_for(stop - start, depth)
        self._stack[:1] = task
        counters[0] = (1, 1, 0, counters[0]["n_dead"])
        arguments = (layout.criterion, layout.data, layout.rules, self.work, items, spare)
        while not grow_subtree(*arguments, self._stack, self._splits, self.kept, output):
            checkpoint()
        _, n_nodes, n_mixed, _ = counters[0].item()
        nodes, n_leaves = output.nodes[:n_nodes], n_nodes // 2 + 1
        heaviest = pack_leaves(nodes, output.weights, output.variances)
        weight_type = np.float64 if layout.real_weights else np.min_scalar_type(int(heaviest))
        return Trees(
            nodes.view(np.uint8).copy().view(NODE),
            np.array([0, n_nodes]),
            output.weights[:n_leaves].astype(weight_type),
            output.variances[:n_leaves].copy(),
            output.mixed_classes[:n_mixed].copy(),
            output.mixed_shares[:n_mixed].copy(),
            np.array([0, n_mixed]),
            np.zeros(2, np.int64),
        )
