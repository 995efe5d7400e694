"""`Parts` that this machine reads one after the other: files, and memory-mapped arrays."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fasttree.data.dataframes import open_arrow_column
from fasttree.data.inputs import identify_input
from fasttree.data.mapped import blocks_of
from fasttree.data.memory import memory_bytes
from fasttree.data.numeric import float_type
from fasttree.data.parts import Part, PartedTable, Parts, Result
from fasttree.data.schema import Schema
from fasttree.data.table import Table
from fasttree.data.target_columns import Vector, VectorBuilder, names_without

if TYPE_CHECKING:
    from fasttree.data.files import Files

_MIN_BATCH_CELLS = 1 << 21
_MAX_BATCH_CELLS = 1 << 23
_MAX_BATCH_ROWS = 1 << 18
_MAX_OPEN_PARTS = 16
_MAX_CACHE_BYTES = 1 << 28
_MAX_CACHE_FRACTION = 1 / 32  # Of the machine's memory.


class Stream(Parts):
    """Parts that are read in order, so that only one or two are in memory at a time."""

    @abstractmethod
    def _batches(self, features: Sequence[int]) -> Iterator[Any]:
        """Yield the X of each part. None of them is empty."""

    def iterate(self, features: Sequence[int]) -> Iterator[Part]:
        """Make one pass over the parts."""
        start = 0
        for X in self._batches(features):
            part = Part(X, start, self.counted_among(start, len(X)))
            start += len(X)
            if self.n_rows is not None and start > self.n_rows:
                break
            yield part
        if self.n_rows not in (None, start):
            raise ValueError(f"X has changed while it was read: it had {self.n_rows:,} rows.")

    def map(self, step: Callable[[Part], Result], features: Sequence[int]) -> list[Result]:
        return list(map(step, self.iterate(features)))

    def fold(
        self,
        step: Callable[[Part], Result],
        merge: Callable[[Any], Result],
        finish: Callable[[Result], Any],
        features: Sequence[int],
    ) -> Any:
        return finish(merge(map(step, self.iterate(features))))

    def take_targets(self) -> dict[str, Vector]:
        """Hand over the columns that are targets or weights. The stream does not keep them."""
        return {}


class MappedStream(Stream):
    """The blocks of a memory-mapped array."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array
        self.n_rows = len(array)
        self.untyped_schema = Schema(array.shape[1])
        if identify_input(np.asarray(array)).numbers is not None:
            self.numeric = frozenset(range(array.shape[1]))
            self.float_type = float_type(array.dtype)

    def _batches(self, features: Sequence[int]) -> Iterator[Any]:
        return blocks_of(self._array)


class FileFeatures:
    """Opened files, and which of their columns are features or targets. It can be pickled.

    X is a path, a list of paths, or `Files`. The other parameters are as in `open_table`.

    Attributes
    ----------
    files : Files
    names, target_names : list of str
        The columns that are features, and those that are targets or weights.
    untyped_schema, numeric, plain_strings, cell_formats
        As in `Parts`.
    """

    def __init__(
        self,
        X: Any,
        drop: list[str],
        target_names: list[str],
        schema: Schema | None,
        n_threads: int,
    ) -> None:
        from fasttree.data.files import Files, Reading, open_files  # Arrow is slow to import.

        if isinstance(X, Files):
            self.files = replace(X, n_threads=n_threads)
            not_features = [*drop, *target_names]
        else:
            # A model without labels matches columns by position, so the targets must not count.
            is_by_position = schema and not schema.labels
            reading = Reading(drop=[*drop, *target_names] if is_by_position else drop)
            self.files = open_files(
                X, reading, schema=schema, known=target_names, n_threads=n_threads
            )
            not_features = target_names
        self.target_names = target_names
        self.names = names_without(self.files.names, not_features)
        if schema and schema.labels:
            self.names = list(map(str, schema.labels))
        elif schema:
            schema.check_columns(None, len(self.names), "the model")
        self.untyped_schema = Schema(len(self.names), tuple(self.names))
        columns = self.files.columns
        names_without(list(columns), self.names)  # Raises if the files lack a model's feature.
        self.numeric = frozenset(
            feature
            for feature, name in enumerate(self.names)
            if columns[name].kind in ("numbers", "booleans")
        )
        self.plain_strings = frozenset(
            feature for feature, name in enumerate(self.names) if columns[name].plain_strings
        )
        formats = enumerate(columns[name].cell_format for name in self.names)
        self.cell_formats = {feature: each for feature, each in formats if each}

    def count_rows(self, files: "Files") -> int | None:
        """The rows of the files or of a part of them, or None if only a pass can tell."""
        return None if files.target else files.n_rows  # Rows that lack the target are skipped.


class FileStream(Stream):
    """The batches of files. The first pass, whatever it is for, also collects the targets."""

    def __init__(self, features: FileFeatures) -> None:
        self._features = features
        self._files = features.files
        self.untyped_schema = features.untyped_schema
        self.numeric = features.numeric
        self.plain_strings = features.plain_strings
        self.cell_formats = features.cell_formats
        self.n_rows = features.count_rows(features.files)
        # None as long as there are targets to collect.
        self._targets: dict[str, Vector] | None = None if features.target_names else {}

    @cached_property
    def _cached_batches(self) -> list[Any] | None:
        """All batches of a small CSV table, so that it is parsed only once. Otherwise None."""
        bytes_left = min(_MAX_CACHE_BYTES, _MAX_CACHE_FRACTION * memory_bytes())
        if self._files.n_bytes > bytes_left or not self._files.is_text:
            return None
        batches = []
        names = dict.fromkeys(self._features.names + self._features.target_names)
        for batch in self._files.batches(names):
            bytes_left -= batch.get_total_buffer_size()
            if bytes_left < 0:
                return None
            batches.append(batch)
        return batches

    def _batch_rows(self, n_columns: int) -> int | None:
        """A long table gets longer batches than the default, which Arrow reads faster.

        They have at most half a cell for each row of the table, so they add little memory per row.
        """
        n_rows = self.n_rows or self._files.n_rows or 0
        n_cells = min(n_rows // 2, _MAX_BATCH_CELLS)
        if n_cells <= _MIN_BATCH_CELLS:
            return None
        return min(-(-n_cells // max(1, n_columns)), _MAX_BATCH_ROWS)

    def _read(self, names: list[str]) -> Iterator[Any]:
        import pyarrow

        if self._cached_batches is not None:
            yield from (batch.select(names) for batch in self._cached_batches)
            return
        yield from self._files.batches(names, self._batch_rows(len(names)))
        pyarrow.default_memory_pool().release_unused()

    def _batches(self, features: Sequence[int]) -> Iterator[Any]:
        names = [self._features.names[feature] for feature in features]
        if self._targets is not None:
            yield from self._read(names)
            return
        expected_rows = self._files.n_rows or 0
        builders = {
            name: VectorBuilder(name, expected_rows) for name in self._features.target_names
        }
        for batch in self._read(list(dict.fromkeys([*names, *builders]))):
            for name, builder in builders.items():
                builder.add(open_arrow_column(batch[name], name), len(batch))
            yield batch.select(names)
        self._targets = {name: builder.finish() for name, builder in builders.items()}

    def take_targets(self) -> dict[str, Vector]:
        if self._targets is None:
            self.map(len, [])  # A pass that reads nothing but the targets.
        targets = self._targets or {}
        self._targets = {}
        return targets


@dataclass
class _OpenPart:
    """A part that is held in memory until all of its rows have been asked for."""

    start: int
    table: Table
    n_rows_left: int


class StreamedTable(PartedTable):
    """The table of a `Stream`.

    `rows` needs only one pass if each row is asked for once and nearly in order, as by `predict`.
    It is to `check_levels` if the schema comes from other rows.
    """

    parts: Stream

    def __init__(self, parts: Stream, schema: Schema, check_levels: bool = True) -> None:
        super().__init__(parts, schema)
        self._check_levels = check_levels
        self._lock = threading.Lock()
        # The pass in progress, and the row that it has reached. At first there is none.
        self._next_parts: Iterator[Part] = iter(())
        self._next_row = len(self)
        self._open_parts: list[_OpenPart] = []  # In the order of their rows.

    def rows(self, start: int, stop: int) -> np.ndarray:
        pieces = []
        stop = min(stop, len(self))
        with self._lock:
            while start < stop:
                table, rows = self._take(start, stop)
                pieces.append((table, rows))
                start += rows.stop - rows.start
        blocks = [table.rows(rows.start, rows.stop) for table, rows in pieces]
        joined = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        return joined.astype(self.float_type, copy=False)

    def _take(self, start: int, stop: int) -> tuple[Table, slice]:
        """The part that has row `start`, and as many of the wanted rows as are in that part."""
        while (part := self._find_open_part(start)) is None:
            if start < self._next_row:  # The pass is beyond that row, so begin another.
                self._next_parts = self.parts.iterate(range(self.shape[1]))
                self._open_parts = []
            self._open_next_part()
        rows = slice(start - part.start, min(stop - part.start, len(part.table)))
        part.n_rows_left -= rows.stop - rows.start
        if part.n_rows_left <= 0:
            self._open_parts.remove(part)
        return part.table, rows

    def _find_open_part(self, row: int) -> _OpenPart | None:
        for part in self._open_parts:
            if part.start <= row < part.start + len(part.table):
                return part
        return None

    def _open_next_part(self) -> None:
        part = next(self._next_parts)
        self._next_row = part.rows.stop
        if len(self._open_parts) == _MAX_OPEN_PARTS:
            del self._open_parts[0]
        table = part.table(self.schema, range(self.shape[1]), self._check_levels)
        self._open_parts.append(_OpenPart(part.start, table, len(part.X)))
