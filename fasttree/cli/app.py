"""The commands. Each imports its work on use, so that --help is quick."""

from dataclasses import fields
from typing import Any

import click

from fasttree.cli.compile import compile_kernels
from fasttree.cli.export import export
from fasttree.cli.options import ISOLATION, FitOptions, fit_options, predict_options
from fasttree.cli.process import Program, do_without_pandas
from fasttree.cli.show import show


def _take(record: Any, options: dict[str, Any]) -> Any:
    """Move the options that the dataclass `record` has fields for into a new one."""
    return record(**{f.name: options.pop(f.name) for f in fields(record) if f.name in options})


@click.group(
    cls=Program, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="fasttree", message="fasttree %(version)s")
def app() -> None:
    """Fast decision trees and random forests."""


@app.command()
@fit_options
def fit(**options: Any) -> None:
    """Fit a tree or forest to a table, score it on held-out rows, and save it.

    DATA is CSV, TSV, Parquet, Arrow, .xlsx or libsvm: files, folders or patterns, or - for standard
    input.
    """
    if not options["scheduler"]:
        do_without_pandas()
    from fasttree.cli.fit import run_fit
    from fasttree.cli.isolation import run_isolation_fit
    from fasttree.data.files import Reading

    # A Parquet file that was made from a CSV file often keeps numbers and dates as strings.
    options["parse_strings"] = True
    run = run_isolation_fit if options["family"] == ISOLATION else run_fit
    run(_take(FitOptions, options), _take(Reading, options), options)


@app.command()
@predict_options
def predict(**options: Any) -> None:
    """Write a saved MODEL's prediction for each row of DATA, in order.

    Columns are matched by name, and read as the types that the model was fitted on.
    """
    from fasttree.cli.predict import run_predict
    from fasttree.data.files import Reading

    reading = _take(Reading, options)
    run_predict(reading, **options)


@app.command()
@click.option(
    "--rows",
    type=click.IntRange(100),
    default=1_000_000,
    metavar="N",
    help="Rows of the generated table.",
)
def demo(rows: int) -> None:
    """Time fasttree beside scikit-learn, with no download."""
    from fasttree.cli.demo import run_demo

    run_demo(rows)


app.add_command(show)
app.add_command(export)
app.add_command(compile_kernels)
