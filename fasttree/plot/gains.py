"""The gain of each candidate split against its threshold."""

from typing import Any, Self

import numpy as np

from fasttree.data.levels import Levels
from fasttree.display.colours import HIGHLIGHT, class_colours
from fasttree.display.tables import ResultTable
from fasttree.inspection.candidate_splits import CandidateSplits, candidate_splits
from fasttree.plot.display import PLAIN, Display, axis_label, label, matplotlib
from fasttree.plot.rulers import Ruler
from fasttree.training.params import check_limit
from fasttree_kernels.formulas import LARGEST

_MOST_MARKERS = 40


class SplitGainDisplay(Display):
    """The `candidates` from `candidate_splits`: a panel per feature, the best first.

    Where a feature has missing values, a second line is for sending them left, and the split of
    missing from present stands at "missing". Unordered levels go by how many are sent left.
    """

    def __init__(self, candidates: CandidateSplits) -> None:
        self.candidates = candidates

    @classmethod
    def from_data(
        cls,
        X: Any,
        y: Any,
        criterion: str = "gini",
        *,
        max_features: int | None = 8,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Run `candidate_splits`, which takes the `options`, and draw its result."""
        return cls(candidate_splits(X, y, criterion, **options)).plot(ax, max_features=max_features)

    def plot(self, ax: Any = None, *, max_features: int | None = 8) -> Self:
        """Draw the best `max_features`, or all for None. `features_` has their positions."""
        table = self.candidates
        check_limit("max_features", max_features, 1)
        if not len(table):
            raise ValueError("No feature can split these rows, so there is nothing to draw.")
        ranked = table["feature_index"][table.ranking()]
        self.features_ = list(dict.fromkeys(ranked.tolist()))[:max_features]
        size = (5.5, 3.6) if len(self.features_) == 1 else (2.9, 2.8)
        axes = self._open(ax, len(self.features_), size, share_x=False)
        for own, feature in zip(axes, self.features_, strict=True):
            _draw_feature(own, table[table["feature_index"] == feature], table.schema[feature])
            own.set_ylim(np.array([-0.04, 1.12]) * (table["gain"].max() or 1))
        self._name_y(axes, f"gain in {table.criterion.replace('_', ' ')}")
        if table.winner and self._owns_figure:
            title = f"Winner: {label(table.winner['condition'], 50 if len(axes) < 3 else 80)}"
            self.figure_.suptitle(title, fontsize="medium", color=HIGHLIGHT, **PLAIN)
        return self


def _draw_feature(ax: Any, rows: ResultTable, column_type: Any) -> None:
    name = rows["feature"][0]
    gains = rows["gain"]
    other, colour = class_colours(2)
    is_left = rows["missing"] == "left"
    style = {"marker": "o" if len(rows) <= _MOST_MARKERS else "", "markersize": 4}
    if isinstance(column_type, Levels) and not column_type.ordered:
        places = np.array([own.mask.bit_count() for own in rows["condition"]]) + is_left
        ax.plot(places, gains, "o", color=colour, markersize=4 if style["marker"] else 2)
        ax.xaxis.set_major_locator(matplotlib("ticker").MaxNLocator(5, integer=True, min_n_ticks=1))
        ax.set_xlabel(f"{axis_label(name)}\n(levels sent left)", **PLAIN)
    else:
        is_alone = rows["threshold"] == np.inf
        numbers = np.where(is_alone, np.nan, rows["threshold"])
        is_by_infinity = np.abs(numbers) > LARGEST / 4
        numbers[is_by_infinity] *= np.inf
        ruler = Ruler(name, column_type, numbers)
        places = ruler.place(numbers)
        for side, own, chosen in (("right", colour, ~is_left), ("left", other, is_left)):
            chosen = chosen & ~is_alone
            ax.plot(places[chosen], gains[chosen], color=own, label=f"missing go {side}", **style)
        ax.plot(places[is_alone], gains[is_alone], "o", color=colour, markersize=4)
        if is_left.any():
            ax.legend(fontsize="x-small", frameon=False)
        ruler.mark(ax.xaxis)
        ax.set_xlabel(ruler.name, **PLAIN)
    wins = rows["is_winner"]
    ring = {"markersize": 12, "mfc": "none", "mew": 1.8, "color": HIGHLIGHT, "clip_on": False}
    if wins.any():
        ax.plot(places[wins], gains[wins], "o", **ring)
