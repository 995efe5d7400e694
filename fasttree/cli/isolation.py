"""`fasttree fit --model isolation-forest`: from files without a target to a saved model."""

from dataclasses import fields
from typing import Any

import click
import numpy as np

from fasttree.cli.fit import reading_record
from fasttree.cli.options import ISOLATION, FitOptions
from fasttree.cli.outputs import check_output
from fasttree.cli.printing import echo, print_rows, status
from fasttree.cli.report import print_json
from fasttree.cli.sparse_rows import refuse_table_options
from fasttree.data.files import Files, Reading, open_files
from fasttree.data.files.libsvm import SparseRows, open_if_libsvm
from fasttree.data.files.paths import find_files
from fasttree.display.strings import counted
from fasttree.model.isolation import scores_of
from fasttree.model.kinds import ISOLATION_FOREST, ModelSpec
from fasttree.prediction import Predictor
from fasttree.storage.model_file import SavedModel, write_model
from fasttree.training.isolation import fit_isolation_forest

_RUN_OPTIONS = {"data", "output", "family", "weight", "categorical", "as_json"}
_PERCENTILES = (0, 1, 5, 50)


def _check_options(run: FitOptions, options: dict[str, Any]) -> None:
    others = {field.name for field in fields(run)} - _RUN_OPTIONS
    others |= options.keys() - ISOLATION_FOREST.defaults.keys()
    context = click.get_current_context()
    for parameter in context.command.params:
        source = context.get_parameter_source(str(parameter.name))
        if parameter.name in others and source is click.core.ParameterSource.COMMANDLINE:
            advice = " Leave a column out with --drop." if parameter.name == "targets" else ""
            message = f"{parameter.opts[0]} does not apply to --model {ISOLATION}.{advice}"
            raise click.UsageError(message)
    if str(run.output) == "-":
        raise click.UsageError("A model is binary: name a file with -o.")


def _open(run: FitOptions, reading: Reading, n_jobs: int | None) -> Files | SparseRows:
    inputs = find_files(run.data)
    if run.output:
        check_output(run.output, [file.path for file in inputs])
    rows = open_if_libsvm(inputs)
    if isinstance(rows, SparseRows):
        refuse_table_options(reading, weight=run.weight, categorical=run.categorical)
        return rows
    named = [*filter(None, [run.weight]), *run.categorical]
    return open_files(inputs, reading, known=named, n_threads=n_jobs)


def _print_report(report: dict[str, Any]) -> None:
    data = report["data"]
    model = report["model"]
    echo(f"{counted(data['n_rows'], 'row')}, {counted(data['n_features'], 'feature')}")
    lines = [(repr(name), f"left out: {reason}") for name, reason in report["left_out"].items()]
    lines += [(repr(name), text) for name, text in report["columns"].items() if text != "numbers"]
    if lines:
        print_rows(lines)
    trees = counted(model["n_trees"], "tree")
    echo(f"Isolation forest of {trees}, each on {counted(model['max_samples'], 'row')}")
    anomalies = f"{report['n_anomalies']:,} ({report['n_anomalies'] / data['n_rows']:.1%})"
    echo(f"Anomalies, which score below {model['offset']:.3f}: {anomalies}")
    scores = report["score_percentiles"]
    echo("Scores by percentile: " + ", ".join(f"{p}%: {scores[p]:.3f}" for p in scores))
    output = report["output"]
    echo(f"Saved to {output}." if output else "Not saved: give -o MODEL to keep it.")


def run_isolation_fit(run: FitOptions, reading: Reading, options: dict[str, Any]) -> None:
    """`options` are the model's settings. Those that were not given keep its default."""
    _check_options(run, options)
    settings = dict(ISOLATION_FOREST.defaults)
    settings |= {name: options[name] for name in settings if options.get(name) is not None}
    with status("Opening"):
        rows = _open(run, reading, settings["n_jobs"])
    files = rows if isinstance(rows, Files) else None
    features = {name: files.columns[name] for name in files.names} if files else {}
    features.pop(run.weight or "", None)
    if run.categorical:
        unordered = [name for name, column in features.items() if column.kind == "categories"]
        settings["categorical_features"] = sorted({*unordered, *run.categorical})
    spec = ModelSpec(ISOLATION_FOREST, settings, ISOLATION_FOREST.name)
    with status("Growing trees"):
        model, attributes = fit_isolation_forest(spec, rows, run.weight)
    with status("Scoring"):
        predictor = Predictor(model, spec.name, settings["n_jobs"], settings["backend"], {})
        scores = scores_of(predictor.query(rows).values(), attributes["max_samples_"])
    if run.output:
        source = {"n_rows": len(scores), "reading": reading_record(files) if files else {}}
        saved = SavedModel(spec.kind, settings, model, {**attributes, "source_": source})
        write_model(run.output, saved)
    percentiles = np.percentile(scores, _PERCENTILES).tolist()
    report = {
        "data": {"n_rows": len(scores), "n_features": model.schema.n_features},
        "columns": {
            name: "categories" if name in run.categorical else column.description
            for name, column in features.items()
        },
        "left_out": files.left_out if files else {},
        "model": {
            "estimator": spec.name,
            "settings": settings,
            "n_trees": model.n_trees,
            "max_samples": attributes["max_samples_"],
            "offset": attributes["offset_"],
        },
        "n_anomalies": int(np.count_nonzero(scores < attributes["offset_"])),
        "score_percentiles": dict(zip(_PERCENTILES, percentiles, strict=True)),
        "output": run.output,
    }
    (print_json if run.as_json else _print_report)(report)
