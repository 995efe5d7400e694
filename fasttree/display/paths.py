"""Why a model predicts what it does for one row."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.values import as_objects, is_missing
from fasttree.display.conditions import Condition, Rule
from fasttree.display.description import Description, Subject, merge, path_to
from fasttree.display.scales import BY_INFINITY, Scale, Wording
from fasttree.display.tables import NO_MATH, ResultTable, as_html
from fasttree.display.words import counted, printable, value_text, with_share

_MOST_LEVELS = 4


class Outcome(NamedTuple):
    """A row as given (`cells`) and as the model reads it (`numbers`), and what it predicts."""

    cells: list[Any]
    numbers: list[float]
    prediction: Any
    probabilities: Any


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """One row's way through a tree.

    row            its values, in the order of the model's features
    prediction     as `predict` gives it
    probabilities  {class: share}, a list of them for several outputs, or None in regression
    steps          a table with a line per question: its node, the feature, the row's value, the
                   answer, and the samples and prediction of the node that the answer leads to
    rule           the merged conditions; every row that meets them gets this prediction
    path           the ids in `tree_` from the root to the leaf
    leaf, samples  the last of those, and its number of training rows
    """

    row: list[Any]
    prediction: Any
    probabilities: Any
    steps: ResultTable
    rule: Rule
    path: list[int]
    samples: int

    @property
    def leaf(self) -> int:
        return self.path[-1]

    def _source(self) -> str:
        return f"leaf {self.leaf}, which holds {counted(self.samples, 'training row')}"

    def __repr__(self) -> str:
        return _as_text(_headline(self, self._source()), self.steps)

    def _repr_html_(self) -> str:
        return _as_markup(_headline(self, self._source()), self.steps)


@dataclass(frozen=True, repr=False, eq=False)
class ForestExplanation:
    """One row's ways through a forest. `row`, `prediction`, `probabilities` and `rule` are as in
    `Explanation`.

    features  a table with a line per feature that some tree asked about, most asked first: the
              row's value, how many trees asked, and the values that answer all of them alike
    trees     a table with each tree's leaf and prediction
    """

    row: list[Any]
    prediction: Any
    probabilities: Any
    features: ResultTable
    rule: Rule
    trees: ResultTable

    def _source(self) -> str:
        own = self.trees["prediction"]
        source = counted(len(self.trees), "tree")
        if self.probabilities is not None:
            n_agreeing = (own == self.prediction).reshape(len(own), -1).all(axis=1).sum()
            return f"{source}, of which {n_agreeing:,} predict the same"
        if own.ndim > 1:
            return source
        return f"{source}, which range from {value_text(own.min())} to {value_text(own.max())}"

    def __repr__(self) -> str:
        return _as_text(_headline(self, self._source()), self.features)

    def _repr_html_(self) -> str:
        return _as_markup(_headline(self, self._source()), self.features)


def _headline(result: Explanation | ForestExplanation, source: str) -> str:
    values = np.atleast_1d(result.prediction)
    shares = result.probabilities
    if shares is None:
        texts = list(map(value_text, values))
    else:
        pairs = zip(values, shares if isinstance(shares, list) else [shares], strict=True)
        texts = [with_share(printable(label), max(own.values())) for label, own in pairs]
    return f"Prediction: {', '.join(texts)}, from {source}"


def _as_text(headline: str, table: ResultTable) -> str:
    return f"{headline}\n{table!r}" if len(table) else headline


def _as_markup(headline: str, table: ResultTable) -> str:
    body = table._repr_html_() if len(table) else ""
    return f'<div class="{NO_MATH}"><p><b>{as_html(headline)}</b></p>{body}</div>'


def _answer(condition: Condition, outcome: Outcome) -> tuple[str, str]:
    """The row's value and the condition, unrounded if rounding would make them disagree."""
    scale = condition.scale
    cell = outcome.cells[scale.feature]
    number = outcome.numbers[scale.feature]
    is_nan = math.isnan(number)
    if is_nan or (scale.levels and number == scale.levels.unnamed):
        kind = "rare or unseen" if scale.levels and scale.levels.n_rare else "unseen"
        value = "missing" if is_missing(cell) else f"{printable(cell)} ({kind})"
        return value, condition.text(is_nan, most_levels=_MOST_LEVELS)
    if scale.levels:
        return scale.level_texts[int(number)], condition.text(False, most_levels=_MOST_LEVELS)
    shown = number if scale.times else scale.rounded(number)
    low = condition.low
    high = condition.high
    if abs(number) >= BY_INFINITY:
        exact = math.isfinite(number)
    else:
        exact = shown > scale.rounded(high) or (low is not None and shown <= scale.rounded(low))
    return scale.exact_text(number if exact else shown), condition.text(False, exact)


def _answers(conditions: list[Condition], outcome: Outcome) -> tuple[np.ndarray, ...]:
    """Columns of names, values and conditions."""
    lines = [(own.name, *_answer(own, outcome)) for own in conditions]
    return tuple(as_objects([line[place] for line in lines]) for place in range(3))


def explain_tree(subject: Subject, leaf: int, outcome: Outcome) -> Explanation:
    tree = Description(subject, Wording())
    path = path_to(subject.view, leaf)
    conditions = list(tree.steps(path))
    merged: dict[int, Condition] = reduce(merge, conditions, {})
    names, values, answers = _answers(conditions, outcome)
    ids = np.array(path)
    sizes = subject.view.n_node_samples
    steps = {"node": ids[:-1], "feature": names, "value": values, "answer": answers}
    steps |= {"samples": sizes[ids[1:]], "prediction": tree.predictions(ids[1:])}
    told = outcome.cells, outcome.prediction, outcome.probabilities
    return Explanation(
        *told, ResultTable(steps), Rule(tuple(merged.values())), path, sizes.item(leaf)
    )


def explain_forest(
    subjects: Iterable[Subject], positions: np.ndarray, predictions: np.ndarray, outcome: Outcome
) -> ForestExplanation:
    """`positions` and `predictions` have each tree's leaf, as in `Trees.nodes`, and result."""
    scales: dict[int, Scale] = {}
    merged: dict[int, Condition] = {}
    asking: Counter[int] = Counter()
    leaves = []
    for subject, position in zip(subjects, positions, strict=True):
        leaves.append(int(subject.view.node_ids(position)))
        tree = Description(subject, Wording(), scales)
        conditions = list(tree.steps(path_to(subject.view, leaves[-1])))
        merged = reduce(merge, conditions, merged)
        asking.update({own.feature for own in conditions})
    ranked = asking.most_common()
    conditions = [merged[feature] for feature, _ in ranked]
    names, values, answers = _answers(conditions, outcome)
    counts = np.array([count for _, count in ranked], int)
    features = {"feature": names, "value": values, "trees": counts, "condition": answers}
    trees = {"tree": np.arange(len(leaves)), "leaf": np.array(leaves), "prediction": predictions}
    told = outcome.cells, outcome.prediction, outcome.probabilities
    return ForestExplanation(
        *told, ResultTable(features), Rule(tuple(conditions)), ResultTable(trees)
    )
