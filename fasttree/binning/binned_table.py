"""A table as bin codes, to fit and predict from many times."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.binning.sparse_forms import (
    as_matrix,
    dense_bins,
    dense_values,
    features_of_cells,
    take_sparse_rows,
)
from fasttree.binning.values import PureBins, take_rows
from fasttree.data.in_memory import table_from_memory
from fasttree.data.mapped import find_map
from fasttree.data.numeric import Selection
from fasttree.data.params import count_bins
from fasttree.data.resident import large_maps, release_maps
from fasttree.data.schema import Schema
from fasttree.data.table import Columns, SparseTable, Table, take_block
from fasttree.data.target_columns import Labels, Vector
from fasttree.data.value_blocks import ValueBlock, by_feature
from fasttree.device import Fence, array_module, current_device, is_on_device, to_host
from fasttree.model.precision import DeferredPrecision, record_precision
from fasttree.public import pickled_by_public_name
from fasttree.storage import table_file
from fasttree.storage.pickles import stamp, unstamp
from fasttree.storage.schema_json import describe_schema, restore_schema
from fasttree.storage.table_file import FilePath, TableContent
from fasttree_kernels.records import Bins, Edges, LossyValues, SparseBins


@pickled_by_public_name
class BinnedTable(Table):
    """A table as bin codes, made by `bin_table`. `fit` and `predict` take it in place of X.

    `table[rows]` selects rows and keeps the edges, so cross-validation does not bin again. A table
    that was binned with `max_bins="auto"` also keeps the values of its lossy features. So it
    predicts exactly as its rows do, and a fit on it finds exact thresholds.

    Attributes
    ----------
    shape : tuple of int
        (n_rows, n_features).
    feature_names : ndarray of shape (n_features,) or None
        The names of the columns, if they have any.
    bins : Bins
        The row-major `codes` of shape (n_rows, n_features), uint8 or uint16, and their `edges`.
        A sparse table makes them dense on first use.
    max_bins : int
        The most bins that a feature could get.
    schema : Schema
        The columns' names, and what the numbers of each stand for.
    targets : dict
        By name, the columns that `bin_table` set aside. `fit(table, "price")` takes one.
    """

    float_type = np.dtype(np.float64)
    _fence: Fence | None = None

    def __init__(
        self,
        bins: Bins | SparseBins,
        max_bins: int,
        schema: Schema,
        targets: dict[str, Vector] | None = None,
        value_blocks: Sequence[ValueBlock] = (),
    ) -> None:
        self.stored_bins = bins
        self.max_bins = max_bins
        self.schema = schema
        self.targets = targets or {}
        # Of every lossy feature, or of none. They are in GPU memory only if the codes are too.
        self.value_blocks = list(value_blocks)
        self.shape = bins.shape
        self.on_device = is_on_device(bins.codes)
        if self.on_device:
            self._fence = current_device().fence()
        self._file_identity: tuple[int, ...] | None = None  # Of the file that was checked.

    @staticmethod
    def open(path: FilePath) -> "BinnedTable":
        """A table that `save` or `bin_table(..., out=path)` wrote, memory-mapped.

        The whole file is checked first, and a damaged one raises ValueError. Processes that open
        one file, or get the table from joblib, share its memory. Replacing the file is safe, but
        it must not be written to while it is open.

        Parameters
        ----------
        path : str or path-like
            The file.

        Returns
        -------
        BinnedTable
            The table, whose codes, values and targets stay on the disk until they are read.
        """
        return open_table_file(path, verify=True)

    def save(self, path: FilePath) -> None:
        """Write the table, its values and its targets to one file. A failure leaves an earlier one.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        fields = (self.max_bins, self.schema, self.targets, self.value_blocks)
        table_file.write_table(path, TableContent(self._stored_on_host(), *fields))

    def __repr__(self) -> str:
        n_lossless = self.stored_bins.edges.lossless.sum()
        values = f"{self.shape[1] - n_lossless:,} with values, " if self.has_lossy_values else ""
        sparse = "sparse, " if self.is_sparse else ""
        return (
            f"BinnedTable({self.shape[0]:,} rows, {self.shape[1]:,} features, {sparse}"
            f"{n_lossless:,} lossless, {values}max_bins={self.max_bins})"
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
        bins = self._take_bins(rows)
        targets = {name: vector[rows] for name, vector in self.targets.items()}
        blocks = take_rows(self.value_blocks, rows, len(self))
        table = BinnedTable(bins, self.max_bins, self.schema, targets, blocks)
        table._file_identity = self._file_identity
        return table

    def _take_bins(self, rows: Any) -> Bins | SparseBins:
        bins = self.stored_bins
        if isinstance(bins, SparseBins):
            bins = take_sparse_rows(bins, np.arange(len(self))[rows])
        else:
            bins = Bins(array_module(bins.codes).ascontiguousarray(bins.codes[rows]), bins.edges)
        if not bins.shape[0]:
            raise ValueError("The selection holds 0 sample(s), while a minimum of 1 is required.")
        return bins

    def without_values(self) -> "BinnedTable":
        """The same rows as bins alone, as a number for `max_bins` means them."""
        if not self.has_lossy_values:
            return self
        bins = self.stored_bins
        if isinstance(bins, SparseBins):
            bins = bins._replace(values=np.empty(0))
        table = type(self)(bins, self.max_bins, self.schema, self.targets)
        table._file_identity = self._file_identity
        return table

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        raise TypeError("A BinnedTable holds bin codes, not values: only fasttree can read it.")

    def __getstate__(self) -> dict[str, Any]:
        targets = {
            name: (vector.codes, vector.values) if isinstance(vector, Labels) else vector
            for name, vector in self.targets.items()
        }
        *cells, edges = self._stored_on_host()
        plain = {
            "bins": (*cells, edges._asdict()),
            "schema": describe_schema(self.schema),
            "targets": targets,
            "value_blocks": [(features, to_host(values)) for features, values in self.value_blocks],
            "on_device": False,
        }
        state = vars(self) | plain
        for name in (
            "stored_bins",
            "lossy_values",
            "_dense",
            "_sparse_table",
            "_pure_bins",
            "_precision",
            "_fence",
        ):
            state.pop(name, None)  # These are derived, or written above.
        return stamp(state)

    def __setstate__(self, stamped: dict[str, Any]) -> None:
        state, pickle_format = unstamp(stamped, self)
        *cells, edges = state.pop("bins")
        if pickle_format == 2:  # It held the library's own records.
            state["on_device"] = state.pop("on_card")
            state = {"targets": {}, "_file_identity": None} | state  # Its first tables had neither.
        else:
            edges = Edges(**edges)
            state["schema"] = restore_schema(state["schema"])
            state["targets"] = {
                name: Labels(*vector) if isinstance(vector, tuple) else vector
                for name, vector in state["targets"].items()
            }
        state["value_blocks"] = [ValueBlock(*block) for block in state.get("value_blocks", ())]
        vars(self).update(state)
        edges = Edges(*map(as_kernel_array, edges))
        if len(cells) > 1:
            n_rows, *arrays = cells
            self.stored_bins = SparseBins._make([n_rows, *map(as_kernel_array, arrays), edges])
        else:
            self._check_mapped_file(cells[0])
            self.stored_bins = Bins(as_kernel_array(cells[0]), edges)

    def _check_mapped_file(self, codes: np.ndarray) -> None:
        """joblib sends a mapped array as its file's name. Only the checked file is safe."""
        mapped: Any = find_map(codes)
        is_saved = mapped is not None and mapped.mode == "c" and self._file_identity
        if is_saved and table_file.identify(mapped.filename) != self._file_identity:
            raise ValueError("The file of this BinnedTable has been replaced. Open it again.")

    def check_settings(self, max_bins: int | str, categorical_features: Any) -> None:
        """Refuse settings that ask for other bins than these."""
        table_from_memory(self, categorical_features)
        count_bins(max_bins)
        if max_bins not in ("auto", self.max_bins):
            raise ValueError(
                f"max_bins is {max_bins}, but X is already binned with max_bins={self.max_bins}. "
                "Leave max_bins at 'auto', or bin the raw table again."
            )

    @property
    def is_sparse(self) -> bool:
        """Whether the table stores only the cells that are not 0."""
        return isinstance(self.stored_bins, SparseBins)

    @property
    def bins(self) -> Bins:
        bins = self.stored_bins
        return bins if isinstance(bins, Bins) else self.as_dense().bins

    @property
    def host_bins(self) -> Bins:
        return Bins(to_host(self.bins.codes), self.bins.edges)

    def _stored_on_host(self) -> Bins | SparseBins:
        return self.stored_bins if self.is_sparse else self.host_bins

    def as_dense(self) -> "BinnedTable":
        return self._dense if self.is_sparse else self

    @cached_property
    def _dense(self) -> "BinnedTable":
        bins = self.stored_bins
        assert isinstance(bins, SparseBins)
        fields = (self.max_bins, self.schema, self.targets)
        return BinnedTable(dense_bins(bins), *fields, dense_values(bins))

    def as_sparse_table(self) -> SparseTable | None:
        return self._sparse_table

    @cached_property
    def _sparse_table(self) -> SparseTable | None:
        bins = self.stored_bins
        if isinstance(bins, Bins):
            return None
        values = bins.values
        if not len(values):
            uppers, firsts = self._decoding
            values = uppers[firsts[features_of_cells(bins.starts)] + bins.codes]
        return SparseTable(as_matrix(bins, values))

    @property
    def has_lossy_values(self) -> bool:
        if isinstance(self.stored_bins, SparseBins):
            return len(self.stored_bins.values) > 0 and not self.lossless
        return bool(self.lossy_values)

    @property
    def lossless(self) -> bool:
        """Whether every feature has one bin per value."""
        return bool(self.stored_bins.edges.lossless.all())

    @cached_property
    def lossy_values(self) -> LossyValues | None:
        """The values of each lossy feature, and None for the others. None if only bins are kept."""
        return by_feature(self.as_dense().value_blocks, self.shape[1])

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the edges. Tables that share it give a code the same meaning."""
        edges = self.stored_bins.edges
        parts = (edges.starts.astype("<i8"), edges.uppers.astype("<f8"), edges.lossless)
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:16]

    @cached_property
    def _pure_bins(self) -> PureBins:
        return PureBins()

    @cached_property
    def _precision(self) -> np.ndarray | DeferredPrecision:
        return record_precision(self.stored_bins.edges.centres, self.stored_bins.edges.starts)

    @cached_property
    def _decoding(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's uppers followed by NaN, end to end, and where each feature begins."""
        starts, uppers = self.stored_bins.edges[:2]
        return np.insert(uppers, starts[1:], np.nan), starts[:-1] + np.arange(self.shape[1])

    def columns(self, rows: Selection, features: Selection) -> Columns:
        """The values, where they are kept or the feature is lossless.

        Any other code becomes its bin's upper edge, which thresholds on these edges treat alike.
        """
        if sparse_table := self.as_sparse_table():
            return sparse_table.columns(rows, features)
        with self._fence.passed() if self._fence else nullcontext():
            return self._read_columns(rows, features)

    def _read_columns(self, rows: Selection, features: Selection) -> Columns:
        kept = self.lossy_values
        if not kept:
            return self._decode_block(rows, features)
        numbers = self._feature_numbers(features)
        lossless = np.array([feature for feature in numbers if kept[feature] is None], np.int64)
        decoded = iter(self._decode_block(rows, lossless))
        return [next(decoded) if (v := kept[f]) is None else to_host(v[rows]) for f in numbers]

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Read consecutive rows as the numbers that trees compare.

        Parameters
        ----------
        start, stop : int
            The first row, and the one after the last.

        Returns
        -------
        ndarray of shape (stop - start, n_features), dtype float64
            It may have any strides, and may be read-only.
        """
        block = super().rows(start, stop)
        release_maps(large_maps(block.values for block in self.value_blocks))
        return block

    def _decode_block(self, rows: Selection, features: Selection) -> np.ndarray:
        return self._decode(to_host(take_block(self.bins.codes, rows, features)), features)

    def _decode(self, codes: np.ndarray, features: Selection) -> np.ndarray:
        values, firsts = self._decoding
        return values.take(codes + firsts[features]).T

    def rows_for_device(self, start: int, stop: int) -> Any:
        if not self.on_device:
            return self.rows(start, stop)
        xp = array_module(self.bins.codes)
        uppers, firsts = map(xp.asarray, self._decoding)
        block = uppers.take(self.bins.codes[start:stop] + firsts)
        for features, values in self.value_blocks:
            block[:, xp.asarray(features)] = xp.asarray(values[:, start:stop]).T
        return block


def lossy_fingerprint(table: BinnedTable) -> str | None:
    """What identifies the edges of a table of bins alone. None if the table loses nothing.

    Trees that were grown with values get None too, since their thresholds lie on no edges.
    """
    return None if table.has_lossy_values or table.lossless else table.fingerprint


def check_bins(table: Table, fingerprint: str | None) -> None:
    """Refuse bins that a threshold may cut through. `fingerprint` is that of the model's edges."""
    if isinstance(table, BinnedTable) and lossy_fingerprint(table) not in (None, fingerprint):
        raise ValueError(
            "This BinnedTable holds only bins, and the trees were fitted on values or on other "
            "bin edges, so predictions would be inexact. Pass the raw rows, bin them with "
            "max_bins='auto', or bin all rows once and index that table for both fit and predict."
        )


def open_if_saved(X: Any) -> Any:
    """The table, if X is the path of a saved one, and otherwise X."""
    return BinnedTable.open(X) if table_file.names_table(X) else X


def open_table_file(path: FilePath, verify: bool) -> BinnedTable:
    identity = table_file.identify(path)
    table = BinnedTable(*table_file.read_table(path, verify))
    table._file_identity = identity
    return table


def _selects_everything(key: Any) -> bool:
    return key is Ellipsis or (isinstance(key, slice) and key == slice(None))
