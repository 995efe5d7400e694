"""Write the tasks and row entries of trees' roots."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import after, get, int64
from fasttree_kernels.cpu.grow.bootstrap import count_draws


@kernel
def start_roots(seeds: np.ndarray, integer_weight: int, roots: np.ndarray) -> None:
    """Give zeroed TASK `roots` their keys, their weight, and no bounds on their values."""
    for tree in range(len(seeds)):
        root = get(roots, tree)
        root.key = formulas.root_key(get(seeds, tree))
        root.weight = integer_weight
        root.lower = -np.inf
        root.upper = np.inf


@kernel
def fill_entries(
    targets: np.ndarray, weights: np.ndarray, start: int, stop: int, entries: np.ndarray
) -> int:
    """Write an entry for each of the rows start:stop that has weight; return how many.

    Parameters
    ----------
    targets : ndarray of shape (n_rows,)
        The first output.
    weights : ndarray of shape (n_rows,), dtype uint32
        Integer weights or bootstrap draws. Empty if all are 1.
    start, stop : int
    entries : ndarray of ROW_ENTRY
        Written from its start.
    """
    # A row of no weight is written and then overwritten, which needs no branch. None may come
    # last, since the entry after the last may belong to another thread.
    while len(weights) and stop > start and weights[stop - 1] == 0:
        stop -= 1
    n_entries = 0
    for row in range(start, stop):
        weight = int64(get(weights, row)) if len(weights) else 1
        entry = get(entries, n_entries)
        entry.row = row
        entry.weight = weight
        entry.target = get(targets, row)
        n_entries += weight > 0
    return n_entries


@kernel
def fill_roots(
    seeds: np.ndarray,
    bootstrap: tuple[np.ndarray, np.ndarray],
    targets: np.ndarray,
    weights: np.ndarray,
    entries: np.ndarray,
    roots: np.ndarray,
) -> None:
    """Lay several trees' entries end to end, and write their ranges to the TASK `roots`.

    `bootstrap` holds the draws by tree and block, and the running shares, for `count_draws`. If
    there are any blocks, `weights` is scratch space for a tree's draws.
    """
    block_draws, running_shares = bootstrap
    first_row = int64(0)  # A literal 0 would compile the two kernels below once more.
    n_entries = 0
    for tree in range(len(seeds)):
        if block_draws.size:
            count_draws(get(seeds, tree), block_draws[tree], running_shares, first_row, weights)
        root = get(roots, tree)
        root.start = n_entries
        free_entries = after(entries, n_entries)
        n_entries += fill_entries(targets, weights, first_row, len(targets), free_entries)
        root.stop = n_entries
