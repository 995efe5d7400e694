"""Measure and place the boxes of `plot_tree`. Lengths are in ems, so they scale with the font."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

from fasttree.display.box_layout import box_centres
from fasttree.display.boxes import BoxContents, box_lines, branch_label
from fasttree.display.description import Description, ShownNode, depth_within
from fasttree.plot.base import import_matplotlib

PAD = 0.45  # Between a box's text and its border.
GAP = 0.9  # Between boxes of one depth.
MARGIN = 0.6  # Around the drawing.
LINE_HEIGHT = 1.33
DROP = 2.2  # From a fork down to its children.
LABEL_SIZE = 0.85  # The font size of a branch's label.
_STEM = 0.8  # From a row of boxes down to their forks.
_HINTING_FACTOR = 1.06  # Hinting makes text a little wider than its outlines.
_MIN_BOX_AREA = 12
_MAX_BOXES = 10_000


class Box(NamedTuple):
    """A node's box.

    Attributes
    ----------
    node : ShownNode
        The node.
    text, label : str
        The text in the box, and that on the branch above it.
    centre, top, width : float
        Where it stands. Depth and `top` both grow downward.
    """

    node: ShownNode
    text: str
    label: str
    centre: float
    top: float
    width: float


class Drawing(NamedTuple):
    """The boxes of a tree that is folded at `depth`, in preorder, and the size that they take."""

    depth: int
    boxes: list[Box]
    width: float
    height: float

    def points_to_fit(self, inches: Sequence[float]) -> float:
        """Return the largest font size with which it fits a width and height in `inches`."""
        return 72 * min(inches[0] / self.width, inches[1] / self.height)


@cache
def _character_width(character: str, font: Any) -> float:
    """Measure a character between two bars, since its outline leaves out the space around it."""
    measure = import_matplotlib("textpath").text_to_path.get_text_width_height_descent
    with_character = measure(f"|{character}|", font, False)[0]
    without_character = measure("||", font, False)[0]
    return (with_character - without_character) / font.get_size_in_points()


class TreeLayout:
    """Lays out a tree to any depth. The `highlighted` nodes are shown below that depth too."""

    def __init__(
        self, tree: Description, contents: BoxContents, highlighted: Collection[int]
    ) -> None:
        self._tree = tree
        self._contents = contents
        self._highlighted = highlighted
        self._font = import_matplotlib("font_manager").FontProperties()
        self._widths: dict[str, float] = {}  # By character. Quicker than hashing the font.

    def _text_width(self, line: str) -> float:
        for character in set(line).difference(self._widths):
            self._widths[character] = _character_width(character, self._font)
        return _HINTING_FACTOR * sum(map(self._widths.__getitem__, line))

    def _box_width(self, lines: list[str], label: str) -> float:
        return 2 * PAD + max(*map(self._text_width, lines), LABEL_SIZE * self._text_width(label))

    def to_depth(self, depth: int) -> Drawing:
        """Lay out the tree, folded at `depth`."""
        nodes = self._tree.shown_nodes(depth, self._highlighted)
        box_texts = [box_lines(self._tree, node, self._contents) for node in nodes]
        labels = [branch_label(self._tree, node) if node.depth else "" for node in nodes]
        widths = list(map(self._box_width, box_texts, labels))
        positions = {node.id: position for position, node in enumerate(nodes)}
        parents = [positions.get(node.parent, -1) for node in nodes]
        centres = box_centres(parents, widths, GAP)
        max_lines: dict[int, int] = {}  # By depth.
        for node, lines in zip(nodes, box_texts, strict=True):
            max_lines[node.depth] = max(len(lines), max_lines.get(node.depth, 0))
        tops = [MARGIN]  # By depth, and one more below the last.
        for n_lines in max_lines.values():
            tops.append(tops[-1] + n_lines * LINE_HEIGHT + 2 * PAD + _STEM + DROP)
        boxes = [
            Box(node, "\n".join(lines), label, MARGIN + centre, tops[node.depth], width)
            for node, lines, label, centre, width in zip(
                nodes, box_texts, labels, centres, widths, strict=True
            )
        ]
        total_width = MARGIN + max(box.centre + box.width / 2 for box in boxes)
        total_height = tops[-1] - _STEM - DROP + MARGIN
        return Drawing(depth, boxes, total_width, total_height)

    def deepest_that_fits(self, max_depth: int, inches: Sequence[float], points: float) -> Drawing:
        """Find, by binary search, the deepest drawing that fits `inches` with a font of `points`.

        A long highlighted path may need a smaller font at any depth, and then that font will do.
        """
        best = self.to_depth(0)
        if best.points_to_fit(inches) < points:
            points = 0.9 * best.points_to_fit(inches)
        area = inches[0] * inches[1] * (72 / points) ** 2
        max_boxes = int(min(_MAX_BOXES, max(1, area / _MIN_BOX_AREA)))
        low = 1
        high = min(max_depth, depth_within(self._tree.view, max_boxes))
        depth = high  # Often all of it fits.
        while low <= high:
            drawing = self.to_depth(depth)
            if drawing.points_to_fit(inches) >= points:
                best = drawing
                low = depth + 1
            else:
                high = depth - 1
            depth = (low + high + 1) // 2
        return best
