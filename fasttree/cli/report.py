"""What `fasttree fit` found: as text while it goes, or as one JSON object at the end."""

import json
import math
from typing import Any

import click
import numpy as np

from fasttree.cli.errors import one_line
from fasttree.cli.options import FitOptions, Task
from fasttree.cli.printing import echo, print_rows, seconds_text
from fasttree.cli.rows import Overview
from fasttree.cli.score_text import advice, print_classes, print_scores
from fasttree.data.files import Files
from fasttree.data.files.file_column import some_of
from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.display.strings import counted
from fasttree.model.kinds import ModelSpec
from fasttree.model.model import Model
from fasttree.validation import choose_threads

_DRIVERS_SHOWN = 5
_BAR_WIDTH = 20
_OUT_OF_BAG = "out_of_bag_"  # It starts the keys of those scores.


def describe_columns(
    run: FitOptions, files: Files, overview: Overview, schema: Schema, row_numbers: list[str]
) -> list[dict[str, Any]]:
    column_types = {label: schema[feature] for feature, label in enumerate(schema.labels or ())}
    roles = {run.time: "time", **dict.fromkeys(column_types, "feature")}
    roles |= dict.fromkeys(run.targets, "target") | {run.weight: "weight", run.group: "group"}
    columns = []
    for name, file_column in files.columns.items():
        column = {"name": name, "role": roles.get(name), "kind": file_column.kind}
        details: dict[str, Any] = {"description": file_column.description}
        if isinstance(levels := column_types.get(name), Levels):
            details |= {"levels": list(levels.names), "n_rare_levels": levels.n_rare}
            if file_column.kind != levels.kind:
                details |= {"kind": levels.kind, "description": levels.kind}
        if name in roles:
            details["n_missing"] = overview.n_missing[name]
            details["looks_like_row_number"] = name in row_numbers
            columns.append(column | details)
    return columns


def describe_model(spec: ModelSpec, model: Model) -> dict[str, Any]:
    details = {
        "estimator": spec.kind.name,
        "settings": dict(spec.settings),
        "n_trees": model.n_trees,
        "n_leaves": len(model.trees.leaf_weights),
    }
    if not model.is_forest:
        details["depth"] = model.view().max_depth
    importances = model.feature_importances(choose_threads(spec.settings["n_jobs"]))
    if model.classes:
        classes = [labels.tolist() for labels in model.classes]
        details["classes"] = classes[0] if len(classes) == 1 else classes
    ranking = np.argsort(-importances, kind="stable")
    if not model.schema.labels:  # A libsvm file may have millions of features.
        ranking = ranking[: np.count_nonzero(importances)]
    drivers = [
        {"name": model.schema.label(feature), "importance": float(importances[feature])}
        for feature in ranking.tolist()
    ]
    return {"model": details, "drivers": drivers}


def _mean_scores(scores: list[dict[str, float] | None]) -> dict[str, float] | None:
    """The mean over the targets of each score that all of them have."""
    known = list(filter(None, scores))
    if not known:
        return None
    shared = [name for name in known[0] if all(name in each for each in known)]
    return {name: float(np.mean([each[name] for each in known])) for name in shared}


def describe_scores(
    run: FitOptions, task: Task, held_out: list[dict[str, Any]], out_of_bag: list[dict[str, Any]]
) -> dict[str, Any]:
    """The lists have an entry for each target."""
    outputs = [
        scored | {_OUT_OF_BAG + key: value for key, value in more.items()}
        for scored, more in zip(held_out, out_of_bag, strict=True)
    ]
    report: dict[str, Any] = {"baseline": "mean" if task is Task.REGRESSION else "majority class"}
    if len(outputs) == 1:
        return report | outputs[0]
    for key in outputs[0]:
        if key.removeprefix(_OUT_OF_BAG) in ("scores", "baseline_scores"):
            report[key] = _mean_scores([output[key] for output in outputs])
    named = zip(run.targets, outputs, strict=True)
    return report | {"outputs": [{"target": name} | output for name, output in named]}


def _column_text(column: dict[str, Any]) -> str:
    text = column["description"]
    if column["kind"] == "categories" and "levels" in column:
        n_levels = len(column["levels"]) + column["n_rare_levels"]
        count = "1 category" if n_levels == 1 else f"{n_levels:,} categories"
        text = count + text.removeprefix("categories")
        if column["levels"]:
            text += f": {some_of(column['levels'], 4)}"
        if column["n_rare_levels"]:
            text += f" (the {column['n_rare_levels']:,} rarest count as one)"
    if column["n_missing"]:
        text += f" ({column['n_missing']:,} missing)"
    if column["looks_like_row_number"]:
        text += " (looks like a row number)"
    return text if column["role"] == "feature" else f"{column['role']}: {text}"


def warn_of_row_numbers(names: list[str]) -> None:
    for name in names:
        click.echo(
            f"Warning: {name!r} looks like a row number, which can make the scores too good. "
            "Leave it out with --drop, or hold out by it with --time.",
            err=True,
        )


def print_data(report: dict[str, Any]) -> None:
    """The few lines that come before the fit."""
    data = report["data"]
    task = report["task"]
    sizes = f"{counted(data['n_rows'], 'row')}, {counted(data['n_features'], 'feature')}"
    place = "" if data["place"] == "in memory" else f", {data['place']}"
    echo(f"{data['name']}: {sizes}{place}")
    if data["n_rows_without_target"]:
        echo(f"  Dropped {counted(data['n_rows_without_target'], 'row')} without a target.")
    echo(", ".join(filter(None, [f"Task: {task}", report["task_reason"]])))


def _print_columns(report: dict[str, Any]) -> None:
    echo("Columns:")
    texts = [(repr(column["name"]), _column_text(column)) for column in report["columns"]]
    lines = [(repr(name), f"left out: {reason}") for name, reason in report["left_out"].items()]
    lines += [line for line in texts if line[1] != "numbers"]
    n_described = sum(
        c["role"] == "feature" and _column_text(c) != "numbers" for c in report["columns"]
    )
    if n_plain := report["data"]["n_features"] - n_described:
        lines.append((counted(n_plain, "other column"), "numbers"))
    print_rows(lines)


def _model_text(model: dict[str, Any]) -> str:
    if "depth" in model:
        return f"tree (depth {model['depth']}, leaves {model['n_leaves']:,})"
    return f"forest of {counted(model['n_trees'], 'tree')}"


def _held_out_text(split: dict[str, Any]) -> str:
    time, group, first_time = split["time"], split["group"], one_line(split["first_time"])
    if time and group:
        return f"the groups of {group!r} whose {time!r} begins at {first_time} or later"
    if time:
        return f"the latest by {time!r}, from {first_time}"
    text = f"whole groups of {group!r}, drawn at random" if group else "drawn at random"
    return f"{text} from each class" if split["stratified"] else text


def _print_evaluation(report: dict[str, Any], scored: dict[str, Any], in_full: bool) -> None:
    """`scored` has the keys of the held-out or the out-of-bag scores."""
    print_scores(scored, _model_text(report["model"]), report["baseline"])
    if not in_full:
        return
    for note in advice(scored, report["model"]["settings"]):
        echo(f"  {note}")
    if "class_scores" in scored:
        print_classes(scored)


def _print_scores(report: dict[str, Any], output: dict[str, Any]) -> None:
    """`output` has the keys of one target's scores."""
    of_target = f" of {output['target']!r}" if "target" in output else ""
    n_held = report["data"]["n_held_out"]
    weighted = ", weighted" if any(c["role"] == "weight" for c in report["columns"]) else ""
    if n_held:
        rows = counted(n_held, "held-out row")
        echo(f"Scores{of_target} on {rows} ({_held_out_text(report['held_out'])}){weighted}:")
        _print_evaluation(report, output, in_full=True)
    if intervals := output.get("intervals"):
        low, high = intervals["quantiles"]
        echo(
            f"{100 * (high - low):.10g}% intervals (quantiles {low} to {high}): "
            f"coverage {intervals['coverage']:.1%}, mean width {intervals['mean_width']:.6g}"
        )
    out_of_bag = {
        key.removeprefix(_OUT_OF_BAG): output[key] for key in output if key.startswith(_OUT_OF_BAG)
    }
    if "n_rows" in out_of_bag:
        rows = counted(out_of_bag["n_rows"], "training row")
        echo(f"Out-of-bag scores{of_target} on {rows}{weighted}:")
        _print_evaluation(report, out_of_bag, in_full=not n_held)
    elif out_of_bag["scores"]:
        echo("Out of bag: no score; the warning says why")


def print_results(report: dict[str, Any]) -> None:
    times = report["seconds"]
    n_held = report["data"]["n_held_out"]
    if not n_held:
        echo(f"No row was held out, so the {_model_text(report['model'])} has no held-out score.")
    for output in report.get("outputs", [report]):
        _print_scores(report, output)
    if drivers := [entry for entry in report["drivers"][:_DRIVERS_SHOWN] if entry["importance"]]:
        echo("Main drivers, by their share of the fall in impurity:")
        shares = ((repr(entry["name"]), entry["importance"]) for entry in drivers)
        print_rows([(name, f"{x:6.1%}", "#" * round(x * _BAR_WIDTH)) for name, x in shares])
    _print_columns(report)
    n_fitted = counted(report["data"]["n_rows"] - n_held, "row")
    parts = [f"Fitted {n_fitted} in {seconds_text(times['fit'])}"]
    parts.append(f"after {seconds_text(times['read'])} to read them")
    if times["kernels"]:
        wait = "compile the kernels, once" if report["compiled"] else "load the kernels"
        parts.append(f"plus {seconds_text(times['kernels'])} to {wait}")
    echo(", ".join(parts))
    if report["output"] is None:
        echo("Not saved: give -o MODEL to keep it.")
    elif n_held:
        echo(
            f"Saved to {report['output']}. It has not seen the held-out rows; --test-size 0 "
            "fits on all."
        )
    else:
        echo(f"Saved to {report['output']}. It was fitted on all {n_fitted}.")


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity, and its keys are text."""
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_strict, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(report: dict[str, Any]) -> None:
    echo(json.dumps(_strict(report), indent=2, default=str))
