"""A table whose parts are on a Dask cluster: a collection's partitions, or files.

Every task is pure and takes one thread, so Dask can run it anywhere, and again if a worker dies.
"""

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fasttree.data.inputs import check_shape, identify_input
from fasttree.data.open_table import split_frame
from fasttree.data.parts import Part, Parts, Result
from fasttree.data.schema import Schema
from fasttree.data.streams import FileFeatures
from fasttree.data.target_columns import names_without
from fasttree.distributed.futures import (
    is_array,
    map_to_array,
    merge_in_tree,
    partitions_of,
    persist,
)

_MIN_CELLS_PER_FILE_PART = 1 << 23


class ClusterParts(Parts):
    """`lengths` has each part's rows, once they are counted.

    Parts that `are_held` stay in the workers' memory between passes.
    """

    client: Any
    are_held: bool
    lengths: list[int]

    @abstractmethod
    def _inputs(self, features: Sequence[int]) -> list[Any]:
        """For each part a future of its X, or a function that reads it."""

    @abstractmethod
    def targets(self) -> dict[str, Any]:
        """The target columns, as Dask collections."""

    def note_lengths(self, lengths: list[int]) -> None:
        self.n_rows = sum(lengths)
        self.lengths = lengths

    def submit(self, step: Callable[..., Any], features: Sequence[int], *others: Any) -> list[Any]:
        """A future of `step(part, *items)` for each part. `others` have an item for each."""
        inputs = self._inputs(features)
        lengths = [0] * len(inputs) if self.n_rows is None else self.lengths
        starts = list(itertools.accumulate(lengths[:-1], initial=0))
        counted = list(map(self.counted_among, starts, lengths))
        run_step = partial(_run_step, step)
        return self.client.map(run_step, inputs, starts, counted, *others, pure=False)

    def map(self, step: Callable[[Part], Result], features: Sequence[int]) -> list[Result]:
        return self.client.gather(self.submit(step, features))

    def fold(
        self,
        step: Callable[[Part], Result],
        merge: Callable[[Sequence[Result]], Result],
        finish: Callable[[Result], Any],
        features: Sequence[int],
    ) -> Any:
        """On the workers, since the levels of a column of identifiers are as many as its rows."""
        merged = merge_in_tree(self.client, merge, self.submit(step, features))
        return self.client.submit(finish, merged, pure=False).result()


def _run_step(
    step: Callable[..., Result], X: Any, start: int, counted: np.ndarray | None, *others: Any
) -> Result:
    return step(Part(X() if isinstance(X, partial) else X, start, counted), *others)


def columns_of(X: Any) -> Schema:
    """The number and the labels of the columns of a Dask array or frame."""
    if X.ndim != 2:
        check_shape(X.shape if is_array(X) else (len(X),))
    if not is_array(X):
        one_row = X.columns.to_frame().T  # So that the labels are checked as in memory.
        return Schema(len(X.columns), identify_input(one_row).labels)
    if math.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns: X.compute_chunk_sizes().")
    return Schema(X.shape[1])


class CollectionParts(ClusterParts):
    """The partitions of a Dask array or data frame, computed once and held while this lives."""

    are_held = True

    def __init__(self, client: Any, X: Any, drop: list[str], target_names: list[str]) -> None:
        self.client = client
        self.n_rows = None
        self._targets = {}
        if is_array(X):
            split_frame(None, drop, target_names)  # This refuses any name.
        elif X.ndim == 2 and (drop or target_names):
            names_without(list(X.columns), [*drop, *target_names])
            X = X.drop(columns=[name for name in drop if name not in target_names])
            (X,) = persist(client, [X])
            self._targets = {name: persist(client, [X[name]])[0] for name in target_names}
            X = X.drop(columns=target_names)
        self.untyped_schema = columns_of(X)
        if is_array(X) and X.dtype.kind in "biuf":
            self.numeric = frozenset(range(X.shape[1]))
        if is_array(X) and not math.isnan(X.shape[0]):
            self.note_lengths(list(X.chunks[0]))
        self.features = X if is_array(X) else persist(client, [X])[0]
        self._futures = partitions_of(client, self.features)

    def _inputs(self, features: Sequence[int]) -> list[Any]:
        return self._futures

    def targets(self) -> dict[str, Any]:
        return self._targets


def _read_part(files: Any, names: list[str]) -> Any:
    return files.read(names).combine_chunks()


def _read_target(name: str, dtype: np.dtype, read: Callable[[], Any]) -> np.ndarray:
    """Labels become objects, and a missing integer makes its chunk one of floats."""
    table = read()
    if not len(table):
        return np.empty(0, dtype)
    column = table[name].chunk(0)
    if hasattr(column, "dictionary"):
        values = np.array([*column.dictionary.to_pylist(), None], object)
        return values[column.indices.fill_null(-1).to_numpy()]
    return column.to_numpy(zero_copy_only=False)


class FileParts(ClusterParts):
    """Files and runs of row groups, which every pass reads again. Workers need the same paths."""

    are_held = False

    def __init__(self, client: Any, columns: FileFeatures) -> None:
        self.client = client
        self.n_rows = None
        self._columns = columns
        self.untyped_schema = columns.untyped_schema
        self.numeric = columns.numeric
        self.plain_strings = columns.plain_strings
        self.cell_formats = columns.cell_formats
        min_rows = _MIN_CELLS_PER_FILE_PART // max(1, len(columns.names))
        self._files = replace(columns.files, n_threads=1).parts(min_rows)
        lengths: list[Any] = list(map(columns.count_rows, self._files))
        if None not in lengths:
            self.note_lengths(lengths)

    def _readers(self, names: list[str]) -> list[Any]:
        return [partial(_read_part, files, names) for files in self._files]

    def _inputs(self, features: Sequence[int]) -> list[Any]:
        return self._readers([self._columns.names[f] for f in features or [0]])

    def targets(self) -> dict[str, Any]:
        arrays = {}
        for name in self._columns.target_names:
            stored = self._columns.files.columns[name].type
            dtype = np.dtype(object if hasattr(stored, "index_type") else stored.to_pandas_dtype())
            step = partial(_read_target, name, dtype)
            readers = self._readers([name])
            like = np.empty(0, dtype)
            arrays[name] = map_to_array(self.client, step, [readers], self.lengths, like)
        return arrays
