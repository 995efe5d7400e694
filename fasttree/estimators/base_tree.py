"""Fitting and inspecting a single tree."""

from typing import Any, Self

import numpy as np

from fasttree.data.binned import bin_table
from fasttree.data.table import as_table
from fasttree.device import choose_backend
from fasttree.estimators import settings
from fasttree.estimators.base import Estimator, Model
from fasttree.estimators.tables import lossy_fingerprint
from fasttree.grow import grow_trees
from fasttree.grow.plan import Plan
from fasttree.model.tree import TreeView
from fasttree_kernels.records import Rules


class BaseTree(Estimator):
    """The base of the four single trees."""

    max_features_: int
    _criterion: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. If this fails or is interrupted, the estimator stays as it was.

        X              (n_rows, n_features) array, numeric frame or BinnedTable; NaN is missing
        y              (n_rows,) labels or numbers
        sample_weight  (n_rows,) at least 0; rows of weight 0 take no part
        """
        n_threads = settings.choose_threads(self.n_jobs)
        table = as_table(X)
        backend = choose_backend(self.backend, table.on_card)
        targets, attributes = self._read_targets(y, sample_weight, table.shape[0], n_threads)
        rules = settings.make_rules(vars(self), self._criteria, table.shape, targets.weights)
        seeds = settings.tree_seeds(self.random_state)
        binned = bin_table(table, self.max_bins, n_jobs=n_threads, backend=backend)
        trees = grow_trees(Plan(binned.bins, targets, rules, seeds, None, n_threads), backend)
        model = Model(trees, table.shape[1], targets.n_classes, lossy_fingerprint(binned))
        return self._become_tree(model, rules, attributes | self._describe(table))

    def _become_tree(self, model: Model, rules: Rules, attributes: dict[str, Any]) -> Self:
        own = {"max_features_": rules.n_tried, "_criterion": rules.criterion}
        self._become(model, attributes | own)
        return self

    def _make_view(self) -> TreeView:
        model = self._fitted_model()
        return TreeView(model.trees, model.n_features, model.n_classes, self._criterion)

    @property
    def tree_(self) -> TreeView:
        """The tree's nodes, with scikit-learn's array names and order."""
        self._fitted_model()
        built = self._built
        if "tree_" not in built:
            built["tree_"] = self._make_view()
        return built["tree_"]

    @property
    def feature_importances_(self) -> np.ndarray:
        """(n_features,) each feature's share of the fall in impurity; zeros for a lone leaf."""
        return self.tree_.compute_feature_importances()

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves

    def apply(self, X: Any) -> np.ndarray:
        """(n_rows,) the index in `tree_` of each row's leaf."""
        return self.tree_.node_ids(self._find_leaves(X)[:, 0])

    def decision_path(self, X: Any) -> Any:
        """(n_rows, n_nodes) CSR matrix with a 1 for each node that a row passes."""
        return self.tree_.decision_path(self.apply(X))
