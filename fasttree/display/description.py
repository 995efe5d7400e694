"""Describe a tree's nodes in words and colours, for text, DOT, HTML and Matplotlib to render."""

import math
from collections.abc import Collection
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fasttree.display import colours
from fasttree.display.conditions import Condition, add_condition, to_bit_mask
from fasttree.display.formatting import FeatureFormatter, TextOptions, name_feature
from fasttree.display.strings import counted, number_text, spread_of, value_text, with_share
from fasttree.model.model import Model
from fasttree.model.tree_view import TreeView

# An inner node's class shares are added up from its leaves', with this relative rounding error.
_SHARE_TOLERANCE = 2.0**-44
_SHARES_AT_ONCE = 1 << 18

NodeIds = np.ndarray | list[int]
Branch = tuple[int, Condition]  # A child of a split, and the condition that sends a row to it.


class FittedTree(NamedTuple):
    """One tree of `model`, and the name of its criterion."""

    model: Model
    view: TreeView
    criterion: str


class Leaders(NamedTuple):
    """(n_nodes, n_outputs) each: the predicted class, the largest share, and that of the next."""

    numbers: np.ndarray
    first_shares: np.ndarray
    second_shares: np.ndarray


class ShownNode(NamedTuple):
    """A node that is shown.

    Attributes
    ----------
    id, parent : int
        Its id in `tree_`, and its parent's. The root's parent is -1.
    depth : int
        0 at the root.
    condition : Condition or None
        The condition of the branch that leads here. None at the root.
    answer : bool
        Whether that branch answers yes to the parent's question.
    question : Condition or None
        The condition of this node's yes branch. None at a leaf.
    n_leaves : int
        The leaves at and below it.
    is_folded : bool
        Whether it has children that are not shown.
    path_conditions : dict of int to Condition
        By feature, the merged conditions from the root down to here.
    """

    id: int
    parent: int
    depth: int
    condition: Condition | None
    answer: bool
    question: Condition | None
    n_leaves: int
    is_folded: bool
    path_conditions: dict[int, Condition]

    @property
    def is_terminal(self) -> bool:
        """Whether nothing is shown below it: it is a leaf, or folded."""
        return self.question is None or self.is_folded

    @property
    def folded_text(self) -> str:
        """What a folded node says in place of its children."""
        return f"{self.n_leaves:,} leaves below"


def path_to(view: TreeView, leaf: int) -> list[int]:
    """Return the ids of the nodes from the root to `leaf`."""
    path = [0]
    right_children = view.children_right
    while (node := path[-1]) != leaf:
        # Ids are in preorder: the left child follows its parent, and the right one its subtree.
        right = right_children.item(node)
        path.append(right if leaf >= right else node + 1)
    return path


def depth_within(view: TreeView, max_nodes: int) -> int:
    """Return the greatest depth down to which the tree has at most `max_nodes` nodes."""
    totals = np.bincount(view.compute_node_depths() - 1).cumsum()
    return int(totals.searchsorted(max_nodes, side="right")) - 1


def _check_names(argument: str, names: Any, count: int, things: str) -> None:
    if isinstance(names, str) or not hasattr(names, "__len__") or len(names) != count:
        raise ValueError(f"{argument} must hold a name for each of the {count} {things}.")


class Description:
    """The conditions, predictions and colours of one tree's nodes.

    Parameters
    ----------
    tree : FittedTree
        The tree to describe.
    options : TextOptions
        How names and numbers are written.
    formatters : dict of int to FeatureFormatter, default=None
        A cache by feature, which the trees of a forest may share.
    """

    def __init__(
        self,
        tree: FittedTree,
        options: TextOptions,
        formatters: dict[int, FeatureFormatter] | None = None,
    ) -> None:
        self.model = tree.model
        self.view = tree.view
        self.criterion = tree.criterion
        self.options = options
        self._formatters = {} if formatters is None else formatters
        self._class_numbers: dict[int, list[int]] = {}  # Of each shown node, for each output.
        self._given_names = None
        if (names := options.feature_names) is not None:
            _check_names("feature_names", names, self.view.n_features, "features")
            self._given_names = list(names)

    # ---- Conditions

    def _formatter(self, feature: int) -> FeatureFormatter:
        if feature not in self._formatters:
            schema = self.model.schema
            if self._given_names:
                label = self._given_names[feature]
            else:
                label = name_feature(schema, feature, self.options.unnamed)
            had_missing = self.model.had_missing(feature)
            formatter = FeatureFormatter(feature, label, schema[feature], self.options, had_missing)
            self._formatters[feature] = formatter
        return self._formatters[feature]

    def _branches(self, node: int) -> tuple[Branch, Branch]:
        """Return a split's yes and no branches. The yes is the one with the simpler condition."""
        view = self.view
        formatter = self._formatter(view.feature.item(node))
        threshold = view.threshold_or_nan.item(node)
        missing_left = bool(view.missing_go_to_left.item(node))
        if formatter.levels is None:
            left = Condition(formatter, None, threshold, 0, missing_left)
            right = Condition(formatter, threshold, math.inf, 0, not missing_left)
            right_is_simpler = threshold == math.inf  # Only missing values go right.
        else:
            n_levels = formatter.levels.n_numbers
            if math.isnan(threshold):  # Unordered levels.
                left_mask = to_bit_mask(view.levels_go_to_left(node, n_levels))
                right_is_simpler = 2 * left_mask.bit_count() + missing_left > n_levels
            else:
                left_mask = to_bit_mask(np.arange(n_levels) <= threshold)
                right_is_simpler = left_mask == formatter.all_levels
            right_mask = formatter.all_levels ^ left_mask
            left = Condition(formatter, None, math.inf, left_mask, missing_left)
            right = Condition(formatter, None, math.inf, right_mask, not missing_left)
        left_branch = (node + 1, left)
        right_branch = (view.children_right.item(node), right)
        return (right_branch, left_branch) if right_is_simpler else (left_branch, right_branch)

    def conditions_along(self, path: list[int]) -> list[Condition]:
        """Return the condition of each branch along a path of node ids."""
        return [dict(self._branches(parent))[child] for parent, child in pairwise(path)]

    def shown_nodes(
        self, max_depth: int | None = None, unfolded: Collection[int] = ()
    ) -> list[ShownNode]:
        """List the nodes down to `max_depth`, and the children of the `unfolded` nodes.

        They come in preorder, with each yes branch before its no branch.
        """
        nodes = []
        right_children = self.view.children_right
        # `end` is the id after the last one in the node's subtree.
        stack: list[Any] = [(0, -1, 0, None, True, self.view.node_count, {})]
        while stack:
            node, parent, depth, condition, answer, end, merged = stack.pop()
            question = None
            is_folded = False
            if (right := right_children.item(node)) >= 0:
                yes, no = self._branches(node)
                _, question = yes
                is_folded = max_depth is not None and depth >= max_depth and node not in unfolded
                for child, to_child in (no, yes):
                    # A folded node needs this too: it keeps the threshold of the node's question
                    # from reading like one above it.
                    narrowed = add_condition(merged, to_child)
                    child_end = end if child == right else right
                    if not is_folded:
                        is_yes = to_child is question
                        stack.append(
                            (child, node, depth + 1, to_child, is_yes, child_end, narrowed)
                        )
            n_leaves = (end - node + 1) // 2
            nodes.append(
                ShownNode(
                    node, parent, depth, condition, answer, question, n_leaves, is_folded, merged
                )
            )
        if self.model.classes:  # One call for all nodes is far quicker than one for each.
            ids = [node.id for node in nodes]
            self._class_numbers.update(zip(ids, self.leaders(ids).numbers.tolist(), strict=True))
        return nodes

    @cached_property
    def _features_with_learned_missing(self) -> set[int]:
        """The features on which some split does not send missing values to its larger child."""
        view = self.view
        splits = np.flatnonzero(view.children_right >= 0)
        n_left = view.n_node_samples[splits + 1]
        n_right = view.n_node_samples[view.children_right[splits]]
        missing_left = view.missing_go_to_left[splits] != 0
        is_learned = missing_left != (n_left > n_right)
        return set(view.feature[splits[is_learned]].tolist())

    def marks_missing(self, node: ShownNode) -> bool:
        """Return whether the branch to `node` should say that missing values take it."""
        condition = node.condition
        if condition is None or not condition.missing or condition.is_only_missing:
            return False
        if self.options.show_missing != "auto":
            return bool(self.options.show_missing)
        if condition.formatter.had_missing is not None:
            return condition.formatter.had_missing
        # A model from scikit-learn or an earlier release has only its splits to go by.
        levels = condition.formatter.levels
        if levels is not None and not levels.ordered and node.answer:
            return True  # Nobody expects a missing value to be in a listed set.
        return condition.feature in self._features_with_learned_missing

    def branch_text(self, node: ShownNode) -> str:
        """Write the condition of the branch that leads to `node`."""
        if node.condition is None:
            return "all rows"
        is_marked = self.marks_missing(node) or node.condition.is_only_missing
        return node.condition.text(is_marked and self.options.show_missing)

    # ---- Predictions

    @cached_property
    def class_names(self) -> list[list[str]]:
        """The names of each output's classes. Empty for a regressor."""
        given = self.options.class_names
        classes = self.model.classes
        is_flag = isinstance(given, bool | np.bool_)
        if is_flag and given:
            return [[f"y[{number}]" for number in range(len(labels))] for labels in classes]
        by_output: Any = classes
        if classes and given is not None and not is_flag:
            if len(classes) > 1:
                things = "outputs, as a list of its classes"
                _check_names("class_names", given, len(classes), things)
            by_output = [given] if len(classes) == 1 else list(given)
            for names, labels in zip(by_output, classes, strict=True):
                _check_names("class_names", names, len(labels), "classes")
        return [list(map(self.options.name_text, names)) for names in by_output]

    def leaders(self, nodes: NodeIds) -> Leaders:
        """Return the leading classes of some nodes. The first wins a tie, as in `prune`."""
        view = self.view
        n_at_once = max(1, _SHARES_AT_ONCE // (view.n_outputs * view.max_n_classes))
        parts = []
        for start in range(0, len(nodes) or 1, n_at_once):
            ids = np.asarray(nodes[start : start + n_at_once], np.intp)
            shares = view.values_of(ids)
            first = shares.max(axis=2)
            tolerance = np.where(view.children_right[ids] >= 0, _SHARE_TOLERANCE, 0.0)
            min_winning_share = first * (1 - tolerance)[:, None]
            numbers = (shares >= min_winning_share[:, :, None]).argmax(axis=2)
            np.put_along_axis(shares, numbers[:, :, None], 0.0, axis=2)
            parts.append((numbers, first, shares.max(axis=2)))
        return Leaders._make(map(np.concatenate, zip(*parts, strict=True)))

    def predictions(self, nodes: NodeIds) -> np.ndarray:
        """Return (n_nodes,) or (n_nodes, n_outputs) classes or values, as `predict` does."""
        classes = self.model.classes
        if not classes:
            values = self.view.value[nodes, :, 0]
            return values[:, 0] if self.view.n_outputs == 1 else values
        numbers = self.leaders(nodes).numbers
        columns = [labels[numbers[:, output]] for output, labels in enumerate(classes)]
        return columns[0] if len(columns) == 1 else np.stack(columns, axis=1, dtype=object)

    def prediction_texts(self, node: int) -> list[str]:
        """Write the prediction of one of the `shown_nodes`, for each output."""
        if self.class_names:
            numbers = self._class_numbers[node]
            return [names[number] for names, number in zip(self.class_names, numbers, strict=True)]
        values = self.view.value[node, :, 0].tolist()
        return list(map(self.figure_text, values, self._value_spreads))

    @cached_property
    def _value_spreads(self) -> list[float]:
        """The range of a regression tree's values, for each output."""
        return spread_of(self.view.value[:, :, 0]).tolist()

    def figure_text(self, value: float, spread: float = 0.0) -> str:
        """Write a value, weight or impurity: with the decimals that were set, or for reading."""
        options = self.options
        if options.digits:
            return value_text(value, spread, options.decimals if options.padded else 0)
        return number_text(value, options.decimals, options.padded)

    def impurity_text(self, node: int) -> str:
        """Write a node's impurity. A classifier's has a known scale, so fixed decimals suit it."""
        impurity = self.view.impurity.item(node)
        if self.model.classes:
            return number_text(impurity, self.options.decimals)
        return self.figure_text(impurity)

    def prediction_text(self, node: int) -> str:
        """Write a node's prediction, as a list if there are several outputs."""
        texts = self.prediction_texts(node)
        return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"

    def shares(self, node: int) -> list[list[float]]:
        """Return a node's class shares for each output of a classifier."""
        padded = self.view.values_of([node])[0].tolist()
        counts = self.model.output_spec.class_counts
        return [shares[:n_classes] for shares, n_classes in zip(padded, counts, strict=True)]

    def prediction_with_share(self, node: int) -> str:
        """Write a node's prediction, with its share for a classifier of one output."""
        text = self.prediction_text(node)
        return with_share(text, max(self.shares(node)[0])) if len(self.model.classes) == 1 else text

    def size_text(self, node: ShownNode) -> str:
        """Write a node's number of rows and, if it is folded, of leaves."""
        rows = counted(self.view.n_node_samples.item(node.id), "row")
        return f"{rows}, {node.folded_text}" if node.is_folded else rows

    def fill_colours(self, nodes: list[ShownNode], palette: list[str] | None = None) -> list[str]:
        """Colour nodes by class, by value or, if there are several outputs, by impurity.

        A class's colour is paler where it leads the second class by less. A `palette` gives the
        classes' colours, or one colour whose tints stand for values.
        """
        view = self.view
        ids = [node.id for node in nodes]
        if len(self.model.classes) != 1:
            values = view.value[ids, 0, 0] if view.n_outputs == 1 else -view.impurity[ids]
            values = np.nan_to_num(values)
            return colours.value_colours(
                values, values.min(), values.max(), palette[0] if palette else None
            )
        numbers, first, second = (column[:, 0] for column in self.leaders(ids))
        leads = (first - second) / (1 - second)
        strengths = (leads if palette else 0.06 + 0.56 * leads).tolist()
        palette = palette or colours.class_colours(view.max_n_classes)
        return [
            colours.tint(palette[number], strength)
            for number, strength in zip(numbers.tolist(), strengths, strict=True)
        ]
