"""Bin a table on a Dask cluster, where its codes stay.

Every task is pure and takes one thread, so Dask can run it anywhere, and again if a worker dies.
"""

import itertools
import math
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from fasttree.data.binned import BinnedTable
from fasttree.data.binning import find_edges
from fasttree.data.edges import Placement
from fasttree.data.encoders import encode_on_cpu
from fasttree.data.inputs import check_shape, open_input
from fasttree.data.parts import Part, PartedTable, Parts, Result, open_parts
from fasttree.data.readers import Columns
from fasttree.data.schema import Schema
from fasttree.data.table import count_bins
from fasttree.data.values import Selection
from fasttree.extras import import_extra
from fasttree_kernels.records import Bins, Edges

_MERGED_AT_ONCE = 8


class ClusterTable(BinnedTable):
    """A `BinnedTable` whose `bins.codes` is a persisted Dask array, chunked by rows alone.

    Chunks are C-contiguous and may have no rows. One that has travelled may be read-only.
    """

    def __getitem__(self, rows: Any) -> BinnedTable:
        raise TypeError("A table on a cluster cannot be indexed. Select rows before binning them.")

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError("A table on a cluster cannot be pickled: its bins are on the workers.")

    def columns(self, rows: Selection, features: Selection) -> Columns:
        return self._decode(self.bins.codes[rows][:, features].compute(), features)


def _run_step(step: Callable[..., Result], X: Any, start: int, *others: Any) -> Result:
    return step(Part(X, start), *others)


def _merge_all(merge: Callable[[Sequence[Result]], Result], *results: Result) -> Result:
    return merge(results)


class _CollectionParts(Parts):
    """The partitions of a Dask array or data frame, computed once and held while this lives."""

    def __init__(self, client: Any, X: Any) -> None:
        self.client, self.n_rows, self.lengths = client, None, [0] * X.npartitions
        if X.ndim != 2:
            check_shape(X.shape if hasattr(X, "chunks") else (len(X),))
        if hasattr(X, "chunks"):
            if math.isnan(X.shape[1]):
                raise ValueError("X has an unknown number of columns: X.compute_chunk_sizes().")
            self.layout, X = Schema(X.shape[1]), X.rechunk({1: -1})
            if X.dtype.kind in "biuf":
                self.numeric = frozenset(range(X.shape[1]))
            if not math.isnan(X.shape[0]):
                self.note_lengths(list(X.chunks[0]))
        else:
            one_row = X.columns.to_frame().T  # So that the labels are checked as in memory.
            self.layout = Schema(len(X.columns), open_input(one_row).labels)
        self._futures = client.compute(list(np.ravel(X.to_delayed())))
        if self.n_rows is None:
            self.lengths = [0] * len(self._futures)

    def note_lengths(self, lengths: list[int]) -> None:
        self.n_rows, self.lengths = sum(lengths), lengths

    def submit(self, step: Callable[..., Any], features: Sequence[int], *others: Any) -> list[Any]:
        """A future of `step(part, *items)` for each part. `others` have an item for each."""
        starts = list(itertools.accumulate(self.lengths[:-1], initial=0))
        task = partial(_run_step, step)
        return self.client.map(task, self._futures, starts, *others, pure=False)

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
        futures, task = self.submit(step, features), partial(_merge_all, merge)
        while True:
            firsts = range(0, len(futures), _MERGED_AT_ONCE)
            runs = (futures[first : first + _MERGED_AT_ONCE] for first in firsts)
            futures = [self.client.submit(task, *run, pure=False) for run in runs]
            if len(futures) == 1:
                return self.client.submit(finish, futures[0], pure=False).result()


def _encode_part(
    schema: Schema, placement: Placement, dtype: Any, part: Part, n_rows: int, kept: Any
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """The part's codes, over a copy of the `kept` ones; its missed values; where it has NaN."""
    if part.X.shape[0] != n_rows:
        raise ValueError(f"A part of X has {part.X.shape[0]:,} rows, where {n_rows:,} were due.")
    codes = np.empty((n_rows, schema.n_features), dtype) if kept is None else kept.astype(dtype)
    features, edges, spans = placement
    # Tasks may share these arrays, or get them read-only.
    own = Placement(features.copy(), Edges(*map(np.array, edges)), spans.copy())
    missed = np.empty((0, 2))
    if n_rows:
        missed = encode_on_cpu(part.table(schema, features.tolist()), own, codes, 1)
    return codes, (missed, own.edges.missing)


def _bin_parts(parts: _CollectionParts, table: PartedTable, max_bins: int) -> ClusterTable:
    client, chunks, name, code_type = parts.client, [None] * len(parts.lengths), "", None

    def encode(placement: Placement, dtype: Any) -> np.ndarray:
        nonlocal chunks, name, code_type
        step = partial(_encode_part, table.schema, placement, dtype)
        encoded = parts.submit(step, placement.features.tolist(), parts.lengths, chunks)
        name, code_type = f"fasttree-codes-{uuid.uuid4().hex}", dtype
        chunks = client.map(itemgetter(0), encoded, key=[(name, i, 0) for i in range(len(chunks))])
        missed, missing = zip(*client.gather(client.map(itemgetter(1), encoded)), strict=True)
        placement.edges.missing[:] = np.any(missing, axis=0)
        return np.concatenate(missed)

    edges = find_edges(table, max_bins, 1, encode)
    codes = import_extra("dask.array", "dask").Array(
        {chunk.key: chunk for chunk in chunks},  # type: ignore[attr-defined]
        name,
        (tuple(parts.lengths), (table.shape[1],)),
        meta=np.empty((0, 0), code_type),
    )
    return ClusterTable(Bins(codes, edges), max_bins, table.schema)


def bin_collection(
    client: Any,
    X: Any,
    max_bins: int | str = "auto",
    categorical_features: Any = "from_dtype",
    schema: Schema | None = None,
) -> ClusterTable:
    """Bin a Dask array or data frame, exactly as `bin_table` would bin its rows in memory.

    `client` None is the current one. With a `schema`, X is read as earlier trees read it.
    A `ClusterTable` is returned as it is.
    """
    if isinstance(X, ClusterTable):
        X.check_settings(max_bins, categorical_features)
        return X if schema is None else schema.conform(X, "the model")  # type: ignore[return-value]
    count_bins(max_bins)
    parts = _CollectionParts(client or import_extra("distributed", "dask").get_client(), X)
    table = open_parts(parts, categorical_features, max_bins, schema)
    return _bin_parts(parts, table, count_bins(max_bins, len(table)))
