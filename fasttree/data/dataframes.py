"""Open each column of a pandas, Polars or Arrow frame as a `Column`, without a copy if possible."""

import re
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_polars, get_pyarrow

from fasttree.data.column_types import Column, column_from_array
from fasttree.data.levels import LevelColumn
from fasttree.data.numeric import (
    EXACT_LIMIT,
    LazyColumn,
    NumberColumn,
    Selection,
    as_objects,
    is_missing,
    not_numbers_error,
    objects_to_floats,
)
from fasttree.data.times import NAT, TimeColumn, times_from_array

_NUMPY_TYPES = {
    nw.Boolean: np.dtype(bool),
    nw.Float32: np.dtype(np.float32),
    nw.Float64: np.dtype(np.float64),
    nw.Int8: np.dtype(np.int8),
    nw.Int16: np.dtype(np.int16),
    nw.Int32: np.dtype(np.int32),
    nw.Int64: np.dtype(np.int64),
    nw.UInt8: np.dtype(np.uint8),
    nw.UInt16: np.dtype(np.uint16),
    nw.UInt32: np.dtype(np.uint32),
    nw.UInt64: np.dtype(np.uint64),
}
# A lazy column is converted once for the sample and again for encoding. A short column is faster
# to convert at once.
_MAX_EAGER_ROWS = 4096


def _open_lazily(native: Any, label: Any) -> NumberColumn:
    """Open numbers that NumPy cannot view, because they have nulls, chunks or packed bits."""
    series = nw.from_native(native, series_only=True)
    if (dtype := _NUMPY_TYPES.get(series.dtype.base_type())) is None:
        raise not_numbers_error(label, f"values of type {getattr(native, 'dtype', series.dtype)}")

    def convert(rows: Selection) -> np.ndarray:
        piece = series[rows]
        if dtype.kind == "f" or not piece.null_count():
            return piece.to_numpy().astype(dtype, copy=False)
        if dtype.itemsize < 8:
            return piece.cast(nw.Float64 if dtype.itemsize == 4 else nw.Float32).to_numpy()
        # To turn nulls into NaN, the libraries convert to float64, which rounds large integers.
        filled = piece.fill_null(dtype.type(0).item()).to_numpy()
        return np.ma.MaskedArray(filled, piece.is_null().to_numpy(), dtype)

    return convert(slice(None)) if len(series) <= _MAX_EAGER_ROWS else LazyColumn(convert, dtype)


def _open_decimals(native: Any, label: Any) -> np.ndarray:
    """Convert by way of text, because each library's cast can miss the nearest float."""
    series = nw.from_native(native, series_only=True)
    values = series.cast(nw.String).cast(nw.Float64).to_numpy()
    huge = np.flatnonzero(np.abs(values) >= EXACT_LIMIT)
    if len(huge):
        objects_to_floats(as_objects(series[huge].to_list()), label)  # Raises if one is rounded.
    return values


def _empty_column(n_rows: int) -> LevelColumn:
    return LevelColumn(np.full(n_rows, -1, np.int8), [])


def _check_chunk_orders(dictionaries: list[Any], values: list[Any], label: Any) -> None:
    """Raise unless each ordered dictionary has its levels in the order of `values`."""
    position_of = {value: position for position, value in enumerate(dict.fromkeys(values))}
    for dictionary in dictionaries:
        levels = (value for value in dict.fromkeys(_as_list(dictionary)) if not is_missing(value))
        positions = [position_of[value] for value in levels]
        if (np.diff(positions) < 0).any():
            raise ValueError(
                f"The chunks of column {label!r} of X order its categories differently."
            )


def _as_list(values: Any) -> list[Any]:
    if getattr(values.type, "extension_name", "").startswith("pandas."):  # Intervals or periods.
        return list(values.to_pandas())
    return values.to_pylist()


def _join_chunks(column: Any) -> tuple[np.ndarray, list[Any]]:
    """The dictionaries of a column's chunks, and each row's position in all of them, or -1.

    Arrow cannot join dictionaries that hold nulls, or that outgrow the type of their codes.
    """
    dictionaries: list[Any] = []
    pieces = []
    n_before = 0
    for chunk in column.chunks:
        if not (dictionaries and chunk.dictionary.equals(dictionaries[-1])):
            n_before += len(dictionaries[-1]) if dictionaries else 0
            dictionaries.append(chunk.dictionary)
        codes = chunk.indices
        if n_before or codes.null_count or codes.type.bit_width == 64:
            pieces.append(codes.cast("int32").fill_null(-1 - n_before).to_numpy() + n_before)
        else:
            pieces.append(codes.to_numpy())
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces), dictionaries


def _open_arrow_dictionary(column: Any, label: Any, declared: bool) -> LevelColumn:
    ordered = column.type.ordered
    codes, dictionaries = _join_chunks(column)
    dictionary = dictionaries[0]
    if len(dictionaries) > 1:
        dictionary = get_pyarrow().concat_arrays(dictionaries)
    if _is_text_or_bytes(dictionary.type) and not ordered:
        codes, dictionary = _shorten(codes, dictionary, has_repeats=len(dictionaries) > 1)
    values = _as_list(dictionary)
    if ordered and len(dictionaries) > 1:
        _check_chunk_orders(dictionaries, values, label)
    return LevelColumn(codes, values, ordered, declared)


def _shorten(codes: np.ndarray, texts: Any, has_repeats: bool) -> tuple[np.ndarray, Any]:
    """Drop repeated and unused texts. A batch can carry the dictionary of an entire file."""
    if has_repeats:
        encoded = texts.dictionary_encode()
        new_codes = encoded.indices.fill_null(-1).to_numpy()
        codes = np.append(new_codes, np.int32(-1))[codes]  # The code -1 takes the last entry.
        texts = encoded.dictionary
    if len(texts) > len(codes) and not str(texts.type).endswith("_view"):  # Views have no `take`.
        used, codes = np.unique(codes, return_inverse=True)
        texts = texts.take(get_pyarrow().array(used, mask=used < 0))
    return codes, texts


def _is_text_or_bytes(dtype: Any) -> bool:
    return (
        re.fullmatch(r"(large_|fixed_size_)?(string|binary)(_view|\[\d+\])?", str(dtype))
        is not None
    )


def open_arrow_column(column: Any, label: Any) -> Column:
    """Open a pyarrow ChunkedArray."""
    types = get_pyarrow().types
    dtype = column.type
    if types.is_float16(dtype):
        return open_arrow_column(column.cast("float32"), label)
    if types.is_integer(dtype) or types.is_floating(dtype):
        is_one_buffer = column.num_chunks == 1 and not column.null_count
        return column.chunk(0).to_numpy() if is_one_buffer else _open_lazily(column, label)
    if types.is_dictionary(dtype):
        return _open_arrow_dictionary(column, label, declared=True)
    if types.is_run_end_encoded(dtype):
        import pyarrow.compute

        return open_arrow_column(pyarrow.compute.run_end_decode(column), label)
    if _is_text_or_bytes(dtype):
        return _open_arrow_dictionary(column.dictionary_encode(), label, declared=False)
    if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
        return times_from_array(column.to_numpy(), label, getattr(dtype, "tz", None))
    if types.is_time(dtype):
        ticks = column.cast("time64[ns]").cast("int64").fill_null(NAT)
        return TimeColumn(ticks.to_numpy(), "times of day", "ns")
    if types.is_decimal(dtype):
        return _open_decimals(column, label)
    return _empty_column(len(column)) if types.is_null(dtype) else _open_lazily(column, label)


def _open_polars_levels(series: Any) -> LevelColumn:
    pl = get_polars()
    dtype = series.dtype
    value_codes = None
    if dtype == pl.Enum:
        values = dtype.categories.to_list()
    elif isinstance(dtype, pl.Categorical):  # It may share its codes with other columns.
        used = series.unique().drop_nulls()
        values = used.to_list()
        value_codes = used.to_physical().to_numpy()
    else:
        used = series.unique().drop_nulls()
        values = used.to_list()
        series = series.cast(pl.Enum(used))
    codes = series.to_physical()
    if codes.null_count():
        codes = codes.cast(pl.Int32).fill_null(-1)
    return LevelColumn(
        codes.to_numpy(),
        values,
        ordered=dtype == pl.Enum,
        declared=dtype != pl.String,
        value_codes=value_codes,
    )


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
    return _empty_column(len(series)) if name == "Null" else _open_lazily(series, label)


def _open_pandas(series: Any, label: Any) -> Column:
    pd = get_pandas()
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return column_from_array(series.to_numpy(), label)
    array = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        values = dtype.categories.to_numpy(object).tolist()
        return LevelColumn(array.codes, values, bool(dtype.ordered), declared=True)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return open_arrow_column(array.__arrow_array__(), label)
    if isinstance(dtype, pd.StringDtype):
        codes, values = array.factorize()
        return LevelColumn(codes, values.to_numpy(object).tolist())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return times_from_array(array.tz_convert(None).to_numpy(), label, str(dtype.tz))
    if isinstance(dtype, pd.PeriodDtype):
        return times_from_array(array.to_timestamp().to_numpy(), label)
    if isinstance(dtype, pd.SparseDtype):
        dense_type = np.result_type(dtype.subtype, np.min_scalar_type(dtype.fill_value))
        if dense_type.kind in "biuf":
            return LazyColumn(lambda rows: np.asarray(array[rows], dense_type), dense_type)
        return column_from_array(np.asarray(array), label)
    return _open_lazily(series, label)


def view_as_array(frame: nw.DataFrame[Any]) -> np.ndarray | None:
    """View a pandas frame that is one block of numbers, to save a call per column. Else None."""
    if not frame.implementation.is_pandas():
        return None
    native = frame.to_native()
    dtype, *other_dtypes = set(native.dtypes.tolist())
    if other_dtypes or not isinstance(dtype, np.dtype) or dtype.kind not in "biuf":
        return None
    # With several blocks `to_numpy` copies, so two calls give arrays that share no memory.
    head = native.iloc[:1]
    is_one_block = np.may_share_memory(head.to_numpy(), head.to_numpy())
    return native.to_numpy() if is_one_block else None


def open_columns(frame: nw.DataFrame[Any]) -> list[Column]:
    """Open every column of a frame. Frames of other libraries are converted to Arrow."""
    if frame.implementation.is_pandas():
        return [_open_pandas(series, label) for label, series in frame.to_native().items()]
    if frame.implementation.is_polars():
        return list(map(_open_polars, frame.to_native().get_columns(), frame.columns))
    return list(map(open_arrow_column, frame.to_arrow().columns, frame.columns))
