"""A tree's nodes in words and colours, which text, DOT, HTML and Matplotlib all render."""

import math
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fasttree.display import colours
from fasttree.display.conditions import Condition
from fasttree.display.scales import Scale, Wording, name_feature
from fasttree.display.words import counted, number_text, value_text, with_share
from fasttree.model.model import Model
from fasttree.model.tree_view import TreeView

_MERGING_ERROR = 2.0**-44  # A split's shares are merged from its leaves', which rounds them.


class Subject(NamedTuple):
    """One tree of `model`, and the name of its criterion."""

    model: Model
    view: TreeView
    criterion: str


class Node(NamedTuple):
    """A node that is shown. Ids are those of `tree_`.

    condition  of the branch that leads here; None at the root, whose `parent` is -1
    answer     whether that branch is the yes to its parent's question
    question   the condition of its own yes branch; None at a leaf
    n_leaves   at and below it. If it `is_folded`, none of them is shown.
    merged     by feature, the conditions from the root down to here
    """

    id: int
    parent: int
    depth: int
    condition: Condition | None
    answer: bool
    question: Condition | None
    n_leaves: int
    is_folded: bool
    merged: dict[int, Condition]


def path_to(view: TreeView, leaf: int) -> list[int]:
    """The nodes from the root to `leaf`. In preorder, a left subtree ends at the right child."""
    path = [0]
    rights = view.children_right
    while path[-1] != leaf:
        right = rights.item(path[-1])
        path.append(right if leaf >= right else path[-1] + 1)
    return path


def depth_within(view: TreeView, most_nodes: int) -> int:
    """The greatest depth down to which the tree has at most `most_nodes`."""
    totals = np.bincount(view.compute_node_depths() - 1).cumsum()
    return int(totals.searchsorted(most_nodes, side="right")) - 1


def _check_count(argument: str, names: Any, count: int, things: str) -> None:
    if isinstance(names, str) or not hasattr(names, "__len__") or len(names) != count:
        raise ValueError(f"{argument} must hold a name for each of the {count} {things}.")


class Description:
    """The words for one tree. Trees of a forest may share their `scales`."""

    def __init__(
        self, subject: Subject, wording: Wording, scales: dict[int, Scale] | None = None
    ) -> None:
        self.model, self.view, self.criterion = subject
        self.wording = wording
        self._scales = {} if scales is None else scales
        self._given_names = None
        if (names := wording.feature_names) is not None:
            _check_count("feature_names", names, self.view.n_features, "features")
            self._given_names = list(names)

    # ---- Questions

    def scale(self, feature: int) -> Scale:
        if feature not in self._scales:
            schema = self.model.schema
            label = name_feature(schema, feature, self.wording.unnamed)
            if self._given_names:
                label = self._given_names[feature]
            self._scales[feature] = Scale(feature, label, schema[feature], self.wording)
        return self._scales[feature]

    def branches(self, node: int) -> list[tuple[int, Condition]]:
        """A split's children and their conditions. The first, the yes, is the simpler to ask."""
        view = self.view
        scale = self.scale(view.feature.item(node))
        threshold = view.threshold.item(node)
        missing_left = bool(view.missing_go_to_left.item(node))
        if scale.levels is None:
            left = Condition(scale, None, threshold, 0, missing_left)
            right = Condition(scale, threshold, math.inf, 0, not missing_left)
            is_swapped = threshold == math.inf
        else:
            n_levels = scale.levels.n_numbers
            by_level = math.isnan(threshold)
            sides = (
                view.levels_go_to_left(node, n_levels)
                if by_level
                else np.arange(n_levels) <= threshold
            )
            mask = int.from_bytes(np.packbits(sides, bitorder="little").tobytes(), "little")
            left = Condition(scale, None, math.inf, mask, missing_left)
            right = Condition(scale, None, math.inf, scale.all_levels ^ mask, not missing_left)
            is_longer = 2 * mask.bit_count() + missing_left > n_levels
            is_swapped = is_longer if by_level else not right.mask
        pairs = [(node + 1, left), (view.children_right.item(node), right)]
        return pairs[::-1] if is_swapped else pairs

    def walk(self, max_depth: int | None = None, opened: Collection[int] = ()) -> list[Node]:
        """The nodes down to `max_depth` and the children of those `opened`, each yes first."""
        nodes = []
        rights = self.view.children_right
        stack: list[Any] = [(0, -1, 0, None, True, self.view.node_count, {})]
        while stack:
            node, parent, depth, condition, answer, end, merged = stack.pop()
            question = None
            is_folded = False
            if (right := rights.item(node)) >= 0:
                yes, no = self.branches(node)
                question = yes[1]
                is_folded = max_depth is not None and depth >= max_depth and node not in opened
                for child, own in (no, yes):
                    # Even if folded, since merging keeps the question's threshold apart.
                    below = merge(merged, own)
                    last = end if child == right else right
                    if not is_folded:
                        stack.append((child, node, depth + 1, own, own is question, last, below))
            n_leaves = (end - node + 1) // 2
            nodes.append(
                Node(node, parent, depth, condition, answer, question, n_leaves, is_folded, merged)
            )
        return nodes

    @cached_property
    def _learned_missing(self) -> set[int]:
        """The features on which missing values somewhere leave the side that is their default."""
        view = self.view
        splits = np.flatnonzero(view.children_right >= 0)
        left, right = view.n_node_samples[[splits + 1, view.children_right[splits]]]
        is_learned = (view.missing_go_to_left[splits] != 0) != (left > right)
        return set(view.feature[splits[is_learned]].tolist())

    def marks_missing(self, node: Node) -> bool:
        """Whether the branch to `node` is to say that missing values take it."""
        condition = node.condition
        setting = self.wording.show_missing
        if condition is None or not condition.missing or condition.is_only_missing:
            return False
        if setting != "auto":
            return bool(setting)
        levels = condition.scale.levels  # Nobody expects a missing value to be in a listed set.
        is_surprise = levels is not None and not levels.ordered and node.answer
        return is_surprise or condition.feature in self._learned_missing

    def branch_text(self, node: Node) -> str:
        return node.condition.text(self.marks_missing(node)) if node.condition else "all rows"

    # ---- Predictions

    @cached_property
    def class_names(self) -> list[list[str]]:
        """For each output of a classifier."""
        given = self.wording.class_names
        names = self.model.classes
        if isinstance(given, bool | np.bool_) and given:
            return [[f"y[{number}]" for number in range(len(own))] for own in names]
        if names and given is not None and not isinstance(given, bool | np.bool_):
            if len(names) > 1:
                _check_count("class_names", given, len(names), "outputs, as a list of its classes")
            wanted = names
            names = [given] if len(names) == 1 else list(given)
            for own, classes in zip(names, wanted, strict=True):
                _check_count("class_names", own, len(classes), "classes")
        return [list(map(self.wording.name, own)) for own in names]

    def winners(self, nodes: Any) -> np.ndarray:
        """(len(nodes), n_outputs) each node's class. A tie goes to the first, as after `prune`."""
        shares = self.view.value[nodes]
        is_split = self.view.children_right[nodes] >= 0
        least = shares.max(axis=2) * (1 - _MERGING_ERROR * is_split)[:, None]
        return (shares >= least[:, :, None]).argmax(axis=2)

    @cached_property
    def _all_winners(self) -> np.ndarray:
        return self.winners(slice(None))

    def predictions(self, nodes: Any) -> np.ndarray:
        """(len(nodes),) or (len(nodes), n_outputs) classes or values, as `predict` gives them."""
        classes = self.model.classes
        if not classes:
            values = self.view.value[nodes, :, 0]
            return values[:, 0] if self.view.n_outputs == 1 else values
        labels = [own[won] for own, won in zip(classes, self.winners(nodes).T, strict=True)]
        return labels[0] if len(labels) == 1 else np.stack(labels, axis=1, dtype=object)

    def prediction_texts(self, node: int) -> list[str]:
        """For each output."""
        if names := self.class_names:
            return [own[self._all_winners.item(node, output)] for output, own in enumerate(names)]
        wording = self.wording
        values = self.view.value[node, :, 0].tolist()
        if wording.digits:
            return list(map(value_text, values))
        return [number_text(own, wording.decimals, wording.padded) for own in values]

    def prediction_text(self, node: int) -> str:
        texts = self.prediction_texts(node)
        return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"

    def shares(self, node: int) -> list[list[float]]:
        """For each output of a classifier, its classes' shares."""
        counts = self.model.output_spec.class_counts
        return [own[:n] for own, n in zip(self.view.value[node].tolist(), counts, strict=True)]

    def outcome_text(self, node: int) -> str:
        """The prediction, and for one output of classes its share."""
        text = self.prediction_text(node)
        return with_share(text, max(self.shares(node)[0])) if len(self.model.classes) == 1 else text

    def size_text(self, node: Node) -> str:
        rows = counted(self.view.n_node_samples.item(node.id), "row")
        return f"{rows}, {folded_text(node)}" if node.is_folded else rows

    def fills(self, nodes: list[Node]) -> list[str]:
        """By class, paler where it leads by less; by value; with several outputs by impurity."""
        view = self.view
        ids = [node.id for node in nodes]
        if len(self.model.classes) != 1:
            values = view.value[ids, 0, 0] if view.n_outputs == 1 else -view.impurity[ids]
            values = np.nan_to_num(values)
            return colours.value_colours(values, values.min(), values.max())
        palette = colours.class_colours(view.max_n_classes)
        second, first = np.sort(np.pad(view.value[ids, 0], ((0, 0), (1, 0))))[:, -2:].T
        strengths = (0.06 + 0.66 * (first - second) / (1 - second)).tolist()
        winners = self.winners(ids)[:, 0].tolist()
        return [colours.tint(palette[own], s) for own, s in zip(winners, strengths, strict=True)]

    def steps(self, path: list[int]) -> Iterator[Condition]:
        """The condition of each branch along a path."""
        for place, child in enumerate(path[1:]):
            yield dict(self.branches(path[place]))[child]


def merge(merged: dict[int, Condition], condition: Condition) -> dict[int, Condition]:
    """A copy of `merged` that `condition` has narrowed."""
    feature = condition.scale.feature
    if feature in merged:
        condition = merged[feature] & condition
        if condition.low is not None:
            condition.scale.keep_apart(condition.low, condition.high)
    return {**merged, feature: condition}


def folded_text(node: Node) -> str:
    return f"{node.n_leaves:,} leaves below"
