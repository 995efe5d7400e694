"""Make a table with a decision rule for each leaf."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fasttree.data.numeric import as_objects
from fasttree.display.conditions import Rule
from fasttree.display.description import Description, FittedTree
from fasttree.display.formatting import TextOptions
from fasttree.display.result_table import ResultTable
from fasttree.public import with_plain_signatures


@with_plain_signatures
class RuleTable(ResultTable):
    """The result of `model.rules()`, with a row for each leaf.

    `to_dict` and `to_pandas` turn the rules into text with exact thresholds.

    Attributes
    ----------
    tree : ndarray of shape (n_leaves,)
        Only for a forest: the tree's number.
    leaf : ndarray of shape (n_leaves,)
        The node's id in `tree_`, as `apply` gives it.
    samples, weight : ndarray of shape (n_leaves,)
        Its number of training rows, and their total weight.
    prediction : ndarray of shape (n_leaves,) or (n_leaves, n_outputs)
        Its class or value.
    probability : ndarray of shape (n_leaves,) or (n_leaves, n_outputs)
        Only for a classifier: the share of that class.
    impurity : ndarray of shape (n_leaves,)
        Its impurity, by the model's criterion.
    rule : ndarray of shape (n_leaves,)
        The `Rule` that exactly the rows that reach the leaf meet.
    """

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"rule": [rule.text(exact=True) for rule in self["rule"]]}


def _columns(
    tree: FittedTree, options: TextOptions, max_depth: int | None
) -> dict[str, np.ndarray]:
    description = Description(tree, options)
    view = tree.view
    leaves = [node for node in description.shown_nodes(max_depth) if node.is_terminal]
    leaves.sort(key=lambda node: node.id)
    ids = np.array([node.id for node in leaves])
    columns = {
        "leaf": ids,
        "samples": view.n_node_samples[ids],
        "weight": view.weighted_n_node_samples[ids],
        "prediction": description.predictions(ids),
    }
    if tree.model.classes:
        shares = description.leaders(ids).first_shares
        columns["probability"] = shares[:, 0] if view.n_outputs == 1 else shares
    columns["impurity"] = view.impurity[ids]
    columns["rule"] = as_objects([Rule(tuple(node.path_conditions.values())) for node in leaves])
    return columns


def rule_table(
    trees: Iterable[FittedTree], max_depth: int | None, show_missing: bool | str, numbered: bool
) -> RuleTable:
    """List the rules of all `trees`. If `numbered`, a first column gives each rule's tree."""
    options = TextOptions(show_missing=show_missing)
    by_tree = [_columns(tree, options, max_depth) for tree in trees]
    columns = {name: np.concatenate([part[name] for part in by_tree]) for name in by_tree[0]}
    if numbered:
        n_rules = [len(part["leaf"]) for part in by_tree]
        columns = {"tree": np.arange(len(by_tree)).repeat(n_rules)} | columns
    return RuleTable(columns)
