"""Sum up bench/results.md for users: the headline table, the losses and the README's chart.

`python -m bench --write` does this after each suite, and `python -m bench.summary` on its own.
"""

import statistics
from pathlib import Path
from typing import NamedTuple

from bench import report, speed_chart
from bench.cases import EXCESS, OVER_BEST, OVER_SKLEARN
from bench.figures import Excess, Lead
from bench.recorded import RecordedSuite, read_suites
from bench.run import ROOT

README = ROOT / "README.md"
PAGE = ROOT / "docs" / "benchmarks.md"
SPEED_CHART = ROOT / "docs" / "images" / "speed.png"
SIZE_LEADS = ("smaller", "smaller in memory", "smaller pickled")


class Headline(NamedTuple):
    """`peer_lead` is the column of leads over the fastest peer, if several peers run."""

    work: str
    suite: str
    peer_lead: str | None = OVER_BEST
    is_fit: bool = True


MAIN_HEADLINES = [
    Headline("Fit one tree of depth 8 or 12 to 1M × 28", "tree"),  # noqa: RUF001
    Headline("Fit random forests to real and generated tables", "forest"),
    Headline("Predict 100,000 rows with those forests", "forest", "lead on many rows", False),
    Headline("Fit extra trees", "extra-trees"),
    Headline("Fit forests to sparse text", "sparse-text", None),
]
FURTHER_HEADLINES = [
    Headline("Fit one tree to large real tables", "tree-real"),
    Headline("Fit forests to 100 to 5,000 rows", "forest-small"),
    Headline("Fit forests to columns of few values", "few-values"),
    Headline("Fit forests to short, wide tables", "wide"),
    Headline("Fit forests where one feature matters finely", "resolution", None),
    Headline("Predict one row with a forest", "forest", "lead on one row", False),
]


def _mean_and_worst(suite: RecordedSuite, title: str) -> str:
    leads = suite.table_with(title).figures(title).values()
    mean = statistics.geometric_mean(leads)
    return f"{Lead(mean)} ({Lead(min(leads))})"


def _link(text: str, suite: RecordedSuite, page: Path) -> str:
    way_up = "../" * (len(page.relative_to(ROOT).parts) - 1)
    return f"[{text}]({way_up}bench/results.md#{suite.anchor})"


def _headlines(headlines: list[Headline], suites: dict[str, RecordedSuite], page: Path) -> str:
    rows = []
    for headline in headlines:
        suite = suites[headline.suite]
        row = [_link(headline.work, suite, page), "", "", ""]
        if headline.peer_lead:
            row[1] = _mean_and_worst(suite, headline.peer_lead)
        if headline.is_fit:
            row[2] = _mean_and_worst(suite, OVER_SKLEARN)
            excesses = suite.table_with(EXCESS).figures(EXCESS).values()
            row[3] = str(Excess(statistics.fmean(excesses)))
        rows.append(row)
    header = ["Lead over the fastest peer", "Lead over scikit-learn", "Error beside scikit-learn's"]
    return report.markdown_table("", header, rows)


def _count_wins(matrix: RecordedSuite) -> str:
    leads = matrix.table_with("lead").figures("lead").values()
    n_wins = sum(lead >= 1 for lead in leads)
    n_doubled = sum(lead >= 2 for lead in leads)
    return (
        f"Of {len(leads)} kinds of work, from tiny tables to files and saving, fasttree is the "
        f"fastest in {n_wins},\nand at least twice as fast as every peer in {n_doubled}.\n"
    )


def _losses(suites: dict[str, RecordedSuite]) -> str:
    """A row for each column of leads that has one below 1x."""
    rows = []
    for suite in suites.values():
        for table in suite.tables:
            for title in table.columns:
                is_lead = "lead" in title or title in SIZE_LEADS
                leads = table.figures(title) if is_lead else {}
                lost = sorted((lead, case) for case, lead in leads.items() if lead < 1)
                if lost:
                    lead, case = lost[0]
                    count = f"{len(lost)} of {len(leads)}"
                    rows.append(
                        [_link(suite.title, suite, PAGE), title, count, case, f"{Lead(lead)}"]
                    )
    return report.markdown_table("", ["Measure", "Cases lost", "The worst case", "Its lead"], rows)


def make_pages(suites: dict[str, RecordedSuite]) -> dict[Path, str]:
    """The README and the page of benchmarks, with their summaries renewed."""
    wins = _count_wins(suites["matrix"])
    sections = {
        README: {"headlines": f"{_headlines(MAIN_HEADLINES, suites, README)}\n{wins}"},
        PAGE: {
            "headlines": f"{_headlines(MAIN_HEADLINES + FURTHER_HEADLINES, suites, PAGE)}\n{wins}",
            "losses": _losses(suites),
        },
    }
    pages = {}
    for path, texts in sections.items():
        pages[path] = path.read_text("utf-8")
        for name, text in texts.items():
            pages[path] = report.replace_section(pages[path], name, text, kind="summary")
    return pages


def write() -> None:
    suites = read_suites(report.DOCUMENT.read_text("utf-8"))
    for path, text in make_pages(suites).items():
        path.write_text(text, "utf-8")
    speed_chart.draw(suites, SPEED_CHART)


if __name__ == "__main__":
    write()
