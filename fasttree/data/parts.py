"""A table that comes in parts: batches of files, blocks of a mapped array, or Dask partitions.

Each pass runs a pure step on every part and merges the results. Rows are known by their number in
the entire table, so no result depends on where the parts are cut.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fasttree.data.cell_format import CellFormat
from fasttree.data.column_types import Column, all_missing, conform_column
from fasttree.data.conform import recode_levels
from fasttree.data.inputs import Input, identify_input, is_sparse
from fasttree.data.numeric import NumberColumn, Selection
from fasttree.data.schema import Schema
from fasttree.data.table import ArrayTable, Columns, ColumnTable, SparseTable, Table
from fasttree.data.text_columns import read_cells

Result = TypeVar("Result")


class Part(NamedTuple):
    """Consecutive rows of a table. There may be none.

    Attributes
    ----------
    X : array or frame
        Has either all features, or only those that the pass asked for.
    start : int
        The number of the first row. It is valid only once the table's rows have been counted.
    counted : ndarray or None
        This part's piece of `Parts.counted`.
    """

    X: Any
    start: int
    counted: np.ndarray | None = None

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.X.shape[0])

    def columns(self, schema: Schema, features: Sequence[int]) -> dict[int, Column]:
        """The columns of `features`. The part must have rows. `schema` may lack its types."""
        source = self._identify(schema, features)
        if source.open_columns is None:
            assert source.numbers is not None
            read = partial(source.numbers.columns, slice(None))
            return {feature: read(slice(feature, feature + 1))[0] for feature in features}
        columns = source.open_columns()
        if len(columns) == schema.n_features:
            columns = [columns[feature] for feature in features]
        pairs = zip(features, columns, strict=True)
        return {feature: read_cells(column, feature, schema) for feature, column in pairs}

    def table(self, schema: Schema, features: Sequence[int], check_levels: bool = False) -> Table:
        """The part as a table, of which only `features` may be read. The part must have rows.

        A fit need not `check_levels`, since it has looked at those of all parts together.
        """
        source = self._identify(schema, features)
        table = source.numbers
        n_rows = source.shape[0]
        if table and source.open_columns is None:
            schema.check_columns(schema.labels, table.shape[1], "the table")
            table = table if schema.takes_plain_numbers else recode_levels(schema, table)
        elif table is None or not schema.takes_plain_numbers or table.shape[1] != schema.n_features:
            columns: list[NumberColumn] = [all_missing(n_rows)] * schema.n_features
            for feature, column in self.columns(schema, features).items():
                label = schema.label(feature)
                columns[feature] = conform_column(
                    column, label, schema[feature], n_rows, check_levels
                )
            table = ColumnTable(columns, schema.labels or range(schema.n_features), n_rows)
        table.schema = schema
        table.counted = self.counted
        return table

    def _identify(self, schema: Schema, features: Sequence[int]) -> Input:
        """Identify X, and check that it has the table's columns, or exactly the wanted ones."""
        source = identify_input(self.X)
        if source.labels and schema.labels:
            part_names = list(map(str, source.labels))
            all_names = list(map(str, schema.labels))
            if part_names not in (all_names, [all_names[feature] for feature in features]):
                raise ValueError(
                    f"A part of X has the columns {source.labels}, but X has {schema.labels}."
                )
        return source


class Parts(ABC):
    """The source of a table's parts. It also decides where steps run: here, or on a cluster.

    Attributes
    ----------
    untyped_schema : Schema
        The number and the labels of the features, before their types are known.
    n_rows : int or None
        None until the rows have been counted.
    numeric : frozenset of int
        The features that are known to be plain numbers in every part.
    plain_strings : frozenset of int
        The features that come as dictionaries, though the user declared no categories.
    cell_formats : dict of int to CellFormat
        How the reader of files has turned cells into the parts' values.
    float_type : dtype
        A type that holds all the values.
    counted : ndarray or None
        As in `Table`.
    """

    untyped_schema: Schema
    n_rows: int | None
    numeric: frozenset[int] = frozenset()
    plain_strings: frozenset[int] = frozenset()
    cell_formats: Mapping[int, CellFormat] = {}
    float_type = np.dtype(np.float64)
    counted: np.ndarray | None = None

    @abstractmethod
    def map(self, step: Callable[[Part], Result], features: Sequence[int]) -> list[Result]:
        """The result of `step` for each part, in order. It reads only the sorted `features`."""

    @abstractmethod
    def fold(
        self,
        step: Callable[[Part], Result],
        merge: Callable[[Sequence[Result]], Result],
        finish: Callable[[Result], Any],
        features: Sequence[int],
    ) -> Any:
        """`finish(merge(self.map(step, features)))`, except that `merge` may work in stages.

        Each call of `merge` gets consecutive results, of `step` or of earlier calls.
        """

    def counted_among(self, start: int, n_rows: int) -> np.ndarray | None:
        """The `counted` of a part."""
        return None if self.counted is None else self.counted[start : start + n_rows]

    def note_lengths(self, lengths: list[int]) -> None:
        """Record the number of rows in each part."""
        self.n_rows = sum(lengths)


class PartedTable(Table):
    """A table of `Parts` whose rows are counted and whose schema is known. Each read is a pass."""

    def __init__(self, parts: Parts, schema: Schema) -> None:
        assert parts.n_rows is not None
        self.parts = parts
        self.schema = schema
        self.shape = (parts.n_rows, schema.n_features)
        self.float_type = parts.float_type
        self.counted = parts.counted

    def columns(self, rows: Selection, features: Selection) -> Columns:
        """Both selections must be in increasing order."""
        return self.take(rows, features).columns(slice(None), slice(None))

    def take(self, rows: Selection, features: Selection) -> Table:
        """As `columns`, but as a table in memory, which is sparse if the parts are."""
        numbers = np.array(self._feature_numbers(features))
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        step = partial(_take_rows, self.schema, rows, numbers)
        blocks = self.parts.map(step, numbers.tolist())
        if not any(map(is_sparse, blocks)):
            return ArrayTable(np.concatenate(blocks, axis=1).T)
        from scipy import sparse  # The parts have imported it.

        return SparseTable(sparse.hstack(list(map(sparse.csc_array, blocks))).T)


def _take_rows(schema: Schema, rows: np.ndarray, features: np.ndarray, part: Part) -> Any:
    """The values of those sorted `rows` that are in this part, with shape (len(features), n)."""
    first, stop = rows.searchsorted([part.rows.start, part.rows.stop])
    if first == stop:
        return np.empty((len(features), 0), np.float32)
    table = part.table(schema, features.tolist())
    rows = rows[first:stop] - part.start
    if sparse_table := table.as_sparse_table():
        return sparse_table.take_cells(rows, features).T
    return np.array(table.columns(rows, features), table.float_type)
