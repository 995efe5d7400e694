"""Explain why a model predicts what it does for one row."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.numeric import as_objects, is_missing
from fasttree.device import to_host
from fasttree.display.conditions import Condition, Rule, add_condition
from fasttree.display.description import Description, FittedTree, path_to
from fasttree.display.formatting import INFINITY_THRESHOLD, FeatureFormatter, TextOptions
from fasttree.display.result_table import NO_MATH_CLASSES, ResultTable, escape_html
from fasttree.display.single_row import read_row
from fasttree.display.strings import counted, printable, spread_of, value_text, with_share
from fasttree.prediction import Predictor, Query
from fasttree.public import with_plain_signatures

_MAX_LEVELS_LISTED = 4

Probabilities = dict[Any, float] | list[dict[Any, float]] | None


class PredictedRow(NamedTuple):
    """A row as it was given (`cells`) and as the model reads it (`numbers`), and its prediction."""

    cells: list[Any]
    numbers: list[float]
    prediction: Any
    probabilities: Probabilities


@with_plain_signatures
@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """One row's path through a tree.

    Attributes
    ----------
    row : list
        The row's values, in the order of the model's features.
    prediction : label, float or ndarray of shape (n_outputs,)
        As `predict` gives it.
    probabilities : dict, list of dict or None
        The share of each class. A list for several outputs, and None in regression.
    steps : ResultTable
        A line for each split on the path: its `node`, the `feature`, the row's `value`, the
        `answer`, and the `samples` and `prediction` of the node that the answer leads to.
    rule : Rule
        The merged conditions. Every row that meets them gets this prediction.
    path : list of int
        The ids in `tree_`, from the root to the leaf.
    leaf : int
        The last of those ids.
    samples : int
        The leaf's number of training rows.
    """

    row: list[Any]
    prediction: Any
    probabilities: Probabilities
    steps: ResultTable
    rule: Rule
    path: list[int]
    samples: int

    @property
    def leaf(self) -> int:
        return self.path[-1]

    def _headline(self) -> str:
        size = counted(self.samples, "training row")
        prediction = _prediction_text(self, self.steps["prediction"])
        return f"{prediction}, from leaf {self.leaf}, which holds {size}"

    def __repr__(self) -> str:
        return _as_text(self._headline(), self.steps)

    def _repr_html_(self) -> str:
        return _as_html(self._headline(), self.steps)


@with_plain_signatures
@dataclass(frozen=True, repr=False, eq=False)
class ForestExplanation:
    """One row's paths through the trees of a forest.

    Attributes
    ----------
    row : list
        The row's values, in the order of the model's features.
    prediction : label, float or ndarray of shape (n_outputs,)
        As `predict` gives it.
    probabilities : dict, list of dict or None
        The share of each class. A list for several outputs, and None in regression.
    features : ResultTable
        A line for each `feature` that some tree asked about, the most asked first: the row's
        `value`, how many `trees` asked, and the `condition` under which all give the same answers.
    rule : Rule
        Those conditions. Every row that meets them gets this prediction.
    trees : ResultTable
        Each `tree` with its `leaf` and `prediction`.
    """

    row: list[Any]
    prediction: Any
    probabilities: Probabilities
    features: ResultTable
    rule: Rule
    trees: ResultTable

    def _headline(self) -> str:
        by_tree = self.trees["prediction"]
        headline = f"{_prediction_text(self, by_tree)}, from {counted(len(self.trees), 'tree')}"
        if self.probabilities is not None:
            agrees = (by_tree == self.prediction).reshape(len(by_tree), -1).all(axis=1)
            return f"{headline}, of which {agrees.sum():,} predict the same"
        if by_tree.ndim > 1:
            return headline
        lowest = value_text(by_tree.min(), spread_of(by_tree))
        highest = value_text(by_tree.max(), spread_of(by_tree))
        return f"{headline}, which range from {lowest} to {highest}"

    def __repr__(self) -> str:
        return _as_text(self._headline(), self.features)

    def _repr_html_(self) -> str:
        return _as_html(self._headline(), self.features)


def _prediction_text(explanation: Explanation | ForestExplanation, others: np.ndarray) -> str:
    """Write the prediction, rounded as the `others` that are shown beside it."""
    predictions = np.atleast_1d(explanation.prediction)
    probabilities = explanation.probabilities
    if probabilities is None:
        texts = list(map(value_text, predictions, np.atleast_1d(spread_of(others))))
    else:
        by_output = probabilities if isinstance(probabilities, list) else [probabilities]
        texts = [
            with_share(printable(label), max(shares.values()))
            for label, shares in zip(predictions, by_output, strict=True)
        ]
    return f"Prediction: {', '.join(texts)}"


def _as_text(headline: str, table: ResultTable) -> str:
    return f"{headline}\n{table!r}" if len(table) else headline


def _as_html(headline: str, table: ResultTable) -> str:
    body = table._repr_html_() if len(table) else ""
    return f'<div class="{NO_MATH_CLASSES}"><p><b>{escape_html(headline)}</b></p>{body}</div>'


def _value_and_answer(condition: Condition, row: PredictedRow) -> tuple[str, str]:
    """Write the row's value and the condition, unrounded if rounding would make them disagree."""
    formatter = condition.formatter
    levels = formatter.levels
    cell = row.cells[condition.feature]
    number = row.numbers[condition.feature]
    is_nan = math.isnan(number)
    if is_nan or levels:
        if is_nan or (levels and number == levels.unnamed):
            kind = "rare or unseen" if levels and levels.n_rare else "unseen"
            value = "missing" if is_missing(cell) else f"{printable(cell)} ({kind})"
        else:
            value = formatter.level_texts[int(number)]
        return value, condition.text(show_missing=is_nan, most_levels=_MAX_LEVELS_LISTED)
    shown = number if formatter.times else formatter.rounded(number)
    if abs(number) >= INFINITY_THRESHOLD:
        exact = math.isfinite(number)  # Rounded, the condition would call a huge value infinite.
    else:
        seems_too_low = condition.low is not None and shown <= formatter.rounded(condition.low)
        exact = seems_too_low or shown > formatter.rounded(condition.high)
    value = formatter.exact_text(number if exact else shown)
    return value, condition.text(show_missing=False, exact=exact)


def _answer_columns(
    conditions: list[Condition], row: PredictedRow
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a column each of the features' names, the row's values and the conditions' texts."""
    pairs = [_value_and_answer(condition, row) for condition in conditions]
    return (
        as_objects([condition.name for condition in conditions]),
        as_objects([value for value, _ in pairs]),
        as_objects([answer for _, answer in pairs]),
    )


def _explain_tree(tree: FittedTree, leaf: int, row: PredictedRow) -> Explanation:
    """Explain a row that reaches the node with the id `leaf`."""
    description = Description(tree, TextOptions())
    path = path_to(tree.view, leaf)
    conditions = description.conditions_along(path)
    merged: dict[int, Condition] = reduce(add_condition, conditions, {})
    names, values, answers = _answer_columns(conditions, row)
    ids = np.array(path)
    n_samples = tree.view.n_node_samples
    steps = {
        "node": ids[:-1],
        "feature": names,
        "value": values,
        "answer": answers,
        "samples": n_samples[ids[1:]],
        "prediction": description.predictions(ids[1:]),
    }
    return Explanation(
        row=row.cells,
        prediction=row.prediction,
        probabilities=row.probabilities,
        steps=ResultTable(steps),
        rule=Rule(tuple(merged.values())),
        path=path,
        samples=n_samples.item(leaf),
    )


def _explain_forest(
    trees: Iterable[FittedTree], positions: np.ndarray, predictions: np.ndarray, row: PredictedRow
) -> ForestExplanation:
    """Explain a row by feature, over all the trees of a forest.

    Parameters
    ----------
    trees : iterable of FittedTree
        The forest's trees.
    positions : ndarray of shape (n_trees,)
        The position in `Trees.nodes` of the row's leaf in each tree.
    predictions : ndarray of shape (n_trees,) or (n_trees, n_outputs)
        Each tree's prediction.
    row : PredictedRow
        The row, and the forest's prediction.
    """
    formatters: dict[int, FeatureFormatter] = {}
    merged: dict[int, Condition] = {}
    n_trees_asking: Counter[int] = Counter()
    leaves = []
    for tree, position in zip(trees, positions, strict=True):
        leaf = int(tree.view.node_ids(position))
        leaves.append(leaf)
        description = Description(tree, TextOptions(), formatters)
        conditions = description.conditions_along(path_to(tree.view, leaf))
        merged = reduce(add_condition, conditions, merged)
        n_trees_asking.update({condition.feature for condition in conditions})
    ranked = n_trees_asking.most_common()
    conditions = [merged[feature] for feature, _ in ranked]
    names, values, answers = _answer_columns(conditions, row)
    counts = np.array([count for _, count in ranked], int)
    by_feature = {"feature": names, "value": values, "trees": counts, "condition": answers}
    by_tree = {"tree": np.arange(len(leaves)), "leaf": np.array(leaves), "prediction": predictions}
    return ForestExplanation(
        row=row.cells,
        prediction=row.prediction,
        probabilities=row.probabilities,
        features=ResultTable(by_feature),
        rule=Rule(tuple(conditions)),
        trees=ResultTable(by_tree),
    )


def _class_shares(query: Query) -> Probabilities:
    """Return one row's share of each class, by label."""
    model = query.model
    if not model.classes:
        return None
    shares = to_host(query.values())[0].tolist()
    by_output = [
        dict(zip(labels.tolist(), shares[classes], strict=True))
        for labels, classes in zip(model.classes, model.output_spec.class_slices(), strict=True)
    ]
    return by_output if len(by_output) > 1 else by_output[0]


def explain_row(
    predictor: Predictor, trees: Iterator[FittedTree], row: Any
) -> Explanation | ForestExplanation:
    """Predict one row, and explain it by the `trees` of the predictor's model."""
    model = predictor.model
    single_row = read_row(row, model.schema)
    query = predictor.query(single_row.X)
    positions = to_host(query.leaves())[0]
    predicted = PredictedRow(
        cells=single_row.cells,
        numbers=query.table.rows(0, 1)[0].tolist(),
        prediction=to_host(query.predictions())[0],
        probabilities=_class_shares(query),
    )
    if not model.is_forest:
        tree = next(trees)
        return _explain_tree(tree, int(tree.view.node_ids(positions[0])), predicted)
    votes = [
        to_host(query._replace(model=model.single_tree(number)).predictions())
        for number in range(model.n_trees)
    ]
    return _explain_forest(trees, positions, np.concatenate(votes), predicted)
