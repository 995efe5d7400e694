"""A table of results that shows itself in a terminal and in a notebook."""

import html
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from fasttree.display.strings import counted, printable, spread_of, terminal_width, value_text
from fasttree.public import with_plain_signatures

if TYPE_CHECKING:
    import pandas

# Notebooks typeset what stands between two dollar signs, but not within these CSS classes.
NO_MATH_CLASSES = "tex2jax_ignore mathjax_ignore"

_MAX_ROWS_SHOWN = 60
_ROWS_AT_EACH_END = 10


def escape_html(text: str) -> str:
    """Escape both markup and control characters."""
    return html.escape(printable(text))


def _cell_text(value: Any, spread: Any) -> str:
    if isinstance(value, np.ndarray):
        spreads = np.broadcast_to(spread, value.shape)
        return f"[{', '.join(map(_cell_text, value, spreads))}]"
    if isinstance(value, float | np.floating):
        return value_text(float(value), spread)
    return printable(value)


class _TextColumn(NamedTuple):
    """A column's heading and then its cells, as text."""

    cells: list[str]
    aligns_right: bool

    def padded(self) -> list[str]:
        widths = list(map(terminal_width, self.cells))
        widest = max(widths)
        spaces = [" " * (widest - width) for width in widths]
        pairs = zip(self.cells, spaces, strict=True)
        return [space + cell if self.aligns_right else cell + space for cell, space in pairs]

    def as_html(self) -> list[str]:
        style = f"text-align:{'right' if self.aligns_right else 'left'}"
        heading, *cells = map(escape_html, self.cells)
        body = [f'<td style="{style}">{cell}</td>' for cell in cells]
        return [f'<th style="{style}">{heading}</th>', *body]


def _paragraph(text: str) -> str:
    return f"<p>{escape_html(text)}</p>" if text else ""


@with_plain_signatures
class ResultTable:
    """Named columns of equal length.

    `table["gain"]` and `table.gain` are a column's array. `table[rows]`, with a slice, a mask or
    positions, is a table of those rows, and `table[0]` is one row as a dict. A long table prints
    only its two ends; `to_text()` gives every row.

    Attributes
    ----------
    columns : dict of str to ndarray
        The columns, by name.
    title : str
        The line that is printed above the table, if any.
    """

    def __init__(self, columns: Mapping[str, ArrayLike], title: str = "") -> None:
        self.columns = {name: np.asarray(column) for name, column in columns.items()}
        self.title = title

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @overload
    def __getitem__(self, key: str) -> np.ndarray: ...
    @overload
    def __getitem__(self, key: int | np.integer) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, key: slice | list[int] | np.ndarray) -> Self: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.columns[key]
        selected = {name: column[key] for name, column in self.columns.items()}
        return selected if isinstance(key, int | np.integer) else self._with_rows(selected)

    def _with_rows(self, columns: dict[str, np.ndarray]) -> "ResultTable":
        """The table that indexing gives for these rows."""
        return type(self)(columns)

    def __getattr__(self, name: str) -> np.ndarray:
        try:
            return self.__dict__["columns"][name]  # `self.columns` would recurse in unpickling.
        except KeyError:
            raise AttributeError(f"This table has no column or attribute {name!r}.") from None

    def to_dict(self) -> dict[str, Any]:
        """Return the columns in the form that the constructors of pandas, Polars and Arrow take.

        Returns
        -------
        dict of str to ndarray or list
            The columns, by name. Those of objects or of two dimensions are lists.
        """
        return {
            name: column.tolist() if column.ndim > 1 or column.dtype == object else column
            for name, column in self.columns.items()
        }

    def to_pandas(self) -> "pandas.DataFrame":
        """Convert the table for pandas.

        Returns
        -------
        pandas.DataFrame
            The columns of `to_dict`.
        """
        import pandas

        return pandas.DataFrame(self.to_dict())

    def _text_columns(self, max_rows: int | None) -> tuple[list[_TextColumn], str]:
        """Return the columns as text, and a footer if rows were left out."""
        n_rows = len(self)
        is_cut = max_rows is not None and n_rows > max_rows
        n_at_each_end = min(_ROWS_AT_EACH_END, (max_rows or 0) // 2)
        text_columns = []
        for name, column in self.columns.items():
            if is_cut:
                shown = [*column[:n_at_each_end], "...", *column[n_rows - n_at_each_end :]]
            else:
                shown = list(column)
            is_numeric = column.dtype.kind in "iuf" and column.ndim == 1
            spread = spread_of(column) if column.dtype.kind == "f" else 0.0
            cells = [_cell_text(value, spread) for value in shown]
            text_columns.append(_TextColumn([printable(name), *cells], is_numeric))
        footer = f"{counted(n_rows, 'row')}; to_text() gives all" if is_cut else ""
        return text_columns, footer

    def to_text(self, most_rows: int | None = None) -> str:
        """Write the table as aligned lines of text.

        Parameters
        ----------
        most_rows : int, default=None
            Of a table with more rows than this, write only the first and last few. None writes all.

        Returns
        -------
        str
            The title, the headings and a line for each row.
        """
        columns, footer = self._text_columns(most_rows)
        rows = zip(*(column.padded() for column in columns), strict=True)
        lines = [printable(self.title), *("  ".join(row).rstrip() for row in rows), footer]
        return "\n".join(line for line in lines if line)

    def __repr__(self) -> str:
        return self.to_text(_MAX_ROWS_SHOWN)

    def _repr_html_(self) -> str:
        columns, footer = self._text_columns(_MAX_ROWS_SHOWN)
        rows = zip(*(column.as_html() for column in columns), strict=True)
        heading, *body = (f"<tr>{''.join(row)}</tr>" for row in rows)
        table = f"<table><thead>{heading}</thead><tbody>{''.join(body)}</tbody></table>"
        content = _paragraph(self.title) + table + _paragraph(footer)
        return f'<div class="{NO_MATH_CLASSES}">{content}</div>'
