"""Record the training rows of each leaf of a quantile forest."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fasttree.bootstrap import Sampling
from fasttree.device import to_host
from fasttree.model.leaf_rows import MAX_WEIGHT, LeafRows, number_leaves
from fasttree.model.model import Model
from fasttree.model.packing import take_tree
from fasttree.model.predict import visit_leaves
from fasttree.model.shared_leaves import group_by_leaf
from fasttree.threads import run_jobs
from fasttree.training.training_set import TrainingSet
from fasttree.validation import is_fraction, is_integer, refuse
from fasttree_kernels.records import MAX_ROWS


def _count_max_samples(settings: Mapping[str, Any], n_rows: int) -> int | None:
    given = settings["max_samples_leaf"]
    if not (given is None or is_integer(given, 1) or is_fraction(given)):
        refuse("max_samples_leaf", given, "None, an integer from 1 or a fraction up to 1")
    if settings["monotonic_cst"] is not None and not (is_integer(given) and given == 1):
        raise ValueError(
            "monotonic_cst needs max_samples_leaf=1: leaves of different sizes would weigh the "
            "trees differently from row to row, and quantiles could go the wrong way."
        )
    if given is None:
        return None
    return min(int(given), MAX_ROWS) if is_integer(given) else math.ceil(given * n_rows)


def _as_observations(weights: np.ndarray) -> np.ndarray:
    """Whole numbers stay. Other weights are scaled so that the lightest row counts once."""
    largest = weights.max()
    if largest < MAX_WEIGHT and (weights == weights.round()).all():
        return weights
    unit = max(weights[weights > 0].min(), largest / MAX_WEIGHT)
    return np.where(weights > 0, (weights / unit).clip(1, MAX_WEIGHT), 0)


def _compact(weights: np.ndarray) -> np.ndarray:
    if weights.dtype.kind == "f" and (weights != weights.round()).any():
        return weights
    return weights.astype(np.min_scalar_type(int(weights.max())))


class LeafRecorder:
    """Sends the rows of one fit down its new trees. Making it checks `max_samples_leaf`."""

    def __init__(
        self, settings: Mapping[str, Any], training_set: TrainingSet, sampling: Sampling
    ) -> None:
        self._executor = training_set.executor
        self._sampling = sampling
        n_rows = self._executor.table.shape[0]
        # A copy, since the caller's y may change.
        self._targets = np.array(to_host(training_set.targets.values)).reshape(n_rows, -1)
        self._weights = None
        if training_set.targets.weights is not None:
            weights = to_host(training_set.targets.weights)
            self._targets[weights == 0] = 0  # The model holds no target of these rows.
            n_rows = int(np.count_nonzero(weights))
            if not sampling.bootstrap:  # Otherwise they act through the draws.
                self._weights = _as_observations(weights)
        self._max_samples = _count_max_samples(settings, n_rows)

    def record(self, added: Model, seeds: np.ndarray, earlier: Model | None) -> Model:
        """The `added` trees with their `leaf_rows`, which share the `earlier` targets if equal."""
        executor = self._executor
        targets = self._targets
        if earlier and np.array_equal(earlier.leaf_rows[-1].targets, targets):
            targets = earlier.leaf_rows[-1].targets
        positions = np.empty((len(seeds), len(targets)), np.int32)

        def keep(rows: slice, leaves: np.ndarray) -> None:
            positions[:, rows] = leaves

        def list_rows(number: int) -> LeafRows:
            weights = draws = self._sampling.row_draws(seeds[number])
            if self._weights is not None:
                weights = np.minimum(weights * self._weights, MAX_WEIGHT)
            drawn = np.flatnonzero(weights > 0).astype(np.int32)
            leaves = number_leaves(take_tree(added.trees, number))
            numbers = leaves.numbers.take(positions[number].take(drawn))
            groups = group_by_leaf(numbers[:, None], len(leaves.counts))
            if not np.array_equal(np.diff(groups.indptr), leaves.counts):
                raise ValueError("The data has changed while it was being read.")
            rows = drawn.take(groups.indices)
            weightless = np.empty(0, np.int32)
            if self._sampling.groups is not None:
                weightless = np.flatnonzero((draws > 0) & (weights == 0)).astype(np.int32)
            observations = _compact(weights.take(rows))
            return LeafRows(targets, rows, observations, self._max_samples, weightless)

        visit_leaves(added.trees, executor.table, executor.n_threads, executor.backend, keep)
        leaf_rows = run_jobs(list_rows, range(len(seeds)), executor.n_threads)
        return added._replace(leaf_rows=tuple(leaf_rows))
