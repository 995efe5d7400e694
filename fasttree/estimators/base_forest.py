"""The methods of forests."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from fasttree import distributed
from fasttree.estimators.base_tree import BaseTree
from fasttree.estimators.estimator import Estimator
from fasttree.model.model import Model
from fasttree.threads import run_jobs
from fasttree.training.forest import fit_forest
from fasttree.training.params import Seed
from fasttree.validation import choose_threads

if TYPE_CHECKING:
    from fasttree.inspection.permutation import PermutationImportances

_MIN_ROWS_FOR_THREADS = 1000  # With fewer, threads would only queue for the GIL.


class BaseForest(Estimator):
    """The base of the four forests."""

    _tree_class: ClassVar[type[BaseTree]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, frame, sparse matrix, `BinnedTable` or Dask collection, or the path of files.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), or str
            Labels or numbers, or the name of a column of X, which is then no feature.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Weights from 0, or the name of a column of X. With `bootstrap`, rows are drawn in
            proportion to them.

        Returns
        -------
        self
            The fitted forest.
        """
        earlier = self._model if self.__sklearn_is_fitted__() else None
        fit_input = distributed.locate_fit(X, y, sample_weight)
        model, out_of_bag = fit_forest(self._model_spec(), fit_input, earlier)
        return self._set_fitted(model, out_of_bag)

    @property
    def estimator_(self) -> BaseTree:
        """An unfitted tree with the settings of the trees that were grown last."""
        return self._tree_class(**self._fitted_model().batches[-1].settings)

    @property
    def estimators_(self) -> tuple[BaseTree, ...]:
        """The fitted trees, as views of the forest's arrays. Indexing the forest gives them too."""
        return self._cached("estimators_", self._make_trees)

    def _make_trees(self, model: Model) -> tuple[BaseTree, ...]:
        trees = []
        for number, (batch, seed) in enumerate(model.batches_and_seeds()):
            tree = self._tree_class(**batch.settings, random_state=seed)
            trees.append(tree._set_fitted(model.single_tree(number), {"_needs_names": False}))
        return tuple(trees)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the rows that it drew, rising and with repeats. Computed on each use."""
        samples = []
        for batch, seed in self._fitted_model().batches_and_seeds():
            draws = batch.sampling.row_draws(seed)
            samples.append(np.arange(len(draws), dtype=np.int32).repeat(draws))
        return samples

    @property
    def feature_importances_(self) -> np.ndarray:
        """(n_features,) the mean importances of the trees that split; zeros if none does."""

        def compute(model: Model) -> np.ndarray:
            return model.feature_importances(choose_threads(self.n_jobs))

        return self._cached("feature_importances_", compute).copy()

    def oob_permutation_importance(
        self,
        X: Any,
        y: Any,
        *,
        scoring: str | None = None,
        n_repeats: int = 5,
        random_state: Seed = None,
        sample_weight: Any = None,
    ) -> "PermutationImportances":
        """How far the trees' scores on their out-of-bag rows fall when a feature is shuffled.

        It needs a forest with `bootstrap=True`. Unlike `feature_importances_`, it gives noise
        nothing on average, however many values the noise has. It is NaN, with a warning, if
        weights keep too many rows in every tree's bag.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The training rows, in the order that `fit` had them.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), or str
            Their targets, or the name of that column in X.
        scoring : str, optional
            For a classifier, "accuracy" (the default) or "balanced_accuracy". For a regressor,
            "r2" (the default), "neg_mean_squared_error" or "neg_mean_absolute_error".
        n_repeats : int, default=5
            How often each feature is shuffled in each tree.
        random_state : int or RandomState, optional
            The seed of the shuffles.
        sample_weight : array-like of shape (n_rows,) or str, optional
            The rows' weights in the score.

        Returns
        -------
        Bunch
            It prints as a ranking, and has `importances` of shape (n_features, n_repeats),
            `importances_mean`, `importances_std`, `feature_names` and `scoring`.
        """
        from fasttree.inspection.out_of_bag import out_of_bag_importances

        return out_of_bag_importances(
            self._fitted_model(),
            self._model_spec(),
            (X, y, sample_weight),
            scoring=scoring,
            n_repeats=n_repeats,
            random_state=random_state,
        )

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Any kind of table that `fit` takes, a dict for one row, or a list of dicts.

        Returns
        -------
        ndarray of shape (n_rows, n_trees)
            The index of each row's leaf in each tree's `tree_`.
        """
        if distributed.is_distributed(X):
            return self._map_partitions(BaseForest.apply, X)
        forest = self._snapshot()
        leaves = forest._query(X).leaves().astype(np.intp, copy=False)
        trees = forest.estimators_

        def renumber(number: int) -> None:
            leaves[:, number] = trees[number].tree_.node_ids(leaves[:, number])

        n_threads = choose_threads(self.n_jobs) if len(leaves) >= _MIN_ROWS_FOR_THREADS else 1
        run_jobs(renumber, range(len(trees)), n_threads)
        return leaves

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """Find the nodes that each row passes in each tree.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Rows as `predict` takes them, but not on a cluster.

        Returns
        -------
        indicator : CSR matrix of shape (n_rows, n_nodes)
            It has a 1 for each node that a row passes, with the trees side by side.
        node_starts : ndarray of shape (n_trees + 1,)
            Where each tree's nodes start.
        """
        from scipy import sparse

        distributed.check_local(X, "decision_path")
        forest = self._snapshot()
        paths = [
            tree.tree_.decision_path(leaves)
            for tree, leaves in zip(forest.estimators_, forest.apply(X).T, strict=True)
        ]
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    def __len__(self) -> int:
        return self._fitted_model().n_trees

    def __bool__(self) -> bool:
        return True  # Otherwise `if forest:` would ask an unfitted one for its length.

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]
