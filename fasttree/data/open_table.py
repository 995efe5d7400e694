"""The entry to this package: open any X on this machine, whether in memory or in files."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from fasttree.data.conform import conform_table
from fasttree.data.dataframes import open_columns
from fasttree.data.in_memory import table_from_memory
from fasttree.data.inputs import check_shape, is_paths, is_sparse_rows, refers_to_files
from fasttree.data.mapped import is_worth_streaming
from fasttree.data.memory import check_bins_fit
from fasttree.data.parts import PartedTable
from fasttree.data.parts_schema import infer_schema
from fasttree.data.schema import Schema
from fasttree.data.streams import FileFeatures, FileStream, MappedStream, Stream, StreamedTable
from fasttree.data.table import Table
from fasttree.data.target_columns import Vector, VectorBuilder, names_without


def open_table(
    X: Any,
    categorical_features: Any,
    max_bins: int | str,
    n_threads: int,
    *,
    drop: list[str],
    target_names: list[str],
    schema: Schema | None = None,
    model_name: str = "the model",
    row_bytes: int | None = None,
    counted: np.ndarray | None = None,
) -> tuple[Table, dict[str, Vector]]:
    """Open X as a table of features, and take out the columns that are targets or weights.

    Parameters
    ----------
    X : anything that `fit` accepts, except a Dask collection
    categorical_features, max_bins
        As in the estimators. They decide the column types, unless `schema` is given.
    n_threads : int
    drop : list of str
        Columns to leave out.
    target_names : list of str
        Columns to return separately, and not as features.
    schema : Schema, optional
        That of a fitted model. X is then read as that model reads it.
    model_name : str
        Names that model in errors.
    row_bytes : int, optional
        If given, raise MemoryError unless the bins and this many more bytes per row fit in memory.
    counted : ndarray, optional
        As in `Table`, if it is known already and there is no `schema`. Otherwise see `count_only`.

    Returns
    -------
    table : Table
    targets : dict of str to Vector
    """

    def check_size(n_rows: int | None, n_features: int) -> None:
        if n_rows and row_bytes is not None:
            check_shape((n_rows, n_features))
            check_bins_fit((n_rows, n_features), 1, row_bytes)

    X = read_if_sparse(X, schema)
    if stream := open_stream(X, drop, target_names, schema, model_name, n_threads):
        # Check before the first pass if the rows are already counted, and in any case after it.
        check_size(stream.n_rows, stream.untyped_schema.n_features)
        stream.counted = counted
        stream_schema = infer_schema(stream, categorical_features, max_bins, schema)
        streamed = StreamedTable(stream, stream_schema, check_levels=schema is not None)
        check_size(*streamed.shape)
        return streamed, stream.take_targets()
    first_index = X.first_index if is_sparse_rows(X) else None
    X, targets = split_frame(X, drop, target_names)
    if schema:
        table = conform_table(schema, X, model_name)
    else:
        table = table_from_memory(X, categorical_features, max_bins, n_threads, counted)
        if first_index is not None:
            table.schema = replace(table.schema, first_index=first_index)
    if not table.on_device and table.as_sparse_table() is None:  # Binning checks a sparse one.
        check_size(*table.shape)
    return table, targets


def count_only(
    table: Table,
    counted: np.ndarray,
    X: Any,
    target_names: list[str],
    categorical_features: Any,
    max_bins: int | str,
    n_threads: int,
    keep_schema: bool,
) -> Table:
    """Let only the `counted` rows of an opened table decide its schema and its bin edges.

    They are the rows of positive weight, which are known only after `open_table`. No row is
    removed. Levels and units of time are inferred again, unless `keep_schema` is set.
    The other parameters are those that the table was opened with.
    """
    is_stale = bool(table.schema.column_types) and not keep_schema
    table.counted = counted
    if isinstance(table, PartedTable):
        table.parts.counted = counted
        if is_stale:
            table.schema = infer_schema(table.parts, categorical_features, max_bins)
    elif is_stale:
        table, _ = open_table(
            X,
            categorical_features,
            max_bins,
            n_threads,
            drop=[],
            target_names=target_names,
            counted=counted,
        )
    return table


def read_if_sparse(X: Any, schema: Schema | None) -> Any:
    """The rows, if X is the paths of libsvm files, which are not streamed. Otherwise X."""
    if not is_paths(X):
        return X
    from fasttree.data.files.libsvm import open_if_libsvm  # Arrow is slow to import.

    return open_if_libsvm(X, schema)


def open_stream(
    X: Any,
    drop: list[str],
    target_names: list[str],
    schema: Schema | None,
    model_name: str,
    n_threads: int,
) -> Stream | None:
    """X as a `Stream` of parts, or None if it is in memory. Parameters are as in `open_table`."""
    if refers_to_files(X):
        return FileStream(FileFeatures(X, drop, target_names, schema, n_threads))
    if drop or target_names or not is_worth_streaming(X):
        return None
    if schema:
        schema.check_columns(None, X.shape[1], model_name)
    return MappedStream(X)


def split_frame(X: Any, drop: list[str], target_names: list[str]) -> tuple[Any, dict[str, Vector]]:
    """Split an X in memory into its features and the columns of `target_names`, without `drop`."""
    if is_sparse_rows(X):
        return X.matrix, X.take_columns(drop, target_names)
    if not drop and not target_names:
        return X, {}
    if isinstance(X, Table):
        return X, _targets_of_binned(X, drop, target_names)
    taken_out = [*drop, *target_names]
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise ValueError(f"X has no column names, so it has no column {taken_out[0]!r}.")
    features = names_without(frame.columns, taken_out)
    check_shape((len(frame), len(features)))
    targets = {}
    for name in target_names:
        (column,) = open_columns(frame.select(name))
        builder = VectorBuilder(name, len(frame))
        builder.add(column, len(frame))
        targets[name] = builder.finish()
    return frame[:, features].to_native(), targets


def without_fit_targets(X: Any, schema: Schema, keep: Container[str] = ()) -> Any:
    """A frame without the target and weight columns of a model's fit. Any other X as it is."""
    if not schema.target_names:
        return X
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    labels = frame.columns if isinstance(frame, nw.DataFrame) else []
    drop = [name for name in schema.target_names if name in labels and name not in keep]
    return split_frame(X, drop, [])[0] if drop else X


def _targets_of_binned(table: Table, drop: list[str], names: list[str]) -> dict[str, Vector]:
    """A binned table can only hand out the targets that it was made with."""
    targets = getattr(table, "targets", {})
    refused = [*drop, *(name for name in names if name not in targets)]
    if refused:
        raise ValueError(
            f"X is already binned, and its targets are {list(targets)}. Name {refused[0]!r} in the "
            f"{'drop' if drop else 'targets'} of the bin_table call that makes it."
        )
    return {name: targets[name] for name in names}
