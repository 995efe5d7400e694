"""SQL that reads a column of times as the fit did, and is NULL where it is missing."""

import re

from fasttree.data.times import NANOSECONDS, Times, zones_conflict
from fasttree.export.sql_columns import SqlColumn
from fasttree.export.sql_dialects import SQLite

_BILLION = 10**9
_SECONDS_PER_DAY = 86_400
_DIGITS = "0123456789"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_ISO = r"\d{4}-\d\d?-\d\d?([ T][\d:.]+)?"
_ZONE = r"(?i)(:\d\d(?:\.\d+)?(?: ?[AP]M)?) ?(Z|UTC|GMT|([+-])(\d\d):?(\d\d)?)$"
_THREE_NUMBERS = re.compile(r"%([dmyY])([-./])%([dmyY])\2%([dmyY])")


def _modulo(value: str, divisor: int) -> str:
    """A remainder that is never negative, unlike that of SQL's `%`."""
    return f"(({value} % {divisor} + {divisor}) % {divisor})"


def _as_number(column: SqlColumn, times: Times, seconds: str, nanoseconds: str) -> str:
    """Whole seconds and the nanoseconds beyond. This follows `Times.read`, to round alike."""
    divide = column.dialect.integer_division
    if times.unit == "D":
        ns_per_unit = _SECONDS_PER_DAY * _BILLION
        second_of_day = _modulo(seconds, _SECONDS_PER_DAY)
        units = f"({seconds} - {second_of_day}) {divide} {_SECONDS_PER_DAY}"
        remainder = f"{second_of_day} * {_BILLION} + {nanoseconds}"
    else:
        ns_per_unit = NANOSECONDS[times.unit]
        units = f"{seconds} * {_BILLION // ns_per_unit} + {nanoseconds} {divide} {ns_per_unit}"
        remainder = f"{nanoseconds} % {ns_per_unit}"
    fraction = f"CAST({remainder} AS DOUBLE) / {ns_per_unit}"
    return f"CAST({units} - ({times.origin}) AS DOUBLE) + {fraction}"


def _check_zone(column: SqlColumn, times: Times, value: str, has_zone: str, offset: str) -> str:
    """`value`, unless only one of the cell and the fit has a zone, and that is not UTC."""
    if column.cell_format and column.was_text:
        had_zone = column.cell_format.zone is not None
        was_local = column.cell_format.zone == "offsets"
    else:
        had_zone = times.zone is not None
        was_local = zones_conflict(times.zone, None)
    if not had_zone:
        refusal = column.refuse(f"but the {times.kind} of the fit had no time zone")
        return f"CASE WHEN {offset} <> 0 THEN {refusal} ELSE {value} END"
    if was_local:
        refusal = column.refuse(f"but the {times.kind} of the fit had a time zone other than UTC")
        return f"CASE WHEN NOT ({has_zone}) THEN {refusal} ELSE {value} END"
    return value


def _unreadable(column: SqlColumn, times: Times) -> str:
    return column.refuse(f"which this query cannot read as {times.kind}. Write it as in ISO 8601")


def _date_format(column: SqlColumn, times: Times) -> str | None:
    """The format of the fit's dates, unless it is ISO 8601, which is always accepted."""
    return column.spelling if times.kind == "dates" and column.spelling != "%Y-%m-%d" else None


def _count_decimals(column: SqlColumn) -> int:
    """The decimals of a second that the fit kept."""
    cell_format = column.cell_format
    return 6 if cell_format and column.was_text and not cell_format.nanoseconds else 9


# ---- DuckDB


def _nanoseconds(value: str) -> str:
    return f"epoch_us({value})::HUGEINT * 1000"


def _parse_in_duckdb(column: SqlColumn, times: Times) -> str:
    """The nanoseconds that the cell's text spells."""
    dialect = column.dialect
    steps = column.clean_steps()
    if _count_decimals(column) == 6:
        steps.append(r"regexp_replace(v, '(:\d\d\.\d{6})\d+', '\1')")
    if times.kind == "durations":
        value = _nanoseconds(r"TRY_CAST(regexp_replace(v, '(days?),? \+?', '\1 ') AS INTERVAL)")
        value = f"coalesce({value}, {_unreadable(column, times)})"
        return dialect.chain(*steps, f"CASE WHEN v IS NOT NULL THEN {value} END")
    if times.kind == "times of day":
        steps.append("'1970-01-01 ' || v")
    # DuckDB's casts would take the session's zone for a time without one, so zones are read here.
    steps.append(
        f"{{'local': regexp_replace(v, '{_ZONE}', '\\1'), "
        f"'zone': regexp_extract(v, '{_ZONE}', ['clock', 'name', 'sign', 'hours', 'minutes'])}}"
    )
    # With a dot, `v` would be the table's column of that name, if there is one.
    local = "v['local']"
    is_iso = rf"regexp_full_match({local}, '{_ISO}')"
    readings = [
        f"CASE WHEN {is_iso} THEN epoch_ns(TRY_CAST({local} AS TIMESTAMP_NS)) END",
        f"CASE WHEN {is_iso} THEN {_nanoseconds(f'TRY_CAST({local} AS TIMESTAMP)')} END",
    ]
    date_format = _date_format(column, times) or "%Y-%m-%d"
    date = f"try_strptime({local}, [{dialect.literals(date_format + clock for clock in _CLOCKS)}])"
    # %Y also accepts two digits, and would take them for a year in antiquity.
    readings.append(f"CASE WHEN year({date}) >= 100 THEN {_nanoseconds(date)} END")
    minutes = "(60 * ('0' || v['zone']['hours'])::BIGINT + ('0' || v['zone']['minutes'])::BIGINT)"
    offset = f"(v['zone']['sign'] || '1')::BIGINT * {minutes} * {60 * _BILLION}"
    value = f"coalesce({', '.join(readings)}, {_unreadable(column, times)}) - {offset}"
    value = _check_zone(column, times, value, "v['zone']['name'] <> ''", minutes)
    return dialect.chain(*steps, f"CASE WHEN {local} IS NOT NULL THEN {value} END")


def _read_in_duckdb(column: SqlColumn, times: Times) -> str:
    """Every branch must bind for every type of column, so each casts it to the type it is for."""
    cell = column.cell
    by_type = {
        "durations": {"INTERVAL": _nanoseconds(f"{cell}::INTERVAL")},
        "times of day": {
            "TIME": _nanoseconds(f"{cell}::TIME"),
            "TIME_NS": f"epoch_ns({cell}::TIME_NS)",
        },
        "dates": {
            "TIMESTAMP WITH TIME ZONE": _nanoseconds(f"{cell}::TIMESTAMPTZ"),
            "TIMESTAMPTZ_NS": f"epoch_ns({cell}::TIMESTAMPTZ_NS)",
        },
    }[times.kind]
    cases = [f"WHEN typeof({cell}) = '{name}' THEN {value}" for name, value in by_type.items()]
    if times.kind == "dates" and not zones_conflict(times.zone, None):
        cases += [
            f"WHEN typeof({cell}) = 'TIMESTAMP_NS' THEN epoch_ns({cell}::TIMESTAMP_NS)",
            f"WHEN regexp_matches(typeof({cell}), '^(DATE|TIMESTAMP)') "
            f"THEN {_nanoseconds(f'{cell}::TIMESTAMP')}",
        ]
    total = f"CASE {' '.join(cases)} ELSE {_parse_in_duckdb(column, times)} END"
    nanoseconds = _modulo("v", _BILLION)
    seconds = f"((v - {nanoseconds}) // {_BILLION})"
    return column.dialect.chain(total, _as_number(column, times, seconds, nanoseconds))


# ---- SQLite


def _to_iso_in_sqlite(date_format: str | None) -> list[str]:
    """Steps that turn `v` into ISO 8601, if the format is three numbers and `v` is in it."""
    fields = _THREE_NUMBERS.fullmatch(date_format or "")
    if not fields or sorted(fields[0].lower()[1::3]) != [*"dmy"]:
        return []
    mark = fields[2]
    names = [{"d": "day", "m": "month"}.get(fields[group], "year") for group in (1, 3, 4)]
    steps = ["v, v AS rest, '' AS marks"]
    for n_known, name in enumerate(names):
        after = f"ltrim(rest, '{_DIGITS}')"
        number = f"substr(rest, 1, length(rest) - length({after})) AS {name}"
        rest = f"substr({after}, 2) AS rest, marks || substr({after}, 1, 1) AS marks"
        steps.append(", ".join(["v", *names[:n_known], number, rest]))
    is_short = "%y" in fields[0]
    year = "year + CASE WHEN year + 0 < 69 THEN 2000 ELSE 1900 END" if is_short else "year"
    fits = f"rtrim(marks) = '{mark * 2}' AND length(year) = {2 if is_short else 4}"
    iso = f"printf('%04d-%02d-%02d %s', {year}, month, day, rest)"
    return [*steps, f"CASE WHEN {fits} THEN {iso} ELSE v END AS v"]


def _read_in_sqlite(dialect: SQLite, column: SqlColumn, times: Times) -> str:
    if times.kind == "durations":
        raise ValueError(
            f"Column {column.name!r} holds durations, for which SQLite has no type. Convert them "
            "to numbers and fit again, or use dialect='duckdb'."
        )
    steps = [f"{step} AS v" for step in column.clean_steps()]
    if times.kind == "times of day":
        steps.append("'1970-01-01 ' || v AS v")
    steps += _to_iso_in_sqlite(_date_format(column, times))
    # SQLite's own functions round to milliseconds, and know only some ways to write a zone.
    after_clock = f"ltrim(substr(v, 12), '{_DIGITS}:.')"
    steps.append(
        "substr(v, 1, 10) AS day, upper(substr(v, 11, 1)) AS mark, "
        f"substr(v, 12, length(substr(v, 12)) - length({after_clock})) AS clock, "
        f"upper(replace(trim({after_clock}), ':', '')) AS zone"
    )
    steps.append(
        "day, mark, zone, CASE WHEN clock LIKE '_:%' THEN '0' ELSE '' END || clock AS clock"
    )
    is_offset = "zone GLOB '[+-][0-9][0-9]' OR zone GLOB '[+-][0-9][0-9][0-9][0-9]'"
    minutes = "60 * substr(zone, 2, 2) + substr(zone, 4)"
    n_digits = _count_decimals(column)
    steps.append(
        f"day, zone, CASE WHEN zone IN ('', 'Z', 'UTC', 'GMT') THEN 0 WHEN {is_offset} "
        f"THEN (substr(zone, 1, 1) || '60') * ({minutes}) END AS shift, "
        "CASE WHEN date(day, '+0 days') = day AND mark IN ('', ' ', 'T') "
        "THEN strftime('%s', day || ' ' || substr(clock, 1, 8)) END AS local, "
        f"substr(substr(clock, 10, {n_digits}) || '000000000', 1, 9) + 0 AS nanoseconds"
    )
    seconds = _check_zone(column, times, "local - shift", "zone <> ''", "shift")
    steps.append(
        f"CASE WHEN day IS NULL THEN NULL WHEN local - shift IS NULL "
        f"THEN {_unreadable(column, times)} ELSE {seconds} END AS seconds, nanoseconds"
    )
    return dialect.chain_rows(*steps, _as_number(column, times, "seconds", "nanoseconds"))


def read_times(column: SqlColumn, times: Times) -> str:
    """The column's times as the numbers that the trees compare."""
    if isinstance(column.dialect, SQLite):
        return _read_in_sqlite(column.dialect, column, times)
    return _read_in_duckdb(column, times)
