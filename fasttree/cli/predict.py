"""`fasttree predict`: stream rows through a saved model.

It builds no estimator, since importing scikit-learn takes as long as millions of rows do.
"""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fasttree.cli.anomaly_columns import AnomalyColumns
from fasttree.cli.outputs import check_output, table_writer
from fasttree.cli.printing import status
from fasttree.cli.process import do_without_pandas
from fasttree.cli.sparse_rows import refuse_table_options
from fasttree.data.conform import conform_table
from fasttree.data.files import Reading, open_files
from fasttree.data.files.libsvm import SparseRows, open_if_libsvm
from fasttree.data.files.options import reading_of_fit
from fasttree.data.files.paths import find_files
from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.data.times import TIME_KINDS
from fasttree.device import choose_backend
from fasttree.model.kinds import UNSUPERVISED_KINDS
from fasttree.model.model import Model
from fasttree.prediction import Query
from fasttree.storage.model_file import read_model, source_of
from fasttree.threads import count_threads

_BATCH_CELLS = (1 << 22, 1 << 24)
_CELLS_PER_NODE = 8  # A large forest is prepared for each batch, which must repay that.
_BATCH_ROWS = (64, 1 << 19)
_STORED_KINDS = [{kind} for kind in ("text", "numbers", "bytes", *TIME_KINDS)]


def _as_arrow(classes: np.ndarray) -> Any:
    try:
        return pa.array(classes.tolist() if classes.dtype.kind in "OTU" else classes)
    except (pa.ArrowException, OverflowError):  # Labels of a type that Arrow lacks.
        return pa.array(list(map(str, classes)))


class _ResultColumns:
    """Turns a batch into the arrays of `fields`: each output's prediction, then the shares."""

    def __init__(self, model: Model, proba: bool, n_threads: int, backend: str) -> None:
        if proba and not model.classes:
            raise ValueError("--proba needs a model of classes, but this one predicts numbers.")
        self._model = model
        self._proba = proba
        self._n_threads = n_threads
        self._backend = backend
        self._labels = list(map(_as_arrow, model.classes))
        types = [pa.dictionary(pa.int32(), labels.type) for labels in self._labels]
        self.fields = list(zip_longest(model.result_names(proba), types, fillvalue=pa.float64()))
        self._quantiles: Any = None

    def add_quantiles(self, settings: Mapping[str, Any], asked: list[float] | None) -> None:
        from fasttree.cli.quantiles import QuantileColumns  # SciPy is slow to import.

        self._quantiles = QuantileColumns(self._model, settings, asked, self._n_threads)
        self.fields = [(name, pa.float64()) for name in self._quantiles.names]

    def __call__(self, batch: Any) -> list[Any]:
        model = self._model
        table = conform_table(model.schema, batch, "the model")
        query = Query(model, table, self._n_threads, self._backend)
        if self._quantiles:
            return list(map(pa.array, self._quantiles(query).T))
        by_output = (table.shape[0], -1)
        if not self._labels:
            return list(map(pa.array, query.values().reshape(by_output).T))
        if self._proba:
            shares = query.values()
            slices = model.output_spec.class_slices()
            winners = [shares[:, classes].argmax(axis=1) for classes in slices]
        else:
            shares = np.empty((0, 0))
            winners = list(query.class_numbers().reshape(by_output).T)
        labels = (
            pa.DictionaryArray.from_arrays(numbers.astype(np.int32), names, safe=False)
            for numbers, names in zip(winners, self._labels, strict=True)
        )
        return [*labels, *map(pa.array, shares.T)]


def _as_written(schema: Schema) -> Schema:
    """Levels of a type that files lack, such as intervals, or of several, match by their text."""
    column_types = dict(schema.column_types)
    for feature, levels in column_types.items():
        if isinstance(levels, Levels) and levels.value_kinds not in (set(), *_STORED_KINDS):
            texts = tuple(map(str, levels.names))
            if len(set(texts)) < len(texts):
                label = schema.label(feature)
                raise ValueError(f"Column {label!r} has categories that a file cannot tell apart.")
            column_types[feature] = replace(levels, names=texts, rare_kinds=frozenset({"text"}))
    return replace(schema, column_types=column_types)


def _as_in_fit(reading: Reading, former: Reading) -> Reading:
    """What `fasttree fit` was told about cells still holds, unless the user says otherwise."""
    return replace(
        reading,
        text=former.text,
        missing=[*former.missing, *reading.missing],
        decimal=reading.decimal or former.decimal,
        date_format=reading.date_format or former.date_format,
        parse_strings=former.parse_strings,
        header=former.header if reading.header is None else reading.header,
        n_columns=former.n_columns,
    )


def _sparse_batches(rows: SparseRows, keep: list[str], n_rows: int) -> Iterator[tuple[Any, Any]]:
    """As `Files.batches_keeping`, but each batch is a sparse matrix."""
    kept = pa.table(rows.take_columns([], keep))
    for start in range(0, len(rows.labels), n_rows):
        yield rows.matrix[start : start + n_rows], kept.slice(start, n_rows)


def run_predict(
    reading: Reading,
    model: Path,
    data: tuple[str, ...],
    output: Path | None,
    form: str | None,
    proba: bool,
    quantiles: list[float] | None,
    keep: tuple[str, ...],
    n_jobs: int | None,
    backend: str | None,
) -> None:
    saved = read_model(model)
    fitted = saved.model
    source = source_of(saved.attributes)
    former = reading_of_fit(source.get("reading", {}), fitted.schema)
    do_without_pandas()  # Only now: reading a model whose levels have pandas' types imports it.
    if "unfinished" in source:
        warnings.warn(f"{model} is the checkpoint of an unfinished forest.", stacklevel=1)
    kept = list(dict.fromkeys(keep))
    inputs = find_files(data)
    rows = open_if_libsvm(inputs, fitted.schema)
    if isinstance(rows, SparseRows):
        refuse_table_options(reading)
        kept_schema = pa.table(rows.take_columns([], kept)).schema
        n_total: int | None = len(rows.labels)
        cells_per_row = rows.matrix.nnz // len(rows.labels)
        batches: Any = partial(_sparse_batches, rows, kept)
    else:
        columns = _as_written(fitted.schema)
        files = open_files(inputs, _as_in_fit(reading, former), schema=columns, n_threads=n_jobs)
        # The columns are matched now, also for a model without names or with numbers for them.
        fitted = fitted._replace(schema=replace(columns, labels=tuple(files.names)))
        kept_schema = files.stored_schema(kept)
        n_total = files.n_rows
        cells_per_row = len(files.names)
        batches = partial(files.batches_keeping, kept)
    backend = choose_backend(backend or "auto", False)
    results: Any = _ResultColumns(fitted, proba, count_threads(n_jobs), backend)
    if quantiles or saved.kind.keeps_targets:
        results.add_quantiles(saved.settings, quantiles)
    if saved.kind.name in UNSUPERVISED_KINDS:
        results = AnomalyColumns(saved, results)
    schema = pa.schema([*kept_schema, *results.fields])
    name, count = Counter(schema.names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"The output would have two columns called {name!r}.")
    output = None if output == Path("-") else output
    if output:
        check_output(output, [model, *(file.path for file in inputs)])
    n_cells = np.clip(_CELLS_PER_NODE * len(fitted.trees.nodes), *_BATCH_CELLS)
    n_rows = int(np.clip(n_cells // (cells_per_row + len(schema)), *_BATCH_ROWS))
    n_done = 0
    with (
        table_writer(output, form, schema) as write,
        status("Predicting rows", n_total, is_wanted=output is not None) as on_rows,
    ):
        for batch, copied in batches(n_rows=n_rows):
            write([*(column.combine_chunks() for column in copied.columns), *results(batch)])
            on_rows(n_done := n_done + batch.shape[0])
