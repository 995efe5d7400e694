"""Bootstrap samples: a multinomial over fixed blocks of rows, then draws within each block."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from fasttree.cluster.arrays import current_client, in_whole_blocks, map_chunks
from fasttree.data.futures import partitions_of
from fasttree.data.inputs import is_collection
from fasttree_kernels.cpu.bootstrap import count_draws
from fasttree_kernels.formulas import BLOCK_ROWS


def running_shares(weights: Any) -> tuple[np.ndarray, np.ndarray]:
    """`Bootstrap.running` for rows that begin a block, and each block's weight."""
    if is_collection(weights):
        weights, client = in_whole_blocks(weights, BLOCK_ROWS), current_client()
        totals = client.gather(client.map(_block_totals, partitions_of(client, weights)))
        return map_chunks(_running, [weights], np.empty(0)), np.concatenate(totals)
    padded = np.pad(weights, (0, -len(weights) % BLOCK_ROWS))
    running = padded.reshape(-1, BLOCK_ROWS).cumsum(axis=1)
    totals = running[:, -1].copy()
    running /= np.where(totals > 0, totals, 1)[:, None]
    return running.ravel()[: len(weights)], totals


def _running(weights: np.ndarray) -> np.ndarray:
    return running_shares(weights)[0]


def _block_totals(weights: np.ndarray) -> np.ndarray:
    return running_shares(weights)[1]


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
        return Window(self, 0, self.n_rows).row_draws(seed)


class Window(NamedTuple):
    """Rows start:stop of a bootstrap, whose `running` is cut to the blocks that hold them."""

    bootstrap: Bootstrap
    start: int
    stop: int

    @classmethod
    def of(cls, bootstrap: Bootstrap, start: int, stop: int) -> "Window":
        blocks = cls(bootstrap, start, stop)._blocks()
        return cls(replace(bootstrap, running=bootstrap.running[blocks]), start, stop)

    def _blocks(self) -> slice:
        first, last = self.start - self.start % BLOCK_ROWS, self.stop + -self.stop % BLOCK_ROWS
        return slice(first, min(last, self.bootstrap.n_rows))

    def row_draws(self, seed: int) -> np.ndarray:
        """(stop - start,) uint32: how often the tree with this seed drew each row."""
        whole, blocks = self.bootstrap, self._blocks()
        draws = np.empty(blocks.stop - blocks.start, np.uint32)
        count_draws(int(seed), whole.block_draws(seed), whole.running, blocks.start, draws)
        return draws[self.start - blocks.start : self.stop - blocks.start]


def windows_on_cluster(bootstrap: Bootstrap, lengths: Sequence[int]) -> list[Any]:
    """A future of a `Window` for each chunk of rows. `running` may be a Dask array."""
    client, bounds = current_client(), pairwise(accumulate(lengths, initial=0))
    windows = [Window.of(bootstrap, *own) for own in bounds]
    shares = client.compute([window.bootstrap.running for window in windows], traverse=False)
    bare = replace(bootstrap, running=np.empty(0))
    step = partial(_fill_window, bare)
    return client.map(step, shares, *zip(*(own[1:] for own in windows), strict=True), pure=False)


def _fill_window(bootstrap: Bootstrap, running: np.ndarray, start: int, stop: int) -> Window:
    return Window(replace(bootstrap, running=np.array(running)), start, stop)
