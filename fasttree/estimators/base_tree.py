"""Fitting and inspecting a single tree."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fasttree.binning.binned_table import BinnedTable
from fasttree.distributed.collections import check_local, is_on_cluster
from fasttree.distributed.predict import map_partitions
from fasttree.estimators.base import Estimator
from fasttree.grow.request import GrowRequest
from fasttree.model.model import Model
from fasttree.model.pruning import pruning_path
from fasttree.model.tree_view import TreeView
from fasttree.training import growth
from fasttree.training import params as settings
from fasttree.training.growth import Training, TreeParams

if TYPE_CHECKING:
    from sklearn.utils import Bunch


class BaseTree(Estimator):
    """The base of the four single trees."""

    _list_counts = np.array

    max_features_: int
    _recipe: TreeParams

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. If this fails or is interrupted, the estimator stays as it was.

        X              (n_rows, n_features) array, frame, sparse matrix, BinnedTable or Dask
                       collection, or the path of files
        y              (n_rows,) or (n_rows, n_outputs) labels or numbers. This and the weights may
                       also be the name of a column of X, which is then no feature.
        sample_weight  (n_rows,) at least 0; rows of weight 0 take no part
        check_input    False allows skipping checks, but the kernels rely on all those of a fit
        """
        settings.check_flag("check_input", check_input)
        training, tree_params, binned, request = self._prepare(X, y, sample_weight)
        trees = growth.grow(training, tree_params, request)
        return self._become_tree(training.model_of(trees, binned), tree_params)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> "Bunch":
        """Grow the unpruned tree, and return the steps of its pruning. The estimator is unchanged.

        ccp_alphas  (n_steps,) rising: the least `ccp_alpha` that prunes each step's branch
        impurities  (n_steps,) the leaves' total weighted impurity after each step
        """
        from sklearn.base import clone
        from sklearn.utils import Bunch

        training, tree_params, _, request = clone(self)._prepare(X, y, sample_weight)
        tree = growth.grow_unpruned(training, tree_params, request)
        ccp_alphas, impurities = pruning_path(tree, training.output_spec, tree_params.criterion)
        return Bunch(ccp_alphas=ccp_alphas, impurities=impurities)

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Training, TreeParams, BinnedTable, GrowRequest]:
        training = self._read_training(X, y, sample_weight)
        tree_params = growth.make_tree_params(vars(self), self._criteria, training)
        seeds = settings.tree_seeds(self.random_state)
        binned = training.bin(self.max_bins)
        return (
            training,
            tree_params,
            binned,
            growth.make_request(training, tree_params, binned, seeds),
        )

    def _become_tree(self, model: Model, tree_params: TreeParams) -> Self:
        self._become(
            model, {"max_features_": tree_params.growth.max_features, "_recipe": tree_params}
        )
        return self

    def _recipes(self) -> list[TreeParams]:
        return [self._recipe]

    @property
    def tree_(self) -> TreeView:
        """The tree's nodes as a `TreeView`, with scikit-learn's array names and order."""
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

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """(n_rows,) the index in `tree_` of each row's leaf."""
        if is_on_cluster(X):
            return map_partitions(BaseTree.apply, self, X)
        return self.tree_.node_ids(self._find_leaves(X, check_input)[:, 0])

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """(n_rows, n_nodes) CSR matrix with a 1 for each node that a row passes."""
        check_local(X, "decision_path")
        return self.tree_.decision_path(self.apply(X, check_input))
