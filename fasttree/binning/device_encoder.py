"""Turn a table into bin codes on the GPU."""

import numpy as np

from fasttree.binning.edges import Placement
from fasttree.data.device_blocks import blocks_on_device
from fasttree.data.memory import dense_bins_error
from fasttree.data.table import Table
from fasttree.device import Launch, current_device
from fasttree_kernels.gpu.binning.encode import EncodedFeatures, MissedValues, encode_cells
from fasttree_kernels.gpu.compiler.language import Array

_MIN_EXPECTED_MISSED = 1 << 14
_CELLS_PER_MISSED = 256  # As if every feature had a long tail.
_MAX_EXPECTED_MISSED = 1 << 22


def encode_on_device(
    table: Table, placement: Placement, codes: Array, n_threads: int
) -> np.ndarray:
    """Write the codes of the placement's features, and update its `edges.missing`.

    Returns
    -------
    ndarray of shape (n_missed, 3), dtype float64
        The feature, value and row of each cell that the edges did not foresee.
    """
    device = current_device()
    edges = placement.edges
    encoded = EncodedFeatures(
        n_features=table.shape[1],
        n_encoded=len(placement.features),
        features=device.upload(placement.features),
        spans=device.upload(placement.spans),
        starts=device.upload(edges.starts),
        uppers=device.upload(edges.uppers),
        lossless=device.upload(edges.lossless),
        missing=device.upload(edges.missing),
    )
    n_cells = len(table) * encoded.n_encoded
    capacity = _MIN_EXPECTED_MISSED + min(n_cells // _CELLS_PER_MISSED, _MAX_EXPECTED_MISSED)
    while True:  # A second pass is needed only if the first had too little room.
        missed = MissedValues(
            count=device.xp.zeros(1, np.int64),
            capacity=capacity,
            cells=device.empty((capacity, 3), np.float64),
        )
        for start, values in blocks_on_device(table, device, n_threads):
            n_rows = len(values)
            launch = Launch.covering(n_rows * encoded.n_encoded)
            device.run(encode_cells, launch, encoded, missed, values, n_rows, start, codes[start:])
        n_missed = int(missed.count[0])
        if n_missed <= capacity:
            edges.missing[:] = device.download(encoded.missing)
            return device.download(missed.cells[:n_missed])
        capacity = n_missed


def check_dense_bins_fit(table: Table) -> None:
    """Raise MemoryError if the table is sparse, and the GPU lacks a byte for each of its cells."""
    n_bytes = table.shape[0] * table.shape[1]
    room = current_device().free_bytes()
    if n_bytes > room and table.as_sparse_table():
        advice = "Use backend='cpu', where bins stay sparse."
        raise dense_bins_error(table.shape, n_bytes, "the GPU", room, advice)
