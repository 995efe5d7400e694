"""Bin a table in this process, into memory or into a file."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fasttree.binning.binned_table import BinnedTable, open_if_saved, open_table_file
from fasttree.binning.passes import make_bins
from fasttree.data.open_table import open_table
from fasttree.data.params import count_bins
from fasttree.device import choose_backend, explaining_memory, to_host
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
    counted: np.ndarray | None = None,
) -> BinnedTable:
    """`fasttree.bin_table`, for any X that is not on a cluster. `counted` is as in `Table`."""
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

    if isinstance(table, BinnedTable):
        table.check_settings(max_bins, categorical_features)
        if out is None:
            return table
        table.save(out)
        return open_table_file(out, verify=False)

    allocate_codes = None
    if out is not None:
        table_file.check_disk_room(out, 2 * table.shape[0] * table.shape[1])
        allocate_codes = partial(table_file.scratch_codes, out)
    with explaining_memory(backend):
        bins = make_bins(table, n_bins, backend, n_threads, allocate_codes)
    if out is None:
        binned = BinnedTable(bins, n_bins, table.schema, target_columns)
        lossy = np.flatnonzero(~bins.edges.lossless)
        if max_bins == "auto" and len(lossy):
            columns = dict(zip(lossy.tolist(), table.columns(slice(None), lossy), strict=True))
            binned.lossy_values = list(map(columns.get, range(table.shape[1])))
        return binned
    host_bins = Bins(to_host(bins.codes), bins.edges)
    content = TableContent(host_bins, n_bins, table.schema, target_columns)
    table_file.write_table(out, content, is_scratch=True)
    return open_table_file(out, verify=False)
