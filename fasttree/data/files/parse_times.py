"""Parse dates, times of day and durations into microseconds.

A format becomes a regular expression whose named groups Arrow extracts. Arrow's own `strptime`
lacks fractions of a second, follows the locale, and in some versions takes 31 February for a date.
"""

import functools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TIMES_OF_DAY = "times of day"
DURATIONS = "durations"

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_SHORT_MONTHS = [name[:3] for name in _MONTHS.split()]
_SPACE = "[ \u202f]"  # Some locales put a narrow space before AM and PM.
_ZONE = r"(?:z|utc|gmt|(?P<zone_sign>[+-])(?P<zone_hour>\d\d)(?::?(?P<zone_minute>\d\d))?)"
_DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<short_year>\d\d)",
    "m": r"(?P<month>\d\d?)",
    "b": f"(?P<month_name>{'|'.join(_SHORT_MONTHS)})",
    "B": f"(?P<month_name>{'|'.join(_MONTHS.split())})",
    "d": r"(?P<day>\d\d?)",
    "j": r"(?P<day_of_year>\d{1,3})",
    "a": f"(?:{'|'.join(name[:3] for name in _WEEKDAYS.split())})",
    "A": f"(?:{'|'.join(_WEEKDAYS.split())})",
    **dict.fromkeys("HI", r"(?P<hour>\d\d?)"),
    "M": r"(?P<minute>\d\d?)",
    "S": r"(?P<second>\d\d?)",
    "f": r"(?P<fraction>\d+)",
    "p": "(?P<half>[ap])m",
    **dict.fromkeys("zZ", _ZONE),
    "%": "%",
}
_MINUTES = r":(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<fraction>\d+))?)?"
_AFTER_CLOCK = f"(?:{_SPACE}?(?P<half>[ap])m)?(?: ?{_ZONE})?"
_PATTERNS = {
    TIMES_OF_DAY: rf"(?P<hour>\d\d?){_MINUTES}{_AFTER_CLOCK}",
    DURATIONS: (
        r"(?:(?P<day_sign>-)?(?P<day>\d{1,7}) days?,? ?)?"
        rf"(?:(?P<sign>[+-])?(?P<hour>\d{{1,8}}){_MINUTES})?"
    ),
}
_SECOND = 10**6
_DAY = 86_400 * _SECOND
_LAST_SHORT_YEAR = 2068  # As in POSIX.
_DEFAULT_YEAR = 1900


@functools.cache
def pattern_of(text_format: str) -> re.Pattern[str]:
    """What a cell in a date format, TIMES_OF_DAY or DURATIONS matches, in Python and in Arrow.

    Raises KeyError or re.error for a date format with an unknown or a repeated directive.
    """
    pattern = _PATTERNS.get(text_format)
    if pattern is None:
        pattern = re.sub(r"(?s)%-?(.?)|.", _translate, text_format)
        if "<hour>" not in pattern and "<zone_sign>" not in pattern:
            pattern += rf"(?:(?:,? +|t)(?P<hour>\d\d?)(?:{_MINUTES})?{_AFTER_CLOCK})?"
    return re.compile(f"(?i)^{pattern}$", re.ASCII)


def _translate(token: re.Match[str]) -> str:
    if token[1] is not None:
        return _DIRECTIVES[token[1]]
    return f"{_SPACE}+" if token[0] == " " else re.escape(token[0])


def check_date_format(date_format: str) -> None:
    """Raise unless a format that the user gave can be used."""
    try:
        if "%" in date_format and pattern_of(date_format):
            return
    except (KeyError, re.error):
        pass
    raise ValueError(
        f"--date-format {date_format} is not a format like %d/%m/%Y. It may use each of these "
        f"once: {' '.join(f'%{letter}' for letter in _DIRECTIVES if letter != '%')}."
    )


class _Fields:
    """The groups of a pattern in each cell. A group that took no part is empty, or 0."""

    def __init__(self, matched: pa.StructArray) -> None:
        self._length = len(matched)
        names = (field.name for field in matched.type)
        self._texts = dict(zip(names, matched.flatten(), strict=True))

    def __contains__(self, name: str) -> bool:
        return name in self._texts

    def number(self, name: str, default: int = 0) -> np.ndarray:
        if name not in self:
            return np.full(self._length, default)
        digits = self._texts[name]
        if name == "fraction":
            digits = pc.utf8_slice_codeunits(pc.ascii_rpad(digits, 6, "0"), 0, 6)
        return pc.ascii_lpad(digits, 1, "0").cast(pa.int64()).fill_null(0).to_numpy()

    def choice(self, name: str, words: list[str]) -> np.ndarray:
        """Which of `words`, from 1, the group starts with. They all have the same length."""
        if name not in self:
            return np.zeros(self._length, np.int64)
        starts = pc.ascii_lower(pc.utf8_slice_codeunits(self._texts[name], 0, len(words[0])))
        return pc.index_in(starts, pa.array(words)).fill_null(-1).to_numpy() + 1

    def sign(self, name: str) -> np.ndarray:
        return 1 - 2 * self.choice(name, ["-"])


def parse_times(cells: pa.Array, text_format: str) -> pa.Array:
    """Microseconds since 1970, since midnight or in all, as int64. Null for a cell that fails."""
    matched = pc.extract_regex(cells, pattern_of(text_format).pattern)
    if matched.null_count == len(cells):
        return pa.nulls(len(cells), pa.int64())
    fields = _Fields(matched)
    values, is_valid = _read_clock(fields, is_duration=text_format == DURATIONS)
    if text_format == DURATIONS:
        values = (
            fields.sign("sign") * values + fields.sign("day_sign") * fields.number("day") * _DAY
        )
    elif text_format == TIMES_OF_DAY:
        # Without seconds, as in 09:00-12:00, a dash makes a range and not an offset.
        is_valid &= (fields.sign("zone_sign") > 0) | (fields.choice("second", [*"012345"]) > 0)
    else:
        days, is_date = _read_days(fields)
        values += days * _DAY
        is_valid &= is_date
    is_valid &= matched.is_valid().to_numpy(zero_copy_only=False)
    return pa.array(values, mask=~is_valid)


def _read_clock(fields: _Fields, is_duration: bool) -> tuple[np.ndarray, np.ndarray]:
    """Microseconds since midnight in UTC, which an offset may put before it, and their validity."""
    hour, minute, second = map(fields.number, ("hour", "minute", "second"))
    half = fields.choice("half", ["a", "p"])
    is_valid = (minute < 60) & (second < 60) & ((half == 0) | (hour <= 12))
    hour = np.where(half, hour % 12 + 12 * (half == 2), hour)
    clock = ((hour * 60 + minute) * 60 + second) * _SECOND + fields.number("fraction")
    if not is_duration:
        is_valid &= clock <= _DAY
    offset = fields.sign("zone_sign") * (
        60 * fields.number("zone_hour") + fields.number("zone_minute")
    )
    return clock - 60 * _SECOND * offset, is_valid


def _read_days(fields: _Fields) -> tuple[np.ndarray, np.ndarray]:
    """Days since 1970, and whether the calendar has them."""
    year = fields.number("year", _DEFAULT_YEAR)
    if "short_year" in fields:
        year = _LAST_SHORT_YEAR - (_LAST_SHORT_YEAR - fields.number("short_year")) % 100
    month = fields.number("month", 1)
    if "month_name" in fields:
        month = fields.choice("month_name", _SHORT_MONTHS)
    day = fields.number("day", 1)
    n_months = 1  # That the day may lie in.
    if "day_of_year" in fields:
        day = fields.number("day_of_year")
        n_months = 12
    months = (12 * (year - 1970) + month - 1).astype("M8[M]")
    first, stop = (
        (months + np.timedelta64(step, "M")).astype("M8[D]").view(np.int64)
        for step in (0, n_months)
    )
    days = first + day - 1
    return days, (month >= 1) & (month <= 12) & (day >= 1) & (days < stop)
