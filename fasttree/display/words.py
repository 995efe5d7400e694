"""Users' names and numbers as text that is safe to show."""

import math
import unicodedata
from typing import Any

# Controls, surrogates, unassigned characters, line breaks and invisible marks of direction.
_HIDDEN = ("Cc", "Cf", "Cs", "Cn", "Zl", "Zp")
_JOINERS = "\u200c\u200d"  # Persian and emoji are spelled with these.


def printable(value: Any) -> str:
    r"""`str(value)` on one line, with control characters spelled out, as in `\n` and `\x1b`."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(
        ascii(own)[1:-1] if unicodedata.category(own) in _HIDDEN and own not in _JOINERS else own
        for own in text
    )


def shorten(text: str, most: int) -> str:
    """At most `most` characters. The middle goes, since long names tend to differ at the ends."""
    if len(text) <= most:
        return text
    tail = (most - 1) // 3
    return f"{text[: most - 1 - tail]}…{text[len(text) - tail :]}"


def columns_taken(text: str) -> int:
    """How wide a terminal shows `text`."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(own) in "WF" else not unicodedata.combining(own)
        for own in text
    )


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def number_text(value: float, decimals: int = 3, padded: bool = False) -> str:
    """`value` to `decimals` places, or with an exponent if it is huge or would seem to be 0.

    `padded` keeps trailing zeros.
    """
    rounded = round(float(value), decimals)
    if math.isfinite(value) and (abs(value) >= 1e15 or (value and not rounded)):
        return f"{value:.{max(decimals, 1)}g}"
    return f"{rounded + 0.0:.{decimals}f}" if padded else repr(rounded + 0.0)


def value_text(value: float) -> str:
    """A prediction where the user has set no decimals: small ones keep four digits."""
    return f"{value:.4g}" if 0 < abs(value) < 1 else number_text(value)


def with_share(label: str, share: float) -> str:
    """Such as 'yes (95.0%)'. Only a share of 1 reads as 100%."""
    return f"{label} ({min(share, 0.999) if share < 1 else 1:.1%})"
