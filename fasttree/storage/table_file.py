"""The file of a binned table. Kernels trust edges, codes and values, so opening checks them all.

Version 2 may hold the values of the lossy features: "values32" and "values64", by column, each with
its features listed in the metadata. It may also hold sparse bins in place of "codes".
Version 1 has only dense bins.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fasttree.arrays import code_type_of
from fasttree.data.mapped import blocks_of
from fasttree.data.numeric import as_objects
from fasttree.data.params import count_bins
from fasttree.data.resident import pieces_of
from fasttree.data.schema import Schema
from fasttree.data.target_columns import Labels, Vector
from fasttree.data.value_blocks import ValueBlock, by_feature
from fasttree.device import to_host
from fasttree.storage.container import (
    ContainerReader,
    ContainerWriter,
    open_container,
    require,
    write_container,
)
from fasttree.storage.schema_json import field, integer_field, schema_from_json, schema_to_json
from fasttree.storage.sparse_bins import count_sparse_bytes, read_sparse_bins, write_sparse_bins
from fasttree.storage.values_json import from_json, to_json
from fasttree_kernels.records import MAX_BINS, MAX_ROWS, Bins, Edges, SparseBins

VERSION = 2
FilePath = str | os.PathLike[str]

_EDGE_TYPES = Edges(np.int64, np.float64, np.float64, np.bool_, np.bool_)  # type: ignore[arg-type]
_VALUE_TYPES = {"values32": np.float32, "values64": np.float64}
_FIRST_HEADER = re.compile(rb"PK\x03\x04.{26}starts\.npy", re.DOTALL)  # Of a zip file's member.
_CELLS_COMPARED_AT_ONCE = 4096  # NumPy is slow to reduce over short rows.


class TableContent(NamedTuple):
    """As the attributes of `BinnedTable`."""

    bins: Bins | SparseBins
    max_bins: int
    schema: Schema
    targets: dict[str, Vector]
    value_blocks: Sequence[ValueBlock]


def identify(path: FilePath) -> tuple[int, int, int]:
    """What changes when a file is replaced or written to."""
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def names_table(X: Any) -> bool:
    """Whether X is the path of a table's file, whole or not. A pipe is left unread."""
    if not isinstance(X, str | os.PathLike) or not os.path.isfile(X):
        return False
    with open(X, "rb") as file:
        return _FIRST_HEADER.match(file.read(64)) is not None


def folder_of(path: FilePath) -> Path:
    return Path(os.path.realpath(path)).parent


def check_disk_room(path: FilePath, n_bytes: int) -> None:
    folder = folder_of(path)
    if n_bytes > (free := shutil.disk_usage(folder).free):
        raise OSError(
            f"Writing the binned table needs {n_bytes:,} bytes in {folder}, but "
            f"{free:,} are free. Make room, or write it to another disk."
        )


def scratch_codes(path: FilePath, shape: tuple[int, int], dtype: Any) -> np.ndarray:
    """Codes in a nameless file beside `path`. Unlike a container, it can be written twice."""
    n_bytes = shape[0] * shape[1] * np.dtype(dtype).itemsize
    check_disk_room(path, 2 * n_bytes)
    with tempfile.TemporaryFile(dir=folder_of(path)) as file:
        if hasattr(os, "posix_fallocate"):  # A full disk would otherwise end the process.
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def _write_target(out: ContainerWriter, member: str, name: str, vector: Vector) -> dict[str, Any]:
    if isinstance(vector, Labels):
        out.add(member, vector.codes)
        return {"name": name, "values": to_json(vector.values.tolist())}
    if vector.dtype.kind in "mM":
        out.add(member, vector.view(np.int64))
        return {"name": name, "time_type": vector.dtype.name}
    out.add(member, vector)
    return {"name": name}


def _write_values(out: ContainerWriter, content: TableContent) -> None:
    n_rows, n_features = content.bins.shape
    vectors = by_feature(content.value_blocks, n_features) or ()
    out.metadata["values"] = {}
    for member, dtype in _VALUE_TYPES.items():
        chosen = {f: v for f, v in enumerate(vectors) if v is not None and v.dtype == dtype}
        if not chosen:
            continue
        out.metadata["values"][member] = list(chosen)
        with out.pieces(member, dtype, (len(chosen), n_rows)) as append:
            for vector in chosen.values():
                for _, piece in pieces_of(to_host(vector)):
                    append(piece)


def write_table(path: FilePath, content: TableContent, is_scratch: bool = False) -> None:
    """With `is_scratch`, the codes are from `scratch_codes`, and do not stay in memory."""
    bins = content.bins
    n_bytes = count_sparse_bytes(bins) if isinstance(bins, SparseBins) else bins.codes.nbytes
    n_bytes += sum(block.values.nbytes for block in content.value_blocks)
    check_disk_room(path, n_bytes + 8 * bins.shape[0] * len(content.targets))
    with write_container(path, "table", VERSION) as out:
        out.metadata |= {"max_bins": content.max_bins, "schema": schema_to_json(content.schema)}
        for name, array in bins.edges._asdict().items():
            out.add(name, array)
        out.metadata["targets"] = [
            _write_target(out, f"target{number}", *item)
            for number, item in enumerate(content.targets.items())
        ]
        if isinstance(bins, SparseBins):
            write_sparse_bins(out, bins)
        else:
            with out.pieces("codes", bins.codes.dtype, bins.shape) as append:
                for block in blocks_of(bins.codes) if is_scratch else [bins.codes]:
                    append(block)
        _write_values(out, content)


def _check_edges(edges: Edges, schema: Schema) -> None:
    starts, uppers, centres, lossless, missing = edges
    require(tuple(array.dtype for array in edges) == _EDGE_TYPES, "its edges have the wrong types")
    is_shaped = lossless.shape == missing.shape == (schema.n_features,)
    is_shaped = is_shaped and starts.shape == (schema.n_features + 1,) and starts[0] == 0
    is_shaped = is_shaped and uppers.shape == centres.shape == (starts[-1],)
    require(is_shaped and starts.min() >= 0, "its edges have the wrong shapes")
    sizes = np.diff(starts)
    require(sizes.min() >= 1 and sizes.max() <= MAX_BINS, "a feature has too few or many bins")
    rises = np.append(True, uppers[1:] > uppers[:-1]) & (centres > np.roll(uppers, 1))
    rises[starts[:-1]] = True
    require((rises & (centres <= uppers)).all(), "its edges do not rise")
    require((lossless | (uppers[starts[1:] - 1] == np.inf)).all(), "a feature's last bin is closed")
    for f, levels in schema.unordered().items():
        is_numbered = np.array_equal(uppers[starts[f] : starts[f + 1]], np.arange(levels.n_bins))
        require(is_numbered and lossless[f], f"the bins of {schema.label(f)!r} are not its levels")


def _check_codes(codes: np.ndarray, edges: Edges, schema: Schema) -> None:
    n_features = schema.n_features
    n_codes = np.diff(edges.starts) + edges.missing
    n_joined = -(-_CELLS_COMPARED_AT_ONCE // n_features)
    for block in blocks_of(codes):
        n_even = len(block) // n_joined * n_joined
        highest = block[:n_even].reshape(-1, n_joined * n_features).max(axis=0, initial=0)
        highest = np.concatenate([highest.reshape(n_joined, -1), block[n_even:]]).max(axis=0)
        for f in np.flatnonzero(highest >= n_codes).tolist():
            raise ValueError(f"column {schema.label(f)!r} has a code without a bin")


def _read_dense_bins(source: ContainerReader, edges: Edges, schema: Schema, verify: bool) -> Bins:
    codes = np.asarray(source.mapped("codes", verify))
    is_shaped = codes.shape[1:] == (schema.n_features,) and 1 <= len(codes) <= MAX_ROWS
    require(is_shaped and codes.dtype == code_type_of(edges), "its codes do not suit its edges")
    if verify:
        _check_codes(codes, edges, schema)
    return Bins(codes, edges)


def _lie_in_their_bins(values: np.ndarray, codes: np.ndarray, uppers: np.ndarray) -> bool:
    """Whether each value of a feature is in its code's bin, and NaN where the code is NaN's."""
    lowest = np.concatenate([[-np.inf], np.nextafter(uppers[:-1], np.inf), [np.nan]])
    highest = np.append(uppers, np.nan)
    for rows, piece in pieces_of(values):
        bins = codes[rows].astype(np.intp)
        is_right = (lowest.take(bins) <= piece) & (piece <= highest.take(bins))
        if not (is_right | (np.isnan(piece) & (bins == len(uppers)))).all():
            return False
    return True


def _read_values(
    source: ContainerReader, bins: Bins, schema: Schema, verify: bool
) -> list[ValueBlock]:
    codes, edges = bins
    record = field(source.metadata, "values", dict) if source.metadata["version"] > 1 else {}
    if not record:
        return []
    listed = {member: field(record, member, list) for member in record}
    features = sorted(feature for some in listed.values() for feature in some)
    is_lossy = features == np.flatnonzero(~edges.lossless).tolist()
    require(is_lossy, "its values are not those of its lossy features")
    n_bins = np.diff(edges.starts)[features]
    require((n_bins == count_bins("auto")).all(), "its values do not suit its edges")

    blocks = []
    for member, some in listed.items():
        values = np.asarray(source.mapped(member, verify, writable=False))
        is_shaped = values.shape == (len(some), len(codes))
        require(is_shaped and values.dtype == _VALUE_TYPES[member], f"{member} is misshapen")
        blocks.append(ValueBlock(np.array(some, np.int64), values))
        for f, vector in zip(some, values, strict=True) if verify else ():
            uppers = edges.uppers[edges.starts[f] : edges.starts[f + 1]]
            is_sound = _lie_in_their_bins(vector, codes[:, f], uppers)
            require(is_sound, f"column {schema.label(f)!r} has a value outside its bin")
    return blocks


def _read_target(
    source: ContainerReader, member: str, record: Any, n_rows: int, verify: bool
) -> Vector:
    cells = np.asarray(source.mapped(member, verify))
    require(cells.shape == (n_rows,) and cells.dtype.kind in "biuf", f"{member} is misshapen")
    if "values" in record:
        values = from_json(field(record, "values", list))
        is_coded = cells.dtype == np.int32 and len(set(values)) == len(values)
        require(
            is_coded and cells.min() >= -1 and cells.max() < len(values), f"{member} is miscoded"
        )
        return Labels(cells, as_objects(values))
    if "time_type" in record:
        dtype = np.dtype(field(record, "time_type", str))
        require(dtype.kind in "mM" and cells.dtype == np.int64, f"{member} holds no times")
        return cells.view(dtype)
    return cells


def read_table(path: FilePath, verify: bool = True) -> TableContent:
    """Codes, values and targets are mapped. Only the writer of a file may do without `verify`."""
    with open_container(path, "table", VERSION) as source:
        metadata = source.metadata
        schema = schema_from_json(metadata["schema"])
        edges = Edges(*map(source.array, Edges._fields))
        _check_edges(edges, schema)
        bins: Bins | SparseBins
        blocks = []
        if "sparse_rows" in metadata:
            bins = read_sparse_bins(source, edges)
        else:
            bins = _read_dense_bins(source, edges, schema, verify)
            blocks = _read_values(source, bins, schema, verify)
        targets = {
            field(record, "name", str): _read_target(
                source, f"target{i}", record, bins.shape[0], verify
            )
            for i, record in enumerate(field(metadata, "targets", list))
        }
        max_bins = integer_field(metadata, "max_bins", 2, MAX_BINS)
        return TableContent(bins, max_bins, schema, targets, blocks)
