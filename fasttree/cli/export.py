"""`fasttree export`. It imports its work on use, so that --help is quick."""

import warnings
from pathlib import Path
from typing import Any

import click

_FORMATS = {".onnx": "onnx", ".sql": "sql", ".tl": "treelite", ".treelite": "treelite"}


@click.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write. SQL goes to standard output by default.",
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(["onnx", "sql", "treelite"], case_sensitive=False),
    help="By default from the output's suffix: .onnx, .sql, .tl or .treelite.",
)
@click.option(
    "--dialect",
    type=click.Choice(["duckdb", "sqlite"], case_sensitive=False),
    help="SQL: the database that will run it.  [default: duckdb]",
)
@click.option("--table", metavar="NAME", help="SQL: the table of rows.  [default: data]")
@click.option("--schema", metavar="NAME", help="SQL: the schema that the table is in.")
@click.option(
    "--keep", multiple=True, metavar="COLUMN", help="SQL: also select this column. Repeatable."
)
@click.option("--proba", is_flag=True, help="SQL: also select each class's share.")
@click.option(
    "--dtype",
    type=click.Choice(["float32", "float64"]),
    help="ONNX: the type of the input's numbers.  [default: float64]",
)
def export(model: Path, output: Path | None, kind: str | None, **options: object) -> None:
    """Write a saved MODEL as ONNX, SQL or a treelite checkpoint."""
    given: dict[str, Any] = {
        name: value for name, value in options.items() if value not in (None, False, ())
    }
    output = None if output == Path("-") else output
    kind = kind or (_FORMATS.get(output.suffix.lower()) if output else "sql")
    if kind is None:
        raise click.UsageError(f"Give --format, or end the output in {', '.join(_FORMATS)}.")
    for name in given:
        if kind != ("onnx" if name == "dtype" else "sql"):
            raise click.UsageError(f"--{name} does not apply to the {kind} format.")
    if output is None and kind != "sql":
        raise click.UsageError(f"The {kind} format is binary: name a file with -o.")
    if output is not None and output.exists() and output.samefile(model):
        raise click.UsageError("The output would replace the model. Name another file.")

    from fasttree.estimators.access import model_of
    from fasttree.estimators.loading import load
    from fasttree.storage.atomic import replacing
    from fasttree.storage.model_file import source_of

    estimator = load(model)
    if not hasattr(estimator, "to_sql"):
        raise ValueError(
            f"This {type(estimator).__name__} predicts no target to export. In Python, an "
            "isolation forest's to_regressor() exports its path lengths."
        )
    markers = source_of(vars(estimator)).get("reading", {}).get("missing")
    if markers and not (kind == "sql" and model_of(estimator).schema.cell_formats):
        message = f"The fit took {', '.join(markers)} for missing. Give the export NULL or NaN."
        warnings.warn(message, stacklevel=1)
    if "schema" in given:
        given["table"] = given.pop("schema"), given.get("table", "data")
    if kind == "sql":
        content = f"{estimator.to_sql(**given)};\n".encode()
    elif kind == "onnx":
        content = estimator.to_onnx(**given).SerializeToString()
    else:
        content = estimator.to_treelite().serialize_bytes()
    if output is None:
        click.echo(content, nl=False)
        return
    with replacing(output) as temporary:
        Path(temporary).write_bytes(content)
