"""The rows of a fit on a Dask cluster. Its workers read the files; only the target comes here."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fasttree.binning.binned_table import BinnedTable
from fasttree.cli.rows import ChosenRows, Overview, Rows, overview_of, predict_runs
from fasttree.data.files import Files
from fasttree.distributed.cluster import Cluster, chunk_lengths, spread
from fasttree.distributed.predict import on_one_thread
from fasttree.distributed.tables import bin_collection
from fasttree.extras import import_extra

_LEAST_CELLS_PER_PART = 1 << 23
_TREES_PER_THREAD = 4  # Each step spreads the table again, so steps are longer than here.


def _read_part(aside: list[str], part: Files) -> Overview:
    return overview_of(part, aside, part.batches())


class ClusterRows(Rows):
    place = "on the cluster"

    def __init__(self, files: Files, client: Any) -> None:
        super().__init__(files, stream=True)
        self._client = client
        self._ends = list[int]()
        self._parts = replace(files, n_threads=1).parts(_LEAST_CELLS_PER_PART // len(files.names))

    def read(self, aside: list[str], on_rows: Callable[[int], None]) -> Overview:
        found = []
        for future in self._client.map(partial(_read_part, aside), self._parts, pure=False):
            found.append(future.result())
            self._ends.append(len(found[-1].aside) + sum(self._ends[-1:]))
            on_rows(self._ends[-1])
        tables, n_missing, n_skipped = zip(*found, strict=True)
        return Overview(pa.concat_tables(tables), sum(n_missing, Counter()), sum(n_skipped))

    def choose(self, names: list[str], chosen: np.ndarray) -> ChosenRows:
        pieces = [
            ChosenRows.of(part, names, source=part.batches, chosen=own)
            for part, own in zip(self._parts, np.split(chosen, self._ends[:-1]), strict=True)
        ]
        return replace(super().choose(names, chosen), pieces=pieces)

    def bin(self, rows: ChosenRows, model: Any) -> BinnedTable:
        return bin_collection(self._client, rows, model.max_bins, model.categorical_features)

    def beside(self, table: BinnedTable, *vectors: Any) -> tuple[Any, ...]:
        """They are sent once, and not at every step."""
        send = partial(spread, self._client, lengths=chunk_lengths(table.bins.codes))
        return table, *(None if own is None else send(np.asarray(own)) for own in vectors)

    def count_trees_at_once(self, forest: Any) -> int | None:
        # A step on a cluster forgets its weighted draws, which the out-of-bag score needs.
        return None if forest.oob_score else _TREES_PER_THREAD * Cluster.current().n_threads

    def predict(self, rows: ChosenRows, model: Any) -> np.ndarray:
        shared = self._client.submit(on_one_thread, model, pure=False)
        tasks = [self._client.submit(predict_runs, shared, own, pure=False) for own in rows.pieces]
        return np.concatenate([run for runs in self._client.gather(tasks) for run in runs])


@contextlib.contextmanager
def rows_on_cluster(files: Files, address: str) -> Iterator[ClusterRows]:
    with import_extra("distributed", "dask").Client(address) as client:
        yield ClusterRows(files, client)
