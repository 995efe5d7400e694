"""Draw a tree's bootstrap sample."""

import numpy as np

from fasttree_kernels import formulas


@np.errstate(over="ignore")
def count_draws(seed: int, block_draws: np.ndarray, running: np.ndarray, n_rows: int) -> np.ndarray:
    """(n_rows,) how often each row is drawn.

    `block_draws` (n_blocks,) is the number of draws in each block. `running` (n_rows,) is the share
    of its block's weight up to each row, and is empty for equal weights.
    """
    drawn = []
    for block, n_draws in enumerate(block_draws):
        start = block * formulas.BLOCK_ROWS
        stop = min(start + formulas.BLOCK_ROWS, n_rows)
        key = formulas.block_key(seed, block)
        numbers = np.arange(n_draws)
        if len(running):
            shares = formulas.draw_share(key, formulas.ROW, numbers)
            drawn.append(start + np.searchsorted(running[start:stop], shares, side="right"))
        else:
            drawn.append(start + formulas.drawn_row(key, numbers, stop - start))
    return np.bincount(np.concatenate(drawn), minlength=n_rows)
