"""One tree as a CASE expression that nests little, however deep the tree is."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fasttree.export.nodes import Nodes
from fasttree.export.sql_dialects import Dialect

# Up to version 3.45, SQLite's parser overflows at about 14 nested CASEs.
_MAX_NESTING = 10


class TreeWriter:
    """Writes a tree as CASE expressions.

    One CASE follows one path down the tree, with a WHEN for the subtree that branches off at each
    split. The path takes the child that needs more nesting. So the nesting, and the recursion here,
    is at most the logarithm of the number of leaves.

    Parameters
    ----------
    nodes : Nodes
        The tree.
    dialect : Dialect
        Writes the thresholds.
    columns : dict of int to str
        Each feature's quoted column name.
    level_literals : dict of int to list of str
        Each categorical feature's levels as SQL literals.
    """

    def __init__(
        self,
        nodes: Nodes,
        dialect: Dialect,
        columns: dict[int, str],
        level_literals: dict[int, list[str]],
    ) -> None:
        self._nodes = nodes
        self._dialect = dialect
        self._columns = columns
        self._level_literals = level_literals
        self._left: list[int] = nodes.left.tolist()
        self._splits: list[int] = np.flatnonzero(nodes.is_split).tolist()

    @cached_property
    def _conditions(self) -> dict[int, str]:
        """For each node but the root, the condition that sends a row of its parent to it."""
        nodes = self._nodes
        features = nodes.features.tolist()
        thresholds = nodes.thresholds.tolist()
        is_categorical = nodes.is_categorical.tolist()
        missing_right = nodes.missing_right.tolist()
        levels = nodes.listed_levels.levels.tolist()
        level_starts = [0, *nodes.listed_levels.counts.cumsum().tolist()]
        listed_go_right = nodes.listed_levels.go_right.tolist()
        conditions = {}
        for node in self._splits:
            column = self._columns[features[node]]
            if is_categorical[node]:
                literals = self._level_literals[features[node]]
                listed = levels[level_starts[node] : level_starts[node + 1]]
                listing = ", ".join([literals[level] for level in listed])
                is_listed = f"{column} IN ({listing})"
                is_other = f"{column} NOT IN ({listing})"
                if not listed:
                    is_listed, is_other = "FALSE", f"{column} IS NOT NULL"
                goes_left, goes_right = (
                    (is_other, is_listed) if listed_go_right[node] else (is_listed, is_other)
                )
            else:
                threshold = self._dialect.float_literal(thresholds[node])
                goes_left = f"{column} <= {threshold}"
                goes_right = f"{column} > {threshold}"
            if missing_right[node]:
                goes_right = f"({goes_right} OR {column} IS NULL)"
            else:
                goes_left = f"({goes_left} OR {column} IS NULL)"
            conditions[self._left[node]] = goes_left
            conditions[self._left[node] + 1] = goes_right
        return conditions

    def _collapse(self, leaf_values: Sequence[Any]) -> tuple[list[Any], list[int]]:
        """Turn each subtree whose leaves all agree into one value.

        Returns
        -------
        values : list of length n_nodes
            The value of each leaf and each collapsed subtree, and None elsewhere.
        nesting : list of int, of length n_nodes
            How deep the CASEs of each subtree nest. It is 0 where `values` has a value.
        """
        values = [None] * len(self._left)
        nesting = [0] * len(self._left)
        for leaf, value in zip(self._nodes.leaves.tolist(), leaf_values, strict=True):
            values[leaf] = value
        for node in reversed(self._splits):
            left = self._left[node]
            right = left + 1
            if nesting[left] != nesting[right]:
                nesting[node] = max(nesting[left], nesting[right])
            elif nesting[left] > 0 or values[left] != values[right]:
                nesting[node] = nesting[left] + 1
            else:
                values[node] = values[left]
        return values, nesting

    def write(self, leaf_values: Sequence[Any], to_literal: Callable[[Any], str]) -> str:
        """An expression for the value of each row's leaf."""
        values, nesting = self._collapse(leaf_values)

        def clauses(node: int, path: list[str], indent: str) -> Iterator[str]:
            """The clauses for the rows that meet the conditions in `path`, and so reach `node`."""
            while nesting[node]:
                left = self._left[node]
                right = left + 1
                shallow, deep = (right, left) if nesting[right] < nesting[left] else (left, right)
                shallow_path = [*path, self._conditions[shallow]]
                if nesting[shallow] < _MAX_NESTING:
                    yield f"WHEN {' AND '.join(shallow_path)} THEN {expression(shallow, indent)}"
                else:  # Too deep to nest, so its clauses join this CASE.
                    yield from clauses(shallow, shallow_path, indent)
                node = deep
            opening = f"WHEN {' AND '.join(path)} THEN" if path else "ELSE"
            yield f"{opening} {to_literal(values[node])}"

        def expression(node: int, indent: str) -> str:
            if not nesting[node]:
                return to_literal(values[node])
            deeper = indent + "  "
            return f"CASE{deeper}{deeper.join(clauses(node, [], deeper))}{indent}END"

        return expression(0, "\n    ")
