"""The tables that benchmarks run on. Every library gets the same arrays."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from fasttree.datasets import make_table

_LEAST_ROWS = 100


class Arrays(NamedTuple):
    """Shuffled rows, of which the first `n_train` are for fitting. Classes are 0, 1, 2, ...

    X is an array, or for `AsItIs` a pandas frame.
    """

    X: Any
    y: np.ndarray
    n_train: int
    classes: bool

    def split(self, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """X and y to fit on, then X and y to test on. Seed 0 copies nothing."""
        X, y, n = self.X, self.y, self.n_train
        if seed:
            order = np.random.default_rng(seed).permutation(len(y))
            X, y = X.take(order, axis=0), y[order]
        return X[:n], y[:n], X[n:], y[n:]


class Data(Protocol):
    """A hashable recipe. `scale` is the share of its rows to make."""

    def load(self, scale: float = 1) -> Arrays: ...


def scaled(n_rows: int, scale: float) -> int:
    return min(n_rows, max(_LEAST_ROWS, round(n_rows * scale)))


@dataclass(frozen=True)
class Generated:
    """`make_table`, perhaps narrowed or widened with noise. `n_classes` is 0 for regression."""

    n_rows: int
    n_classes: int = 2
    n_features: int = 28
    dtype: str = "float32"

    def __str__(self) -> str:
        task = f"{self.n_classes} classes" if self.n_classes else "regression"
        return f"{self.n_rows:,} x {self.n_features} {self.dtype}, {task}"

    def load(self, scale: float = 1) -> Arrays:
        n_train = scaled(self.n_rows, scale)
        n_rows = n_train + min(100_000, max(2000, n_train // 4))
        X, y = make_table(n_rows, "classification" if self.n_classes == 2 else "regression")
        random = np.random.default_rng(1)
        if self.n_classes > 2:
            y = y.argsort().argsort() * self.n_classes // n_rows
        if (n_noise := self.n_features - X.shape[1]) < 0:
            X = np.roll(X, -2, axis=1)[:, :n_noise].copy()  # The first two tell nothing alone.
        elif n_noise:
            X = np.hstack([X, random.standard_normal((n_rows, n_noise), dtype=np.float32)])
        return Arrays(X.astype(self.dtype, copy=False), y, n_train, self.n_classes > 0)


@dataclass(frozen=True)
class Counts:
    """Poisson counts, whose logarithmic rate is half of `make_table`'s target."""

    n_rows: int

    def __str__(self) -> str:
        return f"{self.n_rows:,} x 28 float32, counts"

    def load(self, scale: float = 1) -> Arrays:
        arrays = Generated(self.n_rows, 0).load(scale)
        return arrays._replace(y=np.random.default_rng(1).poisson(np.exp(arrays.y / 2)) * 1.0)


@dataclass(frozen=True)
class Outputs:
    """`make_table`'s target and two more, which mix it with a feature; or their signs."""

    n_rows: int
    classes: bool

    def __str__(self) -> str:
        kind = "2 classes" if self.classes else "numbers"
        return f"{self.n_rows:,} x 28 float32, 3 outputs of {kind}"

    def load(self, scale: float = 1) -> Arrays:
        X, y, n_train, _ = Generated(self.n_rows, 0).load(scale)
        y = np.column_stack([y, y / 2 + X[:, 10], X[:, 11] - y / 2])
        return Arrays(X, (y > 0).astype(np.int64) if self.classes else y, n_train, self.classes)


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
class AsItIs:
    """A Parquet file with a column `target`: classes if it is not numeric. A fifth is held out."""

    path: Path

    def __str__(self) -> str:
        return f"{self.path.stem} as it is"

    def load(self, scale: float = 1) -> Arrays:
        import pandas as pd

        frame = pd.read_parquet(self.path).dropna(subset="target")
        frame = frame.sample(scaled(len(frame), scale), random_state=0, ignore_index=True)
        target = frame.pop("target")
        classes = target.dtype.kind not in "iuf"
        y = pd.factorize(target, sort=True)[0] if classes else target.to_numpy(np.float64)
        return Arrays(frame, y, len(y) * 4 // 5, classes)


@dataclass(frozen=True)
class Real:
    """`AsItIs` as an array, on which every peer stays on its fast path.

    Categories become codes, and NaN the column's median. With `two_classes`, the task is the
    commonest class against the rest.
    """

    path: Path
    two_classes: bool = False

    def __str__(self) -> str:
        return self.path.stem + ", 2 classes" * self.two_classes

    def load(self, scale: float = 1) -> Arrays:
        frame, y, n_train, classes = AsItIs(self.path).load(scale)
        for name in frame.select_dtypes(exclude="number"):
            frame[name] = frame[name].astype("category").cat.codes
        if self.two_classes:
            y = (y == np.bincount(y).argmax()).astype(np.int64)
        features = frame.astype(np.float32)
        X = np.ascontiguousarray(features.fillna(features.median().fillna(0)))
        return Arrays(X, y, n_train, classes)
