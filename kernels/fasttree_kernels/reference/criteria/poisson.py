"""Poisson: the impurity is half the mean Poisson deviance. No target is negative."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.reference.criteria.base import MeanCriterion, add_in_order
from fasttree_kernels.reference.histogram import LEFT, RIGHT, Cuts
from fasttree_kernels.reference.quantiser import TargetRange, centred_range


def _terms(weights: np.ndarray | np.float64, sums: np.ndarray) -> np.ndarray:
    return add_in_order(formulas.poisson_term(weights, sums))


class Poisson(MeanCriterion):
    @staticmethod
    def losses(targets: np.ndarray, predictions: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Half the deviance, without its term -errors."""
        return targets * np.log(np.where(targets > 0, targets / predictions, 1))

    @staticmethod
    def target_range(targets: np.ndarray) -> TargetRange:
        """Centred on 0, since an offset changes the deviance."""
        if targets.shape[1] == 1:
            return TargetRange(0.0, targets.max())
        # Kernels know only how far the rows lie from the first.
        return TargetRange(0.0, centred_range(targets).radius + targets[0].max())

    def quantise_rows(self) -> np.ndarray:
        weights = self.fixed_weights[:, None]
        return formulas.fixed_poisson_sum(
            self.targets, weights, self.scales.target_scale, self.scales.sum_scale
        )

    def scores(self, cuts: Cuts) -> np.ndarray:
        terms = _terms(cuts.weights()[..., None], cuts.sums())
        return terms[LEFT] + terms[RIGHT]

    def gain(self, score: float) -> float:
        node_terms = _terms(self.node_weight, self.node_sums)
        return formulas.poisson_gain(
            score, node_terms, self.scales.target_scale, self.scales.sum_scale
        )

    def unsplit_score(self) -> float:
        return float(_terms(self.node_weight, self.node_sums))

    def unit_penalty(self) -> float:
        return formulas.poisson_penalty(self.scatter(), add_in_order(self.node_sums))


CRITERION = Poisson
