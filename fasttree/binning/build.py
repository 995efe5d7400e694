"""Bin a table in this process, into memory or into a file."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fasttree.binning.binned_table import BinnedTable, open_if_saved, open_table_file
from fasttree.binning.device_encoder import check_dense_bins_fit
from fasttree.binning.passes import make_bins
from fasttree.binning.scratch import ScratchColumns, memory_for_values
from fasttree.binning.sparse import make_sparse_bins, suits_sparse_bins
from fasttree.binning.values import copy_on_device, copy_values, view_values
from fasttree.data.open_table import open_table
from fasttree.data.params import count_bins
from fasttree.data.parts import PartedTable
from fasttree.data.table import SparseTable, Table
from fasttree.data.value_blocks import ValueBlock
from fasttree.device import choose_backend, explaining_memory, is_on_device, to_host
from fasttree.storage import table_file
from fasttree.storage.table_file import FilePath, TableContent
from fasttree_kernels.records import Bins


def bin_in_process(
    X: Any,
    max_bins: int | str,
    *,
    n_threads: int,
    backend: str,
    categorical_features: Any = "from_dtype",
    drop: Sequence[str] = (),
    targets: Sequence[str] = (),
    out: FilePath | None = None,
    owns_values: bool = False,
    counted: np.ndarray | None = None,
) -> BinnedTable:
    """`fasttree.bin_table`, for any X that is not on a cluster. `counted` is as in `Table`.

    Unless it `owns_values`, the result may hold views of X, and must not outlive the fit.
    """
    count_bins(max_bins)  # Refuse a bad value before any file is read.
    if out is not None:
        table_file.check_disk_room(out, 0)
    table, target_columns = open_table(
        open_if_saved(X),
        categorical_features,
        max_bins,
        n_threads,
        drop=list(drop),
        target_names=list(targets),
        row_bytes=None if backend == "cuda" else 0,
        counted=counted,
    )
    n_bins = count_bins(max_bins, table.n_counted)
    backend = choose_backend(backend, table.on_device)
    if backend == "cuda":
        check_dense_bins_fit(table)

    if isinstance(table, BinnedTable):
        table.check_settings(max_bins, categorical_features)
        return _saved(table if max_bins == "auto" else table.without_values(), out)

    keeps_values = max_bins == "auto"
    numbers = table.as_sparse_table() if backend == "cpu" else None
    if numbers is not None and suits_sparse_bins(numbers):
        sparse_bins = make_sparse_bins(table, numbers, n_bins, keeps_values, n_threads)
        return _saved(BinnedTable(sparse_bins, n_bins, table.schema, target_columns), out)

    allocate_codes = None
    if out is not None:
        table_file.check_disk_room(out, 2 * table.shape[0] * table.shape[1])
        allocate_codes = partial(table_file.scratch_codes, out)
    is_streamed = isinstance(table, PartedTable)
    memory = memory_for_values(is_streamed or isinstance(table, SparseTable) or out is not None)
    folder = None if out is None else table_file.folder_of(out)
    blocks: list[ValueBlock] = []
    with ScratchColumns(len(table), memory, folder) as columns, explaining_memory(backend):
        values = columns if keeps_values else None
        bins = make_bins(table, n_bins, backend, n_threads, allocate_codes, values)
        if keeps_values and not is_streamed and not bins.edges.lossless.all():
            blocks = _values_in_place(table, bins, owns_values or out is not None)
            copy_values(table, bins.edges, blocks, columns, n_threads)
        blocks += columns.finish()
    if out is None:
        return BinnedTable(bins, n_bins, table.schema, target_columns, blocks)
    host_bins = Bins(to_host(bins.codes), bins.edges)
    content = TableContent(host_bins, n_bins, table.schema, target_columns, blocks)
    table_file.write_table(out, content, is_scratch=True)
    return open_table_file(out, verify=False)


def _saved(table: BinnedTable, out: FilePath | None) -> BinnedTable:
    if out is None:
        return table
    table.save(out)
    return open_table_file(out, verify=False)


def _values_in_place(table: Table, bins: Bins, owns_values: bool) -> list[ValueBlock]:
    """The values that need no copy in the host's memory: views, or copies on the GPU."""
    if table.on_device and is_on_device(bins.codes):
        views = view_values(table, bins.edges)
        return list(map(copy_on_device, views)) if owns_values else views
    return [] if owns_values or table.on_device else view_values(table, bins.edges)
