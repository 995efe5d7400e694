"""Write docs/api.md from the docstrings: python docs/make_api.py

A paragraph of a docstring becomes a table if two spaces part its first line. Only fasttree's own
docstrings are read, and annotations are left out, so the page is the same on any Python and
scikit-learn. A member without a docstring is left out; its class's docstring may describe it.
"""

import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin

import fasttree
from fasttree import plot
from fasttree.data.files import Files, Reading, open_files
from fasttree.data.files.reading import FileColumn
from fasttree.datasets import make_table
from fasttree.display.conditions import Condition, Rule
from fasttree.display.paths import Explanation, ForestExplanation
from fasttree.display.rules import RuleTable
from fasttree.display.tables import ResultTable
from fasttree.estimators.docstrings import PARAMETERS, attributes_of
from fasttree.inspection.candidate_splits import CandidateSplits
from fasttree.inspection.permutation import PermutationImportances
from fasttree.model.tree_view import TreeView
from fasttree.model_selection.depth_curve import DepthCurve
from fasttree.plot.display import Display
from fasttree.stages import Histogram

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

This page is made from the docstrings, which `help()` shows too. To change it, edit those and run
`python docs/make_api.py`."""

RESULTS = [
    TreeView,
    Histogram,
    ResultTable,
    CandidateSplits,
    DepthCurve,
    RuleTable,
    Rule,
    Condition,
    Explanation,
    ForestExplanation,
    PermutationImportances,
]
NOT_CONSTRUCTED = {*RESULTS, fasttree.BinnedTable, Display, Files, FileColumn}
# Members that only the library's other layers call.
INTERNAL = {"BinnedTable.check_settings", "BinnedTable.columns", "TreeView.node_ids"}

TOP_LEVEL = [getattr(fasttree, name) for name in fasttree.__all__ if name != "__version__"]
ESTIMATORS = [own for own in TOP_LEVEL if inspect.isclass(own) and issubclass(own, BaseEstimator)]
CLASSIFIERS = [own for own in ESTIMATORS if issubclass(own, ClassifierMixin)]
TREES = [own for own in ESTIMATORS if hasattr(own, "tree_")]
# The word for an instance, and the classes that it stands for.
FAMILIES = {
    "model": ESTIMATORS,
    "classifier": CLASSIFIERS,
    "regressor": [own for own in ESTIMATORS if own not in CLASSIFIERS],
    "tree": TREES,
    "forest": [own for own in ESTIMATORS if own not in TREES],
}


def escape(text: str) -> str:
    """Keep what stands outside backticks from being read as Markdown or HTML."""
    return re.sub(r"(`.*?`)|(\*|<(?=\w))", lambda found: found[1] or "\\" + found[2], text)


def table(rows: Iterable[Iterable[str]]) -> str:
    cells = ([escape(cell).replace("|", r"\|") for cell in row] for row in rows)
    lines = ["| " + " | ".join(row) + " |" for row in cells]
    return "\n".join([lines[0], "|" + " --- |" * (lines[0].count(" | ") + 1), *lines[1:]])


def paragraphs(docstring: str) -> Iterator[str]:
    for paragraph in inspect.cleandoc(docstring).split("\n\n"):
        if not re.match(r".*\S  +\S", paragraph):
            yield escape(paragraph)
            continue
        rows = [("Name", "ColumnType")]
        for entry in re.split(r"\n(?=\S)", paragraph):
            names, _, column_type = entry.partition("  ")
            names = ", ".join(f"`{name}`" for name in names.strip().split(", "))
            rows.append((names, " ".join(column_type.split())))
        yield table(rows)


def signature(name: str, function: Any) -> Iterator[str]:
    """A block with the call, unless it takes no arguments."""
    parameters = [
        own.replace(annotation=own.empty)
        for own in inspect.signature(function).parameters.values()
        if own.name not in ("self", "cls")
    ]
    if parameters:
        call = f"{name}{inspect.Signature(parameters)}".replace("'", '"')
        yield f"```text\n{textwrap.fill(call, 96, subsequent_indent='    ')}\n```"


def members(owner: type, skipped: Iterable[type] = ()) -> dict[str, Any]:
    """By name, the documented methods and properties that fasttree gives a class."""
    found: dict[str, Any] = {}
    for base in reversed(owner.__mro__):
        if base.__module__.startswith("fasttree.") and base not in skipped:
            found |= vars(base)
    kinds = (property, cached_property, classmethod, staticmethod, FunctionType)
    return {
        name: member
        for name, member in sorted(found.items())
        if isinstance(member, kinds) and member.__doc__ and not name.startswith("_")
        if f"{owner.__name__}.{name}" not in INTERNAL
    }


def describe_member(owner: str, name: str, member: Any, level: int) -> Iterator[str]:
    is_property = isinstance(member, property | cached_property)
    yield f"{'#' * level} `{owner}.{name}{'' if is_property else '()'}`"
    if not is_property:
        yield from signature(name, getattr(member, "__func__", member))
    yield from paragraphs(member.__doc__)


def describe(*objects: Any) -> Iterator[str]:
    for own in objects:
        name = own.__name__
        yield f"### `{name}`"
        if own not in NOT_CONSTRUCTED:
            yield from signature(name, own)
        yield from paragraphs(own.__doc__)
        if inspect.isclass(own):
            described = [base for base in own.__mro__[1:] if base in objects]
            if described:
                yield f"It has the members of {link(f'`{described[0].__name__}`')}."
            for entry in members(own, described).items():
                yield from describe_member(name, *entry, level=4)


def meanings_by_family(title: str, column_types: dict[str, str], has: dict[type, Any]) -> str:
    """A table of the `column_types`, with the kind of estimator that has each."""
    rows = [(title, "Of", "ColumnType")]
    for name, column_type in column_types.items():
        owners = {own for own in ESTIMATORS if name in has[own]}
        words = [word for word, family in FAMILIES.items() if owners.issubset(family)][1:]
        rows.append((f"`{name}`", " ".join(reversed(words)) + "s" if words else "all", column_type))
    return table(rows)


def describe_estimators() -> Iterator[str]:
    yield (
        "The classes are in `fasttree`. [Estimators](estimators.md) says what `X` and `y` may be. "
        "`get_params`,\n`set_params` and metadata routing are scikit-learn's own."
    )
    for own in ESTIMATORS:
        yield f"### `{own.__name__}`"
        yield from signature(own.__name__, own)
        yield own.__doc__.partition("\n")[0]
    yield "### Parameters"
    parameters = {own: inspect.signature(own).parameters for own in ESTIMATORS}
    yield meanings_by_family("Parameter", PARAMETERS, parameters)
    yield "### Attributes"
    attributes = {own: attributes_of(own) for own in ESTIMATORS}
    merged = {name: text for own in attributes.values() for name, text in own.items()}
    yield meanings_by_family("Attribute", merged, attributes)


def describe_family(word: str) -> Iterator[str]:
    """The members that all of a family share, and that are not those of every estimator."""

    def shared(family: list[type]) -> dict[str, Any]:
        first, *others = (members(own).items() for own in family)
        return dict(entry for entry in first if all(entry in own for own in others))

    common = {} if word == "model" else shared(ESTIMATORS)
    for name, member in shared(FAMILIES[word]).items():
        if name not in common:
            yield from describe_member(word, name, member, level=3)


def link(heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}](#{anchor})"


def make_page() -> str:
    displays = [getattr(plot, name) for name in plot.__all__ if name not in fasttree.__all__]
    sections = {
        "Estimators": describe_estimators(),
        **{f"Every {word}": describe_family(word) for word in FAMILIES},
        "`fasttree`": describe(*(own for own in TOP_LEVEL if own not in ESTIMATORS)),
        "Results": describe(*RESULTS),
        "`fasttree.plot`": describe(Display, *displays),
        "`fasttree.data.files`": describe(open_files, Reading, Files, FileColumn),
        "`fasttree.datasets`": describe(make_table),
    }
    contents, body = [("Section", "Holds")], []
    for title, parts in sections.items():
        body += [f"## {title}", *(blocks := list(parts))]
        headings = [block.removeprefix("### ") for block in blocks if block.startswith("### ")]
        contents.append((link(title), ", ".join(map(link, headings))))
    return "\n\n".join([INTRODUCTION, table(contents), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(make_page(), "utf-8", newline="\n")
