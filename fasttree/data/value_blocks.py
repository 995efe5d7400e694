"""The values of a binned table's lossy features, by column."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels.records import LossyValues


class ValueBlock(NamedTuple):
    """The values of some features, in one array.

    A table has few blocks, since joblib maps each array that it sends as a file of its own.

    Attributes
    ----------
    features : ndarray of shape (n,), dtype int64
    values : array of shape (n, n_rows)
        It is never written to. It may be in GPU memory, or in a mapped file.
    """

    features: np.ndarray
    values: Any


class BlockVectors(Sequence[Any]):
    """The vectors of one block that has every feature. Listing thousands would slow a short fit."""

    def __init__(self, values: Any) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, feature: Any) -> Any:
        return self.values[feature]


def by_feature(blocks: Sequence[ValueBlock], n_features: int) -> LossyValues | None:
    """The vector of each feature that has one, as growth takes them. None if there is none."""
    if not blocks:
        return None
    if np.array_equal(blocks[0].features, np.arange(n_features)):
        return BlockVectors(blocks[0].values)
    vectors: list[Any] = [None] * n_features
    for features, values in blocks:
        for position, feature in enumerate(features.tolist()):
            vectors[feature] = values[position]
    return vectors
