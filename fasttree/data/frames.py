"""The columns of a pandas, Polars or Arrow frame, read where they lie."""

from typing import Any

import narwhals as nw
import numpy as np

from fasttree.data.values import (
    check_numeric,
    float_type,
    not_numbers,
    objects_to_floats,
    readable,
)

_NUMPY_TYPES = {
    getattr(nw, name): np.dtype(name.lower().removesuffix("ean"))
    for name in (
        *("Boolean", "Float32", "Float64"),
        *("Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64"),
    )
}
_CONTENTS = {
    nw.String: "text",
    nw.Categorical: "categories",
    nw.Enum: "categories",
    nw.Date: "dates",
    nw.Datetime: "dates",
    nw.Duration: "durations",
}
# Converting a column this short at once is quicker than converting it in pieces, twice.
_SHORT = 4096


class PiecewiseColumn:
    """A column that NumPy cannot view (nulls, chunks, packed bits), converted a piece at a time."""

    def __init__(self, series: nw.Series[Any], dtype: np.dtype) -> None:
        self._series, self.dtype = series, dtype

    def __getitem__(self, rows: Any) -> np.ndarray:
        piece = self._series[rows]
        if self.dtype.kind == "f" or not piece.null_count():
            return piece.to_numpy().astype(self.dtype, copy=False)
        # The libraries' own conversions would round large integers on the way to NaN.
        filled = piece.fill_null(self.dtype.type(0).item()).to_numpy()
        return np.ma.MaskedArray(filled, piece.is_null().to_numpy(), self.dtype)


Column = np.ndarray | PiecewiseColumn


def _is_one_buffer(series: nw.Series[Any]) -> bool:
    native = series.to_native()
    if series.implementation.is_polars():
        return bool(native.n_chunks() == 1 and not native.null_count())
    return bool(
        series.implementation.is_pyarrow() and native.num_chunks == 1 and not native.null_count
    )


def _open_column(series: nw.Series[Any]) -> Column:
    label, kind = series.name, series.dtype.base_type()
    if kind not in _NUMPY_TYPES:
        raise not_numbers(label, _CONTENTS.get(kind, f"values of type {series.dtype}"))
    dtype = _NUMPY_TYPES[kind]
    if dtype.kind != "b" and _is_one_buffer(series):
        return series.to_numpy()
    column = PiecewiseColumn(series, dtype)
    return column[:] if len(series) <= _SHORT else column


def _open_pandas_column(label: Any, series: Any) -> Column:
    if not isinstance(series.dtype, np.dtype):
        return _open_column(nw.from_native(series, series_only=True))
    values = series.to_numpy()
    if values.dtype == object:
        return objects_to_floats(values[:, None], [label])[:, 0]
    check_numeric(values.dtype, label)
    return values


def open_columns(frame: nw.DataFrame[Any]) -> list[Column]:
    """Each column as something that a slice or row numbers turn into an array, perhaps masked."""
    if frame.implementation.is_pandas():
        return [_open_pandas_column(*item) for item in frame.to_native().items()]
    return [_open_column(series) for series in frame.iter_columns()]


def common_float_type(columns: list[Column]) -> np.dtype:
    return np.result_type(*map(float_type, {column.dtype for column in columns}))


def read_column(column: Column, rows: slice | np.ndarray, label: Any) -> np.ndarray:
    return readable(column[rows][:, None], [label])[:, 0]
