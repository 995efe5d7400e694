"""Weighted medians: of some rows, and of both sides of every cut through a feature.

Sort rows by (target, row number). The low rows are those up to the first at which half the weight
is reached, and that row holds the median. If exactly half is reached there, the median lies midway
between that row and the next.
"""

import math
from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.reference.histogram import Cuts, add_by_bin


def weighted_median(targets: np.ndarray, weights: np.ndarray) -> float:
    """The median of `targets` (n_rows,)."""
    order = targets.argsort(kind="stable")
    reached = weights[order].cumsum()
    last = np.searchsorted(2 * reached, reached[-1])
    if 2 * reached[last] == reached[-1]:
        return formulas.centre(targets[order[last]], targets[order[last + 1]])
    return targets[order[last]]


class LowRows(NamedTuple):
    """The first rows of each side, in sorted order. All arrays are (2, n_cuts).

    Attributes
    ----------
    last : ndarray
        The last of them, as a number among the node's rows.
    weight, total : ndarray
        Their weight, and their sum of weighted targets.
    """

    last: np.ndarray
    weight: np.ndarray
    total: np.ndarray


class SortedRows:
    """A node's rows sorted by one output, for finding the low rows of all sides at once.

    Going through all rows for each side would take n_cuts * n_rows steps. So the sorted rows are
    divided into blocks of about sqrt(n_rows). A histogram by bin and block tells which block holds
    a side's median, and only that block's rows are then looked at.

    Parameters
    ----------
    order : ndarray of shape (n_rows,)
        The rows, sorted.
    weights, totals : ndarray of shape (n_rows,)
        Each row's weight and weighted target. If they are integers, all results are exact.
    """

    def __init__(self, order: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
        block_size = math.isqrt(len(order))
        padding = (0, -len(order) % block_size)  # Copies of the last row, without weight.
        self._rows = np.pad(order, padding, mode="edge").reshape(-1, block_size)
        self._weights = np.pad(weights[order], padding).reshape(-1, block_size)
        self._totals = np.pad(totals[order], padding).reshape(-1, block_size)

    def low_rows(self, cuts: Cuts, goals: np.ndarray) -> LowRows:
        """Each side's rows up to the first at which its weight in `goals` is reached."""
        n_bins = cuts.histogram.n_bins
        n_blocks = len(self._rows)
        # Gathering is much quicker from a narrow array, which fits the cache.
        codes = cuts.histogram.codes.astype(np.uint16)[self._rows]
        cells = codes * np.intp(n_blocks) + np.arange(n_blocks)[:, None]

        def before_each_block(values: np.ndarray) -> np.ndarray:
            """(2, n_cuts, n_blocks) each side's sum of `values` over the earlier blocks."""
            table = add_by_bin(cells.ravel(), values.ravel(), n_bins * n_blocks)
            table = table.reshape(n_bins, n_blocks)
            earlier = np.zeros_like(table)
            earlier[:, 1:] = table[:, :-1].cumsum(axis=1)
            return cuts.add_bins(earlier)

        weights_before = before_each_block(self._weights)
        totals_before = before_each_block(self._totals)
        blocks = (weights_before[..., 1:] < goals[..., None]).sum(axis=-1)

        # (2, n_cuts, block_size): the sums up to each row of a side's block, over the side's rows.
        left_blocks, right_blocks = blocks
        in_side = np.stack(
            [cuts.goes_left(codes[left_blocks]), ~cuts.goes_left(codes[right_blocks])]
        )
        weights = np.where(in_side, self._weights[blocks], 0).cumsum(axis=-1)
        weights += _pick(weights_before, blocks)[..., None]
        totals = np.where(in_side, self._totals[blocks], 0).cumsum(axis=-1)
        totals += _pick(totals_before, blocks)[..., None]
        last = (weights[..., :-1] < goals[..., None]).sum(axis=-1)
        return LowRows(self._rows[blocks, last], _pick(weights, last), _pick(totals, last))


def _pick(array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """array[side, cut, indices[side, cut]]"""
    return np.take_along_axis(array, indices[..., None], axis=-1)[..., 0]
