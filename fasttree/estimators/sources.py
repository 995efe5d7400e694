"""Open the X of a fit or a prediction, wherever its rows lie."""

from typing import Any

import numpy as np

from fasttree.binning.binned_table import open_if_saved
from fasttree.data.inputs import names_files
from fasttree.data.opening import open_stream, open_table
from fasttree.data.parts import survey
from fasttree.data.schema import Schema
from fasttree.data.streams import StreamedTable
from fasttree.data.table import Table
from fasttree.data.target_columns import Labels, Vector
from fasttree.grow.memory import FIT_ROW_BYTES
from fasttree.validation import choose_threads

_FEW_CELLS = 1 << 16


def column_names(*arguments: Any) -> list[str]:
    """Those of y and the weights that name a column. A list holds labels, never names."""
    return list(dict.fromkeys(own for own in arguments if isinstance(own, str)))


def by_name(vectors: dict[str, Vector], *arguments: Any) -> list[Any]:
    """The arguments, with each name replaced by its column."""
    return [vectors[own] if isinstance(own, str) else own for own in arguments]


def for_metrics(y: Any) -> Any:
    """A named column as scikit-learn takes it: it refuses numbers that are objects."""
    is_coded = isinstance(y, Labels) and y.codes.min() >= 0
    return np.array(y.values.tolist())[y.codes] if is_coded else y


def open_training(
    estimator: Any, X: Any, y: Any, sample_weight: Any, schema: Schema | None, n_threads: int
) -> tuple[Table, Any, Any]:
    """The table, y and the weights. With a `schema`, X is read as the earlier trees read it."""
    table, vectors = open_table(
        open_if_saved(X),
        estimator.categorical_features,
        estimator.max_bins,
        n_threads,
        drop=[],
        aside=column_names(y, sample_weight),
        schema=schema,
        owner=type(estimator).__name__,
        row_bytes=None if estimator.backend == "cuda" else FIT_ROW_BYTES,
    )
    y, sample_weight = by_name(vectors, y, sample_weight)
    return table, y, sample_weight


def _open_as_in_fit(
    estimator: Any, X: Any, schema: Schema, known: list[str], n_threads: int
) -> Any:
    """Files are read with the options of the `fasttree fit` that made the model, if one did."""
    X = open_if_saved(X)
    options = getattr(estimator, "source_", {}).get("reading")
    if not (options and names_files(X)):
        return X
    from fasttree.data.files import Files, Reading, open_files  # Arrow is slow to import.

    if isinstance(X, Files):
        return X
    return open_files(X, Reading(**options), schema=schema, known=known, n_threads=n_threads)


def open_scoring(estimator: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """The arguments of `score`, with columns in place of their names."""
    if not (names := column_names(y, sample_weight)):
        return X, y, sample_weight
    schema = estimator._fitted_model().schema
    owner = type(estimator).__name__
    n_threads = choose_threads(estimator.n_jobs)
    X = _open_as_in_fit(estimator, X, schema, names, n_threads)
    table, vectors = open_table(
        X, None, "auto", n_threads, drop=[], aside=names, schema=schema, owner=owner
    )
    y, sample_weight = by_name(vectors, y, sample_weight)
    return table, for_metrics(y), sample_weight


def open_rows(estimator: Any, X: Any, schema: Schema) -> Table:
    """The rows to predict."""
    owner = type(estimator).__name__
    if type(X) is not np.ndarray or X.size > _FEW_CELLS:  # Asking would slow one row by a tenth.
        X = _open_as_in_fit(estimator, X, schema, [], 2)
        if stream := open_stream(X, [], [], schema, owner, 2):  # One thread reads ahead.
            return StreamedTable(stream, survey(stream, None, "auto", schema))
    return schema.conform(X, owner)
