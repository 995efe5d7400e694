"""The methods of forests."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, overload

import numpy as np

from fasttree import distributed
from fasttree.estimators.base_tree import BaseTree, Tree
from fasttree.estimators.estimator import Estimator
from fasttree.estimators.tree_list import Members, TreeList, forest_of
from fasttree.model.model import Model
from fasttree.threads import run_jobs
from fasttree.training.forest import fit_forest
from fasttree.training.params import Seed
from fasttree.validation import choose_threads

if TYPE_CHECKING:
    from scipy.sparse import csr_array, csr_matrix

    from fasttree.display.explanations import ForestExplanation
    from fasttree.inspection.permutation import PermutationImportances

Forest = TypeVar("Forest", bound="BaseForest")

_MIN_ROWS_FOR_THREADS = 1000  # With fewer, threads would only queue for the GIL.


class BaseForest(Estimator, Generic[Tree]):
    """The base of the four forests."""

    # A search that gets `groups` for its splitter passes them on to `fit` only if asked to.
    __metadata_request__fit: ClassVar = {"groups": False}

    _tree_class: type[Tree]
    _is_joinable: ClassVar[bool] = False  # Whether its trees are all that it has learned.

    n_estimators: int
    verbose: int
    warm_start: bool

    if TYPE_CHECKING:

        def explain(self, row: Any) -> ForestExplanation: ...

    def fit(self: Forest, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Forest:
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
        groups : array-like of shape (n_rows,) or str, optional
            The group of each row, such as its patient, or the name of a column of X, which is then
            no feature. Each tree draws whole groups, so a row is out of bag only with its group.

        Returns
        -------
        self
            The fitted forest.
        """
        earlier = self._model if self.__sklearn_is_fitted__() else None
        fit_input = distributed.locate_fit(X, y, sample_weight, groups)
        model, out_of_bag = fit_forest(self._model_spec(), fit_input, earlier)
        return self._set_fitted(model, out_of_bag)

    @property
    def estimator(self) -> Tree:
        """An unfitted tree of the forest's kind, with default settings."""
        return self._tree_class()

    @property
    def estimator_(self) -> Tree:
        """An unfitted tree with the settings of the trees that were grown last."""
        return self._tree_class(**self._fitted_model().batches[-1].settings)

    @property
    def estimators_(self) -> list[Tree]:
        """The fitted trees, as views of the forest's arrays. Indexing the forest gives them too.

        Assign other trees, or change the list, to cut or join forests. That sets `n_estimators`,
        and drops the out-of-bag attributes.
        """
        forest = self._snapshot()
        return TreeList(forest._members().trees, self, forest._model)

    @estimators_.setter
    def estimators_(self, trees: Iterable[BaseTree]) -> None:
        if not self._is_joinable:
            raise ValueError(
                f"A fitted {type(self).__name__} holds more than its trees, so they cannot be "
                "changed. Fit it again with another n_estimators."
            )
        trees = tuple(trees)
        forest = self._snapshot()
        # Trees that only follow the present ones are appended, which copies none of those.
        present = vars(forest).get("_derived", {}).get("members")
        kept = present if present and present.begin(trees) else Members((), ())
        n_kept = len(kept.trees)
        kept_model = forest._model if n_kept else None
        model = forest_of(kept_model, trees[n_kept:], self._model_kind, choose_threads(self.n_jobs))
        attributes: dict[str, Any] = {"n_estimators": model.n_trees}
        if hasattr(forest, "source_") and model.schema.labels == forest._model.schema.labels:
            attributes["source_"] = forest.source_
        forest._set_fitted(model, attributes)
        if kept_model:
            added = self._make_members(model, len(kept_model.batches))
            forest._derived["members"] = Members(
                kept.trees + added.trees, kept.models + added.models
            )
        self.__dict__ = forest.__dict__

    def _members(self) -> Members:
        return self._cached("members", self._make_members)

    def _make_members(self, model: Model, first_batch: int = 0) -> Members:
        """The trees of the model's batches from `first_batch` on."""
        origins = model._replace(batches=model.batches[first_batch:]).batches_and_seeds()
        trees = []
        for number, (batch, seed) in enumerate(origins, model.n_trees - len(origins)):
            tree = self._tree_class(**batch.settings, random_state=seed)
            trees.append(tree._set_fitted(model.single_tree(number), {"_needs_names": False}))
            tree._derived["origin"] = batch, seed
        return Members(tuple(trees), tuple(tree._model for tree in trees))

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
        scoring: str | Callable[..., float] | None = None,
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
        scoring : str or callable, optional
            The name of one of scikit-learn's scorers, such as "roc_auc", or a scorer from
            `make_scorer`. By default "accuracy" for a classifier, and "r2" for a regressor.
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

    def proximities(
        self, X: Any, X_train: Any = None, *, n_neighbors: int | None = 10
    ) -> "csr_array":
        """Find each row's nearest training rows, by the share of trees in which they share a leaf.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Rows as `predict` takes them, but not on a cluster.
        X_train : table of shape (n_training_rows, n_features), optional
            The rows to search, usually those of `fit`, which the forest does not keep. By default
            the rows of X are searched, and none is its own neighbour.
        n_neighbors : int or None, default=10
            The most neighbours of a row. Of those that tie, the first are kept. None keeps all
            that share a leaf with it.

        Returns
        -------
        CSR array of shape (n_rows, n_training_rows), dtype float64
            The neighbours' proximities, from 1 / n_trees to 1.
        """
        from fasttree.inspection.proximities import proximities

        for rows in (X, X_train):
            distributed.check_local(rows, "proximities")
        forest = self._snapshot()
        training = None if X_train is None else forest._query(X_train)
        return proximities(forest._query(X), training, n_neighbors)

    def decision_path(self, X: Any) -> tuple["csr_matrix", np.ndarray]:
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

    def __iter__(self) -> Iterator[Tree]:
        return iter(self.estimators_)

    @overload
    def __getitem__(self, index: int | np.integer) -> Tree: ...
    @overload
    def __getitem__(self: Forest, index: slice) -> Forest: ...
    def __getitem__(self, index: Any) -> Any:
        chosen: Any = self._members().trees[index]
        if not (isinstance(index, slice) and self._is_joinable):
            return chosen
        part = self._snapshot()
        part.estimators_ = chosen
        return part
