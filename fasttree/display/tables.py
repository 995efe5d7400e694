"""A table of results that shows itself in a terminal and in a notebook."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fasttree.display.words import columns_taken, counted, printable

# Notebooks typeset what stands between two dollar signs, but not within these classes.
NO_MATH = "tex2jax_ignore mathjax_ignore"

_MOST_ROWS_SHOWN = 60
_ROWS_AT_EACH_END = 10


def _cell(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"[{', '.join(map(_cell, value))}]"
    if isinstance(value, float | np.floating):
        is_large = 1000 <= abs(float(value)) < 1e15
        return f"{value:.1f}".removesuffix(".0") if is_large else f"{value + 0.0:.4g}"
    return printable(value)


class ResultTable:
    """Named columns of equal length. `table["gain"]` and `table.gain` are a column's array.

    `table[rows]`, with a slice, a mask or positions, is a table of those rows. A long table shows
    only its two ends; `to_text()` gives every row.
    """

    def __init__(self, columns: Mapping[str, ArrayLike], title: str = "") -> None:
        self.columns = {name: np.asarray(column) for name, column in columns.items()}
        self.title = title

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.columns[key]
        picked = {name: column[key] for name, column in self.columns.items()}
        return picked if isinstance(key, int | np.integer) else type(self)(picked)

    def __getattr__(self, name: str) -> np.ndarray:
        try:
            return self.__dict__["columns"][name]
        except KeyError:
            raise AttributeError(f"This table has no column or attribute {name!r}.") from None

    def to_dict(self) -> dict[str, Any]:
        """The columns, as the constructors of pandas, Polars and Arrow take them."""
        return {
            name: own.tolist() if own.ndim > 1 or own.dtype == object else own
            for name, own in self.columns.items()
        }

    def to_pandas(self) -> Any:
        """The table as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self.to_dict())

    def _cells(self, most_rows: int | None) -> tuple[list[list[str]], list[bool], str]:
        """Each column's heading and cells, whether it is set to the right, and a last line."""
        n_rows = len(self)
        is_cut = most_rows is not None and n_rows > most_rows
        end = min(_ROWS_AT_EACH_END, (most_rows or 0) // 2)
        cells = [
            [printable(name), *map(_cell, own[:end]), "...", *map(_cell, own[n_rows - end :])]
            if is_cut
            else [printable(name), *map(_cell, own)]
            for name, own in self.columns.items()
        ]
        to_right = [own.dtype.kind in "iuf" and own.ndim == 1 for own in self.columns.values()]
        return cells, to_right, f"{counted(n_rows, 'row')}; to_text() gives all" * is_cut

    def to_text(self, most_rows: int | None = None) -> str:
        """Aligned lines of text: only the first and last if there are more than `most_rows`."""
        cells, to_right, remark = self._cells(most_rows)
        for column, right in zip(cells, to_right, strict=True):
            widths = list(map(columns_taken, column))
            widest = max(widths)
            pads = (" " * (widest - width) for width in widths)
            column[:] = [p + c if right else c + p for c, p in zip(column, pads, strict=True)]
        lines = ("  ".join(row).rstrip() for row in zip(*cells, strict=True))
        return "\n".join(filter(None, [printable(self.title), *lines, remark]))

    def __repr__(self) -> str:
        return self.to_text(_MOST_ROWS_SHOWN)

    def _repr_html_(self) -> str:
        cells, to_right, remark = self._cells(_MOST_ROWS_SHOWN)
        rows = [
            "".join(
                f'<{tag} style="text-align:{"right" if right else "left"}">{as_html(cell)}</{tag}>'
                for cell, right in zip(row, to_right, strict=True)
            )
            for number, row in enumerate(zip(*cells, strict=True))
            for tag in ["td" if number else "th"]
        ]
        body = "".join(f"<tr>{row}</tr>" for row in rows[1:])
        title, remark = (f"<p>{as_html(own)}</p>" if own else "" for own in (self.title, remark))
        table = f"<table><thead><tr>{rows[0]}</tr></thead><tbody>{body}</tbody></table>"
        return f'<div class="{NO_MATH}">{title}{table}{remark}</div>'


def as_html(text: str) -> str:
    return html.escape(printable(text))
