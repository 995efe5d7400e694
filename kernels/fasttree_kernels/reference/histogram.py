"""One feature's sums by bin, and the sums on both sides of cuts through those bins."""

from typing import NamedTuple

import numpy as np

LEFT, RIGHT = range(2)


def add_by_bin(codes: np.ndarray, values: np.ndarray, n_bins: int) -> np.ndarray:
    """(n_bins,) the sum of the rows' `values` in each bin, in the dtype of `values`."""
    sums = np.zeros(n_bins, values.dtype)
    np.add.at(sums, codes, values)
    return sums


class Histogram(NamedTuple):
    """A node's integer stats in each bin of one feature. NaN's bin is the last.

    Attributes
    ----------
    codes : ndarray of shape (n_rows,), dtype intp
        The bin of each of the node's rows.
    counts, weights : ndarray of shape (n_bins,), dtype int64
        The number of rows, and their fixed weight.
    sums : ndarray of shape (n_bins, n_outputs or n_classes), dtype int64
        Each output's sum of weighted targets, or each class's weight, in fixed point.
    """

    codes: np.ndarray
    counts: np.ndarray
    weights: np.ndarray
    sums: np.ndarray

    @property
    def n_bins(self) -> int:
        return len(self.counts)


class Cuts(NamedTuple):
    """Ways to split a node by one feature. A cut sends the first bins of some order left.

    Results for both sides have the shape (2, n_cuts, ...), and are indexed by LEFT and RIGHT.

    Attributes
    ----------
    histogram : Histogram
        The feature's histogram.
    orders : ndarray of shape (n_orders, n_occupied_bins)
        Orders of the bins that hold rows.
    order_numbers : ndarray of shape (n_cuts,)
        The order that each cut goes through.
    places : ndarray of shape (n_cuts,)
        The place in that order of the last bin that goes left.
    """

    histogram: Histogram
    orders: np.ndarray
    order_numbers: np.ndarray
    places: np.ndarray

    def take(self, cuts: np.ndarray | list[int]) -> "Cuts":
        """Some of the cuts, by number or by a mask."""
        return self._replace(order_numbers=self.order_numbers[cuts], places=self.places[cuts])

    def add_bins(self, by_bin: np.ndarray) -> np.ndarray:
        """(2, n_cuts, ...) each side's sum of `by_bin` (n_bins, ...)."""
        ordered = by_bin[self.orders]
        from_start = ordered.cumsum(axis=1)
        # Subtracting the left side from the total would be exact for integers, but not for floats.
        from_end = np.flip(np.flip(ordered, axis=1).cumsum(axis=1), axis=1)
        left = from_start[self.order_numbers, self.places]
        right = from_end[self.order_numbers, self.places + 1]
        return np.stack([left, right])

    def add_rows(self, by_row: np.ndarray) -> np.ndarray:
        """(2, n_cuts) each side's sum of `by_row` (n_rows,)."""
        return self.add_bins(add_by_bin(self.histogram.codes, by_row, self.histogram.n_bins))

    def weights(self) -> np.ndarray:
        """(2, n_cuts) each side's fixed weight, converted exactly to float64."""
        return self.add_bins(self.histogram.weights).astype(np.float64)

    def sums(self) -> np.ndarray:
        """(2, n_cuts, n_outputs or n_classes) each side's sums, converted exactly to float64."""
        return self.add_bins(self.histogram.sums).astype(np.float64)

    def goes_left(self, codes: np.ndarray) -> np.ndarray:
        """(n_cuts, n) whether each cut sends left the occupied bins in its row of `codes`."""
        place_of_bin = np.zeros((len(self.orders), self.histogram.n_bins), np.intp)
        np.put_along_axis(place_of_bin, self.orders, np.arange(self.orders.shape[1]), axis=1)
        return place_of_bin[self.order_numbers[:, None], codes] <= self.places[:, None]
