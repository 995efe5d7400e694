"""The rows of a fit: read once for the target, then binned and predicted a batch at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttree.binning.binned_table import BinnedTable
from fasttree.binning.build import bin_in_process
from fasttree.cli.options import FitOptions
from fasttree.cli.row_numbers import FIRST_ROWS
from fasttree.data.files import Files
from fasttree.data.memory import memory_bytes
from fasttree.model.kinds import ModelSpec
from fasttree.training.executor import FitInput
from fasttree.validation import choose_threads

_SHARE_OF_MEMORY = 0.2  # The most that the typed table may take before it is read again instead.
_PREDICTED_BYTES = 1 << 26  # Enough rows to repay preparing a large forest.

# Takes a batch of rows and the number of its first, and gives an array with an entry for each row.
Predict = Callable[[Any, int], np.ndarray]


class Overview(NamedTuple):
    """What a first pass finds. `targets` is an Arrow table of the columns that were asked for."""

    targets: Any
    n_missing: Counter[str]  # By column.
    n_skipped: int
    first_rows: list[Any]  # Arrow tables of all columns, with FIRST_ROWS rows or more in all.


def overview_of(files: Files, target_names: list[str], batches: Iterable[Any]) -> Overview:
    types = pa.schema({name: files.columns[name].type for name in target_names})
    tables = [types.empty_table()]
    n_missing = Counter[str]()
    first_rows: list[Any] = []
    n_first_rows = 0
    for batch in batches:
        if n_taken := min(len(batch), FIRST_ROWS - n_first_rows):
            first_rows.append(batch.take(np.arange(n_taken)))  # A slice would hold the whole batch.
            n_first_rows += n_taken
        tables.append(batch.select(target_names))
        for name, cells in zip(batch.column_names, batch.columns, strict=True):
            is_float = pa.types.is_floating(cells.type)
            n_missing[name] += pc.sum(pc.is_nan(cells), min_count=0).as_py() if is_float else 0
            n_missing[name] += cells.null_count
    return Overview(pa.concat_tables(tables), n_missing, files.n_skipped, first_rows)


def _merged_batches(files: Files) -> Iterator[Any]:
    waiting = []
    n_bytes = 0
    for batch in files.batches():
        waiting.append(batch)
        n_bytes += batch.get_total_buffer_size()
        if n_bytes > _PREDICTED_BYTES:
            yield pa.concat_tables(waiting)
            waiting = []
            n_bytes = 0
    if waiting:
        yield pa.concat_tables(waiting)


def predict_batches(predict: Predict, files: Files, first_row: int = 0) -> list[np.ndarray]:
    """The predictions for all rows, in a few arrays."""
    predictions = []
    for rows in _merged_batches(files):
        predictions.append(predict(rows, first_row))
        first_row += len(rows)
    return predictions


@dataclass(kw_only=True)
class ChosenRows(Files):
    """Some rows of `source(names)`, which binning takes as it takes files.

    `pieces` are the same rows in parts, where workers read them.
    """

    source: Callable[[list[str]], Iterable[Any]]
    chosen: np.ndarray
    pieces: Sequence["ChosenRows"] = ()

    @classmethod
    def of(cls, files: Files, names: list[str], **fields: Any) -> "ChosenRows":
        columns = {name: files.columns[name] for name in names}
        fields |= vars(files) | {"columns": columns, "target": None}
        return cls(**fields)

    @property
    def n_rows(self) -> int:
        return int(np.count_nonzero(self.chosen))

    @property
    def is_text(self) -> bool:
        return False  # `RowSource` has decided what to hold.

    def parts(self, least_rows: int = 1) -> list[Files]:
        return list(self.pieces) or [self]

    def batches(
        self, names: Iterable[str] | None = None, n_rows: int | None = None
    ) -> Iterator[Any]:
        start = 0
        for batch in self.source(list(self.columns if names is None else names)):
            is_chosen = self.chosen[start : start + len(batch)]
            start += len(batch)
            if len(is_chosen) == len(batch) and is_chosen.any():
                yield batch if is_chosen.all() else batch.take(np.flatnonzero(is_chosen))
        if start != len(self.chosen):
            raise ValueError("The data has changed while it was being read.")


class RowSource:
    """Rows in this process. Their batches are held if they are small enough, or else read again.

    The same steps run on the same batches either way, so the model cannot depend on it.
    """

    def __init__(self, files: Files, stream: bool | None = None) -> None:
        self.files = files
        self._batches_held = None if stream else list[Any]()
        self._room = _SHARE_OF_MEMORY * memory_bytes() if stream is None else np.inf

    @property
    def place(self) -> str:
        return "streamed" if self._batches_held is None else "in memory"

    def _first_pass(self, on_rows: Callable[[int], None]) -> Iterator[Any]:
        n_rows = 0
        for batch in self.files.batches():
            self._room -= batch.get_total_buffer_size()
            if self._room < 0:
                self._batches_held = None
            if self._batches_held is not None:
                self._batches_held.append(batch)
            on_rows(n_rows := n_rows + len(batch))
            yield batch

    def read(self, target_names: list[str], on_rows: Callable[[int], None]) -> Overview:
        """Every cell is read, so a bad one is found before any tree is grown."""
        return overview_of(self.files, target_names, self._first_pass(on_rows))

    def choose_features(
        self, run: FitOptions, overview: Overview
    ) -> tuple[list[str], dict[str, str]]:
        """The features' names, and the reason for each column that is left out unasked."""
        n_rows = len(overview.targets)
        names = [name for name in self.files.names if name not in run.unused_names]
        empty = {name: "empty" for name in names if overview.n_missing[name] == n_rows}
        if len(empty) == len(names):
            raise ValueError(f"{run.data[0]} has no column to predict {run.target!r} from.")
        return [name for name in names if name not in empty], self.files.left_out | empty

    def batches(self, names: list[str]) -> Iterator[Any]:
        if self._batches_held is None:
            return self.files.batches(names)
        return (batch.select(names) for batch in self._batches_held)

    def choose(self, names: list[str], chosen: np.ndarray) -> ChosenRows:
        """`chosen` is (n_rows,) bool."""
        return ChosenRows.of(self.files, names, source=self.batches, chosen=chosen)

    def keep_only(self, names: list[str], chosen: np.ndarray) -> ChosenRows:
        """As `choose`, but let go of all other rows. Nothing more may be chosen afterwards."""
        rows = self.choose(names, chosen)
        if self._batches_held is None:
            return rows
        self._batches_held = list(rows.batches())
        pa.default_memory_pool().release_unused()
        return self.choose(names, np.ones(rows.n_rows, bool))

    def bin(self, rows: ChosenRows, spec: ModelSpec, counted: np.ndarray | None) -> BinnedTable:
        """`counted` is as in `Table`."""
        settings = spec.settings
        return bin_in_process(
            rows,
            settings["max_bins"],
            n_threads=choose_threads(settings["n_jobs"]),
            backend=settings["backend"],
            categorical_features=settings["categorical_features"],
            counted=counted,
        )

    def fit_input(self, table: BinnedTable, y: Any, weights: np.ndarray | None) -> FitInput:
        return FitInput(table, y, weights)

    def count_trees_at_once(self, spec: ModelSpec) -> int:
        """The fewest trees that keep every thread busy."""
        return choose_threads(spec.settings["n_jobs"])

    def count_predicting_threads(self, spec: ModelSpec) -> int:
        return choose_threads(spec.settings["n_jobs"])

    def predict(self, rows: ChosenRows, predict: Predict) -> np.ndarray:
        return np.concatenate(predict_batches(predict, rows))
