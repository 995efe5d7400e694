"""`fasttree fit`: a held-out score for a tree or forest on a file."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import fasttree
from fasttree.cli.columns import Column, Dataset
from fasttree.cli.evaluation import baseline_line, held_out_score, hold_out, seconds_text, timed_fit
from fasttree.cli.options import Task
from fasttree.cli.printing import counted, print_rows, some_of
from fasttree.data.inputs import PlainFrame
from fasttree.data.levels import LevelColumn
from fasttree.estimators.settings import REGRESSION_CRITERIA

_FEW_CLASSES = 20
_CONVERSIONS = {"dates": "dates, as days since 1970", "times": "times, as seconds"}


def describe(path: Path, dataset: Dataset) -> None:
    """Say what was read, and what became of each column that is not plain numbers."""
    rows = counted(len(dataset.target.values), "row")
    click.echo(f"{path.name}: {rows}, {counted(len(dataset.features), 'feature')}")
    if dataset.n_dropped_rows:
        click.echo(f"  Dropped {counted(dataset.n_dropped_rows, 'row')} without a target.")
    lines = [(repr(name), f"left out: {reason}") for name, reason in dataset.left_out]
    n_plain = 0
    for column in [*dataset.features, dataset.target]:
        note = _CONVERSIONS.get(column.kind, column.kind)
        if column.levels:
            note = (
                f"categories, with {counted(len(column.levels), 'level')}: {some_of(column.levels)}"
            )
        if n_missing := np.isnan(column.values).sum():
            note += f" ({n_missing:,} missing)"
        if note == "numbers":
            n_plain += 1
        else:
            lines.append((repr(column.name), note))
    if n_plain:
        lines.append((counted(n_plain, "other column" if lines else "column"), "numbers"))
    print_rows(lines)


def choose_task(target: Column, asked: Task | None, criterion: str | None) -> Task:
    """Check the task that was asked for, or infer one, and say which it is."""
    if np.isinf(target.values).any():
        raise ValueError(f"The target {target.name!r} holds an infinite value.")
    if asked is None and criterion in REGRESSION_CRITERIA:
        asked = Task.REGRESSION
    if target.levels and asked is Task.REGRESSION:
        raise ValueError(
            f"Regression needs numbers, but {target.name!r} holds text: {some_of(target.levels)}."
        )
    distinct = np.unique(target.values)
    if len(distinct) == 1:
        raise ValueError(f"The target {target.name!r} has the same value in every row.")
    if (
        asked is None
        and target.levels
        and len(distinct) > max(_FEW_CLASSES, len(target.values) / 2)
    ):
        raise ValueError(
            f"The target {target.name!r} holds {len(distinct):,} different texts, such as "
            f"{some_of(target.levels)}. Make them numbers, or give --task classification."
        )
    few_labels = len(distinct) <= _FEW_CLASSES and not (distinct % 1).any()
    task = Task.CLASSIFICATION if target.levels or few_labels else Task.REGRESSION
    if asked:
        click.echo(f"Task: {asked}")
    elif target.levels:
        click.echo(f"Task: {task}, since {target.name!r} is text with {len(distinct):,} classes")
    else:
        (other,) = set(Task) - {task}
        values = counted(len(distinct), "whole number" if few_labels else "distinct value")
        click.echo(f"Task: {task}, since {target.name!r} has {values} (or give --task {other})")
    return asked or task


def make_model(task: Task, n_trees: int | None, settings: dict[str, Any]) -> Any:
    """Settings that are None keep the estimator's default."""
    chosen = {name: value for name, value in settings.items() if value is not None}
    classes = task is Task.CLASSIFICATION
    if n_trees is None:
        tree = fasttree.DecisionTreeClassifier if classes else fasttree.DecisionTreeRegressor
        return tree(**chosen)
    forest = fasttree.RandomForestClassifier if classes else fasttree.RandomForestRegressor
    return forest(n_trees, **chosen)


def _as_feature(column: Column) -> np.ndarray | LevelColumn:
    if not column.levels:
        return column.values
    return LevelColumn(np.nan_to_num(column.values, nan=-1).astype(np.int32), list(column.levels))


def fit_and_report(dataset: Dataset, task: Task, model: Any, test_share: float) -> None:
    X = PlainFrame({column.name: _as_feature(column) for column in dataset.features})
    y = dataset.target.values
    if task is Task.CLASSIFICATION:
        y = np.unique(y, return_inverse=True)[1]
    split = hold_out(X, y, test_share, model.random_state)
    timing = timed_fit(model, split)

    if hasattr(model, "n_estimators"):
        name = f"forest of {counted(model.n_estimators, 'tree')}"
    else:
        name = f"tree (depth {model.get_depth()}, leaves {model.get_n_leaves():,})"
    click.echo(f"Scores on {len(split.y_test):,} shuffled, held-out rows:")
    print_rows([(name, held_out_score(model, split, task)), baseline_line(split, task)])
    wait = "to compile the kernels, once" if timing.compiled else "to load the kernels"
    click.echo(
        f"Fitted {counted(len(split.y_train), 'row')} in {seconds_text(timing.fit_seconds)}"
        + (
            f", plus {seconds_text(timing.compile_seconds)} {wait}"
            if timing.compile_seconds
            else ""
        )
    )
