"""Decide how each column of some files is read: by a model, the user, its type or its cells."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from fasttree.data.cell_format import CellFormat
from fasttree.data.column_types import ColumnType, is_without_values
from fasttree.data.files import parse
from fasttree.data.files.cell_errors import raise_together
from fasttree.data.files.file_column import (
    CATEGORIES_TYPE,
    FileColumn,
    fitted_column,
    ordered_column,
)
from fasttree.data.files.file_formats import RawBatch, Source, is_text
from fasttree.data.files.infer import ColumnInference, DecimalHints
from fasttree.data.files.options import Reading
from fasttree.data.files.stored_types import (
    StoredTypes,
    column_as_stored,
    find_stored_types,
    value_type,
)
from fasttree.data.levels import Levels
from fasttree.threads import run_jobs

_MIN_BATCH_ROWS = 1000
_MAX_BATCH_ROWS = 1 << 13
_BATCH_CELLS = 1 << 20

Decision = FileColumn | ColumnInference  # The latter if only the column's cells can tell.


class Fitted(NamedTuple):
    """What a model knows of one column."""

    type: ColumnType
    format: CellFormat | None


def decide_columns(
    wanted: Mapping[str, Fitted | None],
    sources: Sequence[Source],
    reading: Reading,
    target: str | None,
    labels: Collection[str],
    n_threads: int,
) -> tuple[dict[str, FileColumn], tuple[str, ...]]:
    """How to read the `wanted` columns, and which of them are `Files.unchecked`.

    Rows that lack the `target` do not count. `labels` are the columns that may hold classes.
    """
    stored_types = find_stored_types(list(wanted), sources)
    decisions: dict[str, Decision] = {}
    errors = []
    for name, fitted in wanted.items():
        types = stored_types[name]
        try:
            if fitted:
                decisions[name] = _decide_fitted(name, types, sources, reading, fitted)
            else:
                decisions[name] = _decide_new(name, types, sources, reading, name in labels)
        except ValueError as error:
            errors.append(error)
    inferences = [each for each in decisions.values() if isinstance(each, ColumnInference)]
    hints = _show_rows(sources, inferences, reading, decisions.get(target or ""), n_threads)
    columns = _results(decisions, hints, errors)
    unchecked = (each.name for each in inferences if each.only_words and not each.candidates)
    return columns, tuple(unchecked)


def check_categories(
    sources: Sequence[Source], names: Sequence[str], reading: Reading, target: FileColumn | None
) -> None:
    """Read all of some columns that began with words, and raise if they are mostly numbers."""
    columns = {name: ColumnInference(name, reading) for name in names}
    for column in columns.values():
        column.only_words = False
    _results(columns, _show_rows(sources, list(columns.values()), reading, target, 1), [])


def _is_untyped(types: StoredTypes, reading: Reading) -> bool:
    """Whether a column is read like the cells of a CSV file, and not like a frame's column."""
    return None in types or (reading.parse_strings and any(map(is_text, types)))


def _has_text(types: StoredTypes) -> bool:
    return any(dtype is None or is_text(value_type(dtype)) for dtype in types)


def _decide_new(
    name: str, types: StoredTypes, sources: Sequence[Source], reading: Reading, is_label: bool
) -> Decision:
    is_untyped = _is_untyped(types, reading)
    missing = ("", *reading.missing) if is_untyped else tuple(reading.missing)
    if name in reading.ordered:
        return ordered_column(name, reading.ordered[name], pa.string(), missing, tidy=is_untyped)
    if name in reading.text:
        return FileColumn(name, "categories", CATEGORIES_TYPE, missing=missing, tidy=is_untyped)
    if name in reading.numbers and _has_text(types):
        return ColumnInference(name, reading, "numbers")
    if is_untyped:
        return ColumnInference(name, reading, is_label=is_label)
    return column_as_stored(name, types, sources, missing)


def _decide_fitted(
    name: str,
    types: StoredTypes,
    sources: Sequence[Source],
    reading: Reading,
    fitted: Fitted,
) -> Decision:
    """Read a column as the fit did, unless the user says that it is now written otherwise."""
    column_type, cell_format = fitted
    if is_without_values(column_type):
        return FileColumn(name, "empty", pa.null())
    markers = tuple(
        dict.fromkeys([*(cell_format.missing if cell_format else ()), *reading.missing])
    )
    if isinstance(column_type, Levels) and "text" in column_type.value_kinds:
        return _fitted_text_column(name, fitted, markers, reading, _is_untyped(types, reading))
    kind = min(column_type.value_kinds) if isinstance(column_type, Levels) else column_type.kind
    if not (_has_text(types) and kind in parse.PARSED_TYPES):
        return column_as_stored(name, types, sources, markers)
    unit = None
    if cell_format and cell_format.trimmed:
        unit = cell_format.unit
        spelling = cell_format.spelling
        if cell_format.kind == "numbers":
            spelling = reading.decimal or spelling
            is_settled = bool(spelling)
        elif kind == "dates":
            is_settled = reading.date_format in (None, spelling)
        else:
            is_settled = cell_format.kind != parse.BOOLEANS  # They may come as 1 and 0 now.
        if is_settled:
            cell_format = replace(cell_format, spelling=spelling, missing=markers)
            return fitted_column(name, cell_format)
    # The fit does not tell how such text is written, so the files must.
    if markers != reading.missing:
        reading = replace(reading, missing=markers)
    return ColumnInference(name, reading, kind, for_model=True, unit=unit)


def _fitted_text_column(
    name: str, fitted: Fitted, missing: tuple[str, ...], reading: Reading, is_untyped: bool
) -> FileColumn:
    """A column that held text during fit. None of the model's levels is taken for missing."""
    assert isinstance(fitted.type, Levels)
    levels = tuple(level for level in fitted.type.names if isinstance(level, str))
    was_trimmed = bool(fitted.format and fitted.format.trimmed)
    if is_untyped and not was_trimmed:
        na_may_be_a_rare_level = fitted.type.pooled and name in reading.text
        missing += ("",) if na_may_be_a_rare_level else ("", *parse.MISSING_TEXTS)
    # A model without a record may come from a fit that trimmed the same text.
    trimmed = was_trimmed or is_untyped or reading.parse_strings
    missing = tuple(text for text in missing if text not in levels)
    cell_format = CellFormat("categories", missing=missing, trimmed=trimmed)
    return fitted_column(name, cell_format, levels=levels)


def _add(column: ColumnInference, batch: RawBatch) -> None:
    column.add(batch.column(column.name), batch.cite)


def _show_rows(
    sources: Sequence[Source],
    columns: list[ColumnInference],
    reading: Reading,
    target: Decision | None,
    n_threads: int,
) -> DecimalHints:
    """Show each column as many rows as it needs. Rows that lack the `target` do not count."""
    expects_commas = any(source.dialect and source.dialect.separator == ";" for source in sources)
    hints = DecimalHints.of((), reading.decimal, expects_commas)
    if not columns:
        return hints
    n_rows = max(_MIN_BATCH_ROWS, min(_MAX_BATCH_ROWS, _BATCH_CELLS // len(columns)))
    undecided = columns

    def read_batches(start: int, stop: int | None, n_parsers: int) -> Iterator[RawBatch]:
        """A generator, so it reads the columns that are undecided when it is first advanced."""
        names = [column.name for column in undecided] + ([target.name] if target else [])
        batches = (
            batch for source in sources for batch in source.batches(names, n_rows, n_parsers)
        )
        yield from itertools.islice(batches, start, stop)

    # The first batch decides most columns, so the later ones are read without those.
    for batch in itertools.chain(read_batches(0, 1, 1), read_batches(1, None, n_threads)):
        if isinstance(target, ColumnInference) and target in undecided:
            _add(target, batch)  # First, since its cells tell which of them are missing.
        if target:
            cells = parse.clean_text(batch.column(target.name), target.missing)
            batch = batch.without(cells.is_null())
        n_workers = n_threads if len(batch.table) >= _MIN_BATCH_ROWS else 1
        others = [column for column in undecided if column is not target]
        run_jobs(partial(_add, batch=batch), others, n_workers)
        hints = DecimalHints.of(columns, reading.decimal, expects_commas)
        undecided = [column for column in undecided if column.needs_more_rows(hints)]
        if not undecided:
            break
    return hints


def _results(
    decisions: Mapping[str, Decision], hints: DecimalHints, errors: list[ValueError]
) -> dict[str, FileColumn]:
    """Raises for `errors` and for all columns that are in doubt, together."""
    columns = {}
    for name, decision in decisions.items():
        try:
            columns[name] = decision if isinstance(decision, FileColumn) else decision.result(hints)
        except ValueError as error:
            errors.append(error)
    raise_together(errors)
    return columns
