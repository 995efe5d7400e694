"""Send small nodes' rows to one worker each, which grows their subtrees."""

import heapq
from typing import NamedTuple

import numpy as np

from fasttree.distributed.grow.shards import RowData, Shard, with_rows
from fasttree.distributed.grow.steps import NodeSet, ShardEntries
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.depthwise import UpperNode
from fasttree.grow.cpu.roots import empty_entries
from fasttree.grow.cpu.worker import Worker
from fasttree.grow.request import GrowRequest
from fasttree_kernels.cpu.node.records import ROW_ENTRY
from fasttree_kernels.records import Trees


class RowPayload(NamedTuple):
    """One shard's rows of some nodes, node by node.

    Attributes
    ----------
    data : RowData
    table_rows, entry_weights : ndarray of shape (n_rows,), dtype int32
        Their numbers in the whole table, and the weights of their entries.
    counts : ndarray of shape (n_nodes,)
    """

    data: RowData
    table_rows: np.ndarray
    entry_weights: np.ndarray
    counts: np.ndarray


def group_nodes(nodes: list[UpperNode], n_groups: int) -> list[list[UpperNode]]:
    """At most `n_groups` groups, of about equally many rows."""
    groups: list[list[UpperNode]] = [[] for _ in range(min(n_groups, len(nodes)))]
    loads = [(0, number) for number in range(len(groups))]
    for node in sorted(nodes, key=lambda node: -node.n_rows):
        load, lightest = loads[0]
        groups[lightest].append(node)
        heapq.heapreplace(loads, (load + node.n_rows, lightest))
    return groups


def pack_rows(numbers: np.ndarray, shard: Shard, rows: ShardEntries) -> RowPayload:
    """The shard's rows of the nodes of these numbers."""
    entries = [rows.of_node(number) for number in numbers]
    shard_rows = np.concatenate([part["row"] for part in entries], dtype=np.intp)
    values, _, weights = shard.request.targets
    data = (
        shard.request.bins.codes.take(shard_rows, axis=0),
        values.take(shard_rows, axis=0),
        None if weights is None else weights.take(shard_rows),
        shard.lossy_values(shard_rows),
    )
    return RowPayload(
        data=data,
        table_rows=shard.table_rows(shard_rows).astype(np.int32),
        entry_weights=np.concatenate([part["weight"] for part in entries]),
        counts=np.array([len(part) for part in entries]),
    )


def grow_subtrees(empty_request: GrowRequest, node_set: NodeSet, *payloads: RowPayload) -> Trees:
    """A tree for each node, from every shard's payload."""
    chunks, table_rows, entry_weights, counts = zip(*payloads, strict=True)
    context = CpuContext(with_rows(empty_request, chunks))
    # Sort by node and then by row, so that entries have the order that they have in one process.
    nodes = np.tile(np.arange(len(node_set.tasks)), len(payloads)).repeat(np.concatenate(counts))
    order = ((nodes << 32) | np.concatenate(table_rows)).argsort(kind="stable")
    entries = empty_entries(len(order))
    entries["row"][: len(order)] = order
    entries["weight"][: len(order)] = np.concatenate(entry_weights)[order]
    entries["target"][: len(order)] = context.first_targets[order]
    sizes = np.sum(counts, axis=0)
    stops = sizes.cumsum()
    tasks = node_set.tasks_in(context, np.column_stack([stops - sizes, stops]))
    return Worker(context).grow_subtrees(tasks, entries, np.empty(sizes.max(), ROW_ENTRY))
