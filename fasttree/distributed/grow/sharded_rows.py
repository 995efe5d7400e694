"""The client's handle on the shards, by which it runs a step on each."""

from collections.abc import Callable
from typing import Any

from fasttree.distributed.futures import merge_in_tree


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
