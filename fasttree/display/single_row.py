"""Read the one row that `explain` is given, in any of the forms in which users have it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_series
from scipy.sparse import issparse

from fasttree.data.inputs import PlainFrame
from fasttree.data.numeric import as_objects
from fasttree.data.records import check_present, take_cells
from fasttree.data.schema import Schema
from fasttree.data.table import SparseTable
from fasttree.device import to_host


class SingleRow(NamedTuple):
    """`X` is a table of one row that `predict` takes, and `cells` its values as they were given."""

    X: Any
    cells: list[Any]


def _check_one_row(n_rows: int) -> None:
    if n_rows != 1:
        raise ValueError(f"One row is needed, but this table has {n_rows:,}. Pass one of them.")


def _cells_by_position(row: Any) -> list[Any]:
    if not isinstance(row, list | tuple):
        row = np.asanyarray(row.toarray() if issparse(row) else to_host(row))
        if row.ndim not in (1, 2):
            raise TypeError("A row is a dict, a Series, a 1-D array or a table of one row.")
    # NumPy's masked constant is an array, but stands for one cell.
    if len(row) and isinstance(row[0], list | tuple | np.ndarray) and row[0] is not np.ma.masked:
        _check_one_row(len(row))
        row = row[0]
    return [None if cell is np.ma.masked else cell for cell in row]


def read_row(row: Any, schema: Schema) -> SingleRow:
    """Read a row. Named values are matched by name, and those of other columns are left out."""
    if issparse(row) and not schema.labels:  # It may have too many columns to read one by one.
        row = row.reshape(1, -1) if row.ndim == 1 else row
        _check_one_row(row.shape[0])
        SparseTable(row).check_exact()  # It checks the indices too, which `toarray` trusts.
        return SingleRow(row, row.toarray()[0].tolist())
    labels: list[Any] = list(schema.labels or range(schema.n_features))
    frame = nw.from_native(row, pass_through=True, eager_only=True)
    if isinstance(frame, nw.DataFrame):
        _check_one_row(len(frame))
        if schema.labels:
            check_present(labels, frame.columns)
            positions: Any = [frame.columns.index(label) for label in labels]
            frame = frame[:, positions]
        return SingleRow(frame.to_native(), list(next(frame.iter_rows())))
    if is_pandas_series(row):
        # An index of 0, 1, 2... names nothing, unless the model's columns are numbered too.
        is_unnamed = schema.names is not None and list(row.index) == list(range(len(row)))
        row = list(row) if is_unnamed or not schema.labels else dict(row.items())
    elif hasattr(row, "_asdict") and schema.names is not None:
        row = row._asdict()
    if isinstance(row, Mapping):
        (cells,) = take_cells([row], schema.labels or range(schema.n_features))
        return SingleRow(row, cells)
    cells = _cells_by_position(row)
    if len(cells) != len(labels):
        raise ValueError(f"The row has {len(cells)} values, but the model has {len(labels)}.")
    columns: dict[Any, Any] = dict(zip(labels, as_objects(cells)[:, None], strict=True))
    return SingleRow(PlainFrame(columns), cells)
