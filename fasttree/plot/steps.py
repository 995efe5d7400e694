"""Plot a model of one feature as a step function over the rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fasttree.display.colours import HIGHLIGHT, LINE
from fasttree.plot.base import Display, group_digits
from fasttree.plot.feature_axis import FeatureAxis
from fasttree.plot.labels import PLAIN_TEXT, short_label
from fasttree.plot.plot_data import PlotData, point_style, thresholds_of
from fasttree.validation import refuse


class Steps(NamedTuple):
    """The step function of one panel.

    Attributes
    ----------
    title : str
        The panel's title.
    edges : ndarray of shape (n_steps + 1,)
        The ends of the steps.
    values : ndarray of shape (n_steps,)
        Their heights. NaN in the gap beside the missing values.
    """

    title: str
    edges: np.ndarray
    values: np.ndarray


def _column_to_draw(data: PlotData, pos_label: Any) -> int:
    """Choose a column of `PlotData.leaf_values`: the class `pos_label`, or a regressor's value."""
    if data.classes is None:
        if pos_label is not None:
            refuse("pos_label", pos_label, "None for a regressor")
        return 0
    classes = data.classes.tolist()
    if pos_label is None and len(classes) <= 2:
        return len(classes) - 1
    if pos_label not in classes:
        refuse("pos_label", pos_label, f"one of the classes {classes}")
    return classes.index(pos_label)


class StepDisplay(Display):
    """What a model of one feature predicts, as steps over the rows.

    Make one with `from_estimator`.

    Parameters
    ----------
    panels : sequence of Steps
        One for each depth.
    ruler : FeatureAxis
        The x axis.
    points : ndarray of shape (2, n_points)
        The positions and the targets of the rows that are drawn.
    target : str
        The label of the y axis.

    Attributes
    ----------
    steps_ : list of StepPatch
        The steps of each panel, once they are drawn.
    """

    def __init__(
        self, *, panels: Sequence[Steps], ruler: FeatureAxis, points: np.ndarray, target: str
    ) -> None:
        self.panels = panels
        self.ruler = ruler
        self.points = points
        self.target = target

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        depths: Any = None,
        pos_label: Any = None,
        feature_names: Sequence[str] | None = None,
        output: int = 0,
        max_points: int | None = 2000,
        ax: Any = None,
    ) -> Self:
        """Draw a model of one feature, over the range of X.

        Parameters
        ----------
        estimator : estimator
            A fitted fasttree tree or forest of one feature.
        X : table of shape (n_rows, 1)
            The rows, which are drawn as points if y is given.
        y : array-like or str, default=None
            Their targets, or the name of a column of X. They also give each panel a score.
        depths : int or sequence, default=None
            Prune to each of these for a panel, as in (1, 2, 3, 10). None is the model as it is.
        pos_label : label, default=None
            The class whose share a classifier's steps show. None is the second of two.
        feature_names : sequence of str, default=None
            As in `RegionDisplay.from_estimator`.
        output, max_points : int
            As in `RegionDisplay.from_estimator`.
        ax : Axes or array-like of Axes, default=None
            One for each panel. None makes a new figure.

        Returns
        -------
        StepDisplay
            The display, drawn.
        """
        data = PlotData(
            estimator,
            X,
            y,
            caller=cls.__name__,
            n_features=1,
            feature_names=feature_names,
            output=output,
            max_points=max_points,
        )
        (axis,) = data.axes
        column = _column_to_draw(data, pos_label)
        panels = []
        for title, pruned in data.pruned_estimators(depths):
            intervals = axis.intervals(thresholds_of(pruned, 0))
            values = data.leaf_values(pruned, intervals.numbers[:, None])[:, column]
            values = np.where(intervals.is_shown, values, np.nan)
            panels.append(Steps(title, intervals.edges, values))
        if data.classes is None:
            target = short_label("value" if data.target_name is None else data.target_name)
        else:
            target = f"share of {short_label(data.classes[column], 24)}"
        points = np.empty((2, 0))
        if data.truth is not None:
            truth = data.truth[data.drawn_rows]
            heights = truth if data.classes is None else truth == column
            points = np.vstack([data.points, heights])
        return cls(panels=panels, ruler=axis, points=points, target=target).plot(ax)

    def plot(
        self,
        ax: Any = None,
        *,
        line_kw: Mapping[str, Any] | None = None,
        scatter_kw: Mapping[str, Any] | None = None,
    ) -> Self:
        """Draw the panels.

        Parameters
        ----------
        ax : Axes or array-like of Axes, default=None
            One for each panel. None makes a new figure.
        line_kw : dict, default=None
            Passed to `Axes.stairs`.
        scatter_kw : dict, default=None
            Passed to `Axes.scatter`.

        Returns
        -------
        StepDisplay
            This display.
        """
        axis = self.ruler
        size = (6, 4) if len(self.panels) == 1 else (4.2, 3.4)
        axes = self._set_up_axes(ax, len(self.panels), size, margin=(0, axis.tick_inches))
        dot_style = point_style(self.points.shape[1]) | {"c": LINE, "alpha": 0.55, "linewidths": 0}
        dot_style |= dict(scatter_kw or {})
        self.steps_ = []
        for panel_ax, panel in zip(axes, self.panels, strict=True):
            width = 1.8 if len(panel.values) < 100 else 0.8
            line_style = {"baseline": None, "color": HIGHLIGHT, "linewidth": width, "zorder": 4}
            line_style |= dict(line_kw or {})
            panel_ax.scatter(*self.points, **dot_style)
            self.steps_.append(panel_ax.stairs(panel.values, panel.edges, **line_style))
            panel_ax.set_title(panel.title, fontsize="medium", **PLAIN_TEXT)
            panel_ax.set_xlabel(axis.name, **PLAIN_TEXT)
            axis.set_ticks(panel_ax.xaxis)
            group_digits(panel_ax.yaxis)
        self._label_y_axes(axes, self.target)
        return self
