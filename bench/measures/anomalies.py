"""Isolation forests, with each library's defaults: 256 rows a tree, and a depth of 8."""

from functools import partial

import numpy as np

from bench.figures import Figures
from bench.libraries import Library, Yggdrasil
from bench.trial import Trial

_N_ROWS = 1_000_000
_N_FEATURES = 28
_ROWS_PER_ANOMALY = 100
_SPREAD = 1.5  # So little that no library finds all anomalies.


def _anomaly_scores(library: Library, X: np.ndarray) -> np.ndarray:
    """Fit, and score the same rows. An anomaly scores high."""
    n_trees, n_threads = library.model.n_trees, library.n_threads
    if isinstance(library, Yggdrasil):
        import ydf

        learner = ydf.IsolationForestLearner(
            num_trees=n_trees, num_threads=n_threads, random_seed=library.seed
        )
        return learner.train({"X": X}, verbose=0).predict({"X": X}, num_threads=n_threads)
    import joblib

    if library.is_fasttree:
        from fasttree import IsolationForest
    else:
        from sklearn.ensemble import IsolationForest
    forest = IsolationForest(n_estimators=n_trees, n_jobs=n_threads, random_state=library.seed)
    with joblib.parallel_config("threading", n_jobs=n_threads):  # Or scikit-learn scores on one.
        return -forest.fit(X).score_samples(X)


def fit_and_score(trial: Trial) -> Figures:
    from sklearn.metrics import roc_auc_score

    X = np.random.default_rng(0).standard_normal((trial.scaled(_N_ROWS), _N_FEATURES), np.float32)
    is_anomaly = np.arange(len(X)) % _ROWS_PER_ANOMALY == 0
    X[is_anomaly] *= _SPREAD
    seconds, scores = trial.time(partial(_anomaly_scores, trial.library, X))
    return {"seconds": seconds, "AUC": roc_auc_score(is_anomaly, scores)}
