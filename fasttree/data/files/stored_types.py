"""Decide how to read a column that Parquet or Arrow files store with a type."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from fasttree.data.column_summary import merge_orders
from fasttree.data.files.file_column import FileColumn, no_such_column_error, ordered_column
from fasttree.data.files.file_formats import Source, is_text
from fasttree.data.times import join_zones

# Each type that the files give one column, with the label of a file that has it. The type None
# stands for untyped text, as in a CSV file.
StoredTypes = dict[pa.DataType | None, str]

_KIND_TESTS = {
    "numbers": (pa.types.is_integer, pa.types.is_floating),
    "booleans": (pa.types.is_boolean,),
    "categories": (is_text, pa.types.is_binary),
    "dates": (pa.types.is_date, pa.types.is_timestamp),
    "times of day": (pa.types.is_time,),
    "durations": (pa.types.is_duration,),
    "empty": (pa.types.is_null,),
}
_BATCH_ROWS = 1 << 20


def find_stored_types(names: Sequence[str], sources: Sequence[Source]) -> dict[str, StoredTypes]:
    """The types of each column. Raises unless every file has each name exactly once."""
    types: dict[str, StoredTypes] = {name: {} for name in names}
    for source in sources:
        file_types = dict(source.fields)
        counts = Counter(name for name, _ in source.fields)
        for name in names:
            if name not in file_types:
                raise no_such_column_error(name, file_types, source.file.label)
            if counts[name] > 1:
                raise ValueError(
                    f"{counts[name]} columns are called {name!r} in {source.file.label}. Rename "
                    "or --drop them."
                )
            types[name].setdefault(file_types[name], source.file.label)
    return types


def column_as_stored(
    name: str, types: StoredTypes, sources: Sequence[Source], missing: tuple[str, ...]
) -> FileColumn:
    """Read a column in one type that holds its values in all the files."""
    dtype = _common_type(name, types)
    kind = _kind_of_type(name, dtype)
    if any(getattr(stored_type, "ordered", False) for stored_type in types):
        levels = [level for level in _stored_order(name, dtype, sources) if level not in missing]
        return ordered_column(name, levels, dtype, missing)
    if kind == "categories" or (kind != "empty" and any(map(pa.types.is_dictionary, types))):
        is_plain = dtype == pa.string() and not any(map(pa.types.is_dictionary, types))
        dtype = pa.dictionary(pa.int32(), dtype)
        return FileColumn(name, "categories", dtype, missing=missing, plain_strings=is_plain)
    return FileColumn(name, kind, dtype, missing=missing)


def value_type(dtype: pa.DataType) -> pa.DataType:
    """The type in which the values of a stored type are read."""
    if pa.types.is_dictionary(dtype):
        return value_type(dtype.value_type)
    if pa.types.is_decimal(dtype):
        return pa.float64()
    if is_text(dtype):
        return pa.string()
    if pa.types.is_fixed_size_binary(dtype) or dtype in (pa.large_binary(), pa.binary_view()):
        return pa.binary()
    return pa.float32() if dtype == pa.float16() else dtype


def _is_date(dtype: pa.DataType) -> bool:
    return pa.types.is_date(dtype) or pa.types.is_timestamp(dtype)


def _common_type(name: str, types: StoredTypes) -> pa.DataType:
    dtypes = list(dict.fromkeys(map(value_type, types)))
    if len(dtypes) == 1:
        return dtypes[0]
    if any(map(pa.types.is_timestamp, dtypes)):
        # A zone only says how instants are shown, so files may differ in it.
        zones = {getattr(dtype, "tz", None) for dtype in dtypes if _is_date(dtype)}
        zone = join_zones(zones, f"Column {name!r} of the files")
        dtypes = [
            pa.timestamp(getattr(dtype, "unit", "ms"), zone) if _is_date(dtype) else dtype
            for dtype in dtypes
        ]
    # float32 does not hold every int32, and no integer type holds uint64 beside negative numbers.
    has_signed = any(map(pa.types.is_signed_integer, dtypes))
    if any(map(pa.types.is_floating, dtypes)) or (has_signed and pa.uint64() in dtypes):
        dtypes = [pa.float64() if pa.types.is_integer(dtype) else dtype for dtype in dtypes]
    try:
        schemas = [pa.schema({name: dtype}) for dtype in dtypes]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        listed = " and ".join(f"{dtype} in {label}" for dtype, label in list(types.items())[:3])
        raise ValueError(
            f"Column {name!r} has the types {listed}. Name it with --numbers, --text or --drop."
        ) from None


def _kind_of_type(name: str, dtype: pa.DataType) -> str:
    for kind, tests in _KIND_TESTS.items():
        if any(test(dtype) for test in tests):
            return kind
    raise ValueError(
        f"Column {name!r} holds values of type {dtype}, which a tree cannot split. Leave it "
        "out with --drop."
    )


def _stored_order(name: str, dtype: pa.DataType, sources: Sequence[Source]) -> list[Any]:
    """The one order of levels that agrees with every ordered dictionary in the files."""
    batches = (batch for source in sources for batch in source.batches([name], _BATCH_ROWS))
    chunks = (chunk for batch in batches for chunk in batch.table[name].chunks)
    orders = dict.fromkeys(
        tuple(chunk.dictionary.cast(dtype).drop_null().unique().to_pylist())
        for chunk in chunks
        if getattr(chunk.type, "ordered", False)
    )
    levels, unclear_pair = merge_orders(orders)
    if unclear_pair:
        raise ValueError(
            f"The files do not agree on one order for the categories of column {name!r}. Give it "
            "with --ordered, or name the column with --text."
        )
    return levels
