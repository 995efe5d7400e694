"""Tables that are read on this machine a batch at a time: files, and memory-mapped arrays."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fasttree.data.dataframes import open_arrow
from fasttree.data.inputs import open_input
from fasttree.data.mapped import blocks_of
from fasttree.data.memory import memory_bytes
from fasttree.data.parts import Part, PartedTable, Parts, Result
from fasttree.data.readers import Table
from fasttree.data.schema import Schema
from fasttree.data.target_columns import Gatherer, Vector, other_names
from fasttree.data.values import float_type

_LEAST_BATCH_CELLS = 1 << 21
_MOST_BATCH_CELLS = 1 << 23
_MOST_BATCH_ROWS = 1 << 18
_MOST_PARTS_HELD = 16
_MOST_KEPT_BYTES = 1 << 28
_KEPT_SHARE_OF_MEMORY = 1 / 32


class Stream(Parts):
    """Parts that are visited in order, so that only one or two are in memory."""

    @abstractmethod
    def _batches(self, features: Sequence[int]) -> Iterator[Any]:
        """Each part's X, which has rows."""

    def visit(self, features: Sequence[int]) -> Iterator[Part]:
        start = 0
        for X in self._batches(features):
            part = Part(X, start)
            start = start + len(X)
            if self.n_rows is not None and start > self.n_rows:
                break
            yield part
        if self.n_rows not in (None, start):
            raise ValueError(f"X has changed while it was read: it had {self.n_rows:,} rows.")

    def map(self, step: Callable[[Part], Result], features: Sequence[int]) -> list[Result]:
        return list(map(step, self.visit(features)))

    def fold(
        self,
        step: Callable[[Part], Result],
        merge: Callable[[Any], Result],
        finish: Callable[[Result], Any],
        features: Sequence[int],
    ) -> Any:
        return finish(merge(map(step, self.visit(features))))

    def gather(self) -> dict[str, Vector]:
        """The columns that are set aside."""
        return {}


class MappedStream(Stream):
    def __init__(self, array: np.ndarray) -> None:
        self._array = array
        self.n_rows = len(array)
        self.layout = Schema(array.shape[1])
        if open_input(np.asarray(array)).numbers is not None:
            self.numeric = frozenset(range(array.shape[1]))
            self.float_type = float_type(array.dtype)

    def _batches(self, features: Sequence[int]) -> Iterator[Any]:
        return blocks_of(self._array)


class FileColumns:
    """Opened files, and which of their columns are the features. It can be pickled.

    X is a path, a list of paths, or `Files` that are open already.
    """

    def __init__(
        self, X: Any, drop: list[str], aside: list[str], schema: Schema | None, n_threads: int
    ) -> None:
        from fasttree.data.files import Files, Reading, open_files  # Arrow is slow to import.

        if isinstance(X, Files):
            self.files = replace(X, n_threads=n_threads)
        else:
            unnamed = aside if schema and not schema.labels else []  # The rest go by position.
            reading = Reading(drop=[*drop, *unnamed])
            self.files = open_files(X, reading, schema=schema, known=aside, n_threads=n_threads)
            drop = []
        self.aside = aside
        self.names = other_names(self.files.names, [*drop, *aside])
        if schema and schema.labels:
            self.names = list(map(str, schema.labels))
        elif schema:
            schema.check_columns(None, len(self.names), "the model")
        self.layout = Schema(len(self.names), tuple(self.names))
        columns = self.files.columns
        other_names(list(columns), self.names)
        self.numeric = frozenset(
            f for f, name in enumerate(self.names) if columns[name].kind in ("numbers", "booleans")
        )

    def count_rows(self, files: Any) -> int | None:
        """Of the files or a part of them, if that needs no pass."""
        return None if files.target else files.n_rows


class FileStream(Stream):
    """The first pass, whatever it is for, also gathers the columns that are set aside.

    Text is slow to parse, so a small table of it is parsed once and kept.
    """

    def __init__(self, columns: FileColumns) -> None:
        self._columns = columns
        self._files = columns.files
        self.layout = columns.layout
        self.numeric = columns.numeric
        self.n_rows = columns.count_rows(columns.files)
        self._gathered: dict[str, Vector] | None = None if columns.aside else {}

    @cached_property
    def _kept(self) -> list[Any] | None:
        room = min(_MOST_KEPT_BYTES, _KEPT_SHARE_OF_MEMORY * memory_bytes())
        kept = []
        if self._files.n_bytes > room or not self._files.is_text:
            return None
        for batch in self._files.batches(dict.fromkeys(self._columns.names + self._columns.aside)):
            if (room := room - batch.get_total_buffer_size()) < 0:
                return None
            kept.append(batch)
        return kept

    def _read(self, names: list[str]) -> Iterator[Any]:
        """A long table gets longer batches, which Arrow reads faster, at little cost a row."""
        import pyarrow

        if self._kept is not None:
            yield from (batch.select(names) for batch in self._kept)
            return
        n_cells = min((self.n_rows or self._files.n_rows or 0) // 2, _MOST_BATCH_CELLS)
        n_rows = min(-(-n_cells // max(1, len(names))), _MOST_BATCH_ROWS)
        yield from self._files.batches(names, n_rows if n_cells > _LEAST_BATCH_CELLS else None)
        pyarrow.default_memory_pool().release_unused()

    def _batches(self, features: Sequence[int]) -> Iterator[Any]:
        names = [self._columns.names[f] for f in features]
        if self._gathered is not None:
            yield from self._read(names)
            return
        gatherers = {name: Gatherer(name, self._files.n_rows or 0) for name in self._columns.aside}
        for batch in self._read(list(dict.fromkeys([*names, *gatherers]))):
            for name, gatherer in gatherers.items():
                gatherer.add(open_arrow(batch[name], name), len(batch))
            yield batch.select(names)
        self._gathered = {name: gatherer.finish() for name, gatherer in gatherers.items()}

    def gather(self) -> dict[str, Vector]:
        if self._gathered is None:
            self.map(len, [])
        gathered = self._gathered or {}
        self._gathered = {}
        return gathered


class StreamedTable(PartedTable):
    """`rows` is quick if it is asked for each row once and nearly in order, as by `predict`."""

    parts: Stream

    def __init__(self, parts: Stream, schema: Schema) -> None:
        super().__init__(parts, schema)
        self._lock, self._coming, self._n_read = threading.Lock(), iter(list[Part]()), len(self)
        self._held: dict[int, Table] = {}  # By first row, until all their rows have been taken.
        self._n_left: dict[int, int] = {}

    def _take(self, start: int, stop: int) -> tuple[Table, slice]:
        """The part that has row `start`, and as many of the wanted rows as are in it."""
        features = range(self.shape[1])
        while not (found := [at for at, own in self._held.items() if 0 <= start - at < len(own)]):
            if start < self._n_read:
                self._coming = self.parts.visit(features)
                self._held = {}
                self._n_left = {}
            part = next(self._coming)
            self._n_read = part.rows.stop
            if len(self._held) == _MOST_PARTS_HELD:
                del self._held[min(self._held)]
            self._held[part.start] = part.table(self.schema, features)
            self._n_left[part.start] = len(part.X)
        first = found[0]
        table = self._held[found[0]]
        rows = slice(start - first, min(stop - first, len(table)))
        self._n_left[first] -= rows.stop - rows.start
        if self._n_left[first] <= 0:
            del self._held[first]
        return table, rows

    def rows(self, start: int, stop: int) -> np.ndarray:
        pieces = []
        stop = min(stop, len(self))
        with self._lock:
            while start < stop:
                pieces.append(self._take(start, stop))
                start += pieces[-1][1].stop - pieces[-1][1].start
        blocks = [table.rows(rows.start, rows.stop) for table, rows in pieces]
        joined = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        return joined.astype(self.float_type, copy=False)
