"""Draws that the host works out for each tree: without replacement, by class or by group.

A back end takes the counts as they are given, so all back ends grow the same trees.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fasttree_kernels.formulas import INTEGER_WEIGHT_LIMIT

# The share of a large table's rows that an ordinary bootstrap draws at least once.
BOOTSTRAP_SHARE = 0.632
_NUMBERS_PER_SORTED = 1000  # Sorting a drawn number takes as long as passing so many.


def usual_count(size: int, replace: bool) -> int:
    """The draws from `size` rows that take about as many distinct ones as a bootstrap does."""
    return size if replace else max(1, math.floor(BOOTSTRAP_SHARE * size))


def choose_distinct(random: np.random.RandomState, size: int, count: int) -> np.ndarray:
    """`count` distinct numbers below `size`.

    `RandomState.choice` would shuffle all `size`, and NumPy may change what a `Generator` draws.
    """
    if count * _NUMBERS_PER_SORTED < size:  # The same draws, without a pass over all numbers.
        chosen = np.empty(0, np.int64)
        while n_missing := count - len(chosen):
            chosen = np.union1d(chosen, random.randint(size, size=n_missing, dtype=np.int64))
        return chosen
    # At most half are marked, so each round is expected to find over half of those still missing.
    n_marked = min(count, size - count)
    is_marked = np.zeros(size, bool)
    while n_missing := n_marked - int(np.count_nonzero(is_marked)):
        is_marked[random.randint(size, size=n_missing, dtype=np.int64)] = True
    return np.flatnonzero(is_marked if n_marked == count else ~is_marked)


@dataclass(frozen=True, eq=False)
class Sampler:
    """Draws a fixed number of units from each pool, all with the same chance.

    A unit is a row, or a group of rows. `Sampler(n_rows, (count,), replace=False)` is a plain
    subsample.

    Attributes
    ----------
    n_rows : int
    counts : tuple of int
        The draws from each pool. Without `replace`, none exceeds its pool's size.
    replace : bool
    pools : tuple of ndarray, or None
        The units of each pool; none is empty. None stands for one pool of all units.
    groups : ndarray of shape (n_rows,), or None
        Each row's group, numbered in the order of their first rows.
    weights : ndarray of shape (n_rows,), or None
        What each draw of a row weighs in a tree.
    """

    n_rows: int
    counts: tuple[int, ...]
    replace: bool
    pools: tuple[np.ndarray, ...] | None = None
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None

    @property
    def n_units(self) -> int:
        return self.n_rows if self.groups is None else int(self.groups.max()) + 1

    @property
    def holds_training_data(self) -> bool:
        return not (self.pools is None and self.groups is None and self.weights is None)

    @property
    def has_small_counts(self) -> bool:
        """Whether every tree's weights are integers whose sum needs no scale."""
        largest_unit = 1 if self.groups is None else int(np.bincount(self.groups).max())
        return self.weights is None and sum(self.counts) * largest_unit < INTEGER_WEIGHT_LIMIT

    def _by_row(self, by_unit: np.ndarray) -> np.ndarray:
        return by_unit if self.groups is None else by_unit.take(self.groups)

    def drawn_units(self, seed: int) -> np.ndarray:
        """The rows or groups that the tree with this seed drew, with repeats."""
        # NumPy keeps the streams of RandomState and of bit generators the same for ever.
        random = np.random.RandomState(np.random.PCG64(int(seed)))
        units = []
        for pool, count in zip(self.pools or [None], self.counts, strict=True):
            size = self.n_units if pool is None else len(pool)
            if self.replace:
                drawn = random.randint(size, size=count, dtype=np.int64)
            else:
                drawn = choose_distinct(random, size, count)
            units.append(drawn if pool is None else pool.take(drawn))
        return np.concatenate(units)

    def row_draws(self, seed: int) -> np.ndarray:
        """(n_rows,) uint32: how often the tree with this seed drew each row, or its group."""
        draws = np.zeros(self.n_units, np.uint32)
        np.add.at(draws, self.drawn_units(seed), np.uint32(1))
        return self._by_row(draws)

    def row_weights(self, seed: int) -> np.ndarray:
        """(n_rows,) float64: each row's weight in the tree with this seed."""
        draws = self.row_draws(seed)
        return draws.astype(np.float64) if self.weights is None else draws * self.weights

    def expected_draws(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, how often a tree draws it on average, and the chance that it does not."""
        draws = np.zeros(self.n_units)
        missed = np.ones(self.n_units)
        for pool, count in zip(self.pools or [np.arange(self.n_units)], self.counts, strict=True):
            size = len(pool)
            draws[pool] = count / size
            missed[pool] = (1 - 1 / size) ** count if self.replace else 1 - count / size
        return self._by_row(draws), self._by_row(missed)

    def is_ordinary(self) -> bool:
        """Whether all rows are equally likely to be drawn, and no likelier than in a bootstrap."""
        return self.pools is None and self.counts[0] <= usual_count(self.n_units, self.replace)

    def equals(self, other: Self) -> bool:
        if (self.n_rows, self.counts, self.replace) != (other.n_rows, other.counts, other.replace):
            return False
        ours = [self.groups, self.weights, *(self.pools or ())]
        theirs = [other.groups, other.weights, *(other.pools or ())]
        return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))  # type: ignore[arg-type]
