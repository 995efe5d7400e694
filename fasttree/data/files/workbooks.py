"""Read a sheet of an .xlsx workbook as CSV text, so that it means what its CSV file would."""

import contextlib
import csv
import datetime
import io
import re
from collections.abc import Collection, Iterator
from typing import Any

from fasttree.data.files.file_column import some_of
from fasttree.data.numeric import EXACT_LIMIT
from fasttree.extras import import_extra

_ROWS_SEARCHED = 50


@contextlib.contextmanager
def _open_workbook(path: str) -> Iterator[Any]:
    calamine = import_extra("python_calamine", "excel")
    try:
        # Given a path, calamine would take the format from its suffix.
        with open(path, "rb") as file:
            workbook = calamine.CalamineWorkbook.from_filelike(file)
        with workbook:
            yield workbook
    except calamine.CalamineError as error:
        raise OSError(str(error)) from error


def choose_sheet(path: str, label: str, wanted: str | None, known: Collection[str]) -> str:
    """The `wanted` sheet, or the only one with cells, or the only one that has a `known` column."""
    with _open_workbook(path) as workbook:
        names = workbook.sheet_names
        if wanted in names or (wanted is None and len(names) == 1):
            return wanted or names[0]
        if wanted is not None:
            raise ValueError(f"{label} has no sheet {wanted!r}. It has {some_of(names, 20)}.")
        first_rows = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                nrows=_ROWS_SEARCHED
            )
            for name in names
        }
    filled = [name for name, rows in first_rows.items() if rows] or names[:1]
    known = {name.casefold() for name in known}
    with_known = [
        name
        for name in filled
        if any(
            _as_text(cell).strip().casefold() in known for row in first_rows[name] for cell in row
        )
    ]
    candidates = with_known or filled
    if len(candidates) > 1:
        raise ValueError(f"{label} has the sheets {some_of(filled, 20)}. Choose one with --sheet.")
    return candidates[0]


def sheet_as_csv(path: str, sheet: str) -> io.BytesIO:
    """The sheet's values. A formula gives its saved result, and an error such as #DIV/0! none."""
    text = io.StringIO()
    with _open_workbook(path) as workbook:
        cells = workbook.get_sheet_by_name(sheet, load_merged_cells=True)
    rows = cells.to_python()
    first_row, first_column = cells.start or (0, 0)
    # A cell that is merged over several rows is stored only in the first.
    for (top, left), (bottom, _) in cells.merged_cell_ranges:
        column = left - first_column
        if top >= first_row and 0 <= column < cells.width:
            for row in rows[top - first_row : bottom - first_row + 1]:
                row[column] = rows[top - first_row][column]
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return io.BytesIO(text.getvalue().encode())


def _as_text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        return f"{cell.days} days +{(datetime.datetime.min + cell % datetime.timedelta(1)).time()}"
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) < EXACT_LIMIT:
        return str(int(cell))
    # A fourth decimal shows that the point of 3.125 does not separate thousands.
    return f"{cell}0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(cell)) else str(cell)
