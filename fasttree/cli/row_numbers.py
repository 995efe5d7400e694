"""Notice a column that only numbers the rows. Trees split on it to memorise them."""

from typing import Any

import numpy as np
import pyarrow as pa

FIRST_ROWS = 1000  # Only so many are looked at.
_MIN_ROWS = 20
_MAX_USUAL_STEP = 3
_SPAN_TOLERANCE = 0.1


def find_row_numbers(first_rows: list[Any], names: list[str], n_rows: int) -> list[str]:
    """Those of the `names` that look like row numbers. `first_rows` holds Arrow tables."""
    if not first_rows:
        return []
    table = pa.concat_tables(first_rows)[:FIRST_ROWS]
    return [name for name in names if _looks_like_row_number(table[name], n_rows)]


def _looks_like_row_number(first_cells: Any, n_rows: int) -> bool:
    """Whether the first cells of an Arrow column of `n_rows` are whole, distinct and close.

    They must rise or fall in small steps, or else span about as many numbers as there are rows.
    """
    is_numeric = pa.types.is_integer(first_cells.type) or pa.types.is_floating(first_cells.type)
    if not is_numeric or len(first_cells) < _MIN_ROWS or first_cells.null_count:
        return False
    numbers = first_cells.to_numpy()
    if not (numbers == np.floor(numbers)).all() or not np.isfinite(numbers).all():
        return False
    ordered = np.sort(numbers)
    if (ordered[1:] == ordered[:-1]).any():
        return False
    if np.array_equal(numbers, ordered) or np.array_equal(numbers, ordered[::-1]):
        return bool(np.mean(np.diff(ordered) <= _MAX_USUAL_STEP) >= 0.5)
    span = int(ordered[-1]) - int(ordered[0]) + 1
    return abs(span - n_rows) <= _SPAN_TOLERANCE * n_rows
