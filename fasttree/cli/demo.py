"""`fasttree demo`: fasttree beside scikit-learn, on tables that need no download."""

from typing import Any

import click
from sklearn import ensemble, tree
from sklearn.datasets import load_digits

import fasttree
from fasttree.cli.evaluation import (
    Split,
    baseline_line,
    held_out_score,
    hold_out,
    seconds_text,
    timed_fit,
)
from fasttree.cli.options import Task
from fasttree.cli.printing import counted, print_rows
from fasttree.datasets import make_table
from fasttree.threads import count_threads

_TASK = Task.CLASSIFICATION
_MOST_ROWS_FOR_SKLEARN = 100_000
_DEPTH = 10


def run_demo(n_rows: int) -> None:
    click.echo(
        f"Each library may use {counted(count_threads(None), 'thread')}. Scores are on held-out "
        "rows. Times include binning, but not compiling."
    )
    X, y = load_digits(return_X_y=True)
    _compare(
        "Handwritten digits (bundled with scikit-learn), a forest of 100 trees",
        hold_out(X, y, share=0.2, seed=0),
        fasttree.RandomForestClassifier(random_state=0),
        ensemble.RandomForestClassifier(random_state=0, n_jobs=-1),
    )
    title = f"Generated table, one tree of depth {_DEPTH}"
    _compare(
        title,
        _generated(min(n_rows, _MOST_ROWS_FOR_SKLEARN)),
        fasttree.DecisionTreeClassifier(max_depth=_DEPTH, random_state=0),
        tree.DecisionTreeClassifier(max_depth=_DEPTH, random_state=0),
    )
    if n_rows > _MOST_ROWS_FOR_SKLEARN:
        ours = fasttree.DecisionTreeClassifier(max_depth=_DEPTH, random_state=0)
        _compare(title, _generated(n_rows), ours)
    click.echo("\nOn your own file: fasttree fit DATA --target COLUMN")


def _generated(n_rows: int) -> Split:
    return Split(*make_table(n_rows, _TASK), *make_table(n_rows // 4, _TASK, seed=1))


def _compare(title: str, split: Split, ours: Any, theirs: Any = None) -> None:
    n_rows, n_features = split.X_train.shape
    click.echo(f"\n{title}: {n_rows:,} rows, {n_features} features")
    timed_fit(ours, split)  # It compiles or loads whatever the timed fit needs.
    seconds = timed_fit(ours, split).fit_seconds
    rows: list[tuple[str, ...]] = [
        ("fasttree", held_out_score(ours, split, _TASK), seconds_text(seconds))
    ]
    if theirs is not None:
        their_seconds = timed_fit(theirs, split).fit_seconds
        score, ratio = held_out_score(theirs, split, _TASK), their_seconds / seconds
        rows.append(("scikit-learn", score, seconds_text(their_seconds), f"{ratio:.1f}x as long"))
    print_rows([*rows, baseline_line(split, _TASK)])
