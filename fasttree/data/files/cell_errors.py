"""The errors for cells that do not fit their column, or that could mean two things."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

# Quotes the cell at a position for a message, with its row and its file if it has those.
Cite = Callable[[pa.Array, Any], str]

_MAX_ERRORS_SHOWN = 20


class CellError(ValueError):
    """What is wrong with a column's cells, and which of the reader's options would help.

    The two are kept apart, since a frame has other remedies than a file.
    """

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".rstrip()


def raise_together(errors: Sequence[ValueError], remedy: str = "") -> None:
    """Raise one error for all columns at fault, so that the user need not find them one by one."""
    lines = list(map(str, errors[:_MAX_ERRORS_SHOWN]))
    if len(errors) > len(lines):
        lines.append(f"There are faults in {len(errors) - len(lines):,} more columns.")
    if lines:
        raise ValueError("\n".join([*lines, remedy]).rstrip())


def stray_cell_error(name: str, kind: str, citation: str, is_required: bool) -> CellError:
    """`is_required` means that the kind was not inferred, but given by the user or by a model."""
    if is_required:
        return CellError(
            f"Column {name!r} must hold {kind}, but it holds {citation}.",
            "Correct that cell, or name its text with --missing.",
        )
    return CellError(
        f"Column {name!r} holds {kind}, but also {citation}.",
        "Correct that cell, name its text with --missing, or name the column with --text to read "
        "it as categories.",
    )


def unclear_date_error(name: str, citation: str, first: str, second: str) -> CellError:
    return CellError(
        f"Column {name!r} holds {citation}, which may be either of two dates.",
        f"Give --date-format {first} or --date-format {second}.",
    )


def unclear_mark_error(name: str, citation: str) -> CellError:
    return CellError(
        f"Column {name!r} holds {citation}, which may have decimals or thousands.",
        "Give --decimal point or --decimal comma.",
    )
