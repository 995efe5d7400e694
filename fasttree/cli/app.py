"""The commands and their options. Each imports its work on use, so that --help is quick."""

import contextlib
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from click import Choice, IntRange, option

from fasttree.cli.errors import Commands
from fasttree.cli.export import export
from fasttree.cli.options import DecimalMark, Reading, Task


def _as_setting(text: str) -> int | float | str:
    """A count, a fraction or a word. The estimator says which of them it takes."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text


def _check_share(context: click.Context, parameter: click.Parameter, share: float) -> float:
    if not 0 < share < 1:
        raise click.BadParameter("It must be between 0 and 1.")
    return share


def _setting(name: str, help: str) -> Any:
    return option(name, type=_as_setting, metavar="N", help=help)


def _count(*names: str, help: str) -> Any:
    return option(*names, type=IntRange(1), metavar="N", help=help)


def _repeatable(name: str, metavar: str, help: str) -> Any:
    return option(name, multiple=True, metavar=metavar, help=f"{help} Repeatable.")


@click.group(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="fasttree", message="fasttree %(version)s")
def app() -> None:
    """Fast decision trees and random forests."""


@app.command()
@click.argument("data", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@option(
    "--task", type=Choice(Task, case_sensitive=False), help="Inferred from the target by default."
)
@_count("--trees", help="Fit a random forest, not one tree.")
@_count("--max-depth", help="No limit by default.")
@_setting("--min-samples-leaf", "Least rows in a leaf: a count or a fraction.")
@_setting("--min-samples-split", "Least rows to split: a count or a fraction.")
@_setting("--max-features", "Tried per split: a count, a fraction, sqrt or log2.")
@option(
    "--criterion", metavar="NAME", help="gini, entropy, squared_error, absolute_error or poisson."
)
@option("--max-bins", type=int, metavar="N", help="Bins per feature, from 2 to 65535.")
@_count("--threads", "n_jobs", help="All cores by default.")
@option(
    "--seed",
    "random_state",
    type=IntRange(0, 2**32 - 1),
    default=0,
    metavar="N",
    help="For the shuffle and the model.",
)
@option(
    "--test-size", default=0.2, callback=_check_share, metavar="SHARE", help="The rows to hold out."
)
@_repeatable("--drop", "COLUMN", "Leave a column out.")
@_repeatable("--text", "COLUMN", "Read a column as categories.")
@_repeatable("--missing", "TEXT", "Also means a missing value.")
@option(
    "--decimal",
    type=Choice(DecimalMark, case_sensitive=False),
    help="The decimal mark, where numbers are ambiguous.",
)
@option("--date-format", metavar="FORMAT", help="Such as %d/%m/%Y, where dates are ambiguous.")
@option("--encoding", default="utf-8", metavar="NAME", help="Of a CSV file.")
def fit(
    data: Path, target: str, task: Task | None, trees: int | None, test_size: float, **settings: Any
) -> None:
    """Fit a tree or forest to a file, and score it on held-out rows.

    DATA is a CSV or Parquet file.
    """
    from fasttree.cli.columns import read_dataset
    from fasttree.cli.fit import choose_task, describe, fit_and_report, make_model

    reading = Reading(**{field.name: settings.pop(field.name) for field in fields(Reading)})
    dataset = read_dataset(data, target, reading)
    describe(data, dataset)
    task = choose_task(dataset.target, task, settings["criterion"])
    fit_and_report(dataset, task, make_model(task, trees, settings), test_size)


@app.command()
@option(
    "--rows",
    type=IntRange(100),
    default=1_000_000,
    metavar="N",
    help="Rows of the generated table.",
)
def demo(rows: int) -> None:
    """Time fasttree beside scikit-learn, with no download."""
    from fasttree.cli.demo import run_demo

    run_demo(rows)


app.add_command(export)
