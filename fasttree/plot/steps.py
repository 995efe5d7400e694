"""A model of one feature, as a step function over the rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fasttree.display.colours import HIGHLIGHT, LINE
from fasttree.plot.display import PLAIN, Display, label
from fasttree.plot.rulers import Ruler
from fasttree.plot.scene import Scene, point_style, thresholds_of
from fasttree.validation import refuse


class Steps(NamedTuple):
    """`values` (n,) holds between `edges` (n + 1,), and is NaN in the gap by the missing values."""

    title: str
    edges: np.ndarray
    values: np.ndarray


def _choose_class(scene: Scene, pos_label: Any) -> int:
    """The column of `Scene.predict` to draw."""
    if scene.classes is None:
        if pos_label is not None:
            refuse("pos_label", pos_label, "None for a regressor")
        return 0
    if pos_label is None and len(scene.classes) <= 2:
        return len(scene.classes) - 1
    if pos_label not in (classes := scene.classes.tolist()):
        refuse("pos_label", pos_label, f"one of the classes {classes}")
    return classes.index(pos_label)


class StepDisplay(Display):
    """What a model of one feature predicts, as steps over the rows. Use `from_estimator`.

    panels  a `Steps` for each depth
    ruler   the feature's axis
    points  (2, n) the places and targets of the rows that are drawn
    target  the name of the other axis
    """

    def __init__(
        self, *, panels: Sequence[Steps], ruler: Ruler, points: np.ndarray, target: str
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
        """Draw a fitted tree or forest of one feature, over the range of X.

        pos_label  the class whose share a classifier's steps show; None is the second of two

        The other arguments are those of `RegionDisplay.from_estimator`.
        """
        scene = Scene(cls.__name__, 1, estimator, X, y, feature_names, output, max_points)
        ruler = scene.rulers[0]
        column = _choose_class(scene, pos_label)
        panels = []
        for name, model in scene.at_depths(depths):
            title = scene.with_score(name, scene.decide(scene.predict(model, scene.numbers.T)))
            cells = ruler.cells(thresholds_of(model, 0))
            values = scene.predict(model, cells.numbers[:, None])[:, column]
            panels.append(Steps(title, cells.edges, np.where(cells.shown, values, np.nan)))
        target = label("value" if scene.target is None else scene.target)
        truth = scene.truth
        if scene.classes is not None:
            target = f"share of {label(scene.classes[column], 24)}"
            truth = None if truth is None else truth == column
        points = (
            np.empty((2, 0)) if truth is None else np.vstack([scene.places, truth[scene.drawn]])
        )
        return cls(panels=panels, ruler=ruler, points=points, target=target).plot(ax)

    def plot(
        self,
        ax: Any = None,
        *,
        line_kw: Mapping[str, Any] | None = None,
        scatter_kw: Mapping[str, Any] | None = None,
    ) -> Self:
        """Draw the panels; the keywords go to `Axes.stairs` and `Axes.scatter`. Sets `steps_`."""
        size = (6, 4) if len(self.panels) == 1 else (4.2, 3.4)
        axes = self._open(ax, len(self.panels), size, (0, self.ruler.tick_inches))
        dots = point_style(self.points.shape[1]) | {"c": LINE, "alpha": 0.55, "linewidths": 0}
        self.steps_ = []
        for own, panel in zip(axes, self.panels, strict=True):
            width = 1.8 if len(panel.values) < 100 else 0.8
            line = {"baseline": None, "color": HIGHLIGHT, "linewidth": width, "zorder": 4}
            own.scatter(*self.points, **dots | dict(scatter_kw or {}))
            self.steps_.append(own.stairs(panel.values, panel.edges, **line | dict(line_kw or {})))
            own.set_title(panel.title, fontsize="medium", **PLAIN)
            own.set_xlabel(self.ruler.name, **PLAIN)
            self.ruler.mark(own.xaxis)
        self._name_y(axes, self.target)
        return self
