"""Choosing a depth: `depth_curve` against a grid search over 20 depths of the same estimator."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.model_selection import GridSearchCV

import fasttree
from bench.data import AsItIs, Generated
from bench.targets import Row, best_time

_DEPTHS, _FOLDS, _TARGET = range(1, 21), 3, 10


def _compare(name, estimator, X, y, budget: float) -> Row:
    """Both find the training and validation scores, and neither refits the best depth."""
    search = GridSearchCV(
        estimator, {"max_depth": _DEPTHS}, cv=_FOLDS, refit=False, return_train_score=True
    )

    def curve():
        return fasttree.depth_curve(estimator, X, y, cv=_FOLDS, depths=_DEPTHS)

    found = curve()
    ours, theirs = best_time(curve, budget), best_time(lambda: search.fit(X, y), 0)
    results = search.cv_results_
    gap = np.abs(found.validation - results["mean_test_score"]).max()
    bare = _FOLDS * (results["mean_fit_time"] + results["mean_score_time"]).sum()
    remark = f"scores differ by {gap:.0e}; {bare / ours:.1f}x its fits and validation scores alone"
    return Row(name, ours, "GridSearchCV", theirs, _TARGET, remark=remark)


def measure(scale: float, data: Path | None) -> Iterator[Row]:
    works = [(Generated(200_000), 1), (Generated(200_000, 0), 1), (Generated(20_000), 30)]
    if data is not None:
        works += [(AsItIs(data / f"{name}.parquet"), 1) for name in ("adult", "diamonds", "letter")]
        works += [(AsItIs(data / "california.parquet"), 30)]
    for table, n_trees in works:
        arrays = table.load(scale)
        kind = "Classifier" if arrays.classes else "Regressor"
        if n_trees == 1:
            name, estimator = "one tree", getattr(fasttree, f"DecisionTree{kind}")(random_state=0)
        else:
            name = f"{n_trees} trees"
            estimator = getattr(fasttree, f"RandomForest{kind}")(n_trees, random_state=0)
        yield _compare(f"{name}, {table}", estimator, *arrays.split()[:2], min(1, scale))
