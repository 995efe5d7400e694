"""`open_files`: find the files, match their columns by name, and decide how each is read."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from fasttree.data.files.batches import Files
from fasttree.data.files.decide import Fitted, decide_columns
from fasttree.data.files.file_column import no_such_column_error
from fasttree.data.files.file_formats import Source, by_folded_case, open_source
from fasttree.data.files.options import Reading
from fasttree.data.files.paths import find_files
from fasttree.data.schema import Schema
from fasttree.threads import count_threads


def open_files(
    source: Any,
    reading: Reading | None = None,
    *,
    target: str | None = None,
    schema: Schema | None = None,
    known: Sequence[str] = (),
    n_threads: int | None = None,
) -> Files:
    """Open CSV, TSV, Parquet, Arrow or .xlsx files as one table.

    Parameters
    ----------
    source : path or list of paths
        Each is a file, a folder, a glob pattern or a pipe. "-" is standard input.
    reading : Reading, optional
        What the files do not say for themselves.
    target : str, optional
        A column that must exist, in any letter case. Rows that lack a value in it are skipped and
        counted.
    schema : Schema, optional
        That of a fitted model. Only its columns are read, in its order and as its types.
    known : list of str
        Further columns that must exist. Their names, like those of the target and of the schema,
        tell a CSV file's header from titles above it.
    n_threads : int, optional
        The threads that parse. By default, one for each core.

    Returns
    -------
    Files
        The opened files. Rows are read when their batches are asked for.
    """
    reading = reading or Reading()
    required = [target, *known] if target else list(known)
    sources = _open_sources(source, reading, required, schema)
    all_names = dict.fromkeys(name for each in sources for name, _ in each.fields)
    if target and target not in all_names:
        target = by_folded_case(all_names).get(target.strip().casefold(), target)
        required[0] = target
    _check_names(all_names, reading, required, target, schema)
    # Row labels are read only if the user or the model names them.
    row_labels = set().union(*(each.row_labels for each in sources))
    row_labels -= {*reading.text, *reading.numbers, *reading.ordered}
    left_out = {*reading.drop, *row_labels}
    names = [name for name in all_names if name not in left_out]
    by_position = bool(schema and _is_by_position(names, sources, reading, required, schema))
    wanted = _choose_columns(names, required, schema, by_position)

    labels = [target] if target else known
    columns, unchecked = decide_columns(
        wanted, sources, reading, target, labels, count_threads(n_threads)
    )

    unread_labels = [name for name in all_names if name in row_labels and name not in columns]
    if schema and schema.labels:  # Batches have the model's names, however they were matched.
        new_names = dict(zip(wanted, map(str, schema.labels), strict=False))
        columns = {new_names.get(name, name): column for name, column in columns.items()}
    return Files(
        sources=tuple(sources),
        columns=columns,
        left_out=dict.fromkeys(unread_labels, "row labels"),
        reading=reading,
        target=target,
        n_threads=n_threads,
        unchecked=unchecked,
    )


def _open_sources(
    paths: Any, reading: Reading, required: list[str], schema: Schema | None
) -> list[Source]:
    """Open every file that is not blank. Names take the letter case of the model or first file."""
    # Labels that are just positions could as well be a first row.
    labels = (schema and schema.labels) or ()
    has_names = labels != tuple(range(len(labels)))
    header_names = [*required, *map(str, labels if has_names else ())]
    if required and not reading.empty_rows:  # Without a target, such a row is of no use.
        reading = replace(reading, empty_rows="skip")
    files = find_files(paths)
    sources = []
    for file in files:
        if source := open_source(file, reading, header_names):
            sources.append(source)
            if not header_names:  # The first file's names then mark the header of the others.
                header_names = [name for name, _ in source.fields if name]
    if not sources:
        raise ValueError(f"{files[0].label} is empty.")
    names = header_names if has_names else dict(sources[0].fields)
    return [source.with_names(names) for source in sources]


def _check_names(
    all_names: Collection[str],
    reading: Reading,
    required: list[str],
    target: str | None,
    schema: Schema | None,
) -> None:
    """Raise if the arguments name a column that no file has."""
    # With a schema, the model's types count, and not those that `reading` gives.
    retyped = () if schema else (*reading.text, *reading.numbers, *reading.ordered)
    for name in (*required, *reading.drop, *retyped):
        if name not in all_names:
            raise no_such_column_error(name, all_names)
    if target in reading.drop:
        raise ValueError(f"Column {target!r} is the target, so it cannot be dropped.")


def _is_by_position(
    names: list[str],
    sources: Sequence[Source],
    reading: Reading,
    required: list[str],
    schema: Schema,
) -> bool:
    """Whether a model's features are matched by position, since it or the files lack names."""
    if not schema.labels:
        return True
    dialect = sources[0].dialect
    if not (dialect and reading.header is False):
        return False
    labels = set(map(str, schema.labels))
    if labels.isdisjoint(required) and len(set(names).difference(required)) == len(labels):
        return True
    # The model's names are positions in its own files, which hold only in files of that width.
    return not (labels.issubset(names) and reading.n_columns in (None, len(dialect.names)))


def _choose_columns(
    names: list[str], required: list[str], schema: Schema | None, by_position: bool
) -> dict[str, Fitted | None]:
    """The columns to read, in order. Each has its type in the fitted model, or else None."""
    if schema and by_position:
        names = [name for name in names if name not in required]
        if len(names) != schema.n_features:
            raise ValueError(
                f"The model has {schema.n_features} features, but the file has {len(names)} "
                "columns. They are matched by position, since the model or the file has no names "
                "for them. Leave out others with --drop."
            )
    elif schema:
        names = list(map(str, schema.labels or ()))
    wanted = dict.fromkeys([*names, *required])
    if schema:
        for feature, name in enumerate(names):
            wanted[name] = Fitted(schema[feature], schema.cell_formats.get(feature))
    return wanted
