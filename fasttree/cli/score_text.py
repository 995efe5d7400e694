"""A report's scores as text: beside the baseline, by class, and with advice on reading them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from fasttree.cli.printing import echo, print_rows
from fasttree.data.files.file_column import some_of
from fasttree.display.strings import counted

Report = dict[str, Any]

# Each score's name, its format, and which way is better.
_SCORES = {
    "auc": ("AUC", ".4f", "higher"),
    "average_precision": ("average precision", ".4f", "higher"),
    "log_loss": ("log loss", "z.4f", "lower"),
    "balanced_accuracy": ("balanced accuracy", ".2%", "higher"),
    "accuracy": ("accuracy", ".2%", "higher"),
    "poisson_deviance": ("Poisson deviance", "z.6g", "lower"),
    "r2": ("R2", "z.4f", "higher"),
    "rmse": ("RMSE", ".6g", "lower"),
    "mae": ("MAE", ".6g", "lower"),
}
_MAX_CLASSES_IN_GRID = 7
_MAX_CLASSES_LISTED = 30
_WORST_CLASSES_LISTED = 10
_MISTAKES_LISTED = 3
_DOMINANT_SHARE = 0.8
_LARGE_GAP = 0.15
_SMOOTH = "Raise --min-samples-leaf or --trees."


def _number(value: float, form: str) -> str:
    return "-" if math.isnan(value) else format(value, form)


def _weight(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _name(label: Any) -> str:
    return some_of([label], 1)


def print_scores(report: Report, model_name: str, baseline_name: str) -> None:
    """`report` has the `scores` and the `baseline_scores`."""
    rows = [["", model_name, f"baseline ({baseline_name})"]]
    for key, value in report["scores"].items():
        name, form, better = _SCORES[key]
        baseline = _number(report["baseline_scores"][key], form)
        if key == "average_precision":
            name += f" of {_name(report['positive_class'])}"
        if key == "mae" and report["mae_baseline"] != baseline_name:
            baseline += f" ({report['mae_baseline']})"
        rows.append([name, _number(value, form), baseline, f"{better} is better"])
    print_rows(rows)


def _class_cells(entry: Report) -> list[str]:
    shares = (_number(entry[key], ".1%") for key in ("share", "recall", "precision"))
    return [_name(entry["class"]), f"{entry['n_rows']:,}", *shares]


def print_classes(report: Report) -> None:
    """Each class's scores, with its row of the confusion table or its commonest mistakes."""
    classes = report["class_scores"]
    confusion: dict[Any, dict[Any, float]] = defaultdict(dict)
    for cell in report["confusion"]:
        confusion[cell["class"]][cell["predicted"]] = cell["weight"]
    header = ["class", "rows", "share", "recall", "precision"]
    if len(classes) <= _MAX_CLASSES_IN_GRID:
        echo("By class, and what its rows were predicted as:")
        # Long names would make the table too wide, so the columns then go by number.
        labels = [entry["class"] for entry in classes]
        is_numbered = sum(len(_name(label)) for label in labels) > 40
        keys = [f"#{n + 1}" if is_numbered else _name(label) for n, label in enumerate(labels)]
        rows = [header + [f"as {key}" for key in keys]]
        for key, entry in zip(keys, classes, strict=True):
            name, *cells = _class_cells(entry)
            cells += [_weight(confusion[entry["class"]].get(label, 0)) for label in labels]
            rows.append([f"{key} {name}" if is_numbered else name, *cells])
        print_rows(rows, right=range(1, len(rows[0])))
        return

    if len(classes) <= _MAX_CLASSES_LISTED:
        echo("By class:")
    else:
        n_listed = _WORST_CLASSES_LISTED
        echo(f"The {n_listed} of {len(classes):,} classes with most mistakes (--json has all):")
        present = [entry for entry in classes if entry["n_rows"]]
        classes = sorted(present, key=lambda e: e["share"] * (e["recall"] - 1))[:n_listed]
    rows = [[*header, "most often mistaken for"]]
    for entry in classes:
        row = confusion[entry["class"]]
        wrong = sorted((label for label in row if label != entry["class"]), key=lambda k: -row[k])
        mistakes = (f"{_name(label)} ({_weight(row[label])})" for label in wrong[:_MISTAKES_LISTED])
        rows.append([*_class_cells(entry), ", ".join(mistakes)])
    print_rows(rows, right=range(1, len(header)))


def advice(report: Report, settings: dict[str, Any]) -> list[str]:
    """Sentences on the scores that would mislead without them."""
    if "class_scores" in report:
        is_rebalanced = bool(settings.get("class_weight") or settings.get("class_samples"))
        return list(_advise_on_classes(report, is_rebalanced))
    if report["scores"].get("poisson_deviance") == math.inf:
        return [f"Poisson deviance is infinite, as a count was predicted as 0. {_SMOOTH}"]
    return []


def _advise_on_classes(report: Report, is_rebalanced: bool) -> Iterator[str]:
    scores = report["scores"]
    baseline = report["baseline_scores"]
    classes = report["class_scores"]
    if sum(entry["n_rows"] > 0 for entry in classes) == 1:
        yield "These rows are all of one class, so they cannot show how good the model is."
        return
    if baseline["accuracy"] > _DOMINANT_SHARE:
        yield f"One class is {baseline['accuracy']:.1%} of the rows, so accuracy says little."
        if not is_rebalanced and scores.get("auc", 0) - scores["balanced_accuracy"] > _LARGE_GAP:
            yield (
                "AUC is well above balanced accuracy: rare rows rank high, but seldom win the "
                "vote. Use predict --proba, or --class-weight balanced."
            )
    if scores["log_loss"] > baseline["log_loss"]:
        if is_rebalanced:
            yield "Rebalancing the classes raises recall, at a cost in log loss and accuracy."
        else:
            yield f"Log loss is high, as the model is too sure. {_SMOOTH}"
    if "auc" not in scores:
        yield "AUC is left out, as so many rows and classes would need much memory."
    if unseen := [entry["class"] for entry in classes if entry["is_unseen"]]:
        n_unseen = counted(len(unseen), "class", "classes")
        yield f"The fit saw no row of {n_unseen}: {some_of(unseen, 4)}."
