"""Grow several trees at once on rows that stay on their workers, one round trip a level."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.distributed.cluster import Cluster
from fasttree.distributed.futures import merge_in_tree
from fasttree.distributed.grow import steps, subtrees
from fasttree.distributed.grow.shards import bytes_per_row, make_shards, outline
from fasttree.distributed.grow.steps import NodeSet, Survey
from fasttree.grow.cpu.context import new_roots
from fasttree.grow.cpu.depthwise import Driver, Node, Split, Top, subtract_histogram
from fasttree.grow.cpu.worker import Workers
from fasttree.grow.memory import ITEM_BYTES
from fasttree.grow.request import GrowRequest
from fasttree.model.merging import merge_leaves
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import concatenate, join_trees, take_tree
from fasttree.threads import even_ranges
from fasttree_kernels import formulas
from fasttree_kernels.cpu.grow import quantiser as frames
from fasttree_kernels.cpu.grow.node_stats import WHOLE_WEIGHT
from fasttree_kernels.cpu.grow.state import SUMMED, TASK
from fasttree_kernels.records import Trees

LEAST_SHARED_BYTES = 1 << 23  # Sending less takes no longer than a round trip.
_SUBTREES_PER_THREAD = 2
_MOST_LEVEL_BYTES = 1 << 30  # Of the histograms that the client holds by choice.
_PACKING_COST = 4  # Rows must be gathered and sorted, so a byte of them costs this many others.
_BUNDLES_IN_MEMORY = 12  # Packing, sending and growing each hold the rows, on every thread.
_BATCH_SHARE = 0.25  # Of the cluster's memory, for the trees that grow at once.
_TASK_RECORD = np.dtype((np.record, TASK))

_log = logging.getLogger("fasttree.cluster")


@dataclass
class _Facts:
    """What the driver knows of a node's rows. The arrays are its rows of a `Survey`."""

    number: int
    centres: np.ndarray
    sums: np.ndarray
    extremes: np.ndarray
    first_targets: np.ndarray


class _Shards(Driver):
    keeps_histograms = True

    def __init__(
        self, cluster: Cluster, shards: list[Any], empty_request: GrowRequest, n_threads: int
    ) -> None:
        context = steps.full_context(empty_request)
        super().__init__(context, n_threads, Workers(context))
        self.cluster = cluster
        self._shards = shards
        self._facts: dict[Node, _Facts] = {}
        self._rows: list[Any] = []  # A future of `steps.Rows` for each shard.
        self._n_nodes = self._n_rows = 0  # Of all the trees together.
        self._row_bytes = bytes_per_row(empty_request) + ITEM_BYTES // 2
        bundle_bytes = cluster.memory / (_BUNDLES_IN_MEMORY * max(cluster.threads.values()))
        self._most_bundled_rows = bundle_bytes / (self._row_bytes + ITEM_BYTES)

    # ---- Round trips

    def _on_shards(self, step: Callable[..., Any]) -> list[Any]:
        return self.cluster.client.map(step, self._shards, self._rows, pure=False)

    def _merged(self, step: Callable[..., Any], merge: Callable[..., Any]) -> Any:
        return merge_in_tree(self.cluster.client, merge, self._on_shards(step)).result()

    def _node_set(self, nodes: list[Node]) -> NodeSet:
        facts = [self._facts[node] for node in nodes]
        return NodeSet(
            np.array([own.number for own in facts]),
            concatenate([node.task for node in nodes]),
            np.array([own.centres for own in facts]),
        )

    def _survey(self, node_set: NodeSet, wanted: np.ndarray) -> Survey:
        found = self._merged(partial(steps.survey, node_set, wanted), steps.merge_surveys)
        _log.debug(
            "Round trip at depth %d: %d nodes, %d bytes to each shard and %d bytes from each",
            node_set.tasks["depth"][0],
            len(node_set.tasks),
            sum(array.nbytes for array in node_set),
            sum(array.nbytes for array in found),
        )
        return found

    def _learn(self, node: Node, node_set: NodeSet, found: Survey, at: int) -> None:
        own = (found.sums[at], found.extremes[at], found.first_targets[at])
        self._facts[node] = _Facts(int(node_set.numbers[at]), node_set.centres[at], *own)

    def _add_weights(self, nodes: list[Node], fix: Callable[..., Any], scales: list[float]) -> Any:
        by_number = {self._facts[n].number: own for n, own in zip(nodes, scales, strict=True)}
        return self._merged(partial(steps.add_weights, fix, by_number), sum)

    # ---- Which nodes stay spread over the shards, and their frames

    def is_large(self, n_rows: float, depth: int) -> bool:
        """Whether a node fits no worker, or its rows cost more to send than its histograms."""
        n_levels = self.context.params.max_depth - depth
        if n_rows > self._most_bundled_rows:
            return True
        if self._n_rows * self._row_bytes < LEAST_SHARED_BYTES:
            return False
        if n_rows * _SUBTREES_PER_THREAD * self.cluster.n_threads > self._n_rows:
            n_levels = 1  # Its subtree would keep the other threads waiting.
        # A pair of children takes a histogram from each shard, and one by way of the scheduler.
        pair_bytes = 8 * self.context.histogram_length * (len(self._shards) + 2)
        return pair_bytes << min(n_levels - 1, 62) < _PACKING_COST * n_rows * self._row_bytes

    def _extent(self, facts: _Facts) -> frames.Extent:
        """As the kernels measure it from the rows."""
        highest = facts.extremes[1::2]
        lowest = -facts.extremes[2::2]
        data = self.context.data
        if data.n_outputs > 1:
            first = facts.first_targets
            widest = max((highest - first).max(), (first - lowest).max())
            return widest > 0, 0.0, widest + (first.max() if data.is_rate else 0.0)
        (low,) = lowest
        (high,) = highest
        if data.is_rate:
            return low < high, 0.0, high
        return low < high, formulas.centre(low, high), formulas.radius(low, high)

    def _give_frames(self, nodes: list[Node]) -> None:
        context = self.context
        scales = [1.0] * len(nodes)
        totals = [node.task["weight"][0] for node in nodes]
        if context.float_weights:
            heaviest = [self._facts[node].extremes[0] for node in nodes]
            coarse = self._add_weights(nodes, formulas.coarse_weight, heaviest)
            pairs = zip(heaviest, coarse, strict=True)
            scales = [formulas.weight_scale(*own, context.data.count_bits) for own in pairs]
            totals = self._add_weights(nodes, formulas.fixed_weight, scales)
        for node, scale, total in zip(nodes, scales, totals, strict=True):
            facts = self._facts[node]
            task = _as_record(node)
            task.weight_scale, task.weight, facts.centres = scale, total, facts.first_targets
            _, centre, radius = self._extent(facts)
            frames.frame_targets(context.criterion.n_classes, context.data, task, centre, radius)

    @np.errstate(over="ignore", under="ignore")
    def open_large(self, level: list[Node]) -> list[Node]:
        context = self.context
        large = list[Node]()
        stale = []
        room = _MOST_LEVEL_BYTES // (8 * context.histogram_length)
        for node in sorted(level, key=lambda node: -node.n_rows):
            task = _as_record(node)
            if frames.is_closed(context.params, task):
                self.end_as_leaf(node)
                continue
            is_mixed, _, radius = self._extent(self._facts[node])
            has_room = len(large) < room or node.n_rows > self._most_bundled_rows
            if not is_mixed:
                self.end_as_leaf(node)
            elif has_room and self.is_large(node.n_rows, node.depth):
                large.append(node)
                if not radius > frames.needed_radius(
                    context.criterion.n_classes, context.data, task
                ):
                    stale.append(node)
            else:
                node.keep(None)
                self.ends.append(node)
        if stale:
            self._give_frames(stale)
        return large

    # ---- The driver's stages

    def build_histograms(self, nodes: list[Node]) -> None:
        node_set = self._node_set(nodes)
        found = self._survey(node_set, np.arange(len(nodes)))
        for at, node in enumerate(nodes):
            self._learn(node, node_set, found, at)
            node.keep(found.histograms[at].copy())

    def rows_of(self, node: Node) -> tuple[np.ndarray, np.void]:
        task = node.task.copy()
        task["has_histogram"] = SUMMED
        return self._facts[node].sums.copy(), task[0]

    def split(self, nodes: list[Node], splits: list[Split]) -> list[Node]:
        """The children's rows are counted in the round trip that builds their histograms.

        So weight stands in for size, in choosing which histograms to build.
        """
        parents = self._node_set(nodes)
        records = concatenate([split.record for split in splits])
        sets = np.array([split.sets for split in splits])
        self._rows = self._on_shards(partial(steps.partition, parents.numbers, records, sets))

        tasks = parents.tasks.repeat(2)
        depth = nodes[0].depth + 1
        lefts = records["left_weight"]
        weights = parents.tasks["weight"]
        tasks["weight"] = np.column_stack([lefts, weights - lefts]).ravel()
        tasks["depth"] = depth
        numbers = self._n_nodes + np.arange(len(tasks))
        node_set = NodeSet(numbers, tasks, parents.centres.repeat(2, 0))
        self._n_nodes += len(tasks)
        larger_shares = np.maximum(lefts, weights - lefts) / weights
        wanted = [
            2 * at + int(2 * lefts[at] > weights[at])
            for at, node in enumerate(nodes)
            if depth < self.context.params.max_depth
            and self.is_large(node.n_rows * larger_shares[at], depth)
        ]
        found = self._survey(node_set, np.array(wanted, np.int64))
        children = list[Node]()
        for node, split, n_left in zip(nodes, splits, found.counts[::2].tolist(), strict=True):
            children += node.top.split(self.context.data, node, split, n_left)
            del self._facts[node]
        for at, child in enumerate(children):
            self._learn(child, node_set, found, at)
        for at, histogram in zip(wanted, found.histograms, strict=True):
            children[at].keep(histogram.copy())
            subtract_histogram(nodes[at // 2], children[at], children[at ^ 1])
        return children

    # ---- Roots and ends

    def _plant(self, seeds: np.ndarray) -> list[Node]:
        step = partial(steps.plant, seeds.tolist())
        self._rows = self.cluster.client.map(step, self._shards, pure=False)
        tasks = new_roots(seeds, 0)
        n_outputs = self.context.data.n_outputs
        node_set = NodeSet(np.arange(len(seeds)), tasks, np.zeros((len(seeds), n_outputs)))
        found = self._survey(node_set, np.empty(0, np.int64))
        tasks["weight"], tasks["stop"] = found.sums[:, WHOLE_WEIGHT], found.counts
        self._n_nodes = len(seeds)
        self._n_rows = int(found.counts.sum())
        roots = [Node(Top(), tasks[at : at + 1], 0, int(n)) for at, n in enumerate(found.counts)]
        for at, root in enumerate(roots):
            self._learn(root, node_set, found, at)
        return roots

    def _finish_ends(self, output_spec: OutputSpec) -> dict[Node, Trees]:
        request = self.context.request
        client = self.cluster.client
        leaves = [node for node in self.ends if node.depth == request.params.max_depth]
        small = [node for node in self.ends if node.depth < request.params.max_depth]
        n_rows = sum(node.n_rows for node in small)
        growing = []
        written = []
        n_bundles = max(self.cluster.n_threads, int(n_rows / self._most_bundled_rows) + 1)
        bundles = subtrees.bundle(small, n_bundles)
        places = self.cluster.threads_in_turn()
        if leaves:
            written = self._on_shards(partial(steps.write_leaves, self._node_set(leaves).numbers))
        for at, node_set in enumerate(map(self._node_set, bundles)):
            cargoes = self._on_shards(partial(subtrees.pack, node_set.numbers))
            step = partial(subtrees.grow_subtrees, request, node_set)
            growing.append(self.cluster.submit(step, *cargoes, near=places[at % len(places)]))
        self._rows = cargoes = []
        n_sent = n_rows * self._row_bytes
        _log.debug("%d leaves stay, and %d subtrees take %d bytes", len(leaves), len(small), n_sent)
        done: dict[Node, Trees] = {}
        if leaves:
            owners, pieces = zip(*filter(None, client.gather(written)), strict=True)
            merged = merge_leaves(
                join_trees(pieces), np.concatenate(owners), output_spec, request.criterion
            )
            done |= dict(zip(leaves, merged, strict=True))
        for bundle, future in zip(bundles, growing, strict=True):
            grown = Trees._make(map(as_kernel_array, future.result()))  # Grafting writes to them.
            done |= {node: take_tree(grown, at) for at, node in enumerate(bundle)}
        return done

    def grow_trees(self, seeds: np.ndarray, output_spec: OutputSpec) -> list[Trees]:
        roots = self._plant(seeds)
        self.grow(roots)
        done = self._finish_ends(output_spec)
        ends = {root.top: list[Node]() for root in roots}
        for node in self.ends:
            ends[node.top].append(node)
        return [
            top.complete(own, [done[n] for n in own], self.n_threads) for top, own in ends.items()
        ]


def _as_record(node: Node) -> Any:
    """The task with its fields as attributes, as the kernels' functions take it."""
    return node.task.view(_TASK_RECORD)[0]


def _head_of(request: GrowRequest) -> OutputSpec:
    """As far as merging leaves tells heads apart: outputs may share their classes in any way."""
    n_classes = request.targets.n_classes
    n_others = request.n_outputs - 1
    return OutputSpec((n_classes, *[0] * n_others))


def grow_by_rows(cluster: Cluster, request: GrowRequest) -> Trees:
    empty_request = outline(request)
    n_rows = len(request.bins.codes)
    trees = list[Trees]()
    shards = make_shards(cluster, request, empty_request)
    tree_bytes = n_rows * 2 * (ITEM_BYTES + bytes_per_row(request))
    n_at_once = max(1.0, _BATCH_SHARE * cluster.memory * len(cluster.threads) / tree_bytes)
    for batch in even_ranges(len(request.seeds), int(np.ceil(len(request.seeds) / n_at_once))):
        seeds = request.seeds[slice(*batch)].astype(np.int64)
        driver = _Shards(cluster, shards, empty_request, request.n_threads)
        trees += driver.grow_trees(seeds, _head_of(request))
        request.on_progress(len(seeds))
    return join_trees(trees, request.n_threads)
