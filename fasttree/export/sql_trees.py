"""One tree as a CASE expression that nests little, however deep the tree is."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fasttree.export.nodes import Nodes
from fasttree.export.sql_dialects import Dialect

# Up to version 3.45, SQLite's parser overflows at about 14 nested CASEs.
_MOST_NESTING = 10


class TreeWriter:
    """A CASE lists the splits along one path, and nests only the shallower side of each.

    The nesting, and so the recursion here, is at most the logarithm of the number of leaves.
    `names[f]` is feature f's quoted column, and `levels[f]` its levels' literals if unordered.
    """

    def __init__(
        self, nodes: Nodes, dialect: Dialect, names: dict[int, str], levels: dict[int, list[str]]
    ) -> None:
        self._nodes = nodes
        self._dialect = dialect
        self._names = names
        self._levels = levels
        self._left: list[int] = nodes.left.tolist()
        self._splits: list[int] = np.flatnonzero(nodes.is_split).tolist()

    @cached_property
    def _conditions(self) -> dict[int, list[str]]:
        """For each split, what holds for the rows that go left, and for those that go right."""
        nodes = self._nodes
        conditions = {}
        counts, members = nodes.members
        columns = nodes.features, nodes.thresholds, nodes.by_level, nodes.missing_right
        facts = zip(*(column[self._splits].tolist() for column in columns), strict=True)
        bounds = pairwise([0, *counts[self._splits].cumsum().tolist()])
        for at, fact, ends in zip(self._splits, facts, bounds, strict=True):
            feature, threshold, by_level, missing_right = fact
            name = self._names[feature]
            if by_level:
                literals = self._levels[feature]
                listed = ", ".join([literals[level] for level in members[slice(*ends)].tolist()])
                signs = ("IN", "NOT IN") if missing_right else ("NOT IN", "IN")
                sides = [f"{name} {sign} ({listed})" for sign in signs]
            else:
                bound = self._dialect.real(threshold)
                sides = [f"{name} <= {bound}", f"{name} > {bound}"]
            sides[missing_right] = f"({sides[missing_right]} OR {name} IS NULL)"
            conditions[at] = sides
        return conditions

    def write(self, leaf_values: Sequence[Any], spell: Callable[[Any], str]) -> str:
        """The value of each row's leaf. Branches whose leaves all agree become one value."""
        left = self._left
        values = [None] * len(self._left)
        nesting = [0] * len(self._left)
        for at, value in zip(self._nodes.leaves.tolist(), leaf_values, strict=True):
            values[at] = value
        for at in reversed(self._splits):
            child = left[at]
            first = nesting[child]
            second = nesting[child + 1]
            if first or second or values[child] != values[child + 1]:
                nesting[at] = first + 1 if first == second else max(first, second)
            else:
                values[at] = values[child]

        def branches(at: int, path: list[str], indent: str) -> Iterator[str]:
            """The WHENs for the rows that meet the conditions of `path`, and so are at `at`."""
            while nesting[at]:
                side = nesting[left[at] + 1] < nesting[left[at]]
                inner = left[at] + side
                further = [*path, self._conditions[at][side]]
                if nesting[inner] < _MOST_NESTING:
                    yield f"WHEN {' AND '.join(further)} THEN {expression(inner, indent)}"
                else:
                    yield from branches(inner, further, indent)
                at = left[at] + (not side)
            yield (f"WHEN {' AND '.join(path)} THEN " if path else "ELSE ") + spell(values[at])

        def expression(at: int, indent: str) -> str:
            if not nesting[at]:
                return spell(values[at])
            inner = indent + "  "
            return f"CASE{inner}{inner.join(branches(at, [], inner))}{indent}END"

        return expression(0, "\n    ")
