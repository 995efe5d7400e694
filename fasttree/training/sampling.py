"""Which rows each tree of a forest learns from."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any, Self

import numpy as np

from fasttree.data.inputs import is_collection
from fasttree.device import to_host
from fasttree.distributed.bootstrap import windows_on_cluster
from fasttree.distributed.cluster import chunk_lengths, current_client
from fasttree.distributed.futures import map_to_array
from fasttree.grow.bootstrap import Bootstrap
from fasttree.grow.request import GrowRequest
from fasttree.model.packing import join_trees
from fasttree.threads import run_jobs
from fasttree.training.params import is_fraction, is_integer, refuse
from fasttree.training.weights import balance, total_weight
from fasttree_kernels.records import MAX_ROWS, Trees


def make_bootstrap(max_samples: Any, n_rows: int, weights: np.ndarray | None) -> Bootstrap:
    """As in scikit-learn, rows are drawn by weight, and a fraction is of the total weight."""
    n_draws: float
    if max_samples is None:
        n_draws = n_rows
    elif is_integer(max_samples, 1):
        n_draws = max_samples
    elif is_fraction(max_samples, math.inf):
        total = n_rows if weights is None else total_weight(weights)
        n_draws = max(1, float(max_samples) * total)
        if n_draws < max(10, n_rows ** (1 / 3)):
            warnings.warn(
                f"max_samples={max_samples} of a total weight of {total} results in a low number "
                f"({int(n_draws)}) of bootstrap samples. Pass max_samples as an integer instead.",
                stacklevel=4,
            )
    else:
        refuse("max_samples", max_samples, "None, an integer from 1 or a positive fraction")
    if n_draws > MAX_ROWS:
        raise ValueError(f"max_samples={max_samples} asks for more than {MAX_ROWS} draws a tree.")
    return Bootstrap.over(n_rows, int(n_draws), weights)


@dataclass(frozen=True)
class Sampling:
    """How the trees of one `fit` took their rows: by `bootstrap`, or else all of them.

    A weighted bootstrap reveals the training weights, so a pickle leaves it out and is `forgotten`.
    """

    n_rows: int
    bootstrap: Bootstrap | None
    forgotten: bool = False

    def check_known(self) -> None:
        if self.forgotten:
            raise ValueError(
                "This forest came from scikit-learn, or drew its rows by sample or class weight "
                "and was saved, copied or fitted on a cluster, which does not keep the weights. "
                "Fit it again to learn which rows were drawn."
            )

    def row_draws(self, seed: int) -> np.ndarray:
        """(n_rows,) uint32: how often the tree with this seed drew each row."""
        self.check_known()
        if self.bootstrap is None:
            return np.ones(self.n_rows, np.uint32)
        return self.bootstrap.row_draws(seed)

    def off_cluster(self) -> "Sampling":
        """The same, unless that would keep the weights on a cluster alive."""
        if self.bootstrap is not None and is_collection(self.bootstrap.running):
            return Sampling(self.n_rows, None, forgotten=True)
        return self

    def equals(self, other: Self) -> bool:
        if self.bootstrap is None or other.bootstrap is None:
            return self.bootstrap is other.bootstrap and self == other
        return all(
            map(np.array_equal, vars(self.bootstrap).values(), vars(other.bootstrap).values())
        )

    def __getstate__(self) -> dict[str, Any]:
        if self.bootstrap is not None and len(self.bootstrap.running):
            return {"n_rows": self.n_rows, "bootstrap": None, "forgotten": True}
        return vars(self)


def grow_balanced_trees(
    request: GrowRequest, grow: Callable[[GrowRequest], Trees], backend: str
) -> Trees:
    """Grow each tree with class weights that balance its own bootstrap sample."""
    bootstrap = request.bootstrap
    numbers, n_classes, _ = request.targets
    assert bootstrap is not None
    numbers = to_host(numbers)
    n_at_once = 1 if backend in ("cuda", "cluster") else min(request.n_threads, len(request.seeds))
    threads_per_tree = -(-request.n_threads // n_at_once)
    if backend != "cuda":
        request = request.on_host()

    windows = windows_on_cluster(bootstrap, chunk_lengths(numbers)) if backend == "cluster" else []

    def row_draws(seed: int) -> Any:
        if not windows:
            return bootstrap.row_draws(seed)
        step = methodcaller("row_draws", seed)
        like = np.empty(0, np.uint32)
        return map_to_array(current_client(), step, [windows], chunk_lengths(numbers), like)

    def grow_one(number: int) -> Trees:
        seeds = request.seeds[number : number + 1]
        weights = balance(numbers, n_classes, row_draws(seeds[0]), threads_per_tree)
        targets = request.targets._replace(weights=weights)
        own = replace(
            request, targets=targets, seeds=seeds, bootstrap=None, n_threads=threads_per_tree
        )
        return grow(own)

    return join_trees(run_jobs(grow_one, range(len(request.seeds)), n_at_once), request.n_threads)
