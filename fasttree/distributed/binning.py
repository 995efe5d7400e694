"""A table whose parts are on a Dask cluster, where their codes stay.

Every task is pure and takes one thread, so Dask can run it anywhere, and again if a worker dies.
"""

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.binning.edges import Placement
from fasttree.binning.encoders import encode_on_cpu, from_row
from fasttree.binning.passes import find_edges
from fasttree.binning.tails import Cells
from fasttree.data.inputs import check_shape, open_input
from fasttree.data.opening import split_frame
from fasttree.data.parts import Part, PartedTable, Parts, Result, survey
from fasttree.data.schema import Schema
from fasttree.data.table import count_bins
from fasttree.data.target_columns import other_names
from fasttree.distributed.futures import is_array, map_to_array, merge_in_tree, partitions_of
from fasttree.storage.table_file import Content
from fasttree_kernels.records import Bins, Edges


class ClusterParts(Parts):
    """`lengths` has each part's rows, once they are counted."""

    client: Any
    lengths: list[int]

    @abstractmethod
    def _inputs(self, features: Sequence[int]) -> list[Any]:
        """For each part a future of its X, or a function that reads it."""

    @abstractmethod
    def targets(self) -> dict[str, Any]:
        """The columns that are set aside, as Dask collections."""

    def note_lengths(self, lengths: list[int]) -> None:
        self.n_rows = sum(lengths)
        self.lengths = lengths

    def submit(self, step: Callable[..., Any], features: Sequence[int], *others: Any) -> list[Any]:
        """A future of `step(part, *items)` for each part. `others` have an item for each."""
        inputs = self._inputs(features)
        lengths = [0] * len(inputs) if self.n_rows is None else self.lengths
        starts = list(itertools.accumulate(lengths[:-1], initial=0))
        return self.client.map(partial(_run_step, step), inputs, starts, *others, pure=False)

    def map(self, step: Callable[[Part], Result], features: Sequence[int]) -> list[Result]:
        return self.client.gather(self.submit(step, features))

    def fold(
        self,
        step: Callable[[Part], Result],
        merge: Callable[[Sequence[Result]], Result],
        finish: Callable[[Result], Any],
        features: Sequence[int],
    ) -> Any:
        """On the workers, since the levels of a column of identifiers are as many as its rows."""
        merged = merge_in_tree(self.client, merge, self.submit(step, features))
        return self.client.submit(finish, merged, pure=False).result()


def _run_step(step: Callable[..., Result], X: Any, start: int, *others: Any) -> Result:
    return step(Part(X() if isinstance(X, partial) else X, start), *others)


def layout_of(X: Any) -> Schema:
    """The columns of a Dask array or frame, without meanings."""
    if X.ndim != 2:
        check_shape(X.shape if is_array(X) else (len(X),))
    if not is_array(X):
        one_row = X.columns.to_frame().T  # So that the labels are checked as in memory.
        return Schema(len(X.columns), open_input(one_row).labels)
    if math.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns: X.compute_chunk_sizes().")
    return Schema(X.shape[1])


class CollectionParts(ClusterParts):
    """The partitions of a Dask array or data frame, computed once and held while this lives."""

    def __init__(self, client: Any, X: Any, drop: list[str], aside: list[str]) -> None:
        self.client = client
        self.n_rows = None
        self._targets = {}
        if is_array(X):
            split_frame(None, drop, aside)  # This refuses any name.
        elif X.ndim == 2 and (drop or aside):
            other_names(list(X.columns), [*drop, *aside])
            X = client.persist(X.drop(columns=[name for name in drop if name not in aside]))
            self._targets = {name: client.persist(X[name]) for name in aside}
            X = X.drop(columns=aside)
        self.layout = layout_of(X)
        if is_array(X) and X.dtype.kind in "biuf":
            self.numeric = frozenset(range(X.shape[1]))
        if is_array(X) and not math.isnan(X.shape[0]):
            self.note_lengths(list(X.chunks[0]))
        self._futures = partitions_of(client, X)

    def _inputs(self, features: Sequence[int]) -> list[Any]:
        return self._futures

    def targets(self) -> dict[str, Any]:
        return self._targets


def _recoded(encoded: Any, cells: np.ndarray | None, dtype: Any) -> np.ndarray:
    """A copy of the codes from `_encode_part`, with the new `cells` (3, n)."""
    codes = encoded[0].astype(dtype)
    if cells is not None:
        codes[cells[0], cells[1]] = cells[2]
    return codes


def _encode_part(
    schema: Schema, placement: Placement, dtype: Any, part: Part, n_rows: int, kept: Any, cells: Any
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """The part's codes, over those of a `kept` result; its missed values; where it has NaN."""
    if part.X.shape[0] != n_rows:
        raise ValueError(f"A part of X has {part.X.shape[0]:,} rows, where {n_rows:,} were due.")
    codes = _recoded(kept, cells, dtype) if kept else np.empty((n_rows, schema.n_features), dtype)
    features, edges, *ranges = placement
    # The pass writes to `missing`, which tasks may share.
    edges = Edges(*map(as_kernel_array, edges))._replace(missing=edges.missing.copy())
    missed = np.empty((0, 3))
    if n_rows:
        own = Placement(as_kernel_array(features), edges, *map(as_kernel_array, ranges))
        missed = encode_on_cpu(part.table(schema, features.tolist()), own, codes, 1)
    return codes, (from_row(part.start, missed), edges.missing)


def _last_codes(dtype: Any, encoded: Any, cells: np.ndarray | None) -> np.ndarray:
    return encoded[0] if cells is None else _recoded(encoded, cells, dtype)


class _ClusterCodes:
    """`Codes` as a future for each part. New cells wait for the next step, to share its copy."""

    def __init__(self, parts: ClusterParts, schema: Schema) -> None:
        self._parts = parts
        self._client = parts.client
        self._schema = schema
        self._encoded: list[Any] = [None] * len(parts.lengths)
        self._cells: list[Any] = [None] * len(parts.lengths)
        self._code_type: Any = None

    def encode(self, placement: Placement, code_type: Any) -> np.ndarray:
        parts = self._parts
        client = self._client
        self._code_type = code_type
        step = partial(_encode_part, self._schema, placement, code_type)
        inputs = parts.lengths, self._encoded, self._cells
        self._encoded = parts.submit(step, placement.features.tolist(), *inputs)
        self._cells = [None] * len(parts.lengths)
        reports = client.gather(client.map(itemgetter(1), self._encoded))
        missed, missing = zip(*reports, strict=True)
        placement.edges.missing[:] = np.any(missing, axis=0)
        return np.concatenate(missed)

    def recode(self, cells: Cells) -> None:
        starts = np.cumsum([0, *self._parts.lengths[:-1]])
        by_row = np.array(cells)[:, cells.rows.argsort()]
        pieces = np.split(by_row, by_row[0].searchsorted(starts[1:]), axis=1)
        self._cells = [own - [[start], [0], [0]] for own, start in zip(pieces, starts, strict=True)]

    def array(self) -> Any:
        like = np.empty((0, self._schema.n_features), self._code_type)
        step = partial(_last_codes, self._code_type)
        inputs = [self._encoded, self._cells]
        return map_to_array(self._client, step, inputs, self._parts.lengths, like)


def bin_parts(
    parts: ClusterParts,
    max_bins: int | str,
    categorical_features: Any,
    schema: Schema | None = None,
) -> Content:
    """With a `schema`, the parts are read as its model reads them."""
    table = PartedTable(parts, survey(parts, categorical_features, max_bins, schema))
    n_bins = count_bins(max_bins, len(table))
    codes = _ClusterCodes(parts, table.schema)
    edges = find_edges(table, n_bins, 1, codes)
    return Content(Bins(codes.array(), edges), n_bins, table.schema, parts.targets())
