"""Forests of two classes, whose leaves hold only the second class's share.

Shares such as 1/3 and 2/3 tie, but their sum over the trees can round to either side of half. So a
sum that close to half counts as half, and the first class wins, as in any other tie.
"""

from typing import Any

import numpy as np

_EXACT_STEPS = 2.0**20


def adds_exactly(shares: np.ndarray) -> np.ndarray:
    """Which shares have so few bits, like 0, 1/4 or 1, that no sum of them is rounded."""
    steps = shares * _EXACT_STEPS
    return steps == steps.round()


def tie_margin(n_trees: Any) -> Any:
    """A bound on the rounding error of a sum of this many shares near half; 0 for one tree."""
    return (n_trees - 1.0) * n_trees * 2.0**-52


def second_wins(sums: Any, n_trees: float) -> Any:
    """Whether the second class wins, given the sums of its shares over the trees.

    Beyond the margin, its share exceeds the first class's even after both are rounded.
    """
    return sums - 0.5 * n_trees > tie_margin(n_trees)


def round_ties_to_half(sums: np.ndarray, n_trees: Any) -> np.ndarray:
    """The sums, with exactly half for those within the margin of half.

    `n_trees` is one number, or one for each sum.
    """
    half = 0.5 * n_trees
    margin = tie_margin(n_trees)
    if not np.count_nonzero(margin):
        return sums
    return np.where(abs(sums - half) <= margin, half, sums)


def first_shares(seconds: np.ndarray, n_trees: int) -> np.ndarray:
    """The first class's shares, for libraries that add up each class separately.

    A share that brings rounding into the sums is raised by more than that rounding, so that the
    first class still wins every tie.
    """
    lift = n_trees * 2.0**-51 if n_trees > 1 else 0.0
    return np.minimum(1 - seconds + np.where(adds_exactly(seconds), 0.0, lift), 1.0)
