"""Score one fold of a cross-validation at every depth."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import check_scoring
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing  # Public, in spite of its name.

from fasttree.data.table import take_block
from fasttree.estimators.access import (
    model_of,
    open_for_prediction,
)
from fasttree.model.depths import PredictionsByDepth, bytes_held
from fasttree.model_selection.mean_loss import (
    CLASSIFICATION_SCORINGS,
    REGRESSION_SCORINGS,
    MeanLoss,
    weighted_mean,
)
from fasttree.training.targets import read_on_host
from fasttree.training.weights import read_sample_weights
from fasttree.validation import choose_threads

_MAX_BYTES_HELD = 1 << 31


class FoldScores(NamedTuple):
    """The scores of one fold.

    Attributes
    ----------
    depths : ndarray of shape (n_depths,)
        Rising. They end where the fold's trees do, since more depth changes nothing.
    scores : ndarray of shape (n_depths, 2)
        The training and the validation score at each.
    baseline : float
        The validation score of predicting one value for all rows.
    """

    depths: np.ndarray
    scores: np.ndarray
    baseline: float


class _FittedFold(NamedTuple):
    """A fold's rows, and the transformers and estimator that were fitted to its training rows."""

    train_rows: np.ndarray
    validation_rows: np.ndarray
    transformers: list[Any]
    estimator: Any


class _Subset(NamedTuple):
    """Some rows of X and y, and their weights."""

    X: Any
    y: Any
    weights: np.ndarray | None


def _depths_reached(depths: np.ndarray | None, deepest: int) -> np.ndarray:
    deepest = max(1, deepest)
    return np.arange(1, deepest + 1) if depths is None else np.unique(depths.clip(max=deepest))


def _take_rows(X: Any, rows: np.ndarray) -> Any:
    is_matrix = type(X) is np.ndarray and X.ndim == 2
    return take_block(X, rows, slice(None)) if is_matrix else _safe_indexing(X, rows)


def _transform(transformers: list[Any], X: Any) -> Any:
    for transformer in transformers:
        X = transformer.transform(X)
    return X


def _renumber_classes(
    truth: np.ndarray, all_classes: Sequence[np.ndarray], fold_classes: Sequence[np.ndarray]
) -> np.ndarray:
    """Number the classes as a fold's model does. Those it lacks come last, and so never match."""
    truth = truth.copy()
    for output, (classes, known) in enumerate(zip(all_classes, fold_classes, strict=True)):
        if len(known) < len(classes):
            known_first = np.argsort(~np.isin(classes, known), kind="stable")
            new_numbers = np.argsort(known_first)
            truth[:, output] = new_numbers[truth[:, output]]
    return truth


class FoldScorer:
    """Fits one fold after another, and scores each at every depth.

    Parameters
    ----------
    transformers : list of transformers
        Copies of these are fitted to each fold, and prepare its rows for `estimator`.
    estimator : estimator
        An unfitted fasttree tree or forest.
    X, y, sample_weight, scoring
        As in `depth_curve`, with the names of columns already looked up.
    depths : ndarray of shape (n_depths,) or None
        Rising. None is all that the trees reach.
    """

    def __init__(
        self,
        transformers: list[Any],
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        scoring: Any,
        depths: np.ndarray | None,
    ) -> None:
        self._transformers = transformers
        self._estimator = estimator
        self._X = X
        self._y = y
        self._scoring = scoring
        self._depths = depths
        self._scorer = check_scoring(estimator, scoring)
        self._n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        n_threads = choose_threads(estimator.n_jobs)
        self._weights = read_sample_weights(sample_weight, self._n_rows, n_threads)
        # Read all of y here, so that an error names a row of y and not a row of a fold.
        self._classes, truth = read_on_host(y, is_classifier(estimator), self._n_rows, n_threads)
        # Class numbers run on over the outputs. Start each output's from 0.
        self._truth = truth - np.cumsum([0, *map(len, self._classes[:-1])], dtype=np.int32)

    def score(self, train: ArrayLike, validation: ArrayLike) -> FoldScores:
        """Score one fold, whose rows are given by position or as masks."""
        all_rows: Any = np.arange(self._n_rows)
        train_rows = all_rows[train]
        validation_rows = all_rows[validation]
        X, y, weights = self._subset(train_rows)
        transformers = clone(self._transformers)
        if transformers:
            X = make_pipeline(*transformers).fit_transform(X, y)

        def fit(max_depth: int | None) -> Any:
            limit = {} if max_depth is None else {"max_depth": max_depth}
            return clone(self._estimator).set_params(**limit).fit(X, y, sample_weight=weights)

        deepest = fit(None if self._depths is None else int(self._depths[-1]))
        fold = _FittedFold(train_rows, validation_rows, transformers, deepest)
        if self._can_score_in_one_pass(fold):
            return self._score_in_one_pass(fold)
        # With `max_leaf_nodes`, the leaves that a depth limit frees would grow elsewhere. Pruning
        # cannot find that tree.
        needs_refit = model_of(deepest).tree_params[0].max_leaf_nodes
        return self._score_each_model(fold, refit=fit if needs_refit else None)

    def _subset(self, rows: np.ndarray) -> _Subset:
        weights = None if self._weights is None else self._weights[rows]
        return _Subset(_take_rows(self._X, rows), _take_rows(self._y, rows), weights)

    # ---- The general way: make a model for each depth, and call the scorer.

    def _call_scorer(self, model: Any, subset: _Subset) -> float:
        if subset.weights is None:
            return self._scorer(model, subset.X, subset.y)
        return self._scorer(model, subset.X, subset.y, sample_weight=subset.weights)

    def _score_each_model(
        self, fold: _FittedFold, refit: Callable[[int], Any] | None
    ) -> FoldScores:
        """Prune each model from the next deeper one, or else `refit` it."""
        train = self._subset(fold.train_rows)
        validation = self._subset(fold.validation_rows)
        transformers = fold.transformers
        if isinstance(self._scoring, str):
            # Transform just once. A user's function may want the whole Pipeline and the raw rows.
            train = train._replace(X=_transform(transformers, train.X))
            validation = validation._replace(X=_transform(transformers, validation.X))
            transformers = []
        estimator = fold.estimator
        deepest = model_of(estimator)
        tree_depths = (deepest.view(tree).max_depth for tree in range(deepest.n_trees))
        depths = _depths_reached(self._depths, max(tree_depths))
        scores = np.empty((len(depths), 2))
        for position in reversed(range(len(depths))):
            depth = depths.item(position)
            estimator = refit(depth) if refit else estimator.prune(max_depth=depth)
            model = make_pipeline(*transformers, estimator) if transformers else estimator
            scores[position] = self._call_scorer(model, train), self._call_scorer(model, validation)
        dummy = DummyClassifier() if is_classifier(estimator) else DummyRegressor()
        try:
            baseline = self._call_scorer(dummy.fit(train.X, train.y, train.weights), validation)
        except AttributeError:  # The scorer asks what only a tree can tell.
            baseline = math.nan
        return FoldScores(depths, scores, baseline)

    # ---- The quick way: predict all depths in one traversal, and add up the losses.

    def _can_score_in_one_pass(self, fold: _FittedFold) -> bool:
        model = model_of(fold.estimator)
        params = model.tree_params[0]
        # With any of these, a shallower fit is more than the deep tree cut off at that depth.
        if params.max_leaf_nodes or params.ccp_alpha or params.directions is not None:
            return False
        if self._scoring not in (CLASSIFICATION_SCORINGS if model.classes else REGRESSION_SCORINGS):
            return False
        if min(len(fold.train_rows), len(fold.validation_rows)) <= 1:
            return False  # R² of one row is undefined, which scikit-learn's scorer reports.
        return bytes_held(model, self._n_rows) <= _MAX_BYTES_HELD

    def _rows_in_fold(self, fold: _FittedFold) -> tuple[Any, np.ndarray, np.ndarray]:
        """Return X, the targets, and (2, n_rows) training and validation weights of its rows."""
        both_rows = (fold.train_rows, fold.validation_rows)
        weights = np.array([np.bincount(rows, minlength=self._n_rows) for rows in both_rows], float)
        used = np.flatnonzero(weights.any(axis=0))
        if self._weights is not None:
            weights *= self._weights
        if len(used) == self._n_rows:
            return self._X, self._truth, weights
        # A transformer may refuse the rows that this fold does not use.
        return _take_rows(self._X, used), self._truth[used], weights[:, used]

    def _score_in_one_pass(self, fold: _FittedFold) -> FoldScores:
        model = model_of(fold.estimator)
        X, truth, weights = self._rows_in_fold(fold)
        train_weights, validation_weights = weights
        if not validation_weights.any():
            raise ValueError("Every validation row of one fold has a sample_weight of 0.")
        shares = weights / weights.sum(axis=1, keepdims=True)
        if self._classes:
            truth = _renumber_classes(truth, self._classes, model.classes)
            constant = np.array([np.bincount(column, train_weights).argmax() for column in truth.T])
        else:
            constant = weighted_mean(shares[0], truth)
        loss = MeanLoss(self._scoring, truth, shares)
        rows = open_for_prediction(fold.estimator, _transform(fold.transformers, X))
        criterion = model.tree_params[0].criterion
        predictions = PredictionsByDepth(model, criterion, rows.table, rows.n_threads, rows.backend)
        depths = _depths_reached(self._depths, predictions.depth)
        scores = loss.scores(predictions.add_up(depths, loss.partial_means))
        constant_means = loss.partial_means(constant[None, None], slice(None))
        _, baseline = loss.scores(constant_means)[0]
        return FoldScores(depths, scores, baseline)
