"""Tables in GPU memory, and the pass that bins any table there."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fasttree.binning.edges import Placement
from fasttree.data.table import Table
from fasttree.device import Device, Launch, current_device
from fasttree.threads import checkpoint, even_ranges
from fasttree_kernels.gpu.compiler.language import Bundle
from fasttree_kernels.gpu.encode import encode_cells

_CELLS_PER_UPLOAD = 1 << 23
_CELLS_PER_BLOCK = 1 << 27
_USUAL_MISSED = 1 << 14
_CELLS_PER_MISSED = 256  # As if every feature had a long tail.
_MOST_EXPECTED = 1 << 22


def blocks_on_device(
    table: Table, device: Device, n_threads: int, extra_cells: int = 0
) -> Iterator[tuple[int, Any]]:
    """Each block's first row and its values: row-major floats on the card.

    `extra_cells` is how many numbers the caller holds for each row of a block.
    """
    n_rows, n_features = table.shape
    n_cells = _CELLS_PER_BLOCK if table.on_device else _CELLS_PER_UPLOAD
    longest = max(1, n_cells // (n_features + extra_cells))
    for start, stop in even_ranges(n_rows, -(-n_rows // longest)):
        checkpoint()
        yield start, device.upload(table.rows_for_device(start, stop), n_threads)


def encode_on_device(table: Table, placement: Placement, codes: Any, n_threads: int) -> np.ndarray:
    device = current_device()
    features, edges, spans, _ = placement
    arrays = {"features": features, "spans": spans, **edges._asdict()}
    uploaded = {name: device.upload(array) for name, array in arrays.items()}
    room = _USUAL_MISSED + min(len(table) * len(features) // _CELLS_PER_MISSED, _MOST_EXPECTED)
    while True:
        guide = Bundle(
            **uploaded,
            n_encoded=len(features),
            n_features=table.shape[1],
            n_missed=device.xp.zeros(1, np.int64),
            missed=device.empty((room, 3), np.float64),
            room=room,
        )
        for start, values in blocks_on_device(table, device, n_threads):
            launch = Launch.covering(len(values) * len(features))
            device.run(encode_cells, launch, guide, values, len(values), start, codes[start:])
        n_missed = int(guide.n_missed[0])
        if n_missed <= room:
            edges.missing[:] = device.download(guide.missing)
            return device.download(guide.missed[:n_missed])
        room = n_missed
