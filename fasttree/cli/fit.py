"""`fasttree fit`: from files to a scored and saved model."""

import contextlib
import os
import time
from typing import Any

import click
import numpy as np

from fasttree.cli import report as reporting
from fasttree.cli.checkpoints import Checkpoint, grow_in_steps
from fasttree.cli.errors import one_line
from fasttree.cli.evaluation import best_guess, hold_out, scores
from fasttree.cli.options import KINDS, Run, Task
from fasttree.cli.outputs import check_output
from fasttree.cli.printing import status
from fasttree.cli.rows import Overview, Rows
from fasttree.cli.stopwatch import Stopwatch
from fasttree.cli.target import Target, name_class_weights, read_target, read_weights
from fasttree.data.files import Files, Reading, open_files
from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.estimators import plain
from fasttree.model.packing import count_trees
from fasttree.training.params import CLASS_CRITERIA, REGRESSION_CRITERIA

_OPTION_NAMES = {"n_estimators": "trees"}


def _estimator(kind: str, task: Task) -> Any:
    ending = "Classifier" if task is Task.CLASSIFICATION else "Regressor"
    return getattr(plain, KINDS[kind] + ending)


def _check_options(run: Run, kind: str, settings: dict[str, Any]) -> None:
    """What can be refused before any file is read."""
    known = _estimator(kind, Task.CLASSIFICATION)()._parameters()
    for name in sorted(settings.keys() - known.keys()):
        option = _OPTION_NAMES.get(name, name).replace("_", "-")
        raise click.UsageError(f"--{option} does not apply to --model {kind}.")
    if run.resume and not (run.output and "n_estimators" in known):
        raise click.UsageError("--resume completes a forest, and needs its -o MODEL.")
    if str(run.output) == "-":
        raise click.UsageError("A model is binary: name a file with -o.")
    if run.weight == run.target:
        raise click.UsageError("The target cannot also be the weights.")
    if run.scheduler and run.stream is not None:
        raise click.UsageError("--stream and --no-stream do not apply with --scheduler.")


def _asked_task(run: Run, settings: dict[str, Any]) -> Task | None:
    if run.task or settings.get("criterion") in REGRESSION_CRITERIA:
        return run.task or Task.REGRESSION
    is_for_classes = settings.get("criterion") in CLASS_CRITERIA or "class_weight" in settings
    return Task.CLASSIFICATION if is_for_classes else None


def _choose_features(
    run: Run, files: Files, overview: Overview
) -> tuple[list[str], dict[str, str]]:
    """Their names, and the reason for each column that is left out unasked."""
    if not len(overview.aside):
        raise ValueError(f"No row of {run.data[0]} has a value for {run.target!r}.")
    names = [name for name in files.names if name not in (run.target, run.weight)]
    empty = {name: "empty" for name in names if overview.n_missing[name] == len(overview.aside)}
    if len(empty) == len(names):
        raise ValueError(f"{run.data[0]} has no column to predict {run.target!r} from.")
    return [name for name in names if name not in empty], files.left_out | empty


def _make_model(
    run: Run, kind: str, settings: dict[str, Any], target: Target, files: Files, names: list[str]
) -> Any:
    if "class_weight" in settings and target.task is Task.REGRESSION:
        raise ValueError("--class-weight does not apply to regression. Use --weight COLUMN.")
    model = _estimator(kind, target.task)(**settings)
    if isinstance(settings.get("class_weight"), dict):
        model.class_weight = name_class_weights(model.class_weight, target.values)
    if run.categorical:
        unordered = [name for name in names if files.columns[name].kind == "categories"]
        model.categorical_features = sorted({*unordered, *run.categorical})
    return model


def _describe_columns(
    run: Run, files: Files, overview: Overview, schema: Schema
) -> list[dict[str, Any]]:
    column_types = {schema.label(feature): schema[feature] for feature in range(schema.n_features)}
    roles = dict.fromkeys(column_types, "feature") | {run.target: "target", run.weight: "weight"}
    columns = []
    for name, own in files.columns.items():
        column = {"name": name, "role": roles.get(name), "kind": own.kind}
        facts: dict[str, Any] = {"description": own.description}
        if isinstance(levels := column_types.get(name), Levels):
            facts |= {"levels": list(levels.names), "n_rare_levels": levels.n_rare}
            if own.kind != levels.kind:
                facts |= {"kind": levels.kind, "description": levels.kind}
        if name in roles:
            columns.append(column | facts | {"n_missing": overview.n_missing[name]})
    return columns


def _grow(run: Run, model: Any, training: Any, rows: Rows) -> tuple[Any, int]:
    """The fitted model, and how many of its trees came from a checkpoint."""
    n_at_once = rows.count_trees_at_once(model) if hasattr(model, "n_estimators") else None
    if n_at_once is None:
        with status("Growing"):
            return model.fit(*rows.beside(*training)), 0
    checkpoint = None
    finished = None
    if run.output and not run.output.is_char_device():  # Nothing belongs beside /dev/null.
        checkpoint = Checkpoint(run.output, run.checkpoint_every, model, training)
        if run.resume and checkpoint.path.exists():
            finished = checkpoint.open()
            click.echo(
                f"Resuming after {len(finished):,} of {model.n_estimators:,} trees", err=True
            )
        elif run.resume:
            click.echo(f"There is no {checkpoint.path}, so the fit starts afresh.", err=True)
    n_resumed = 0 if finished is None else len(finished)
    with status("Growing trees", model.n_estimators) as on_trees:
        arguments = rows.beside(*training)
        return grow_in_steps(model, arguments, n_at_once, checkpoint, on_trees, finished), n_resumed


def _describe_model(model: Any, task: Task) -> dict[str, Any]:
    trees = model._fitted_model().trees
    facts = {
        "estimator": type(model).__name__,
        "settings": model._parameters(),
        "n_trees": count_trees(trees),
        "n_leaves": len(trees.leaf_weights),
    }
    if hasattr(model, "get_depth"):
        facts["depth"] = model.get_depth()
    if task is Task.CLASSIFICATION:
        facts["classes"] = model.classes_.tolist()
    shares = model.feature_importances_
    order = np.argsort(-shares, kind="stable")
    metric = "accuracy" if "classes" in facts else "r2"
    drivers = [{"name": model.feature_names_in_[f], "importance": float(shares[f])} for f in order]
    out_of_bag = {metric: float(model.oob_score_)} if hasattr(model, "oob_score_") else None
    return {"model": facts, "drivers": drivers, "out_of_bag_scores": out_of_bag}


def _save(run: Run, reading: Reading, model: Any, data: dict[str, Any]) -> None:
    assert run.output
    spellings = {n: getattr(reading, n) for n in ("decimal", "date_format", "parse_strings")}
    model.source_ = {
        "target": run.target,
        "n_rows": data["n_rows"],
        "n_held_out": data["n_held_out"],
        "reading": {"missing": list(reading.missing), "text": list(reading.text), **spellings},
    }
    model.save(run.output)
    if hasattr(model, "n_estimators"):
        Checkpoint.beside(run.output).unlink(missing_ok=True)


def _open_rows(run: Run, files: Files) -> contextlib.AbstractContextManager[Rows]:
    if not run.scheduler:
        return contextlib.nullcontext(Rows(files, run.stream))
    from fasttree.cli.cluster_rows import rows_on_cluster

    return rows_on_cluster(files, run.scheduler)


def run_fit(run: Run, reading: Reading, options: dict[str, Any]) -> None:
    """`options` are the estimator's settings. Those that were not given keep its default."""
    settings = {name: value for name, value in options.items() if value not in (None, {})}
    kind = run.kind or ("forest" if "n_estimators" in settings else "tree")
    _check_options(run, kind, settings)
    started = time.perf_counter()
    aside = [run.target, *filter(None, [run.weight])]
    with status("Opening"):
        known = [*aside[1:], *run.categorical]
        n_threads = options["n_jobs"]
        files = open_files(run.data, reading, target=run.target, known=known, n_threads=n_threads)
    if run.output:
        check_output(run.output, files.paths)
        if (former := Checkpoint.beside(run.output)).exists() and not run.resume:
            click.echo(f"Warning: starting afresh; --resume would go on from {former}", err=True)

    with _open_rows(run, files) as rows:
        with status("Reading rows") as on_rows:
            overview = rows.read(aside, on_rows)
        names, left_out = _choose_features(run, files, overview)
        cells = overview.aside[run.target]
        n_rows = len(overview.aside)
        y, task, reason = target = read_target(
            cells, files.columns[run.target], _asked_task(run, settings)
        )
        weights = None
        if run.weight:
            weights = read_weights(overview.aside[run.weight], files.columns[run.weight])
        model = _make_model(run, kind, settings, target, files, names)
        held = hold_out(n_rows, run.test_size, model.random_state)
        learned, tested = (
            (y[own], None if weights is None else weights[own]) for own in (~held, held)
        )
        if weights is not None and held.any() and not weights[held].any():
            raise ValueError("Every held-out row has the weight 0. Change --test-size or --seed.")
        read_seconds = time.perf_counter() - started
        watch = Stopwatch()

        with status("Binning"), watch.running():
            table = rows.bin(rows.choose(names, ~held), model)
        data = {
            "name": one_line(", ".join(os.path.basename(own) or own for own in run.data[:3]))
            + ", ..." * (len(run.data) > 3),
            "place": rows.place,
            "n_rows": n_rows,
            "n_rows_without_target": overview.n_skipped,
            "n_held_out": int(held.sum()),
        }
        report: dict[str, Any] = {
            "data": data,
            "columns": _describe_columns(run, files, overview, table.schema),
            "left_out": left_out,
            "task": task,
            "task_reason": reason,
        }
        if not run.as_json:
            reporting.print_data(report)
        del overview, cells, target, y, weights  # Growth needs the room.
        with watch.running():
            model, report["n_resumed_trees"] = _grow(run, model, (table, *learned), rows)

        with status("Scoring"):
            report |= _describe_model(model, task)
            report["baseline"], guess = best_guess(task, *learned)
            report["scores"] = report["baseline_scores"] = None
            if held.any():
                predicted = rows.predict(rows.choose(names, held), model)
                report["scores"] = scores(task, tested[0], predicted, tested[1])
                report["baseline_scores"] = scores(task, tested[0], guess, tested[1])

    if run.output:
        _save(run, reading, model, data)
    report["output"], report["compiled"] = run.output, watch.compiled
    report["seconds"] = {
        "read": read_seconds,
        "fit": watch.seconds,
        "kernels": watch.kernel_seconds,
        "total": time.perf_counter() - started,
    }
    (reporting.print_json if run.as_json else reporting.print_results)(report)
