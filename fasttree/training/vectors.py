"""Read the inputs that have one entry per row, a block at a time on several threads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fasttree.device import current_device, is_on_device, to_host
from fasttree.sklearn_conventions import parameter_error
from fasttree.threads import run_jobs

Result = TypeVar("Result")

# A block stays in cache from one NumPy call to the next, and its temporaries stay small.
BLOCK_ROWS = 1 << 17
_MIN_BLOCKS_PER_THREAD = 4
_MAX_THREADS = 8  # The calls are short, so further threads would only queue for the GIL.


def map_blocks(work: Callable[[slice], Result], n_rows: int, n_threads: int) -> list[Result]:
    """The result of `work` for each block of rows, in order."""
    blocks = [slice(start, start + BLOCK_ROWS) for start in range(0, n_rows, BLOCK_ROWS)]
    n_threads = min(n_threads, len(blocks) // _MIN_BLOCKS_PER_THREAD, _MAX_THREADS)
    return run_jobs(work, blocks, n_threads)


@dataclass(frozen=True)
class RowBlocks:
    """Runs functions on blocks of arrays that have an entry per row.

    The blocks are always the same, so sums over them do not depend on threads or on a cluster.
    """

    n_threads: int

    def map(self, work: Callable[..., Result], arrays: list[Any]) -> list[Result]:
        """Call `work` with the same block of each array. Any array but the first may be None."""

        def on_block(rows: slice) -> Result:
            return work(*(None if array is None else array[rows] for array in arrays))

        return map_blocks(on_block, len(arrays[0]), self.n_threads)

    def compute(self, fill: Callable[..., None], arrays: list[Any]) -> np.ndarray:
        """A new (n_rows,) float64 array, whose blocks `fill(out, *blocks)` writes."""
        result = np.empty(len(arrays[0]))
        self.map(fill, [result, *arrays])
        return result


def host_array(values: Any) -> np.ndarray:
    """As `np.asarray`, but of objects where NumPy would spell out a NaN or number among text."""
    array = np.asarray(values)
    if array.dtype.kind not in "US" or isinstance(values, np.ndarray):
        return array
    cells = np.asarray(values, object)
    text = str if array.dtype.kind == "U" else bytes
    is_all_text = all(issubclass(kind, text) for kind in set(map(type, cells.flat)))
    return array if is_all_text else cells


def _as_array(name: str, values: Any) -> np.ndarray:
    """An array of any dtype but complex, without a copy where the input allows it.

    Like the other functions here, it leaves an array in GPU memory there.
    """
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has a masked value in row {np.nonzero(values.mask)[0][0]}.")
    array = current_device().adopt(values) if is_on_device(values) else host_array(values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real.")
    return array


def as_rows(name: str, values: Any, n_rows: int, ndim: int = 1) -> np.ndarray:
    """`values` as (n_rows,), or with `ndim` 2 as (n_rows, n_columns)."""
    array = _as_array(name, values)
    if array.ndim != ndim:
        found = f"shape {array.shape}" if array.ndim else f"type {type(values).__name__}"
        raise parameter_error(
            f"{name} should be a {ndim}d array with an entry per row, but has {found}."
        )
    if len(array) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {name} has {len(array)}.")
    return array


def as_target_vector(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    return as_rows("y", y, n_rows)


def as_finite_floats(name: str, vector: np.ndarray, n_threads: int) -> np.ndarray:
    """float64, finite and C-contiguous: `vector` itself if it is that already. It may be 2-D."""
    if vector.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations; convert them to numbers.")
    if is_on_device(vector):
        floats = vector.astype(np.float64, order="C", copy=False)
        if np.isfinite(floats).all():
            return floats
        vector = to_host(vector)
    # A read-only or unaligned array would make Numba compile every kernel again.
    is_ready = vector.dtype == np.float64 and vector.flags.carray
    floats = vector if is_ready else np.empty(vector.shape)

    def convert(rows: slice) -> bool:
        if not is_ready:
            floats[rows] = vector[rows]
        return vector.dtype.kind in "biu" or bool(np.isfinite(floats[rows]).all())

    try:
        finite = all(map_blocks(convert, len(vector), n_threads))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from error
    if not finite:
        row = np.nonzero(~np.isfinite(floats))[0][0]
        found = "NaN" if np.isnan(floats[row]).any() else "infinity"
        raise ValueError(f"Input {name} contains {found} in row {row}.")
    return floats
