"""Check the settings of a tree, and turn them into the engine's parameters."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fasttree.validation import (
    check_amount,
    check_choice,
    check_limit,
    is_fraction,
    is_integer,
    refuse,
)
from fasttree_kernels.records import MAX_ROWS, GrowthParams

SEED_LIMIT = 2**31 - 1

Seed = int | np.random.RandomState | None


def _check_random_state(random_state: Any) -> None:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return
    if not is_integer(random_state, 0) or random_state >= 2**32:
        refuse("random_state", random_state, "None, an integer in [0, 2**32) or a RandomState")


def forest_seeds(random_state: Any, n_trees: int) -> np.ndarray:
    """(n_trees,) int64: the seeds that scikit-learn gives its trees. More trees only add seeds."""
    _check_random_state(random_state)
    if is_integer(random_state):
        random_state = np.random.RandomState(random_state)
    return (random_state or np.random).randint(SEED_LIMIT, size=n_trees).astype(np.int64)


def tree_seeds(random_state: Any) -> np.ndarray:
    """(1,) int64. An integer is the seed itself, so a forest's tree can be grown again alone."""
    if not is_integer(random_state):
        return forest_seeds(random_state, 1)
    _check_random_state(random_state)
    return np.array([random_state], np.int64)


def _count_features(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if is_integer(max_features, 1):
        return min(int(max_features), n_features)
    if is_fraction(max_features):
        return max(1, int(max_features * n_features))
    if isinstance(max_features, str) and max_features in ("sqrt", "log2"):
        shrink = math.sqrt if max_features == "sqrt" else math.log2
        return max(1, int(shrink(n_features)))
    allowed = "None, 'sqrt', 'log2', an integer from 1 or a fraction in (0, 1]"
    refuse("max_features", max_features, allowed)


def make_growth_params(
    settings: Mapping[str, Any], shape: tuple[int, int], weights: np.ndarray | None
) -> GrowthParams:
    """Check one tree's `settings` for a table of `shape`.

    A fraction of the rows is a fraction of those that have a positive weight.
    """
    n_rows, n_features = shape

    def count_rows(name: str, minimum: int) -> int:
        value = settings[name]
        if is_integer(value, minimum):
            return min(int(value), MAX_ROWS)
        if not is_fraction(value):
            refuse(name, value, f"an integer from {minimum} or a fraction in (0, 1]")
        n_counted = n_rows if weights is None else int(np.count_nonzero(weights > 0))
        return max(minimum, math.ceil(value * n_counted))

    def amount(name: str, maximum: float = math.inf) -> float:
        return check_amount(name, settings[name], maximum)

    min_samples_leaf = count_rows("min_samples_leaf", 1)
    min_samples_split = count_rows("min_samples_split", 2)
    splitter = check_choice("splitter", settings["splitter"], ("best", "random"))
    return GrowthParams(
        max_features=_count_features(settings["max_features"], n_features),
        random_thresholds=splitter == "random",
        max_depth=check_limit("max_depth", settings["max_depth"], 1) or MAX_ROWS,
        min_samples_split=max(min_samples_split, 2 * min_samples_leaf),
        min_samples_leaf=min_samples_leaf,
        min_weight_fraction=amount("min_weight_fraction_leaf", 0.5),
        min_impurity_decrease=amount("min_impurity_decrease"),
    )
