"""Turn figures into Markdown tables, and put them into the documentation."""

import re
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from bench.measures import Figures

OURS = "fasttree"

# For one workload: each library's figures, or the reason why it has none.
Outcomes = dict[str, Figures | str]


@dataclass(frozen=True)
class Column:
    """Figures are shown in bold where they miss a target: a ceiling, or a floor if `at_least`.

    A workload's target for the column is its `targets[title]`. With `mean`, the table ends in a
    row of means, for which `mean_target` holds.
    """

    title: str
    value: Callable[[Outcomes], float | None]
    text: Callable[[float], str]
    at_least: bool = True
    mean: Callable[[list[float]], float] | None = None
    mean_target: float | None = None

    def cell(self, value: float | None, target: float | None) -> str:
        if value is None:
            return ""
        if target is None:
            return self.text(value)
        if value >= target if self.at_least else value <= target:
            return f"{self.text(value)} (target {self.text(target)})"
        return f"**{self.text(value)} (misses {self.text(target)})**"


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]


def seconds(value: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e6:.3g} µs"


def times(value: float) -> str:
    return f"{value:.3g}x" if value < 100 else f"{value:.0f}x"


def megabytes(value: float) -> str:
    return f"{value / 1e6:,.2f} MB"


def _figure(outcomes: Outcomes, library: str, figure: str) -> float | None:
    figures = outcomes.get(library)
    return figures.get(figure) if isinstance(figures, dict) else None


def own(figure: str, text: Callable[[float], str], library: str = OURS, title: str = "") -> Column:
    """One library's figure, for which less is better."""
    return Column(title or figure, lambda row: _figure(row, library, figure), text, at_least=False)


def each(figure: str, text: Callable[[float], str], libraries: Iterable[str]) -> list[Column]:
    return [own(figure, text, library, title=library) for library in libraries]


def lead(title: str, figure: str, peers: Iterable[str], mean_target: float | None = None) -> Column:
    """The least of the peers' figures over ours: below 1, fasttree loses."""

    def ratio(outcomes: Outcomes) -> float | None:
        ours = _figure(outcomes, OURS, figure)
        theirs = [value for peer in peers if (value := _figure(outcomes, peer, figure))]
        return min(theirs) / ours if ours and theirs else None

    return Column(title, ratio, times, True, statistics.geometric_mean, mean_target)


def quotient(
    title: str, above: str, below: str, text: Callable[[float], str], at_least: bool
) -> Column:
    """One of fasttree's figures over another."""

    def ratio(outcomes: Outcomes) -> float | None:
        top, bottom = (_figure(outcomes, OURS, figure) for figure in (above, below))
        return top / bottom if top is not None and bottom else None

    return Column(title, ratio, text, at_least)


def excess_error(title: str, *peers: str, mean_target: float | None = None) -> Column:
    """How much more held-out error fasttree has than the best of the peers."""

    def excess(outcomes: Outcomes) -> float | None:
        ours = _figure(outcomes, OURS, "error")
        theirs = [value for peer in peers if (value := _figure(outcomes, peer, "error"))]
        return ours / min(theirs) - 1 if ours is not None and theirs else None

    return Column(title, excess, "{:+.1%}".format, False, statistics.fmean, mean_target)


def render(table: Table, rows: list[tuple[str, dict[str, float], Outcomes]]) -> str:
    """`rows` are each workload's name, targets and outcomes. Empty columns are left out."""
    columns = [c for c in table.columns if any(c.value(row) is not None for _, _, row in rows)]
    if not columns:
        return ""
    lines = [["Work", *(column.title for column in columns)], ["---", *["---:"] * len(columns)]]
    for name, targets, row in rows:
        lines.append([name, *(c.cell(c.value(row), targets.get(c.title)) for c in columns)])
    if len(rows) > 1 and any(column.mean for column in columns):
        means = [_mean_cell(column, [row for _, _, row in rows]) for column in columns]
        lines.append(["Mean (geometric for ratios)", *means])
    return f"{table.title}:\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _mean_cell(column: Column, rows: list[Outcomes]) -> str:
    values = [value for row in rows if (value := column.value(row)) is not None]
    return column.cell(column.mean(values), column.mean_target) if column.mean else ""


def list_gaps(outcomes: dict[str, Outcomes]) -> str:
    """A line for each library that gave no figure on a workload."""
    return "".join(
        f"- No figure for {library} on {name}: {outcome.rstrip('.')}.\n"
        for name, row in outcomes.items()
        for library, outcome in row.items()
        if isinstance(outcome, str)
    )


def replace_section(document: str, name: str, text: str) -> str:
    """Put `text` between the suite's two marks, which are appended if the document lacks them."""
    opening, closing = f"<!-- suite {name} -->", f"<!-- /suite {name} -->"
    section = f"{opening}\n{text}{closing}"
    marked = re.compile(f"{re.escape(opening)}.*?{re.escape(closing)}", re.DOTALL)
    document, n_found = marked.subn(lambda _: section, document)
    return document if n_found else f"{document}\n{section}\n"
