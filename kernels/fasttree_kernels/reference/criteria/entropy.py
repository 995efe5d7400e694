"""Entropy: -sum(share * log2(share))."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.reference.criteria.base import ClassCriterion, add_in_order
from fasttree_kernels.reference.histogram import LEFT, RIGHT, Cuts


def _terms(class_weights: np.ndarray) -> np.ndarray:
    return add_in_order(formulas.entropy_term(class_weights))


class Entropy(ClassCriterion):
    @staticmethod
    def impurity_terms(shares: np.ndarray) -> np.ndarray:
        return formulas.entropy_impurity_term(shares)

    def scores(self, cuts: Cuts) -> np.ndarray:
        weights = cuts.weights()
        terms = _terms(cuts.sums())
        return formulas.entropy_score(
            weights[LEFT], terms[LEFT], weights[RIGHT], terms[RIGHT], self.n_outputs
        )

    def gain(self, score: float) -> float:
        node_terms = _terms(self.node_sums)
        return formulas.entropy_gain(score, self.node_weight, node_terms, self.n_outputs)

    def unsplit_score(self) -> float:
        node_terms = _terms(self.node_sums)
        return formulas.unsplit_entropy_score(self.node_weight, node_terms, self.n_outputs)

    def unit_penalty(self) -> float:
        return formulas.entropy_penalty(self.node_weight)


CRITERION = Entropy
