"""Check an estimator's parameters, and turn them into the engine's terms."""

import math
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fasttree.criteria import (  # noqa: F401
    ABSOLUTE_ERROR,
    CLASS_CRITERIA,
    ENTROPY,
    GINI,
    POISSON,
    REGRESSION_CRITERIA,
    SQUARED_ERROR,
)
from fasttree.device import choose_backend, current_device
from fasttree.validation import is_integer, refuse
from fasttree_kernels.records import MAX_ROWS, GrowthParams

SEED_LIMIT = 2**31 - 1

Seed = int | np.random.RandomState | None
Directions = ArrayLike | Mapping[str, int] | None


def is_fraction(value: Any, most: float = 1.0) -> bool:
    return isinstance(value, (float, np.floating)) and bool(0 < value <= most)


def is_flag(value: object) -> bool:
    return isinstance(value, (bool, np.bool_))


def check_flag(name: str, value: object) -> bool:
    if not is_flag(value):
        refuse(name, value, "True or False")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        refuse(name, value, "one of " + ", ".join(map(repr, choices)))
    return value


def choose_predicting_backend(setting: object, on_device: bool) -> str:
    """As for a fit, except that a model from a GPU still predicts where there is none."""
    backend = choose_backend(setting, on_device)
    if backend == "cuda":
        try:
            current_device()
        except (ImportError, RuntimeError) as error:
            message = f"Predicting on the CPU; set_params(backend='cpu') to say so. {error}"
            warnings.warn(message, stacklevel=4)
            return "cpu"
    return backend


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
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    allowed = "None, 'sqrt', 'log2', an integer from 1 or a fraction in (0, 1]"
    refuse("max_features", max_features, allowed)


def check_count(name: str, value: Any, least: int) -> int:
    if not is_integer(value, least):
        refuse(name, value, f"an integer from {least}")
    return int(value)


def check_limit(name: str, value: Any, least: int) -> int | None:
    if value is None:
        return None
    if not is_integer(value, least):
        refuse(name, value, f"None or an integer from {least}")
    return min(int(value), MAX_ROWS)


def _row_limit(name: str, value: Any, least: int, n_rows: int, weights: np.ndarray | None) -> int:
    if is_integer(value, least):
        return min(int(value), MAX_ROWS)
    if not is_fraction(value):
        refuse(name, value, f"an integer from {least} or a fraction in (0, 1]")
    n_counted = n_rows if weights is None else int(np.count_nonzero(weights > 0))
    return max(least, math.ceil(value * n_counted))


def check_amount(name: str, value: Any, most: float = math.inf) -> float:
    is_number = isinstance(value, (float, np.floating)) or is_integer(value)
    if not (is_number and 0 <= value <= most and value < math.inf):
        refuse(name, value, f"in [0, {most}]" if most < math.inf else "a finite number from 0")
    return float(value)


def make_growth_params(
    settings: Mapping[str, Any],
    shape: tuple[int, int],
    weights: np.ndarray | None,
) -> GrowthParams:
    """The rules for a single tree's `settings`. Fractions are of the rows of positive weight."""
    n_rows, n_features = shape
    leaf = _row_limit("min_samples_leaf", settings["min_samples_leaf"], 1, n_rows, weights)
    split = _row_limit("min_samples_split", settings["min_samples_split"], 2, n_rows, weights)
    fraction = settings["min_weight_fraction_leaf"]
    decrease = settings["min_impurity_decrease"]
    splitter = check_choice("splitter", settings["splitter"], ("best", "random"))
    return GrowthParams(
        max_features=_count_features(settings["max_features"], n_features),
        random_thresholds=splitter == "random",
        max_depth=check_limit("max_depth", settings["max_depth"], 1) or MAX_ROWS,
        min_samples_split=max(split, 2 * leaf),
        min_samples_leaf=leaf,
        min_weight_fraction=check_amount("min_weight_fraction_leaf", fraction, 0.5),
        min_impurity_decrease=check_amount("min_impurity_decrease", decrease),
    )
