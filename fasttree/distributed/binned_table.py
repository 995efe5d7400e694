"""Bin a Dask collection, or files that the workers read, into a table that stays on the cluster."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from fasttree.binning.binned_table import BinnedTable
from fasttree.binning.passes import find_edges
from fasttree.data.conform import conform_table
from fasttree.data.inputs import refers_to_files
from fasttree.data.numeric import Selection
from fasttree.data.open_table import split_frame
from fasttree.data.params import count_bins
from fasttree.data.parts import Part, PartedTable
from fasttree.data.parts_schema import infer_schema
from fasttree.data.schema import Schema
from fasttree.data.streams import FileFeatures
from fasttree.data.table import Columns
from fasttree.distributed.encode import ClusterCodes
from fasttree.distributed.lossy_values import ClusterValues
from fasttree.distributed.parts import ClusterParts, CollectionParts, FileParts
from fasttree.distributed.row_order import RowOrder, row_order
from fasttree.distributed.sparse_chunks import check_dense_bins_fit
from fasttree.extras import import_extra
from fasttree.storage.table_file import FilePath
from fasttree_kernels.records import Bins


class ClusterTable(BinnedTable):
    """A `BinnedTable` whose `bins.codes` is a persisted Dask array, chunked by rows alone.

    Chunks are C-contiguous and may have no rows. One that has travelled may be read-only.
    `targets` holds Dask collections. The values of lossy features are chunked as the codes are.

    If some rows took no part in placing the edges, they may hold values that have no bin of their
    own. Then the table keeps its `raw_rows`, to predict them.
    """

    lossy_values: ClusterValues | None
    raw_rows: PartedTable | None = None
    row_order: RowOrder | None = None  # Of the Dask collection that it was binned from.

    def __init__(
        self,
        bins: Bins,
        max_bins: int,
        schema: Schema,
        targets: dict[str, Any] | None = None,
        lossy_values: ClusterValues | None = None,
    ) -> None:
        super().__init__(bins, max_bins, schema, targets)
        self.lossy_values = lossy_values

    def __getitem__(self, rows: Any) -> BinnedTable:
        raise TypeError("A table on a cluster cannot be indexed. Select rows before binning them.")

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError("A table on a cluster cannot be pickled: its bins are on the workers.")

    def save(self, path: FilePath) -> None:
        raise TypeError("A table on a cluster cannot be saved: its bins are on the workers.")

    def columns(self, rows: Selection, features: Selection) -> Columns:
        columns = self._decode(np.asarray(self.bins.codes[rows][:, features]), features)
        for place, feature in enumerate(self._feature_numbers(features)):
            if self.lossy_values and (values := self.lossy_values[feature]) is not None:
                columns[place] = values[rows].compute()
        return columns


def _count_rows(part: Part) -> int:
    return part.X.shape[0]


def open_on_cluster(
    X: Any,
    max_bins: int | str,
    categorical_features: Any,
    schema: Schema | None,
    drop: list[str],
    targets: list[str],
    counted: np.ndarray | None = None,
) -> tuple[ClusterTable | PartedTable, dict[str, Any]]:
    """The features of X, and its target columns. The parameters are those of `bin_on_cluster`."""
    if isinstance(X, ClusterTable):
        X.check_settings(max_bins, categorical_features)
        split_frame(X, drop, targets)  # This refuses names that the table lacks.
        if schema:
            conform_table(schema, X, "the model")
        return X, X.targets

    count_bins(max_bins)
    client = import_extra("distributed", "dask").get_client()
    parts: ClusterParts
    if refers_to_files(X):
        parts = FileParts(client, FileFeatures(X, drop, targets, schema, 1))
    else:
        parts = CollectionParts(client, X, drop, targets)
        if schema:
            schema.check_columns(
                parts.untyped_schema.labels, parts.untyped_schema.n_features, "the model"
            )
    if counted is not None and parts.n_rows is None:  # Each part must get its piece of the mask.
        parts.note_lengths(parts.map(_count_rows, []))
    parts.counted = counted
    table = PartedTable(parts, infer_schema(parts, categorical_features, max_bins, schema))
    return table, parts.targets()


def cluster_parts(table: PartedTable) -> ClusterParts:
    """The parts of a table from `open_on_cluster`."""
    assert isinstance(table.parts, ClusterParts)
    return table.parts


def bin_opened(
    table: ClusterTable | PartedTable, max_bins: int | str, targets: dict[str, Any]
) -> ClusterTable:
    """Bin a table from `open_on_cluster`."""
    keeps_values = max_bins == "auto"
    if isinstance(table, ClusterTable):
        return table if keeps_values else cast(ClusterTable, table.without_values())
    n_bins = count_bins(max_bins, table.n_counted)
    check_dense_bins_fit(cluster_parts(table), table.shape[1])  # Placing edges takes long.
    codes = ClusterCodes(cluster_parts(table), table.schema, keeps_values)
    edges = find_edges(table, n_bins, 1, codes)
    bins = Bins(codes.array(), edges)
    binned = ClusterTable(bins, n_bins, table.schema, targets, codes.lossy_values())
    binned.raw_rows = None if table.counted is None else table
    return binned


def bin_on_cluster(
    X: Any,
    max_bins: int | str = "auto",
    categorical_features: Any = "from_dtype",
    schema: Schema | None = None,
    drop: Sequence[str] = (),
    targets: Sequence[str] = (),
    counted: np.ndarray | None = None,
) -> ClusterTable:
    """Bin X on the current cluster, exactly as `bin_table` would in memory.

    Parameters
    ----------
    X : Dask array or data frame, paths, Files or ClusterTable
        Files are read by the workers. A `ClusterTable` is only checked.
    schema : Schema, optional
        That of earlier trees, to read X as they do.
    targets : sequence of str
        The columns that go into the result's `targets`, and not among its features.
    counted : ndarray, optional
        As in `Table`.
    """
    table, target_columns = open_on_cluster(
        X, max_bins, categorical_features, schema, list(drop), list(targets), counted
    )
    binned = bin_opened(table, max_bins, target_columns)
    if isinstance(table, PartedTable) and isinstance(table.parts, CollectionParts):
        binned.row_order = row_order(X, table.parts.features)
    return binned
