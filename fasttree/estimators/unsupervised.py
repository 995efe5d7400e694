"""The forests that need no target: `IsolationForest` and `RandomTreesEmbedding`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from fasttree import distributed
from fasttree.estimators.attributes import GrowthAttributes
from fasttree.estimators.base_forest import BaseForest
from fasttree.estimators.docstrings import with_parameters
from fasttree.estimators.forests import ExtraTreesRegressor
from fasttree.estimators.trees import ExtraTreeRegressor
from fasttree.model.isolation import labels_of, scores_of
from fasttree.model.kinds import ISOLATION_FOREST, TREES_EMBEDDING
from fasttree.model.model import Model
from fasttree.public import pickled_by_public_name
from fasttree.sklearn_conventions import make_csr
from fasttree.training.isolation import FittedIsolation, draw_features, fit_isolation_forest
from fasttree.training.params import Seed
from fasttree.training.random_trees import as_extra_trees, fit_embedding
from fasttree.validation import check_flag

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class _Absent:
    """Takes an inherited member away, so that `hasattr` tells what a model can do."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        raise AttributeError(f"{owner.__name__} has no {self._name}, since it predicts no target.")


def _absent() -> Any:
    return _Absent()


class _UnsupervisedForest(BaseForest[ExtraTreeRegressor]):
    """Its trees are regression trees, but what they predict is not what the model answers."""

    __metadata_request__fit: ClassVar = {"groups": UNUSED}

    _tree_class = ExtraTreeRegressor
    criterion = "squared_error"

    explain = _absent()
    feature_importances_ = _absent()
    oob_permutation_importance = _absent()
    prune = _absent()
    to_onnx = _absent()
    to_sklearn = _absent()
    to_sql = _absent()
    to_treelite = _absent()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


@pickled_by_public_name
@with_parameters(
    max_samples=(
        '"auto", int or float',
        'The rows that each tree draws: a count, or a fraction of the rows. "auto" is 256, or all.',
    ),
    contamination=(
        '"auto" or float',
        'The share of the training rows that are anomalies, up to 0.5. It sets `offset_`. "auto" '
        "makes that -0.5, as in the original paper.",
    ),
    max_features=("int or float", "The features that each tree draws: a count, or a fraction."),
    bootstrap=("bool", "Draw each tree's rows with replacement, and not without."),
)
class IsolationForest(OutlierMixin, _UnsupervisedForest):
    """Finds anomalies: the rows that few random splits part from the others.

    It also has `apply`, `decision_path`, `rules`, `save`, `to_numbers` and `estimators_` as other
    forests do. `shap_values` and `expected_value_` add up to a row's mean path length.

    Attributes
    ----------
    offset_ : float
        A row is an anomaly if its `score_samples` is below this.
    max_samples_ : int
        `max_samples` as a count.
    n_tree_features_ : int
        `max_features` as a count.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all were text.
    """

    _model_kind = ISOLATION_FOREST

    max_samples: int | float | str
    contamination: float | str
    max_features: int | float
    bootstrap: bool
    fit_predict: Callable[..., np.ndarray]
    offset_: float
    max_samples_: int
    n_tree_features_: int

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: int | float | str = "auto",
        contamination: float | str = "auto",
        max_features: int | float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: ArrayLike | None = "from_dtype",
        backend: str = "auto",
    ) -> None:
        self._store_settings(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Grow the forest. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, frame, sparse matrix or `BinnedTable`, or the path of files.
        y : ignored
            Pipelines pass one.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Weights from 0, or the name of a column of X. Rows are drawn in proportion to them.

        Returns
        -------
        self
            The fitted forest.
        """
        distributed.check_local(X, "IsolationForest.fit")
        state = vars(self)
        earlier = FittedIsolation(state["_model"], state) if "_model" in state else None
        model, attributes = fit_isolation_forest(self._model_spec(), X, sample_weight, earlier)
        return self._set_fitted(model, dict(attributes))

    def score_samples(self, X: Any) -> np.ndarray:
        """Score each row. The lower its score, the more of an anomaly it is.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Any kind of table that `fit` takes, a Dask collection, a dict, or a list of dicts.

        Returns
        -------
        ndarray of shape (n_rows,)
            From -1 to 0: `-2 ** -(mean path length / average path length of max_samples_ rows)`.
        """
        if distributed.is_distributed(X):
            return self._map_partitions(IsolationForest.score_samples, X)
        fitted = self._snapshot()
        return scores_of(fitted._query(X).values(), fitted.max_samples_)

    def decision_function(self, X: Any) -> np.ndarray:
        """Score each row, so that anomalies are negative.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            As in `score_samples`.

        Returns
        -------
        ndarray of shape (n_rows,)
            `score_samples(X) - offset_`.
        """
        fitted = self._snapshot()
        return fitted.score_samples(X) - fitted.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Tell which rows are anomalies.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            As in `score_samples`.

        Returns
        -------
        ndarray of shape (n_rows,)
            -1 for an anomaly, and 1 for any other row.
        """
        fitted = self._snapshot()
        return labels_of(fitted.score_samples(X), fitted.offset_)

    def to_regressor(self) -> ExtraTreesRegressor:
        """The same trees as a model that predicts the mean path length, to export or explain.

        Returns
        -------
        ExtraTreesRegressor
            It shares this forest's arrays.
        """
        spec = as_extra_trees(self._model_spec(), max_samples=None, warm_start=False)
        return ExtraTreesRegressor(**spec.settings)._set_fitted(self._fitted_model())

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """For each tree, the features that it drew. Its `tree_` numbers them as X does."""
        fitted = self._snapshot()
        model = fitted._fitted_model()
        sizes = (model.schema.n_features, fitted.n_tree_features_)
        return [draw_features(seed, *sizes) for _, seed in model.batches_and_seeds()]


def _columns_by_position(model: Model) -> np.ndarray:
    """(n_nodes,) for each leaf of the forest, its column. Columns are in the order of the ids."""
    columns = []
    n_columns = 0
    for number in range(model.n_trees):
        view = model.view(number)
        by_id = n_columns + np.cumsum(view.children_left < 0) - 1
        columns.append(by_id[view.node_ids(np.arange(view.node_count))])
        n_columns += view.n_leaves
    return np.concatenate(columns)


@pickled_by_public_name
@with_parameters(sparse_output=("bool", "Whether `transform` gives a CSR matrix, or an array."))
class RandomTreesEmbedding(TransformerMixin, _UnsupervisedForest, GrowthAttributes):
    """Codes each row by the leaves that it reaches in trees that split at random.

    It also has `apply`, `decision_path`, `save`, `to_numbers` and `estimators_` as other forests
    do.

    Attributes
    ----------
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all were text.
    """

    _model_kind = TREES_EMBEDDING

    sparse_output: bool
    fit_transform: Callable[..., "csr_matrix"]
    expected_value_ = _absent()
    shap_explainer = _absent()
    shap_interaction_values = _absent()
    shap_values = _absent()

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = 5,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        sparse_output: bool = True,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: ArrayLike | None = "from_dtype",
        max_bins: int | str = "auto",
        backend: str = "auto",
    ) -> None:
        self._store_settings(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, frame, sparse matrix or `BinnedTable`, or the path of files.
        y : ignored
            Pipelines pass one.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Weights from 0, or the name of a column of X. Rows of weight 0 take no part.

        Returns
        -------
        self
            The fitted forest.
        """
        distributed.check_local(X, "RandomTreesEmbedding.fit")
        check_flag("sparse_output", self.sparse_output)
        earlier = vars(self).get("_model")
        return self._set_fitted(fit_embedding(self._model_spec(), X, sample_weight, earlier))

    def transform(self, X: Any) -> "csr_matrix":
        """Mark the leaves that each row reaches.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Any kind of table that `fit` takes, a dict for one row, or a list of dicts.

        Returns
        -------
        CSR matrix or ndarray of shape (n_rows, n_leaves)
            A column for each leaf of each tree. A row has one 1 for each tree.
        """
        distributed.check_local(X, "transform")
        fitted = self._snapshot()
        query = fitted._query(X)
        trees = query.model.trees
        positions = query.leaves()
        positions += trees.node_starts[:-1]
        columns = fitted._cached("columns", _columns_by_position)[positions.ravel()]
        row_starts = np.arange(0, len(columns) + 1, query.model.n_trees)
        shape = (len(positions), len(trees.leaf_weights))
        marks = make_csr(np.ones(len(columns)), columns, row_starts, shape)
        return marks if self.sparse_output else marks.toarray()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, optional
            If given, they must be the features of the fit.

        Returns
        -------
        ndarray of shape (n_leaves,), dtype object
            "randomtreesembedding_", the tree's number, "_" and the leaf's index in its `tree_`.
        """
        model = self._fitted_model()
        if input_features is not None:
            names = model.schema.names
            if names is not None and not np.array_equal(input_features, names):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(input_features) != model.schema.n_features:
                raise ValueError(
                    "input_features should have length equal to number of features "
                    f"({model.schema.n_features}), got {len(input_features)}."
                )
        names_out = [
            f"randomtreesembedding_{number}_{leaf}"
            for number in range(model.n_trees)
            for leaf in np.flatnonzero(model.view(number).children_left < 0)
        ]
        return np.array(names_out, object)
