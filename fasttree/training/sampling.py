"""Turn a forest's settings into the rows and weights that each tree gets."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fasttree.bootstrap import Sampling
from fasttree.device import to_host
from fasttree.grow.request import GrowRequest
from fasttree.model.packing import join_trees
from fasttree.threads import run_jobs
from fasttree.training.executor import Executor
from fasttree.training.pools import check_max_samples, make_sampler
from fasttree.training.training_set import TrainingSet
from fasttree.training.vectors import RowBlocks
from fasttree.training.weights import balance, total_weight
from fasttree.validation import is_integer, warn
from fasttree_kernels.records import MAX_ROWS, Trees


def count_draws(
    max_samples: Any, n_rows: int, weights: np.ndarray | None, blocks: RowBlocks
) -> int:
    """The draws of each tree. As in scikit-learn, a fraction is of the total weight."""
    n_draws: float
    if max_samples is None:
        n_draws = n_rows
    elif is_integer(max_samples):
        n_draws = max_samples
    else:
        total = n_rows if weights is None else total_weight(weights, blocks)
        n_draws = max(1, float(max_samples) * total)
        if n_draws < max(10, n_rows ** (1 / 3)):
            warn(
                f"max_samples={max_samples} of a total weight of {total} results in a low number "
                f"({int(n_draws)}) of bootstrap samples. Pass max_samples as an integer instead."
            )
    if n_draws > MAX_ROWS:
        raise ValueError(f"max_samples={max_samples} asks for more than {MAX_ROWS} draws a tree.")
    return int(n_draws)


def make_sampling(settings: Mapping[str, Any], training_set: TrainingSet) -> Sampling:
    """As in scikit-learn, a bootstrap draws rows in proportion to their weights."""
    executor = training_set.executor
    n_rows = executor.table.shape[0]
    if not settings["bootstrap"]:
        return Sampling(n_rows, None)
    check_max_samples(settings["max_samples"])
    groups = training_set.groups
    if not settings["replace"] or settings.get("class_samples") is not None or groups is not None:
        sampler = make_sampler(settings, training_set.classes, training_set.targets, groups)
        return Sampling(n_rows, None, sampler=sampler)
    weights = training_set.targets.weights
    n_draws = count_draws(settings["max_samples"], n_rows, weights, executor.blocks)
    return Sampling(n_rows, executor.bootstrap(n_draws, weights))


def grow_sampled_trees(
    request: GrowRequest,
    sampling: Sampling,
    grow: Callable[[GrowRequest], Trees],
    executor: Executor,
    balances_each_tree: bool = False,
) -> Trees:
    """Grow a request's trees on the rows that each draws. The sampling holds their weights."""
    if not sampling.method:
        return grow(request)
    request = replace(request, targets=request.targets._replace(weights=None))
    if not balances_each_tree:
        if sampling.bootstrap:
            return grow(replace(request, bootstrap=sampling.bootstrap))
        if executor.takes_samplers and sampling.sampler and sampling.sampler.has_small_counts:
            return grow(replace(request, sampler=sampling.sampler))
    return _grow_one_by_one(request, sampling, grow, executor, balances_each_tree)


def _grow_one_by_one(
    request: GrowRequest,
    sampling: Sampling,
    grow: Callable[[GrowRequest], Trees],
    executor: Executor,
    balances_each_tree: bool,
) -> Trees:
    """Give each tree its draws as weights, which any back end takes."""
    row_draws = executor.draw_counter(sampling.bootstrap) if sampling.bootstrap else None
    numbers = to_host(request.targets.values)
    n_trees = len(request.seeds)
    n_at_once = min(request.n_threads, n_trees) if executor.shares_threads else 1
    threads_per_tree = -(-request.n_threads // n_at_once)
    blocks = replace(executor.blocks, n_threads=threads_per_tree)
    if executor.backend != "cuda":
        request = request.on_host()  # Copy from the GPU once, not for each tree.

    def grow_one(number: int) -> Trees:
        seeds = request.seeds[number : number + 1]
        if row_draws:
            weights: Any = row_draws(seeds[0])
        else:
            weights = executor.read_weights(sampling.row_weights(seeds[0]))
        if balances_each_tree:
            weights = balance(numbers, request.targets.n_classes, weights, blocks)
        targets = request.targets._replace(weights=weights)
        return grow(replace(request, targets=targets, seeds=seeds, n_threads=threads_per_tree))

    return join_trees(run_jobs(grow_one, range(n_trees), n_at_once), request.n_threads)
