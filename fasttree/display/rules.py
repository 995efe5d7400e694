"""A table with a rule for each leaf."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fasttree.data.values import as_objects
from fasttree.display.conditions import Rule
from fasttree.display.description import Description, Subject
from fasttree.display.scales import Wording
from fasttree.display.tables import ResultTable


class RuleTable(ResultTable):
    """What `model.rules()` gives, which lists the columns.

    The `rule` column holds `Rule` objects. `to_dict` and `to_pandas` turn them into text with
    exact thresholds.
    """

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"rule": [own.text(exact=True) for own in self["rule"]]}


def _columns(subject: Subject, wording: Wording, max_depth: int | None) -> dict[str, np.ndarray]:
    tree = Description(subject, wording)
    view = subject.view
    ends = [node for node in tree.walk(max_depth) if node.is_folded or node.question is None]
    ends.sort(key=lambda node: node.id)
    ids = np.array([node.id for node in ends])
    columns = {
        "leaf": ids,
        "samples": view.n_node_samples[ids],
        "weight": view.weighted_n_node_samples[ids],
        "prediction": tree.predictions(ids),
    }
    if subject.model.classes:
        shares = view.value[ids].max(axis=2)
        columns["probability"] = shares[:, 0] if view.n_outputs == 1 else shares
    rules = as_objects([Rule(tuple(node.merged.values())) for node in ends])
    return columns | {"impurity": view.impurity[ids], "rule": rules}


def rule_table(
    subjects: Iterable[Subject], max_depth: int | None, show_missing: bool, numbered: bool
) -> RuleTable:
    """The rules of all `subjects`; if `numbered`, with a first column that says whose they are."""
    parts = [
        _columns(subject, Wording(show_missing=show_missing), max_depth) for subject in subjects
    ]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if numbered:
        sizes = [len(part["leaf"]) for part in parts]
        columns = {"tree": np.arange(len(parts)).repeat(sizes)} | columns
    return RuleTable(columns)
