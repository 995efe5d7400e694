"""Read the tables of bench/results.md, so that summaries need no second copy of the figures."""

import re
from typing import NamedTuple

MEAN_ROW = "Mean (geometric for ratios)"
_UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9, "%": 0.01, None: 1}
_FIGURE = re.compile(r"([-+]?[\d,.]+(?:e[-+]\d+)?) ?(s|ms|µs|ns|%)?")
_TABLE = re.compile(r"(?:^(.+):\n\n)?((?:^\|.*\n)+)", re.MULTILINE)


class RecordedTable(NamedTuple):
    """`columns` has the text of each cell that is not empty, by its title and then its case."""

    caption: str
    columns: dict[str, dict[str, str]]

    def figures(self, title: str) -> dict[str, float]:
        """One column's numbers by case, with times in seconds."""
        matches = {case: _FIGURE.search(cell) for case, cell in self.columns[title].items()}
        return {
            case: float(match[1].replace(",", "")) * _UNITS[match[2]]
            for case, match in matches.items()
            if match
        }


class RecordedSuite(NamedTuple):
    title: str
    tables: list[RecordedTable]

    @property
    def anchor(self) -> str:
        return re.sub(r"[^\w -]", "", self.title.lower()).replace(" ", "-")

    def table_with(self, title: str) -> RecordedTable:
        """The first table that has this column."""
        return next(table for table in self.tables if title in table.columns)


def _read_table(caption: str, text: str) -> RecordedTable:
    header, _, *rows = (
        [cell.strip() for cell in line[1:-1].split("|")] for line in text.splitlines()
    )
    cases = [row for row in rows if row[0] != MEAN_ROW]
    columns = {
        title: {row[0]: row[number] for row in cases if row[number]}
        for number, title in enumerate(header[1:], 1)
    }
    return RecordedTable(caption, columns)


def read_suites(document: str) -> dict[str, RecordedSuite]:
    """Each suite that has a section, by its name."""
    sections = re.findall(r"<!-- suite (\S+) -->\n#+ (.+?)\n(.*?)<!-- /suite", document, re.DOTALL)
    return {
        name: RecordedSuite(title, [_read_table(*table) for table in _TABLE.findall(text)])
        for name, title, text in sections
    }
