"""Draw the leads of the matrix: a dot for each case, worst first, down two panels."""

import math
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bench.figures import misses
from bench.run import Job

_MET, _MISSED, _NO_TARGET = "#0072b2", "#d55e00", "#6b7280"


def _draw_lead(axes: Any, row: int, job: Job) -> None:
    lead = job.lead
    target = job.case.targets.get("lead")
    colour = _NO_TARGET
    if target:
        colour = _MISSED if misses(lead, target) else _MET
        axes.plot([target, target], [row - 0.5, row + 0.5], color="black", linewidth=1, zorder=3)
    axes.plot([1, lead], [row, row], color=colour, alpha=0.35, linewidth=2)
    axes.plot(lead, row, "o", color=colour, markersize=5)
    text = str(type(lead)(f"{lead:.2g}"))  # Rounded to two digits.
    position = (max(lead, 2), row)  # Clear of the targets.
    axes.annotate(text, position, (6, 0), textcoords="offset points", va="center", size=7.5)


def _draw_legend(figure: Figure) -> None:
    dots = {"meets its target": _MET, "misses it": _MISSED, "has none": _NO_TARGET}
    keys = [
        Line2D([], [], color=colour, marker="o", linestyle="", label=label)
        for label, colour in dots.items()
    ]
    label = "target: 2x, or 1x under 1,000 rows"
    keys.append(Line2D([], [], color="black", marker="|", markersize=12, linestyle="", label=label))
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)


def draw(jobs: list[Job], path: Path) -> None:
    """Cases without a lead are left out. If that is all of them, no file is written."""
    jobs = [job for job in jobs if job.lead]
    if not jobs:
        return
    jobs.sort(key=lambda job: job.lead)
    worst, best = jobs[0].lead, jobs[-1].lead
    n_rows = math.ceil(len(jobs) / 2)
    figure = Figure((11, 1.3 + 0.19 * n_rows), layout="constrained")
    for axes, half in zip(figure.subplots(1, 2), (jobs[:n_rows], jobs[n_rows:]), strict=True):
        for row, job in enumerate(half):
            _draw_lead(axes, row, job)
        axes.set(xscale="log", xlim=(min(0.8, worst / 1.4), max(4, best * 2.5)))
        axes.set(ylim=(n_rows - 0.4, -0.6), xlabel="The fastest peer's time over fasttree's")
        axes.set_yticks(range(len(half)), [job.case.name for job in half], size=8)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.xaxis.set_minor_formatter("")
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x", color="#e5e7eb")
        axes.spines[["top", "right", "left"]].set_visible(False)
    _draw_legend(figure)
    figure.savefig(path, dpi=110)
