"""Bin a table: place edges on a sample, encode every row, and mend what the sample misjudged."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from fasttree.arrays import code_type_of
from fasttree.binning.edges import Placement, SampledTable, choose_edges, replace_edges
from fasttree.binning.encoders import (
    ENCODERS,
    MISSED_FEATURE,
    MISSED_VALUE,
    keep_counted,
    offset_rows,
)
from fasttree.binning.scratch import ScratchColumns
from fasttree.binning.tails import (
    CodeUpdates,
    MissedCells,
    exclude_tails_from_spans,
    find_tails,
    recut_tails,
)
from fasttree.binning.values import add_columns, lossy_centres, write_columns
from fasttree.data.mapped import release_pages
from fasttree.data.memory import check_bins_fit
from fasttree.data.parts import Part, PartedTable
from fasttree.data.table import Table
from fasttree.device import array_module, current_device
from fasttree_kernels.cpu.binning.edges import MissedValues
from fasttree_kernels.records import Bins, Edges

# The outer bins of a lossy feature absorb values that lie outside its span. The feature gets new
# edges if their squared distances from the span, measured in widths of the span, exceed this sum.
_MAX_OUTLIER_HARM = 16.0

CodeType = type[np.unsignedinteger]
Allocator = Callable[[tuple[int, int], Any], Any]


class Codes(Protocol):
    """The codes of a table, wherever they are kept: on this machine, or on a cluster."""

    def encode(self, placement: Placement, code_type: CodeType) -> np.ndarray:
        """Act as an `Encoder`. The codes of other features stay, converted to `code_type`."""

    def recode(self, updates: CodeUpdates, /) -> None:
        """Overwrite the codes of some cells."""


def make_bins(
    table: Table,
    max_bins: int,
    backend: str,
    n_threads: int,
    empty: Allocator | None = None,
    values: ScratchColumns | None = None,
) -> Bins:
    """Bin a table on this machine.

    `empty(shape, dtype)` allocates the codes. It is not used if they go to the GPU. A table that
    comes in parts also writes its lossy features to `values`, while each part is at hand.
    """
    if backend == "cuda":
        empty = current_device().empty
    else:
        # Check before placing edges, which takes long for a table that is far too wide.
        check_bins_fit(table.shape, 1)
    codes = _LocalCodes(table, backend, n_threads, empty or _empty_codes, values)
    edges = find_edges(table, max_bins, n_threads, codes)
    return Bins(codes.array, edges)


def find_edges(table: Table, max_bins: int, n_threads: int, codes: Codes) -> Edges:
    """Return a table's edges and write its `codes`, in one pass over the rows or in two."""
    n_features = table.shape[1]
    if isinstance(table, PartedTable):
        table = SampledTable(table, max_bins)
    placement = choose_edges(table, np.arange(n_features), max_bins, n_threads)
    edges = placement.edges
    tails = find_tails(placement)
    if table.counted is not None:  # NaN in a row that does not count must cause no new edges.
        edges.missing[np.diff(edges.starts) == 256] = True
    code_type = code_type_of(edges)
    listed = codes.encode(exclude_tails_from_spans(placement, tails), code_type)
    listed = keep_counted(table, listed)
    # Encoding has updated `edges.missing`, on which the code type depends.
    if not len(listed) and code_type == code_type_of(edges):
        return edges

    missed = _sort_missed(listed, n_features)
    unforeseen = _select_unforeseen(placement, missed) if len(tails) else missed
    is_misjudged = _find_misjudged(placement, unforeseen)
    if code_type == np.uint8:  # NaN that the sample lacked may have needed the code 256.
        is_misjudged |= edges.missing & (np.diff(edges.starts) == 256)
    tails = tails[~is_misjudged[tails["feature"]]]
    if len(tails):
        codes.recode(recut_tails(edges, tails, missed))
    if not is_misjudged.any():
        return edges

    # With the missed values, every value of a lossless feature is known. So two passes are enough.
    features = np.flatnonzero(is_misjudged)
    is_needed = is_misjudged[unforeseen.features]
    starts = np.searchsorted(unforeseen.features[is_needed], np.append(features, n_features))
    missed_values = MissedValues(starts, unforeseen.values[is_needed])
    placement = choose_edges(table, features, max_bins, n_threads, missed_values)
    edges = replace_edges(edges, placement)
    codes.encode(placement, code_type_of(edges))
    return edges


def _sort_missed(listed: np.ndarray, n_features: int) -> MissedCells:
    """Sort the result of an `Encoder`. Two sorts in a row are far faster than `lexsort`."""
    by_value = listed[:, MISSED_VALUE].argsort()
    narrow_features = listed[:, MISSED_FEATURE].astype(np.min_scalar_type(n_features))
    order = by_value[narrow_features[by_value].argsort(kind="stable")]
    features, values, rows = listed.take(order, axis=0).T
    return MissedCells(features.astype(np.int64), values.copy(), rows.astype(np.int64))


def _select_unforeseen(placement: Placement, missed: MissedCells) -> MissedCells:
    """Leave out the cells that were listed only because they lie in a long tail."""
    lowest, highest = placement.spans.take(missed.features, axis=0).T
    is_outside = (missed.values < lowest) | (missed.values > highest)
    is_unforeseen = is_outside | placement.edges.lossless[missed.features]
    return MissedCells(*(field[is_unforeseen] for field in missed))


def _find_misjudged(placement: Placement, missed: MissedCells) -> np.ndarray:
    """A mask of the features that need new edges.

    The cells are sorted, so the sums do not depend on the order in which they were listed.
    """
    features, values, _ = missed
    lowest, highest = placement.spans[features].T
    with np.errstate(all="ignore"):
        distances = np.fmax(lowest - values, values - highest) / (highest - lowest)
        needs_a_bin = placement.edges.lossless[features] | np.isinf(values)
        harm = np.where(needs_a_bin, np.inf, distances**2)
    return np.bincount(features, harm, len(placement.features)) > _MAX_OUTLIER_HARM


def _empty_codes(shape: tuple[int, int], dtype: CodeType) -> np.ndarray:
    check_bins_fit(shape, np.dtype(dtype).itemsize)
    return np.empty(shape, dtype)


class _LocalCodes:
    """`Codes` in one `array`: in memory, on the GPU, or in a memory-mapped file."""

    def __init__(
        self,
        table: Table,
        backend: str,
        n_threads: int,
        empty: Allocator,
        values: ScratchColumns | None,
    ) -> None:
        self._table = table
        self._encoder = ENCODERS[backend]
        self._n_threads = n_threads
        self._empty = empty
        self._values = values
        self.array: Any = None

    def encode(self, placement: Placement, code_type: CodeType) -> np.ndarray:
        table = self._table
        if self.array is None or self.array.dtype != code_type:
            old_codes = self.array
            self.array = self._empty(table.shape, code_type)
            if old_codes is not None:
                self.array[...] = old_codes
        if not isinstance(table, PartedTable):
            return self._encoder(table, placement, self.array, self._n_threads)
        centres = lossy_centres(placement.features, placement.edges)
        if self._values is not None:  # In a second pass, more features may be lossy.
            add_columns(self._values, centres)
        step = partial(self._encode_part, placement, list(centres))
        return np.concatenate(table.parts.map(step, placement.features.tolist()))

    def _encode_part(self, placement: Placement, lossy: list[int], part: Part) -> np.ndarray:
        table = part.table(self._table.schema, placement.features.tolist())
        missed = self._encoder(table, placement, self.array[part.rows], self._n_threads)
        release_pages(self.array)
        if self._values is not None:
            write_columns(self._values, table, lossy, part.start, self._n_threads)
        return offset_rows(part.start, missed)

    def recode(self, updates: CodeUpdates) -> None:
        rows, features, codes = map(array_module(self.array).asarray, updates)
        self.array[rows, features] = codes.astype(self.array.dtype)
