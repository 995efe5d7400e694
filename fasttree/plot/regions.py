"""A model of two features, as regions of the plane under the rows."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from fasttree.data.opening import split_frame
from fasttree.display.colours import LINE, VALUE_STOPS, class_colours, tint
from fasttree.estimators.sources import column_names
from fasttree.plot.display import PLAIN, Display, label, legend_width, matplotlib
from fasttree.plot.others import predict_grid
from fasttree.plot.rulers import Cells, Ruler
from fasttree.plot.scene import Scene, point_style, thresholds_of

_MOST_CELLS = 500  # Along each axis, for models that are no single tree: about one per pixel.
_MOST_CLASSES_NAMED = 42
_MOST_CLASSES_BY_COLOUR = 7
_REGION_TINT = 0.38


class Rectangles(NamedTuple):
    """A tree's leaves. `corners` (n, 4) is left, right, bottom, top; `values` (n,) predictions.

    A leaf takes several rectangles where its levels, or its missing values, lie apart.
    """

    title: str
    corners: np.ndarray
    values: np.ndarray


class Mesh(NamedTuple):
    """`values` (len(y_edges) - 1, len(x_edges) - 1) is NaN where nothing is predicted."""

    title: str
    x_edges: np.ndarray
    y_edges: np.ndarray
    values: np.ndarray


def _bits(mask: np.ndarray) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _runs(bits: int, edges: np.ndarray) -> Iterator[tuple[float, float]]:
    """The two ends of each run of cells whose bits are set."""
    while bits:
        lowest = bits & -bits
        carried = bits + lowest
        yield edges[lowest.bit_length() - 1], edges[(carried & -carried).bit_length() - 1]
        bits &= carried


def _leaf_rectangles(tree: Any, cells: Sequence[Cells]) -> tuple[np.ndarray, list[int]]:
    """(n, 4) corners, and each one's leaf. A node's region is a set of cells on each axis."""
    corners = []
    leaves = []
    stack = [(0, [_bits(own.shown) for own in cells])]
    while stack:
        node, region = stack.pop()
        if (feature := tree.feature[node]) < 0:
            for across, up in product(*map(_runs, region, (own.edges for own in cells))):
                corners.append((*across, *up))
                leaves.append(node)
            continue
        numbers = cells[feature].numbers
        is_missing = np.isnan(numbers)
        goes_left = numbers <= tree.threshold[node]
        if tree.splits_by_level[node]:
            goes_left[~is_missing] = tree.levels_go_to_left(node, np.count_nonzero(~is_missing))
        goes_left[is_missing] = tree.missing_go_to_left[node]
        left = _bits(goes_left)
        for child, side in ((tree.children_right[node], ~left), (node + 1, left)):
            if own := region[feature] & side:
                stack.append((child, [region[0], own] if feature else [own, region[1]]))
    return np.array(corners), leaves


def _mesh(title: str, cells: Sequence[Cells], values: np.ndarray) -> Mesh:
    shown = np.outer(cells[1].shown, cells[0].shown)
    values = np.where(shown, values.reshape(shown.shape), np.nan)
    return Mesh(title, cells[0].edges, cells[1].edges, values)


def _own_panel(scene: Scene, name: str, model: Any) -> Rectangles | Mesh:
    title = scene.with_score(name, scene.decide(scene.predict(model, scene.numbers.T)))
    cells = [ruler.cells(thresholds_of(model, f)) for f, ruler in enumerate(scene.rulers)]
    if hasattr(model, "tree_"):
        corners, leaves = _leaf_rectangles(model.tree_, cells)
        return Rectangles(title, corners, scene.decide(model.tree_.value[leaves, scene.output]))
    cells = [
        own if len(own.numbers) <= _MOST_CELLS else ruler.even_cells(_MOST_CELLS)
        for own, ruler in zip(cells, scene.rulers, strict=True)
    ]
    grid = np.stack(np.meshgrid(*(own.numbers for own in cells)), axis=-1).reshape(-1, 2)
    return _mesh(title, cells, scene.decide(scene.predict(model, grid)))


def _other_panel(scene: Scene, name: str, model: Any, X: Any) -> Mesh:
    def predict(rows: Any) -> np.ndarray:
        predicted = np.asarray(model.predict(rows))
        predicted = predicted[:, scene.output] if predicted.ndim == 2 else predicted
        return predicted if scene.classes is None else scene.class_numbers(predicted)

    cells = [ruler.even_cells(_MOST_CELLS) for ruler in scene.rulers]
    title = scene.with_score(label(name), predict(X))
    return _mesh(title, cells, predict_grid(predict, X, scene, cells))


def _by_name(models: Any) -> list[tuple[str, Any]]:
    if isinstance(models, Mapping):
        return list(models.items())
    listed = [] if models is None else [models] if hasattr(models, "predict") else models
    return [(type(own[-1] if hasattr(own, "steps") else own).__name__, own) for own in listed]


class RegionDisplay(Display):
    """What a model of two features predicts, as regions under the rows. Use `from_estimator`.

    panels   a `Rectangles` for each tree, and a `Mesh` for each other model
    rulers   the two axes
    points   (2, n) the places of the rows that are drawn
    truth    (n,) their targets, or None
    classes  what the numbers in `truth` and the panels stand for; None in regression
    target   the name of the colour bar
    """

    def __init__(
        self,
        *,
        panels: Sequence[Rectangles | Mesh],
        rulers: Sequence[Ruler],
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
        """Draw a fitted tree or forest of two features, over the range of X.

        y           colours the points and gives each panel's score; it may name a column of X
        depths      a panel for each, such as (1, 2, 3, 10), by pruning; None is the model as it is
        beside      other fitted models of any library: one, a list, or a dict by title
        output      which one to show, of several
        max_points  a fixed random sample of the rows is drawn if there are more; None is all
        ax          an Axes, or one for each panel
        """
        scene = Scene(cls.__name__, 2, estimator, X, y, feature_names, output, max_points)
        panels = [_own_panel(scene, *own) for own in scene.at_depths(depths)]
        for own in _by_name(beside):
            panels.append(_other_panel(scene, *own, split_frame(X, column_names(y), [])[0]))
        return cls(
            panels=panels,
            rulers=scene.rulers,
            points=scene.places,
            truth=None if scene.truth is None else scene.truth[scene.drawn],
            classes=scene.classes,
            target=scene.target,
        ).plot(ax)

    def _colours(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The colour map and norm of the regions, and of the points."""
        colors = matplotlib("colors")
        if self.classes is None:
            # The predictions' range, as in `plot_tree`. Outliers in y would wash the regions out.
            values = np.concatenate([own.values.ravel() for own in self.panels])
            norm = colors.Normalize(np.nanmin(values), np.nanmax(values))
            cmap = colors.LinearSegmentedColormap.from_list("values", VALUE_STOPS)
            return ({"cmap": cmap, "norm": norm},) * 2
        full = ["#ffffff", *class_colours(len(self.classes))]  # White for an unknown class.
        norm = colors.Normalize(-1.5, len(full) - 1.5)
        pale = [tint(c, _REGION_TINT) for c in full]
        regions, points = ({"cmap": colors.ListedColormap(c), "norm": norm} for c in (pale, full))
        return regions, points

    def plot(self, ax: Any = None, *, scatter_kw: Mapping[str, Any] | None = None) -> Self:
        """Draw the panels; `scatter_kw` goes to `Axes.scatter`. `surfaces_` lists their artists."""
        names = [] if self.classes is None else [label(own, 24) for own in self.classes]
        names = names if len(names) <= _MOST_CLASSES_NAMED else []
        size = {1: (5.2, 4.6), 2: (4.2, 4.2)}.get(len(self.panels), (3.3, 3.4))
        across = self.rulers[1].tick_inches + (legend_width(names) if names else 0.9)
        axes = self._open(ax, len(self.panels), size, (across, self.rulers[0].tick_inches))
        regions, points = self._colours()
        style = point_style(self.points.shape[1]) | {"edgecolors": "#1f2937"}
        style |= {"c": LINE} if self.truth is None else {"c": self.truth, **points}
        self.surfaces_ = []
        for own, panel in zip(axes, self.panels, strict=True):
            self.surfaces_.append(_draw_panel(own, panel, regions))
            own.scatter(*self.points, **style | dict(scatter_kw or {}))
            own.set_title(panel.title, fontsize="medium", **PLAIN)
            own.set_xlabel(self.rulers[0].name, **PLAIN)
            self.rulers[0].mark(own.xaxis)
            self.rulers[1].mark(own.yaxis)
            if isinstance(panel, Rectangles) and len(names) > _MOST_CLASSES_BY_COLOUR:
                _name_rectangles(own, panel, names)
        self._name_y(axes, self.rulers[1].name)
        if self.classes is None:
            ends = "neither" if self.truth is None else "both"
            bar = self.figure_.colorbar(
                self.surfaces_[0], ax=axes, pad=0.02, aspect=25, extend=ends
            )
            bar.set_label(label("value" if self.target is None else self.target), **PLAIN)
        elif names:
            dot = {"marker": "o", "linestyle": "", "mec": "#1f2937", "mew": 0.5}
            line = matplotlib("lines").Line2D
            dots = [line([], [], color=own, **dot) for own in class_colours(len(names))]
            self._add_legend(axes[-1], dots, names)
        return self


def _name_rectangles(ax: Any, panel: Rectangles, names: Sequence[str]) -> None:
    """Many classes are hard to tell by colour, so a rectangle with room for it gets its name."""
    starts = panel.corners[:, ::2]
    sizes = panel.corners[:, 1::2] - panel.corners[:, ::2]
    points = sizes / ax.viewLim.size * ax.bbox.size * 72 / ax.figure.dpi
    lengths = np.array(list(map(len, names)))[panel.values]
    halo = [matplotlib("patheffects").withStroke(linewidth=2, foreground="white")]
    style = {"ha": "center", "va": "center", "fontsize": 8, "path_effects": halo, "zorder": 4}
    for at in np.flatnonzero((points[:, 0] > 6 * lengths + 3) & (points[:, 1] > 10)):
        ax.text(*starts[at] + sizes[at] / 2, names[panel.values[at]], **style, **PLAIN)


def _draw_panel(ax: Any, panel: Rectangles | Mesh, colours: dict[str, Any]) -> Any:
    if isinstance(panel, Mesh):
        return ax.pcolormesh(*panel[1:], rasterized=True, **colours)
    vertices = panel.corners[:, [[0, 2], [1, 2], [1, 3], [0, 3]]]
    width = float(np.clip(4 / len(vertices) ** 0.5, 0.08, 0.9))
    rectangles = matplotlib("collections").PolyCollection(
        vertices, array=panel.values, edgecolors="#374151", linewidths=width, **colours
    )
    return ax.add_collection(rectangles)
