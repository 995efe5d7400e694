"""Draw a tree's bootstrap sample."""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import get, put
from fasttree_kernels.formulas import BLOCK_ROWS, block_key, drawn_row, drawn_weighted_row


@kernel
def count_draws(
    seed: int, block_draws: np.ndarray, running: np.ndarray, first_row: int, draws: np.ndarray
) -> None:
    """Write to `draws` (uint32) how often each row from `first_row` on is drawn.

    The rows are full blocks, but for the table's last. `block_draws` has the draws of each of the
    table's blocks. `running` is `Bootstrap.running` from `first_row` on: empty for equal weights.
    """
    for start in range(0, len(draws), BLOCK_ROWS):
        n_rows = min(BLOCK_ROWS, len(draws) - start)
        for row in range(start, start + n_rows):
            put(draws, row, 0)
        block = (first_row + start) // BLOCK_ROWS
        key = block_key(seed, block)
        for number in range(block_draws[block]):
            if len(running):
                row = start + drawn_weighted_row(key, number, running, start, n_rows)
            else:
                row = start + drawn_row(key, number, n_rows)
            put(draws, row, get(draws, row) + 1)
