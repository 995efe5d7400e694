"""Run the steps of a fit that touch every row, wherever those rows lie."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fasttree.binning.binned_table import BinnedTable, open_if_saved
from fasttree.binning.build import bin_in_process
from fasttree.bootstrap import Bootstrap, Sampling
from fasttree.data.open_table import open_table
from fasttree.data.schema import Schema
from fasttree.data.table import Table
from fasttree.device import choose_backend
from fasttree.grow import grow_trees
from fasttree.grow.memory import FIT_ROW_BYTES
from fasttree.grow.request import GrowRequest
from fasttree.model.kinds import ModelSpec
from fasttree.model.model import Model
from fasttree.model.predict import predict_out_of_bag
from fasttree.training.targets import read_labels, read_numbers
from fasttree.training.vectors import RowBlocks
from fasttree.training.weights import read_sample_weights
from fasttree.validation import choose_threads
from fasttree_kernels.records import Trees


class Executor(ABC):
    """The table of one fit, and the steps that run where its rows are.

    `LocalExecutor` has the rows in this process, and `fasttree.distributed` has the executor for
    a cluster. Every array with an entry per row that passes through one lies beside its table.

    Parameters
    ----------
    spec : ModelSpec
    X : any table
    target_names : list of str
        The columns of X that are targets or weights, and so no features.
    schema : Schema or None
        That of earlier trees, to read X as they do.

    Attributes
    ----------
    table : Table
        The features.
    target_columns : dict
        The columns of `target_names`.
    n_threads : int
    backend : {"cpu", "cuda", "reference"}
    blocks : RowBlocks
        Runs functions on blocks of targets and weights.
    shares_threads : bool
        Whether separate calls of `grow` can run side by side, each on some of the threads.
    takes_samplers : bool
        Whether `grow` takes a request with a `sampler`.
    """

    table: Table
    target_columns: dict[str, Any]
    n_threads: int
    backend: str
    blocks: RowBlocks
    shares_threads: bool
    takes_samplers = False

    @abstractmethod
    def __init__(
        self, spec: ModelSpec, X: Any, target_names: list[str], schema: Schema | None
    ) -> None:
        """Open X."""

    @abstractmethod
    def read_labels(self, y: Any) -> tuple[list[np.ndarray], np.ndarray]:
        """Each output's sorted classes, and the rows' class numbers."""

    @abstractmethod
    def read_numbers(self, y: Any) -> np.ndarray:
        """The targets of a regression."""

    @abstractmethod
    def read_weights(self, sample_weight: Any) -> np.ndarray | None:
        """The checked sample weights."""

    @abstractmethod
    def bin(self, max_bins: int | str) -> BinnedTable:
        """The table as bins."""

    @abstractmethod
    def bootstrap(self, n_draws: int, weights: np.ndarray | None) -> Bootstrap:
        """A bootstrap that draws the rows in proportion to `weights`."""

    @abstractmethod
    def draw_counter(self, bootstrap: Bootstrap) -> Callable[[int], np.ndarray]:
        """A function from a tree's seed to how often that tree draws each row."""

    @abstractmethod
    def sampling_to_keep(self, sampling: Sampling) -> Sampling:
        """As much of `sampling` as a fitted model may hold."""

    @abstractmethod
    def grow(self, request: GrowRequest) -> Trees:
        """One tree for each seed."""

    @abstractmethod
    def predict_out_of_bag(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        """In this process: each row's mean over the trees that left it out, and their number."""


def predict_undrawn(
    model: Model, table: Table, draws: list[tuple[Any, int]], n_threads: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """As `Executor.predict_out_of_bag`. `draws` has each tree's sampling of `table`, and seed."""

    def row_draws(number: int) -> np.ndarray:
        sampling, seed = draws[number]
        return sampling.row_draws(seed)

    return predict_out_of_bag(model.trees, table, model.output_spec, row_draws, n_threads)


class LocalExecutor(Executor):
    """The rows are in this process: in memory, in GPU memory, or in files that it streams."""

    def __init__(
        self, spec: ModelSpec, X: Any, target_names: list[str], schema: Schema | None
    ) -> None:
        settings = spec.settings
        self.n_threads = choose_threads(settings["n_jobs"])
        self.table, self.target_columns = open_table(
            open_if_saved(X),
            settings["categorical_features"],
            settings["max_bins"],
            self.n_threads,
            drop=[],
            target_names=target_names,
            schema=schema,
            model_name=spec.name,
            row_bytes=None if settings["backend"] == "cuda" else FIT_ROW_BYTES,
        )
        self.backend = choose_backend(settings["backend"], self.table.on_device)
        self.blocks = RowBlocks(self.n_threads)
        self.shares_threads = self.backend != "cuda"
        self.takes_samplers = self.backend == "cpu"

    def read_labels(self, y: Any) -> tuple[list[np.ndarray], np.ndarray]:
        return read_labels(y, self.table.shape[0], self.n_threads)

    def read_numbers(self, y: Any) -> np.ndarray:
        return read_numbers(y, self.table.shape[0], self.n_threads)

    def read_weights(self, sample_weight: Any) -> np.ndarray | None:
        return read_sample_weights(sample_weight, self.table.shape[0], self.n_threads)

    def bin(self, max_bins: int | str) -> BinnedTable:
        return bin_in_process(self.table, max_bins, n_threads=self.n_threads, backend=self.backend)

    def bootstrap(self, n_draws: int, weights: np.ndarray | None) -> Bootstrap:
        return Bootstrap.over(self.table.shape[0], n_draws, weights)

    def draw_counter(self, bootstrap: Bootstrap) -> Callable[[int], np.ndarray]:
        return bootstrap.row_draws

    def sampling_to_keep(self, sampling: Sampling) -> Sampling:
        return sampling

    def grow(self, request: GrowRequest) -> Trees:
        return grow_trees(request, self.backend)

    def predict_out_of_bag(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        draws = [(batch.sampling, seed) for batch, seed in model.batches_and_seeds()]
        return predict_undrawn(model, self.table, draws, self.n_threads)


class FitInput(NamedTuple):
    """The arguments of `fit` as the user gave them, and the executor that can open them."""

    X: Any
    y: Any
    sample_weight: Any
    executor_type: type[Executor] = LocalExecutor
    groups: Any = None
