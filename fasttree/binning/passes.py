"""Place edges on a sample, encode every row, and mend what the sample misjudged."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from fasttree.binning.edges import Placement, SampledTable, place, replace
from fasttree.binning.encoders import ENCODERS, from_row
from fasttree.binning.tails import Cells, find_tails, recut_tails, watching
from fasttree.data.mapped import release_pages
from fasttree.data.memory import check_room
from fasttree.data.parts import Part, PartedTable
from fasttree.data.readers import Table
from fasttree.device import array_module, current_device
from fasttree_kernels.cpu.binning.edges import Missed
from fasttree_kernels.records import Bins, Edges

# A lossy feature's outer bins may swallow values that the sample missed until their squared
# distances from its span, in widths of that span, add up to this.
_TAIL_TOLERANCE = 16.0

Allocator = Callable[[tuple[int, int], Any], Any]


class Codes(Protocol):
    """A whole table's codes, wherever they lie."""

    def encode(self, placement: Placement, code_type: Any) -> np.ndarray:
        """As an `Encoder`. The codes of the other features are kept, but take the type."""

    def recode(self, cells: Cells) -> None: ...


def code_type_of(edges: Edges) -> type[np.unsignedinteger]:
    n_codes = edges.starts[1:] - edges.starts[:-1] + edges.missing
    return np.uint8 if n_codes.max() <= 256 else np.uint16


def _sort_missed(missed: np.ndarray, n_features: int) -> tuple[np.ndarray, ...]:
    """The features, values and rows, by feature and then value. `lexsort` is far slower."""
    order = missed[:, 1].argsort()
    owners = missed[:, 0].astype(np.min_scalar_type(n_features))[order]
    owners, values, rows = missed.take(order[owners.argsort(kind="stable")], axis=0).T
    return owners.astype(np.int64), values.copy(), rows.astype(np.int64)


def _find_misjudged(placement: Placement, owners: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(n_features,) bool, from the missed `values` and their features, in a fixed order."""
    lowest, highest = placement.spans[owners].T
    with np.errstate(all="ignore"):
        beyond = np.fmax(lowest - values, values - highest) / (highest - lowest)
        harm = np.where(placement.edges.lossless[owners] | np.isinf(values), np.inf, beyond**2)
    return np.bincount(owners, harm, len(placement.features)) > _TAIL_TOLERANCE


def find_edges(table: Table, max_bins: int, n_threads: int, codes: Codes) -> Edges:
    """The edges, and with them the `codes`, in one pass and a second for misjudged features."""
    if isinstance(table, PartedTable):
        table = SampledTable(table, max_bins)
    placement = place(table, np.arange(table.shape[1]), max_bins, n_threads)
    edges = placement.edges
    tails = find_tails(placement)
    code_type = code_type_of(edges)
    missed = codes.encode(watching(placement, tails), code_type)
    if not len(missed) and code_type == code_type_of(edges):
        return edges

    reported = owners, values, _ = _sort_missed(missed, table.shape[1])
    if len(tails):  # The sample did foresee most of their values.
        lowest, highest = placement.spans.take(owners, axis=0).T
        unforeseen = (values < lowest) | (values > highest) | edges.lossless[owners]
        owners = owners[unforeseen]
        values = values[unforeseen]
    redo = _find_misjudged(placement, owners, values)
    if code_type == np.uint8:  # NaN that the sample missed may have needed code 256.
        redo |= edges.missing & (np.diff(edges.starts) == 256)
    if len(tails := tails[~redo[tails["feature"]]]):
        codes.recode(recut_tails(edges, tails, *reported))
    if not redo.any():
        return edges

    # With the missed values every value of a lossless feature is known, so one more pass is enough.
    features = np.flatnonzero(redo)
    wanted = redo[owners]
    starts = np.searchsorted(owners[wanted], np.append(features, table.shape[1]))
    placement = place(table, features, max_bins, n_threads, Missed(starts, values[wanted]))
    edges = replace(edges, placement)
    codes.encode(placement, code_type_of(edges))
    return edges


def _empty_codes(shape: tuple[int, int], dtype: Any) -> np.ndarray:
    check_room(shape, np.dtype(dtype).itemsize)
    return np.empty(shape, dtype)


class _LocalCodes:
    """In one array: in memory, on the card, or in a mapped file."""

    def __init__(self, table: Table, backend: str, n_threads: int, empty: Allocator) -> None:
        self._table = table
        self._encoder = ENCODERS[backend]
        self._n_threads = n_threads
        self._empty = empty
        self.array: Any = None

    def encode(self, placement: Placement, code_type: Any) -> np.ndarray:
        table = self._table
        if self.array is None or self.array.dtype != code_type:
            kept = self.array
            self.array = self._empty(table.shape, code_type)
            if kept is not None:
                self.array[...] = kept
        if not isinstance(table, PartedTable):
            return self._encoder(table, placement, self.array, self._n_threads)
        step = partial(self._encode_part, placement)
        return np.concatenate(table.parts.map(step, placement.features.tolist()))

    def _encode_part(self, placement: Placement, part: Part) -> np.ndarray:
        table = part.table(self._table.schema, placement.features.tolist())
        missed = self._encoder(table, placement, self.array[part.rows], self._n_threads)
        release_pages(self.array)
        return from_row(part.start, missed)

    def recode(self, cells: Cells) -> None:
        rows, features, codes = map(array_module(self.array).asarray, cells)
        self.array[rows, features] = codes.astype(self.array.dtype)


def make_bins(
    table: Table, max_bins: int, backend: str, n_threads: int, empty: Allocator | None = None
) -> Bins:
    """`empty(shape, dtype)` makes room for the codes, unless they go to the card."""
    if backend == "cuda":
        empty = current_device().empty
    else:  # Before the edges, which take long for a table that is far too wide.
        check_room(table.shape, 1)
    codes = _LocalCodes(table, backend, n_threads, empty or _empty_codes)
    edges = find_edges(table, max_bins, n_threads, codes)
    return Bins(codes.array, edges)
