"""Plot the gain of each candidate split against its threshold."""

from typing import Any, NamedTuple, Self

import numpy as np

from fasttree.data.column_types import ColumnType
from fasttree.data.levels import Levels
from fasttree.display.colours import HIGHLIGHT, class_colours
from fasttree.display.conditions import FirstLevels
from fasttree.display.result_table import ResultTable
from fasttree.inspection.candidate_splits import CandidateSplits, candidate_splits
from fasttree.plot.base import MAX_MARKERS, RING, Display, group_digits, legend_width
from fasttree.plot.feature_axis import FeatureAxis
from fasttree.plot.labels import PLAIN_TEXT, short_label
from fasttree.validation import check_limit
from fasttree_kernels.formulas import LARGEST

_MISSING_LEFT_COLOUR, _COLOUR = class_colours(2)
# The two lines often coincide, so the upper one is dashed.
_LINE_STYLES = ({"color": _COLOUR}, {"color": _MISSING_LEFT_COLOUR, "linestyle": "--"})
_LINE_NAMES = ("missing go right", "missing go left")


class SplitGainDisplay(Display):
    """The gain of every candidate split, with a panel for each feature and the best first.

    If a feature has missing values, a second line shows the splits that send them left, and the
    split of missing from present values stands at "missing". Unordered categories stand in the
    order that their best split cuts, with each cut of that order between two of them.

    Parameters
    ----------
    candidates : CandidateSplits
        The result of `candidate_splits`.

    Attributes
    ----------
    features_ : list of int
        The positions of the features that were drawn.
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
        """Run `candidate_splits` and draw its result.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows of the node to split.
        y : array-like
            Their targets.
        criterion : str, default="gini"
            As in the estimators. It says whether y holds classes or numbers.
        max_features : int or None, default=8
            How many of the best features to draw. None draws all.
        ax : Axes or array-like of Axes, default=None
            One for each panel. None makes a new figure.
        **options
            Passed to `candidate_splits`.

        Returns
        -------
        SplitGainDisplay
            The display, drawn.
        """
        return cls(candidate_splits(X, y, criterion, **options)).plot(ax, max_features=max_features)

    def plot(self, ax: Any = None, *, max_features: int | None = 8) -> Self:
        """Draw a panel for each of the best features.

        Parameters
        ----------
        ax : Axes or array-like of Axes, default=None
            One for each panel. None makes a new figure.
        max_features : int or None, default=8
            How many of the best features to draw. None draws all.

        Returns
        -------
        SplitGainDisplay
            This display.
        """
        table = self.candidates
        check_limit("max_features", max_features, 1)
        if not len(table):
            raise ValueError("No feature can split these rows, so there is nothing to draw.")
        ranked = table["feature_index"][table.ranking()]
        self.features_ = list(dict.fromkeys(ranked.tolist()))[:max_features]
        panels = [
            _make_panel(table[table["feature_index"] == feature], table.schema[feature])
            for feature in self.features_
        ]
        has_legend = any(panel.missing_left.any() for panel in panels)
        width, height = (5.5, 3.6) if len(panels) == 1 else (2.9, 2.8)
        height += max(0, *(panel.axis.tick_inches for panel in panels))
        margin = (legend_width(_LINE_NAMES) if has_legend else 0, 0)
        axes = self._set_up_axes(ax, len(panels), (width, height), margin, share_x=False)
        for panel_ax, panel in zip(axes, panels, strict=True):
            lines = _draw_panel(panel_ax, panel)
            panel_ax.set_ylim(np.array([-0.04, 1.12]) * (table["gain"].max() or 1))
            group_digits(panel_ax.yaxis)
        if has_legend:
            self._add_legend(axes[-1], lines, _LINE_NAMES)
        self._label_y_axes(axes, f"gain in {table.criterion.replace('_', ' ')}")
        if table.winner and self._made_figure:
            max_length = 50 if len(axes) < 3 else 80
            title = f"Winner: {short_label(table.winner['condition'], max_length)}"
            self.figure_.suptitle(title, fontsize="medium", color=HIGHLIGHT, **PLAIN_TEXT)
        return self


class _Panel(NamedTuple):
    """One feature's splits, and their `places` among its numbers. NaN splits off missing values."""

    axis: FeatureAxis
    splits: ResultTable
    places: np.ndarray
    missing_left: np.ndarray  # Marks the splits of the second line.


def _make_panel(splits: CandidateSplits, column_type: ColumnType) -> _Panel:
    if isinstance(column_type, Levels) and not column_type.ordered:
        return _panel_of_levels(splits, column_type)
    thresholds = np.where(splits["threshold"] == np.inf, np.nan, splits["threshold"])
    # A threshold that splits off an infinity is drawn where that infinity is.
    thresholds[np.abs(thresholds) > LARGEST / 4] *= np.inf
    axis = FeatureAxis(splits["feature"][0], column_type, thresholds)
    return _Panel(axis, splits, thresholds, splits["missing"] == "left")


def _order_of_levels(condition: FirstLevels, levels: Levels, has_missing: bool) -> np.ndarray:
    """The levels in the order that a split cuts. Missing values have the number after the last."""
    order = condition.places.argsort(kind="stable")
    order = order[condition.places[order] <= levels.n_numbers]  # Others hold no row.
    if not has_missing:
        return order
    # They have the one place that no level has.
    n_before = np.count_nonzero(condition.places[order] == np.arange(len(order)))
    return np.insert(order, n_before, levels.n_numbers)


def _panel_of_levels(splits: CandidateSplits, levels: Levels) -> _Panel:
    """Line up the levels as the best split has them, and keep the splits that cut that line."""
    best = splits["condition"][splits.ranking()[0]]
    order = _order_of_levels(best, levels, has_missing=splits["missing"][0] != "")
    places = np.full(len(splits), np.nan)
    for number, condition in enumerate(splits["condition"]):
        goes_left = np.append(condition.places <= condition.last_place, condition.missing)[order]
        changes = np.flatnonzero(np.diff(goes_left))
        if len(changes) == 1:
            places[number] = changes[0] + 0.5
    kept = places.argsort()[: np.isfinite(places).sum()]
    has_rare_as_missing = levels.n_rare and not levels.pooled
    names = [*best.formatter.level_texts, "rare/missing" if has_rare_as_missing else "missing"]
    line = Levels(tuple(names[level] for level in order), ordered=True)
    axis = FeatureAxis(splits["feature"][0], line, places[kept])
    return _Panel(axis, splits[kept], places[kept], np.zeros(len(kept), bool))


def _draw_panel(ax: Any, panel: _Panel) -> list[Any]:
    """Draw a feature's splits, and return the line of each side that missing values may take."""
    axis, splits, places, missing_left = panel
    gains = splits["gain"]
    positions = axis.positions(places)
    splits_off_missing = np.isnan(places)
    markers = {"marker": "o" if len(splits) <= MAX_MARKERS else "", "markersize": 4}
    lines = []
    for style, takes_side in zip(_LINE_STYLES, (~missing_left, missing_left), strict=True):
        chosen = takes_side & ~splits_off_missing
        lines += ax.plot(positions[chosen], gains[chosen], **style, **markers)
    chosen = splits_off_missing
    ax.plot(positions[chosen], gains[chosen], "o", color=_COLOUR, markersize=4)
    is_winner = splits["is_winner"]
    if is_winner.any():
        ax.plot(positions[is_winner], gains[is_winner], "o", clip_on=False, **RING)
    axis.set_ticks(ax.xaxis)
    ax.set_xlabel(axis.name, **PLAIN_TEXT)
    return lines
