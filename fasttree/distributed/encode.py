"""Encode a table's parts into bin codes and lossy values, which stay on the workers."""

from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.binning.edges import Placement
from fasttree.binning.encoders import encode_on_cpu, offset_rows
from fasttree.binning.tails import CodeUpdates
from fasttree.binning.values import lossy_centres
from fasttree.data.parts import Part
from fasttree.data.schema import Schema
from fasttree.data.table import Table
from fasttree.distributed.futures import map_to_array
from fasttree.distributed.lossy_values import ClusterValues, ValueChunk, keep_values
from fasttree.distributed.parts import ClusterParts
from fasttree.distributed.sparse_chunks import check_dense_bins_fit
from fasttree_kernels.records import Edges, LossyValues


def _recoded(encoded: Any, cells: np.ndarray | None, dtype: Any) -> np.ndarray:
    """A copy of the codes from `_encode_part`, with the new `cells` (3, n)."""
    codes = encoded[0].astype(dtype)
    if cells is not None:
        codes[cells[0], cells[1]] = cells[2]
    return codes


class _Pass(NamedTuple):
    """What the encoding of all parts has in common. `is_held` is as in `keep_values`."""

    schema: Schema
    placement: Placement
    code_type: Any
    keeps_values: bool
    is_held: bool


def _values_after(encoding: _Pass, table: Table | None, earlier: LossyValues) -> LossyValues:
    """A part's `earlier` values, with those of the features of this pass. It may have no rows."""
    features, edges, *_ = encoding.placement
    centres = lossy_centres(features, edges) if encoding.keeps_values else {}
    vectors = dict.fromkeys(centres, np.empty(0, np.float32))
    if table is not None:
        vectors = keep_values(table, centres, encoding.is_held)
    values = list(earlier)
    for feature in features.tolist():
        values[feature] = vectors.get(feature)
    return ValueChunk(values)


def _encode_part(
    encoding: _Pass, part: Part, n_rows: int, earlier: Any, cells: Any
) -> tuple[np.ndarray, LossyValues, tuple[Any, ...]]:
    """Encode one part, on top of the `earlier` result of this function and its new `cells`.

    Returns the codes, the values of lossy features, and a report for the client: the values that
    the edges missed, which features hold NaN, and the types of the kept values.
    """
    if part.X.shape[0] != n_rows:
        raise ValueError(f"A part of X has {part.X.shape[0]:,} rows, where {n_rows:,} were due.")
    schema, placement, dtype, *_ = encoding
    codes = (
        _recoded(earlier, cells, dtype) if earlier else np.empty((n_rows, schema.n_features), dtype)
    )
    features, edges, *ranges = placement
    # The pass writes to `missing`, which tasks may share.
    edges = Edges(*map(as_kernel_array, edges))._replace(missing=edges.missing.copy())
    missed = np.empty((0, 3))
    table = None
    if n_rows:
        table = part.table(schema, features.tolist())
        writable = Placement(as_kernel_array(features), edges, *map(as_kernel_array, ranges))
        missed = encode_on_cpu(table, writable, codes, 1)
    values = _values_after(encoding, table, earlier[1] if earlier else [None] * schema.n_features)
    dtypes = {feature: vector.dtype for feature, vector in enumerate(values) if vector is not None}
    return codes, values, (offset_rows(part.start, missed), edges.missing, dtypes)


def _last_codes(dtype: Any, encoded: Any, cells: np.ndarray | None) -> np.ndarray:
    return encoded[0] if cells is None else _recoded(encoded, cells, dtype)


class ClusterCodes:
    """`Codes` as a future for each part. New cells wait for the next step, to share its copy.

    If it `keeps_values`, a pass also keeps those of the lossy features, while each part is at hand.
    """

    def __init__(self, parts: ClusterParts, schema: Schema, keeps_values: bool) -> None:
        self._parts = parts
        self._client = parts.client
        self._schema = schema
        self._keeps_values = keeps_values
        self._encoded: list[Any] = [None] * len(parts.lengths)
        self._cells: list[Any] = [None] * len(parts.lengths)
        self._code_type: Any = None
        self._value_types: dict[int, np.dtype] = {}

    def encode(self, placement: Placement, code_type: Any) -> np.ndarray:
        parts = self._parts
        client = self._client
        self._code_type = code_type
        n_lossy = int(np.count_nonzero(~placement.edges.lossless)) if self._keeps_values else 0
        code_bytes = self._schema.n_features * np.dtype(code_type).itemsize
        check_dense_bins_fit(parts, code_bytes + 4 * n_lossy)  # A value has at least 4 bytes.
        encoding = _Pass(self._schema, placement, code_type, self._keeps_values, parts.are_held)
        step = partial(_encode_part, encoding)
        inputs = parts.lengths, self._encoded, self._cells
        self._encoded = parts.submit(step, placement.features.tolist(), *inputs)
        self._cells = [None] * len(parts.lengths)
        reports = client.gather(client.map(itemgetter(2), self._encoded))
        missed, missing, dtypes = zip(*reports, strict=True)
        placement.edges.missing[:] = np.any(missing, axis=0)
        self._value_types = {f: np.result_type(*{part[f] for part in dtypes}) for f in dtypes[0]}
        return np.concatenate(missed)

    def recode(self, cells: CodeUpdates) -> None:
        starts = np.cumsum([0, *self._parts.lengths[:-1]])
        by_row = np.array(cells)[:, cells.rows.argsort()]
        pieces = np.split(by_row, by_row[0].searchsorted(starts[1:]), axis=1)
        self._cells = [
            piece - [[start], [0], [0]] for piece, start in zip(pieces, starts, strict=True)
        ]

    def array(self) -> Any:
        like = np.empty((0, self._schema.n_features), self._code_type)
        step = partial(_last_codes, self._code_type)
        inputs = [self._encoded, self._cells]
        return map_to_array(self._client, step, inputs, self._parts.lengths, like)

    def lossy_values(self) -> ClusterValues | None:
        if not self._value_types:
            return None
        chunks = self._client.map(itemgetter(1), self._encoded)
        n_features = self._schema.n_features
        return ClusterValues(chunks, self._parts.lengths, self._value_types, n_features)
