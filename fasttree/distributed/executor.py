"""The steps of a fit whose rows lie on a cluster."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from fasttree.binning.binned_table import BinnedTable
from fasttree.bootstrap import Bootstrap, Sampling
from fasttree.data.inputs import is_collection
from fasttree.data.parts import Part, PartedTable
from fasttree.data.schema import Schema
from fasttree.data.table import Table
from fasttree.distributed.binned_table import (
    ClusterTable,
    bin_opened,
    cluster_parts,
    open_on_cluster,
)
from fasttree.distributed.bootstrap import (
    running_shares_on_cluster,
    sampler_windows,
    windows_on_cluster,
)
from fasttree.distributed.cluster import chunk_lengths, current_client
from fasttree.distributed.futures import map_to_array
from fasttree.distributed.inputs import computed, is_distributed, persisted
from fasttree.distributed.predict import lazy_partitions
from fasttree.distributed.targets import ClusterBlocks, TargetReader
from fasttree.grow.request import GrowRequest
from fasttree.model.kinds import ModelSpec
from fasttree.model.model import Model
from fasttree.training.executor import Executor, FitInput, LocalExecutor, predict_undrawn
from fasttree.validation import choose_threads, refuse
from fasttree_kernels.records import Trees


def _predict_chunk(model: Model, table: Table | None, draws: list[tuple[Any, int]]) -> Any:
    return predict_undrawn(model, table, draws) if table else None


def _run_on_part(step: Callable[..., Any], schema: Schema, part: Part, item: Any) -> Any:
    """A part without rows makes no table, so the step gets None."""
    return step(part.table(schema, range(schema.n_features)) if part.X.shape[0] else None, item)


class ClusterExecutor(Executor):
    """Targets, weights and bins are Dask arrays, all chunked alike by rows."""

    table: ClusterTable | PartedTable
    backend = "cpu"
    blocks = ClusterBlocks(n_threads=1)
    shares_threads = False

    def __init__(
        self, spec: ModelSpec, X: Any, target_names: list[str], schema: Schema | None
    ) -> None:
        settings = spec.settings
        self.n_threads = choose_threads(settings["n_jobs"])
        if settings["backend"] not in ("auto", "cpu"):
            refuse("backend", settings["backend"], "'auto' or 'cpu' for a table on a cluster")
        self.table, self.target_columns = open_on_cluster(
            X, settings["max_bins"], settings["categorical_features"], schema, [], target_names
        )
        self._client = current_client()
        if isinstance(self.table, ClusterTable):
            self._chunk_lengths = chunk_lengths(self.table.bins.codes)
        else:
            self._chunk_lengths = tuple(cluster_parts(self.table).lengths)
        self._reader = TargetReader(self._client, self._chunk_lengths)

    def read_labels(self, y: Any) -> tuple[list[np.ndarray], np.ndarray]:
        return self._reader.labels(y)

    def read_numbers(self, y: Any) -> np.ndarray:
        return self._reader.numbers(y)

    def read_weights(self, sample_weight: Any) -> np.ndarray | None:
        return self._reader.weights(sample_weight)

    def bin(self, max_bins: int | str) -> BinnedTable:
        return bin_opened(self.table, max_bins, self.target_columns)

    def bootstrap(self, n_draws: int, weights: np.ndarray | None) -> Bootstrap:
        return Bootstrap.over(len(self.table), n_draws, weights, running_shares_on_cluster)

    def draw_counter(self, bootstrap: Bootstrap) -> Callable[[int], np.ndarray]:
        windows = windows_on_cluster(bootstrap, self._chunk_lengths)

        def row_draws(seed: int) -> np.ndarray:
            step = methodcaller("row_draws", seed)
            like = np.empty(0, np.uint32)
            return map_to_array(self._client, step, [windows], self._chunk_lengths, like)

        return row_draws

    def sampling_to_keep(self, sampling: Sampling) -> Sampling:
        """A model must not keep weights alive on the cluster."""
        if sampling.bootstrap and is_collection(sampling.bootstrap.running):
            return sampling.without_training_data()
        return sampling

    def grow(self, request: GrowRequest) -> Trees:
        from fasttree.distributed.grow import grow  # It loads the CPU's growth kernels.

        return grow(request)

    def predict_out_of_bag(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        samplings = {id(batch.sampling): batch.sampling for batch in model.batches}
        windows = {key: self._windows(sampling) for key, sampling in samplings.items()}
        trees = [(windows[id(batch.sampling)], seed) for batch, seed in model.batches_and_seeds()]
        draws = [
            [(tree_windows[chunk], seed) for tree_windows, seed in trees]
            for chunk in range(len(self._chunk_lengths))
        ]
        step = partial(_predict_chunk, model._replace(batches=()))
        results = self._client.gather(self._map_tables(step, draws))
        means, n_votes = zip(*filter(None, results), strict=True)
        return np.concatenate(means), np.concatenate(n_votes)

    def _map_tables(self, step: Callable[..., Any], items: list[Any]) -> list[Any]:
        """For each chunk a future of `step(table, item)`. The rows are raw, where they are kept."""
        table = self.table
        if isinstance(table, ClusterTable):
            if table.raw_rows is None:
                tables = self._client.compute(lazy_partitions(table)[0])
                return self._client.map(step, tables, items, pure=False)
            table = table.raw_rows
        on_part = partial(_run_on_part, step, table.schema)
        return cluster_parts(table).submit(on_part, range(table.shape[1]), items)

    def _windows(self, sampling: Sampling) -> list[Any]:
        """For each chunk, something whose `row_draws(seed)` gives the draws of its rows."""
        if sampling.bootstrap:
            return windows_on_cluster(sampling.bootstrap, self._chunk_lengths)
        if sampling.sampler:
            return sampler_windows(sampling.sampler, self._chunk_lengths)
        return [replace(sampling, n_rows=length) for length in self._chunk_lengths]


def locate_fit(X: Any, y: Any, sample_weight: Any, groups: Any = None) -> FitInput:
    """The arguments of `fit`, for the cluster if X is on one, and otherwise in this process."""
    X, y, sample_weight, groups = persisted(X, y, sample_weight, groups)
    executor_type = ClusterExecutor if is_distributed(X) else LocalExecutor
    return FitInput(X, y, sample_weight, executor_type, *computed(groups))
