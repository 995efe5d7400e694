"""Each cell's lead over its fastest peer, as a Markdown table and as a chart."""

import math
from pathlib import Path
from typing import NamedTuple

from bench.matrix.cells import Cell
from bench.measures import Figures
from bench.report import OURS, Column, Outcomes, seconds, times
from bench.worker import STOPPED

MOST_SECONDS = 60

_HEADER = """\
| Cell | fasttree | Fastest peer | Its time | Lead | Held-out error | The peer's |
| --- | ---: | --- | ---: | ---: | ---: | ---: |
"""
_MET, _MISSED, _PLAIN = "#0072b2", "#d55e00", "#6b7280"


class Lead(NamedTuple):
    """Without a `peer`, all were stopped, and the ratio is a lower bound."""

    cell: Cell
    ours: Figures
    peer: str | None
    theirs: Figures

    @property
    def ratio(self) -> float:
        return self.theirs["seconds"] / self.ours["seconds"]

    @property
    def is_missed(self) -> bool:
        return self.ratio < (self.cell.target or 0)


def fastest_peer(outcomes: Outcomes) -> tuple[str | None, Figures]:
    ended = {name: own for name, own in outcomes.items() if name != OURS and isinstance(own, dict)}
    peer = min(ended, key=lambda name: ended[name]["seconds"], default=None)
    return peer, ended[peer] if peer else {"seconds": MOST_SECONDS}


def find_leads(cells: list[Cell], outcomes: dict[str, Outcomes]) -> list[Lead]:
    """Worst first. Cells on which fasttree failed, or no peer ran, are left out."""
    leads = []
    for cell in cells:
        row = outcomes[cell.name]
        peer, theirs = fastest_peer(row)
        if isinstance(ours := row[OURS], dict) and (peer or STOPPED in row.values()):
            leads.append(Lead(cell, ours, peer, theirs))
    return sorted(leads, key=lambda lead: lead.ratio)


def _line(lead: Lead) -> str:
    cell, ours, peer, theirs = lead
    over = "" if peer else "over "
    texts = [
        cell.name,
        seconds(ours["seconds"]),
        cell.credit(peer) if peer else "all stopped",
        over + seconds(theirs["seconds"]),
        over + Column("", lambda _: lead.ratio, times).cell(lead.ratio, cell.target),
        *(f"{own['error']:.4g}" if "error" in own else "" for own in (ours, theirs)),
    ]
    return f"| {' | '.join(texts)} |\n"


def tabulate(leads: list[Lead]) -> str:
    return _HEADER + "".join(map(_line, leads))


def draw(leads: list[Lead], path: Path) -> None:
    """A dot for each cell, worst first, down two panels that share a logarithmic axis."""
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    n_rows, ratios = math.ceil(len(leads) / 2), [lead.ratio for lead in leads]
    figure = Figure((11, 1.3 + 0.19 * n_rows), layout="constrained")
    for axes, part in zip(figure.subplots(1, 2), (leads[:n_rows], leads[n_rows:]), strict=True):
        for row, lead in enumerate(part):
            target = lead.cell.target
            colour = _MISSED if lead.is_missed else _MET if target else _PLAIN
            axes.plot([1, lead.ratio], [row, row], color=colour, alpha=0.35, linewidth=2)
            axes.plot(lead.ratio, row, "o", color=colour, markersize=5)
            if target:
                axes.plot([target, target], [row - 0.5, row + 0.5], color="black", linewidth=1)
            text = "over " * (not lead.peer) + times(float(f"{lead.ratio:.2g}"))
            beside = (max(lead.ratio, 2), row)  # Clear of the targets.
            axes.annotate(text, beside, (6, 0), textcoords="offset points", va="center", size=7.5)
        axes.set(xscale="log", xlim=(min(0.8, ratios[0] / 1.4), max(4, ratios[-1] * 2.5)))
        axes.set(ylim=(n_rows - 0.4, -0.6), xlabel="The fastest peer's time over fasttree's")
        axes.set_yticks(range(len(part)), [lead.cell.name for lead in part], size=8)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.xaxis.set_minor_formatter("")
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x", color="#e5e7eb")
        axes.spines[["top", "right", "left"]].set_visible(False)
    dots = {"meets its target": _MET, "misses it": _MISSED, "has none": _PLAIN}
    keys = [Line2D([], [], color=c, marker="o", linestyle="", label=n) for n, c in dots.items()]
    label = "target: 2x, or 1x under 1,000 rows"
    keys.append(Line2D([], [], color="black", marker="|", markersize=12, linestyle="", label=label))
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
    figure.savefig(path, dpi=110)
