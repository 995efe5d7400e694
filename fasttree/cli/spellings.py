"""The ways in which people write numbers and dates, as SQL that turns a text `cell` into a DOUBLE.

Each expression is NULL where the cell is not written that way.
"""

from fasttree.cli.options import DecimalMark

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N", "?")

ISO_DATE = "%Y-%m-%d"
_YEAR_LAST = ("%d/%m/%y", "%m/%d/%y", "%d/%m/%Y", "%m/%d/%Y")
DATE_FORMATS = (
    *(ISO_DATE, "%Y/%m/%d", "%Y.%m.%d"),
    *(order.replace("/", mark) for order in _YEAR_LAST for mark in "/.-"),
    *("%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def number(mark: DecimalMark) -> str:
    """Numbers with this decimal mark, and perhaps grouped digits, a currency sign or a % sign."""
    point, group = (".", ",") if mark is DecimalMark.POINT else (",", ".")
    bare = r"regexp_replace(replace(cell, chr(8722), '-'), '\pZ*[\p{Sc}%]\pZ*', '')"
    signed = rf"regexp_replace({bare}, '^\((.*)\)$|^(.*)-$', '-\1\2')"  # Ledgers' (5) and 5-.
    groups = rf"[{group}''\x{{2019}}\pZ]"
    whole = rf"(\d*|[1-9]\d{{0,2}}({groups}\d{{2,3}})*{groups}\d{{3}})"
    shape = rf"(?i)[+-]?({whole}([{point}]\d*)?(e[+-]?\d+)?|inf|infinity)"
    plain = f"replace(regexp_replace({signed}, '{groups}', '', 'g'), '{point}', '.')"
    return f"""CASE WHEN regexp_full_match({signed}, '{shape}')
        THEN TRY_CAST({plain} AS DOUBLE) / if(contains(cell, '%'), 100, 1) END"""


WITH_UNIT = r"regexp_full_match(cell, '[+-]?\d[\d.,]* ?[^\d]{1,8}')"


def days(moment: str) -> str:
    return f"epoch({moment}) / 86400"


def date(date_format: str) -> str:
    """Days since 1970, of dates in this format with or without a time."""
    formats = ", ".join(sql_text(date_format + clock) for clock in _CLOCKS)
    moment = f"try_strptime(cell, [{formats}])"
    if date_format == ISO_DATE:
        moment = f"""coalesce({moment}, CASE WHEN regexp_matches(cell, '^\\d{{4}}-')
            THEN TRY_CAST(cell AS TIMESTAMPTZ)::TIMESTAMP END)"""
    # %Y also takes two digits, for a year in antiquity.
    return f"CASE WHEN year({moment}) >= 100 THEN {days(moment)} END"


TIME_OF_DAY = r"""CASE WHEN regexp_matches(cell, '^\d\d?:\d\d') THEN
    epoch(coalesce(try_strptime(cell, ['%I:%M %p', '%I:%M:%S %p'])::TIME, TRY_CAST(cell AS TIME)))
    END"""
