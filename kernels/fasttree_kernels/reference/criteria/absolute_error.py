"""Absolute error: leaves hold medians, and the impurity is the mean distance from the median.

A cost is a sum of weight * |target - median|. It needs the rows, and not only a histogram.
"""

from functools import cached_property

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.reference.criteria.base import RegressionCriterion, near_one, without_noise
from fasttree_kernels.reference.histogram import LEFT, RIGHT, Cuts
from fasttree_kernels.reference.medians import SortedRows, weighted_median
from fasttree_kernels.reference.quantiser import TargetRange, centred_range


class AbsoluteError(RegressionCriterion):
    stores_every_node = True

    @staticmethod
    def target_range(targets: np.ndarray) -> TargetRange:
        return centred_range(targets)

    def quantise_rows(self) -> np.ndarray:
        return self.centred_sums()

    # ---- Choosing a split

    @cached_property
    def _orders(self) -> list[np.ndarray]:
        """For each output, the rows sorted by (target, row number)."""
        return [targets.argsort(kind="stable") for targets in self.targets.T]

    @cached_property
    def _sorted_rows(self) -> list[SortedRows]:
        return [
            SortedRows(order, self.fixed_weights, sums)
            for order, sums in zip(self._orders, self.fixed_sums.T, strict=True)
        ]

    @cached_property
    def _rounded_targets(self) -> np.ndarray:
        return formulas.rounded_target(self.targets, self.scales.centre, self.scales.target_scale)

    @cached_property
    def _node_cost(self) -> float:
        cost = 0.0
        for output, order in enumerate(self._orders):
            reached = self.fixed_weights[order].cumsum()
            low_rows = order[: np.searchsorted(2 * reached, reached[-1]) + 1]
            cost += formulas.absolute_cost(
                self.node_weight,
                self.node_sums[output],
                self.fixed_weights[low_rows].sum(),
                self.fixed_sums[low_rows, output].sum(),
                self._rounded_targets[low_rows[-1], output],
                self.scales.sum_scale,
            )
        return cost

    def scores(self, cuts: Cuts) -> np.ndarray:
        weights = cuts.weights()
        sums = cuts.sums()
        costs = np.zeros_like(weights)
        for output, sorted_rows in enumerate(self._sorted_rows):
            low = sorted_rows.low_rows(cuts, weights / 2)
            medians = self._rounded_targets[low.last, output]
            costs += formulas.absolute_cost(
                weights, sums[..., output], low.weight, low.total, medians, self.scales.sum_scale
            )
        return -(costs[LEFT] + costs[RIGHT])

    def gain(self, score: float) -> float:
        return formulas.absolute_gain(
            score, self._node_cost, self.scales.target_scale, self.scales.sum_scale
        )

    def side_values(self, cuts: Cuts) -> np.ndarray:
        weights = cuts.weights()
        sorted_rows = self._sorted_rows[0]
        at_half = sorted_rows.low_rows(cuts, weights / 2).last
        past_half = sorted_rows.low_rows(cuts, (weights + 1) / 2).last  # The weights are integers.
        lower = self.targets[at_half, 0]
        upper = self.targets[past_half, 0]
        return np.where(at_half == past_half, lower, formulas.centre(lower, upper))

    def unsplit_score(self) -> float:
        return -self._node_cost

    def unit_penalty(self) -> float:
        return formulas.absolute_penalty(self._node_cost)

    # ---- Describing rows

    @classmethod
    def leaf_values(cls, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.array([weighted_median(column, near_one(weights)) for column in targets.T])

    @classmethod
    def impurity(cls, targets: np.ndarray, weights: np.ndarray) -> float:
        medians = cls.leaf_values(targets, weights)
        weights = near_one(weights)
        return ((weights / weights.sum()) @ np.abs(targets - medians)).mean()

    @cached_property
    def _float_rows(self) -> list[tuple[np.ndarray, SortedRows]]:
        """For each output, the targets less a middle one, and `SortedRows` of those."""
        weights = near_one(self.weights)
        by_output = []
        for targets, order in zip(self.targets.T, self._orders, strict=True):
            centred = targets - targets[order[len(order) // 2]]
            by_output.append((centred, SortedRows(order, weights, weights * centred)))
        return by_output

    def side_impurities(self, cuts: Cuts) -> np.ndarray:
        # The same costs as in `scores`, but in floats: one outlier can blur the node's integers.
        row_weights = near_one(self.weights)
        weights = near_one(self.side_weights(cuts), self.weights.max())
        costs = np.zeros_like(weights)
        for centred, sorted_rows in self._float_rows:
            totals = cuts.add_rows(row_weights * centred)
            low = sorted_rows.low_rows(cuts, weights / 2)
            medians = centred[low.last]
            cost = formulas.absolute_cost(weights, totals, low.weight, low.total, medians, 1.0)
            costs += without_noise(cost, medians * weights)
        return costs / weights / self.n_outputs


CRITERION = AbsoluteError
