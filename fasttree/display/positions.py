"""Where the boxes of a tree stand, so that none overlaps another."""

from collections.abc import Sequence


def place(parents: Sequence[int], widths: Sequence[float], gap: float) -> list[float]:
    """The middle of each box, with the drawing's left edge at 0.

    Boxes are in preorder. `parents` holds positions, and -1 for the root. A parent stands midway
    between its two children, whose subtrees come as close as `gap` on some level.
    """
    children: list[list[int]] = [[] for _ in parents]
    for box, parent in enumerate(parents[1:], 1):
        children[parent].append(box)
    middles = [0.0] * len(parents)  # At first, from the parent's.
    # For each level of a subtree, its left and right edge, from the middle of the subtree's root.
    outlines: dict[int, list[tuple[float, float]]] = {}
    for box in reversed(range(len(parents))):
        outline = [(-widths[box] / 2, widths[box] / 2)]
        if children[box]:
            first, second = children[box]
            left = outlines.pop(first)
            right = outlines.pop(second)
            shared = list(zip(left, right, strict=False))
            half = (max(one[1] - other[0] for one, other in shared) + gap) / 2
            middles[first] = -half
            middles[second] = half
            outline += [(one[0] - half, other[1] + half) for one, other in shared]
            outline += [(start - half, stop - half) for start, stop in left[len(shared) :]]
            outline += [(start + half, stop + half) for start, stop in right[len(shared) :]]
        outlines[box] = outline
    middles[0] = -min(start for start, _ in outlines[0])
    for box, parent in enumerate(parents[1:], 1):
        middles[box] += middles[parent]
    return middles
