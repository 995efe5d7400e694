"""The record of a fitted model."""

from typing import NamedTuple

import numpy as np

from fasttree.data.schema import Schema
from fasttree.model.head import Head
from fasttree_kernels.records import Trees


class Model(NamedTuple):
    """All that the kernels rely on, in one record, so that a predict never sees half a refit.

    `classes` has a sorted array for each output of a classifier, and is empty for a regressor.
    `fingerprint` is that of the lossy edges that every tree was grown on, or else None.
    """

    trees: Trees
    schema: Schema
    head: Head
    classes: list[np.ndarray]
    fingerprint: str | None
