"""What `fasttree fit` found: as text while it goes, or as one JSON object at the end."""

import json
import math
from typing import Any

import numpy as np

from fasttree.cli.evaluation import scores_text, seconds_text
from fasttree.cli.options import FitOptions
from fasttree.cli.printing import echo, print_rows
from fasttree.cli.rows import Overview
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


def describe_columns(
    run: FitOptions, files: Files, overview: Overview, schema: Schema
) -> list[dict[str, Any]]:
    column_types = {label: schema[feature] for feature, label in enumerate(schema.labels or ())}
    roles = dict.fromkeys(column_types, "feature") | {run.target: "target"}
    roles |= {run.weight: "weight", run.group: "group"}
    columns = []
    for name, file_column in files.columns.items():
        column = {"name": name, "role": roles.get(name), "kind": file_column.kind}
        details: dict[str, Any] = {"description": file_column.description}
        if isinstance(levels := column_types.get(name), Levels):
            details |= {"levels": list(levels.names), "n_rare_levels": levels.n_rare}
            if file_column.kind != levels.kind:
                details |= {"kind": levels.kind, "description": levels.kind}
        if name in roles:
            columns.append(column | details | {"n_missing": overview.n_missing[name]})
    return columns


def describe_model(spec: ModelSpec, model: Model, out_of_bag: dict[str, Any]) -> dict[str, Any]:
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
        details["classes"] = model.classes[0].tolist()
    ranking = np.argsort(-importances, kind="stable")
    if not model.schema.labels:  # A libsvm file may have millions of features.
        ranking = ranking[: np.count_nonzero(importances)]
    drivers = [
        {"name": model.schema.label(feature), "importance": float(importances[feature])}
        for feature in ranking.tolist()
    ]
    out_of_bag_scores = None
    if out_of_bag:
        metric = "accuracy" if model.classes else "r2"
        out_of_bag_scores = {metric: float(out_of_bag["oob_score_"])}
    return {"model": details, "drivers": drivers, "out_of_bag_scores": out_of_bag_scores}


def _column_text(column: dict[str, Any]) -> str:
    text = column["description"]
    if column["kind"] == "categories" and "levels" in column:
        n_levels = len(column["levels"]) + column["n_rare_levels"]
        text += f", with {counted(n_levels, 'level')}"
        if column["levels"]:
            text += f": {some_of(column['levels'], 4)}"
        if column["n_rare_levels"]:
            text += f" (the {column['n_rare_levels']:,} rarest count as one)"
    if column["n_missing"]:
        text += f" ({column['n_missing']:,} missing)"
    return text if column["role"] == "feature" else f"{column['role']}: {text}"


def print_data(report: dict[str, Any]) -> None:
    data = report["data"]
    task = report["task"]
    sizes = f"{counted(data['n_rows'], 'row')}, {counted(data['n_features'], 'feature')}"
    place = "" if data["place"] == "in memory" else f", {data['place']}"
    echo(f"{data['name']}: {sizes}{place}")
    if data["n_rows_without_target"]:
        echo(f"  Dropped {counted(data['n_rows_without_target'], 'row')} without a target.")
    texts = [(repr(column["name"]), _column_text(column)) for column in report["columns"]]
    lines = [(repr(name), f"left out: {reason}") for name, reason in report["left_out"].items()]
    lines += [line for line in texts if line[1] != "numbers"]
    n_described = sum(
        c["role"] == "feature" and _column_text(c) != "numbers" for c in report["columns"]
    )
    if n_plain := data["n_features"] - n_described:
        lines.append((counted(n_plain, "other column"), "numbers"))
    print_rows(lines)
    echo(", ".join(filter(None, [f"Task: {task}", report["task_reason"]])))


def _model_text(model: dict[str, Any]) -> str:
    if "depth" in model:
        return f"tree (depth {model['depth']}, leaves {model['n_leaves']:,})"
    return f"forest of {counted(model['n_trees'], 'tree')}"


def print_results(report: dict[str, Any]) -> None:
    model = report["model"]
    times = report["seconds"]
    n_held = report["data"]["n_held_out"]
    if n_held:
        weighted = ", weighted" if any(c["role"] == "weight" for c in report["columns"]) else ""
        echo(f"Scores on {n_held:,} shuffled, held-out rows{weighted}:")
        baseline = f"baseline ({report['baseline']})", scores_text(report["baseline_scores"])
        print_rows([(_model_text(model), scores_text(report["scores"])), baseline])
        if intervals := report.get("intervals"):
            low, high = intervals["quantiles"]
            echo(
                f"{100 * (high - low):.10g}% intervals (quantiles {low} to {high}): "
                f"coverage {intervals['coverage']:.1%}, mean width {intervals['mean_width']:.6g}"
            )
    else:
        echo(f"No row was held out, so the {_model_text(model)} has no held-out score.")
    if out_of_bag := report["out_of_bag_scores"]:
        is_unknown = any(map(math.isnan, out_of_bag.values()))
        text = "no score; the warning says why" if is_unknown else scores_text(out_of_bag)
        echo(f"Out of bag: {text}")
    if drivers := [entry for entry in report["drivers"][:_DRIVERS_SHOWN] if entry["importance"]]:
        echo("Main drivers, by their share of the fall in impurity:")
        shares = ((repr(entry["name"]), entry["importance"]) for entry in drivers)
        print_rows([(name, f"{x:6.1%}", "#" * round(x * _BAR_WIDTH)) for name, x in shares])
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
