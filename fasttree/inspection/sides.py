"""The size and impurity of both sides of every cut through an order of a feature's bins."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from fasttree.binning.binned_table import BinnedTable
from fasttree.criteria import ABSOLUTE_ERROR, ENTROPY, POISSON
from fasttree.model.output_spec import OutputSpec
from fasttree.stages import histograms
from fasttree.training import params as settings
from fasttree.training.targets import check_counts, read_on_host
from fasttree.training.weights import read_sample_weights
from fasttree_kernels import formulas

CRITERIA = settings.CLASS_CRITERIA | settings.REGRESSION_CRITERIA
NOISE = 1e-13  # A difference below this share of its terms is rounding.

_COUNT, _WEIGHT, _SUMS = range(3)


class Side(NamedTuple):
    """Each is (n,), for the first 1, 2, ... n bins of an order. Poisson forbids a side of zeros."""

    counts: np.ndarray
    weights: np.ndarray
    impurities: np.ndarray
    allowed: np.ndarray


def difference(whole: Any, part: Any) -> np.ndarray:
    """whole - part, for a part that only rounding can make the larger."""
    return np.where(whole - part > NOISE * np.abs(whole), whole - part, 0.0)


def _absolute_costs(y: np.ndarray, weights: np.ndarray, places: np.ndarray, n: int) -> np.ndarray:
    """(n,) the sum of weight * |y - median| over the rows whose place is at most 0, 1, ... n - 1.

    `y` rises. Its rows form blocks: one search finds the median's block, and one the row in it.
    """
    size = math.isqrt(len(y)) + 1
    y, weights, places = (np.pad(own, (0, size * size - len(y))) for own in (y, weights, places))
    slots = places * size + np.arange(size).repeat(size)
    cuts = np.arange(n)
    running_weights, running_sums = (
        np.bincount(slots, own, n * size).reshape(n, size).cumsum(axis=0).cumsum(axis=1)
        for own in (weights, weights * y)
    )
    weight = running_weights[:, -1]
    total = running_sums[:, -1]
    blocks = (2 * running_weights >= weight[:, None]).argmax(axis=1)
    y, weights, places = (own.reshape(size, size)[blocks] for own in (y, weights, places))
    weights = weights * (places <= cuts[:, None])
    # From the end of the block backwards: the rows above the median, which hold at most half.
    beyond = (weight - running_weights[cuts, blocks])[:, None] + weights[:, ::-1].cumsum(1)[:, ::-1]
    is_high = 2 * beyond <= weight[:, None]
    medians = y[cuts, ((~is_high).sum(axis=1) - 1).clip(0)]
    low_weight = running_weights[cuts, blocks] - (weights * is_high).sum(axis=1)
    low_total = running_sums[cuts, blocks] - (weights * is_high * y).sum(axis=1)
    costs = formulas.absolute_cost(weight, total, low_weight, low_total, medians, 1.0)
    return np.where(costs > NOISE * np.abs(medians) * weight, costs, 0.0)


class Sides:
    """One node's sums by feature and bin, in real numbers. A feature's last bin is for NaN."""

    def __init__(
        self, binned: BinnedTable, y: Any, criterion: str, sample_weight: Any, n_threads: int
    ) -> None:
        self._criterion = CRITERIA[settings.check_choice("criterion", criterion, CRITERIA)]
        self._codes = binned.host_bins.codes
        n_rows = len(binned)
        weights = read_sample_weights(sample_weight, n_rows, n_threads)
        # A power of two keeps whole weights exact, and products with tiny ones in range.
        self._scale = 1.0 if weights is None else 2.0 ** (math.frexp(weights.max())[1] - 1)
        weights = None if weights is None else weights / self._scale

        kind = "gini" if criterion in settings.CLASS_CRITERIA else "squared_error"
        classes, values = read_on_host(y, kind == "gini", n_rows, n_threads)
        if classes:
            self._head = OutputSpec(tuple(map(len, classes)))
            fields = ["class_counts"]
        else:
            self._head = OutputSpec((0,) * values.shape[1])
            fields = ["sum", "sum_of_squares"]
            if self._criterion == POISSON:
                if values.any():  # A node of zeros is pure, though no tree can be grown on it.
                    check_counts(values)
                values = np.hstack([values, xlogy(values, values)])
                fields = ["sum"]
            else:  # Centred, so that an offset does not drown the differences.
                values = values - np.average(values, axis=0, weights=weights)
        if self._criterion == ABSOLUTE_ERROR:
            own = np.ones(n_rows) if weights is None else weights
            self._sorted = [(rows, y[rows], own[rows]) for y in values.T for rows in [y.argsort()]]
        by_output = [
            histograms(binned, column, sample_weight=weights, criterion=kind, n_jobs=n_threads)
            for column in np.ascontiguousarray(values.T)
        ]
        self._sums = [
            np.column_stack(
                [own[0].count, own[0].weight, *(getattr(h, name) for name in fields for h in own)]
            )
            for own in zip(*by_output, strict=True)
        ]

    def occupied(self, feature: int) -> np.ndarray:
        """The bins that hold some weight, rising."""
        return np.flatnonzero(self._sums[feature][:, _COUNT])

    def level_orders(self, feature: int) -> list[np.ndarray]:
        """The orders of the occupied bins whose cuts a tree tries."""
        bins = self.occupied(feature)
        sums = self._sums[feature][bins]
        lanes = np.arange(self._head.width)
        if self._head.n_classes == 2:
            lanes = lanes[1:]
        elif self._head.n_classes:
            totals = sums.sum(axis=0)
            evenness = np.minimum(totals[_SUMS:], totals[_WEIGHT] - totals[_SUMS:])
            lanes = (-evenness).argsort(kind="stable")[: formulas.MOST_CLASS_ORDERS]
            lanes = lanes[: max(1, np.count_nonzero(evenness))]
        keys = formulas.level_key(sums[:, [_WEIGHT]], sums[:, _SUMS + lanes])
        orders = [bins[own.argsort(kind="stable")] for own in keys.T]
        return orders + [bins] * (len(bins) > formulas.FEW_LEVELS)

    def node_impurity(self) -> float:
        return float(self.growing(0, self.occupied(0)).impurities[-1])

    def growing(self, feature: int, order: np.ndarray) -> Side:
        """The side that takes one occupied bin after another, in this `order`."""
        sums = self._sums[feature][order].cumsum(axis=0)
        n_outputs = self._head.n_outputs
        weights = sums[:, _WEIGHT]
        allowed = np.ones(len(order), bool)
        means = sums[:, _SUMS:] / weights[:, None]
        first = means[:, :n_outputs]
        second = means[:, n_outputs:]
        if self._head.n_classes:
            is_entropy = self._criterion == ENTROPY
            terms = -xlogy(means, means) / np.log(2) if is_entropy else means * (1 - means)
            terms = np.where(means < 1 - NOISE, terms, 0.0)
        elif self._criterion == POISSON:
            terms = difference(second, xlogy(first, first))
            allowed = (first > 0).all(axis=1)
        elif self._criterion == ABSOLUTE_ERROR:
            places = np.zeros(len(self._sums[feature]), np.intp)
            places[order] = np.arange(len(order))
            places = places.take(self._codes[:, feature])
            costs = [_absolute_costs(y, w, places[rows], len(order)) for rows, y, w in self._sorted]
            terms = np.column_stack(costs) / weights[:, None]
        else:
            terms = difference(second, first * first)
        impurities = terms.sum(axis=1) / n_outputs + 0.0
        return Side(sums[:, _COUNT].astype(np.int64), weights * self._scale, impurities, allowed)
