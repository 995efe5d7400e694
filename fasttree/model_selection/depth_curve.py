"""Choose a depth by cross-validation, from one fit per fold."""

from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable

from fasttree.data.opening import split_frame
from fasttree.display.tables import ResultTable
from fasttree.estimators.base import Estimator
from fasttree.estimators.sources import by_name, column_names, for_metrics
from fasttree.model_selection.depth_scores import Folds
from fasttree.validation import is_integer, refuse
from fasttree_kernels.records import MAX_ROWS


class DepthCurve(ResultTable):
    """Scores by depth, higher being better. It shows itself as a table of means over the folds.

    depths             (n_depths,) rising
    train_scores       (n_depths, n_folds)
    validation_scores  (n_depths, n_folds)
    baseline_scores    (n_folds,) the validation scores of predicting one value for all rows
    baseline_name      that value: the training rows' "mean" or "majority class"
    scoring            the score's name
    best_depth         the least depth with the highest mean validation score
    best_score         that score
    baseline_score     the mean of `baseline_scores`
    """

    def __init__(
        self,
        depths: np.ndarray,
        train_scores: np.ndarray,
        validation_scores: np.ndarray,
        baseline_scores: np.ndarray,
        baseline_name: str,
        scoring: str,
    ) -> None:
        self.depths = depths
        self.scoring = scoring
        self.train_scores = train_scores
        self.validation_scores = validation_scores
        self.baseline_scores = baseline_scores
        self.baseline_name = baseline_name
        means = validation_scores.mean(axis=1)
        if np.isnan(means).all():
            raise ValueError(f"The {scoring} of some fold is NaN at every depth. Use larger folds.")
        self.best_depth = int(depths[np.nanargmax(means)])
        self.best_score = float(np.nanmax(means))
        self.baseline_score = float(baseline_scores.mean())
        columns = {
            "depth": depths,
            "train": train_scores.mean(axis=1),
            "validation": means,
            "validation_std": validation_scores.std(axis=1),
        }
        title = (
            f"Best depth: {self.best_depth}, with {scoring} {self.best_score:.4g} "
            f"(the {baseline_name} scores {self.baseline_score:.4g})"
        )
        super().__init__(columns, title)

    def __getitem__(self, key: Any) -> Any:
        return ResultTable(self.columns)[key]


def _read_depths(depths: Any) -> list[int]:
    """A checked sequence of depths."""
    listed = list(depths) if np.iterable(depths) else []
    if not listed or not all(is_integer(depth, 1) for depth in listed):
        refuse("depths", depths, "a sequence of integers from 1, such as range(1, 21)")
    return [min(int(depth), MAX_ROWS) for depth in listed]


def check_estimator(estimator: Any, user: str) -> None:
    if not isinstance(estimator, Estimator):
        kind = type(estimator)
        raise TypeError(
            f"{user} takes a fasttree tree or forest, not {kind.__module__}.{kind.__name__}."
        )


def _part_pipeline(estimator: Any) -> tuple[list[Any], Any]:
    """The transformers of a Pipeline, which may end in another, and its last estimator."""
    transformers = []
    while isinstance(estimator, Pipeline):
        *front, estimator = (step for _, step in estimator.steps)
        transformers += [step for step in front if step not in (None, "passthrough")]
    return transformers, estimator


def depth_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    depths: Any = None,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
) -> DepthCurve:
    """Cross-validate every `max_depth`, with the scores that `GridSearchCV` would find.

    Each fold is fitted once and then cut back. Only with `max_leaf_nodes` is each depth refitted.

    estimator      a fasttree tree or forest, or a Pipeline that ends in one; it is left unchanged
    y              like `groups` and `sample_weight`, it may be the name of a column of X
    cv, groups     as in `sklearn.model_selection.cross_validate`; None is 5 folds, not shuffled
    depths         such as range(1, 21); None is all that the trees reach, within `max_depth`
    scoring        a scorer's name or scorer(model, X, y); None is accuracy or R²
    sample_weight  (n_rows,) weights the trees' fits and the scores, but no transformer
    """
    transformers, estimator = _part_pipeline(estimator)
    check_estimator(estimator, "depth_curve")
    has_classes = is_classifier(estimator)
    if scoring is None:
        scoring = "accuracy" if has_classes else "r2"
    elif not (isinstance(scoring, str) or callable(scoring)):
        refuse("scoring", scoring, "None, one scorer's name or scorer(model, X, y)")
    wanted = None if depths is None else np.unique(_read_depths(depths))
    if isinstance(X, str | PathLike):
        raise TypeError("depth_curve needs X in memory, to take each fold's rows, not a path.")
    X, vectors = split_frame(X, [], column_names(y, groups, sample_weight))
    y, groups, sample_weight = map(for_metrics, by_name(vectors, y, groups, sample_weight))
    X, y, groups = indexable(X, y, groups)
    estimator = clone(estimator)
    if getattr(estimator, "oob_score", False):
        estimator.set_params(oob_score=False)  # Work that changes no tree.
    score = Folds(transformers, estimator, X, y, sample_weight, scoring, wanted).score
    folds = list(map(score, check_cv(cv, y, classifier=has_classes).split(X, y, groups)))
    if not folds:
        raise ValueError("cv gave no folds. If it is a generator, it may have been used up.")
    if wanted is None:
        wanted = max((fold.depths for fold in folds), key=len)
    scores = [f.scores[f.depths.searchsorted(wanted.clip(max=f.depths[-1]))] for f in folds]
    train_scores, validation_scores = np.transpose(scores)
    return DepthCurve(
        wanted,
        train_scores,
        validation_scores,
        np.array([fold.baseline for fold in folds]),
        "majority class" if has_classes else "mean",
        scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score"),
    )
