"""Fits from memory: their time, accuracy and memory."""

import os
import pickle
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import fasttree
from bench.data import FRAMES, TARGET, Arrays, pandas_frame, quantile_codes
from bench.figures import Bytes, Figures, Lead, Ratio, Seconds, Share
from bench.libraries import Fasttree, Library, ScikitLearn
from bench.trial import (
    Trial,
    allocated_bytes,
    best_time,
    prediction_error,
    resident_bytes,
    watch_memory,
)


def _fit(trial: Trial, from_bins: bool = False) -> tuple[Figures, Any]:
    X, y = trial.training_rows()
    trial.warm_up_peer()
    table = trial.library.bin(X, y) if from_bins else X
    seconds, fitted = trial.time(lambda: trial.library.fit(table, y))
    return {"seconds": seconds, "error": trial.error(fitted)}, fitted


def fit(trial: Trial) -> Figures:
    return _fit(trial)[0]


def fit_binned(trial: Trial) -> Figures:
    return _fit(trial, from_bins=True)[0]


def forest(trial: Trial) -> Figures:
    """Fit, then predict many rows, then one, then take the model's size."""
    figures, fitted = _fit(trial)
    library = trial.library
    X = trial.held_out_rows(100_000)
    # Cut beforehand, since cutting a row from a sparse matrix takes as long as predicting it.
    rows = iter([X[number : number + 1] for number in range(100)])
    figures["predict"], _ = trial.time(lambda: library.predict(fitted, X), budget=0.3)
    figures["predict one"], _ = trial.time(lambda: library.predict(fitted, next(rows)), budget=0.3)
    if isinstance(library, Fasttree | ScikitLearn):
        figures["pickled"] = Bytes(len(pickle.dumps(fitted, protocol=5)))
        if sys.platform == "linux":
            with_model = allocated_bytes()
            fitted = None
            figures["in memory"] = Bytes(max(1, with_model - allocated_bytes()))
    return figures


def threads(trial: Trial) -> Figures:
    def seconds(n_threads: int) -> float:
        return fit(replace(trial, library=replace(trial.library, n_threads=n_threads)))["seconds"]

    one, two = seconds(1), seconds(2)
    return {"1 thread": one, "2 threads": two, "speed-up": Lead(one / two)}


def memory(trial: Trial) -> Figures:
    """The rise of the peak resident size, as a share of X."""
    X, y = trial.training_rows()
    trial.warm_up_peer()
    if trial.library.is_fasttree:
        trial.library.warm_up(X[: len(X) // 10], y[: len(X) // 10])
    return {"rise": Share(watch_memory(lambda: trial.library.fit(X, y)).rise / X.nbytes)}


# ---- Accuracy


def _mean_error(library: Library, arrays: Arrays, n_splits: int | None = None) -> float:
    """Over several splits and seeds: by default five for a tree, and three for a forest."""
    errors = []
    for seed in range(n_splits or (3 if library.model.n_trees else 5)):
        X, y, X_test, y_test = arrays.split(seed)
        fitted = replace(library, seed=seed).fit(X, y)
        errors.append(prediction_error(library, fitted, X_test, y_test))
    return float(np.mean(errors))


def accuracy(trial: Trial) -> Figures:
    return {"error": _mean_error(trial.library, trial.arrays)}


def fit_and_accuracy(trial: Trial) -> Figures:
    """The time of one split, and the error over several: more for a small, noisy table."""
    is_small = trial.scale == 1 and trial.arrays.n_train < 50_000
    error = _mean_error(trial.library, trial.arrays, 20 if is_small else None)
    return fit(trial) | {"error": error}


def _without_and_with(plain: float, changed: float) -> Figures:
    return {"without": plain, "with": changed, "with over without": Ratio(changed / plain)}


def noise(trial: Trial) -> Figures:
    """`accuracy` on a frame, without and with a column of 1,000 levels that mean nothing."""
    library, arrays = trial.library, trial.arrays
    levels = np.random.default_rng(0).integers(1000, size=len(arrays.y)).astype(str)
    noisy = arrays._replace(X=arrays.X.assign(noise=levels).astype({"noise": "category"}))
    return _without_and_with(_mean_error(library, arrays), _mean_error(library, noisy))


EXTRAS = ("missing values", "weights", "constraints", "categories")


def extra(trial: Trial, name: str) -> Figures:
    """The time to fit without and with one of `EXTRAS`, or from an array and one of `FRAMES`."""
    X, y = trial.training_rows()
    random = np.random.default_rng(2)

    def seconds(X: Any, weights: np.ndarray | None = None, **settings: Any) -> Seconds:
        return trial.seconds(lambda: trial.library.make(**settings).fit(X, y, weights))

    if name == "missing values":
        changed = seconds(np.where(random.random(X.shape, np.float32) < 0.1, np.nan, X))
    elif name == "weights":
        changed = seconds(X, random.uniform(0.5, 2, len(X)))
    elif name == "constraints":  # On the features with which the target of `make_table` rises.
        rises = np.isin(np.arange(X.shape[1]), [*range(4, 10), 14])
        changed = seconds(X, monotonic_cst=rises.astype(int))
    elif name == "categories":  # The plain fit reads the same codes as numbers.
        for feature in range(7):
            X[:, feature] = quantile_codes(X[:, feature], 20)
        changed = seconds(X, categorical_features=list(range(7)))
    else:
        changed = seconds(FRAMES[name](X))
    return _without_and_with(seconds(X), changed)


# ---- Many fits


def depth_curve(trial: Trial) -> Figures:
    """Beside a grid search. Both find training and validation scores, and neither refits."""
    from sklearn.model_selection import GridSearchCV

    X, y = trial.training_rows()
    estimator = trial.library.make()
    depths = range(1, 21)
    n_folds = 3
    seconds, curve = trial.time(
        lambda: fasttree.depth_curve(estimator, X, y, cv=n_folds, depths=depths)
    )
    search = GridSearchCV(
        estimator, {"max_depth": depths}, cv=n_folds, refit=False, return_train_score=True
    )
    search_seconds, _ = best_time(lambda: search.fit(X, y))
    results = search.cv_results_
    bare_seconds = n_folds * (results["mean_fit_time"] + results["mean_score_time"]).sum()
    return {
        "depth_curve": seconds,
        "GridSearchCV": search_seconds,
        "lead": Lead(search_seconds / seconds),
        "lead over its fits and validation scores alone": Lead(bare_seconds / seconds),
        "scores differ by": f"{np.abs(curve.validation - results['mean_test_score']).max():.0e}",
    }


def _leak_loops(trial: Trial) -> dict[str, Callable[[Any], Any]]:
    """By kind of input, a function that fits the estimator that it is given, and predicts."""
    X, y = trial.training_rows()
    rows = np.arange(len(y))
    frame = pandas_frame(X[:, :6]).assign(
        town=[f"town {row % 30}" for row in rows], day=np.datetime64("2020-01-01") + rows
    )
    parquet, csv = trial.folder / "loop.parquet", trial.folder / "loop.csv"
    frame.assign(**{TARGET: y}).to_parquet(parquet)
    frame.assign(**{TARGET: y})[:300].to_csv(csv, index=False)

    def through_saved_files(estimator: Any) -> Any:
        bins, model = trial.folder / "loop.bins", trial.folder / "loop.fasttree"
        fasttree.bin_table(frame, 255, out=bins)
        estimator.fit(fasttree.BinnedTable.open(bins), y).save(model)
        return fasttree.load(model).predict(frame)

    return {
        "array": lambda estimator: (estimator.fit(X, y).predict(X), estimator.feature_importances_),
        "frame": lambda estimator: estimator.fit(frame, y).predict(frame),
        "Parquet": lambda estimator: estimator.fit(parquet, TARGET).predict(parquet),
        "CSV": lambda estimator: estimator.fit(csv, TARGET).predict(csv),
        "saved files": through_saved_files,
    }


def leaks(trial: Trial, source: str) -> Figures:
    """What the process holds at the end of a loop of fits, and after its first fifth.

    By then the kernels are loaded and the pools are full.
    """
    one_round = _leak_loops(trial)[source]
    n_rounds = max(2, int(1000 * trial.scale))

    def held_after(seeds: range) -> tuple[Bytes, int, int]:
        for seed in seeds:
            one_round(replace(trial.library, seed=seed).make(max_bins=255))
        return resident_bytes(), len(os.listdir("/proc/self/fd")), threading.active_count()

    n_early = n_rounds // 5 + 1
    early_bytes, early_files, early_threads = held_after(range(n_early))
    late_bytes, late_files, late_threads = held_after(range(n_early, n_rounds))
    return {
        "at the end": late_bytes,
        "after a fifth": early_bytes,
        "growth": Ratio(late_bytes / early_bytes),
        "more open files": late_files - early_files,
        "more threads": late_threads - early_threads,
    }
