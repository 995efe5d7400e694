"""The seeded tables that benchmarks run on. Every library gets the same arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from fasttree.datasets import make_table

TARGET = "target"  # The name of y in every file.
N_FEATURES = 28  # Those of `make_table`.
REGRESSION = 0  # As a number of classes.
_MIN_ROWS = 100

Random = np.random.Generator


class Arrays(NamedTuple):
    """Shuffled rows, of which the first `n_train` are for fitting. Classes are 0, 1, 2, ...

    X is an array, a pandas frame or a CSR matrix.
    """

    X: Any
    y: np.ndarray
    n_train: int
    is_classification: bool

    def split(self, seed: int = 0) -> tuple[Any, np.ndarray, Any, np.ndarray]:
        """X and y to fit on, then X and y to test on. Seed 0 copies nothing."""
        X, y, n_train, _ = self
        if seed:
            order = np.random.default_rng(seed).permutation(len(y))
            X, y = X.take(order, axis=0), y[order]
        return X[:n_train], y[:n_train], X[n_train:], y[n_train:]


class Data(Protocol):
    """A hashable description of a table. `scale` is the share of its rows to make."""

    def load(self, scale: float = 1) -> Arrays: ...


def scaled(n_rows: int, scale: float) -> int:
    return min(n_rows, max(_MIN_ROWS, round(n_rows * scale)))


def quantile_codes(column: np.ndarray, n_levels: int) -> np.ndarray:
    return np.quantile(column, np.arange(1, n_levels) / n_levels).searchsorted(column)


# ---- Generated tables


@dataclass(frozen=True)
class Generated:
    """`make_table`, perhaps narrowed, or widened with noise."""

    n_rows: int
    n_classes: int = 2
    n_features: int = N_FEATURES
    dtype: str = "float32"

    def __str__(self) -> str:
        task = f"{self.n_classes} classes" if self.n_classes else "regression"
        return f"{self.n_rows:,} x {self.n_features} {self.dtype}, {task}"

    def load(self, scale: float = 1) -> Arrays:
        n_train = scaled(self.n_rows, scale)
        n_rows = n_train + min(100_000, max(2000, n_train // 4))
        X, y = make_table(n_rows, "classification" if self.n_classes == 2 else "regression")
        if self.n_classes > 2:
            y = y.argsort().argsort() * self.n_classes // n_rows
        if self.n_features < N_FEATURES:
            X = np.roll(X, -2, axis=1)  # The first two features tell nothing alone.
            X = X[:, : self.n_features].copy()
        elif self.n_features > N_FEATURES:
            shape = (n_rows, self.n_features - N_FEATURES)
            X = np.hstack([X, np.random.default_rng(1).standard_normal(shape, dtype=np.float32)])
        return Arrays(X.astype(self.dtype, copy=False), y, n_train, self.n_classes > 0)


@dataclass(frozen=True)
class HeavyTail:
    """A target that follows a log-normal feature far into its tail, beside three noise features."""

    n_rows: int

    def __str__(self) -> str:
        return f"heavy-tailed feature, {self.n_rows:,} rows"

    def load(self, scale: float = 1) -> Arrays:
        n_train = scaled(self.n_rows, scale)
        random = np.random.default_rng(0)
        X = random.standard_normal((2 * n_train, 4), dtype=np.float32)
        X[:, 0] = np.exp(X[:, 0])
        return Arrays(X, X[:, 0] + 0.5 * random.standard_normal(len(X)), n_train, False)


@dataclass(frozen=True)
class Chain:
    """The class alternates along a feature of `n_values`, so each split cuts off one value.

    The other features are noise.
    """

    n_rows: int
    n_values: int
    n_features: int

    def load(self, scale: float = 1) -> Arrays:
        n_train = scaled(self.n_rows, scale)
        random = np.random.default_rng(0)
        order = random.permutation(n_train)
        values = np.r_[order, order[: n_train // 4]] % self.n_values
        X = random.standard_normal((len(values), self.n_features), np.float32)
        X[:, 0] = values
        return Arrays(X, values % 2, n_train, True)


@dataclass(frozen=True)
class Words:
    """Like counts of words: a CSR matrix with about 20 cells a row, mostly in the first columns."""

    n_rows: int
    n_features: int

    def load(self, scale: float = 1) -> Arrays:
        from scipy import sparse

        n_train = scaled(self.n_rows, scale)
        n_rows = n_train * 5 // 4
        random = np.random.default_rng(0)
        rows = np.arange(n_rows, dtype=np.int32).repeat(20)
        columns = (self.n_features ** random.random(len(rows))).astype(np.int32)
        ones = np.ones(len(rows), np.float32)
        X = sparse.csr_matrix((ones, (rows, columns)), (n_rows, self.n_features))
        signal = X @ random.standard_normal(self.n_features)
        return Arrays(X, (signal > np.median(signal)).astype(np.int64), n_train, True)


@dataclass(frozen=True)
class Survey:
    """Answers to questions of `n_values` each, of which the first are the commonest.

    Few questions leave few distinct rows. Equal rows differ in their targets, which are noisy. With
    `is_one_hot`, each answer has a column of its own.
    """

    n_rows: int
    n_questions: int
    n_values: int
    n_classes: int = 2
    is_one_hot: bool = False

    def __str__(self) -> str:
        task = f"{self.n_classes} classes" if self.n_classes else "regression"
        form = ", one-hot" if self.is_one_hot else ""
        return f"{self.n_rows:,} x {self.n_questions} of {self.n_values} values{form}, {task}"

    def load(self, scale: float = 1) -> Arrays:
        n_train = scaled(self.n_rows, scale)
        n_rows = n_train * 5 // 4
        random = np.random.default_rng(0)
        chances = 1 / np.arange(1, self.n_values + 1)
        X = random.choice(self.n_values, (n_rows, self.n_questions), p=chances / chances.sum())
        effects = random.standard_normal((self.n_questions, self.n_values))
        terms = effects[np.arange(self.n_questions), X] / np.arange(1, self.n_questions + 1)
        y = terms.sum(axis=1) + terms[:, 0] * terms[:, 1]
        y += 0.2 * y.std() * random.standard_normal(n_rows)
        if self.n_classes:
            y = quantile_codes(y, self.n_classes)
        if self.is_one_hot:
            X = np.eye(self.n_values)[X].reshape(n_rows, -1)
        return Arrays(X.astype(np.float32), y, n_train, self.n_classes > 0)


def _one_hot(X: np.ndarray, random: Random) -> np.ndarray:
    """Ten features of ten levels each."""
    units = np.eye(10, dtype=np.float32)
    return np.hstack([units[quantile_codes(column, 10)] for column in X.T[:10]])


def _many_levels(X: np.ndarray, random: Random) -> Any:
    """A pandas frame, of which seven columns have 1,000 levels in no order."""
    import pandas

    frame = pandas_frame(X)
    levels = [f"level {number}" for number in range(1000)]
    for name in frame.columns[3:10]:
        codes = random.permutation(len(levels))[quantile_codes(frame[name], len(levels))]
        frame[name] = pandas.Categorical.from_codes(codes, levels)
    return frame


def _three_outputs(X: np.ndarray, y: np.ndarray, random: Random) -> np.ndarray:
    return np.column_stack([y, y / 2 + X[:, 10], X[:, 11] - y / 2])


def _rare_class(X: np.ndarray, y: np.ndarray, random: Random) -> np.ndarray:
    """The highest of every 1,001 targets against the rest."""
    return y.argsort().argsort() >= len(y) - max(10, len(y) // 1001)


NEW_VALUES = {
    "all continuous": lambda X, random: X + random.random(X.shape, np.float32) / 10,
    "one-hot, in 100 columns": _one_hot,
    "nine tenths zero": lambda X, random: np.where(random.random(X.shape) < 0.9, 0, X),
    "heavy-tailed": lambda X, random: X**7,
    "half missing": lambda X, random: np.where(random.random(X.shape) < 0.5, np.nan, X),
    "7 columns of 1,000 levels": _many_levels,
}
# These start from a regression table. A Boolean result is two classes.
NEW_TARGETS = {
    "counts": lambda X, y, random: random.poisson(np.exp(y / 2)).astype(np.float64),
    "a rare class": _rare_class,
    "3 outputs of numbers": _three_outputs,
    "3 outputs of 2 classes": lambda X, y, random: _three_outputs(X, y, random) > 0,
    "20 outputs": lambda X, y, random: y[:, None] / 2 + X[:, :20],
}


@dataclass(frozen=True)
class Changed:
    """A generated table with one of `NEW_VALUES` or `NEW_TARGETS`, or "sorted"."""

    source: Generated
    change: str
    seed: int = 2

    def __str__(self) -> str:
        return f"{self.source.n_rows:,} x {N_FEATURES} float32, {self.change}"

    def load(self, scale: float = 1) -> Arrays:
        X, y, n_train, is_classification = self.source.load(scale)
        random = np.random.default_rng(self.seed)
        if self.change == "sorted":  # The training rows, by a feature on which trees split early.
            order = np.r_[X[:n_train, 14].argsort(), n_train : len(y)]
            X, y = X[order], y[order]
        elif self.change in NEW_VALUES:
            X = NEW_VALUES[self.change](X, random)
        else:
            y = NEW_TARGETS[self.change](X, y, random)
            is_classification = y.dtype == bool
        return Arrays(X, y.astype(np.int64) if is_classification else y, n_train, is_classification)


# ---- Real tables

REAL_TABLES = ("adult", "california", "covertype", "diamonds", "fremtpl2", "letter", "nycflights")
_HAVE_CLASSES = ("adult", "covertype", "letter")


@dataclass(frozen=True)
class Real:
    """A Parquet file with a column `target`: classes if it is not numeric. A fifth is held out.

    Unless `as_frame`, X is an array, on which every peer stays on its fast path: categories become
    codes, times the hours since the first, and NaN the column's median. With `two_classes`, the
    task is the commonest class against the rest. With `columns`, only those are features.
    """

    name: str
    as_frame: bool = False
    two_classes: bool = False
    columns: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.columns:
            return f"{self.name} by {', '.join(self.columns)}"
        if self.as_frame:
            return f"{self.name} as it is"
        return f"{self.name}, 2 classes" if self.two_classes else self.name

    def read(self, folder: Path, scale: float) -> Arrays:
        import pandas as pd

        X = pd.read_parquet(folder / f"{self.name}.parquet").dropna(subset=TARGET)
        X = X.sample(scaled(len(X), scale), random_state=0, ignore_index=True)
        target = X.pop(TARGET)
        if self.columns and set(self.columns) <= set(X):  # A stand-in has other columns.
            X = X[list(self.columns)].copy()
        is_classification = target.dtype.kind not in "iuf"
        y = pd.factorize(target, sort=True)[0] if is_classification else target.to_numpy(np.float64)
        if self.two_classes:
            y = (y == np.bincount(y).argmax()).astype(np.int64)
        if not self.as_frame:
            for name in X.select_dtypes(["datetime", "datetimetz"]):
                X[name] = (X[name] - X[name].min()) / pd.Timedelta(hours=1)
            for name in X.select_dtypes(exclude="number"):
                X[name] = X[name].astype("category").cat.codes
            X = X.astype(np.float32)
            X = np.ascontiguousarray(X.fillna(X.median().fillna(0)))
        return Arrays(X, y, len(y) * 4 // 5, is_classification)


def write_stand_ins(folder: Path) -> None:
    """Write a small file, with categories and missing values, in the name of each real table."""
    for seed, name in enumerate((*REAL_TABLES, "weather")):
        X, y = make_table(_MIN_ROWS, "regression", seed)
        X[::7, 0] = np.nan
        frame = pandas_frame(X[:, :8])
        frame["town"] = [f"town {code}" for code in quantile_codes(X[:, 14], 5)]
        frame[TARGET] = quantile_codes(y, 3).astype(str) if name in _HAVE_CLASSES else y
        frame.astype({"town": "category"}).to_parquet(folder / f"{name}.parquet")


# ---- The forms in which an array reaches a library. Converting to one is never timed.

DTYPES = ("float32", "float64", "float16", "int64", "int32", "int16", "uint8", "bool")


def _array(dtype: str, order: str, X: np.ndarray) -> np.ndarray:
    """Integers keep as much of the values as their type has room for."""
    if dtype == "bool":
        X = X > 0.5
    elif dtype == "uint8":
        X = np.clip(16 * X + 64, 0, 255)
    elif dtype.startswith("int"):
        X = 500 * X
    return X.astype(dtype, order=order)


def _columns(X: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{number}": np.ascontiguousarray(column) for number, column in enumerate(X.T)}


def pandas_frame(X: np.ndarray) -> Any:
    import pandas

    return pandas.DataFrame(_columns(X))


def polars_frame(X: np.ndarray) -> Any:
    import polars

    return polars.DataFrame(_columns(X))


def arrow_table(X: np.ndarray, y: np.ndarray | None = None) -> Any:
    import pyarrow

    return pyarrow.table(_columns(X) if y is None else _columns(X) | {TARGET: y})


def _sparse(layout: str, X: np.ndarray) -> Any:
    from scipy import sparse

    return sparse.csr_matrix(X).asformat(layout)


ARRAYS = {
    f"{dtype}, {order} order": partial(_array, dtype, order[0])
    for dtype in DTYPES
    for order in ("C", "Fortran")
}
FRAMES = {"pandas frame": pandas_frame, "Polars frame": polars_frame, "Arrow table": arrow_table}
FORMS: dict[str, Callable[[Any], Any]] = {
    "unchanged": lambda X: X,
    **ARRAYS,
    **FRAMES,
    "CSR": partial(_sparse, "csr"),
    "CSC": partial(_sparse, "csc"),
}
