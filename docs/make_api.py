"""Write docs/api.md from the numpydoc docstrings: python docs/make_api.py

Only fasttree's docstrings are read, and annotations are left out, so the page is the same on any
Python and scikit-learn. A member without a docstring is left out: its class may describe it under
Attributes.
"""

import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

from numpydoc.docscrape import NumpyDocString, Parameter
from sklearn.base import BaseEstimator, ClassifierMixin

import fasttree
from fasttree import plot
from fasttree.data.files import Files, Reading, open_files
from fasttree.data.files.file_column import FileColumn
from fasttree.datasets import make_table
from fasttree.display.conditions import Condition, Rule
from fasttree.display.explanations import Explanation, ForestExplanation
from fasttree.display.result_table import ResultTable
from fasttree.display.rules import RuleTable
from fasttree.estimators.base_quantile_forest import BaseQuantileForest
from fasttree.estimators.partial_dependence import PartialDependence
from fasttree.inspection.candidate_splits import CandidateSplits
from fasttree.inspection.permutation import PermutationImportances
from fasttree.model.tree_view import TreeView
from fasttree.model_selection.depth_curve import DepthCurve
from fasttree.plot.base import Display
from fasttree.stages import Histogram, NodeHistograms

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

This page is made from the docstrings, which `help()` shows too. To change it, edit those and run
`python docs/make_api.py`."""
ESTIMATORS_INTRODUCTION = """\
The classes are in `fasttree`. [Estimators](estimators.md) says what `X` and `y` may be.
`get_params`, `set_params` and metadata routing are scikit-learn's."""

# ---- What the page holds

TOP_LEVEL = [getattr(fasttree, name) for name in fasttree.__all__ if name != "__version__"]
UNSUPERVISED = [fasttree.IsolationForest, fasttree.RandomTreesEmbedding]
MODELS = [cls for cls in TOP_LEVEL if inspect.isclass(cls) and issubclass(cls, BaseEstimator)]
ESTIMATORS = [cls for cls in MODELS if cls not in UNSUPERVISED]
QUANTILE_FORESTS = [cls for cls in ESTIMATORS if hasattr(cls, "quantile_ranks")]
CLASSIFIERS = [cls for cls in ESTIMATORS if issubclass(cls, ClassifierMixin)]
TREES = [cls for cls in ESTIMATORS if hasattr(cls, "get_depth")]
# The word for an instance in a heading, and the classes that it stands for.
FAMILIES = {
    "model": ESTIMATORS,
    "classifier": CLASSIFIERS,
    "regressor": [cls for cls in ESTIMATORS if cls not in CLASSIFIERS],
    "tree": TREES,
    "forest": [cls for cls in ESTIMATORS if cls not in TREES],
    "quantile_forest": QUANTILE_FORESTS,
}
DISPLAYS = [getattr(plot, name) for name in plot.__all__ if name not in fasttree.__all__]
RESULTS = [
    TreeView,
    Histogram,
    NodeHistograms,
    ResultTable,
    CandidateSplits,
    DepthCurve,
    RuleTable,
    Rule,
    Condition,
    Explanation,
    ForestExplanation,
    PartialDependence,
    PermutationImportances,
]
# Users are handed these, so their constructors are not shown.
NOT_CONSTRUCTED = {*RESULTS, fasttree.BinnedTable, Display, Files, FileColumn}
NOT_CONSTRUCTED.add(plot.PartialDependenceDisplay)  # Its constructor is scikit-learn's.
# Members that only the library's other layers call.
INTERNAL = {
    "BinnedTable.check_settings",
    "BinnedTable.columns",
    "BinnedTable.rows_for_device",
    "BinnedTable.view_column",
    "BinnedTable.without_values",
    "TreeView.node_ids",
}
# Only one family has each of these, but links know them as `model.<name>`.
HEADED_AS_MODEL = {"to_html", "oob_permutation_importance"}


class Entry(NamedTuple):
    """A class, function, method or property, under its heading."""

    heading: str
    docstring: str
    call_name: str = ""
    parameters: Sequence[inspect.Parameter] | None = None  # None if users do not call it.
    base: type | None = None  # A class on the page whose members it inherits.
    heading_depth: int = 3


def parameters_of(function: Any) -> list[inspect.Parameter]:
    return [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]


def member_entries(cls: type, prefix: str, skipped_bases: Sequence[type] = ()) -> list[Entry]:
    """List the documented methods and properties that fasttree gives a class, by name."""
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if base.__module__.partition(".")[0] == "fasttree" and base not in skipped_bases:
            members |= vars(base)
    entries = []
    for name, member in sorted(members.items()):
        if name.startswith("_") or f"{cls.__name__}.{name}" in INTERNAL or not member.__doc__:
            continue
        path = f"model.{name}" if name in HEADED_AS_MODEL else f"{prefix}.{name}"
        if isinstance(member, property | cached_property):
            entries.append(Entry(path, member.__doc__))
        elif isinstance(member, FunctionType | classmethod | staticmethod):
            parameters = parameters_of(getattr(cls, name))
            entries.append(Entry(f"{path}()", member.__doc__, name, parameters))
    return entries


def object_entry(obj: Any) -> Entry:
    parameters = None if obj in NOT_CONSTRUCTED else parameters_of(obj)
    return Entry(obj.__name__, obj.__doc__, obj.__name__, parameters)


def object_entries(*objects: Any) -> list[Entry]:
    """List functions and classes, with each class's members after it."""
    entries = []
    for obj in objects:
        if not inspect.isclass(obj):
            entries.append(object_entry(obj))
            continue
        bases = [base for base in obj.__mro__[1:] if base in objects]
        entries.append(object_entry(obj)._replace(base=bases[0] if bases else None))
        members = member_entries(obj, obj.__name__, bases)
        entries += [member._replace(heading_depth=4) for member in members]
    return entries


def own_entries(cls: type) -> list[Entry]:
    """List a class, and the members that it does not inherit."""
    members = member_entries(cls, cls.__name__, cls.__mro__[1:])
    return [object_entry(cls), *(member._replace(heading_depth=4) for member in members)]


def family_entries(word: str) -> list[Entry]:
    """List the members that a family's classes all have alike, less those of every estimator.

    Quantile forests have only the members in which they differ from the other forests.
    """
    if word == "quantile_forest":
        return member_entries(BaseQuantileForest, word, BaseQuantileForest.__mro__[1:])

    def shared(family: list[type]) -> list[Entry]:
        first, *rest = (member_entries(cls, word) for cls in family if cls not in QUANTILE_FORESTS)
        return [entry for entry in first if all(entry in entries for entries in rest)]

    of_every_estimator = [] if word == "model" else shared(ESTIMATORS)
    return [entry for entry in shared(FAMILIES[word]) if entry not in of_every_estimator]


def entries_by_section() -> dict[str, list[Entry]]:
    return {
        "Estimators": list(map(object_entry, ESTIMATORS)),
        **{f"Every {word}".replace("_", " "): family_entries(word) for word in FAMILIES},
        "Forests without a target": [entry for cls in UNSUPERVISED for entry in own_entries(cls)],
        "`fasttree`": object_entries(*(obj for obj in TOP_LEVEL if obj not in MODELS)),
        "Results": object_entries(*RESULTS),
        "`fasttree.plot`": object_entries(Display, *DISPLAYS),
        "`fasttree.data.files`": object_entries(open_files, Reading, Files, FileColumn),
        "`fasttree.datasets`": object_entries(make_table),
    }


# ---- Markdown. The generators yield blocks, which blank lines separate on the page.


def parse(docstring: str) -> NumpyDocString:
    return NumpyDocString(inspect.cleandoc(docstring))


def escape(text: str) -> str:
    """Keep what stands outside backticks from being read as Markdown or HTML."""
    return re.sub(r"(`.*?`)|(\*|<(?=\w))", lambda match: match[1] or "\\" + match[2], text)


def link(heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}](#{anchor})"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings)]
    lines += [[cell.replace("|", r"\|") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cells(item: Parameter) -> tuple[str, str, str]:
    """Return an item's names, type and description. Its default is left to the signature."""
    names = ", ".join(f"`{name}`" for name in item.name.split(", ") if name)
    type_text = re.sub(r", (default\b.*|optional)$", "", item.type)
    # Only the lines that begin a list's items keep their line breaks.
    lines = [re.sub("^- ", "<br>- ", escape(line.strip())) for line in item.desc if line]
    return names, escape(type_text), " ".join(lines)


def signature_blocks(entry: Entry) -> Iterator[str]:
    if entry.parameters:
        call = f"{entry.call_name}{inspect.Signature(entry.parameters)}".replace("'", '"')
        yield f"```text\n{textwrap.fill(call, 96, subsequent_indent='    ')}\n```"


def docstring_blocks(docstring: str) -> Iterator[str]:
    for section, content in parse(docstring).items():
        if not any(content):
            continue
        if section in ("Summary", "Extended Summary", "Notes", "Warnings"):
            yield escape("\n".join(content).strip())
        elif section == "Examples":
            yield "\n".join(["```pycon", *content, "```"])
        elif section in ("Parameters", "Other Parameters", "Attributes"):
            yield table([section.removesuffix("s"), "Type", "Description"], map(cells, content))
        elif section in ("Returns", "Yields", "Raises", "Warns") and len(content) == 1:
            _, type_text, description = cells(content[0])
            yield f"**{section}** {type_text}: {description}".removesuffix(": ")
        elif section in ("Returns", "Yields", "Raises", "Warns"):
            yield table([section, "Type", "Description"], map(cells, content))
        else:
            raise ValueError(f"The page cannot show the {section} section of:\n{docstring}")


def entry_blocks(entries: list[Entry]) -> Iterator[str]:
    for entry in entries:
        yield f"{'#' * entry.heading_depth} `{entry.heading}`"
        yield from signature_blocks(entry)
        yield from docstring_blocks(entry.docstring)
        if entry.base:
            yield f"It has the members of {link(f'`{entry.base.__name__}`')}."


def name_estimators(classes: set[type]) -> str:
    """Name some of the estimators by their families, as in "forest classifiers", if that fits."""
    if classes == set(ESTIMATORS):
        return "all"
    if classes == set(QUANTILE_FORESTS):
        return "quantile forests"
    words = [word for word in FAMILIES if word != "model" and classes <= set(FAMILIES[word])]
    if classes == set(ESTIMATORS).intersection(*(FAMILIES[word] for word in words)):
        return " ".join(reversed(words)) + "s"
    return ", ".join(f"`{cls.__name__}`" for cls in ESTIMATORS if cls in classes)


def merged_table(section: str) -> str:
    """Merge a section of all the estimators' docstrings, saying which estimators have each row."""
    classes_by_row: dict[tuple[str, str, str], set[type]] = {}
    for cls in ESTIMATORS:
        for item in parse(cls.__doc__)[section]:
            classes_by_row.setdefault(cells(item), set()).add(cls)
    names = [name for name, _, _ in classes_by_row]
    rows = [
        (name, name_estimators(classes), type_text, description)
        for (name, type_text, description), classes in classes_by_row.items()
    ]
    rows.sort(key=lambda row: names.index(row[0]))  # Keep the rows of one name together.
    return table([section.removesuffix("s"), "Of", "Type", "Description"], rows)


def estimator_blocks(entries: list[Entry]) -> Iterator[str]:
    """Give each estimator its signature and summary, and all of them two shared tables."""
    yield ESTIMATORS_INTRODUCTION
    yield from entry_blocks(
        [entry._replace(docstring=" ".join(parse(entry.docstring)["Summary"])) for entry in entries]
    )
    for section in ("Parameters", "Attributes"):
        yield f"### {section}"
        yield merged_table(section)


def make_page() -> str:
    contents = []
    body = []
    for title, entries in entries_by_section().items():
        blocks = list(estimator_blocks(entries) if title == "Estimators" else entry_blocks(entries))
        body += [f"## {title}", *blocks]
        headings = [block.removeprefix("### ") for block in blocks if block.startswith("### ")]
        contents.append((link(title), ", ".join(map(link, headings))))
    return "\n\n".join([INTRODUCTION, table(["Section", "Holds"], contents), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(make_page(), "utf-8", newline="\n")
