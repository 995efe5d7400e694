"""What the user can choose. This imports nothing slow, so that --help is quick."""

import contextlib
import csv
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import click
from click import Choice, IntRange, option

from fasttree.criteria import CRITERIA

_CRITERIA = [name for name, criterion in CRITERIA.items() if name == criterion.name]
_DIRECTIONS = {"up": 1, "+1": 1, "1": 1, "down": -1, "-1": -1}
# The estimators' names, without the task.
FAMILIES = {
    "tree": "DecisionTree",
    "extra-tree": "ExtraTree",
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "quantile-forest": "RandomForestQuantile",
}
ISOLATION = "isolation-forest"


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


@dataclass(frozen=True)
class FitOptions:
    """The options of `fit` that are neither an estimator's settings nor ways to read files."""

    data: tuple[str, ...]
    targets: tuple[str, ...]
    output: Path | None
    task: Task | None
    family: str | None
    weight: str | None
    group: str | None
    time: str | None
    no_stratify: bool
    categorical: tuple[str, ...]
    test_size: float
    stream: bool | None
    scheduler: str | None
    resume: bool
    checkpoint_every: float
    as_json: bool
    drops_time: bool = False  # Whether --drop names the column of --time.

    @property
    def target(self) -> str:
        """The first target, by which rows are dropped and stratified."""
        return self.targets[0]

    @property
    def outcome_names(self) -> list[str]:
        """The columns of the targets, and of any weights and groups."""
        return [*self.targets, *filter(None, [self.weight, self.group])]

    @property
    def read_names(self) -> list[str]:
        """The columns that are held whole: those, and any times."""
        return list(dict.fromkeys([*self.outcome_names, *filter(None, [self.time])]))

    @property
    def unused_names(self) -> list[str]:
        """The columns that are read, but are no features."""
        return self.read_names if self.drops_time else self.outcome_names


def _as_setting(text: str) -> int | float | str:
    """A count, a fraction or a word. The estimator says which of them it takes."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text


def _check_share(context: click.Context, parameter: click.Parameter, share: float) -> float:
    if not 0 <= share < 1:
        raise click.BadParameter("It must be at least 0 and below 1.")
    return share


def _check_targets(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> tuple[str, ...]:
    if not given and context.params.get("family") != ISOLATION:
        raise click.MissingParameter(ctx=context, param=parameter)
    return given


def _pairs(read: Callable[[str], Any], split: Callable[..., Any] = str.rpartition) -> Any:
    """A callback that makes a dict of repeated KEY=VALUE options."""

    def parse(context: Any, parameter: Any, given: tuple[str, ...]) -> dict[str, Any]:
        pairs = {}
        for text in given:
            key, sign, value = split(text, "=")
            with contextlib.suppress(ValueError, KeyError, csv.Error):
                if sign and key not in pairs:
                    pairs[key] = read(value)
                    continue
            raise click.BadParameter(f"{text!r} is not {parameter.metavar}, or is given twice.")
        return pairs

    return parse


def _word_or_pairs(read: Callable[[str], Any]) -> Any:
    def parse(context: Any, parameter: Any, given: tuple[str, ...]) -> Any:
        is_word = len(given) == 1 and "=" not in given[0]
        return given[0] if is_word else _pairs(read)(context, parameter, given)

    return parse


def _levels(text: str) -> list[str]:
    return next(csv.reader([text], skipinitialspace=True, strict=True))


def _quantiles(*names: str, help: str) -> Any:
    def parse(context: Any, parameter: Any, text: str | None) -> list[float] | None:
        if text is None:
            return None
        with contextlib.suppress(ValueError):
            levels = list(map(float, text.split(",")))
            if all(0 <= level <= 1 for level in levels):
                return levels
        raise click.BadParameter(f"{text!r} is not a list of numbers from 0 to 1.")

    return option("--quantiles", *names, callback=parse, metavar="Q,Q", help=help)


def _setting(name: str, help: str) -> Any:
    return option(name, type=_as_setting, metavar="N", help=help)


def _count(*names: str, help: str) -> Any:
    return option(*names, type=IntRange(1), metavar="N", help=help)


def _repeatable(*names: str, metavar: str = "COLUMN", help: str, **rest: Any) -> Any:
    return option(*names, multiple=True, metavar=metavar, help=f"{help} Repeatable.", **rest)


def _choice(*names: str, among: Any, help: str) -> Any:
    return option(*names, type=Choice(among, case_sensitive=False), help=help)


def _output(help: str) -> Any:
    return option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help=help)


def _stack(*decorators: Any) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


_reading = _stack(
    _repeatable("--drop", help="Leave a column out."),
    _repeatable("--missing", metavar="TEXT", help="Also means a missing value."),
    _choice("--decimal", among=["point", "comma"], help="For numbers such as 3,750."),
    option("--date-format", metavar="FORMAT", help="Such as %d/%m/%Y, where dates are ambiguous."),
    option("--encoding", default="utf-8", metavar="NAME", help="Of a CSV file."),
    option(
        "--header/--no-header",
        default=None,
        help="Without a header, columns are called 0, 1, 2 and so on.",
    ),
    _choice("--empty-rows", among=["keep", "skip"], help="For rows that hold only separators."),
    option("--sheet", metavar="NAME", help="Of a workbook that has several."),
)
_machine = _stack(
    _count("--threads", "n_jobs", help="All cores by default."),
    _choice("--backend", among=["auto", "cpu", "cuda", "reference"], help="The CPU by default."),
)
_settings = _stack(
    _choice(
        "--model",
        "family",
        among=[*FAMILIES, ISOLATION],
        help="One tree by default, or with --trees a forest.",
    ),
    _count("--trees", "n_estimators", help="Of a forest: 100 by default."),
    _count("--max-depth", help="No limit by default."),
    _count("--max-leaf-nodes", help="Keep the best splits only."),
    _setting("--min-samples-leaf", "Least rows in a leaf: a count or a fraction."),
    _setting("--min-samples-split", "Least rows to split: a count or a fraction."),
    _setting("--min-weight-fraction-leaf", "Least share of the weight in a leaf."),
    _setting("--min-impurity-decrease", "Least gain of a split."),
    _setting("--ccp-alpha", "Prune splits that gain less than this for each leaf."),
    _setting("--max-features", "Tried per split: a count, a fraction, sqrt or log2."),
    _setting("--max-bins", "auto, or 2 to 65535 to split only at that many bins' edges."),
    option(
        "--criterion",
        metavar="NAME",
        help=f"{', '.join(_CRITERIA[:-1])} or {_CRITERIA[-1]}.",
    ),
    _choice("--splitter", among=["best", "random"], help="How one tree finds its thresholds."),
    option("--bootstrap/--no-bootstrap", default=None, help="Whether a forest's trees draw rows."),
    _setting("--max-samples", "Rows drawn for each tree: a count or a fraction."),
    _setting("--contamination", "The share of anomalies, for an isolation forest."),
    option("--replace/--no-replace", default=None, help="Whether a tree may draw a row twice."),
    _repeatable(
        "--class-samples",
        metavar="LABEL=N",
        callback=_word_or_pairs(int),
        help="Rows drawn from a class for each tree. Or balanced.",
    ),
    option("--oob-score", is_flag=True, default=None, help="Also score a forest out of bag."),
    _quantiles("default_quantiles", help="Of a quantile forest: what it predicts by default."),
    _setting("--max-samples-leaf", "Of a quantile forest: the most targets used from a leaf."),
    _repeatable(
        "--class-weight",
        metavar="LABEL=WEIGHT",
        callback=_word_or_pairs(float),
        help="Or balanced, or balanced_subsample.",
    ),
    _repeatable(
        "--monotonic",
        "monotonic_cst",
        metavar="COLUMN=up|down",
        callback=_pairs(_DIRECTIONS.__getitem__),
        help="How the prediction must move as the column rises.",
    ),
    option(
        "--seed",
        "random_state",
        type=IntRange(0, 2**32 - 1),
        default=0,
        metavar="N",
        help="For the held-out rows and the model.",
    ),
)

fit_options = _stack(
    click.argument("data", nargs=-1, required=True),
    option(
        "--target",
        "targets",
        multiple=True,
        callback=_check_targets,
        metavar="COLUMN",
        help="The column to predict: its position with --no-header, and label in a libsvm file. "
        "Only an isolation forest needs none. Repeatable.",
    ),
    _output("Save the model to this file."),
    _choice("--task", among=Task, help="Inferred from the target by default."),
    option("--weight", metavar="COLUMN", help="The rows' weights, for the fit and the scores."),
    option("--group", metavar="COLUMN", help="Hold out, and draw for a forest, whole groups."),
    option("--time", metavar="COLUMN", help="Hold out the latest rows by this column."),
    option("--no-stratify", is_flag=True, help="Hold out rows without regard to their classes."),
    option(
        "--test-size",
        default=0.2,
        callback=_check_share,
        metavar="SHARE",
        help="The rows to hold out, which the model never sees. 0 fits on all.",
    ),
    option("--json", "as_json", is_flag=True, help="Print the report as JSON."),
    _settings,
    _repeatable("--text", help="Read a column as categories of text."),
    _repeatable("--categorical", help="Take a column's numbers or dates for categories."),
    _repeatable("--numbers", help="Read a column as numbers."),
    _repeatable(
        "--ordered",
        metavar="COLUMN=LOW,...,HIGH",
        callback=_pairs(_levels, str.partition),
        help="Read a column as these ordered categories.",
    ),
    _reading,
    _machine,
    option(
        "--stream/--no-stream",
        default=None,
        help="Hold only the bins in memory. By default, if the table is large for this machine.",
    ),
    option("--scheduler", metavar="ADDRESS", help="Fit on the Dask cluster at this address."),
    option(
        "--checkpoint-every",
        type=click.FloatRange(0),
        default=30,
        metavar="SECONDS",
        help="How often a forest's finished trees are saved to OUTPUT.checkpoint.",
    ),
    option("--resume", is_flag=True, help="Go on from the checkpoint, if there is one."),
)

predict_options = _stack(
    click.argument("model", type=click.Path(exists=True, dir_okay=False, path_type=Path)),
    click.argument("data", nargs=-1, required=True),
    _output("The file to write. Standard output by default."),
    _choice(
        "--format",
        "form",
        among=["csv", "tsv", "parquet"],
        help="By default from the output's suffix, or else CSV.",
    ),
    option("--proba", is_flag=True, help="Add each class's probability."),
    _quantiles(help="Add these quantiles of a quantile forest, such as 0.05,0.95."),
    _repeatable("--keep", help="Copy a column of DATA to the output."),
    _reading,
    _machine,
)
