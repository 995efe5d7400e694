"""Draw a tree's boxes with Matplotlib. Lengths are in ems, so a drawing scales with its font."""

import math
import warnings
from collections.abc import Collection
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

from fasttree.display import colours
from fasttree.display.boxes import Contents, box_lines, branch_label
from fasttree.display.description import Description, Node, depth_within
from fasttree.display.export import box_contents, box_wording, describe
from fasttree.display.positions import place
from fasttree.estimators.reading import check_depth
from fasttree.extras import import_extra
from fasttree.validation import refuse

_PAD = 0.45
_GAP = 0.9
_MARGIN = 0.6
_LINE_HEIGHT = 1.33
_DROP, _STEM = 2.2, 0.8  # From a fork down to a child, and from a row of boxes to its forks.
_LABEL_SIZE = 0.85
_THIN = 0.09
_THICK = 0.26
_SLACK = 1.06  # Hinting makes text a little wider than its outlines.

_USUAL_POINTS = 10.0
_MOST_POINTS = 14.0
_LEAST_POINTS = 1.5
_LEGIBLE_POINTS = 5.0
_LEGIBLE_PIXELS = 7.0
_USUAL_INCHES = (30.0, 20.0)
_MOST_INCHES = (430.0, 100.0)
_MOST_SQUARE_INCHES = 6000
_MOST_BOXES = 10_000


class _Drawing(NamedTuple):
    """By box: `middles` across, `tops` downward, and `parents` as positions in these lists."""

    depth: int
    nodes: list[Node]
    texts: list[str]
    labels: list[str]
    parents: list[int]
    middles: list[float]
    tops: list[float]
    widths: list[float]
    width: float
    height: float

    def points_in(self, inches: Any) -> float:
        """The largest font with which it fits."""
        return 72 * min(inches[0] / self.width, inches[1] / self.height)


@cache
def _advance(character: str, font: Any) -> float:
    """Measured between two bars, since a glyph's own ink leaves out the room around it."""
    measure = import_extra("matplotlib.textpath", "plot").text_to_path.get_text_width_height_descent
    with_it, without = (measure(own, font, False)[0] for own in (f"|{character}|", "||"))
    return (with_it - without) / font.get_size_in_points()


class _Typesetter:
    """Lays a tree out to any depth."""

    def __init__(self, tree: Description, contents: Contents, path: Collection[int]) -> None:
        self._tree = tree
        self._contents = contents
        self._path = path
        self._font = import_extra("matplotlib.font_manager", "plot").FontProperties()
        self._advances: dict[str, float] = {}

    def _width(self, line: str) -> float:
        for character in set(line).difference(self._advances):
            self._advances[character] = _advance(character, self._font)
        return _SLACK * sum(map(self._advances.__getitem__, line))

    def lay_out(self, depth: int) -> _Drawing:
        tree = self._tree
        nodes = self._tree.walk(depth, self._path)
        boxes = [box_lines(tree, node, self._contents) for node in nodes]
        labels = [branch_label(tree, node) if node.depth else "" for node in nodes]
        widths = [
            2 * _PAD + max(*map(self._width, lines), _LABEL_SIZE * self._width(label))
            for lines, label in zip(boxes, labels, strict=True)
        ]
        positions = {node.id: position for position, node in enumerate(nodes)}
        parents = [positions.get(node.parent, -1) for node in nodes]
        middles = [_MARGIN + own for own in place(parents, widths, _GAP)]
        n_lines: dict[int, int] = {}
        for node, lines in zip(nodes, boxes, strict=True):
            n_lines[node.depth] = max(len(lines), n_lines.get(node.depth, 0))
        rows = [_MARGIN]
        for count in n_lines.values():
            rows.append(rows[-1] + count * _LINE_HEIGHT + 2 * _PAD + _STEM + _DROP)
        width = _MARGIN + max(x + own / 2 for x, own in zip(middles, widths, strict=True))
        height = rows[-1] - _STEM - _DROP + _MARGIN
        texts = list(map("\n".join, boxes))
        tops = [rows[node.depth] for node in nodes]
        return _Drawing(depth, nodes, texts, labels, parents, middles, tops, widths, width, height)

    def deepest(self, most_depth: int, inches: Any, points: float) -> _Drawing:
        """The deepest drawing that fits `inches` with a font of `points`.

        A long highlighted path may need a smaller font at any depth, and then that one will do.
        """
        best = self.lay_out(0)
        if best.points_in(inches) < points:
            points = 0.9 * best.points_in(inches)
        room = inches[0] * inches[1] * (72 / points) ** 2
        most_boxes = int(min(_MOST_BOXES, max(1, room / 12)))  # No box takes fewer square ems.
        low = 1
        depth = high = min(most_depth, depth_within(self._tree.view, most_boxes))
        while low <= high:
            drawing = self.lay_out(depth)
            if drawing.points_in(inches) >= points:
                best = drawing
                low = depth + 1
            else:
                high = depth - 1
            depth = (low + high + 1) // 2
        return best


def _inches(ax: Any) -> Any:
    return ax.bbox.size / ax.figure.dpi


def _choose(
    setter: _Typesetter, full_depth: int, max_depth: Any, ax: Any, fontsize: float | None
) -> tuple[_Drawing, Any]:
    """What to draw, and the axes: new ones of the drawing's size if there are none."""
    pyplot = import_extra("matplotlib.pyplot", "plot") if ax is None else None
    if pyplot and pyplot.get_fignums():
        ax = pyplot.gca()
    is_auto = max_depth == "auto"
    wanted = full_depth if is_auto or max_depth is None else min(max_depth, full_depth)
    if ax is None:
        inches = _USUAL_INCHES if is_auto else _MOST_INCHES
        legible = _USUAL_POINTS
    else:
        inches = _inches(ax)
        legible = min(_LEGIBLE_POINTS, max(_LEAST_POINTS, 72 * _LEGIBLE_PIXELS / ax.figure.dpi))
    drawing = setter.deepest(wanted, inches, (fontsize or legible) if is_auto else _LEAST_POINTS)
    if ax is None:
        assert pyplot is not None
        by_area = 72 * math.sqrt(_MOST_SQUARE_INCHES / (drawing.width * drawing.height))
        points = min(fontsize or _USUAL_POINTS, drawing.points_in(_MOST_INCHES), by_area)
        size = drawing.width * points / 72, drawing.height * points / 72
        figure = pyplot.figure(figsize=size, layout="none")
        ax = figure.add_axes((0, 0, 1, 1))
        legible = _LEGIBLE_POINTS
    points = drawing.points_in(_inches(ax))
    problem = ""
    if drawing.depth < wanted and not is_auto:
        problem = f"is folded at depth {drawing.depth}, since depth {wanted} does not fit"
    elif points < 0.99 * (fontsize or legible):
        problem = f"fits only with a font of {points:.1f} points"
    if problem:
        remedy = "Use a larger figure, a smaller max_depth, or the model's to_html()."
        warnings.warn(f"The tree {problem}. {remedy}", stacklevel=3)
    return drawing, ax


def _draw_branches(ax: Any, drawing: _Drawing, path: Collection[int]) -> dict[Any, float]:
    """Right-angled lines, which stay between the rows. Returns each artist's width in ems."""
    lines: dict[bool, list[Any]] = {False: [], True: []}
    for box, parent in enumerate(drawing.parents[1:], 1):
        start = drawing.middles[parent]
        end = drawing.middles[box]
        top = drawing.tops[box]
        corners = [(start, drawing.tops[parent]), (start, top - _DROP), (end, top - _DROP)]
        lines[drawing.nodes[box].id in path].append([*corners, (end, top)])
    make = import_extra("matplotlib.collections", "plot").LineCollection
    usual = make(lines[False], colors=colours.LINE, zorder=1)
    marked = make(lines[True], colors=colours.HIGHLIGHT, zorder=1.5)
    return {ax.add_collection(usual, False): _THIN, ax.add_collection(marked, False): _THICK}


def _draw(
    ax: Any,
    drawing: _Drawing,
    fills: list[str] | None,
    path: Collection[int],
    rounded: bool,
    most_points: float,
) -> list[Any]:
    from fasttree.plot.fitting import Fitting, Room

    ax.clear()
    ax.set(xlim=(0, drawing.width), ylim=(drawing.height, 0))
    ax.set_axis_off()
    paper = ax.figure.get_facecolor()[:3]
    ink = import_extra("matplotlib", "plot").rcParams["text.color"]
    plain = {"ha": "center", "parse_math": False, "usetex": False, "annotation_clip": False}
    shape = f"{'round' if rounded else 'square'},pad={_PAD}"
    boxes = []
    rooms = {}
    strokes = _draw_branches(ax, drawing, path)
    for position, node in enumerate(drawing.nodes):
        x = drawing.middles[position]
        top = drawing.tops[position]
        is_marked = node.id in path
        fill = fills and fills[position]
        edge = colours.HIGHLIGHT if is_marked else colours.LINE
        dashes = "--" if node.is_folded else "-"
        box = ax.annotate(
            drawing.texts[position],
            (x, top),
            xytext=(0, -_PAD),
            textcoords="offset fontsize",
            va="top",
            color=colours.ink(fill) if fill else ink,
            bbox={"boxstyle": shape, "fc": fill or paper, "ec": edge, "ls": dashes},
            **plain,
        )
        boxes.append(box)
        width = drawing.widths[position] - 2 * _PAD + 0.7 * _GAP
        height = (drawing.texts[position].count("\n") + 1) * _LINE_HEIGHT + _MARGIN
        rooms[box] = Room(1.0, width, height)
        strokes[box.get_bbox_patch()] = _THICK if is_marked else _THIN
        if node.depth:
            label = ax.annotate(
                drawing.labels[position],
                (x, top - _DROP / 2),
                va="center",
                color=colours.HIGHLIGHT if is_marked else ink,
                bbox={"boxstyle": "square,pad=0.1", "fc": paper, "ec": "none"},
                **plain,
            )
            rooms[label] = Room(_LABEL_SIZE, width, _DROP - 0.4)
    for text in rooms:
        text.set_in_layout(False)  # It lies within the axes.
    ax.add_artist(Fitting(rooms, strokes, most_points)).fit()
    return boxes


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | str | None = "auto",
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = True,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = True,
    precision: int = 3,
    ax: Any = None,
    fontsize: float | None = None,
    show_missing: bool | str = "auto",
    highlight: Any = None,
) -> list[Any]:
    """Draw a fitted tree, and return the Annotation of each box. Boxes never overlap.

    max_depth      of the deepest boxes, which say how many leaves they fold. "auto" goes as deep
                   as stays legible, and None draws all that can be made to fit.
    feature_names  in place of the names that the tree was fitted with
    class_names    in place of `classes_`; True for y[0], y[1]...; False for no class
    label          which boxes name their figures: "all", "root" or "none"
    filled         colours by class, paler where it leads by less, or by value; with several
                   outputs, by impurity
    impurity       shows each node's impurity, and `node_ids` its id in `tree_`
    proportion     shows shares in place of counts
    rounded        rounds the corners
    precision      decimals of numbers. A threshold gets more where these would mislead.
    ax             is cleared first. By default the current axes, or a new figure of the
                   tree's size if none is open.
    fontsize       in points; smaller, with a warning, only if boxes would overlap
    show_missing   as in `export_text`
    highlight      a row or its explanation, whose path is marked, also below `max_depth`
    """
    tree = describe(decision_tree, box_wording(feature_names, class_names, precision, show_missing))
    if fontsize is not None and not (isinstance(fontsize, Real) and 0 < fontsize < math.inf):
        refuse("fontsize", fontsize, "None or a positive number")
    path = decision_tree._path_of(highlight)
    setter = _Typesetter(tree, box_contents(label, impurity, node_ids, proportion), path)
    depth = check_depth(max_depth, allows_auto=True)
    drawing, ax = _choose(setter, tree.view.max_depth, depth, ax, fontsize)
    fills = tree.fills(drawing.nodes) if filled else None
    return _draw(ax, drawing, fills, path, rounded, fontsize or _MOST_POINTS)
