"""`open_files`: find the files, match their columns by name, and decide how each is read."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from fasttree.data.files.batches import Files
from fasttree.data.files.csv_dialect import no_header_error
from fasttree.data.files.decide import Fitted, decide_columns
from fasttree.data.files.file_column import (
    no_such_column_error,
)
from fasttree.data.files.file_formats import Source, open_source
from fasttree.data.files.options import Reading
from fasttree.data.files.parse import MISSING_TEXTS
from fasttree.data.files.paths import find_files
from fasttree.data.files.totals import refuse_total
from fasttree.data.schema import Schema
from fasttree.threads import count_threads

_ROW_LABELS = ("", "__index_level_0__")  # What R and pandas call the row labels that they save.


def open_files(
    source: Any,
    reading: Reading | None = None,
    *,
    target: str | None = None,
    schema: Schema | None = None,
    known: Sequence[str] = (),
    n_threads: int | None = None,
) -> Files:
    """Open CSV, TSV, Parquet or Arrow files as one table.

    Parameters
    ----------
    source : path or list of paths
        Each is a file, a folder, a glob pattern or a pipe. "-" is standard input.
    reading : Reading, optional
        What the files do not say for themselves.
    target : str, optional
        A column that must exist. Rows that lack a value in it are skipped and counted.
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
    _check_names(all_names, reading, required, target, schema)
    wanted = _choose_columns(all_names, sources, reading, required, schema)

    labels = [target] if target else known
    columns, unchecked = decide_columns(
        wanted, sources, reading, target, labels, count_threads(n_threads)
    )

    row_labels = [name for name in all_names if name in _ROW_LABELS and name not in columns]
    files = Files(
        sources=tuple(sources),
        columns=columns,
        left_out=dict.fromkeys(row_labels, "row labels"),
        reading=reading,
        target=target,
        n_threads=n_threads,
        unchecked=unchecked,
    )
    if not schema:
        for each in sources:
            refuse_total(files, each)
    return files


def _open_sources(
    paths: Any, reading: Reading, required: list[str], schema: Schema | None
) -> list[Source]:
    """Open every file that is not blank."""
    header_names = list(required)
    if schema and schema.names is not None:
        header_names.extend(schema.names)
    files = find_files(paths)
    sources = []
    for file in files:
        if source := open_source(file, reading.encoding, header_names):
            sources.append(source)
            if not header_names:  # The first file's names then mark the header of the others.
                header_names = [name for name, _ in source.fields if name]
    if not sources:
        raise ValueError(f"{files[0].label} is empty.")
    return sources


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


def _choose_columns(
    all_names: Collection[str],
    sources: Sequence[Source],
    reading: Reading,
    required: list[str],
    schema: Schema | None,
) -> dict[str, Fitted | None]:
    """The columns to read, in order. Each has its type in the fitted model, or else None."""
    names = [name for name in all_names if name not in (*reading.drop, *_ROW_LABELS)]
    if schema and schema.labels:
        names = list(map(str, schema.labels))
    elif schema:
        for source in sources:
            _check_has_header(source)
        if len(names) != schema.n_features:
            raise ValueError(
                f"The model was fitted on {schema.n_features} columns without names, so they are "
                f"matched by position, but the file has {len(names)}. Leave out others with --drop."
            )
    wanted = {
        name: Fitted.of(schema, feature) if schema else None for feature, name in enumerate(names)
    }
    for name in required:
        wanted.setdefault(name, None)
    return wanted


def _check_has_header(source: Source) -> None:
    """Raise if a CSV header is all integers, unless they count up like column numbers.

    Where columns are matched by position, nothing else would show that the first row was lost.
    """
    names = [name for name, _ in source.fields if name not in ("", *MISSING_TEXTS)]
    if source.dialect and all(re.fullmatch(r"[-+]?\d+", name) for name in names):
        first = int(names[0]) if len(names) > 1 else 0
        if list(map(int, names)) != list(range(first, first + len(names))):
            raise no_header_error(source.file.label)
