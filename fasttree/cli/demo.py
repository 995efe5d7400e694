"""`fasttree demo`: fasttree beside scikit-learn, on tables that need no download."""

from functools import partial
from operator import call
from typing import Any, NamedTuple

import click
import numpy as np
from sklearn import ensemble, tree
from sklearn.datasets import load_digits

import fasttree
from fasttree.cli.holdout import hold_out
from fasttree.cli.options import Task
from fasttree.cli.printing import print_rows, seconds_text, status
from fasttree.cli.stopwatch import Stopwatch
from fasttree.datasets import make_table
from fasttree.display.strings import counted
from fasttree.threads import count_threads, run_jobs

_TASK = Task.CLASSIFICATION
_MAX_ROWS_FOR_SKLEARN = 30_000  # It takes about a second on so many.
_DEPTH = 10


class _Dataset(NamedTuple):
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def run_demo(n_rows: int) -> None:
    click.echo(
        f"Each library may use {counted(count_threads(None), 'thread')}. Scores are on held-out "
        "rows. Times include binning, but not compiling."
    )
    pixels, digits = load_digits(return_X_y=True)
    X, y = pixels.astype(np.float32), digits % 2  # Like the next table, so one compile serves both.
    held = hold_out(len(y), share=0.2, seed=0)
    forest = fasttree.RandomForestClassifier(random_state=0)
    sizes = sorted({min(n_rows, _MAX_ROWS_FOR_SKLEARN), n_rows})
    # The tables are made while the first kernels compile, and before anything is timed.
    jobs: list[Any] = [partial(forest.fit, X[~held], y[~held])]
    jobs += [partial(_generated, n) for n in sizes]
    with status("Preparing"):
        _, small, *large = run_jobs(call, jobs, count_threads(None))
    _compare(
        "Handwritten digits (bundled with scikit-learn), odd or even, a forest of 100 trees",
        _Dataset(X[~held], y[~held], X[held], y[held]),
        forest,
        ensemble.RandomForestClassifier(random_state=0, n_jobs=-1),
    )
    title = f"Generated table, one tree of depth {_DEPTH}"
    _compare(
        title,
        small,
        fasttree.DecisionTreeClassifier(max_depth=_DEPTH, random_state=0),
        tree.DecisionTreeClassifier(max_depth=_DEPTH, random_state=0),
    )
    for data in large:
        _compare(title, data, fasttree.DecisionTreeClassifier(max_depth=_DEPTH, random_state=0))
    click.echo("\nOn your own file: fasttree fit DATA --target COLUMN")


def _generated(n_rows: int) -> _Dataset:
    return _Dataset(*make_table(n_rows, _TASK), *make_table(n_rows // 4, _TASK, seed=1))


def _timed_fit(model: Any, data: _Dataset) -> float:
    with status("Fitting"), Stopwatch().running() as watch:
        model.fit(data.X_train, data.y_train)
    return watch.seconds


def _compare(title: str, data: _Dataset, ours: Any, theirs: Any = None) -> None:
    def score(predicted: Any) -> str:
        return f"accuracy {np.mean(data.y_test == predicted):.2%}"

    n_rows, n_features = data.X_train.shape
    click.echo(f"\n{title}: {n_rows:,} rows, {n_features} features")
    _timed_fit(ours, data)  # It compiles or loads whatever the timed fit needs.
    seconds = _timed_fit(ours, data)
    rows = [["fasttree", score(ours.predict(data.X_test)), seconds_text(seconds)]]
    if theirs is not None:
        their_seconds = _timed_fit(theirs, data)
        times = [seconds_text(their_seconds), f"{their_seconds / seconds:.1f}x as long"]
        rows.append(["scikit-learn", score(theirs.predict(data.X_test)), *times])
    classes, counts = np.unique(data.y_train, return_counts=True)
    print_rows([*rows, ["baseline (majority class)", score(classes[counts.argmax()])]])
