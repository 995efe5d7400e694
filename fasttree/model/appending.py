"""Add trees to a forest without copying its own each time, as a list does with spare room."""

import weakref

import numpy as np

from fasttree.model.packing import join_trees, with_node_arrays
from fasttree_kernels.records import Trees

# The buffers whose beginnings are a forest's arrays, by the id of its nodes. Whoever appends takes
# the entry away, so of two forests that share these trees, only one writes behind them.
_buffers: dict[int, Trees] = {}


def _as_bytes(array: np.ndarray) -> np.ndarray:
    """NumPy copies records field by field, so they are copied as bytes."""
    return array.view(np.uint8) if array.dtype.names else array


def _with_room(array: np.ndarray, buffer: np.ndarray | None, more: np.ndarray) -> np.ndarray:
    """A buffer that begins with `array` and can take `more`. Room takes no memory until used."""
    size = len(array) + len(more)
    dtype = array.dtype if array.dtype == more.dtype else np.result_type(array, more)
    if buffer is None or array.base is not buffer or len(buffer) < size or buffer.dtype != dtype:
        buffer = np.empty(2 * size, dtype)
        _as_bytes(buffer[: len(array)])[:] = _as_bytes(array)
    return buffer


def append_trees(trees: Trees, added: Trees, n_threads: int = 1) -> Trees:
    """As `join_trees`, in time that follows the size of `added`, on average over many calls."""
    if 2 * len(added.nodes) >= len(trees.nodes):
        return join_trees([trees, added], n_threads)
    known = _buffers.pop(id(trees.nodes), None) or [None] * len(trees)
    arrays = []
    buffers = []
    trees, added = with_node_arrays([trees, added])
    for name, array, buffer, more in zip(Trees._fields, trees, known, added, strict=True):
        if name.endswith("_starts"):
            more = array[-1] + more[1:]
        buffers.append(_with_room(array, buffer, more))
        arrays.append(buffers[-1][: len(array) + len(more)])
        _as_bytes(arrays[-1][len(array) :])[:] = _as_bytes(more)
    joined = Trees._make(arrays)
    key = id(joined.nodes)
    _buffers[key] = Trees._make(buffers)
    weakref.finalize(joined.nodes, _buffers.pop, key, None)
    return joined
