"""Plot the gain of each candidate split against its threshold."""

from typing import Any, Self

import numpy as np

from fasttree.data.column_types import ColumnType
from fasttree.data.levels import Levels
from fasttree.display.colours import HIGHLIGHT, class_colours
from fasttree.display.result_table import ResultTable
from fasttree.inspection.candidate_splits import CandidateSplits, candidate_splits
from fasttree.plot.base import MAX_MARKERS, RING, Display, import_matplotlib
from fasttree.plot.feature_axis import FeatureAxis
from fasttree.plot.labels import PLAIN_TEXT, axis_label, short_label
from fasttree.validation import check_limit
from fasttree_kernels.formulas import LARGEST

_MISSING_LEFT_COLOUR, _COLOUR = class_colours(2)


class SplitGainDisplay(Display):
    """The gain of every candidate split, with a panel for each feature and the best first.

    If a feature has missing values, a second line shows the splits that send them left, and the
    split of missing from present values stands at "missing". The splits of unordered levels are
    placed by how many levels they send left.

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
        size = (5.5, 3.6) if len(self.features_) == 1 else (2.9, 2.8)
        axes = self._set_up_axes(ax, len(self.features_), size, share_x=False)
        for panel_ax, feature in zip(axes, self.features_, strict=True):
            _draw_feature(panel_ax, table[table["feature_index"] == feature], table.schema[feature])
            panel_ax.set_ylim(np.array([-0.04, 1.12]) * (table["gain"].max() or 1))
        self._label_y_axes(axes, f"gain in {table.criterion.replace('_', ' ')}")
        if table.winner and self._made_figure:
            max_length = 50 if len(axes) < 3 else 80
            title = f"Winner: {short_label(table.winner['condition'], max_length)}"
            self.figure_.suptitle(title, fontsize="medium", color=HIGHLIGHT, **PLAIN_TEXT)
        return self


def _draw_feature(ax: Any, splits: ResultTable, column_type: ColumnType) -> None:
    if isinstance(column_type, Levels) and not column_type.ordered:
        positions = _draw_categorical_splits(ax, splits)
    else:
        positions = _draw_threshold_splits(ax, splits, column_type)
    is_winner = splits["is_winner"]
    if is_winner.any():
        ax.plot(positions[is_winner], splits["gain"][is_winner], "o", clip_on=False, **RING)


def _draw_categorical_splits(ax: Any, splits: ResultTable) -> np.ndarray:
    """Draw splits by how many levels they send left, missing included. Return their positions."""
    n_levels_left = np.array([condition.mask.bit_count() for condition in splits["condition"]])
    positions = n_levels_left + (splits["missing"] == "left")
    marker_size = 4 if len(splits) <= MAX_MARKERS else 2
    ax.plot(positions, splits["gain"], "o", color=_COLOUR, markersize=marker_size)
    ticker = import_matplotlib("ticker")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, min_n_ticks=1))
    ax.set_xlabel(f"{axis_label(splits['feature'][0])}\n(levels sent left)", **PLAIN_TEXT)
    return positions


def _draw_threshold_splits(ax: Any, splits: ResultTable, column_type: ColumnType) -> np.ndarray:
    """Draw splits at their thresholds, and return their positions."""
    gains = splits["gain"]
    missing_left = splits["missing"] == "left"
    splits_off_missing = splits["threshold"] == np.inf
    thresholds = np.where(splits_off_missing, np.nan, splits["threshold"])
    # A threshold that splits off an infinity is drawn where that infinity is.
    thresholds[np.abs(thresholds) > LARGEST / 4] *= np.inf
    axis = FeatureAxis(splits["feature"][0], column_type, thresholds)
    positions = axis.positions(thresholds)
    style = {"marker": "o" if len(splits) <= MAX_MARKERS else "", "markersize": 4}
    lines = [("right", _COLOUR, ~missing_left), ("left", _MISSING_LEFT_COLOUR, missing_left)]
    for side, colour, takes_side in lines:
        chosen = takes_side & ~splits_off_missing
        ax.plot(positions[chosen], gains[chosen], color=colour, label=f"missing go {side}", **style)
    chosen = splits_off_missing
    ax.plot(positions[chosen], gains[chosen], "o", color=_COLOUR, markersize=4)
    if missing_left.any():
        ax.legend(fontsize="x-small", frameon=False)
    axis.set_ticks(ax.xaxis)
    ax.set_xlabel(axis.name, **PLAIN_TEXT)
    return positions
