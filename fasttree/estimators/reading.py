"""Methods that put a fitted model into words and pictures. Each imports its work on use."""

from collections.abc import Callable, Iterator
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from fasttree.device import to_host
from fasttree.estimators.fitted import Fitted
from fasttree.model.predict import predict_values
from fasttree.validation import is_integer, refuse

if TYPE_CHECKING:
    from fasttree.display.description import Subject
    from fasttree.display.paths import Explanation, ForestExplanation
    from fasttree.display.rules import RuleTable


def check_depth(max_depth: Any, allows_auto: bool = False) -> Any:
    if is_integer(max_depth, 0):
        return int(max_depth)
    if max_depth is not None and not (allows_auto and max_depth == "auto"):
        refuse("max_depth", max_depth, "'auto', " * allows_auto + "None or an integer from 0")
    return max_depth


class Reading(Fitted):
    predict: Callable[..., Any]
    tree_: Any
    estimators_: Any

    def _is_one_tree(self) -> bool:
        return hasattr(type(self), "tree_")

    def _subjects(self) -> Iterator["Subject"]:
        """Each tree. A forest's views are made one by one, so that they are never all held."""
        from fasttree.display.description import Subject

        model = self._fitted_model()
        for number, tree_params in enumerate(self._recipes()):
            view = self.tree_ if self._is_one_tree() else self._make_view(number, tree_params)
            names = [n for n, code in self._criteria.items() if code == tree_params.criterion]
            yield Subject(model, view, self.criterion if self.criterion in names else names[0])

    def _subject(self) -> "Subject":
        """The tree to draw."""
        self._fitted_model()
        if not self._is_one_tree():
            raise TypeError("A forest is shown one tree at a time: use forest[0] for its first.")
        return next(self._subjects())

    def _path_of(self, highlight: Any) -> set[int]:
        """The nodes that a row passes. An explanation stands for its row."""
        from fasttree.display.paths import Explanation, ForestExplanation

        if highlight is None:
            return set()
        if isinstance(highlight, Explanation | ForestExplanation):
            highlight = highlight.row
        explanation = self.explain(highlight)
        assert isinstance(explanation, Explanation)
        return set(explanation.path)

    def explain(self, row: Any) -> "Explanation | ForestExplanation":
        """The questions that one row answered, its leaf and the prediction.

        `row` is a dict, a Series, a 1-D array or a table of one row. Named values are matched by
        name. The result prints itself, and keeps its parts as attributes. A forest sums up its
        trees' questions by feature; `forest[0].explain(row)` follows one tree.
        """
        from fasttree.display import paths
        from fasttree.display.rows import read_row

        model = self._fitted_model()
        row = read_row(row, model.schema)
        query = self._query(model, row.X)
        table = query[1]
        output_spec = model.output_spec
        positions = to_host(self._find_leaves(table))[0]
        probabilities: Any = None
        if model.classes:
            shares = to_host(predict_values(*query))[0].tolist()
            probabilities = [
                dict(zip(classes.tolist(), shares[own], strict=True))
                for classes, own in zip(model.classes, output_spec.class_slices(), strict=True)
            ]
            probabilities = probabilities[0] if output_spec.n_outputs == 1 else probabilities
        numbers = table.rows(0, 1)[0].tolist()
        prediction = to_host(self.predict(table))[0]
        outcome = paths.Outcome(row.cells, numbers, prediction, probabilities)
        if self._is_one_tree():
            leaf = int(self.tree_.node_ids(positions[0]))
            return paths.explain_tree(self._subject(), leaf, outcome)
        votes = np.concatenate([to_host(tree.predict(table)) for tree in self.estimators_])
        return paths.explain_forest(self._subjects(), positions, votes, outcome)

    def rules(self, max_depth: int | None = None, *, show_missing: bool = True) -> "RuleTable":
        """A table with a row for each leaf, or for each node at `max_depth` in place of its leaves.

        tree         only for a forest: the tree's number
        leaf         the node's id in `tree_`, as `apply` gives it
        samples      its training rows, and `weight` their total weight
        prediction   its class or value; for a classifier, `probability` is that class's share
        impurity     by the model's criterion
        rule         the merged conditions, which exactly the rows that reach the leaf meet

        The table prints with rounded thresholds. `to_pandas()` and `to_dict()` give exact ones.
        `show_missing=False` leaves "or missing" out of the text, for tables that have no gaps.
        """
        from fasttree.display.rules import rule_table

        if show_missing not in (True, False):
            refuse("show_missing", show_missing, "True or False")
        depth = check_depth(max_depth)
        return rule_table(self._subjects(), depth, show_missing, not self._is_one_tree())

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        max_depth: int | str | None = "auto",
        feature_names: Any = None,
        class_names: Any = None,
        show_missing: bool | str = "auto",
        highlight: Any = None,
    ) -> str | None:
        """The tree as one web page with folding nodes: written to `path`, or else returned.

        max_depth  the deepest nodes that the page holds. "auto" stops before 50,000 nodes.
        highlight  a row or its explanation, whose path is marked and unfolded

        The other arguments are those of `export_text`.
        """
        from fasttree.display.description import Description
        from fasttree.display.html import page_html
        from fasttree.display.output import deliver
        from fasttree.display.scales import Wording

        tree = Description(
            self._subject(), Wording(feature_names, class_names, show_missing=show_missing)
        )
        depth = check_depth(max_depth, allows_auto=True)
        marked = self._path_of(highlight)
        return deliver(page_html(tree, type(self).__name__, depth, marked), path)

    # ---- Notebooks. All but a fitted tree keep scikit-learn's display, and its setting holds.

    def _shows_nodes(self) -> bool:
        return self._is_one_tree() and self.__sklearn_is_fitted__()

    def _nodes_html(self) -> str:
        from fasttree.display.description import Description
        from fasttree.display.html import IN_NOTEBOOKS, notebook_html

        return notebook_html(Description(self._subject(), IN_NOTEBOOKS), repr(self))
