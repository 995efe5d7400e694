"""Convert raw cells to their column's type, and refuse those that do not fit it."""

import contextlib
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttree.data.files import parse
from fasttree.data.files.file_column import FileColumn, some_of
from fasttree.data.files.file_formats import RawBatch, is_text
from fasttree.data.numeric import EXACT_LIMIT


def convert_column(batch: RawBatch, column: FileColumn) -> pa.Array:
    """The column's values in a batch, as an array of `column.type`."""
    if column.kind == "empty":
        return pa.nulls(len(batch.table))
    cells = batch.column(column.name)
    if pa.types.is_dictionary(column.type):
        return _convert_categories(cells, column, batch)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary.take(cells.indices)
    is_already_parsed = column.takes_plain_numbers and pa.types.is_float64(cells.type)
    if (column.tidy and not is_already_parsed) or is_text(cells.type):
        cells = parse.as_text(cells)
    if column.kind == "numbers":
        return _convert_numbers(cells, column, batch)
    if is_text(cells.type):
        cells = _parse_text(cells, column, batch)
    return cells.cast(column.type)


def _parse_text(cells: pa.Array, column: FileColumn, batch: RawBatch) -> pa.Array:
    """Parse a column of numbers, booleans or times, and raise for any cell that does not fit."""
    is_numbers = column.kind == "numbers"
    text_format = column.spelling or ("point" if is_numbers else parse.ISO_DATE)
    # Try the fast way, unless the column has percentages, beside which a plain number is an error.
    if "%" not in column.units:
        if is_numbers and (values := parse.parse_plain(cells, text_format)) is not None:
            return values
        cells = parse.null_missing(cells, column.missing)
        if (values := parse.parse_plain(cells, text_format)) is not None:
            return values

    cells = parse.clean_text(cells, column.missing)
    values = parse.parse_cells(cells, text_format)
    if is_numbers and not column.spelling:
        _refuse_unclear_commas(cells, column, batch)
    failed = parse.failed_positions(cells, values)
    if len(failed):
        raise stray_cell_error(column.name, column.kind, batch.cite(cells, failed[0]))
    if is_numbers and ("%" in column.units or parse.any_matches(cells, f"[{parse.UNIT_SIGNS}]")):
        record_units(cells, column.units, column.missing, batch)
        _refuse_mixed_units(column)
    return values


def _refuse_unclear_commas(cells: pa.Array, column: FileColumn, batch: RawBatch) -> None:
    """In a column without a known decimal mark, raise for a comma that could be one."""
    if not parse.any_matches(cells, ","):
        return
    fits_decimal_comma = parse.parse_cells(cells, "comma").is_valid()
    unclear = parse.true_positions(pc.and_(parse.matches(cells, ","), fits_decimal_comma))
    if len(unclear):
        raise unclear_mark_error(column.name, batch.cite(cells, unclear[0]))


def _convert_numbers(cells: pa.Array, column: FileColumn, batch: RawBatch) -> pa.Array:
    values = cells
    if is_text(cells.type):
        values = _parse_text(cells, column, batch)
    elif pa.types.is_decimal(cells.type):  # Arrow's direct cast can miss the nearest float.
        values = parse.as_text(cells).cast(pa.float64())
    elif pa.types.is_float16(cells.type) or pa.types.is_null(cells.type):
        values = cells.cast(column.type)
    values = _null_missing_numbers(values, column)
    if not pa.types.is_floating(cells.type) and values.type.bit_width == 64:
        _refuse_rounding(cells, values, column, batch)
    values = values.cast(column.type, safe=False)
    if column.tidy and not column.units:
        # Every number so far was 0, which suits any unit. The first other one has no sign.
        nonzero = parse.true_positions(pc.greater(pc.abs(values), 0))
        if len(nonzero):
            column.units.setdefault("", batch.cite(cells, nonzero[0]))
            _refuse_mixed_units(column)
    if values.null_count and pa.types.is_floating(values.type):
        return values.fill_null(np.nan)
    return values


def _null_missing_numbers(values: pa.Array, column: FileColumn) -> pa.Array:
    """Replace numbers that the user declared as missing, such as -999, by null."""
    for text in column.missing:
        if text in parse.MISSING_TEXTS or not text:
            continue
        with contextlib.suppress(ValueError, ArithmeticError):  # The text is no such number.
            number = Decimal(text.replace(",", ".") if column.spelling == "comma" else text)
            if pa.types.is_floating(values.type):
                marker = pa.scalar(float(number), values.type)
            else:
                # Adding 0 turns a normalised 1E+3 back into 1000.
                marker = pa.scalar(str(number.normalize() + 0)).cast(values.type)
            values = pc.if_else(pc.equal(values, marker), None, values)
    return values


def _refuse_rounding(
    cells: pa.Array, values: pa.Array, column: FileColumn, batch: RawBatch
) -> None:
    """Raise for an integer or a decimal that float64 rounds, just as for a frame."""
    numbers = values.to_numpy(zero_copy_only=False)
    if not (np.fmax.reduce(numbers) >= EXACT_LIMIT or np.fmin.reduce(numbers) <= -EXACT_LIMIT):
        return
    huge = np.flatnonzero(np.isfinite(numbers) & (np.abs(numbers) >= EXACT_LIMIT))
    if is_text(cells.type):  # What is written as a float may be rounded.
        is_float = parse.matches(cells, "[eE%,]" if column.spelling == "comma" else "[eE%.]")
        huge = np.setdiff1d(huge, parse.true_positions(is_float))
    for position, cell in zip(huge, cells.take(huge).to_pylist(), strict=True):
        exact = int(re.sub(r"\D", "", cell)) if isinstance(cell, str) else cell
        if exact != float(exact):
            raise ValueError(
                f"Column {column.name!r} holds {batch.cite(cells, position)}, which float64 "
                "cannot hold exactly, so different values could be taken for one. Subtract an "
                "offset from the column, or name it with --text or --drop."
            )


def record_units(
    cells: pa.Array, units: dict[str, str], missing: tuple[str, ...], batch: RawBatch
) -> None:
    """Add to `units` the first cell with each new sign, and under "" the first with no sign.

    Zeros without a sign, and numbers that mean missing, do not count.
    """
    if markers := [re.escape(text) for text in missing if re.search(r"\d", text)]:
        cells = pc.replace_substring_regex(cells, f"^({'|'.join(markers)})([.,]0*)?$", "")
    # The short class compiles far faster, and is enough for ASCII text.
    possible_signs = parse.UNIT_SIGNS if pc.string_is_ascii(cells).false_count else "$%"
    pattern = f"^[^{possible_signs}]*(?P<sign>[{possible_signs}])|[1-9]"
    signs = pc.struct_field(pc.extract_regex(cells, pattern), "sign")
    for sign in signs.unique().drop_null().to_pylist():
        units.setdefault(sign, batch.cite(cells, pc.index(signs, sign).as_py()))


def _refuse_mixed_units(column: FileColumn) -> None:
    """Raise for two different signs, or for a bare number among percentages.

    Among amounts of money, a bare number has the same currency. Beside 12%, 0.5 could be 50%.
    """
    units = column.units.copy()  # Other threads may add to it.
    citations = [citation for sign, citation in units.items() if sign or "%" in units]
    if len(citations) > 1:
        raise ValueError(
            f"Column {column.name!r} mixes units: it holds {citations[0]} and {citations[1]}. "
            "Write all in one, or name the column with --text or --drop."
        )


def _convert_categories(cells: pa.Array, column: FileColumn, batch: RawBatch) -> pa.Array:
    """Dictionary-encode the cells, so that only distinct values are tidied and looked up."""
    value_type = column.type.value_type
    if not pa.types.is_dictionary(cells.type):
        cells = (parse.as_text(cells) if is_text(value_type) else cells).dictionary_encode()
    codes = cells.indices
    raw_values = cells.dictionary.cast(value_type)
    levels = pa.array(column.levels, value_type)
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
                f"Column {column.name!r} holds {batch.cite(row_values, failed[0])}, which is not "
                f"among its ordered levels: {some_of(column.levels, 10)}."
            )
    return pa.DictionaryArray.from_arrays(
        new_codes.take(codes), levels, ordered=column.type.ordered
    )


def stray_cell_error(name: str, kind: str, citation: str, is_required: bool = False) -> ValueError:
    """`is_required` means that the kind was not inferred, but given by the user or by a model."""
    if is_required:
        return ValueError(
            f"Column {name!r} must hold {kind}, but it holds {citation}. Correct that cell, or "
            "name its text with --missing."
        )
    return ValueError(
        f"Column {name!r} holds {kind}, but also {citation}. Correct that cell, name its text with "
        "--missing, or name the column with --text to read it as categories."
    )


def unclear_mark_error(name: str, citation: str) -> ValueError:
    return ValueError(
        f"Column {name!r} holds {citation}, which may have decimals or thousands. Give --decimal "
        "point or --decimal comma."
    )
