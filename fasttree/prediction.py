"""Open the rows that a fitted model is asked about, and predict them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fasttree.binning.binned_table import check_bins, open_if_saved
from fasttree.data.conform import conform_table
from fasttree.data.inputs import refers_to_files
from fasttree.data.open_table import (
    open_stream,
    open_table,
    read_if_sparse,
    split_frame,
    without_fit_targets,
)
from fasttree.data.parts_schema import infer_schema
from fasttree.data.records import as_records, conform_one_row_frame, conform_records, take_cells
from fasttree.data.schema import Schema
from fasttree.data.streams import StreamedTable
from fasttree.data.table import Table
from fasttree.device import array_module, choose_backend, current_device, is_on_device, to_host
from fasttree.model.model import Model
from fasttree.model.predict import find_leaves, predict_class_numbers, predict_values
from fasttree.storage.model_file import source_of
from fasttree.training.targets import as_plain_labels, column_names, columns_by_name
from fasttree.validation import choose_threads, warn

_FEW_CELLS = 1 << 16
_READING_THREADS = 2  # One reads ahead of the other.


class Query(NamedTuple):
    """Rows that have been checked against a model, and where to predict them."""

    model: Model
    table: Table
    n_threads: int
    backend: str

    def leaves(self) -> np.ndarray:
        """(n_rows, n_trees) the position of each row's leaf among its tree's nodes."""
        return find_leaves(self.model.trees, self.table, self.n_threads, self.backend)

    def values(self) -> np.ndarray:
        """A regressor's predictions, or the class shares of all outputs side by side."""
        model, table, n_threads, backend = self
        return predict_values(model.trees, table, model.output_spec, n_threads, backend)

    def class_numbers(self) -> np.ndarray:
        """(n_rows,) or (n_rows, n_outputs): each winning class's position in `model.classes`."""
        model, table, n_threads, backend = self
        return predict_class_numbers(model.trees, table, model.output_spec, n_threads, backend)

    def labels(self) -> np.ndarray:
        """The winning classes. They are objects if the outputs mix text and numbers."""
        model = self.model
        numbers = self.class_numbers()
        labels = model.all_labels()
        if len(model.classes) > 1:
            numbers = numbers + array_module(numbers).asarray(model.output_spec.first_classes)
        if is_on_device(numbers) and labels.dtype.kind in "biuf":
            return array_module(numbers).asarray(labels)[numbers]
        return labels[to_host(numbers)]

    def predictions(self) -> np.ndarray:
        """A classifier's labels, or a regressor's values."""
        return self.labels() if self.model.classes else self.values()


class Predictor(NamedTuple):
    """A fitted model, with the settings by which it reads and predicts rows.

    Attributes
    ----------
    name : str
        What messages call the model.
    n_jobs, backend
        As the user gave them.
    attributes : dict
        The model's fitted attributes. Files are read with the options in its `source_`.
    """

    model: Model
    name: str
    n_jobs: int | None
    backend: str
    attributes: Mapping[str, Any]

    def query(self, X: Any, needs_names: bool = True) -> Query:
        """Open X. Unless it `needs_names`, an array may stand in for named columns."""
        model = self.model
        schema = model.schema
        if not needs_names and isinstance(X, np.ndarray):
            schema = replace(schema, labels=None)
        # Asking whether a small array could be streamed would slow one row by a tenth.
        if type(X) is np.ndarray and X.size <= _FEW_CELLS:
            table = conform_table(schema, X, self.name)
        elif records := as_records(X):
            table = conform_records(schema, records)
        elif one_row := conform_one_row_frame(schema, X):
            table = one_row
        else:
            table = self._open_rows(X, schema)
        backend = choose_backend(self.backend, table.on_device)
        if backend == "cuda":
            backend = _gpu_if_present()
        check_bins(table, model.fingerprint)
        n_threads = 1 if table.shape[0] == 1 else choose_threads(self.n_jobs)
        return Query(model, table, n_threads, backend)

    def take_named_columns(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        """The arguments of `score`, with columns of X in place of their names."""
        names = column_names(y, sample_weight)
        if not names:
            return X, y, sample_weight
        if records := as_records(X):
            cells = {name: [cell for (cell,) in take_cells(records, [name])] for name in names}
            y, sample_weight = columns_by_name(cells, y, sample_weight)
            return X, y, sample_weight
        schema = self.model.schema
        n_threads = choose_threads(self.n_jobs)
        X = without_fit_targets(self._open_files(X, schema, names, n_threads), schema, names)
        table, columns = open_table(
            X,
            None,
            "auto",
            n_threads,
            drop=[],
            target_names=names,
            schema=schema,
            model_name=self.name,
        )
        y, sample_weight = columns_by_name(columns, y, sample_weight)
        return table, as_plain_labels(y), sample_weight

    def _open_rows(self, X: Any, schema: Schema) -> Table:
        X = self._open_files(X, schema, [], _READING_THREADS)
        if stream := open_stream(X, [], [], schema, self.name, _READING_THREADS):
            return StreamedTable(stream, infer_schema(stream, None, "auto", schema))
        X, _ = split_frame(without_fit_targets(X, schema), [], [])
        return conform_table(schema, X, self.name)

    def _open_files(self, X: Any, schema: Schema, known: list[str], n_threads: int) -> Any:
        """Open a saved table, or files as the fit read them. Any other X stays as it is."""
        X = read_if_sparse(open_if_saved(X), schema)
        options = source_of(self.attributes).get("reading")
        if not (options and refers_to_files(X)):
            return X
        from fasttree.data.files import Files, open_files  # Arrow is slow to import.
        from fasttree.data.files.options import reading_of_fit

        if isinstance(X, Files):
            return X
        reading = reading_of_fit(options, schema)
        return open_files(X, reading, schema=schema, known=known, n_threads=n_threads)


def _gpu_if_present() -> str:
    """A model that was fitted on a GPU still predicts where there is none."""
    try:
        current_device()
    except (ImportError, RuntimeError) as error:
        warn(f"Predicting on the CPU; set_params(backend='cpu') to say so. {error}")
        return "cpu"
    return "cuda"
