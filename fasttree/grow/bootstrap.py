"""Bootstrap samples: a multinomial over fixed blocks of rows, then draws within each block."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np

from fasttree.data.inputs import is_collection
from fasttree.distributed.cluster import chunk_lengths, current_client, in_whole_blocks
from fasttree.distributed.futures import map_to_array, partitions_of
from fasttree_kernels.cpu.grow.bootstrap import count_draws
from fasttree_kernels.formulas import BLOCK_ROWS


def running_shares(weights: Any) -> tuple[np.ndarray, np.ndarray]:
    """`Bootstrap.running` for rows that begin a block, and each block's weight."""
    if is_collection(weights):
        weights = in_whole_blocks(weights, BLOCK_ROWS)
        client = current_client()
        pairs = client.map(running_shares, partitions_of(client, weights), pure=False)
        running = map_to_array(client, itemgetter(0), [pairs], chunk_lengths(weights), np.empty(0))
        return running, np.concatenate(client.gather(client.map(itemgetter(1), pairs)))
    padded = np.pad(weights, (0, -len(weights) % BLOCK_ROWS))
    running = padded.reshape(-1, BLOCK_ROWS).cumsum(axis=1)
    totals = running[:, -1].copy()
    running /= np.where(totals > 0, totals, 1)[:, None]
    return running.ravel()[: len(weights)], totals


@dataclass(frozen=True)
class Bootstrap:
    """`n_draws` rows with replacement, from `n_rows`. Both are at most MAX_ROWS.

    block_shares  (n_blocks,) the chance of each block
    running       (n_rows,) shares of its block's weight up to each row; empty for equal weights
    """

    n_rows: int
    n_draws: int
    block_shares: np.ndarray
    running: np.ndarray

    @classmethod
    def over(cls, n_rows: int, n_draws: int, weights: np.ndarray | None = None) -> Self:
        """Draw rows in proportion to `weights`. Equal weights draw the same rows as none."""
        if weights is None or weights.min() == weights.max():
            sizes = np.minimum(BLOCK_ROWS, n_rows - np.arange(0, n_rows, BLOCK_ROWS))
            return cls(n_rows, n_draws, sizes / n_rows, np.empty(0))
        running, totals = running_shares(weights)
        return cls(n_rows, n_draws, totals / totals.sum(), running)

    def block_draws(self, seed: int) -> np.ndarray:
        """(n_blocks,) int64: how many of a tree's draws fall in each block."""
        draws = np.zeros(len(self.block_shares), np.int64)
        possible = np.flatnonzero(self.block_shares)  # The last one takes what rounding leaves.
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
