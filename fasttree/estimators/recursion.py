"""Lets scikit-learn's `partial_dependence` use its "recursion" method on a regressor.

That function chooses the method by `isinstance` of four abstract classes, and then calls only
`_compute_partial_dependence_recursion`. So the regressors are registered as virtual subclasses of
one of the four. It is the base of the histogram boosters, which is tested for nowhere else. As a
scikit-learn tree or forest, they would pass with tools that misread a categorical split.
"""

import sys
from abc import ABCMeta

import numpy as np
from sklearn.utils import Tags

from fasttree.estimators.fitted import ModelHolder

_BOOSTERS_MODULE = "sklearn.ensemble._hist_gradient_boosting.gradient_boosting"


class TakesRecursion(ModelHolder):
    """For the regressors whose scikit-learn namesakes use recursion, so that both agree."""

    def __sklearn_tags__(self) -> Tags:
        # The module is slow to import. `partial_dependence` has imported it, and reads the tags
        # before it chooses. If a later version lacks the class, it chooses brute force.
        base = getattr(sys.modules.get(_BOOSTERS_MODULE), "BaseHistGradientBoosting", None)
        if isinstance(base, ABCMeta):
            base.register(TakesRecursion)
        return super().__sklearn_tags__()

    def _compute_partial_dependence_recursion(
        self, grid: np.ndarray, target_features: np.ndarray
    ) -> np.ndarray:
        """(n_outputs, n_points) for `grid` (n_points, n_targets), which holds cells of X."""
        from fasttree.inspection.dependence import dependence_at_points

        return dependence_at_points(self._fitted_model(), target_features, grid, self.n_jobs)
