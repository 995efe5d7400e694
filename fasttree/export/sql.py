"""A model as one SELECT statement, in steps: columns to values, trees to sums, then predictions."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from fasttree.data.levels import Levels
from fasttree.data.times import Times
from fasttree.export.nodes import Nodes, count_listed_levels, sum_scale
from fasttree.export.sql_columns import SqlColumn, level_literals, read_levels, read_numbers
from fasttree.export.sql_dialects import Dialect, quote_name
from fasttree.export.sql_times import read_times
from fasttree.export.sql_trees import TreeWriter
from fasttree.model.model import Model
from fasttree.model.packing import count_trees
from fasttree.model.two_classes import tie_margin
from fasttree_kernels.records import FEATURE_MASK, LISTED

MAX_NODES = 500_000  # DuckDB takes kilobytes of memory to plan each node.

# Both databases stop at expressions 1,000 deep, and a sum is as deep as it is long.
_TREES_PER_STEP = 200
_COLUMNS_PER_STEP = 1000
_MAX_NODES_WITH_PLAIN_CONSTANTS = 2000  # See `Dialect.for_many_constants`.
_MAX_ARGUMENTS = 100  # Of a function in SQLite.


def _refuse_equal_names(names: Iterable[str], owner: str) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        key = name.encode().lower()  # SQL ignores the case of ASCII letters only.
        if key in seen:
            raise ValueError(
                f"SQL cannot tell the columns {seen[key]!r} and {name!r} of {owner} apart. "
                "Rename one."
            )
        seen[key] = name


class _Query:
    """A chain of WITH steps, each of which selects from the one before.

    Attributes
    ----------
    prefix : str
        Begins every generated name, and none of the user's names.
    carried : list of str
        The columns that every further step passes on.
    """

    def __init__(self, dialect: Dialect, table: Sequence[str], names: Iterable[str]) -> None:
        self.prefix = "_"
        user_names = [*names, *table]
        while any(name.startswith(self.prefix) for name in user_names):
            self.prefix += "_"
        self.carried: list[str] = []
        self._dialect = dialect
        self._source = ".".join(map(quote_name, table)) + " AS t"
        self._steps: list[str] = []

    def _select(self, columns: list[str]) -> str:
        if len(columns) > self._dialect.max_columns:
            raise ValueError(
                f"This query needs {len(columns):,} columns at once, and SQLite allows "
                f"{self._dialect.max_columns:,}. Use dialect='duckdb'."
            )
        return "SELECT\n    " + ",\n    ".join(columns or ["1"]) + f"\n  FROM {self._source}"

    def add_step(
        self, expressions: Iterable[str], stem: str, also: Sequence[str] = ()
    ) -> list[str]:
        """Add a step that computes `expressions` and selects `also`. Return the former's names."""
        named = {f"{self.prefix}{stem}{i}": expression for i, expression in enumerate(expressions)}
        columns = [f"{expression} AS {name}" for name, expression in named.items()]
        select = self._select([*self.carried, *also, *columns])
        step_name = f"{self.prefix}step{len(self._steps)}"
        self._steps.append(f"{step_name} AS (\n  {select}{self._dialect.barrier}\n)")
        self._source = step_name
        return list(named)

    def finish(self, columns: list[str]) -> str:
        return f"WITH {', '.join(self._steps)}\n{self._select(columns)}"


def _read_column(dialect: Dialect, model: Model, feature: int, name: str) -> str:
    column = SqlColumn(dialect, name, model.schema.cell_formats.get(feature))
    column_type = model.schema[feature]
    if isinstance(column_type, Levels):
        # Unseen levels are missing. That needs no test unless a split lists the missing ones' side.
        nodes = model.trees.nodes
        is_on_feature = nodes["feature"] & (LISTED | FEATURE_MASK) == LISTED | feature
        has_lists = bool((is_on_feature & (nodes["link"] > 0)).any())
        return read_levels(column, column_type, unseen_as_null=has_lists)
    if isinstance(column_type, Times):
        return read_times(column, column_type)
    return read_numbers(column)


def _greatest(dialect: Dialect, values: list[str]) -> str:
    """The largest of `values`, in nested calls if one call cannot take them all."""
    while len(values) > 1:
        groups = [values[i : i + _MAX_ARGUMENTS] for i in range(0, len(values), _MAX_ARGUMENTS)]
        values = [
            f"{dialect.greatest}({', '.join(group)})" if len(group) > 1 else group[0]
            for group in groups
        ]
    return values[0]


class _PredictionWriter:
    """Writes the steps that lead from the features' values to the predictions.

    Parameters
    ----------
    query : _Query
        Its last step has the features' values. Further steps are added to it.
    model : Model
        The trees.
    dialect : Dialect
        The database's.
    columns : dict of int to str
        The quoted column name of each feature that some tree splits.
    null_column : str or None
        In a large query, the column of NULLs that `Dialect.for_many_constants` needs.
    """

    def __init__(
        self,
        query: _Query,
        model: Model,
        dialect: Dialect,
        columns: dict[int, str],
        null_column: str | None,
    ) -> None:
        self._query = query
        self._model = model
        self._dialect = dialect
        self._columns = columns
        self._tree_inputs = list(columns.values())
        self._tree_dialect = dialect  # For the trees' thresholds and leaf values.
        if null_column:
            self._tree_inputs.append(null_column)
            self._tree_dialect = dialect.for_many_constants(null_column)
        self._leaf_literal = cache(self._tree_dialect.float_literal)
        self._level_literals = {
            feature: level_literals(dialect, levels)
            for feature, levels in model.schema.unordered().items()
            if feature in columns
        }
        self._labels = [list(map(dialect.literal, classes.tolist())) for classes in model.classes]

    def _tree_writer(self, nodes: Nodes) -> TreeWriter:
        return TreeWriter(nodes, self._tree_dialect, self._columns, self._level_literals)

    def _classes_by_output(self) -> Iterator[tuple[list[str], slice]]:
        """Each output's labels and their place among all classes. A regressor has none."""
        return zip(self._labels, self._model.output_spec.class_slices(), strict=False)

    def write_tree(self, proba: bool) -> Iterator[str]:
        """The predictions of a single tree, and then the class shares if `proba`."""
        nodes = Nodes(self._model, 0)
        writer = self._tree_writer(nodes)
        predictions = nodes.leaf_predictions()
        for labels, classes in self._classes_by_output():
            winners = predictions[:, classes].argmax(axis=1)
            yield writer.write(winners.tolist(), labels.__getitem__)
        if proba or not self._labels:
            for leaf_values in predictions.T.tolist():
                yield writer.write(leaf_values, self._leaf_literal)

    def _sum_trees(self, scale: float) -> list[str]:
        """The sums over the trees, added in the order of `predict` so that ties come out the same.

        Each tree first becomes a column, since DuckDB plans a sum of long terms very slowly.
        """
        n_trees = count_trees(self._model.trees)
        n_sums = self._model.output_spec.n_sums
        trees_per_step = max(1, min(_TREES_PER_STEP, _COLUMNS_PER_STEP // n_sums))
        sums: list[str] = []
        for start in range(0, n_trees, trees_per_step):
            stop = min(start + trees_per_step, n_trees)
            terms = list(sums)  # Each step begins with the sums so far.
            for tree_index in range(start, stop):
                nodes = Nodes(self._model, tree_index)
                writer = self._tree_writer(nodes)
                for leaf_values in (scale * nodes.leaf_terms()).T.tolist():
                    terms.append(writer.write(leaf_values, self._leaf_literal))
            still_needed = self._tree_inputs if stop < n_trees else []
            names = self._query.add_step(terms, f"tree{start}_", also=still_needed)
            sums = [f"({' + '.join(names[i::n_sums])})" for i in range(n_sums)]
        return sums

    def write_forest(self, proba: bool) -> Iterator[str]:
        """The predictions of a forest, and then the class shares if `proba`."""
        output_spec = self._model.output_spec
        scale = sum_scale(self._model)
        n_trees = count_trees(self._model.trees)
        float_literal = self._dialect.float_literal
        sums = self._sum_trees(scale)
        divisor = float_literal(scale * n_trees)
        if output_spec.is_scalar and output_spec.n_classes:
            # Only the second class has a sum. `fasttree.model.two_classes` explains the ties.
            (second,) = self._query.add_step(sums, "sum")
            half = float_literal(n_trees / 2)
            is_tie = f"abs({second} - {half}) <= {float_literal(tie_margin(n_trees))}"
            second = f"CASE WHEN {is_tie} THEN {half} ELSE {second} END"
            sums = [f"({divisor} - {second})", second][: output_spec.n_classes]
        means = self._query.add_step((f"{total} / ({divisor})" for total in sums), "mean")
        for labels, classes in self._classes_by_output():
            shares = means[classes]
            cases = (
                f"WHEN {share} THEN {label}" for share, label in zip(shares, labels, strict=True)
            )
            yield f"CASE {_greatest(self._dialect, shares)} {' '.join(cases)} END"
        if proba or not self._labels:
            yield from means


def _check_size(model: Model, proba: bool) -> None:
    output_spec = model.output_spec
    # A CASE gives one value, so the trees are written once for each value that is needed.
    if count_trees(model.trees) == 1:
        n_copies = output_spec.n_outputs + (output_spec.n_classes if proba else 0)
    else:
        n_copies = output_spec.n_sums
    n_nodes = len(model.trees.nodes)
    n_nodes += count_listed_levels(model, limit=MAX_NODES - n_nodes)
    if n_nodes * n_copies > MAX_NODES:
        raise ValueError(
            f"This model would take at least {n_nodes * n_copies:,} nodes and listed categories in "
            f"SQL, and the limit is {MAX_NODES:,}, since databases plan larger queries too "
            "slowly. Fit fewer or smaller trees, or export to ONNX."
        )


def to_sql(
    model: Model,
    dialect: Dialect,
    table: Sequence[str],
    names: list[str],
    keep: list[str],
    proba: bool,
) -> str:
    """Write the SELECT statement that predicts as `model` does.

    Parameters
    ----------
    model : Model
        The trees.
    dialect : Dialect
        The database's.
    table : sequence of str
        The parts of the table's name, such as its schema and then the table.
    names : list of str
        Each feature's column.
    keep : list of str
        Columns to copy into the result.
    proba : bool
        Whether the result has the class shares too.
    """
    if proba and not model.classes:
        raise ValueError("Class shares need a classifier, and this model is a regressor.")
    _check_size(model, proba)
    result_names = keep + model.result_names(proba)
    _refuse_equal_names(names, "the model")
    _refuse_equal_names(result_names, "the result")

    nodes = model.trees.nodes
    columns = {feature: quote_name(names[feature]) for feature in model.split_features()}
    inputs = [
        f"{_read_column(dialect, model, feature, names[feature])} AS {column}"
        for feature, column in columns.items()
    ]
    query = _Query(dialect, table, names)
    null_column = None
    if len(nodes) > _MAX_NODES_WITH_PLAIN_CONSTANTS:
        null_column = f"{query.prefix}null"
        inputs.append(f"NULL AS {null_column}")
    query.carried = query.add_step((f"t.{quote_name(name)}" for name in keep), "keep", also=inputs)

    writer = _PredictionWriter(query, model, dialect, columns, null_column)
    write = writer.write_tree if count_trees(model.trees) == 1 else writer.write_forest
    results = zip([*query.carried, *write(proba)], result_names, strict=True)
    return query.finish([f"{expression} AS {quote_name(name)}" for expression, name in results])
