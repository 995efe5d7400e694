"""Forests that draw by class, and forests that are put together a tree at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.figures import Figures, Ratio
from bench.libraries import Skipped
from bench.trial import Trial

_GROWTH = 8  # The larger forest has so many times the trees of the smaller.
_MIN_RARE_ROWS = 5


def balanced(trial: Trial, rare_share: float) -> Figures:
    """Beside imbalanced-learn. The rare class is the rows with the highest targets."""
    try:
        from imblearn.ensemble import BalancedRandomForestClassifier
    except ImportError as error:
        raise Skipped("it needs imbalanced-learn") from error
    from sklearn.metrics import roc_auc_score

    import fasttree

    X, y, test_X, test_y = trial.arrays.split()
    rare_share = max(rare_share, _MIN_RARE_ROWS / len(test_y))
    y, test_y = (values > np.quantile(values, 1 - rare_share) for values in (y, test_y))
    n_trees = trial.library.model.n_trees
    settings = {"n_jobs": trial.library.n_threads, "random_state": 0}
    ours = fasttree.RandomForestClassifier(n_trees, class_samples="balanced", **settings)
    theirs = BalancedRandomForestClassifier(
        n_trees, sampling_strategy="all", replacement=True, bootstrap=False, **settings
    )
    figures = trial.beside(partial(ours.fit, X, y), "imbalanced-learn", partial(theirs.fit, X, y))
    for title, forest in (("our AUC", ours), ("its AUC", theirs)):
        figures[title] = float(roc_auc_score(test_y, forest.predict_proba(test_X)[:, 1]))
    return figures


def _growth(trial: Trial, build: Callable[[int], Any]) -> Figures:
    """The time of `build(n_trees)`. If it is linear, a tree costs the same in both forests."""
    n_trees = trial.library.model.n_trees
    fewer = max(1, n_trees // _GROWTH)
    short, long = (trial.seconds(partial(build, count)) for count in (fewer, n_trees))
    growth = Ratio((long / n_trees) / (short / fewer))
    return {"an eighth of the trees": short, "all trees": long, "cost of a tree": growth}


def warm_starts(trial: Trial) -> Figures:
    """A fit for each tree."""
    X, y = trial.training_rows()

    def build(n_trees: int) -> None:
        forest = trial.library.make(warm_start=True)
        for count in range(1, n_trees + 1):
            forest.set_params(n_estimators=count).fit(X, y)

    return _growth(trial, build)


def appends(trial: Trial) -> Figures:
    """`estimators_.append` for each tree of a fitted forest."""
    whole = trial.library.fit(*trial.training_rows())

    def build(n_trees: int) -> None:
        forest = whole[:1]
        for tree in whole.estimators_[1:n_trees]:
            forest.estimators_.append(tree)

    return _growth(trial, build)
