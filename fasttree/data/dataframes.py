"""The columns of a pandas, Polars or Arrow frame, read where they lie."""

from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_polars, get_pyarrow

from fasttree.data.columns import Column, open_vector
from fasttree.data.levels import LevelColumn
from fasttree.data.times import NAT, TimeColumn, times_from_array
from fasttree.data.values import (
    EXACT_LIMIT,
    NumberColumn,
    Piecewise,
    Selection,
    as_objects,
    not_numbers,
    objects_to_floats,
)

_NUMPY_TYPES = {
    getattr(nw, name): np.dtype(name.lower().removesuffix("ean"))
    for name in (
        *("Boolean", "Float32", "Float64"),
        *("Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64"),
    )
}
# Converting a column this short at once is quicker than converting it in pieces, twice.
_SHORT = 4096


def _open_in_pieces(native: Any, label: Any) -> NumberColumn:
    """Numbers with nulls, in chunks or as packed bits."""
    series = nw.from_native(native, series_only=True)
    if (dtype := _NUMPY_TYPES.get(series.dtype.base_type())) is None:
        raise not_numbers(label, f"values of type {getattr(native, 'dtype', series.dtype)}")

    def convert(rows: Selection) -> np.ndarray:
        piece = series[rows]
        if dtype.kind == "f" or not piece.null_count():
            return piece.to_numpy().astype(dtype, copy=False)
        if dtype.itemsize < 8:
            return piece.cast(nw.Float64 if dtype.itemsize == 4 else nw.Float32).to_numpy()
        # The libraries' own conversions would round large integers on the way to NaN.
        filled = piece.fill_null(dtype.type(0).item()).to_numpy()
        return np.ma.MaskedArray(filled, piece.is_null().to_numpy(), dtype)

    return convert(slice(None)) if len(series) <= _SHORT else Piecewise(convert, dtype)


def _open_decimals(native: Any, label: Any) -> np.ndarray:
    """By way of text, since the libraries' own casts miss the nearest float, each in its way."""
    series = nw.from_native(native, series_only=True)
    values = series.cast(nw.String).cast(nw.Float64).to_numpy()
    if len(huge := np.flatnonzero(np.abs(values) >= EXACT_LIMIT)):
        objects_to_floats(as_objects(series[huge].to_list()), label)  # It refuses rounded ones.
    return values


def _no_values(n_rows: int) -> LevelColumn:
    return LevelColumn(np.full(n_rows, -1, np.int8), [])


def _open_arrow_dictionary(column: Any, label: Any, declared: bool) -> LevelColumn:
    whole = column.combine_chunks()
    ordered = column.type.ordered
    if len(whole.dictionary) > len(whole) and not ordered:  # As in a batch of a long file.
        whole = whole.dictionary_decode().dictionary_encode()
    values = whole.dictionary.to_pylist()
    codes = whole.indices
    if ordered and column.num_chunks > 1:
        places = {value: place for place, value in enumerate(values)}
        for chunk in column.chunks:
            if (np.diff([places[value] for value in chunk.dictionary.to_pylist()]) < 0).any():
                raise ValueError(
                    f"The chunks of column {label!r} of X differ in its levels' order."
                )
    if codes.null_count:
        codes = codes.cast("int32").fill_null(-1)
    return LevelColumn(codes.to_numpy(), values, ordered, declared)


def open_arrow(column: Any, label: Any) -> Column:
    types = get_pyarrow().types
    dtype = column.type
    if types.is_float16(dtype):
        return open_arrow(column.cast("float32"), label)
    if types.is_integer(dtype) or types.is_floating(dtype):
        is_one_buffer = column.num_chunks == 1 and not column.null_count
        return column.chunk(0).to_numpy() if is_one_buffer else _open_in_pieces(column, label)
    if types.is_dictionary(dtype):
        return _open_arrow_dictionary(column, label, declared=True)
    if str(dtype).removeprefix("large_").removesuffix("_view") in ("string", "binary"):
        return _open_arrow_dictionary(column.dictionary_encode(), label, declared=False)
    if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
        return times_from_array(column.to_numpy(), label, getattr(dtype, "tz", None))
    if types.is_time(dtype):
        ticks = column.cast("time64[ns]").cast("int64").fill_null(NAT)
        return TimeColumn(ticks.to_numpy(), "times of day", "ns")
    if types.is_decimal(dtype):
        return _open_decimals(column, label)
    return _no_values(len(column)) if types.is_null(dtype) else _open_in_pieces(column, label)


def _open_polars_levels(series: Any) -> LevelColumn:
    pl = get_polars()
    dtype = series.dtype
    keys = None
    if dtype == pl.Enum:
        values = dtype.categories.to_list()
    elif dtype == pl.Categorical:  # Its codes may count the levels of other columns too.
        used = series.unique().drop_nulls()
        values = used.to_list()
        keys = used.to_physical().to_numpy()
    else:
        used = series.unique().drop_nulls()
        values = used.to_list()
        series = series.cast(pl.Enum(used))
    codes = series.to_physical()
    if codes.null_count():
        codes = codes.cast(pl.Int32).fill_null(-1)
    return LevelColumn(codes.to_numpy(), values, dtype == pl.Enum, dtype != pl.String, keys)


def _open_polars(series: Any, label: Any) -> Column:
    name = series.dtype.base_type().__name__
    if name in ("Decimal", "Int128", "UInt128"):
        return _open_decimals(series, label)
    if name == "Float16":
        return _open_polars(series.cast(get_polars().Float32), label)
    if series.dtype.is_numeric() and series.n_chunks() == 1 and not series.null_count():
        return series.to_numpy()
    if name in ("String", "Categorical", "Enum"):
        return _open_polars_levels(series)
    if name in ("Date", "Datetime", "Duration"):
        return times_from_array(series.to_numpy(), label, getattr(series.dtype, "time_zone", None))
    if name == "Time":
        return TimeColumn(series.to_physical().fill_null(NAT).to_numpy(), "times of day", "ns")
    if name in ("Object", "Binary"):
        return as_objects(series.to_list())
    return _no_values(len(series)) if name == "Null" else _open_in_pieces(series, label)


def _open_pandas(series: Any, label: Any) -> Column:
    pd = get_pandas()
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return open_vector(series.to_numpy(), label)
    array = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        values = dtype.categories.to_numpy(object).tolist()
        return LevelColumn(array.codes, values, bool(dtype.ordered), declared=True)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return open_arrow(array.__arrow_array__(), label)
    if isinstance(dtype, pd.StringDtype):
        codes, values = array.factorize()
        return LevelColumn(codes, values.to_numpy(object).tolist())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return times_from_array(array.tz_convert(None).to_numpy(), label, str(dtype.tz))
    if isinstance(dtype, pd.PeriodDtype):
        return times_from_array(array.to_timestamp().to_numpy(), label)
    if isinstance(dtype, pd.SparseDtype):
        whole_type = np.result_type(dtype.subtype, np.min_scalar_type(dtype.fill_value))
        if whole_type.kind in "biuf":
            return Piecewise(lambda rows: np.asarray(array[rows], whole_type), whole_type)
        return open_vector(np.asarray(array), label)
    return _open_in_pieces(series, label)


def view_as_array(frame: nw.DataFrame[Any]) -> np.ndarray | None:
    """The frame's numbers, if they lie in one block, which spares a call for each column."""
    if not frame.implementation.is_pandas():
        return None
    native = frame.to_native()
    dtype, *others = set(native.dtypes.tolist())
    if others or not isinstance(dtype, np.dtype) or dtype.kind not in "biuf":
        return None
    head = native.iloc[:1]
    return native.to_numpy() if np.may_share_memory(head.to_numpy(), head.to_numpy()) else None


def open_columns(frame: nw.DataFrame[Any]) -> list[Column]:
    if frame.implementation.is_pandas():
        return [_open_pandas(series, label) for label, series in frame.to_native().items()]
    if frame.implementation.is_polars():
        return list(map(_open_polars, frame.to_native().get_columns(), frame.columns))
    return list(map(open_arrow, frame.to_arrow().columns, frame.columns))
