"""Send small nodes' rows to one worker each, which grows their subtrees."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from fasttree.distributed.grow.shards import Shard, fill_outline
from fasttree.distributed.grow.steps import NodeSet, Rows
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.depthwise import Node
from fasttree.grow.cpu.worker import Worker
from fasttree.grow.request import GrowRequest
from fasttree_kernels.cpu.grow.state import ROW_MASK
from fasttree_kernels.records import Trees


class Cargo(NamedTuple):
    """One shard's rows of some nodes, node by node.

    part    their codes, targets, and weights or None
    words   (whole weight << 32 | row in the whole table)
    counts  (n_nodes,)
    """

    part: tuple[np.ndarray, np.ndarray, Any]
    words: np.ndarray
    counts: np.ndarray


def bundle(nodes: list[Node], n_bundles: int) -> list[list[Node]]:
    """At most `n_bundles` groups, of about equally many rows."""
    bundles: list[list[Node]] = [[] for _ in range(min(n_bundles, len(nodes)))]
    loads = [(0, at) for at in range(len(bundles))]
    for node in sorted(nodes, key=lambda node: -node.n_rows):
        load, at = loads[0]
        bundles[at].append(node)
        heapq.heapreplace(loads, (load + node.n_rows, at))
    return bundles


def pack(numbers: np.ndarray, shard: Shard, rows: Rows) -> Cargo:
    words = np.concatenate([rows.words(number) for number in numbers])
    own = words & ROW_MASK
    values, _, weights = shard.request.targets
    part = (
        shard.request.bins.codes.take(own, axis=0),
        values.take(own, axis=0),
        None if weights is None else weights.take(own),
    )
    return Cargo(part, words - own + shard.table_rows(own), np.diff(rows.ranges[numbers])[:, 0])


def grow_subtrees(outline: GrowRequest, node_set: NodeSet, *cargoes: Cargo) -> Trees:
    """A tree for each node of the request. Items get the order that they have in one process."""
    parts, all_words, counts = zip(*cargoes, strict=True)
    context = CpuContext(fill_outline(outline, list(parts)))
    words = np.concatenate(all_words)
    nodes = np.tile(np.arange(len(node_set.tasks)), len(cargoes)).repeat(np.concatenate(counts))
    order = (nodes << 32 | words & ROW_MASK).argsort(kind="stable")
    items = context.empty_items()
    sizes = np.sum(counts, axis=0)
    items[: 2 * len(order) : 2] = words[order] & ~ROW_MASK | order
    items.view(np.float64)[1 : 2 * len(order) : 2] = context.first_targets[order]
    tasks = node_set.tasks_in(context, np.column_stack([sizes.cumsum() - sizes, sizes.cumsum()]))
    return Worker(context).grow_subtrees(tasks, items, np.empty(2 * sizes.max(), np.int64))
