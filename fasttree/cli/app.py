"""The commands. Each imports its work on use, so that --help is quick."""

import atexit
import functools
import gc
from dataclasses import fields
from typing import Any

import click

from fasttree.cli.errors import Commands
from fasttree.cli.export import export
from fasttree.cli.options import Run, fit_options, predict_options
from fasttree.cli.show import show

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def _take(record: Any, options: dict[str, Any]) -> Any:
    """A dataclass of the options that it has fields for, which leave `options`."""
    return record(**{f.name: options.pop(f.name) for f in fields(record) if f.name in options})


@click.group(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="fasttree", message="fasttree %(version)s")
@click.pass_context
def app(context: click.Context) -> None:
    """Fast decision trees and random forests."""
    # Imports make millions of lasting objects. Searching them for cycles, again and again and once
    # more at exit, is a good part of a short command.
    context.call_on_close(functools.partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


@app.command()
@fit_options
def fit(**options: Any) -> None:
    """Fit a tree or forest to a table, score it on held-out rows, and save it.

    DATA is CSV, TSV, Parquet or Arrow: files, folders or patterns, or - for standard input.
    """
    from fasttree.cli.fit import run_fit
    from fasttree.data.files import Reading

    run_fit(_take(Run, options), _take(Reading, options), options)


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
