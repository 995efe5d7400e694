"""Give stored cells their column's type, and refuse those that do not fit it."""

import contextlib
import re
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttree.data.files import spellings
from fasttree.data.files.reading import FileColumn, some_of
from fasttree.data.files.sources import Stored, is_text
from fasttree.data.files.spellings import SIGNS
from fasttree.data.values import EXACT_LIMIT


def stray_cell(name: str, kind: str, cited: str, is_required: bool = False) -> ValueError:
    """`is_required`: the user or a fitted model says what kind the column is."""
    if is_required:
        return ValueError(
            f"Column {name!r} must hold {kind}, but it holds {cited}. Correct that cell, or name "
            "its text with --missing."
        )
    return ValueError(
        f"Column {name!r} holds {kind}, but also {cited}. Correct that cell, name its text with "
        "--missing, or name the column with --text to read it as categories."
    )


def unclear_mark(name: str, cited: str) -> ValueError:
    return ValueError(
        f"Column {name!r} holds {cited}, which may have decimals or thousands. Give --decimal "
        "point or --decimal comma."
    )


def note_units(cells: Any, units: dict[str, str], missing: tuple[str, ...], stored: Stored) -> None:
    """Cite the first cell with each new sign, and under "" the first without one that is not 0."""
    if markers := [re.escape(text) for text in missing if re.search(r"\d", text)]:
        cells = pc.replace_substring_regex(cells, f"^({'|'.join(markers)})([.,]0*)?$", "")
    known = SIGNS if pc.string_is_ascii(cells).false_count else "$%"  # Far quicker to compile.
    pattern = f"^[^{known}]*(?P<sign>[{known}])|[1-9]"
    signs = pc.struct_field(pc.extract_regex(cells, pattern), "sign")
    for sign in signs.unique().drop_null().to_pylist():
        units.setdefault(sign, stored.cite(cells, pc.index(signs, sign).as_py()))


def _refuse_mixed_units(column: FileColumn) -> None:
    """A bare number may have the currency of the others, but beside 12% it may be 0.5 or 50%."""
    units = column.units.copy()  # Other threads may add to it.
    cited = [cell for sign, cell in units.items() if sign or "%" in units]
    if len(cited) > 1:
        raise ValueError(
            f"Column {column.name!r} mixes units: it holds {cited[0]} and {cited[1]}. Write all "
            "in one, or name the column with --text or --drop."
        )


def as_text(cells: Any) -> Any:
    if pa.types.is_dictionary(cells.type):
        return as_text(cells.dictionary).take(cells.indices)
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    return cells.cast(pa.string())


def clean(cells: Any, missing: tuple[str, ...]) -> Any:
    """Tidy text that is null where it is missing."""
    return spellings.blank_out(spellings.tidy(as_text(cells)), missing)


def _parse(cells: Any, column: FileColumn, stored: Stored) -> Any:
    is_number = column.kind == "numbers"
    spelling = column.spelling or ("point" if is_number else spellings.ISO_DATE)
    if "%" not in column.units:
        if is_number and (values := spellings.parse_plain(cells, spelling)) is not None:
            return values
        cells = spellings.blank_out(cells, column.missing)
        if (values := spellings.parse_plain(cells, spelling)) is not None:
            return values
    cells = clean(cells, column.missing)
    values = spellings.parse(cells, spelling)
    if is_number and not column.spelling and spellings.any_has(cells, ","):
        other = spellings.parse(cells, "comma")
        if len(unclear := spellings.where(pc.and_(spellings.has(cells, ","), other.is_valid()))):
            raise unclear_mark(column.name, stored.cite(cells, unclear[0]))
    if len(strays := spellings.misfits(cells, values)):
        raise stray_cell(column.name, column.kind, stored.cite(cells, strays[0]))
    if is_number and ("%" in column.units or spellings.any_has(cells, f"[{SIGNS}]")):
        note_units(cells, column.units, column.missing, stored)
        _refuse_mixed_units(column)
    return values


def _without_missing_numbers(values: Any, column: FileColumn) -> Any:
    for text in column.missing:
        if text in spellings.MISSING or not text:
            continue
        with contextlib.suppress(ValueError, ArithmeticError):
            number = Decimal(text.replace(",", ".") if column.spelling == "comma" else text)
            if pa.types.is_floating(values.type):
                absent = pa.scalar(float(number), values.type)
            else:
                absent = pa.scalar(str(number.normalize() + 0)).cast(values.type)
            values = pc.if_else(pc.equal(values, absent), None, values)
    return values


def _refuse_rounding(cells: Any, values: Any, column: FileColumn, stored: Stored) -> None:
    """Raise for an integer or decimal that float64 rounds, as a frame of it would."""
    numbers = values.to_numpy(zero_copy_only=False)
    if not (np.fmax.reduce(numbers) >= EXACT_LIMIT or np.fmin.reduce(numbers) <= -EXACT_LIMIT):
        return
    huge = np.flatnonzero(np.isfinite(numbers) & (np.abs(numbers) >= EXACT_LIMIT))
    if is_text(cells.type):  # What is written as a float is meant as one.
        floats = spellings.has(cells, "[eE%,]" if column.spelling == "comma" else "[eE%.]")
        huge = np.setdiff1d(huge, spellings.where(floats))
    for position, cell in zip(huge, cells.take(huge).to_pylist(), strict=True):
        exact = int(re.sub(r"\D", "", cell)) if isinstance(cell, str) else cell
        if exact != float(exact):
            raise ValueError(
                f"Column {column.name!r} holds {stored.cite(cells, position)}, which float64 "
                "cannot hold exactly, so different values could be taken for one. Subtract an "
                "offset from the column, or name it with --text or --drop."
            )


def _numbers(cells: Any, column: FileColumn, stored: Stored) -> Any:
    values = cells
    if is_text(cells.type):
        values = _parse(cells, column, stored)
    elif pa.types.is_decimal(cells.type):  # Arrow's own cast misses the nearest float.
        values = as_text(cells).cast(pa.float64())
    elif pa.types.is_float16(cells.type) or pa.types.is_null(cells.type):
        values = cells.cast(column.type)
    values = _without_missing_numbers(values, column)
    if not pa.types.is_floating(cells.type) and values.type.bit_width == 64:
        _refuse_rounding(cells, values, column, stored)
    values = values.cast(column.type, safe=False)
    if column.tidy and not column.units:  # All so far were 0, which suits any unit.
        for position in spellings.where(pc.greater(pc.abs(values), 0))[:1]:
            column.units.setdefault("", stored.cite(cells, position))
            _refuse_mixed_units(column)
    has_gaps = values.null_count and pa.types.is_floating(values.type)
    return values.fill_null(np.nan) if has_gaps else values


def _categories(cells: Any, column: FileColumn, stored: Stored) -> Any:
    """Only the distinct values are tidied and looked up."""
    if not pa.types.is_dictionary(cells.type):
        cells = (as_text(cells) if is_text(column.type.value_type) else cells).dictionary_encode()
    codes = cells.indices
    written = cells.dictionary.cast(column.type.value_type)
    values = written
    levels = pa.array(column.levels, written.type)
    if is_text(written.type):
        values = spellings.blank_out(
            spellings.tidy(values) if column.tidy else values, column.missing
        )
        if column.levels:
            values = pc.if_else(pc.is_in(written, levels), written, values)
    if not column.type.ordered:
        if values.equals(written) and not values.null_count:
            return pa.DictionaryArray.from_arrays(codes.cast(pa.int32()), values, safe=False)
        levels = values.unique().drop_null()
    places = pc.index_in(values, levels)
    if len(spellings.misfits(values, places)):
        texts = values.take(codes)
        for position in spellings.misfits(texts, places.take(codes))[:1]:
            raise ValueError(
                f"Column {column.name!r} holds {stored.cite(texts, position)}, which is not among "
                f"its ordered levels: {some_of(column.levels, 10)}."
            )
    return pa.DictionaryArray.from_arrays(places.take(codes), levels, ordered=column.type.ordered)


def convert(stored: Stored, column: FileColumn) -> Any:
    """The column's values in these rows, as an Arrow array of `column.type`."""
    if column.kind == "empty":
        return pa.nulls(len(stored.table))
    cells = stored.column(column.name)
    if pa.types.is_dictionary(column.type):
        return _categories(cells, column, stored)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary.take(cells.indices)
    is_parsed = column.takes_plain_numbers and pa.types.is_float64(cells.type)
    if (column.tidy and not is_parsed) or is_text(cells.type):
        cells = as_text(cells)
    if column.kind == "numbers":
        return _numbers(cells, column, stored)
    return (_parse(cells, column, stored) if is_text(cells.type) else cells).cast(column.type)
