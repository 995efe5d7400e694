"""Grow several trees at once on rows that stay on their workers, a depth at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.distributed.cluster import Cluster
from fasttree.distributed.grow import steps, subtrees
from fasttree.distributed.grow.sharded_rows import ShardedRows, log, log_round_trip
from fasttree.distributed.grow.shards import (
    bytes_per_row,
    cluster_values,
    make_shards,
    without_rows,
)
from fasttree.distributed.grow.steps import NodeReport, NodeSet, blank_entry
from fasttree.distributed.grow.value_search import ValueSearch, Zooms, zoomed_histogram
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.depthwise import (
    DepthwiseDriver,
    UpperNode,
    UpperTree,
    stack_splits,
    subtract_histogram,
)
from fasttree.grow.cpu.roots import new_roots
from fasttree.grow.cpu.worker import FoundSplit, Worker, Workers
from fasttree.grow.memory import ENTRY_BYTES
from fasttree.grow.request import GrowRequest
from fasttree.model.merging import merge_leaves
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import concatenate, join_trees, take_tree
from fasttree.threads import even_ranges
from fasttree_kernels import formulas
from fasttree_kernels.cpu.grow.node_stats import NodeStats
from fasttree_kernels.cpu.node import quantiser
from fasttree_kernels.cpu.node.records import TASK, Task
from fasttree_kernels.records import Trees

_MIN_SHARED_BYTES = 1 << 23  # Sending less takes no longer than a round trip.
_SUBTREES_PER_THREAD = 2
_MAX_DEPTH_BYTES = 1 << 30  # Of one depth's histograms, which the client holds by choice.
_PACKING_COST = 4  # Rows must be gathered and sorted, so a byte of them costs this many others.
_GROUPS_IN_MEMORY = 12  # Packing, sending and growing each hold the rows, on every thread.
_BATCH_SHARE = 0.25  # Of the cluster's memory, for the trees that grow at once.
_TASK_RECORD = np.dtype((np.record, TASK))


@dataclass
class _RemoteNode:
    """What the driver knows of a node's rows.

    Attributes
    ----------
    number : int
        Its place in every `ShardEntries.ranges`.
    centres : ndarray of shape (n_outputs,)
        As in `NodeSet`.
    stats : NodeStats
    first_targets : ndarray of shape (n_outputs,)
        These two are its part of a `NodeReport`.
    """

    number: int
    centres: np.ndarray
    stats: NodeStats
    first_targets: np.ndarray


def _task_of(node: UpperNode) -> Task:
    """A node's task with its fields as attributes, as the kernels' functions take it."""
    return node.task.view(_TASK_RECORD)[0]


class ShardDriver(DepthwiseDriver):
    """Splits the large nodes of several trees, whose rows lie in shards on the workers."""

    keeps_histograms = True

    def __init__(
        self, cluster: Cluster, shards: list[Any], request: GrowRequest, empty_request: GrowRequest
    ) -> None:
        context = CpuContext(empty_request, is_shard=True)
        # Its searches get no row entries, and kernels do not check their bounds.
        assert not context.specialisation.criterion_type.scores_from_rows
        super().__init__(context, request.n_threads, Workers(context))
        self.cluster = cluster
        self.rows = ShardedRows(cluster.client, shards)
        self._remote: dict[UpperNode, _RemoteNode] = {}
        # Of all the trees together.
        self._n_nodes = 0
        self._n_rows = 0
        self._payload_row_bytes = bytes_per_row(request) + ENTRY_BYTES // 2
        group_bytes = cluster.memory / (_GROUPS_IN_MEMORY * max(cluster.threads.values()))
        self._max_group_rows = group_bytes / (self._payload_row_bytes + ENTRY_BYTES)
        self._zooms: Zooms = {}  # Of the nodes that are being searched.
        self._values = None
        if lossy_values := cluster_values(request):
            self._values = ValueSearch(context, list(lossy_values.dtypes), self.rows)

    # ---- Round trips

    def _node_set(self, nodes: list[UpperNode]) -> NodeSet:
        return NodeSet(
            numbers=np.array([self._remote[node].number for node in nodes]),
            tasks=concatenate([node.task for node in nodes]),
            centres=np.array([self._remote[node].centres for node in nodes]),
        )

    def _fetch_report(self, node_set: NodeSet, wanted: np.ndarray) -> NodeReport:
        step = partial(steps.report_nodes, node_set, wanted)
        report = self.rows.merged(step, steps.merge_reports).result()
        log_round_trip("histograms", node_set, report.nbytes)
        return report

    def _note_report(self, nodes: list[UpperNode], node_set: NodeSet, report: NodeReport) -> None:
        for place, node in enumerate(nodes):
            self._remote[node] = _RemoteNode(
                number=int(node_set.numbers[place]),
                centres=node_set.centres[place],
                stats=NodeStats._make(array[place] for array in report.stats),
                first_targets=report.first_targets[place],
            )

    def _add_weights(
        self, nodes: list[UpperNode], to_fixed: Callable[..., Any], scales: list[Any]
    ) -> Any:
        numbers = [self._remote[node].number for node in nodes]
        by_number = dict(zip(numbers, scales, strict=True))
        return self.rows.merged(partial(steps.add_weights, to_fixed, by_number), sum).result()

    # ---- Which nodes stay spread over the shards, and their scales

    def is_large(self, n_rows: float, depth: int) -> bool:
        """Whether a node fits no worker, or its rows cost more to send than its histograms."""
        if n_rows > self._max_group_rows:
            return True
        if self._n_rows * self._payload_row_bytes < _MIN_SHARED_BYTES:
            return False
        n_depths = self.context.params.max_depth - depth
        if n_rows * _SUBTREES_PER_THREAD * self.cluster.n_threads > self._n_rows:
            n_depths = 1  # Its subtree would keep the other threads waiting.
        # A pair of children takes a histogram from each shard, and one by way of the scheduler.
        pair_bytes = 8 * self.context.sizes.n_words * (len(self.rows.shards) + 2)
        histogram_bytes = pair_bytes << min(n_depths - 1, 62)
        return histogram_bytes < _PACKING_COST * n_rows * self._payload_row_bytes

    def _target_range(self, node: UpperNode) -> quantiser.TargetRange:
        """What `quantiser.open_node` would measure from the rows."""
        remote = self._remote[node]
        data = self.context.data
        lowest = remote.stats.min_targets
        highest = remote.stats.max_targets
        if data.targets.n_outputs == 1:
            centre, radius = data.quantiser.centre_and_radius(lowest[0], highest[0])
            return lowest[0] < highest[0], centre, radius
        firsts = remote.first_targets
        first_radius = max(first - data.quantiser.output_centre(first) for first in firsts)
        max_gap = max((highest - firsts).max(), (firsts - lowest).max())
        return max_gap > 0, 0.0, max_gap + first_radius

    def _give_scales(self, nodes: list[UpperNode]) -> None:
        """As `quantiser.open_node` does. Float weights take two round trips."""
        data = self.context.data
        weight_scales = [1.0] * len(nodes)
        weights = [node.task["weight"][0] for node in nodes]
        if self.context.has_float_weights:
            max_weights = [self._remote[node].stats.max_weights for node in nodes]
            coarse_totals = self._add_weights(nodes, formulas.coarse_weight, max_weights)
            weight_scales = [
                formulas.weight_scale(max_weight, coarse_total, data.quantiser.count_bits)
                for max_weight, coarse_total in zip(max_weights, coarse_totals, strict=True)
            ]
            weights = self._add_weights(nodes, formulas.fixed_weight, weight_scales)
        for node, weight_scale, weight in zip(nodes, weight_scales, weights, strict=True):
            task = _task_of(node)
            task.weight_scale = weight_scale
            task.weight = weight
            remote = self._remote[node]
            remote.centres = remote.first_targets
            _, centre, radius = self._target_range(node)
            quantiser.scale_targets(data, task, centre, radius)

    @np.errstate(over="ignore", under="ignore")
    def open_large_nodes(self, nodes: list[UpperNode]) -> list[UpperNode]:
        context = self.context
        large = list[UpperNode]()
        stale = []
        max_large = _MAX_DEPTH_BYTES // (8 * context.sizes.n_words)
        for node in sorted(nodes, key=lambda node: -node.n_rows):
            task = _task_of(node)
            if quantiser.is_closed(context.params, task):
                self.end_as_leaf(node)
                continue
            targets_differ, _, radius = self._target_range(node)
            has_room = len(large) < max_large or node.n_rows > self._max_group_rows
            # A node of few rows zooms by ranking its values, which takes them all in one place.
            may_rank = self._values and node.n_rows <= formulas.FEW_ROWS
            if not targets_differ:
                self.end_as_leaf(node)
            elif has_room and not may_rank and self.is_large(node.n_rows, node.depth):
                large.append(node)
                if not radius > quantiser.needed_radius(context.data, task):
                    stale.append(node)
            else:
                node.set_histogram(None)
                self.frontier.append(node)
        if stale:
            self._give_scales(stale)
        return large

    # ---- The driver's steps

    def build_histograms(self, nodes: list[UpperNode]) -> None:
        node_set = self._node_set(nodes)
        report = self._fetch_report(node_set, np.arange(len(nodes)))
        self._note_report(nodes, node_set, report)
        for node, histogram in zip(nodes, report.histograms, strict=True):
            node.set_histogram(histogram.copy())

    def search(self, worker: Worker, node: UpperNode, draws: tuple[int, int]) -> FoundSplit:
        """With its histogram and its squares, the search of a node reads no rows."""
        stats = self._remote[node].stats
        state = np.asarray(worker.scratch.search)
        state["has_squares"] = True
        state["weight_squares"] = stats.weight_squares
        state["target_squares"] = stats.target_squares
        state["low_target_squares"] = stats.low_target_squares
        histogram = zoomed_histogram(self.context, node, self._zooms)
        return worker.search(node.as_rows(blank_entry()), histogram, draws)

    def find_splits(self, nodes: list[UpperNode]) -> list[FoundSplit]:
        if self._values is None:
            return super().find_splits(nodes)
        node_set = self._node_set(nodes)
        self._zooms = self._values.zoom(nodes, node_set)
        splits = super().find_splits(nodes)
        self._values.refine(nodes, node_set, self._zooms, splits)
        self._zooms = {}
        return splits

    def _choose_histograms(self, parents: list[UpperNode], child_weights: np.ndarray) -> list[int]:
        """The children whose histograms to build: each lighter one whose sibling will be large.

        Their rows are only counted in the same round trip, so weight stands in for size.
        `child_weights` has the shape (n_parents, 2), and the result counts through it.
        """
        depth = parents[0].depth + 1
        if depth >= self.context.params.max_depth:
            return []
        heavier_shares = child_weights.max(axis=1) / child_weights.sum(axis=1)
        lighter_sides = child_weights.argmin(axis=1).tolist()
        return [
            2 * place + lighter_sides[place]
            for place, parent in enumerate(parents)
            if self.is_large(parent.n_rows * heavier_shares[place], depth)
        ]

    def split_nodes(self, nodes: list[UpperNode], splits: list[FoundSplit]) -> list[UpperNode]:
        parents = self._node_set(nodes)
        records, level_sides = stack_splits(splits)
        step = partial(steps.partition_nodes, parents.numbers, records, level_sides)
        self.rows.entries = self.rows.map(step)

        left_weights = records["left_weight"]
        child_weights = np.column_stack([left_weights, parents.tasks["weight"] - left_weights])
        tasks = parents.tasks.repeat(2)
        tasks["weight"] = child_weights.ravel()
        tasks["depth"] += 1
        numbers = self._n_nodes + np.arange(len(tasks))
        self._n_nodes += len(tasks)
        node_set = NodeSet(numbers=numbers, tasks=tasks, centres=parents.centres.repeat(2, axis=0))
        wanted = self._choose_histograms(nodes, child_weights)
        report = self._fetch_report(node_set, np.array(wanted, np.int64))

        children = list[UpperNode]()
        for node, split, n_left in zip(nodes, splits, report.counts[::2].tolist(), strict=True):
            children += node.tree.add_split(self.context.data.bins, node, split, n_left)
            del self._remote[node]
        self._note_report(children, node_set, report)
        for place, histogram in zip(wanted, report.histograms, strict=True):
            sibling = children[place ^ 1]
            children[place].set_histogram(histogram.copy())
            subtract_histogram(nodes[place // 2], children[place], sibling)
        return children

    # ---- The roots and the frontier

    def _init_roots(self, seeds: np.ndarray) -> list[UpperNode]:
        step = partial(steps.init_roots, seeds.tolist())
        self.rows.entries = self.cluster.client.map(step, self.rows.shards, pure=False)
        tasks = new_roots(seeds, 0)
        centres = np.zeros((len(seeds), self.context.data.targets.n_outputs))
        node_set = NodeSet(numbers=np.arange(len(seeds)), tasks=tasks, centres=centres)
        report = self._fetch_report(node_set, np.empty(0, np.int64))
        tasks["weight"] = report.stats.integer_weights
        tasks["stop"] = report.counts
        self._n_nodes = len(seeds)
        self._n_rows = int(report.counts.sum())
        roots = [
            UpperNode(UpperTree(), tasks[tree : tree + 1], 0, n_rows)
            for tree, n_rows in enumerate(report.counts.tolist())
        ]
        self._note_report(roots, node_set, report)
        return roots

    def _submit_subtrees(self, groups: list[list[UpperNode]]) -> list[Any]:
        """For each group of nodes, a future of their subtrees."""
        workers = self.cluster.threads_in_turn()
        futures = []
        for number, group in enumerate(groups):
            node_set = self._node_set(group)
            payloads = self.rows.map(partial(subtrees.pack_rows, node_set.numbers))
            step = partial(subtrees.grow_subtrees, self.context.request, node_set)
            futures.append(
                self.cluster.submit(step, *payloads, near=workers[number % len(workers)])
            )
        return futures

    def _merge_leaves(self, futures: list[Any]) -> list[Trees]:
        """A one-leaf tree for each leaf, from futures of `steps.write_leaves`."""
        request = self.context.request
        places, parts = zip(*filter(None, self.cluster.client.gather(futures)), strict=True)
        # Merging needs only the totals, so it does not matter how the outputs share the classes.
        output_spec = OutputSpec((request.targets.n_classes, *[0] * (request.n_outputs - 1)))
        return merge_leaves(
            join_trees(parts), np.concatenate(places), output_spec, request.criterion
        )

    def _grow_frontier(self) -> dict[UpperNode, Trees]:
        """The subtree of each node of the frontier. A leaf's rows stay where they are."""
        max_depth = self.context.params.max_depth
        leaves = [node for node in self.frontier if node.depth == max_depth]
        small = [node for node in self.frontier if node.depth < max_depth]
        n_rows = sum(node.n_rows for node in small)
        n_groups = max(self.cluster.n_threads, int(n_rows / self._max_group_rows) + 1)
        groups = subtrees.group_nodes(small, n_groups)
        leaf_futures = []
        if leaves:
            leaf_futures = self.rows.map(
                partial(steps.write_leaves, self._node_set(leaves).numbers)
            )
        subtree_futures = self._submit_subtrees(groups)
        self.rows.entries = []  # Let the workers free them as soon as those steps have run.
        n_sent = n_rows * self._payload_row_bytes
        log.debug("%d leaves stay, and %d subtrees take %d bytes", len(leaves), len(small), n_sent)

        grown: dict[UpperNode, Trees] = {}
        if leaves:
            grown |= dict(zip(leaves, self._merge_leaves(leaf_futures), strict=True))
        for group, future in zip(groups, subtree_futures, strict=True):
            trees = Trees._make(map(as_kernel_array, future.result()))  # Grafting writes to them.
            grown |= {node: take_tree(trees, place) for place, node in enumerate(group)}
        return grown

    def grow_trees(self, seeds: np.ndarray) -> list[Trees]:
        """A tree for each seed."""
        roots = self._init_roots(seeds)
        self.grow(roots)
        grown = self._grow_frontier()
        frontiers = {root.tree: list[UpperNode]() for root in roots}
        for node in self.frontier:
            frontiers[node.tree].append(node)
        return [
            tree.complete(frontier, [grown[node] for node in frontier], self.n_threads)
            for tree, frontier in frontiers.items()
        ]


def grow_by_rows(cluster: Cluster, request: GrowRequest) -> Trees:
    """Grow the trees in batches of as many as the cluster's memory holds."""
    empty_request = without_rows(request)
    shards = make_shards(cluster, request, empty_request)
    tree_bytes = len(request.bins.codes) * 2 * (ENTRY_BYTES + bytes_per_row(request))
    n_at_once = max(1.0, _BATCH_SHARE * cluster.memory * len(cluster.threads) / tree_bytes)
    trees = list[Trees]()
    for start, stop in even_ranges(len(request.seeds), math.ceil(len(request.seeds) / n_at_once)):
        driver = ShardDriver(cluster, shards, request, empty_request)
        trees += driver.grow_trees(request.seeds[start:stop].astype(np.int64))
        request.on_progress(stop - start)
    return join_trees(trees, request.n_threads)
