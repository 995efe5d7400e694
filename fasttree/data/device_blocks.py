"""Bring a table to the GPU in blocks of rows."""

from collections.abc import Iterator

from fasttree.data.table import Table
from fasttree.device import Device, ceil_div
from fasttree.threads import even_ranges, raise_if_cancelled
from fasttree_kernels.gpu.compiler.language import Array

_CELLS_PER_UPLOAD = 1 << 23
_CELLS_PER_BLOCK = 1 << 27


def blocks_on_device(
    table: Table, device: Device, n_threads: int, extra_cells: int = 0
) -> Iterator[tuple[int, Array]]:
    """Each block's first row and its values: row-major floats on the device.

    `extra_cells` is how many numbers the caller holds for each row of a block.
    """
    n_rows, n_features = table.shape
    n_cells = _CELLS_PER_BLOCK if table.on_device else _CELLS_PER_UPLOAD
    max_rows = max(1, n_cells // (n_features + extra_cells))
    for start, stop in even_ranges(n_rows, ceil_div(n_rows, max_rows)):
        raise_if_cancelled()
        yield start, device.upload(table.rows_for_device(start, stop), n_threads)
