"""Turn outcomes into Markdown, and put it into bench/results.md."""

import functools
import importlib.metadata
import platform
import re
import statistics
from collections import defaultdict
from pathlib import Path

from bench.figures import SHORTCUT, Excess, GapKind, Lead, MinLead, Ratio, find_gaps, misses, show
from bench.libraries import BASELINE, LIBRARIES, OURS
from bench.recorded import MEAN_ROW
from bench.run import ROOT, Job, package_of
from bench.suite import Column, Suite, Table, figure_column

DOCUMENT = ROOT / "bench" / "results.md"
CHART = "matrix.png"
MAX_SLOWDOWN = 1.05  # Beside a baseline.


def markdown_table(caption: str, header: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    lines = [["Work", *header], ["---", *["---:"] * len(header)], *rows]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"{caption}:\n\n{table}" if caption else table


def _cell(value: float | str | None, target: float | None) -> str:
    if value is None or target is None:
        return "" if value is None else show(value)
    unit = Lead if isinstance(value, MinLead) else type(value)
    if misses(value, target):
        return f"**{show(value)} (misses {show(unit(target))})**"
    return f"{show(value)} (target {show(unit(target))})"


def _mean_cell(column: Column, jobs: list[Job]) -> str:
    if not column.has_mean:
        return ""
    values = [value for job in jobs if (value := job.value(column)) is not None]
    if isinstance(values[0], Excess):
        return _cell(Excess(statistics.fmean(values)), column.mean_target)
    return _cell(Lead(statistics.geometric_mean(values)), column.mean_target)


def render_table(table: Table, jobs: list[Job]) -> str:
    """Empty rows and columns are left out."""
    columns = [c for c in table.columns if any(job.value(c) is not None for job in jobs)]
    rows = []
    for job in jobs:
        cells = [_cell(job.value(column), job.case.targets.get(column.title)) for column in columns]
        if any(cells):
            rows.append([job.case.name, *cells])
    if len(rows) > 1 and any(column.has_mean for column in columns):
        rows.append([MEAN_ROW, *(_mean_cell(c, jobs) for c in columns)])
    return markdown_table(table.caption, [column.title for column in columns], rows)


def _render_other_figures(suite: Suite, jobs: list[Job]) -> list[str]:
    """fasttree's figures that the suite's tables do not use.

    Cases share a table if their first figure has the same name.
    """
    used = {SHORTCUT} | {column.figure for table in suite.tables for column in table.columns}
    groups = defaultdict(list)
    for job in jobs:
        groups[next(iter(job.figures(OURS)), None)].append(job)
    tables = []
    for group in groups.values():
        names = dict.fromkeys(name for job in group for name in job.figures(OURS))
        columns = [figure_column(name) for name in names if name not in used]
        tables.append(render_table(Table(suite.caption, columns), group))
    return tables


def list_gaps(jobs: list[Job], *kinds: GapKind) -> str:
    """A line for each library and reason, which names the cases or counts them."""
    cases = defaultdict(list)
    for job in jobs:
        for library, gap in find_gaps(job.outcomes, *kinds).items():
            cases[library, gap.reason.rstrip(".")].append(job.case.name)
    lines = []
    for (library, reason), names in cases.items():
        where = "; ".join(dict.fromkeys(names)) if len(set(names)) <= 3 else f"{len(names)} cases"
        lines.append(f"- No figure for {library} on {where}: {reason}.\n")
    return "".join(lines)


def _describe_run(jobs: list[Job], n_threads: int) -> str:
    """The hardware, and the versions of the libraries that gave figures."""
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else []
    machine = f"{(models or [platform.machine()])[0]}, {platform.system()}"
    libraries = [name for name in LIBRARIES if any(job.figures(name) for job in jobs)]
    packages = ["numpy", "numba", *map(package_of, libraries)]
    names = dict.fromkeys(name for package in packages for name in _providers().get(package, []))
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    return f"{n_threads} threads of {machine}, Python {platform.python_version()}; {versions}.\n"


@functools.cache
def _providers() -> dict[str, list[str]]:
    """The distributions that hold each package. An editable install does not list its packages."""
    editable = {OURS: [OURS]} if any(importlib.metadata.distributions(name=OURS)) else {}
    return importlib.metadata.packages_distributions() | editable


def _section(suite: Suite, parts: list[str], jobs: list[Job], n_threads: int) -> str:
    gaps = list_gaps(jobs, GapKind.SKIPPED, GapKind.FAILED)
    parts = [f"## {suite.title}\n", *parts, gaps, _describe_run(jobs, n_threads)]
    return "\n".join(part for part in parts if part)


def render_suite(suite: Suite, jobs: list[Job], n_threads: int) -> str:
    parts = []
    if suite.is_matrix:
        jobs = sorted(jobs, key=lambda job: job.lead or float("inf"))
        judged = [job for job in jobs if job.lead and job.case.targets]
        n_met = sum(not misses(job.lead, job.case.targets["lead"]) for job in judged)
        n_lost = sum(job.lead < 1 for job in jobs if job.lead)
        parts.append(f"fasttree loses {n_lost} of these {len(jobs)} cases.")
        parts.append(f"{n_met} of {len(judged)} targets are met.\n")
        parts.append(f"![Each case's lead over its fastest peer]({CHART})\n")
    parts += [render_table(table, jobs) for table in suite.tables]
    return _section(suite, parts + _render_other_figures(suite, jobs), jobs, n_threads)


def render_pairs(suite: Suite, jobs: list[Job], n_threads: int) -> str:
    """Each figure beside the baseline's. `jobs` holds every case once for each round."""
    pairs = defaultdict(list)
    for job in jobs:
        for name, ours in job.figures(OURS).items():
            baseline = job.figures(BASELINE).get(name)
            if baseline and isinstance(ours, float) and not isinstance(ours, Ratio):
                pairs[job.case.name, name].append((ours, baseline))
    rows = []
    for labels, rounds in pairs.items():
        medians = [show(statistics.median_low(side)) for side in zip(*rounds, strict=True)]
        ratios = [ours / baseline for ours, baseline in rounds]
        ratio = statistics.median(ratios)
        ratio_text = f"**{ratio:.3f}**" if ratio > MAX_SLOWDOWN else f"{ratio:.3f}"
        rows.append([*labels, *medians, ratio_text, f"{min(ratios):.3f} to {max(ratios):.3f}"])
    caption = f"Medians over the rounds. A ratio above {MAX_SLOWDOWN} is in bold"
    table = markdown_table(caption, ["figure", OURS, BASELINE, "ratio", "its range"], rows)
    return _section(suite, [table], jobs, n_threads)


def replace_section(document: str, name: str, text: str, kind: str = "suite") -> str:
    """Put `text` between a section's two marks, which are appended if the document lacks them."""
    opening, closing = f"<!-- {kind} {name} -->", f"<!-- /{kind} {name} -->"
    section = f"{opening}\n{text}{closing}"
    marked = re.compile(f"{re.escape(opening)}.*?{re.escape(closing)}", re.DOTALL)
    document, n_found = marked.subn(lambda _: section, document)
    return document if n_found else f"{document}\n{section}\n"
