"""A model as one SELECT statement, in steps: columns to values, trees to sums, then predictions."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from fasttree.data.levels import Levels
from fasttree.data.times import Times
from fasttree.export.nodes import Nodes, count_members, sum_scale
from fasttree.export.sql_dialects import Dialect, quote_name
from fasttree.export.sql_trees import TreeWriter
from fasttree.model.model import Model
from fasttree.model.packing import count_trees
from fasttree.model.two_classes import tie_margin
from fasttree_kernels.records import FEATURE_MASK

MOST_NODES = 500_000  # DuckDB takes kilobytes of memory to plan each.

# Both databases stop at expressions 1,000 deep, and a sum is as deep as it is long.
_TREES_PER_STEP = 200
_COLUMNS_PER_STEP = 1000
_FEW_NODES = 2000
_MOST_ARGUMENTS = 100  # Of a function in SQLite.


def _refuse_equal_names(names: Iterable[str], owner: str) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        if (key := name.encode().lower()) in seen:  # Only ASCII letters lose their case.
            raise ValueError(
                f"SQL cannot tell the columns {seen[key]!r} and {name!r} of {owner} apart. "
                "Rename one."
            )
        seen[key] = name


class _Query:
    """Each step selects from the one before. Their own names begin with `prefix`."""

    def __init__(self, dialect: Dialect, table: Sequence[str], names: Iterable[str]) -> None:
        self.plain = dialect
        self.dialect = dialect
        self.prefix = "_"
        taken = [*names, *table]
        while any(name.startswith(self.prefix) for name in taken):
            self.prefix += "_"
        self._source = ".".join(map(quote_name, table)) + " AS t"
        self._steps: list[str] = []
        self.carried: list[str] = []

    def _select(self, columns: list[str]) -> str:
        if len(columns) > self.dialect.most_columns:
            raise ValueError(
                f"This query needs {len(columns):,} columns at once, and SQLite allows "
                f"{self.dialect.most_columns:,}. Use dialect='duckdb'."
            )
        return "SELECT\n    " + ",\n    ".join(columns or ["1"]) + f"\n  FROM {self._source}"

    def step(self, columns: list[str]) -> None:
        name = f"{self.prefix}step{len(self._steps)}"
        select = self._select(self.carried + columns)
        self._steps.append(f"{name} AS (\n  {select}{self.dialect.barrier}\n)")
        self._source = name

    def finish(self, columns: list[str]) -> str:
        return f"WITH {', '.join(self._steps)}\n{self._select(columns)}"

    def name(self, expressions: Iterable[str], stem: str, beside: Sequence[str] = ()) -> list[str]:
        """Add a step that computes the expressions, and return their names."""
        named = {f"{self.prefix}{stem}{i}": own for i, own in enumerate(expressions)}
        self.step([*beside, *(f"{own} AS {name}" for name, own in named.items())])
        return list(named)


def _read_column(dialect: Dialect, model: Model, feature: int, name: str) -> str:
    # Without its table, SQLite would take the name of a column that is not there for text.
    column = f"t.{name}"
    column_type = model.schema[feature]
    if isinstance(column_type, Levels):
        return dialect.read_levels(column, column_type)
    if isinstance(column_type, Times):
        return dialect.read_times(column, column_type)
    return dialect.read_numbers(column)


def _greatest(dialect: Dialect, values: list[str]) -> str:
    while len(values) > 1:
        groups = (values[i : i + _MOST_ARGUMENTS] for i in range(0, len(values), _MOST_ARGUMENTS))
        values = [f"{dialect.greatest}({', '.join(g)})" if g[1:] else g[0] for g in groups]
    return values[0]


class _Predictor:
    """Writes the steps from the `used` features' values to the predictions."""

    def __init__(
        self, query: _Query, model: Model, used: dict[int, str], needed: list[str]
    ) -> None:
        self._needed = needed  # The columns that trees read.
        self._query = query
        self._model = model
        self._used = used
        self._dialect = query.dialect
        unordered = model.schema.unordered()
        literal = query.plain.literal
        self._levels = {
            f: list(map(literal, range(own.n_numbers) if own.pooled else own.names))
            for f, own in unordered.items()
            if f in used
        }
        self._labels = [list(map(literal, classes.tolist())) for classes in model.classes]
        self._real = cache(query.dialect.real)

    def _open(self, number: int) -> tuple[Nodes, TreeWriter]:
        nodes = Nodes(self._model, number)
        return nodes, TreeWriter(nodes, self._dialect, self._used, self._levels)

    def of_tree(self, proba: bool) -> Iterator[str]:
        """The predictions, then the shares if wanted. A single tree's leaves hold them directly."""
        nodes, writer = self._open(0)
        table = nodes.predictions()
        for labels, own in zip(self._labels, self._model.output_spec.class_slices(), strict=False):
            yield writer.write(table[:, own].argmax(axis=1).tolist(), labels.__getitem__)
        if proba or not self._labels:
            yield from (writer.write(column, self._real) for column in table.T.tolist())

    def _add_up(self, scale: float) -> list[str]:
        """Trees are added in the order of `predict`, so that classes tie alike.

        Each is a column of its own first, since DuckDB plans a sum of long terms very slowly.
        """
        numbers = range(count_trees(self._model.trees))
        width = self._model.output_spec.n_sums
        size = max(1, min(_TREES_PER_STEP, _COLUMNS_PER_STEP // width))
        terms: list[str] = []
        for first in numbers[::size]:
            for nodes, writer in map(self._open, numbers[first : first + size]):
                columns = (scale * nodes.terms()).T.tolist()
                terms += (writer.write(column, self._real) for column in columns)
            beside = self._needed if first + size in numbers else []
            names = self._query.name(terms, f"tree{first}_", beside)
            terms = [f"({' + '.join(names[own::width])})" for own in range(width)]
        return terms

    def of_forest(self, proba: bool) -> Iterator[str]:
        """As `of_tree`."""
        output_spec = self._model.output_spec
        scale = sum_scale(self._model)
        n_trees = count_trees(self._model.trees)
        real = self._query.plain.real
        sums = self._add_up(scale)
        total = real(scale * n_trees)
        if output_spec.is_scalar and output_spec.n_classes:
            (second,) = self._query.name(sums, "sum")
            half = real(n_trees / 2)
            is_tie = f"abs({second} - {half}) <= {real(tie_margin(n_trees))}"
            second = f"CASE WHEN {is_tie} THEN {half} ELSE {second} END"
            sums = [f"({total} - {second})", second][: output_spec.n_classes]
        means = self._query.name((f"{own} / ({total})" for own in sums), "mean")
        for labels, own in zip(self._labels, output_spec.class_slices(), strict=False):
            cases = (f"WHEN {a} THEN {b}" for a, b in zip(means[own], labels, strict=True))
            yield f"CASE {_greatest(self._dialect, means[own])} {' '.join(cases)} END"
        if proba or not self._labels:
            yield from means


def _check_size(model: Model, proba: bool) -> None:
    output_spec = model.output_spec
    n_nodes = len(model.trees.nodes)
    n_copies = model.output_spec.n_sums
    if count_trees(model.trees) == 1:
        n_copies = output_spec.n_outputs + proba * output_spec.n_classes
    n_nodes += count_members(model, MOST_NODES - n_nodes)
    if n_nodes * n_copies > MOST_NODES:
        raise ValueError(
            f"This model would take at least {n_nodes * n_copies:,} nodes and listed levels in "
            f"SQL, and the limit is {MOST_NODES:,}, since databases plan larger queries too "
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
    """`table` is a name in its parts, and `names` has the column of each feature."""
    if proba and not model.classes:
        raise ValueError("Class shares need a classifier, and this model is a regressor.")
    _check_size(model, proba)
    nodes = model.trees.nodes
    outputs = model.result_names(proba)
    features = np.unique(nodes["feature"][nodes["link"] > 0] & FEATURE_MASK).tolist()
    _refuse_equal_names(names, "the model")
    _refuse_equal_names(keep + outputs, "the result")
    query = _Query(dialect, table, names)
    used = {f: quote_name(names[f]) for f in features}
    values = [f"{_read_column(dialect, model, f, name)} AS {name}" for f, name in used.items()]
    needed = list(used.values())
    if len(nodes) > _FEW_NODES:
        needed.append(f"{query.prefix}null")
        values.append(f"NULL AS {needed[-1]}")
        query.dialect = dialect.for_many_constants(needed[-1])
    query.carried = query.name((f"t.{quote_name(name)}" for name in keep), "keep", values)
    predictor = _Predictor(query, model, used, needed)
    predict = predictor.of_tree if count_trees(model.trees) == 1 else predictor.of_forest
    columns = zip([*query.carried, *predict(proba)], keep + outputs, strict=True)
    return query.finish([f"{value} AS {quote_name(name)}" for value, name in columns])
