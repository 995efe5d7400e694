"""What real tables add to a fit. Each extra gives two fits to compare: without it, and with it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_LEVEL_FEATURES = range(7)
_N_LEVELS = 20


class Input(NamedTuple):
    X: Any
    weights: np.ndarray | None = None
    settings: tuple[tuple[str, Any], ...] = ()


def _missing_values(X: np.ndarray) -> tuple[Input, Input]:
    """A tenth of all cells."""
    holes = np.random.default_rng(2).random(X.shape, np.float32) < 0.1
    return Input(X), Input(np.where(holes, np.nan, X))


def _weights(X: np.ndarray) -> tuple[Input, Input]:
    return Input(X), Input(X, np.random.default_rng(2).uniform(0.5, 2, len(X)))


def _constraints(X: np.ndarray) -> tuple[Input, Input]:
    """On the features with which the target of `make_table` rises."""
    rising = np.isin(np.arange(X.shape[1]), [*range(4, 10), 14]).astype(int)
    return Input(X), Input(X, settings=(("monotonic_cst", rising),))


def _categories(X: np.ndarray) -> tuple[Input, Input]:
    """A quarter of the features as levels, against the same codes read as numbers."""
    codes = X.copy()
    for feature in _LEVEL_FEATURES:
        cuts = np.quantile(X[:, feature], np.arange(1, _N_LEVELS) / _N_LEVELS)
        codes[:, feature] = cuts.searchsorted(X[:, feature])
    return Input(codes), Input(codes, settings=(("categorical_features", list(_LEVEL_FEATURES)),))


def _columns(X: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{number}": np.ascontiguousarray(column) for number, column in enumerate(X.T)}


def _pandas_frame(X: np.ndarray) -> tuple[Input, Input]:
    import pandas as pd

    return Input(X), Input(pd.DataFrame(_columns(X)))


def _polars_frame(X: np.ndarray) -> tuple[Input, Input]:
    import polars as pl

    return Input(X), Input(pl.DataFrame(_columns(X)))


def _arrow_table(X: np.ndarray) -> tuple[Input, Input]:
    import pyarrow as pa

    return Input(X), Input(pa.table(_columns(X)))


Extra = Callable[[np.ndarray], tuple[Input, Input]]

CONTENTS: dict[str, Extra] = {
    "missing values": _missing_values,
    "weights": _weights,
    "constraints": _constraints,
    "categories": _categories,
}
FRAMES: dict[str, Extra] = {
    "pandas frame": _pandas_frame,
    "Polars frame": _polars_frame,
    "Arrow table": _arrow_table,
}
EXTRAS = CONTENTS | FRAMES
