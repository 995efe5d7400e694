"""The commands and their options. Each imports its work on use, so that --help is quick."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fasttree.cli.options import DecimalMark, Reading, Task

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@contextlib.contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has gone, and Typer ends quietly.
    except (ValueError, OSError, ImportError, MemoryError) as error:
        typer.echo(f"Error: {str(error) or 'Out of memory.'}", err=True)
        raise typer.Exit(1) from error


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"fasttree {version('fasttree')}")
        raise typer.Exit


def _as_setting(text: str | None) -> int | float | str | None:
    """A count, a fraction or a word. The estimator says which of them it takes."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return None if text is None else kind(text)
    return text


def _check_share(share: float) -> float:
    if not 0 < share < 1:
        raise typer.BadParameter("It must be between 0 and 1.")
    return share


@app.callback()
def main(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Fast decision trees and random forests."""


@app.command()
def fit(
    data: Annotated[Path, Argument(exists=True, dir_okay=False, help="A CSV or Parquet file.")],
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    task: Annotated[Task | None, Option(help="Inferred from the target by default.")] = None,
    trees: Annotated[
        int | None, Option(min=1, metavar="N", help="Fit a random forest, not one tree.")
    ] = None,
    max_depth: Annotated[
        int | None, Option(min=1, metavar="N", help="No limit by default.")
    ] = None,
    min_samples_leaf: Annotated[
        str | None, Option(metavar="N", help="Least rows in a leaf: a count or a fraction.")
    ] = None,
    min_samples_split: Annotated[
        str | None, Option(metavar="N", help="Least rows to split: a count or a fraction.")
    ] = None,
    max_features: Annotated[
        str | None, Option(metavar="N", help="Tried per split: a count, a fraction, sqrt or log2.")
    ] = None,
    criterion: Annotated[
        str | None, Option(metavar="NAME", help="gini, entropy or squared_error.")
    ] = None,
    max_bins: Annotated[
        int | None, Option(metavar="N", help="Bins per feature, from 2 to 65535.")
    ] = None,
    threads: Annotated[int | None, Option(min=1, metavar="N", help="All cores by default.")] = None,
    seed: Annotated[
        int, Option(min=0, max=2**32 - 1, metavar="N", help="For the shuffle and the model.")
    ] = 0,
    test_size: Annotated[
        float, Option(callback=_check_share, metavar="SHARE", help="The rows to hold out.")
    ] = 0.2,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave a column out. Repeatable.")
    ] = None,
    text: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Read a column as categories. Repeatable.")
    ] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Also means a missing value. Repeatable.")
    ] = None,
    decimal: Annotated[
        DecimalMark | None, Option(help="The decimal mark, where numbers are ambiguous.")
    ] = None,
    date_format: Annotated[
        str | None, Option(metavar="FORMAT", help="Such as %d/%m/%Y, where dates are ambiguous.")
    ] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="Of a CSV file.")] = "utf-8",
) -> None:
    """Fit a tree or forest to a file, and score it on held-out rows."""
    from fasttree.cli.columns import read_dataset
    from fasttree.cli.fit import choose_task, describe, fit_and_report, make_model

    reading = Reading(
        tuple(drop or ()), tuple(text or ()), tuple(missing or ()), decimal, date_format, encoding
    )
    settings = {
        "max_depth": max_depth,
        "min_samples_leaf": _as_setting(min_samples_leaf),
        "min_samples_split": _as_setting(min_samples_split),
        "max_features": _as_setting(max_features),
        "criterion": criterion,
        "max_bins": max_bins,
        "n_jobs": threads,
        "random_state": seed,
    }
    with _one_line_errors():
        dataset = read_dataset(data, target, reading)
        describe(data, dataset)
        task = choose_task(dataset.target, task)
        fit_and_report(dataset, task, make_model(task, trees, settings), test_size)


@app.command()
def demo(
    rows: Annotated[
        int, Option(min=100, metavar="N", help="Rows of the generated table.")
    ] = 1_000_000,
) -> None:
    """Time fasttree beside scikit-learn, with no download."""
    from fasttree.cli.demo import run_demo

    with _one_line_errors():
        run_demo(rows)
