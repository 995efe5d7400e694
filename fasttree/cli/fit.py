"""`fasttree fit`: from files to a scored and saved model."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import click
import numpy as np

from fasttree import distributed
from fasttree.binning.binned_table import BinnedTable
from fasttree.cli import metrics
from fasttree.cli import report as reporting
from fasttree.cli.checkpoints import Checkpoint, grow_in_steps
from fasttree.cli.cluster_rows import ClusterRowSource
from fasttree.cli.errors import one_line
from fasttree.cli.evaluation import score_held_out, score_out_of_bag
from fasttree.cli.holdout import class_strata, hold_out, hold_out_groups, hold_out_latest
from fasttree.cli.options import FAMILIES, FitOptions, Task
from fasttree.cli.outputs import check_output
from fasttree.cli.printing import status
from fasttree.cli.row_numbers import find_row_numbers
from fasttree.cli.rows import ChosenRows, RowSource
from fasttree.cli.sparse_rows import SparseRowSource
from fasttree.cli.stopwatch import Stopwatch
from fasttree.cli.target import (
    Outcomes,
    Target,
    cell_text,
    name_classes,
    read_group_numbers,
    read_targets,
    read_times,
    read_weights,
)
from fasttree.criteria import CRITERIA
from fasttree.data.files import Files, Reading, open_files
from fasttree.data.files.libsvm import SparseRows, open_if_libsvm
from fasttree.data.files.paths import Found, find_files
from fasttree.model.kinds import MODEL_KINDS, ModelKind, ModelSpec
from fasttree.model.model import Model
from fasttree.storage.model_file import SavedModel, write_model
from fasttree.training.forest import ForestTrainer
from fasttree.training.labels import encode_labels
from fasttree.training.targets import read_labels
from fasttree.training.tree import fit_tree
from fasttree.training.vectors import RowBlocks
from fasttree.training.weights import apply_class_weight, find_counted

_OPTION_NAMES = {"n_estimators": "trees", "default_quantiles": "quantiles"}
_CLASS_OPTIONS = {"class_weight": "--class-weight", "class_samples": "--class-samples"}


class _Fitted(NamedTuple):
    model: Model
    out_of_bag: dict[str, Any]
    n_resumed_trees: int = 0


def _model_kind(family: str, task: Task) -> ModelKind:
    ending = "Classifier" if task is Task.CLASSIFICATION else "Regressor"
    return MODEL_KINDS[FAMILIES[family] + ending]


def _check_options(run: FitOptions, family: str, settings: dict[str, Any]) -> None:
    """Refuse what can be refused before any file is read."""
    is_quantile = family == "quantile-forest"
    if is_quantile and (run.scheduler or run.task is Task.CLASSIFICATION):
        raise click.UsageError("A quantile forest predicts numbers, and fits without --scheduler.")
    kind = _model_kind(family, Task.REGRESSION if is_quantile else Task.CLASSIFICATION)
    for name in sorted(settings.keys() - kind.defaults.keys()):
        option = _OPTION_NAMES.get(name, name).replace("_", "-")
        raise click.UsageError(f"--{option} does not apply to --model {family}.")
    if run.resume and not (run.output and kind.is_forest):
        raise click.UsageError("--resume completes a forest, and needs its -o MODEL.")
    if str(run.output) == "-":
        raise click.UsageError("A model is binary: name a file with -o.")
    for name, option in _CLASS_OPTIONS.items():
        if len(run.targets) > 1 and isinstance(settings.get(name), dict):
            raise click.UsageError(f"{option} can name the classes of only one --target.")
    if run.scheduler and run.stream is not None:
        raise click.UsageError("--stream and --no-stream do not apply with --scheduler.")


def _check_roles(run: FitOptions) -> None:
    if len(set(run.targets)) < len(run.targets):
        raise click.UsageError("A --target is given twice.")
    if run.weight in run.targets:
        raise click.UsageError("The target cannot also be the weights.")
    if run.group and run.group in (*run.targets, run.weight):
        raise click.UsageError("The groups cannot also be the target or the weights.")
    if run.time in run.targets:
        raise click.UsageError("The target cannot also be the --time.")


def _asked_task(run: FitOptions, settings: dict[str, Any]) -> Task | None:
    """The task that the options give or imply."""
    if run.task:
        return run.task
    if run.family == "quantile-forest":
        return Task.REGRESSION
    if criterion := CRITERIA.get(settings.get("criterion", "")):
        return Task.CLASSIFICATION if criterion.is_classification else Task.REGRESSION
    return Task.CLASSIFICATION if settings.keys() & _CLASS_OPTIONS else None


def _make_spec(
    run: FitOptions,
    family: str,
    given: dict[str, Any],
    target: Target,
    files: Files,
    features: list[str],
) -> ModelSpec:
    if "class_weight" in given and target.task is Task.REGRESSION:
        raise ValueError("--class-weight does not apply to regression. Use --weight COLUMN.")
    if "class_samples" in given and target.task is Task.REGRESSION:
        raise ValueError("--class-samples does not apply to regression.")
    kind = _model_kind(family, target.task)
    settings = {**kind.defaults, **given}
    for name, option in _CLASS_OPTIONS.items():
        if isinstance(given.get(name), dict):
            settings[name] = name_classes(option, given[name], target.values[0])
    if run.categorical:
        unordered = [name for name in features if files.columns[name].kind == "categories"]
        settings["categorical_features"] = sorted({*unordered, *run.categorical})
    return ModelSpec(kind, settings, kind.name)


def _check_output(run: FitOptions, inputs: list[Found]) -> None:
    if run.output:
        check_output(run.output, [file.path for file in inputs])
        checkpoint = Checkpoint.beside(run.output)
        if checkpoint.exists() and not run.resume:
            message = f"Warning: starting afresh; --resume would go on from {checkpoint}"
            click.echo(message, err=True)


@contextlib.contextmanager
def _open_rows(run: FitOptions, reading: Reading, n_jobs: int | None) -> Iterator[RowSource]:
    with status("Opening"):
        inputs = find_files(run.data)
        sparse_rows = open_if_libsvm(inputs)
        if not isinstance(sparse_rows, SparseRows):
            named = [*run.read_names[1:], *run.categorical]
            files = open_files(inputs, reading, target=run.target, known=named, n_threads=n_jobs)
    _check_output(run, inputs)
    if isinstance(sparse_rows, SparseRows):
        source = SparseRowSource(sparse_rows, run, reading)
        del sparse_rows  # The source lets go of the training rows once they are binned.
        yield source
    elif run.scheduler:
        with distributed.connect(run.scheduler):
            yield ClusterRowSource(files)
    else:
        yield RowSource(files, run.stream)


def _choose_held_out(
    run: FitOptions, outcomes: Outcomes, task: Task, seed: int, files: Files, columns: Any
) -> tuple[np.ndarray, dict[str, Any]]:
    """The mask of the held-out rows, and the report on it. `columns` has those of `read_names`."""
    (y, *_), weights, groups = outcomes
    report = {"group": run.group, "time": run.time, "first_time": None, "stratified": False}
    if run.time:
        times = read_times(columns[run.time], files.columns[run.time])
        is_held_out = hold_out_latest(times, run.test_size, groups)
        if len(rows := np.flatnonzero(is_held_out)):
            report["first_time"] = cell_text(columns[run.time], rows[times[rows].argmin()])
        return is_held_out, report
    strata = None
    if task is Task.CLASSIFICATION and run.test_size and not run.no_stratify:
        strata = class_strata(encode_labels(y, len(y), 1)[1], weights)
        report["stratified"] = True
    if groups is None:
        return hold_out(len(y), run.test_size, seed, strata), report
    return hold_out_groups(groups, run.test_size, seed, strata), report


def _split_rows(outcomes: Outcomes, is_held_out: np.ndarray) -> tuple[Outcomes, Outcomes]:
    """The outcomes of the training rows and of the held-out rows."""
    test = outcomes.take(is_held_out)
    if test.weights is not None and len(test.weights) and not test.weights.any():
        raise ValueError("Every held-out row has the weight 0. Change --test-size or --seed.")
    return outcomes.take(~is_held_out), test


def _find_counted(spec: ModelSpec, train: Outcomes) -> np.ndarray | None:
    """The training rows whose weight and class weight are positive, or None if all are."""
    weights = train.weights
    class_weight = spec.settings.get("class_weight")
    if isinstance(class_weight, dict) and 0 in class_weight.values():
        classes, numbers = read_labels(train.as_y(), train.n_rows, n_threads=1)
        weights = apply_class_weight(class_weight, classes, numbers, weights, RowBlocks(1))
    counted = find_counted(weights)
    return counted if counted is not None and counted.any() else None  # The fit refuses none.


def _fit(
    run: FitOptions,
    spec: ModelSpec,
    table: BinnedTable,
    train: Outcomes,
    rows: RowSource,
    raw_rows: ChosenRows | None,
) -> _Fitted:
    """The out-of-bag predictions are of `raw_rows`, if there are any, and else of the `table`."""
    fit_input = rows.fit_input(table, train.as_y(), train.weights)
    if not spec.kind.is_forest:
        with status("Growing"):
            return _Fitted(fit_tree(spec, fit_input), {})

    # Without a bootstrap no rows are drawn, so the groups only choose the held-out rows.
    groups = train.groups if spec.settings["bootstrap"] else None
    settings = dict(spec.settings)
    if settings["oob_score"] and not spec.kind.is_classifier:
        settings["oob_score"] = metrics.mean_r2  # The trainer's own would import scikit-learn.
    trainer = ForestTrainer(spec._replace(settings=settings), fit_input._replace(groups=groups))
    n_trees = trainer.n_missing
    checkpoint = None
    if run.output and not run.output.is_char_device():  # Nothing belongs beside /dev/null.
        checkpoint = Checkpoint(run.output, run.checkpoint_every, spec, (table, *train))
        if run.resume and checkpoint.path.exists():
            trainer.resume(checkpoint.open())
            click.echo(f"Resuming after {trainer.n_trees:,} of {n_trees:,} trees", err=True)
        elif run.resume:
            click.echo(f"There is no {checkpoint.path}, so the fit starts afresh.", err=True)
    n_resumed_trees = trainer.n_trees
    with status("Growing trees", n_trees) as on_trees:
        grow_in_steps(trainer, rows.count_trees_at_once(spec), checkpoint, on_trees)
        return _Fitted(trainer.model, trainer.score_out_of_bag(raw_rows), n_resumed_trees)


def reading_record(files: Files) -> dict[str, Any]:
    """What a saved model keeps of how its files were read, to read later ones alike."""
    reading = files.reading
    record: dict[str, Any] = {
        "missing": list(reading.missing),
        "text": list(reading.text),
        "decimal": reading.decimal,
        "date_format": reading.date_format,
        "parse_strings": reading.parse_strings,
    }
    if reading.header is False and (dialect := files.sources[0].dialect):
        record |= {"header": False, "n_columns": len(dialect.names)}
    return record


def _save(
    run: FitOptions, files: Files, spec: ModelSpec, fitted: _Fitted, data: dict[str, Any]
) -> None:
    assert run.output
    source = {
        "target": run.target if len(run.targets) == 1 else list(run.targets),
        "n_rows": data["n_rows"],
        "n_held_out": data["n_held_out"],
        "reading": reading_record(files),
    }
    attributes = fitted.out_of_bag | {"source_": source}
    schema = fitted.model.schema.with_targets(run.unused_names)
    model = fitted.model._replace(schema=schema)
    write_model(run.output, SavedModel(spec.kind, spec.settings, model, attributes))
    if spec.kind.is_forest:
        Checkpoint.beside(run.output).unlink(missing_ok=True)


def _data_name(paths: tuple[str, ...]) -> str:
    name = one_line(", ".join(os.path.basename(path) or path for path in paths[:3]))
    return f"{name}, ..." if len(paths) > 3 else name


def run_fit(run: FitOptions, reading: Reading, options: dict[str, Any]) -> None:
    """`options` are the model's settings. Those that were not given keep its default."""
    given = {name: value for name, value in options.items() if value not in (None, {})}
    family = run.family or ("forest" if "n_estimators" in given else "tree")
    _check_options(run, family, given)
    started = time.perf_counter()
    if run.time in reading.drop:  # It must still be read.
        run = replace(run, drops_time=True)
        reading = replace(reading, drop=tuple(name for name in reading.drop if name != run.time))

    with _open_rows(run, reading, options["n_jobs"]) as rows:
        files = rows.files
        # The first target may be named in another letter case.
        run = replace(run, targets=(files.target or run.target, *run.targets[1:]))
        _check_roles(run)
        with status("Reading rows") as on_rows:
            overview = rows.read(run.read_names, on_rows)
        if not len(overview.targets):
            raise ValueError(f"No row of {run.data[0]} has a value for {run.target!r}.")
        features, left_out = rows.choose_features(run, overview)
        target_columns = [files.columns[name] for name in run.targets]
        target = read_targets(overview.targets, target_columns, _asked_task(run, given))
        task = target.task
        weights = None
        if run.weight:
            weights = read_weights(overview.targets[run.weight], files.columns[run.weight])
        groups = None
        if run.group:
            groups = read_group_numbers(overview.targets[run.group], files.columns[run.group])
        spec = _make_spec(run, family, given, target, files, features)
        seed = spec.settings["random_state"]
        outcomes = Outcomes(target.values, weights, groups)
        is_held_out, split = _choose_held_out(run, outcomes, task, seed, files, overview.targets)
        train, test = _split_rows(outcomes, is_held_out)
        row_numbers = find_row_numbers(
            overview.first_rows,
            [name for name in features if name != run.time],
            len(is_held_out) + overview.n_skipped,
        )
        read_seconds = time.perf_counter() - started

        watch = Stopwatch()
        with status("Binning"), watch.running():
            training_rows = rows.choose(features, ~is_held_out)
            counted = _find_counted(spec, train)
            table = rows.bin(training_rows, spec, counted)
        # A row of weight 0 may hold a value that has no bin of its own.
        needs_raw_rows = counted is not None and spec.settings.get("oob_score")
        raw_rows = training_rows if needs_raw_rows and not run.scheduler else None
        report: dict[str, Any] = {
            "data": {
                "name": _data_name(run.data),
                "place": rows.place,
                "n_rows": len(is_held_out),
                "n_features": table.schema.n_features,
                "n_rows_without_target": overview.n_skipped,
                "n_held_out": test.n_rows,
            },
            "columns": reporting.describe_columns(run, files, overview, table.schema, row_numbers),
            "held_out": split,
            "left_out": left_out,
            "task": task,
            "task_reason": target.reason,
        }
        if not run.as_json:
            reporting.print_data(report)
        reporting.warn_of_row_numbers(row_numbers)
        # Growth needs the room, and the table has all that it reads of the training rows.
        choose = rows.keep_only if raw_rows is None else rows.choose
        held_out_rows = choose(features, is_held_out)
        del overview, target, weights, groups, outcomes, training_rows, counted
        with watch.running():
            fitted = _fit(run, spec, table, train, rows, raw_rows)
        report["n_resumed_trees"] = fitted.n_resumed_trees

        with status("Scoring"):
            report |= reporting.describe_model(spec, fitted.model)
            by_target = score_held_out(spec, fitted.model, rows, held_out_rows, train, test)
            out_of_bag = score_out_of_bag(spec, fitted.model, fitted.out_of_bag, train)
            report |= reporting.describe_scores(run, task, by_target, out_of_bag)

    if run.output:
        _save(run, files, spec, fitted, report["data"])
    report["output"] = run.output
    report["compiled"] = watch.compiled
    report["seconds"] = {
        "read": read_seconds,
        "fit": watch.seconds,
        "kernels": watch.kernel_seconds,
        "total": time.perf_counter() - started,
    }
    if run.as_json:
        reporting.print_json(report)
    else:
        reporting.print_results(report)
