"""The columns that `fasttree predict` writes for an isolation forest."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from fasttree.model.isolation import labels_of, scores_of
from fasttree.model.kinds import ISOLATION_FOREST
from fasttree.storage.model_file import SavedModel


class AnomalyColumns:
    """Turns a batch into the arrays of `fields`. `path_lengths` gives what the trees predict."""

    fields = (("prediction", pa.int64()), ("score", pa.float64()))

    def __init__(self, saved: SavedModel, path_lengths: Callable[[Any], list[Any]]) -> None:
        if saved.kind is not ISOLATION_FOREST:
            raise ValueError(f"A {saved.kind.name} predicts nothing. Use its transform in Python.")
        self._attributes = saved.attributes
        self._path_lengths = path_lengths

    def __call__(self, batch: Any) -> list[Any]:
        (lengths,) = self._path_lengths(batch)
        scores = scores_of(lengths.to_numpy(), self._attributes["max_samples_"])
        return [pa.array(labels_of(scores, self._attributes["offset_"])), pa.array(scores)]
