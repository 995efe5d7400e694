"""The matrix's seeded tables: `Generated` with other values or targets, and two odd shapes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.data import Arrays, Generated, scaled

Random = np.random.Generator


def _levels(column: np.ndarray, n_levels: int) -> np.ndarray:
    return np.quantile(column, np.arange(1, n_levels) / n_levels).searchsorted(column)


def continuous(arrays: Arrays, random: Random) -> Arrays:
    return arrays._replace(X=arrays.X + random.random(arrays.X.shape, np.float32) / 10)


def one_hot(arrays: Arrays, random: Random) -> Arrays:
    """Ten features of ten levels each."""
    units = np.eye(10, dtype=np.float32)
    return arrays._replace(X=np.hstack([units[_levels(own, 10)] for own in arrays.X.T[:10]]))


def mostly_zero(arrays: Arrays, random: Random) -> Arrays:
    return arrays._replace(X=np.where(random.random(arrays.X.shape) < 0.9, 0, arrays.X))


def half_missing(arrays: Arrays, random: Random) -> Arrays:
    return arrays._replace(X=np.where(random.random(arrays.X.shape) < 0.5, np.nan, arrays.X))


def heavy_tailed(arrays: Arrays, random: Random) -> Arrays:
    return arrays._replace(X=arrays.X**7)


def sorted_rows(arrays: Arrays, random: Random) -> Arrays:
    """The training rows in the order of a feature on which trees split early."""
    X, y, n_train, _ = arrays
    order = np.r_[X[:n_train, 14].argsort(), n_train : len(y)]
    return arrays._replace(X=X[order], y=y[order])


def many_levels(arrays: Arrays, random: Random) -> Arrays:
    """A pandas frame, of which seven columns have 1,000 levels in no order."""
    import pandas as pd

    frame, names = pd.DataFrame(arrays.X).add_prefix("x"), [f"level {n}" for n in range(1000)]
    for name in frame.columns[3:10]:
        codes = random.permutation(len(names))[_levels(frame[name], len(names))]
        frame[name] = pd.Categorical.from_codes(codes, names)
    return arrays._replace(X=frame)


def rare_class(arrays: Arrays, random: Random) -> Arrays:
    """From a regression table: the highest of every 1,001 targets against the rest."""
    is_rare = arrays.y.argsort().argsort() >= len(arrays.y) - max(10, len(arrays.y) // 1001)
    return arrays._replace(y=is_rare.astype(np.int64), classes=True)


def twenty_outputs(arrays: Arrays, random: Random) -> Arrays:
    """From a regression table: its target mixed with each of 20 features."""
    return arrays._replace(y=arrays.y[:, None] / 2 + arrays.X[:, :20])


@dataclass(frozen=True)
class Changed:
    source: Generated
    change: Callable[[Arrays, Random], Arrays]

    @property
    def n_rows(self) -> int:
        return self.source.n_rows

    def load(self, scale: float = 1) -> Arrays:
        return self.change(self.source.load(scale), np.random.default_rng(2))


@dataclass(frozen=True)
class Chain:
    """The class alternates along a feature of `n_values`, so each split parts one from the rest.

    The other features are noise.
    """

    n_rows: int
    n_values: int
    n_features: int

    def load(self, scale: float = 1) -> Arrays:
        n_train, random = scaled(self.n_rows, scale), np.random.default_rng(0)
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

        n_train, random = scaled(self.n_rows, scale), np.random.default_rng(0)
        n_rows = n_train * 5 // 4
        rows = np.arange(n_rows, dtype=np.int32).repeat(20)
        columns = (self.n_features ** random.random(len(rows))).astype(np.int32)
        cells = np.ones(len(rows), np.float32), (rows, columns)
        X: Any = sparse.csr_matrix(cells, (n_rows, self.n_features))
        signal = X @ random.standard_normal(self.n_features)
        return Arrays(X, (signal > np.median(signal)).astype(np.int64), n_train, True)
