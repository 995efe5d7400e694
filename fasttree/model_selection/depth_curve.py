"""Choose a depth by cross-validation, from one fit per fold."""

from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable

from fasttree.data.open_table import split_frame
from fasttree.display.result_table import ResultTable
from fasttree.display.strings import value_text
from fasttree.estimators.access import check_estimator
from fasttree.model_selection.depth_scores import FoldScorer, FoldScores
from fasttree.public import with_plain_signatures
from fasttree.training.targets import as_plain_labels, column_names, columns_by_name
from fasttree.validation import is_integer, refuse
from fasttree_kernels.records import MAX_ROWS


@with_plain_signatures
class DepthCurve(ResultTable):
    """Cross-validation scores by depth, in which higher is better.

    It prints as a table of the means over the folds.

    Attributes
    ----------
    depths : ndarray of shape (n_depths,)
        The depths, rising.
    train_scores : ndarray of shape (n_depths, n_folds)
        The scores on each fold's training rows.
    validation_scores : ndarray of shape (n_depths, n_folds)
        The scores on each fold's validation rows.
    baseline_scores : ndarray of shape (n_folds,)
        The validation scores of predicting one value for all rows.
    baseline_name : {"mean", "majority class"}
        What that value is, of the training rows.
    scoring : str
        The name of the score.
    best_depth : int
        The smallest depth with the highest mean validation score.
    best_score : float
        That score.
    baseline_score : float
        The mean of `baseline_scores`.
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
            f"Best depth: {self.best_depth}, with {scoring} {value_text(self.best_score)} "
            f"(the {baseline_name} scores {value_text(self.baseline_score)})"
        )
        super().__init__(columns, title)

    def _with_rows(self, columns: dict[str, np.ndarray]) -> ResultTable:
        return ResultTable(columns)


def _read_depths(depths: Any) -> list[int]:
    """Check a sequence of depths. No tree is deeper than a table has rows."""
    listed = list(depths) if np.iterable(depths) else []
    if not listed or not all(is_integer(depth, 1) for depth in listed):
        refuse("depths", depths, "a sequence of integers from 1, such as range(1, 21)")
    return [min(int(depth), MAX_ROWS) for depth in listed]


def _unpack_pipeline(estimator: Any) -> tuple[list[Any], Any]:
    """Return the transformers of a Pipeline, which may end in another, and its last estimator."""
    transformers = []
    while isinstance(estimator, Pipeline):
        *earlier_steps, estimator = (step for _, step in estimator.steps)
        transformers += [step for step in earlier_steps if step not in (None, "passthrough")]
    return transformers, estimator


def _scores_at(fold: FoldScores, depths: np.ndarray) -> np.ndarray:
    """Return a fold's (n_depths, 2) scores. Beyond the depth of its trees they stay the same."""
    return fold.scores[fold.depths.searchsorted(depths.clip(max=fold.depths[-1]))]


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

    Each fold is fitted once and then pruned. Only with `max_leaf_nodes` is each depth refitted.

    Parameters
    ----------
    estimator : estimator
        A fasttree tree or forest, or a Pipeline that ends in one. It is left unchanged.
    X : table of shape (n_rows, n_features)
        The rows, in memory.
    y : array-like or str
        Their targets. Like `groups` and `sample_weight`, it may be the name of a column of X.
    cv : int, splitter or iterable, default=None
        As in `sklearn.model_selection.cross_validate`. None is 5 folds, not shuffled.
    depths : sequence of int, default=None
        The depths to score, such as range(1, 21). None is all that the trees reach, within the
        estimator's `max_depth`.
    scoring : str or callable, default=None
        A scorer's name, or `scorer(model, X, y)`. None is accuracy or R².
    groups : array-like of shape (n_rows,) or str, default=None
        Each row's group, for a `cv` that takes groups.
    sample_weight : array-like of shape (n_rows,) or str, default=None
        The rows' weights in the trees' fits and in the scores. No transformer gets them.

    Returns
    -------
    DepthCurve
        The scores of each depth and fold, and the best depth.
    """
    transformers, estimator = _unpack_pipeline(estimator)
    check_estimator(estimator, "depth_curve")
    has_classes = is_classifier(estimator)
    if scoring is None:
        scoring = "accuracy" if has_classes else "r2"
    elif not (isinstance(scoring, str) or callable(scoring)):
        refuse("scoring", scoring, "None, one scorer's name or scorer(model, X, y)")
    wanted_depths = None if depths is None else np.unique(_read_depths(depths))
    if isinstance(X, str | PathLike):
        raise TypeError("depth_curve needs X in memory, to take each fold's rows, not a path.")
    X, vectors = split_frame(X, [], column_names(y, groups, sample_weight))
    y, groups, sample_weight = map(
        as_plain_labels, columns_by_name(vectors, y, groups, sample_weight)
    )
    X, y, groups = indexable(X, y, groups)
    estimator = clone(estimator)
    if getattr(estimator, "oob_score", False):
        estimator.set_params(oob_score=False)  # It takes time, and changes no tree.
    scorer = FoldScorer(transformers, estimator, X, y, sample_weight, scoring, wanted_depths)
    splits = check_cv(cv, y, classifier=has_classes).split(X, y, groups)
    folds = [scorer.score(train_rows, validation_rows) for train_rows, validation_rows in splits]
    if not folds:
        raise ValueError("cv gave no folds. If it is a generator, it may have been used up.")
    if wanted_depths is None:
        wanted_depths = max((fold.depths for fold in folds), key=len)
    scores = [_scores_at(fold, wanted_depths) for fold in folds]
    train_scores, validation_scores = np.transpose(scores)
    return DepthCurve(
        depths=wanted_depths,
        train_scores=train_scores,
        validation_scores=validation_scores,
        baseline_scores=np.array([fold.baseline for fold in folds]),
        baseline_name="majority class" if has_classes else "mean",
        scoring=scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score"),
    )
