"""Which rows each tree of a forest learns from.

A bootstrap sample is drawn in two steps: a multinomial shares the draws among fixed blocks of
rows, and each block then draws its own. So a range of rows can be drawn without the others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fasttree.sampler import Sampler
from fasttree_kernels.cpu.grow.bootstrap import count_draws
from fasttree_kernels.formulas import BLOCK_ROWS


def running_shares(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Bootstrap.running` and each block's total weight. The first row must begin a block."""
    padded = np.pad(weights, (0, -len(weights) % BLOCK_ROWS))
    running = padded.reshape(-1, BLOCK_ROWS).cumsum(axis=1)
    totals = running[:, -1].copy()
    running /= np.where(totals > 0, totals, 1)[:, None]
    return running.ravel()[: len(weights)], totals


@dataclass(frozen=True)
class Bootstrap:
    """`n_draws` rows with replacement, from `n_rows`. Both are at most MAX_ROWS.

    Attributes
    ----------
    block_shares : ndarray of shape (n_blocks,)
        The chance that a draw falls in each block.
    running : ndarray of shape (n_rows,)
        The share of its block's weight up to and including each row. Empty for equal weights.
    """

    n_rows: int
    n_draws: int
    block_shares: np.ndarray
    running: np.ndarray

    @classmethod
    def over(
        cls,
        n_rows: int,
        n_draws: int,
        weights: np.ndarray | None = None,
        find_shares: Callable[[Any], tuple[Any, np.ndarray]] = running_shares,
    ) -> Self:
        """Draw rows in proportion to `weights`. Equal weights draw the same rows as none."""
        if weights is None or weights.min() == weights.max():
            sizes = np.minimum(BLOCK_ROWS, n_rows - np.arange(0, n_rows, BLOCK_ROWS))
            return cls(n_rows, n_draws, sizes / n_rows, np.empty(0))
        running, totals = find_shares(weights)
        return cls(n_rows, n_draws, totals / totals.sum(), running)

    def draw_chances(self) -> np.ndarray:
        """(n_rows,) the chance that one draw takes each row."""
        if not len(self.running):
            return np.full(self.n_rows, 1 / self.n_rows)
        running = np.asarray(self.running)  # From its cluster, if it is on one.
        chances = np.diff(running, prepend=0)
        chances[::BLOCK_ROWS] = running[::BLOCK_ROWS]
        return chances * self.block_shares.repeat(BLOCK_ROWS)[: self.n_rows]

    @property
    def holds_training_data(self) -> bool:
        return len(self.running) > 0

    def expected_draws(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, how often a tree draws it on average, and the chance that it does not."""
        chances = self.draw_chances()
        return self.n_draws * chances, (1 - chances) ** self.n_draws

    def is_ordinary(self) -> bool:
        """Whether all rows are equally likely to be drawn, with no more draws than rows."""
        return not len(self.running) and self.n_draws <= self.n_rows

    def block_draws(self, seed: int) -> np.ndarray:
        """(n_blocks,) int64: how many of a tree's draws fall in each block."""
        draws = np.zeros(len(self.block_shares), np.int64)
        # NumPy gives the last block whatever rounding leaves, so it must be one that has weight.
        possible = np.flatnonzero(self.block_shares)
        if len(possible) == 1:
            draws[possible] = self.n_draws
        else:
            # NumPy keeps the streams of RandomState and of bit generators the same for ever.
            random = np.random.RandomState(np.random.PCG64(int(seed)))
            draws[possible] = random.multinomial(self.n_draws, self.block_shares[possible])
        return draws

    def row_draws(self, seed: int) -> np.ndarray:
        """(n_rows,) uint32: how often the tree with this seed drew each row."""
        draws = np.empty(self.n_rows, np.uint32)
        count_draws(int(seed), self.block_draws(seed), self.running, 0, draws)
        return draws


class UnknownDrawsError(ValueError, AttributeError):
    """It is an AttributeError too, so that `hasattr` and `inspect` work on such a forest."""


@dataclass(frozen=True)
class Sampling:
    """How the trees of one fit took their rows: by `bootstrap`, by `sampler`, or else all of them.

    If it is `forgotten`, nobody can tell any more which rows were drawn.
    """

    n_rows: int
    bootstrap: Bootstrap | None
    forgotten: bool = False
    sampler: Sampler | None = None

    @property
    def method(self) -> Bootstrap | Sampler | None:
        """Whichever of the two draws the rows."""
        return self.bootstrap or self.sampler

    @property
    def groups(self) -> np.ndarray | None:
        return self.sampler.groups if self.sampler else None

    def check_known(self) -> None:
        if self.forgotten:
            raise UnknownDrawsError(
                "This forest came from scikit-learn, holds trees that were fitted alone, or drew "
                "its rows by sample or class weight, class or group and was saved, copied or "
                "fitted on a cluster, which does not keep the weights, labels or groups. Fit it "
                "again to learn which rows were drawn."
            )

    def row_draws(self, seed: int) -> np.ndarray:
        """(n_rows,) uint32: how often the tree with this seed drew each row."""
        self.check_known()
        return self.method.row_draws(seed) if self.method else np.ones(self.n_rows, np.uint32)

    def row_weights(self, seed: int) -> np.ndarray:
        """(n_rows,) each row's weight in a tree that drew rows, before "balanced_subsample"."""
        return self.sampler.row_weights(seed) if self.sampler else self.row_draws(seed)

    def is_ordinary(self) -> bool:
        """Whether all rows are out of bag equally often, and no less often than by default."""
        return self.method is not None and self.method.is_ordinary()

    def without_training_data(self) -> "Sampling":
        """The same, but forgotten if the draws depend on weights, labels or groups."""
        if self.method and self.method.holds_training_data:
            return Sampling(self.n_rows, None, forgotten=True)
        return self

    def equals(self, other: Self) -> bool:
        if self.sampler and other.sampler:
            return self.sampler.equals(other.sampler)
        if self.bootstrap is None or other.bootstrap is None:
            return self.method is other.method and self == other
        fields = zip(vars(self.bootstrap).values(), vars(other.bootstrap).values(), strict=True)
        # Unlike `np.array_equal`, this leaves an array on its cluster.
        return all(np.shape(a) == np.shape(b) and np.all(a == b) for a, b in fields)
