"""`fasttree show`. It imports its work on use, so that --help is quick."""

import warnings
from pathlib import Path
from typing import Any

import click

from fasttree.cli.printing import echo

_SUFFIXES = (".png", ".svg", ".pdf", ".html", ".dot")
_MAX_NODES_PRINTED = 127
_DOTS_PER_INCH = 150
_MAX_PIXELS = 60_000_000


def _print_tree(tree: Any, title: str, max_depth: int | None) -> None:
    from fasttree.display.description import depth_within
    from fasttree.display.export import describe
    from fasttree.display.formatting import TextOptions
    from fasttree.display.strings import counted
    from fasttree.display.text import text_with_sizes

    view = tree.tree_
    depth = depth_within(view, _MAX_NODES_PRINTED) if max_depth is None else max_depth
    echo(f"{title}: {counted(view.n_leaves, 'leaf', 'leaves')}, depth {view.max_depth}")
    echo(text_with_sizes(describe(tree, TextOptions(above="> ")), depth).rstrip("\n"))
    if max_depth is None and depth < view.max_depth:
        echo(f"Folded at depth {depth}. --max-depth {view.max_depth} prints all.")


def _write_picture(tree: Any, output: Path, depth: int | str) -> None:
    from fasttree.extras import import_extra
    from fasttree.plot.tree import plot_tree
    from fasttree.storage.atomic import replacing

    pyplot = import_extra("matplotlib.pyplot", "plot")
    pyplot.switch_backend("agg")
    with warnings.catch_warnings(record=True) as caught, replacing(output) as temporary:
        figure: Any = plot_tree(tree, max_depth=depth)[0].figure
        dpi = min(_DOTS_PER_INCH, (_MAX_PIXELS / figure.get_size_inches().prod()) ** 0.5)
        figure.savefig(temporary, format=output.suffix[1:].lower(), dpi=dpi)
        pyplot.close(figure)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        click.echo(f"Warning: {message}", err=True)


def _write(tree: Any, output: Path, max_depth: int | None) -> None:
    from fasttree.display.export import export_graphviz

    suffix = output.suffix.lower()
    depth = "auto" if max_depth is None else max_depth
    if suffix == ".dot":
        export_graphviz(tree, output, max_depth=max_depth, filled=True, rounded=True)
    elif suffix == ".html":
        tree.to_html(output, max_depth=depth)
    else:
        _write_picture(tree, output, depth)


@click.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"Write a file in place of printing: {', '.join(_SUFFIXES)}.",
)
@click.option(
    "--max-depth",
    "--depth",
    type=click.IntRange(0),
    metavar="N",
    help="Fold what lies below. By default, as deep as stays readable.",
)
@click.option(
    "--tree",
    "number",
    type=click.IntRange(0),
    metavar="N",
    help="Which tree of a forest, from 0. By default the first, and for --rules all.",
)
@click.option("--rules", is_flag=True, help="Print a line for each leaf, with its conditions.")
def show(
    model: Path, output: Path | None, max_depth: int | None, number: int | None, rules: bool
) -> None:
    """Print the tree of a saved MODEL, or draw it."""
    if output is not None:
        if rules:
            raise click.UsageError("--rules prints. Leave out -o, and redirect it to a file.")
        if output.suffix.lower() not in _SUFFIXES:
            raise click.UsageError(f"The output must end in one of {', '.join(_SUFFIXES)}.")
        if output.exists() and output.samefile(model):
            raise click.UsageError("The output would replace the model. Name another file.")

    from fasttree.estimators.loading import load

    estimator: Any = load(model)
    trees = getattr(estimator, "estimators_", [estimator])
    if number is not None and number >= len(trees):
        raise click.UsageError(f"--tree must be at most {len(trees) - 1} for this model.")
    tree = trees[number or 0]
    title = type(estimator).__name__
    if tree is not estimator:
        title = f"Tree {number or 0} of the {len(trees):,} in a {title}"
    if rules:
        echo((estimator if number is None else tree).rules(max_depth).to_text())
    elif output is None:
        _print_tree(tree, title, max_depth)
    else:
        _write(tree, output, max_depth)
        echo(f"Wrote {click.format_filename(output)} ({title})")
