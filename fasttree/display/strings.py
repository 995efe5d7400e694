"""Turn users' names and numbers into strings that are safe to show."""

import math
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# From here on a float has no reliable decimals, and is written with an exponent.
HUGE = 1e15
_TINY = 1e-4  # So is a figure below this.
_DIGITS = 4
_NOISE = 1e-10  # Figures that differ by a smaller share differ only by rounding errors.

# Controls, surrogates, unassigned characters, line breaks and invisible marks of direction.
_HIDDEN_CATEGORIES = ("Cc", "Cf", "Cs", "Cn", "Zl", "Zp")
_JOINERS = "\u200c\u200d"  # Invisible too, but Persian and emoji are spelled with these.


def _escape_if_hidden(character: str) -> str:
    if unicodedata.category(character) in _HIDDEN_CATEGORIES and character not in _JOINERS:
        return ascii(character)[1:-1]
    return character


def printable(value: object) -> str:
    r"""Return `str(value)` on one line, with control characters escaped, as in `\n` and `\x1b`."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(map(_escape_if_hidden, text))


def shorten(text: str, max_length: int) -> str:
    """Cut the middle out of a long text, since long names tend to differ at their ends."""
    if len(text) <= max_length:
        return text
    n_tail = (max_length - 1) // 3
    n_head = max_length - 1 - n_tail
    return f"{text[:n_head]}…{text[len(text) - n_tail :]}"


def _character_width(character: str) -> int:
    if unicodedata.east_asian_width(character) in ("W", "F"):
        return 2
    return 0 if unicodedata.combining(character) else 1


def terminal_width(text: str) -> int:
    """Return how many columns of a terminal `text` takes."""
    if text.isascii():
        return len(text)
    return sum(map(_character_width, text))


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def number_text(value: float, decimals: int = 3, padded: bool = False) -> str:
    """Round `value` to `decimals` places, or use an exponent if it is huge or would read as 0.

    `padded` keeps trailing zeros.
    """
    rounded = round(float(value), decimals) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    reads_as_zero = value != 0 and rounded == 0
    if math.isfinite(value) and (abs(value) >= HUGE or reads_as_zero):
        return f"{value:.{max(decimals, 1)}g}"
    return f"{rounded:.{decimals}f}" if padded else repr(rounded)


def spread_of(values: ArrayLike) -> Any:
    """Return the range of the finite `values` along their first axis, for `value_text`."""
    numbers = np.asarray(values, float)
    is_finite = np.isfinite(numbers)
    highest = numbers.max(axis=0, where=is_finite, initial=-math.inf)
    lowest = numbers.min(axis=0, where=is_finite, initial=math.inf)
    with np.errstate(over="ignore"):
        return np.maximum(highest - lowest, 0.0)


def value_text(value: float, spread: float = 0.0, min_decimals: int = 0) -> str:
    """Round a figure for reading: to four digits, but not before the decimal point.

    `spread` is the range of the figures that it will be compared with. If that is small, it keeps
    three digits of the range, so that 2007.25 and 2007.5 do not both read as 2007.
    """
    value = float(value) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    size = abs(value)
    if value and not _TINY <= size < HUGE:
        return f"{value:.{_DIGITS}g}"
    if spread > size * _NOISE:
        size = min(size, 10 * float(spread))
    decimals = _DIGITS - 1 - math.floor(math.log10(size or 1))
    whole, _, fraction = f"{value:.{max(decimals, min_decimals)}f}".partition(".")
    fraction = fraction.rstrip("0").ljust(min_decimals, "0")
    return f"{whole}.{fraction}" if fraction else whole


def with_share(label: str, share: float) -> str:
    """Return a class with its share, such as "yes (95.0%)". Only a share of 1 reads as 100%."""
    shown = min(share, 0.999) if share < 1 else 1
    return f"{label} ({shown:.1%})"
