"""A bootstrap on a cluster, as each chunk of rows sees it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.bootstrap import Bootstrap, running_shares
from fasttree.distributed.cluster import chunk_lengths, current_client, in_aligned_chunks
from fasttree.distributed.futures import map_to_array, partitions_of
from fasttree.sampler import Sampler
from fasttree_kernels.cpu.grow.bootstrap import count_draws
from fasttree_kernels.formulas import BLOCK_ROWS


def running_shares_on_cluster(weights: Any) -> tuple[Any, np.ndarray]:
    """`running_shares` of a Dask array. The running shares stay on the cluster."""
    client = current_client()
    weights = in_aligned_chunks(weights, BLOCK_ROWS)
    pairs = client.map(running_shares, partitions_of(client, weights), pure=False)
    running = map_to_array(client, itemgetter(0), [pairs], chunk_lengths(weights), np.empty(0))
    return running, np.concatenate(client.gather(client.map(itemgetter(1), pairs)))


def _enclosing_blocks(n_rows: int, start: int, stop: int) -> slice:
    return slice(start - start % BLOCK_ROWS, min(stop + -stop % BLOCK_ROWS, n_rows))


class Window(NamedTuple):
    """Rows start:stop of a bootstrap, whose `running` is cut to the blocks that hold them."""

    bootstrap: Bootstrap
    start: int
    stop: int

    def row_draws(self, seed: int) -> np.ndarray:
        return draws_in([self], seed)


def draws_in(windows: Sequence[Window], seed: int) -> np.ndarray:
    """(n,) uint32: how often the tree with this seed drew each row of the windows, end to end."""
    block_draws = windows[0].bootstrap.block_draws(seed)
    parts = []
    for bootstrap, start, stop in windows:
        blocks = _enclosing_blocks(bootstrap.n_rows, start, stop)
        draws = np.empty(blocks.stop - blocks.start, np.uint32)
        count_draws(int(seed), block_draws, as_kernel_array(bootstrap.running), blocks.start, draws)
        parts.append(draws[start - blocks.start : stop - blocks.start])
    return np.concatenate(parts)


def _make_window(bootstrap: Bootstrap, running: np.ndarray, start: int, stop: int) -> Window:
    return Window(replace(bootstrap, running=running), start, stop)


def windows_on_cluster(bootstrap: Bootstrap, lengths: Sequence[int]) -> list[Any]:
    """A future of a `Window` for each chunk of rows. `running` may be a Dask array."""
    client = current_client()
    bounds = list(pairwise(accumulate(lengths, initial=0)))
    shares = [bootstrap.running[_enclosing_blocks(bootstrap.n_rows, *rows)] for rows in bounds]
    step = partial(_make_window, replace(bootstrap, running=np.empty(0)))
    inputs = client.compute(shares, traverse=False), *zip(*bounds, strict=True)
    return client.map(step, *inputs, pure=False)


class SamplerWindow(NamedTuple):
    """Rows start:stop of a sampler, which can only draw all rows at once."""

    sampler: Sampler
    start: int
    stop: int

    def row_draws(self, seed: int) -> np.ndarray:
        return self.sampler.row_draws(seed)[self.start : self.stop]


def sampler_windows(sampler: Sampler, lengths: Sequence[int]) -> list[Any]:
    """A future of a `SamplerWindow` for each chunk of rows. The sampler is sent only once."""
    client = current_client()
    sent = client.submit(partial(replace, sampler, weights=None), pure=False)
    bounds = pairwise(accumulate(lengths, initial=0))
    return [client.submit(SamplerWindow, sent, *rows, pure=False) for rows in bounds]
