"""Match the columns of files by name, and settle how each is read."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from fasttree.data.columns import UNTYPED, ColumnType
from fasttree.data.files import spellings
from fasttree.data.files.delimited import no_header
from fasttree.data.files.paths import find_files
from fasttree.data.files.reading import FileColumn, Reading, no_such_column
from fasttree.data.files.sources import Source, is_text, open_source
from fasttree.data.files.stream import Files
from fasttree.data.files.survey import CATEGORIES, Survey, settle
from fasttree.data.files.totals import refuse_total
from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.data.summaries import merge_orders
from fasttree.threads import count_threads

_ROW_LABELS = ("", "__index_level_0__")  # What R and pandas call the row labels that they save.
_KINDS = {
    "numbers": (pa.types.is_integer, pa.types.is_floating),
    "booleans": (pa.types.is_boolean,),
    "categories": (is_text, pa.types.is_binary, pa.types.is_large_binary),
    "dates": (pa.types.is_date, pa.types.is_timestamp),
    "times of day": (pa.types.is_time,),
    "durations": (pa.types.is_duration,),
    "empty": (pa.types.is_null,),
}
_ROWS_AT_ONCE = 1 << 20


def _value_type(dtype: Any) -> Any:
    if pa.types.is_dictionary(dtype):
        return _value_type(dtype.value_type)
    if pa.types.is_decimal(dtype):
        return pa.float64()
    return pa.string() if is_text(dtype) else pa.float32() if dtype == pa.float16() else dtype


def _common_type(name: str, types: dict[Any, str]) -> Any:
    """`types` gives a file that has each."""
    plain = list(dict.fromkeys(map(_value_type, types)))
    if pa.date32() in plain and any(map(pa.types.is_timestamp, plain)):
        plain.remove(pa.date32())
    if any(map(pa.types.is_floating, plain)):  # float32 does not hold every int32.
        plain = [pa.float64() if pa.types.is_integer(dtype) else dtype for dtype in plain]
    try:
        schemas = [pa.schema({name: dtype}) for dtype in plain]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        found = " and ".join(f"{dtype} in {label}" for dtype, label in list(types.items())[:3])
        raise ValueError(
            f"Column {name!r} has the types {found}. Name it with --numbers, --text or --drop."
        ) from None


def _stored_order(name: str, sources: Sequence[Source]) -> tuple[Any, ...]:
    """The one order of levels that agrees with every ordered dictionary in the files."""
    batches = (own for source in sources for own in source.batches([name], _ROWS_AT_ONCE))
    chunks = (chunk for stored in batches for chunk in stored.table[name].chunks)
    orders = dict.fromkeys(
        tuple(chunk.dictionary.drop_null().to_pylist())
        for chunk in chunks
        if getattr(chunk.type, "ordered", False)
    )
    levels, doubt = merge_orders(orders)
    if not doubt:
        return tuple(levels)
    raise ValueError(
        f"The files do not agree on one order for the levels of column {name!r}. Give it with "
        "--ordered, or name the column with --text."
    )


def _ordered(name: str, levels: Sequence[Any], dtype: Any, **rest: Any) -> FileColumn:
    dtype = pa.dictionary(pa.int32(), dtype, ordered=True)
    return FileColumn(name, "ordered categories", dtype, levels=tuple(levels), **rest)


def _as_stored(
    name: str, types: dict[Any, str], sources: Sequence[Source], missing: tuple[str, ...]
) -> FileColumn:
    dtype = _common_type(name, types)
    kind = next((kind for kind, tests in _KINDS.items() if any(t(dtype) for t in tests)), None)
    if kind is None:
        raise ValueError(
            f"Column {name!r} holds values of type {dtype}, which a tree cannot split. Leave it "
            "out with --drop."
        )
    if any(getattr(own, "ordered", False) for own in types):
        levels = [level for level in _stored_order(name, sources) if level not in missing]
        return _ordered(name, levels, dtype, missing=missing)
    if kind == "categories" or (kind != "empty" and any(map(pa.types.is_dictionary, types))):
        kind = "categories"
        dtype = pa.dictionary(pa.int32(), dtype)
    return FileColumn(name, kind, dtype, missing=missing)


def _plan(
    name: str,
    types: dict[Any, str],
    sources: Sequence[Source],
    reading: Reading,
    column_type: ColumnType | None,
) -> FileColumn | Survey:
    """How to read a column, or the survey that will tell. `column_type` is a fitted model's."""
    is_written = None in types or (reading.parse_strings and any(map(is_text, types)))
    given = tuple(reading.missing)
    has_text = is_written or any(is_text(_value_type(dtype)) for dtype in types)
    missing = ("", *given) if is_written else given
    if column_type in (UNTYPED, Levels(())):
        return FileColumn(name, "empty", pa.null())
    if isinstance(column_type, Levels) and "text" in column_type.value_kinds:
        levels = tuple(level for level in column_type.names if isinstance(level, str))
        usual = missing
        if is_written and not (column_type.pooled and name in reading.text):  # "NA" may be rare.
            usual += spellings.MISSING
        missing = tuple(text for text in usual if text not in levels)
        tidy = is_written or reading.parse_strings  # The fit may have trimmed the same text.
        return FileColumn(name, "categories", CATEGORIES, None, missing, levels, tidy)
    if column_type is not None:
        kind = min(column_type.value_kinds) if isinstance(column_type, Levels) else column_type.kind
        if has_text and kind in spellings.TYPES:
            return Survey(name, reading, kind)
    elif name in reading.ordered:
        return _ordered(name, reading.ordered[name], pa.string(), missing=missing, tidy=is_written)
    elif name in reading.text:
        return FileColumn(name, "categories", CATEGORIES, missing=missing, tidy=is_written)
    elif name in reading.numbers and has_text:
        return Survey(name, reading, "numbers")
    elif is_written:
        return Survey(name, reading)
    return _as_stored(name, types, sources, given)


def _check_header(source: Source) -> None:
    """Where columns go by position, nothing else would show that the first row was lost."""
    names = [name for name, _ in source.fields if name not in ("", *spellings.MISSING)]
    if source.layout and all(re.fullmatch(r"[-+]?\d+", name) for name in names):
        first = int(names[0]) if len(names) > 1 else 0
        if list(map(int, names)) != list(range(first, first + len(names))):
            raise no_header(source.file.label)


def _fitted_meanings(schema: Schema, names: list[str]) -> dict[str, ColumnType | None]:
    if schema.labels:
        names = list(map(str, schema.labels))
    elif len(names) != schema.n_features:
        raise ValueError(
            f"The model was fitted on {schema.n_features} columns without names, so they are "
            f"matched by position, but the file has {len(names)}. Leave out others with --drop."
        )
    return {name: schema[feature] for feature, name in enumerate(names)}


def _stored_types(names: Sequence[str], sources: Sequence[Source]) -> dict[str, dict[Any, str]]:
    """For each column, its types, each with a file that has it."""
    types: dict[str, dict[Any, str]] = {name: {} for name in names}
    for source in sources:
        own = dict(source.fields)
        counts = Counter(name for name, _ in source.fields)
        for name in names:
            if name not in own:
                raise no_such_column(name, own, source.file.label)
            if counts[name] > 1:
                raise ValueError(
                    f"{counts[name]} columns are called {name!r} in {source.file.label}. Rename "
                    "or --drop them."
                )
            types[name].setdefault(own[name], source.file.label)
    return types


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

    source     a file, folder, glob pattern or pipe ("-" is standard input), or a list of them
    reading    what the files do not say for themselves
    target     a column that must exist; rows that lack a value in it are skipped and counted
    schema     a fitted model's: only its columns are read, in its order and as its types
    known      columns that must exist. Like the target's and the schema's, their names tell a CSV
               file's header from titles above it.
    n_threads  for parsing; by default, all cores
    """
    reading = reading or Reading()
    named = [*filter(None, [target]), *known]
    clues = [*named, *(schema.names if schema and schema.names is not None else ())]
    found = find_files(source)
    sources = list[Source]()
    for file in found:
        if opened := open_source(file, reading.encoding, clues):
            sources.append(opened)
            clues = clues or [name for name, _ in opened.fields if name]
    if not sources:
        raise ValueError(f"{found[0].label} is empty.")

    stored = dict.fromkeys(name for own in sources for name, _ in own.fields)
    overridden = () if schema else (*reading.text, *reading.numbers, *reading.ordered)
    for name in (*named, *reading.drop, *overridden):
        if name not in stored:
            raise no_such_column(name, stored)
    if target in reading.drop:
        raise ValueError(f"Column {target!r} is the target, so it cannot be dropped.")
    names = [name for name in stored if name not in (*reading.drop, *_ROW_LABELS)]
    for own in sources if schema and not schema.labels else ():
        _check_header(own)
    column_types = _fitted_meanings(schema, names) if schema else dict.fromkeys(names)
    column_types.update({name: None for name in named if name not in column_types})

    types = _stored_types(list(column_types), sources)
    plans = {
        name: _plan(name, types[name], sources, reading, column_types[name])
        for name in column_types
    }
    surveys = [plan for plan in plans.values() if isinstance(plan, Survey)]
    settled = settle(sources, surveys, reading, target, count_threads(n_threads))
    columns = {n: settled[n] if isinstance(own, Survey) else own for n, own in plans.items()}
    left_out = {name: "row labels" for name in stored if name in _ROW_LABELS and name not in plans}
    unchecked = tuple(own.name for own in surveys if own.is_words and not own.fitting)
    files = Files(tuple(sources), columns, left_out, reading, target, n_threads, unchecked)
    for own in () if schema else sources:
        refuse_total(files, own)
    return files
