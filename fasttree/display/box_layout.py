"""Place the boxes of a tree from left to right, so that none overlaps another."""

from collections.abc import Sequence

# The left and right edge of a subtree at each depth, measured from the centre of its root.
_Outline = list[tuple[float, float]]


def _join(left: _Outline, right: _Outline, gap: float) -> tuple[float, _Outline]:
    """Set two subtrees side by side, and return each root's distance from the centre.

    Also return the outline of the two together, measured from that centre.
    """
    both = list(zip(left, right, strict=False))  # The depths that both subtrees reach.
    overlap = max(left_end - right_start for (_, left_end), (right_start, _) in both)
    shift = (overlap + gap) / 2
    outline = [(start - shift, end + shift) for (start, _), (_, end) in both]
    outline += [(start - shift, end - shift) for start, end in left[len(both) :]]
    outline += [(start + shift, end + shift) for start, end in right[len(both) :]]
    return shift, outline


def box_centres(parents: Sequence[int], widths: Sequence[float], gap: float) -> list[float]:
    """Centre each parent between its two children, whose subtrees stand as close as they can.

    Parameters
    ----------
    parents : sequence of int
        For each box in preorder, the position of its parent in this order. The root's is -1.
    widths : sequence of float
        The width of each box.
    gap : float
        The minimum distance between two boxes of the same depth.

    Returns
    -------
    list of float
        The centre of each box, with the drawing's left edge at 0.
    """
    children: list[list[int]] = [[] for _ in parents]
    for box, parent in enumerate(parents[1:], 1):
        children[parent].append(box)
    offsets = [0.0] * len(parents)  # From the parent's centre.
    outlines: dict[int, _Outline] = {}
    for box in reversed(range(len(parents))):
        outline = [(-widths[box] / 2, widths[box] / 2)]
        if children[box]:
            left, right = children[box]
            shift, below = _join(outlines.pop(left), outlines.pop(right), gap)
            offsets[left] = -shift
            offsets[right] = shift
            outline += below
        outlines[box] = outline
    centres = [-min(start for start, _ in outlines[0])]
    for box, parent in enumerate(parents[1:], 1):
        centres.append(centres[parent] + offsets[box])
    return centres
