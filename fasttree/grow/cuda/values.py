"""Bring the values of lossy features to the device, and tell the kernels where they lie."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fasttree.device import Device, is_on_device
from fasttree.grow.request import GrowRequest
from fasttree_kernels.gpu.compiler.language import NUMBER_TYPES, Array, Records, address_of
from fasttree_kernels.gpu.node.state import NONE, VECTOR, DeviceValues
from fasttree_kernels.gpu.split.slots import N_SLOTS

_MIN_USED_SHARE = 0.5  # Of a row-major array's columns, for it to be uploaded whole.


class _Upload(NamedTuple):
    """A host vector, and by feature the slice of it that holds that feature's values."""

    cells: np.ndarray
    slices: dict[int, slice]


def place_values(request: GrowRequest, device: Device) -> tuple[DeviceValues, list[Array]]:
    """The kernels' `DeviceValues`, and the arrays that must live as long as that is used."""
    given = {f: vector for f, vector in enumerate(request.lossy_values or []) if vector is not None}
    placed = {f: device.adopt(vector) for f, vector in given.items() if is_on_device(vector)}
    uploads = list(_plan_uploads({f: _readable(given[f]) for f in given if f not in placed}))
    n_bytes = sum(upload.cells.nbytes for upload in uploads)
    if uploads and n_bytes > device.free_bytes():
        raise MemoryError(
            f"Looking inside bins needs {n_bytes / 2**20:,.0f} MiB for the features' values, and "
            f"{device.free_bytes() / 2**20:,.0f} MiB are free. With max_bins=255, trees grow from "
            "the bins alone."
        )
    for cells, slices in uploads:
        uploaded = device.upload(cells, request.n_threads)
        placed.update({feature: uploaded[where] for feature, where in slices.items()})

    n_rows, n_features = request.bins.codes.shape
    n_bins = np.diff(request.bins.edges.starts)
    vectors = np.full((n_features, VECTOR.itemsize // 8), NONE, np.int64)
    for feature, vector in placed.items():
        assert vector.shape == (n_rows,) and n_bins[feature] == N_SLOTS
        vectors[feature] = address_of(vector), vector.strides[0], NUMBER_TYPES.index(vector.dtype)
    words = device.upload(vectors) if placed else device.empty(0, np.int64)
    values = DeviceValues(are_at_hand=bool(placed), vectors=Records(VECTOR, words))
    return values, list(placed.values())


def _readable(vector: np.ndarray) -> np.ndarray:
    return np.asarray(vector, None if vector.dtype in NUMBER_TYPES else np.float64)


def _interleave(first: np.ndarray, other: np.ndarray) -> bool:
    """Whether `other` is a later column of the row-major array that holds `first`."""
    gap = address_of(other) - address_of(first)
    is_alike = other.dtype == first.dtype and other.strides == first.strides
    is_aligned = gap % first.itemsize == 0 and first.strides[0] % first.itemsize == 0
    return is_alike and is_aligned and gap < first.strides[0]


def _plan_uploads(vectors: dict[int, np.ndarray]) -> Iterator[_Upload]:
    """Gathering one column of a row-major array reads all of it, so such columns go together."""
    groups: list[list[int]] = []
    for feature in sorted(vectors, key=lambda feature: address_of(vectors[feature])):
        if groups and _interleave(vectors[groups[-1][0]], vectors[feature]):
            groups[-1].append(feature)
        else:
            groups.append([feature])
    for group in groups:
        first = vectors[group[0]]
        step = first.strides[0] // first.itemsize
        if len(group) == 1 or len(group) < _MIN_USED_SHARE * step:
            yield from (_Upload(vectors[feature], {feature: slice(None)}) for feature in group)
            continue
        starts = [(address_of(vectors[f]) - address_of(first)) // first.itemsize for f in group]
        length = (len(first) - 1) * step + starts[-1] + 1
        cells = as_strided(first, (length,), (first.itemsize,), writeable=False)
        slices = [slice(start, None, step) for start in starts]
        yield _Upload(cells, dict(zip(group, slices, strict=True)))
