"""Convert raw cells to their column's type, and refuse those that do not fit it.

This is the one place where a cell becomes a value, whether it comes from a file or from a frame.
What it becomes depends on the cell and on its `FileColumn`, never on other cells.
"""

import contextlib
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttree.data.cell_format import missing_numbers
from fasttree.data.files import parse
from fasttree.data.files.cell_errors import (
    CellError,
    Cite,
    stray_cell_error,
    unclear_date_error,
    unclear_mark_error,
)
from fasttree.data.files.file_column import FileColumn, some_of
from fasttree.data.files.file_formats import RawBatch, is_text
from fasttree.data.numeric import EXACT_LIMIT

_PLAIN_FORMATS = {"numbers": "point", "dates": parse.ISO_DATE}


def convert_column(batch: RawBatch, column: FileColumn) -> pa.Array:
    """The column's values in a batch, as an array of `column.type`."""
    if column.kind == "empty":
        return pa.nulls(len(batch.table))
    return convert_cells(batch.column(column.name), column, batch.cite)


def convert_cells(cells: pa.Array, column: FileColumn, cite: Cite) -> pa.Array:
    """Cells of any type, as an array of `column.type`."""
    if pa.types.is_dictionary(column.type):
        return _convert_categories(cells, column, cite)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary.take(cells.indices)
    is_numbers = column.kind == "numbers"
    if is_numbers and (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        return _convert_numbers(cells, column, cite)
    if column.tidy or is_text(cells.type):
        cells = parse.as_text(cells)
    if is_numbers:
        return _convert_numbers(cells, column, cite)
    if is_text(cells.type):
        cells = _parse_text(cells, column, cite)
    return cells.cast(column.type)


def _parse_text(cells: pa.Array, column: FileColumn, cite: Cite) -> pa.Array:
    """Parse a column of numbers, booleans or times, and raise for any cell that does not fit."""
    is_numbers = column.kind == "numbers"
    text_format = column.spelling or _PLAIN_FORMATS.get(column.kind, column.kind)
    # Try the fast way, unless the column has percentages, beside which a plain number is an error.
    if column.unit != "%":
        if is_numbers and (values := parse.parse_plain(cells, text_format)) is not None:
            return values
        cells = parse.null_missing(cells, column.missing)
        values = parse.parse_plain(cells, text_format)
        if values is not None and values.type == column.type:  # Dates may differ in their zone.
            return values

    cells = parse.clean_text(cells, column.missing)
    values = parse.parse_cells(cells, text_format)
    if is_numbers and (column.guessed or not column.spelling):
        _refuse_unclear_groups(cells, column, cite)
    if column.guessed and text_format in parse.AMBIGUOUS_DATES:
        _refuse_unclear_days(cells, values, column, cite)
    failed = parse.failed_positions(cells, values)
    if len(failed):
        citation = cite(cells, failed[0])
        if column.fitted:
            _refuse_other_spelling(cells[failed[0] : failed[0] + 1], column, citation)
        raise stray_cell_error(column.name, column.kind, citation, column.fitted)
    if is_numbers and (column.unit == "%" or parse.may_have_signs(cells)):
        _refuse_other_units(cells, _null_missing_numbers(values, column), column, cite)
    if column.kind in ("dates", "times of day") and column.zone != "UTC":
        _refuse_other_zones(cells, column, cite)
    return _with_nanoseconds(cells, values, column, cite) if column.has_nanoseconds else values


def _with_nanoseconds(cells: pa.Array, dates: pa.Array, column: FileColumn, cite: Cite) -> pa.Array:
    dates = parse.add_nanoseconds(dates, cells)
    if len(failed := parse.failed_positions(cells, dates)):
        raise CellError(
            f"Column {column.name!r} holds {cite(cells, failed[0])}, but dates with nanoseconds "
            "must lie in the years 1678 to 2261.",
            "If it stands for no date, name it with --missing.",
        )
    return dates


def _refuse_other_zones(cells: pa.Array, column: FileColumn, cite: Cite) -> None:
    """Raise for an offset among times without a zone, which may be local, or for the reverse."""
    if column.zone:
        is_other = pc.invert(parse.matches(cells, parse.TIME_WITH_ZONE))
    else:
        is_other = parse.matches(cells, parse.TIME_WITH_OFFSET)
    if len(others := parse.true_positions(is_other)):
        which = "the times of the fit" if column.fitted else "its first times"
        raise CellError(
            f"Column {column.name!r} holds {cite(cells, others[0])}, but {which} had "
            f"{column.zone or 'no time zone'}, so they could be hours apart.",
            "Give all a zone, or none.",
        )


def _refuse_unclear_groups(cells: pa.Array, column: FileColumn, cite: Cite) -> None:
    """Raise for a mark that would group digits, but that may be a decimal mark.

    Whatever the other cells show, 3.750 and 3,750 are thus 3.75 or an error, and never 3750.
    """
    mark, other = (".", "point") if column.spelling == "comma" else (",", "comma")
    if mark.encode() not in parse.text_bytes(cells):
        return
    fits_other = parse.parse_cells(cells, other).is_valid()
    unclear = parse.true_positions(pc.and_(pc.match_substring(cells, mark), fits_other))
    if len(unclear):
        raise unclear_mark_error(column.name, cite(cells, unclear[0]))


def _refuse_unclear_days(cells: pa.Array, values: pa.Array, column: FileColumn, cite: Cite) -> None:
    """Raise for a date like 01/02/2024. In one with points, the day is taken to come first."""
    own = column.spelling or ""
    if own.startswith("%d."):
        return
    other = own.translate(str.maketrans("dm", "md"))
    unclear = parse.true_positions(pc.not_equal(values, parse.parse_cells(cells, other)))
    if len(unclear):
        raise unclear_date_error(column.name, cite(cells, unclear[0]), own, other)


def _refuse_other_spelling(cell: pa.Array, column: FileColumn, citation: str) -> None:
    """Raise if a cell has its column's kind, but is not written as those of the fit were."""
    for text_format in (*parse.DECIMAL_MARKS, *parse.DATE_FORMATS):
        is_same_kind = parse.kind_of_format(text_format) == column.kind
        if is_same_kind and not parse.parse_cells(cell, text_format).null_count:
            option = "--decimal" if column.kind == "numbers" else "--date-format"
            raise CellError(
                f"Column {column.name!r} holds {citation}, but during fit it held "
                f"{column.description}.",
                f"Say how it is written now, as with {option} {text_format}.",
            )


def _refuse_other_units(cells: pa.Array, values: pa.Array, column: FileColumn, cite: Cite) -> None:
    """Raise for a sign that is not the column's, or for a bare number among percentages.

    Among amounts of money, a bare number has the same currency. Beside 12%, 0.5 could be 50%.
    """
    allowed = pa.array(["%"] if column.unit == "%" else [column.unit, "", None])
    signs = parse.find_signs(cells)
    is_other = pc.and_(signs.is_valid(), pc.invert(pc.is_in(signs, allowed)))
    others = parse.true_positions(pc.and_(is_other, values.is_valid()))
    if len(others):
        which = "the numbers of the fit" if column.fitted else "its first numbers"
        sign = f"the sign {column.unit!r}" if column.unit else "no sign"
        raise CellError(
            f"Column {column.name!r} mixes units: it holds {cite(cells, others[0])}, but {which} "
            f"had {sign}. Write all in one unit.",
            "" if column.fitted else "Or name the column with --text or --drop.",
        )


def _convert_numbers(cells: pa.Array, column: FileColumn, cite: Cite) -> pa.Array:
    values = cells
    if is_text(cells.type):
        values = _parse_text(cells, column, cite)
    elif pa.types.is_decimal(cells.type):  # Arrow's direct cast can miss the nearest float.
        values = parse.as_text(cells).cast(pa.float64())
    elif pa.types.is_float16(cells.type) or pa.types.is_null(cells.type):
        values = cells.cast(column.type)
    values = _null_missing_numbers(values, column)
    if not pa.types.is_floating(cells.type) and values.type.bit_width == 64:
        _refuse_rounding(cells, values, column, cite)
    if values.type != column.type:
        values = values.cast(column.type, safe=False)
    if values.null_count and pa.types.is_floating(values.type):
        return values.fill_null(np.nan)
    return values


def _null_missing_numbers(values: pa.Array, column: FileColumn) -> pa.Array:
    """Replace numbers that the user declared as missing, such as -999, by null."""
    for text in missing_numbers(column.missing):
        with contextlib.suppress(ValueError, ArithmeticError):  # The text is no such number.
            number = Decimal(text.replace(",", ".") if column.spelling == "comma" else text)
            if pa.types.is_floating(values.type):
                marker = pa.scalar(float(number), values.type)
            else:
                # Adding 0 turns a normalised 1E+3 back into 1000.
                marker = pa.scalar(str(number.normalize() + 0)).cast(values.type)
            values = pc.if_else(pc.equal(values, marker), None, values)
    return values


def _refuse_rounding(cells: pa.Array, values: pa.Array, column: FileColumn, cite: Cite) -> None:
    """Raise for an integer or a decimal that float64 rounds, just as for a frame."""
    numbers = values.to_numpy(zero_copy_only=False)
    lowest = np.fmin.reduce(numbers, initial=0)
    highest = np.fmax.reduce(numbers, initial=0)
    if lowest > -EXACT_LIMIT and highest < EXACT_LIMIT:
        return
    huge = np.flatnonzero(np.isfinite(numbers) & (np.abs(numbers) >= EXACT_LIMIT))
    if is_text(cells.type):  # What is written as a float may be rounded.
        is_float = parse.matches(cells, "[eE%,]" if column.spelling == "comma" else "[eE%.]")
        huge = np.setdiff1d(huge, parse.true_positions(is_float))
    for position, cell in zip(huge, cells.take(huge).to_pylist(), strict=True):
        exact = int(re.sub(r"\D", "", cell)) if isinstance(cell, str) else cell
        if exact != float(exact):
            raise CellError(
                f"Column {column.name!r} holds {cite(cells, position)}, which float64 cannot hold "
                "exactly, so different values could be taken for one.",
                "Subtract an offset from the column, or name it with --text or --drop.",
            )


def _convert_categories(cells: pa.Array, column: FileColumn, cite: Cite) -> pa.Array:
    """Dictionary-encode the cells, so that only distinct values are tidied and looked up."""
    value_type = column.type.value_type
    if not pa.types.is_dictionary(cells.type):
        cells = (parse.as_text(cells) if is_text(value_type) else cells).dictionary_encode()
    codes = cells.indices
    raw_values = cells.dictionary.cast(value_type)
    levels = pa.array(column.levels, value_type) if column.levels or column.type.ordered else None
    values = raw_values
    if is_text(value_type):
        if column.tidy:
            values = parse.tidy_text(values)
        values = parse.null_missing(values, column.missing)
        if column.levels:  # A text that is a known level as it stands is left alone.
            values = pc.if_else(pc.is_in(raw_values, levels), raw_values, values)
    if not column.type.ordered:
        if values.equals(raw_values) and not values.null_count:
            return pa.DictionaryArray.from_arrays(codes.cast(pa.int32()), values, safe=False)
        levels = values.unique().drop_null()
    new_codes = pc.index_in(values, levels)
    if len(parse.failed_positions(values, new_codes)):  # That matters only if a row holds one.
        row_values = values.take(codes)
        failed = parse.failed_positions(row_values, new_codes.take(codes))
        if len(failed):
            raise ValueError(
                f"Column {column.name!r} holds {cite(row_values, failed[0])}, which is not "
                f"among its ordered categories: {some_of(column.levels, 10)}."
            )
    return pa.DictionaryArray.from_arrays(
        new_codes.take(codes), levels, ordered=column.type.ordered
    )
