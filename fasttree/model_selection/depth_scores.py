"""Score one fold of a cross-validation at every depth."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import check_scoring
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing  # Public, in spite of its name.

from fasttree.data.readers import take_block
from fasttree.estimators.base import Estimator
from fasttree.model.depths import PredictionsByDepth, bytes_held
from fasttree.model.packing import count_trees
from fasttree.training.targets import read_on_host
from fasttree.training.weights import read_sample_weights
from fasttree.validation import choose_threads

_MOST_BYTES_HELD = 1 << 31
_NUMBER_SCORINGS = (
    "r2",
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_absolute_error",
)

Parts = tuple[np.ndarray, np.ndarray]  # The training rows and the validation rows.


class FoldScores(NamedTuple):
    """`scores` is (n, 2), for training and validation at `depths` (n,), which rise.

    The depths end where the fold's trees do, since more depth changes nothing.
    """

    depths: np.ndarray
    scores: np.ndarray
    baseline: float


def _reached(depths: np.ndarray | None, deepest: int) -> np.ndarray:
    deepest = max(1, deepest)
    return np.arange(1, deepest + 1) if depths is None else np.unique(depths.clip(max=deepest))


class _MeanLoss:
    """A scoring that follows from weighted means of the rows' losses, for both parts at once.

    truth   (n_rows, n_outputs) numbers or class numbers
    shares  (2, n_rows) each row's share of each part's weight
    """

    def __init__(self, scoring: str, truth: np.ndarray, shares: np.ndarray) -> None:
        self._scoring = scoring
        self._truth = truth
        self._shares = shares
        if scoring == "r2":
            self._variances = np.array([self._variance(own) for own in shares])

    def _variance(self, shares: np.ndarray) -> np.ndarray:
        """(n_outputs,). Anchored at a row of the part, so that constant targets give 0."""
        gaps = self._truth - self._truth[shares.argmax()]
        gaps -= np.einsum("r,ro->o", shares, gaps)
        return np.einsum("r,ro->o", shares, np.square(gaps, gaps))

    def means(self, predicted: np.ndarray, rows: slice) -> np.ndarray:
        """(n_models, 2, n_losses) the rows' part of the means, from (n_models, n_rows, n_outputs).

        Not by BLAS, whose sums depend on its threads.
        """
        if self._scoring == "accuracy":
            losses = (predicted == self._truth[rows]).all(axis=2, keepdims=True).astype(np.float64)
        else:
            losses = predicted - self._truth[rows]
            (np.abs if "absolute" in self._scoring else np.square)(losses, losses)
        return np.stack([np.einsum("r,mro->mo", own, losses) for own in self._shares[:, rows]], 1)

    def scores(self, means: np.ndarray) -> np.ndarray:
        """(n_models, 2), from the `means` of all rows."""
        if self._scoring == "accuracy":
            return means[..., 0].round(13)  # Equal counts must tie.
        if self._scoring == "r2":
            with np.errstate(all="ignore"):
                scores = np.where(self._variances > 0, 1 - means / self._variances, means == 0)
            return scores.mean(axis=2)
        return -(np.sqrt(means) if "root" in self._scoring else means).mean(axis=2)


def _take_rows(X: Any, rows: np.ndarray) -> Any:
    is_matrix = type(X) is np.ndarray and X.ndim == 2
    return take_block(X, rows, slice(None)) if is_matrix else _safe_indexing(X, rows)


def _transform(transformers: list[Any], X: Any) -> Any:
    for step in transformers:
        X = step.transform(X)
    return X


class Folds:
    """What all folds share. `depths` rise; None is all that the trees reach.

    Copies of the `transformers` are fitted to each fold, and prepare the rows for `estimator`.
    """

    def __init__(
        self,
        transformers: list[Any],
        estimator: Estimator,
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
        self._n_threads = choose_threads(estimator.n_jobs)
        self._weights = read_sample_weights(sample_weight, self._n_rows, self._n_threads)
        self._truth = self._read_truth()  # Now, so that an error names a row of y, not of a fold.

    def score(self, parts: Parts) -> FoldScores:
        numbers = np.arange(self._n_rows)
        parts = numbers[parts[0]], numbers[parts[1]]  # They may be lists or masks.
        X, y, weights = self._take(parts[0])
        front = clone(self._transformers)
        if front:
            X = make_pipeline(*front).fit_transform(X, y)

        def fit(max_depth: int | None) -> Any:
            limit = {} if max_depth is None else {"max_depth": max_depth}
            return clone(self._estimator).set_params(**limit).fit(X, y, sample_weight=weights)

        fitted = fit(None if self._depths is None else int(self._depths[-1]))
        model = fitted._fitted_model()
        tree_params = fitted._recipes()[0]
        is_plain = (
            not (tree_params.max_leaf_nodes or tree_params.ccp_alpha)
            and tree_params.directions is None
        )
        # R² of one row is undefined, which scikit-learn's scorer says.
        is_mean = self._scoring in (("accuracy",) if model.classes else _NUMBER_SCORINGS)
        is_mean &= min(map(len, parts)) > 1
        if is_plain and is_mean and bytes_held(model, self._n_rows) <= _MOST_BYTES_HELD:
            return self._score_by_losses(front, fitted, parts)
        # Leaves that a depth limit frees would grow elsewhere, so only a refit finds that tree.
        return self._score_models(front, fitted, parts, fit if tree_params.max_leaf_nodes else None)

    def _take(self, rows: np.ndarray) -> tuple[Any, Any, np.ndarray | None]:
        weights = None if self._weights is None else self._weights[rows]
        return _take_rows(self._X, rows), _take_rows(self._y, rows), weights

    def _score_models(
        self, front: list[Any], fitted: Any, parts: Parts, refit: Callable[[int], Any] | None
    ) -> FoldScores:
        """Hand the scorer a real model for each depth, each pruned from the one before."""
        training, validation = map(self._take, parts)
        if isinstance(self._scoring, str):  # Others may want the whole Pipeline and the raw rows.
            training, validation = (
                (_transform(front, X), y, w) for X, y, w in (training, validation)
            )
            front = []

        def score(model: Any, X: Any, y: Any, weights: np.ndarray | None) -> float:
            return self._scorer(
                model, X, y, **({} if weights is None else {"sample_weight": weights})
            )

        numbers = range(count_trees(fitted._fitted_model().trees))
        depths = _reached(self._depths, max(fitted._make_view(n).max_depth for n in numbers))
        scores = []
        for depth in depths[::-1].tolist():
            fitted = refit(depth) if refit else fitted.prune(max_depth=depth)
            whole = make_pipeline(*front, fitted) if front else fitted
            scores.append([score(whole, *training), score(whole, *validation)])
        dummy = DummyClassifier() if is_classifier(fitted) else DummyRegressor()
        try:
            baseline = score(dummy.fit(*training), *validation)
        except AttributeError:  # The scorer asks what only a tree can tell.
            baseline = math.nan
        return FoldScores(depths, np.array(scores[::-1], np.float64), baseline)

    def _read_truth(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The classes of all rows, and (n_rows, n_outputs) positions among them, or numbers."""
        are_labels = is_classifier(self._estimator)
        classes, truth = read_on_host(self._y, are_labels, self._n_rows, self._n_threads)
        return classes, truth - np.cumsum([0, *map(len, classes[:-1])], dtype=np.int32)

    def _score_by_losses(self, front: list[Any], fitted: Any, parts: Parts) -> FoldScores:
        model = fitted._fitted_model()
        classes, truth = self._truth
        weights = np.array([np.bincount(rows, minlength=self._n_rows) for rows in parts], float)
        X = self._X
        used = np.flatnonzero(weights.any(axis=0))
        if self._weights is not None:
            weights *= self._weights
        if len(used) < self._n_rows:  # A transformer may refuse rows that this fold does not use.
            X = _take_rows(X, used)
            truth = truth[used]
            weights = weights[:, used]
        if not weights[1].any():
            raise ValueError("Every validation row of one fold has a sample_weight of 0.")
        shares = weights / weights.sum(axis=1, keepdims=True)
        if classes:
            # Numbered as this fold's model does. Its classes come first, and the rest never match.
            truth = truth.copy()
            for own, known, column in zip(classes, model.classes, truth.T, strict=True):
                if len(known) < len(own):
                    column[:] = np.argsort(np.argsort(~np.isin(own, known), kind="stable"))[column]
            constant = np.array([np.bincount(own, weights[0]).argmax() for own in truth.T])
        else:
            constant = np.einsum("r,ro->o", shares[0], truth)
        loss = _MeanLoss(self._scoring, truth, shares)
        _, table, _, n_threads, backend = fitted._query(model, _transform(front, X))
        criterion = fitted._recipes()[0].criterion
        predictions = PredictionsByDepth(model, criterion, table, n_threads, backend)
        depths = _reached(self._depths, predictions.depth)
        scores = loss.scores(predictions.add_up(depths, loss.means))
        baseline = loss.scores(loss.means(constant[None, None], slice(None)))[0, 1]
        return FoldScores(depths, scores, baseline)
