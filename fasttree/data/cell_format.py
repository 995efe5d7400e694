"""`CellFormat`: how a fit read the cells of one column, so that later rows are read alike."""

import contextlib
import functools
import re
from dataclasses import dataclass

DECIMAL_MARKS = ("point", "comma")
FORMAT_ZONES = (None, "UTC", "offsets")
FORMAT_KINDS = ("numbers", "booleans", "dates", "times of day", "durations", "categories")


@dataclass(frozen=True)
class CellFormat:
    """How the text of a column becomes values.

    A cell is trimmed, then compared with `missing`, then parsed. One that does not parse is an
    error. A cell that equals one of the model's levels as it stands is that level.

    Attributes
    ----------
    kind : {"numbers", "booleans", "dates", "times of day", "durations", "categories"}
        What the text spells. Booleans are `true` and `false` in any case, and count as 1 and 0.
        Times with an offset are converted to UTC.
    spelling : str or None
        For numbers, the decimal mark: "point" or "comma". The other mark, spaces and apostrophes
        may group digits. None means that the fit saw only plain numbers such as 12 or 3.750.
        For dates, a format such as "%d/%m/%Y". A time may follow, and ISO 8601 is always accepted.
    unit : str
        The currency sign of numbers, which is dropped, or "%", which divides them by 100.
        Empty if they had no sign.
    missing : tuple of str
        The texts that mean missing. Among numbers, one such as "-999" matches by value.
    trimmed : bool
        Whether no-break spaces became spaces, outer white space was removed, and the text was put
        in Unicode's form NFC.
    zone : {None, "UTC", "offsets"}
        Whether dates or times of day had no zone, only UTC, or other offsets. Times with such an
        offset and times without a zone could be hours apart, so they do not mix.
    nanoseconds : bool
        Whether dates keep nine decimals of a second, and not six.
    """

    kind: str
    spelling: str | None = None
    unit: str = ""
    missing: tuple[str, ...] = ()
    trimmed: bool = True
    zone: str | None = None
    nanoseconds: bool = False

    @property
    def missing_values(self) -> list[float]:
        """The numbers that mean missing."""
        values = []
        for text in missing_numbers(self.missing):
            with contextlib.suppress(ValueError):  # Such as 1,5 beside decimal points.
                values.append(float(text.replace(",", ".") if self.spelling == "comma" else text))
        return values


@functools.lru_cache(maxsize=16)
def missing_numbers(missing: tuple[str, ...]) -> tuple[str, ...]:
    """Those texts for missing that spell a number, such as "-999"."""
    number = r"(?i)\s*[+-]?([\d.,]*\d[.,]?(e[+-]?\d+)?|inf|infinity)\s*"
    return tuple(text for text in missing if re.fullmatch(number, text))
