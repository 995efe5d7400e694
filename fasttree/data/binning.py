"""Place edges on a sample, encode every row, and redo the features that the sample misjudged."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fasttree.data.edges import Placement, SampledTable, place, replace
from fasttree.data.encoders import ENCODERS
from fasttree.data.memory import check_room_for_codes
from fasttree.data.parts import Part, PartedTable
from fasttree.data.readers import Table
from fasttree.device import current_device
from fasttree_kernels.cpu.edges import Missed
from fasttree_kernels.records import Bins, Edges

# A lossy feature's outer bins may swallow values that the sample missed until their squared
# distances from its span, in widths of that span, add up to this.
_TAIL_TOLERANCE = 16.0


def _code_type(edges: Edges) -> type[np.unsignedinteger]:
    n_codes = edges.starts[1:] - edges.starts[:-1] + edges.missing
    return np.uint8 if n_codes.max() <= 256 else np.uint16


def _empty_codes(shape: tuple[int, int], dtype: type[np.unsignedinteger]) -> np.ndarray:
    check_room_for_codes(shape, np.dtype(dtype).itemsize)
    return np.empty(shape, dtype)


def _sort_missed(missed: np.ndarray, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """The features and the values, by feature and then value. `lexsort` is far slower."""
    owners, values = missed.take(missed[:, 1].argsort(), axis=0).T
    order = owners.astype(np.min_scalar_type(n_features)).argsort(kind="stable")
    return owners[order].astype(np.int64), values[order]


def _find_misjudged(placement: Placement, owners: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(n_features,) bool, from the missed `values` and their features, in a fixed order."""
    lowest, highest = placement.spans[owners].T
    with np.errstate(all="ignore"):
        beyond = np.fmax(lowest - values, values - highest) / (highest - lowest)
        harm = np.where(placement.edges.lossless[owners] | np.isinf(values), np.inf, beyond**2)
    return np.bincount(owners, harm, len(placement.features)) > _TAIL_TOLERANCE


def find_edges(
    table: Table, max_bins: int, n_threads: int, encode: Callable[[Placement, Any], np.ndarray]
) -> Edges:
    """The edges, after one or two calls of `encode(placement, code_type)`.

    That acts as an `Encoder` on the whole table, and keeps the codes of the other features.
    """
    if isinstance(table, PartedTable):
        table = SampledTable(table, max_bins)
    placement = place(table, np.arange(table.shape[1]), max_bins, n_threads)
    edges = placement.edges
    code_type = _code_type(edges)
    missed = encode(placement, code_type)
    if not len(missed) and code_type == _code_type(edges):
        return edges

    owners, values = _sort_missed(missed, table.shape[1])
    redo = _find_misjudged(placement, owners, values)
    if code_type == np.uint8:  # NaN that the sample missed may have needed code 256.
        redo |= edges.missing & (np.diff(edges.starts) == 256)
    if not redo.any():
        return edges

    # With the missed values every value of a lossless feature is known, so one more pass is enough.
    features, wanted = np.flatnonzero(redo), redo[owners]
    starts = np.searchsorted(owners[wanted], np.append(features, table.shape[1]))
    placement = place(table, features, max_bins, n_threads, Missed(starts, values[wanted]))
    edges = replace(edges, placement)
    encode(placement, _code_type(edges))
    return edges


def make_bins(table: Table, max_bins: int, backend: str, n_threads: int) -> Bins:
    encoder = ENCODERS[backend]
    empty = current_device().empty if backend == "cuda" else _empty_codes
    if backend != "cuda":  # Before the edges, which take long for a table that is far too wide.
        check_room_for_codes(table.shape, 1)
    codes: Any = None

    def encode_part(placement: Placement, part: Part) -> np.ndarray:
        own = part.table(table.schema, placement.features.tolist())
        return encoder(own, placement, codes[part.rows], n_threads)

    def encode(placement: Placement, code_type: Any) -> np.ndarray:
        nonlocal codes
        if codes is None or codes.dtype != code_type:
            kept, codes = codes, empty(table.shape, code_type)
            if kept is not None:
                codes[...] = kept
        if not isinstance(table, PartedTable):
            return encoder(table, placement, codes, n_threads)
        step = partial(encode_part, placement)
        return np.concatenate(table.parts.map(step, placement.features.tolist()))

    edges = find_edges(table, max_bins, n_threads, encode)
    return Bins(codes, edges)
