"""Squared error: the impurity is the variance."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.reference.criteria.base import MeanCriterion, add_in_order
from fasttree_kernels.reference.histogram import LEFT, RIGHT, Cuts
from fasttree_kernels.reference.quantiser import TargetRange, centred_range


class SquaredError(MeanCriterion):
    @staticmethod
    def losses(targets: np.ndarray, predictions: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return errors**2

    @staticmethod
    def target_range(targets: np.ndarray) -> TargetRange:
        return centred_range(targets)

    def quantise_rows(self) -> np.ndarray:
        return self.centred_sums()

    def scores(self, cuts: Cuts) -> np.ndarray:
        weights = cuts.weights()
        sums = cuts.sums()
        terms = formulas.variance_term(
            weights[LEFT, :, None], sums[LEFT], weights[RIGHT, :, None], sums[RIGHT]
        )
        return formulas.outputs_variance_score(weights[LEFT], weights[RIGHT], add_in_order(terms))

    def gain(self, score: float) -> float:
        scales = self.scales
        return formulas.variance_gain(
            score, self.node_weight, scales.target_scale, scales.sum_scale
        )

    def unsplit_score(self) -> float:
        return 0.0

    def unit_penalty(self) -> float:
        return self.scatter()


CRITERION = SquaredError
