"""Read y and the weights a partition at a time, into Dask arrays chunked as the bins are."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.inputs import is_collection
from fasttree.distributed.cluster import spread
from fasttree.distributed.futures import map_to_array, partitions_of
from fasttree.training.labels import encode_labels
from fasttree.training.targets import LocalVectors, open_outputs
from fasttree.training.weights import as_weights, check_weights

# Reads one partition, of a known length. It returns a row for each of its rows, and a summary.
_Read = Callable[[Any, int], tuple[np.ndarray, Any]]


def _read_partition(read: _Read, part: Any, number: int) -> tuple[Any, tuple[Any, ...]]:
    """Its rows; and their number, one row like them, and the summary."""
    if not len(part):
        return None, (0, None, None)
    try:
        rows, summary = read(part, len(part))
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None
    return rows, (len(rows), rows[:1].copy(), summary)


def _take_rows(like: np.ndarray, read: tuple[Any, Any], numbers: np.ndarray | None) -> np.ndarray:
    """With `numbers`, the rows are positions in those."""
    if read[0] is None:
        return like[:0]
    if numbers is None or np.array_equal(numbers, np.arange(len(numbers))):
        return read[0]
    return numbers.take(read[0])


def _labels(part: Any, n_rows: int) -> tuple[np.ndarray, list[np.ndarray]]:
    classes, numbers = LocalVectors(n_rows, 1).labels(open_outputs(part))
    return numbers, classes


def _numbers(part: Any, n_rows: int) -> tuple[np.ndarray, None]:
    return LocalVectors(n_rows, 1).numbers(open_outputs(part)), None


def _weights(part: Any, n_rows: int) -> tuple[np.ndarray, None]:
    return as_weights(part, n_rows, 1), None


class ClusterVectors(NamedTuple):
    """As `LocalVectors`. `chunks` are the lengths of the table's partitions."""

    client: Any
    chunks: tuple[int, ...]

    def _spread(self, array: np.ndarray) -> Any:
        return spread(self.client, array, self.chunks)

    def _read(self, name: str, read: _Read, vector: Any) -> tuple[list[Any], list[Any]]:
        """A future of each partition's `_read_partition`, and the second half of that."""
        parts = partitions_of(self.client, vector)
        step = partial(_read_partition, read)
        futures = self.client.map(step, parts, range(len(parts)), pure=False)
        facts = self.client.gather(self.client.map(itemgetter(1), futures, pure=False))
        if (n_rows := sum(length for length, _, _ in facts)) != sum(self.chunks):
            raise ValueError(f"X has {sum(self.chunks)} rows, but {name} has {n_rows}.")
        return futures, facts

    def _join(self, futures: list[Any], facts: list[Any], numbers: list[Any] | None = None) -> Any:
        like = next(row for length, row, _ in facts if length)
        inputs = [futures, numbers or [None] * len(futures)]
        lengths = [own[0] for own in facts]
        array = map_to_array(self.client, partial(_take_rows, like), inputs, lengths, like)
        if array.chunks[0] == self.chunks:
            return array
        return self.client.persist(array.rechunk({0: self.chunks}, method="tasks"))

    @property
    def _local(self) -> LocalVectors:
        return LocalVectors(sum(self.chunks), 1)

    def labels(self, y: Any) -> tuple[list[np.ndarray], Any]:
        if not is_collection(y):
            classes, numbers = self._local.labels(y)
            return classes, self._spread(numbers)
        futures, facts = self._read("y", _labels, y)
        classes = list[np.ndarray]()
        maps = list[Any]([] for _ in facts)
        filled = [at for at, (length, _, _) in enumerate(facts) if length]
        for own in zip(*(facts[at][2] for at in filled), strict=True):
            merged, numbers = encode_labels(np.concatenate(own), sum(map(len, own)), 1)
            parts = np.split(numbers + sum(map(len, classes)), np.cumsum([*map(len, own)])[:-1])
            classes.append(merged)
            for at, part in zip(filled, parts, strict=True):
                maps[at].append(part)
        return classes, self._join(futures, facts, [np.concatenate(m) if m else None for m in maps])

    def numbers(self, y: Any) -> Any:
        if not is_collection(y):
            return self._spread(self._local.numbers(y))
        return self._join(*self._read("y", _numbers, y))

    def weights(self, sample_weight: Any) -> Any:
        if not is_collection(sample_weight):
            weights = self._local.weights(sample_weight)
            return None if weights is None else self._spread(weights)
        weights = self._join(*self._read("sample_weight", _weights, sample_weight))
        check_weights("sample_weight", weights, 1)
        return weights
