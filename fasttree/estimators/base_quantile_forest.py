"""The methods of quantile forests. Their names and arguments are those of quantile-forest."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np

from fasttree import distributed
from fasttree.estimators.attributes import ForestRegressorAttributes
from fasttree.estimators.base_forest import BaseForest
from fasttree.estimators.forests import ExtraTreesRegressor, RandomForestRegressor
from fasttree.estimators.tasks import Regressor, scoring_arrays
from fasttree.estimators.trees import DecisionTreeRegressor
from fasttree.inspection.quantiles import Distributions, check_quantiles, find_in_bag
from fasttree.model.leaf_index import LeafIndex
from fasttree.storage.model_file import SAVED_ATTRIBUTES
from fasttree.training.targets import read_on_host
from fasttree.validation import check_flag, check_limit

Quantiles = float | Sequence[float] | str | None
QuantileForest = TypeVar("QuantileForest", bound="BaseQuantileForest")


def _squeeze(results: np.ndarray) -> np.ndarray:
    """(n_rows, n_outputs, n_quantiles) without those of the last two axes that have one entry."""
    return results.squeeze(tuple(axis for axis in (1, 2) if results.shape[axis] == 1))


def _needs_means(name: str) -> Any:
    """A method that refuses, since its result would not agree with `predict`."""

    def method(self: Any, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(
            f"{name} works on the leaves' means, but a {type(self).__name__} predicts quantiles. "
            f"For the means, call to_mean_forest().{name}."
        )

    method.__name__ = name
    return method


class BaseQuantileForest(Regressor, BaseForest[DecisionTreeRegressor], ForestRegressorAttributes):
    """The base of the two quantile forests."""

    _mean_class: ClassVar[Any]

    default_quantiles: Quantiles
    max_samples_leaf: int | float | None

    explain = _needs_means("explain")
    shap_explainer = _needs_means("shap_explainer")
    shap_interaction_values = _needs_means("shap_interaction_values")
    shap_values = _needs_means("shap_values")
    to_onnx = _needs_means("to_onnx")
    to_sklearn = _needs_means("to_sklearn")
    to_sql = _needs_means("to_sql")
    to_treelite = _needs_means("to_treelite")

    def fit(
        self: QuantileForest, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> QuantileForest:
        """Grow the forest, and keep the targets and the rows of each leaf.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, frame, sparse matrix or `BinnedTable`, or the path of files.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), or str
            Numbers, or the name of a column of X, which is then no feature.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Weights from 0, or the name of a column of X. A plain bootstrap draws rows in
            proportion to them. Otherwise they weigh the targets in each leaf.
        groups : array-like of shape (n_rows,) or str, optional
            The group of each row, or the name of a column of X. Each tree draws whole groups.

        Returns
        -------
        self
            The fitted forest.
        """
        distributed.check_local(X, type(self).__name__)
        self._levels(None)
        return super().fit(X, y, sample_weight, groups)

    def _levels(self, quantiles: Quantiles) -> np.ndarray | None:
        if quantiles is not None:
            return check_quantiles("quantiles", quantiles)
        return check_quantiles("default_quantiles", self.default_quantiles)

    def _distributions(
        self, X: Any, oob_score: bool, indices: Any, duplicates: Any, check_input: bool = True
    ) -> Distributions:
        forest = self._snapshot()
        query = forest._query(X, check_input)
        in_bag = None
        if check_flag("oob_score", oob_score):
            in_bag = find_in_bag(query, indices, duplicates)
        elif indices is not None or duplicates is not None:
            raise ValueError("indices and duplicates apply only with oob_score=True.")
        index = forest._cached("leaf_index", partial(LeafIndex, n_threads=query.n_threads))
        return Distributions(query, index, in_bag)

    def predict(  # type: ignore[override]
        self,
        X: Any,
        quantiles: Quantiles = None,
        interpolation: str = "linear",
        weighted_quantile: bool = True,
        weighted_leaves: bool = False,
        aggregate_leaves_first: bool = True,
        oob_score: bool = False,
        indices: Any = None,
        duplicates: Any = None,
        check_input: bool = True,
    ) -> np.ndarray:
        """Predict quantiles of the training targets in the leaves that each row reaches.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Any kind of table that `fit` takes, a Dask collection, a dict, or a list of dicts.
        quantiles : float, list of float or "mean", optional
            Each from 0 to 1. By default `default_quantiles`.
        interpolation : str, default="linear"
            "linear", "lower", "higher", "midpoint", "nearest" or "inverted_cdf", as the `method`
            of `numpy.quantile`.
        weighted_quantile : bool, default=True
            False turns `weighted_leaves` off.
        weighted_leaves : bool, default=False
            Give every leaf the same weight, as Meinshausen does, and not every observation.
        aggregate_leaves_first : bool, default=True
            Pool the leaves of all trees. False averages each leaf's own quantiles, except with
            `max_samples_leaf=1`, where a leaf has none.
        oob_score : bool, default=False
            X is training rows, and each gets only the trees that did not learn from it.
        indices : array-like of shape (n_rows,), optional
            With `oob_score`, each row's number in the training table, or -1 for a new row. By
            default X is the whole table.
        duplicates : list of lists of int, optional
            With `oob_score`, groups of training rows. A tree that drew one of a group counts as
            having drawn all.
        check_input : bool, default=True
            With False, an array needs no names although the model has them.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs, n_quantiles), dtype float64
            One output or one quantile has no axis. NaN for a row that was never out of bag.
        """
        forest = self._snapshot()
        levels = forest._levels(quantiles)
        weighs_leaves = check_flag("weighted_leaves", weighted_leaves)
        weighs_leaves &= check_flag("weighted_quantile", weighted_quantile)
        pools_leaves = check_flag("aggregate_leaves_first", aggregate_leaves_first)
        pools_leaves |= all(tree.max_samples == 1 for tree in forest._fitted_model().leaf_rows)
        if oob_score or indices is not None or duplicates is not None:
            distributed.check_local(X, "oob_score")
        if distributed.is_distributed(X):
            method = partial(
                BaseQuantileForest.predict,
                quantiles=quantiles,
                interpolation=interpolation,
                weighted_leaves=weighs_leaves,
                aggregate_leaves_first=pools_leaves,
            )
            return forest._map_partitions(method, X)
        found = forest._distributions(X, oob_score, indices, duplicates, check_input)
        found = found._replace(weighs_leaves=weighs_leaves, pools_leaves=pools_leaves)
        return _squeeze(found.quantiles(levels, interpolation))

    def quantile_ranks(
        self,
        X: Any,
        y: Any,
        kind: str = "rank",
        aggregate_leaves_first: bool = True,
        oob_score: bool = False,
        indices: Any = None,
        duplicates: Any = None,
    ) -> np.ndarray:
        """The share of the training targets in each row's leaves that lie below its y.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Rows as `predict` takes them, but not on a cluster.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), or str
            The values to rank, or the name of their column in X.
        kind : {"rank", "weak", "strict", "mean"}, default="rank"
            How targets equal to y count, as in `scipy.stats.percentileofscore`.
        aggregate_leaves_first : bool, default=True
            Pool the leaves of all trees. False averages the ranks in each leaf.
        oob_score : bool, default=False
            As in `predict`.
        indices : array-like of shape (n_rows,), optional
            As in `predict`.
        duplicates : list of lists of int, optional
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs), dtype float64
            The ranks, from 0 to 1.
        """
        distributed.check_local(X, "quantile_ranks")
        pools_leaves = check_flag("aggregate_leaves_first", aggregate_leaves_first)
        forest = self._snapshot()
        X, y, _ = forest._make_predictor().take_named_columns(X, y, None)
        found = forest._distributions(X, oob_score, indices, duplicates)
        _, scores = read_on_host(y, False, found.query.table.shape[0], found.query.n_threads)
        return _squeeze(found._replace(pools_leaves=pools_leaves).ranks(scores, kind))

    def proximity_counts(
        self,
        X: Any,
        max_proximities: int | None = None,
        return_sorted: bool = True,
        oob_score: bool = False,
        indices: Any = None,
        duplicates: Any = None,
    ) -> list[list[tuple[int, float]]]:
        """List the training rows that each row's quantiles are taken from.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Rows as `predict` takes them, but not on a cluster.
        max_proximities : int, optional
            List only so many for a row: those with the highest counts.
        return_sorted : bool, default=True
            Sort by falling count. False sorts by the training rows' numbers.
        oob_score : bool, default=False
            As in `predict`.
        indices : array-like of shape (n_rows,), optional
            As in `predict`.
        duplicates : list of lists of int, optional
            As in `predict`.

        Returns
        -------
        list of lists of tuple
            For each row, pairs of a training row's number and its count of observations in the
            row's leaves. Counts are integers, unless fractional weights weigh the leaves.
        """
        distributed.check_local(X, "proximity_counts")
        limit = check_limit("max_proximities", max_proximities, 1)
        is_by_count = check_flag("return_sorted", return_sorted)
        lists = []
        for block in self._distributions(X, oob_score, indices, duplicates).nearest(limit):
            if not is_by_count:
                block.sort_indices()
            counts = block.data if (block.data % 1).any() else block.data.astype(np.int64)
            pairs = list(zip(block.indices.tolist(), counts.tolist(), strict=True))
            lists += [pairs[start:stop] for start, stop in pairwise(block.indptr.tolist())]
        return lists

    def score(  # type: ignore[override]
        self, X: Any, y: Any, quantiles: Quantiles = 0.5, sample_weight: Any = None
    ) -> float:
        """The coefficient of determination, R², of one predicted quantile.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Rows as `predict` takes them.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), or str
            The true values, or the name of their column in X.
        quantiles : float or "mean", default=0.5
            What to predict.
        sample_weight : array-like of shape (n_rows,) or str, optional
            The rows' weights, or the name of their column in X.

        Returns
        -------
        float
            R². Several outputs count in proportion to their variances.
        """
        from sklearn.metrics import r2_score  # Slow to import, and many programs never score.

        levels = self._levels(quantiles)
        if levels is not None and len(levels) > 1:
            raise ValueError(f"score takes one quantile, not {len(levels)}.")
        truth, predicted, weights = scoring_arrays(self, X, y, sample_weight, quantiles=quantiles)
        return r2_score(truth, predicted, sample_weight=weights, multioutput="variance_weighted")

    def to_mean_forest(self) -> RandomForestRegressor | ExtraTreesRegressor:
        """The same trees as a plain regression forest, which holds no list of training targets.

        Returns
        -------
        RandomForestRegressor or ExtraTreesRegressor
            It predicts the mean of the leaves. Call `explain`, `shap_values` and the exports on it:
            a quantile forest refuses them, since they would not agree with its `predict`.
        """
        fitted = self._snapshot()
        model = fitted._fitted_model()._replace(leaf_rows=())
        settings = {name: getattr(fitted, name) for name in self._mean_class._model_kind.defaults}
        attributes = {name: vars(fitted)[name] for name in SAVED_ATTRIBUTES if name in vars(fitted)}
        return self._mean_class(**settings)._set_fitted(model, attributes)
