"""Gini impurity: 1 - sum(share**2).

On two classes it is twice the variance of a target that is 0 or 1, and is scored as that.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.reference.criteria.base import ClassCriterion, add_in_order
from fasttree_kernels.reference.histogram import LEFT, RIGHT, Cuts


def _terms(class_weights: np.ndarray) -> np.ndarray:
    return add_in_order(formulas.gini_term(class_weights))


class Gini(ClassCriterion):
    @staticmethod
    def impurity_terms(shares: np.ndarray) -> np.ndarray:
        return formulas.gini_impurity_term(shares)

    def scores(self, cuts: Cuts) -> np.ndarray:
        weights = cuts.weights()
        if self.n_classes == 2:
            sums = cuts.sums()[..., 1]
            return formulas.variance_score(weights[LEFT], sums[LEFT], weights[RIGHT], sums[RIGHT])
        terms = _terms(cuts.sums())
        return formulas.gini_score(weights[LEFT], terms[LEFT], weights[RIGHT], terms[RIGHT])

    def gain(self, score: float) -> float:
        if self.n_classes == 2:
            return formulas.two_class_gini_gain(score, self.node_weight)
        return formulas.gini_gain(score, self.node_weight, _terms(self.node_sums))

    def unsplit_score(self) -> float:
        if self.n_classes == 2:
            return 0.0
        return formulas.unsplit_gini_score(self.node_weight, _terms(self.node_sums))

    def unit_penalty(self) -> float:
        class_weight = self.node_sums[self.ordering_sums()[0]]
        if self.n_classes == 2:
            return formulas.two_class_penalty(self.node_weight, class_weight)
        return formulas.gini_penalty(self.node_weight, class_weight)


CRITERION = Gini
