"""SQL that reads a column of numbers or levels as the fit did, and is NULL where it is missing.

A stored number is taken as it is. Text is read by the column's `CellFormat`, as `data.files` reads
it, and text that cannot be read stops the query.
"""

import contextlib
import math
from collections import defaultdict
from typing import NamedTuple

from fasttree.data.cell_format import CellFormat
from fasttree.data.files.parse import MISSING_TEXTS
from fasttree.data.levels import Levels
from fasttree.data.numeric import EXACT_LIMIT
from fasttree.export.sql_dialects import Dialect, DuckDB, quote_name

_GROUP_MARKS = "' \u2019\u2009\u202f"  # Besides the point or comma that is not the decimal mark.
_MINUS = "\u2212"
# The texts that DuckDB's reader of CSV files stores as booleans.
_BOOLEANS = dict.fromkeys(["true", "t", "yes"], "true") | dict.fromkeys(
    ["false", "f", "no"], "false"
)


class SqlColumn(NamedTuple):
    """A column of the table `t`. `cell_format` is None if the fit took its cells as stored."""

    dialect: Dialect
    name: str
    cell_format: CellFormat | None

    @property
    def cell(self) -> str:
        # Without its table, SQLite would read the quoted name of an absent column as text.
        return f"t.{quote_name(self.name)}"

    @property
    def was_text(self) -> bool:
        """Whether the fit trimmed and parsed text."""
        return bool(self.cell_format and self.cell_format.trimmed)

    @property
    def spelling(self) -> str | None:
        return self.cell_format.spelling if self.cell_format else None

    @property
    def markers(self) -> tuple[str, ...]:
        """The texts that the fit took for missing."""
        return self.cell_format.missing if self.cell_format else ()

    def clean_steps(self) -> list[str]:
        """Steps of a chain that give the trimmed text of a number or time, or NULL if missing."""
        dialect = self.dialect
        missing = self.markers if self.was_text else ("", *MISSING_TEXTS, *self.markers)
        is_missing = f"v IN ({dialect.literals(missing)})"
        return [dialect.trim(dialect.as_text(self.cell)), f"CASE WHEN NOT {is_missing} THEN v END"]

    def refuse(self, problem: str) -> str:
        """Stops the query, with a message that names the column and the cell."""
        dialect = self.dialect
        start = dialect.literal(f"Column {self.name!r} holds ")
        end = dialect.literal(f", {problem}")
        return dialect.fail(f"{start} || {dialect.as_text(self.cell)} || {end}")


# ---- Numbers


def _plain_numeral_steps(column: SqlColumn, unit: str) -> list[str]:
    """Steps that rewrite `v` without unit and grouping. What is malformed becomes '?'."""
    dialect = column.dialect
    # If the fit saw no decimal mark, a comma could be one, so it stays and is refused.
    point, gap = {"point": (".", ","), "comma": (",", "."), None: (".", " ")}[column.spelling]
    steps = [f"replace(v, '{_MINUS}', '-')"]
    if unit:
        sign = dialect.literal(unit)
        cases = (
            f"WHEN replace(v, ' ', '') IN ({dialect.literals([unit + '-', '-' + unit])}) THEN '0'"
        )
        if unit == "%":  # Beside 12%, a bare 0.5 could be 50%.
            cases += f" WHEN instr(v, '%') = 0 AND {dialect.glob('v', '*[1-9]*')} THEN '?'"
        bare = dialect.trim(f"replace(replace(v, {sign} || ' ', ''), {sign}, '')")
        steps.append(f"CASE {cases} ELSE {bare} END")
    steps.append(  # Accountants write -5 as (5) or 5-.
        "CASE WHEN v LIKE '(%)' THEN '-' || substr(v, 2, length(v) - 2) "
        "WHEN v LIKE '_%-' THEN '-' || substr(v, 1, length(v) - 1) ELSE v END"
    )
    with_one_gap = "v"
    for mark in _GROUP_MARKS.replace(gap, ""):
        with_one_gap = f"replace({with_one_gap}, {dialect.literal(mark)}, '{gap}')"
    ends_in_three_digits = dialect.glob("v || ';'", f"*[0-9]{gap}[0-9][0-9][0-9][^0-9{gap}]*")
    has_stray_gap = (
        f"{dialect.glob('v', f'*{point}*{gap}*')} OR ltrim(v, '+-') LIKE '0%' "
        f"OR NOT ({ends_in_three_digits})"
    )
    plain = f"replace(replace(v, '{gap}', ''), '{point}', '.')"
    checked = f"CASE WHEN instr(v, '{gap}') > 0 AND ({has_stray_gap}) THEN '?' ELSE {plain} END"
    return [*steps, with_one_gap, checked]


def _parse_numbers(column: SqlColumn) -> str:
    dialect = column.dialect
    cell_format = column.cell_format
    steps = column.clean_steps()
    words = {"inf": math.inf, "+inf": math.inf, "-inf": -math.inf}
    words |= {f"{word}inity": number for word, number in words.items()}
    value = dialect.parse_float("v")
    if cell_format and column.was_text and cell_format.kind == "numbers":
        steps += _plain_numeral_steps(column, cell_format.unit)
        value += " / 100" if cell_format.unit == "%" else ""
    else:
        words |= {"true": 1.0, "false": 0.0}
    cases = " ".join(f"WHEN '{word}' THEN {dialect.literal(words[word])}" for word in words)
    refusal = column.refuse("which is not written as the numbers of the fit were")
    value = f"coalesce({value}, CASE lower(v) {cases} ELSE {refusal} END)"
    return dialect.chain(*steps, f"CASE WHEN v IS NOT NULL THEN {value} END")


def read_numbers(column: SqlColumn) -> str:
    """The column as float64."""
    dialect = column.dialect
    value = dialect.as_float(column.cell)
    if column.cell_format or not isinstance(dialect, DuckDB):  # Its cast refuses other text.
        is_text = dialect.is_text(column.cell)
        value = f"CASE WHEN {is_text} THEN {_parse_numbers(column)} ELSE {value} END"
    markers = column.cell_format.missing_values if column.cell_format else []
    if not markers:
        return value
    return dialect.chain(value, f"CASE WHEN v NOT IN ({dialect.literals(markers)}) THEN v END")


# ---- Levels


def _as_stored(level: str) -> str | None:
    """How a database that stores a level as a number or a boolean writes it, less any ".0"."""
    with contextlib.suppress(ValueError):
        return str(int(level))
    with contextlib.suppress(ValueError):
        return repr(float(level)).removesuffix(".0")
    return _BOOLEANS.get(level.lower())


def _stored_as_text(column: SqlColumn, names: tuple[str, ...]) -> str:
    """The column as text. Importing a file may have made 7 of "007", or true of "Yes"."""
    dialect = column.dialect
    text = dialect.as_text(column.cell)
    levels_of = defaultdict(list)
    for name in names:
        if stored := _as_stored(name):
            levels_of[stored].append(name)
    if not levels_of:
        return text
    originals = {stored: first for stored, (first, *_) in levels_of.items() if stored != first}
    original = dialect.translate("v", originals)
    if ambiguous := [stored for stored, levels in levels_of.items() if len(levels) > 1]:
        refusal = column.refuse("which could be several categories. Store the column as text")
        is_ambiguous = f"v IN ({dialect.literals(ambiguous)})"
        original = f"CASE WHEN {is_ambiguous} THEN {refusal} ELSE {original} END"
    short = "CASE WHEN v LIKE '%.0' THEN substr(v, 1, length(v) - 2) ELSE v END"
    restored = dialect.chain(text, short, original)
    return f"CASE WHEN {dialect.is_number(column.cell)} THEN {restored} ELSE {text} END"


def _read_text(column: SqlColumn, names: tuple[str, ...]) -> str:
    dialect = column.dialect
    steps = [_stored_as_text(column, names)]
    if column.was_text:
        steps += [dialect.trim("v"), dialect.compose("v", names)]
    if missing := [text for text in column.markers if text not in names]:
        steps.append(f"CASE WHEN v NOT IN ({dialect.literals(missing)}) THEN v END")
    return dialect.as_text(dialect.chain(*steps) if len(steps) > 1 else steps[0])


def _read_values(column: SqlColumn, levels: Levels) -> str:
    """The column in a type whose values compare equal to the levels' literals."""
    if len(levels.value_kinds) > 1:
        kinds = " and ".join(sorted(levels.value_kinds))
        raise ValueError(f"Column {column.name!r} mixes {kinds}, which an SQL column cannot.")
    if "text" in levels.value_kinds:
        return _read_text(column, levels.names)
    if "numbers" not in levels.value_kinds:
        return column.cell
    if any(isinstance(name, int) and abs(name) >= EXACT_LIMIT for name in levels.names):
        return (
            f"CASE WHEN {read_numbers(column)} IS NOT NULL THEN CAST({column.cell} AS BIGINT) END"
        )
    return read_numbers(column)


def _name_literals(dialect: Dialect, levels: Levels) -> list[str]:
    return [dialect.literal(int(name) if isinstance(name, bool) else name) for name in levels.names]


def level_literals(dialect: Dialect, levels: Levels) -> list[str]:
    """What `read_levels` gives for each level of an unordered column."""
    if levels.pooled:
        return list(map(str, range(levels.n_numbers)))
    return _name_literals(dialect, levels)


def read_levels(column: SqlColumn, levels: Levels, unseen_as_null: bool) -> str:
    """The levels' numbers if they are ordered or pooled, and otherwise the column's values.

    With `unseen_as_null`, such a value is NULL unless it is a level.
    """
    dialect = column.dialect
    values = _read_values(column, levels)
    names = _name_literals(dialect, levels)
    if not (levels.ordered or levels.pooled):
        if not unseen_as_null:
            return values
        return dialect.chain(values, f"CASE WHEN v IN ({', '.join(names)}) THEN v END")
    cases = [f"WHEN v = {name} THEN {number}" for number, name in enumerate(names)]
    if levels.pooled:
        cases.append(f"WHEN v IS NOT NULL THEN {levels.unnamed}")
    return dialect.chain(values, f"CASE {' '.join(cases)} END")
