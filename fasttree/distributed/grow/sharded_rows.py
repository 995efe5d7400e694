"""The client's handle on the shards, by which it runs a step on each."""

import logging
from collections.abc import Callable
from typing import Any

from fasttree.distributed.futures import merge_in_tree
from fasttree.distributed.grow.steps import NodeSet

log = logging.getLogger("fasttree.cluster")


def log_round_trip(purpose: str, nodes: NodeSet, reply_bytes: int) -> None:
    """The benchmarks read the four numbers in the record's arguments."""
    log.debug(
        f"Round trip for {purpose} at depth %d: %d nodes, "
        "%d bytes to each shard and %d bytes from each",
        nodes.tasks["depth"][0],
        len(nodes.tasks),
        sum(array.nbytes for array in nodes),
        reply_bytes,
    )


class ShardedRows:
    """The rows of some growing trees.

    Attributes
    ----------
    shards, entries : list of Future
        Each `Shard`, and its latest `ShardEntries`.
    """

    def __init__(self, client: Any, shards: list[Any]) -> None:
        self.client = client
        self.shards = shards
        self.entries: list[Any] = []

    def map(self, step: Callable[..., Any], *shared: Any) -> list[Any]:
        """A future of `step(shard, entries, *shared)` for each shard. `shared` may be futures."""
        inputs = [[value] * len(self.shards) for value in shared]
        return self.client.map(step, self.shards, self.entries, *inputs, pure=False)

    def merged(self, step: Callable[..., Any], merge: Callable[..., Any], *shared: Any) -> Any:
        """A future of `merge` on the results of `map`."""
        return merge_in_tree(self.client, merge, self.map(step, *shared))
