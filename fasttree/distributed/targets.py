"""Read y and the weights a Dask partition at a time, into arrays chunked as the bins are."""

from collections.abc import Callable
from functools import partial
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.inputs import is_collection
from fasttree.distributed.cluster import current_client, in_aligned_chunks, map_chunks, spread
from fasttree.distributed.futures import map_to_array, partitions_of
from fasttree.training.labels import encode_labels
from fasttree.training.targets import open_outputs, read_labels, read_numbers
from fasttree.training.vectors import BLOCK_ROWS, Result, RowBlocks
from fasttree.training.weights import as_weights, check_weights, read_sample_weights

# Reads one Dask partition of a known length into an array, and the classes if it holds labels.
_Read = Callable[[Any, int], tuple[np.ndarray, list[np.ndarray]]]


def _compute_chunk(fill: Callable[..., None], *arrays: Any) -> np.ndarray:
    return RowBlocks(n_threads=1).compute(fill, list(arrays))


class ClusterBlocks(RowBlocks):
    """`RowBlocks` for Dask arrays. Each task has one thread."""

    def map(self, work: Callable[..., Result], arrays: list[Any]) -> list[Result]:
        client = current_client()

        def chunks_of(array: Any) -> Any:
            if array is None:
                return repeat(None)
            return partitions_of(client, in_aligned_chunks(array, BLOCK_ROWS))

        step = partial(RowBlocks(n_threads=1).map, work)
        futures = [
            client.submit(step, list(chunks), pure=False)
            for chunks in zip(*map(chunks_of, arrays), strict=False)
        ]
        return [result for results in client.gather(futures) for result in results]

    def compute(self, fill: Callable[..., None], arrays: list[Any]) -> np.ndarray:
        return map_chunks(partial(_compute_chunk, fill), arrays, np.empty(0))


class _ChunkReport(NamedTuple):
    """What the client learns of one partition. `first_row` shows its shape and type."""

    n_rows: int
    first_row: np.ndarray | None
    classes: list[np.ndarray]


def _read_chunk(read: _Read, partition: Any, number: int) -> tuple[Any, _ChunkReport]:
    if not len(partition):
        return None, _ChunkReport(0, None, [])
    try:
        rows, classes = read(partition, len(partition))
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None
    return rows, _ChunkReport(len(rows), rows[:1].copy(), classes)


def _finish_chunk(like: np.ndarray, chunk: tuple[Any, Any], renumbering: Any) -> np.ndarray:
    """The rows from `_read_chunk`. A `renumbering` maps its class numbers to the whole table's."""
    rows, _ = chunk
    if rows is None:
        return like[:0]
    if renumbering is None or np.array_equal(renumbering, np.arange(len(renumbering))):
        return rows
    return renumbering.take(rows)


def _labels(partition: Any, n_rows: int) -> tuple[np.ndarray, list[np.ndarray]]:
    classes, numbers = read_labels(open_outputs(partition), n_rows, 1)
    return numbers, classes


def _numbers(partition: Any, n_rows: int) -> tuple[np.ndarray, list[np.ndarray]]:
    return read_numbers(open_outputs(partition), n_rows, 1), []


def _weights(partition: Any, n_rows: int) -> tuple[np.ndarray, list[np.ndarray]]:
    return as_weights(partition, n_rows, 1), []


def _merge_classes(reports: list[_ChunkReport]) -> tuple[list[np.ndarray], list[Any]]:
    """Each output's classes, and for each chunk the renumbering of its own classes, or None."""
    filled = [chunk for chunk, report in enumerate(reports) if report.n_rows]
    pieces: list[list[np.ndarray]] = [[] for _ in reports]
    classes: list[np.ndarray] = []
    for classes_by_chunk in zip(*(reports[chunk].classes for chunk in filled), strict=True):
        ends = np.cumsum([len(chunk_classes) for chunk_classes in classes_by_chunk])
        merged, numbers = encode_labels(np.concatenate(classes_by_chunk), int(ends[-1]), 1)
        numbers = numbers + sum(map(len, classes))  # An output's numbers follow the last one's.
        classes.append(merged)
        for chunk, piece in zip(filled, np.split(numbers, ends[:-1]), strict=True):
            pieces[chunk].append(piece)
    return classes, [np.concatenate(piece) if piece else None for piece in pieces]


class TargetReader:
    """Reads y or the weights, from this process or from the cluster, into a Dask array."""

    def __init__(self, client: Any, chunk_lengths: tuple[int, ...]) -> None:
        self._client = client
        self._chunk_lengths = chunk_lengths
        self._n_rows = sum(chunk_lengths)

    def labels(self, y: Any) -> tuple[list[np.ndarray], Any]:
        if not is_collection(y):
            classes, numbers = read_labels(y, self._n_rows, 1)
            return classes, self._spread(numbers)
        futures, reports = self._read("y", _labels, y)
        classes, renumberings = _merge_classes(reports)
        return classes, self._join(futures, reports, renumberings)

    def numbers(self, y: Any) -> Any:
        if not is_collection(y):
            return self._spread(read_numbers(y, self._n_rows, 1))
        return self._join(*self._read("y", _numbers, y))

    def weights(self, sample_weight: Any) -> Any:
        if not is_collection(sample_weight):
            weights = read_sample_weights(sample_weight, self._n_rows, 1)
            return None if weights is None else self._spread(weights)
        spread_weights = self._join(*self._read("sample_weight", _weights, sample_weight))
        check_weights("sample_weight", spread_weights, ClusterBlocks(n_threads=1))
        return spread_weights

    def _spread(self, array: np.ndarray) -> Any:
        return spread(self._client, array, self._chunk_lengths)

    def _read(self, name: str, read: _Read, vector: Any) -> tuple[list[Any], list[_ChunkReport]]:
        """A future of `_read_chunk` for each partition, and their reports."""
        client = self._client
        partitions = partitions_of(client, vector)
        step = partial(_read_chunk, read)
        futures = client.map(step, partitions, range(len(partitions)), pure=False)
        reports = client.gather(client.map(itemgetter(1), futures, pure=False))
        n_rows = sum(report.n_rows for report in reports)
        if n_rows != self._n_rows:
            raise ValueError(f"X has {self._n_rows} rows, but {name} has {n_rows}.")
        return futures, reports

    def _join(
        self, futures: list[Any], reports: list[_ChunkReport], renumberings: list[Any] | None = None
    ) -> Any:
        like = next(report.first_row for report in reports if report.first_row is not None)
        inputs = [futures, renumberings or [None] * len(futures)]
        lengths = [report.n_rows for report in reports]
        array = map_to_array(self._client, partial(_finish_chunk, like), inputs, lengths, like)
        if array.chunks[0] == self._chunk_lengths:
            return array
        return self._client.persist(array.rechunk({0: self._chunk_lengths}, method="tasks"))
