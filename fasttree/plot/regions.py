"""Plot a model of two features as regions of the plane, under the rows."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from fasttree.display.colours import INK, LINE, VALUE_STOPS, class_colours, tint
from fasttree.estimators.access import drop_target
from fasttree.plot.base import Display, group_digits, import_matplotlib, legend_width
from fasttree.plot.feature_axis import FeatureAxis
from fasttree.plot.labels import PLAIN_TEXT, short_label
from fasttree.plot.plot_data import PlotData, point_style
from fasttree.plot.region_panels import Mesh, Rectangles, estimator_panel, other_model_panel

_MAX_CLASSES_NAMED = 42
_MAX_CLASSES_TOLD_BY_COLOUR = 7
_REGION_TINT = 0.38
_REGION_EDGE_COLOUR = "#374151"


def _named_models(models: Any) -> list[tuple[str, Any]]:
    """Read `beside`. A model without a title is named for its class, or its last step's."""
    if models is None:
        return []
    if isinstance(models, Mapping):
        return list(models.items())
    named = []
    for model in [models] if hasattr(models, "predict") else models:
        last_step = model[-1] if hasattr(model, "steps") else model
        named.append((type(last_step).__name__, model))
    return named


class RegionDisplay(Display):
    """What a model of two features predicts, as regions under the rows.

    Make one with `from_estimator`.

    Parameters
    ----------
    panels : sequence of Rectangles or Mesh
        A `Rectangles` for each tree, and a `Mesh` for each other model.
    rulers : sequence of FeatureAxis
        The x and the y axis.
    points : ndarray of shape (2, n_points)
        The positions of the rows that are drawn.
    truth : ndarray of shape (n_points,), default=None
        Their targets, which colour them.
    classes : ndarray of shape (n_classes,), default=None
        What the numbers in `truth` and in the panels stand for. None in regression.
    target : str, default=None
        The label of the colour bar.

    Attributes
    ----------
    surfaces_ : list of Artist
        The regions of each panel, once they are drawn.
    """

    def __init__(
        self,
        *,
        panels: Sequence[Rectangles | Mesh],
        rulers: Sequence[FeatureAxis],
        points: np.ndarray,
        truth: np.ndarray | None = None,
        classes: np.ndarray | None = None,
        target: Any = None,
    ) -> None:
        self.panels = panels
        self.rulers = rulers
        self.points = points
        self.truth = truth
        self.classes = classes
        self.target = target

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        depths: Any = None,
        beside: Any = None,
        feature_names: Sequence[str] | None = None,
        output: int = 0,
        max_points: int | None = 2000,
        ax: Any = None,
    ) -> Self:
        """Draw a model of two features, over the range of X.

        Parameters
        ----------
        estimator : estimator
            A fitted fasttree tree or forest of two features.
        X : table of shape (n_rows, 2)
            The rows to draw as points.
        y : array-like or str, default=None
            Their targets, or the name of a column of X. They colour the points, and give each
            panel a score.
        depths : int or sequence, default=None
            Prune to each of these for a panel, as in (1, 2, 3, 10). None is the model as it is.
        beside : model, list or dict, default=None
            Other fitted models of any library, each for a panel. A dict's keys are their titles.
        feature_names : sequence of str, default=None
            Names to use in place of those that the estimator was fitted with.
        output : int, default=0
            Which output to show, if there are several.
        max_points : int or None, default=2000
            Of more rows than this, a fixed random sample is drawn. None draws all.
        ax : Axes or array-like of Axes, default=None
            One for each panel. None makes a new figure.

        Returns
        -------
        RegionDisplay
            The display, drawn.
        """
        data = PlotData(
            estimator,
            X,
            y,
            caller=cls.__name__,
            n_features=2,
            feature_names=feature_names,
            output=output,
            max_points=max_points,
        )
        panels = [
            estimator_panel(data, title, pruned) for title, pruned in data.pruned_estimators(depths)
        ]
        for name, model in _named_models(beside):
            panels.append(other_model_panel(data, name, model, drop_target(X, y)))
        return cls(
            panels=panels,
            rulers=data.axes,
            points=data.points,
            truth=None if data.truth is None else data.truth[data.drawn_rows],
            classes=data.classes,
            target=data.target_name,
        ).plot(ax)

    def plot(self, ax: Any = None, *, scatter_kw: Mapping[str, Any] | None = None) -> Self:
        """Draw the panels.

        Parameters
        ----------
        ax : Axes or array-like of Axes, default=None
            One for each panel. None makes a new figure.
        scatter_kw : dict, default=None
            Passed to `Axes.scatter`.

        Returns
        -------
        RegionDisplay
            This display.
        """
        x_axis, y_axis = self.rulers
        class_names = self._class_names()
        size = {1: (5.2, 4.6), 2: (4.2, 4.2)}.get(len(self.panels), (3.3, 3.4))
        key_width = legend_width(class_names) if class_names else 0.9
        margin = (y_axis.tick_inches + key_width, x_axis.tick_inches)
        axes = self._set_up_axes(ax, len(self.panels), size, margin)
        region_colours, point_colours = self._colour_keywords()
        style = point_style(self.points.shape[1]) | {"edgecolors": INK}
        style |= {"c": LINE} if self.truth is None else {"c": self.truth, **point_colours}
        style |= dict(scatter_kw or {})
        self.surfaces_ = []
        for panel_ax, panel in zip(axes, self.panels, strict=True):
            self.surfaces_.append(_draw_regions(panel_ax, panel, region_colours))
            panel_ax.scatter(*self.points, **style)
            panel_ax.set_title(panel.title, fontsize="medium", **PLAIN_TEXT)
            panel_ax.set_xlabel(x_axis.name, **PLAIN_TEXT)
            x_axis.set_ticks(panel_ax.xaxis)
            y_axis.set_ticks(panel_ax.yaxis)
            if isinstance(panel, Rectangles) and len(class_names) > _MAX_CLASSES_TOLD_BY_COLOUR:
                _name_rectangles(panel_ax, panel, class_names)
        self._label_y_axes(axes, y_axis.name)
        if self.classes is None:
            self._add_colour_bar(axes)
        elif class_names:
            self._add_class_legend(axes[-1], class_names)
        return self

    def _class_names(self) -> list[str]:
        """Return the classes' names, or none if they are too many for a legend."""
        if self.classes is None or len(self.classes) > _MAX_CLASSES_NAMED:
            return []
        return [short_label(label, 24) for label in self.classes]

    def _colour_keywords(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the `cmap` and `norm` of the regions, and those of the points."""
        colors = import_matplotlib("colors")
        if self.classes is None:
            # Span the predictions, as `plot_tree` does. Outliers in y would wash the regions out.
            values = np.concatenate([panel.values.ravel() for panel in self.panels])
            norm = colors.Normalize(np.nanmin(values), np.nanmax(values))
            cmap = colors.LinearSegmentedColormap.from_list("values", VALUE_STOPS)
            return {"cmap": cmap, "norm": norm}, {"cmap": cmap, "norm": norm}
        full = ["#ffffff", *class_colours(len(self.classes))]  # An unknown class, -1, is white.
        pale = [tint(colour, _REGION_TINT) for colour in full]
        norm = colors.Normalize(-1.5, len(full) - 1.5)
        return (
            {"cmap": colors.ListedColormap(pale), "norm": norm},
            {"cmap": colors.ListedColormap(full), "norm": norm},
        )

    def _add_colour_bar(self, axes: list[Any]) -> None:
        extend = "neither" if self.truth is None else "both"
        bar = self.figure_.colorbar(self.surfaces_[0], ax=axes, pad=0.02, aspect=25, extend=extend)
        group_digits(bar.ax.yaxis)
        bar.set_label(short_label("value" if self.target is None else self.target), **PLAIN_TEXT)

    def _add_class_legend(self, ax: Any, names: list[str]) -> None:
        lines = import_matplotlib("lines")
        style = {"marker": "o", "linestyle": "", "mec": INK, "mew": 0.5}
        dots = [lines.Line2D([], [], color=colour, **style) for colour in class_colours(len(names))]
        self._add_legend(ax, dots, names)


def _name_rectangles(ax: Any, panel: Rectangles, class_names: Sequence[str]) -> None:
    """Write its class in each rectangle that has room for it."""
    starts = panel.corners[:, [0, 2]]
    sizes = panel.corners[:, [1, 3]] - starts
    widths, heights = (sizes / ax.viewLim.size * ax.bbox.size * 72 / ax.figure.dpi).T  # In points.
    name_lengths = np.array(list(map(len, class_names)))[panel.values]
    has_room = (widths > 6 * name_lengths + 3) & (heights > 10)
    # Black on white, since the points and the figure's style may have any colour.
    plate = {"boxstyle": "round,pad=0.12", "fc": "white", "ec": "none", "alpha": 0.85}
    style = {"ha": "center", "va": "center", "fontsize": 8, "color": "black", "bbox": plate}
    for rectangle in np.flatnonzero(has_room):
        x, y = starts[rectangle] + sizes[rectangle] / 2
        ax.text(x, y, class_names[panel.values[rectangle]], zorder=4, **style, **PLAIN_TEXT)


def _draw_regions(ax: Any, panel: Rectangles | Mesh, colours: dict[str, Any]) -> Any:
    if isinstance(panel, Mesh):
        return ax.pcolormesh(panel.x_edges, panel.y_edges, panel.values, rasterized=True, **colours)
    left, right, bottom, top = range(4)
    vertices = panel.corners[:, [[left, bottom], [right, bottom], [right, top], [left, top]]]
    width = float(np.clip(4 / len(vertices) ** 0.5, 0.08, 0.9))
    rectangles = import_matplotlib("collections").PolyCollection(
        vertices, array=panel.values, edgecolors=_REGION_EDGE_COLOUR, linewidths=width, **colours
    )
    return ax.add_collection(rectangles)
