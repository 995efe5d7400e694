"""Bin a table once, to fit and predict from it many times."""

import hashlib
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.binning.passes import make_bins
from fasttree.data.inputs import is_collection
from fasttree.data.mapped import find_map
from fasttree.data.opening import open_table
from fasttree.data.readers import Columns, Table, take_block
from fasttree.data.schema import Schema
from fasttree.data.table import as_table, count_bins
from fasttree.data.target_columns import Vector, as_names
from fasttree.data.values import Selection
from fasttree.device import array_module, choose_backend, explaining_memory, is_on_device, to_host
from fasttree.distributed.binning import CollectionParts, bin_parts
from fasttree.extras import import_extra
from fasttree.storage import table_file
from fasttree.storage.pickles import check_stamp, stamp
from fasttree.storage.table_file import Content, FilePath
from fasttree.validation import choose_threads
from fasttree_kernels.records import Bins, Edges


class BinnedTable(Table):
    """A table as bin codes, made by `bin_table`. `fit` and `predict` take it in place of X.

    `table[rows]` selects rows and keeps the edges, so cross-validation does not bin again.

    shape          (n_rows, n_features)
    feature_names  (n_features,) or None
    bins           the row-major `codes` (n_rows, n_features), uint8 or uint16, and their `edges`
    max_bins       the limit that it was binned with, as a number
    schema         its names, and what the numbers of each column stand for
    targets        by name, the columns that `bin_table` set aside: `fit(table, "price")` takes one
    """

    float_type = np.dtype(np.float64)

    def __init__(
        self, bins: Bins, max_bins: int, schema: Schema, targets: dict[str, Vector] | None = None
    ) -> None:
        self.bins = bins
        self.max_bins = max_bins
        self.schema = schema
        self.targets = targets or {}
        self.shape = (bins.codes.shape[0], bins.codes.shape[1])
        self.on_device = is_on_device(bins.codes)
        self._file_identity: tuple[int, ...] | None = None  # Of the file that was checked.

    @staticmethod
    def open(path: FilePath) -> "BinnedTable":
        """A table that `save` or `bin_table(..., out=path)` wrote, memory-mapped.

        The whole file is checked first, and a damaged one raises ValueError. Processes that open
        one file, or get the table from joblib, share its memory. Replacing the file is safe, but
        it must not be written to while it is open.
        """
        return _open_file(path, verify=True)

    def save(self, path: FilePath) -> None:
        """Write the table and its targets to one file. A failure leaves an earlier one whole."""
        content = Content(self.host_bins, self.max_bins, self.schema, self.targets)
        table_file.write_table(path, content)

    def __repr__(self) -> str:
        return (
            f"BinnedTable({self.shape[0]:,} rows, {self.shape[1]:,} features, "
            f"{self.bins.edges.lossless.sum():,} lossless, max_bins={self.max_bins})"
        )

    def __getitem__(self, rows: Any) -> "BinnedTable":
        if isinstance(rows, tuple):
            if len(rows) != 2 or not _selects_everything(rows[1]):
                raise IndexError("A BinnedTable can be indexed by rows only.")
            rows = rows[0]
        if not isinstance(rows, slice) and np.ndim(rows) != 1:
            raise IndexError("Index a BinnedTable with a slice, a list of rows or a mask.")
        if self.on_device and not isinstance(rows, slice):
            rows = np.arange(len(self))[to_host(rows)]  # CuPy would wrap a wrong number around.
        codes = array_module(self.bins.codes).ascontiguousarray(self.bins.codes[rows])
        if not len(codes):
            raise ValueError("The selection holds 0 sample(s), while a minimum of 1 is required.")
        targets = {name: vector[rows] for name, vector in self.targets.items()}
        table = BinnedTable(Bins(codes, self.bins.edges), self.max_bins, self.schema, targets)
        table._file_identity = self._file_identity
        return table

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        raise TypeError("A BinnedTable holds bin codes, not values: only fasttree can read it.")

    def __getstate__(self) -> dict[str, Any]:
        return stamp(vars(self) | {"bins": self.host_bins, "on_device": False})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"targets": {}, "_file_identity": None} | check_stamp(state, self))
        # joblib sends a mapped array as its file's name. Only the file that was checked is safe.
        mapped = find_map(self.bins.codes)
        is_saved = mapped is not None and mapped.mode == "c" and self._file_identity
        if is_saved and table_file.identify(mapped.filename) != self._file_identity:  # type: ignore[union-attr, arg-type]
            raise ValueError("The file of this BinnedTable has been replaced. Open it again.")
        self.bins = Bins(
            as_kernel_array(self.bins.codes), Edges(*map(as_kernel_array, self.bins.edges))
        )

    def check_settings(self, max_bins: int | str, categorical_features: Any) -> None:
        """Refuse settings that ask for other bins than these."""
        as_table(self, categorical_features)
        count_bins(max_bins)
        if max_bins not in ("auto", self.max_bins):
            raise ValueError(
                f"max_bins is {max_bins}, but X is already binned with max_bins={self.max_bins}. "
                "Leave max_bins at 'auto', or bin the raw table again."
            )

    @property
    def host_bins(self) -> Bins:
        return Bins(to_host(self.bins.codes), self.bins.edges)

    @property
    def lossless(self) -> bool:
        """Whether every feature has one bin per value."""
        return bool(self.bins.edges.lossless.all())

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the edges. Tables that share it give a code the same meaning."""
        edges = self.bins.edges
        parts = (edges.starts.astype("<i8"), edges.uppers.astype("<f8"), edges.lossless)
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:16]

    @cached_property
    def _decoding(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's uppers followed by NaN, end to end, and where each feature begins."""
        starts, uppers = self.bins.edges[:2]
        return np.insert(uppers, starts[1:], np.nan), starts[:-1] + np.arange(self.shape[1])

    def columns(self, rows: Selection, features: Selection) -> Columns:
        """Each code as its bin's upper value, which every threshold on these edges treats alike."""
        return self._decode(to_host(take_block(self.bins.codes, rows, features)), features)

    def _decode(self, codes: np.ndarray, features: Selection) -> np.ndarray:
        values, firsts = self._decoding
        return values.take(codes + firsts[features]).T

    def rows_for_device(self, start: int, stop: int) -> Any:
        values, firsts = map(array_module(self.bins.codes).asarray, self._decoding)
        return values.take(self.bins.codes[start:stop] + firsts)


class ClusterTable(BinnedTable):
    """A `BinnedTable` whose `bins.codes` is a persisted Dask array, chunked by rows alone.

    Chunks are C-contiguous and may have no rows. One that has travelled may be read-only.
    `targets` holds Dask collections.
    """

    def __getitem__(self, rows: Any) -> BinnedTable:
        raise TypeError("A table on a cluster cannot be indexed. Select rows before binning them.")

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError("A table on a cluster cannot be pickled: its bins are on the workers.")

    def save(self, path: FilePath) -> None:
        raise TypeError("A table on a cluster cannot be saved: its bins are on the workers.")

    def columns(self, rows: Selection, features: Selection) -> Columns:
        return self._decode(np.asarray(self.bins.codes[rows][:, features]), features)


def open_if_saved(X: Any) -> Any:
    """The table, if X is the path of a saved one, and otherwise X."""
    return BinnedTable.open(X) if table_file.names_table(X) else X


def _open_file(path: FilePath, verify: bool) -> BinnedTable:
    identity = table_file.identify(path)
    table = BinnedTable(*table_file.read_table(path, verify))
    table._file_identity = identity
    return table


def _selects_everything(key: Any) -> bool:
    return key is Ellipsis or (isinstance(key, slice) and key == slice(None))


def bin_table(
    X: Any,
    max_bins: int | str = "auto",
    *,
    categorical_features: Any = "from_dtype",
    n_jobs: int | None = None,
    backend: str = "auto",
    drop: str | Sequence[str] | None = None,
    targets: str | Sequence[str] | None = None,
    out: FilePath | None = None,
) -> BinnedTable:
    """Bin a table. The result is the same for any `n_jobs` and `backend`.

    X                     (n_rows, n_features) array, nested lists, sparse matrix, frame, path or
                          Dask collection. NaN, nulls and masked cells are missing.
    max_bins              "auto", or 2 to 65,535 bins for each feature, besides the one for missing
                          values. This and `categorical_features` are as in the estimators.
    n_jobs                threads; None is every core that this process may use
    backend               "auto", "cpu", "cuda" or "reference". "auto" is "cuda" for an array in GPU
                          memory. With "cuda" the bins stay there.
    drop                  names of columns to leave out
    targets               names of columns to keep as they are, in `table.targets`, and not as
                          features. `fit(table, "price", sample_weight="exposure")` finds them.
    out                   a path: build the bins on disk, save the table there, and return it as
                          `BinnedTable.open` would

    Parquet, CSV and Arrow files (a path, folder, pattern or list) and memory-mapped arrays are read
    a batch at a time, and the bins of a Dask collection stay on its cluster. All give the bins that
    the rows would give in memory. A `BinnedTable`, or the path of a saved one, keeps its bins, if
    `max_bins` is "auto" or its own.
    """
    n_threads = choose_threads(n_jobs)
    drop = as_names(drop, "drop")
    aside = as_names(targets, "targets")
    count_bins(max_bins)
    if is_collection(X):
        if out is not None or backend not in ("auto", "cpu"):
            raise ValueError("A Dask collection is binned on its workers' CPUs, without a file.")
        parts = CollectionParts(import_extra("distributed", "dask").get_client(), X, drop, aside)
        return ClusterTable(*bin_parts(parts, max_bins, categorical_features))
    if out is not None:
        table_file.check_disk_room(out, 0)
    table, vectors = open_table(
        open_if_saved(X),
        categorical_features,
        max_bins,
        n_threads,
        drop=drop,
        aside=aside,
        row_bytes=None if backend == "cuda" else 0,
    )
    n_bins = count_bins(max_bins, table.shape[0])
    backend = choose_backend(backend, table.on_device)
    if isinstance(table, BinnedTable):
        table.check_settings(max_bins, categorical_features)
        if out is None:
            return table
        table.save(out)
        return _open_file(out, verify=False)
    empty = None
    if out is not None:
        table_file.check_disk_room(out, 2 * table.shape[0] * table.shape[1])
        empty = partial(table_file.scratch_codes, out)
    with explaining_memory(backend):
        bins = make_bins(table, n_bins, backend, n_threads, empty)
    if out is None:
        return BinnedTable(bins, n_bins, table.schema, vectors)
    content = Content(Bins(to_host(bins.codes), bins.edges), n_bins, table.schema, vectors)
    table_file.write_table(out, content, is_scratch=True)
    return _open_file(out, verify=False)
