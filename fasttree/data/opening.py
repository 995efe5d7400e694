"""Open any X on this machine, with some of its columns dropped or set aside by name."""

from typing import Any

import narwhals as nw

from fasttree.data.dataframes import open_columns
from fasttree.data.inputs import check_shape, names_files
from fasttree.data.mapped import is_worth_streaming
from fasttree.data.memory import check_room
from fasttree.data.parts import survey
from fasttree.data.schema import Schema
from fasttree.data.streams import FileColumns, FileStream, MappedStream, Stream, StreamedTable
from fasttree.data.table import Table, as_table
from fasttree.data.target_columns import Gatherer, Vector, other_names


def split_frame(X: Any, drop: list[str], aside: list[str]) -> tuple[Any, dict[str, Vector]]:
    """X without the named columns, and those of `aside`."""
    if not drop and not aside:
        return X, {}
    if isinstance(X, Table):
        targets = getattr(X, "targets", {})
        for name in [*drop, *(name for name in aside if name not in targets)]:
            raise ValueError(
                f"X is already binned, and its targets are {list(targets)}. Name {name!r} in the "
                f"{'drop' if drop else 'targets'} of the bin_table call that makes it."
            )
        return X, {name: targets[name] for name in aside}
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise ValueError(f"X has no column names, so it has no column {[*drop, *aside][0]!r}.")
    features = other_names(frame.columns, [*drop, *aside])
    vectors = {}
    check_shape((len(frame), len(features)))
    for name in aside:
        gatherer = Gatherer(name, len(frame))
        gatherer.add(open_columns(frame.select(name))[0], len(frame))
        vectors[name] = gatherer.finish()
    return frame[:, features].to_native(), vectors


def open_stream(
    X: Any, drop: list[str], aside: list[str], schema: Schema | None, owner: str, n_threads: int
) -> Stream | None:
    """None if X is in memory. With a `schema`, it must have the columns of the model `owner`."""
    if names_files(X):
        return FileStream(FileColumns(X, drop, aside, schema, n_threads))
    if drop or aside or not is_worth_streaming(X):
        return None
    if schema:
        schema.check_columns(None, X.shape[1], owner)
    return MappedStream(X)


def open_table(
    X: Any,
    categorical_features: Any,
    max_bins: int | str,
    n_threads: int,
    *,
    drop: list[str],
    aside: list[str],
    schema: Schema | None = None,
    owner: str = "the model",
    row_bytes: int | None = None,
) -> tuple[Table, dict[str, Vector]]:
    """The features and the columns of `aside`. With a `schema`, X is read as its model reads it.

    Unless `row_bytes` is None, the bins and so many more bytes a row must fit in memory.
    """

    def check(n_rows: int | None, n_features: int) -> None:
        if n_rows and row_bytes is not None:
            check_shape((n_rows, n_features))
            check_room((n_rows, n_features), 1, row_bytes)

    if stream := open_stream(X, drop, aside, schema, owner, n_threads):
        check(stream.n_rows, stream.layout.n_features)
        streamed = StreamedTable(stream, survey(stream, categorical_features, max_bins, schema))
        check(*streamed.shape)
        return streamed, stream.gather()
    X, vectors = split_frame(X, drop, aside)
    table = (
        schema.conform(X, owner)
        if schema
        else as_table(X, categorical_features, max_bins, n_threads)
    )
    if not table.on_device:
        check(*table.shape)
    return table, vectors
