"""Draw the README's chart: each library's speed beside its error, against scikit-learn's."""

import statistics
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from bench.cases import EXCESS
from bench.libraries import BOOSTER, INTELEX, OURS, PEERS, SKLEARN
from bench.recorded import RecordedSuite, RecordedTable

_WORK = {
    "tree": "One tree on a million rows",
    "forest": "Random forests on real and generated tables",
    "resolution": "Forests on timestamps, coordinates and IDs",
}
_NAMES = {INTELEX: "scikit-learn-intelex"}
_OUR_COLOUR = "#0072b2"
_PEER_COLOUR = "#9ca3af"


class _Bar(NamedTuple):
    library: str
    speed: float
    error: float


def _over_sklearn(table: RecordedTable, library: str) -> float:
    """The geometric mean of a library's figure over scikit-learn's, in the cases that both ran."""
    ours = table.figures(library)
    sklearn = table.figures(SKLEARN)
    return statistics.geometric_mean(ours[case] / sklearn[case] for case in ours.keys() & sklearn)


def _bars(suite: RecordedSuite) -> list[_Bar]:
    times = suite.tables[0]
    errors = suite.table_with(EXCESS)
    # The default booster fits another kind of model, so its time is not comparable.
    libraries = [name for name in (OURS, *PEERS) if name in times.columns and name != BOOSTER]
    bars = [
        _Bar(name, 1 / _over_sklearn(times, name), _over_sklearn(errors, name))
        for name in libraries
    ]
    return sorted(bars, key=lambda bar: -bar.speed)


def _draw_bars(axes: Any, bars: list[_Bar], lengths: list[float], labels: list[str]) -> None:
    colours = [_OUR_COLOUR if bar.library == OURS else _PEER_COLOUR for bar in bars]
    names = [_NAMES.get(bar.library, bar.library) for bar in bars]
    axes.bar_label(axes.barh(names, lengths, 0.7, color=colours), labels, padding=3)
    axes.set(xticks=[], ylim=(len(bars) - 0.5, -0.5))
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw(suites: dict[str, RecordedSuite], path: Path) -> None:
    groups = {title: _bars(suites[name]) for name, title in _WORK.items()}
    heights = [len(bars) for bars in groups.values()]
    worst_error = max(bar.error for bars in groups.values() for bar in bars)
    figure = Figure((8.5, 1.5 + 0.22 * sum(heights)), layout="constrained")
    rows = figure.subplots(len(groups), 2, sharey="row", height_ratios=heights, width_ratios=[2, 1])
    for (speeds, errors), (title, bars) in zip(rows, groups.items(), strict=True):
        labels = [f"{bar.speed:.{0 if bar.speed >= 10 else 1}f}x" for bar in bars]
        _draw_bars(speeds, bars, [bar.speed for bar in bars], labels)
        _draw_bars(errors, bars, [bar.error for bar in bars], [f"{bar.error:.2f}x" for bar in bars])
        speeds.set_xlim(0, 1.12 * bars[0].speed)
        errors.set_xlim(0, 1.25 * worst_error)
        speeds.set_title(title, loc="left", size=10, weight="bold")
    rows[-1][0].set_xlabel("Speed of fitting, over scikit-learn's\n(longer is better)")
    rows[-1][1].set_xlabel("Held-out error, over scikit-learn's\n(shorter is better)")
    figure.savefig(path, dpi=110)
