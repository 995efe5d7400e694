"""Plain text output."""

from collections.abc import Sequence

import click


def print_rows(rows: Sequence[Sequence[str]]) -> None:
    """Indented rows of aligned cells; later cells may be left off."""
    n_columns = max(map(len, rows), default=0)
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(n_columns)]
    for row in rows:
        click.echo("  " + "   ".join(map(str.ljust, row, widths)).rstrip())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def some_of(texts: Sequence[str], most: int = 4) -> str:
    """The first few texts, quoted, so that control characters in a file stay harmless."""
    return ", ".join([repr(text[:30]) for text in texts[:most]] + ["..."] * (len(texts) > most))
