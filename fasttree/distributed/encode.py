"""Encode a table's parts into bin codes, which stay on the workers."""

from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.binning.edges import Placement
from fasttree.binning.encoders import encode_on_cpu, offset_rows
from fasttree.binning.tails import CodeUpdates
from fasttree.data.parts import Part
from fasttree.data.schema import Schema
from fasttree.distributed.futures import map_to_array
from fasttree.distributed.parts import ClusterParts
from fasttree_kernels.records import Edges


def _recoded(encoded: Any, cells: np.ndarray | None, dtype: Any) -> np.ndarray:
    """A copy of the codes from `_encode_part`, with the new `cells` (3, n)."""
    codes = encoded[0].astype(dtype)
    if cells is not None:
        codes[cells[0], cells[1]] = cells[2]
    return codes


def _encode_part(
    schema: Schema,
    placement: Placement,
    dtype: Any,
    part: Part,
    n_rows: int,
    earlier: Any,
    cells: Any,
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Encode one part, on top of the `earlier` result of this function and its new `cells`.

    Returns the codes, and a report for the client: the values that the edges missed, and which
    features hold NaN.
    """
    if part.X.shape[0] != n_rows:
        raise ValueError(f"A part of X has {part.X.shape[0]:,} rows, where {n_rows:,} were due.")
    codes = (
        _recoded(earlier, cells, dtype) if earlier else np.empty((n_rows, schema.n_features), dtype)
    )
    features, edges, *ranges = placement
    # The pass writes to `missing`, which tasks may share.
    edges = Edges(*map(as_kernel_array, edges))._replace(missing=edges.missing.copy())
    missed = np.empty((0, 3))
    if n_rows:
        writable = Placement(as_kernel_array(features), edges, *map(as_kernel_array, ranges))
        missed = encode_on_cpu(part.table(schema, features.tolist()), writable, codes, 1)
    return codes, (offset_rows(part.start, missed), edges.missing)


def _last_codes(dtype: Any, encoded: Any, cells: np.ndarray | None) -> np.ndarray:
    return encoded[0] if cells is None else _recoded(encoded, cells, dtype)


class ClusterCodes:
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
