"""Draw a tree's boxes with Matplotlib. Lengths are in ems, so a drawing scales with its font."""

import math
import warnings
from collections.abc import Collection, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from fasttree.display import colours
from fasttree.display.export import (
    box_contents,
    box_text_options,
    check_depth,
    check_fill_colors,
    describe,
    highlighted_nodes,
    snapshot,
)
from fasttree.extras import import_extra
from fasttree.plot.base import import_matplotlib
from fasttree.plot.labels import PLAIN_TEXT
from fasttree.plot.tree_layout import (
    DROP,
    GAP,
    LABEL_SIZE,
    LINE_HEIGHT,
    MARGIN,
    PAD,
    Box,
    Drawing,
    TreeLayout,
)
from fasttree.validation import refuse

if TYPE_CHECKING:
    from matplotlib.text import Annotation

_THIN_LINE = 0.09
_THICK_LINE = 0.26
_TEXT_STYLE = {"ha": "center", "annotation_clip": False, **PLAIN_TEXT}

# Font sizes.
_DEFAULT_POINTS = 10.0
_MAX_POINTS = 14.0
_MIN_POINTS = 1.5
_LEGIBLE_POINTS = 5.0
_LEGIBLE_PIXELS = 7.0

# Limits on a new figure: the first if `max_depth` is "auto", and the others always.
_AUTO_INCHES = (30.0, 20.0)
_MAX_INCHES = (430.0, 100.0)
_MAX_SQUARE_INCHES = 6000


def _inches(ax: Any) -> Sequence[float]:
    return ax.bbox.size / ax.figure.dpi


def _legible_points(ax: Any) -> float:
    """Return the smallest font size that can be read at the resolution of the figure."""
    return min(_LEGIBLE_POINTS, max(_MIN_POINTS, 72 * _LEGIBLE_PIXELS / ax.figure.dpi))


def _new_axes(drawing: Drawing, points: float) -> Any:
    """Make a figure of the drawing's size with a font of `points`, or as large as is allowed."""
    points_by_area = 72 * math.sqrt(_MAX_SQUARE_INCHES / (drawing.width * drawing.height))
    points = min(points, drawing.points_to_fit(_MAX_INCHES), points_by_area)
    size = drawing.width * points / 72, drawing.height * points / 72
    figure = import_matplotlib("pyplot").figure(figsize=size, layout="none")
    return figure.add_axes((0, 0, 1, 1))


def _fit_to_axes(
    layout: TreeLayout, tree_depth: int, max_depth: Any, ax: Any, fontsize: float | None
) -> tuple[Drawing, Any]:
    """Choose how deep to draw and on which Axes, and warn if what was asked for does not fit."""
    if ax is None and import_matplotlib("pyplot").get_fignums():
        ax = import_matplotlib("pyplot").gca()
    is_auto = max_depth == "auto"
    wanted_depth = tree_depth if is_auto or max_depth is None else min(max_depth, tree_depth)
    if ax is None:
        points = fontsize or _DEFAULT_POINTS
        inches = _AUTO_INCHES if is_auto else _MAX_INCHES
        drawing = layout.deepest_that_fits(wanted_depth, inches, points if is_auto else _MIN_POINTS)
        ax = _new_axes(drawing, points)
        wanted_points = fontsize or _LEGIBLE_POINTS
    else:
        wanted_points = fontsize or _legible_points(ax)
        min_points = wanted_points if is_auto else _MIN_POINTS
        drawing = layout.deepest_that_fits(wanted_depth, _inches(ax), min_points)
    points = drawing.points_to_fit(_inches(ax))
    problem = ""
    if drawing.depth < wanted_depth and not is_auto:
        problem = f"is folded at depth {drawing.depth}, since depth {wanted_depth} does not fit"
    elif points < 0.99 * wanted_points:
        problem = f"fits only with a font of {points:.1f} points"
    if problem:
        remedy = "Use a larger figure, a smaller max_depth, or the model's to_html()."
        warnings.warn(f"The tree {problem}. {remedy}", stacklevel=3)
    return drawing, ax


def _draw_branches(ax: Any, drawing: Drawing, highlighted: Collection[int]) -> dict[Any, float]:
    """Draw right-angled lines, which cross no box. Return each artist with its line width."""
    boxes_by_id = {box.node.id: box for box in drawing.boxes}
    plain_lines: list[Any] = []
    highlighted_lines: list[Any] = []
    for box in drawing.boxes[1:]:
        parent = boxes_by_id[box.node.parent]
        fork = box.top - DROP
        lines = highlighted_lines if box.node.id in highlighted else plain_lines
        start = (parent.centre, parent.top)
        lines.append([start, (parent.centre, fork), (box.centre, fork), (box.centre, box.top)])
    collections = import_matplotlib("collections")
    thin = collections.LineCollection(plain_lines, colors=colours.LINE, zorder=1)
    thick = collections.LineCollection(highlighted_lines, colors=colours.HIGHLIGHT, zorder=1.5)
    ax.add_collection(thin, autolim=False)
    ax.add_collection(thick, autolim=False)
    return {thin: _THIN_LINE, thick: _THICK_LINE}


def _default_text_colour() -> Any:
    return import_extra("matplotlib", "plot").rcParams["text.color"]


def _background(ax: Any) -> tuple[float, float, float]:
    return ax.figure.get_facecolor()[:3]


def _draw_box(ax: Any, box: Box, fill: str | None, is_highlighted: bool, rounded: bool) -> Any:
    border = {
        "boxstyle": f"{'round' if rounded else 'square'},pad={PAD}",
        "fc": fill or _background(ax),
        "ec": colours.HIGHLIGHT if is_highlighted else colours.LINE,
        "ls": "--" if box.node.is_folded else "-",
    }
    return ax.annotate(
        box.text,
        (box.centre, box.top),
        xytext=(0, -PAD),
        textcoords="offset fontsize",
        va="top",
        color=colours.text_colour(fill) if fill else _default_text_colour(),
        bbox=border,
        **_TEXT_STYLE,
    )


def _draw_branch_label(ax: Any, box: Box, is_highlighted: bool) -> Any:
    return ax.annotate(
        box.label,
        (box.centre, box.top - DROP / 2),
        va="center",
        color=colours.HIGHLIGHT if is_highlighted else _default_text_colour(),
        bbox={"boxstyle": "square,pad=0.1", "fc": _background(ax), "ec": "none"},
        **_TEXT_STYLE,
    )


def _draw(
    ax: Any,
    drawing: Drawing,
    fills: list[str] | None,
    highlighted: Collection[int],
    rounded: bool,
    max_points: float,
) -> "list[Annotation]":
    """Draw the branches, boxes and labels, and return the Annotation of each box."""
    from fasttree.plot.font_scaler import FontScaler, TextSpace

    ax.clear()
    ax.set(xlim=(0, drawing.width), ylim=(drawing.height, 0))
    ax.set_axis_off()
    annotations = []
    spaces = {}
    line_widths = _draw_branches(ax, drawing, highlighted)
    for position, box in enumerate(drawing.boxes):
        is_highlighted = box.node.id in highlighted
        fill = fills[position] if fills else None
        annotation = _draw_box(ax, box, fill, is_highlighted, rounded)
        annotations.append(annotation)
        width = box.width - 2 * PAD + 0.7 * GAP  # Text may take some of the gap beside its box.
        height = (box.text.count("\n") + 1) * LINE_HEIGHT + MARGIN
        spaces[annotation] = TextSpace(1.0, width, height)
        line_widths[annotation.get_bbox_patch()] = _THICK_LINE if is_highlighted else _THIN_LINE
        if box.node.depth:
            label = _draw_branch_label(ax, box, is_highlighted)
            spaces[label] = TextSpace(LABEL_SIZE, width, DROP - 0.4)
    for text in spaces:
        text.set_in_layout(False)  # It lies within the axes.
    ax.add_artist(FontScaler(spaces, line_widths, max_points)).rescale()
    return annotations


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | str | None = "auto",
    feature_names: Sequence[Any] | None = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = True,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = True,
    precision: int | str = "auto",
    ax: Any = None,
    fontsize: float | None = None,
    fill_colors: Sequence[Any] | None = None,
    show_missing: bool | str = "auto",
    highlight: Any = None,
) -> "list[Annotation]":
    """Draw a fitted tree with Matplotlib, in boxes that never overlap.

    Parameters
    ----------
    decision_tree : estimator
        A fitted fasttree tree. Of a forest, pass one tree, such as `forest[0]`.
    max_depth : int, "auto" or None, default="auto"
        The depth of the deepest boxes, which say how many leaves lie below. "auto" goes as deep as
        stays legible, and None draws all that can be made to fit.
    feature_names : sequence of str, default=None
        Names to use in place of those that the tree was fitted with.
    class_names : sequence of str or bool, default=None
        Names to use in place of `classes_`. True is y[0], y[1]..., and False shows no class.
    label : {"all", "root", "none"}, default="all"
        Which boxes name their figures, as in "samples = 4".
    filled : bool, default=True
        Colour the boxes by class, paler where it leads by less, or by value. With several outputs,
        colour them by impurity.
    impurity : bool, default=True
        Show each node's impurity.
    node_ids : bool, default=False
        Show each node's id in `tree_`.
    proportion : bool, default=False
        Show shares in place of counts.
    rounded : bool, default=True
        Round the corners of the boxes.
    precision : int or "auto", default="auto"
        The decimals of numbers. "auto" rounds to about four digits. A threshold gets more where
        these would mislead.
    ax : Axes, default=None
        Where to draw. It is cleared first. None is the current Axes, or a new figure of the tree's
        size if no figure is open.
    fontsize : float, default=None
        The font size in points. It is made smaller, with a warning, only if boxes would overlap.
    fill_colors : list, default=None
        With `filled`, a Matplotlib colour for each class. A regressor takes a list of one, which
        is paler for lower values.
    show_missing : bool or "auto", default="auto"
        As in `export_text`.
    highlight : row or explanation, default=None
        Mark the path of this row, even below `max_depth`.

    Returns
    -------
    list of Annotation
        One for each box.
    """
    options = box_text_options(feature_names, class_names, precision, show_missing)
    decision_tree = snapshot(decision_tree)
    tree = describe(decision_tree, options)
    if fontsize is not None and not (isinstance(fontsize, Real) and 0 < fontsize < math.inf):
        refuse("fontsize", fontsize, "None or a positive number")
    palette = check_fill_colors(fill_colors, tree) if filled else None
    highlighted = highlighted_nodes(decision_tree, highlight)
    layout = TreeLayout(tree, box_contents(label, impurity, node_ids, proportion), highlighted)
    depth = check_depth(max_depth, allows_auto=True)
    drawing, ax = _fit_to_axes(layout, tree.view.max_depth, depth, ax, fontsize)
    fills = tree.fill_colours([box.node for box in drawing.boxes], palette) if filled else None
    return _draw(ax, drawing, fills, highlighted, rounded, fontsize or _MAX_POINTS)
