"""The record of a fitted model."""

from typing import NamedTuple

import numpy as np

from fasttree.data.schema import Schema
from fasttree.model.output_spec import OutputSpec
from fasttree_kernels.records import Trees


class Model(NamedTuple):
    """All that the kernels rely on, in one record, so that a predict never sees half a refit.

    `classes` has a sorted array for each output of a classifier, and is empty for a regressor.
    `fingerprint` is that of the lossy edges that every tree was grown on, or else None.
    """

    trees: Trees
    schema: Schema
    output_spec: OutputSpec
    classes: list[np.ndarray]
    fingerprint: str | None

    def result_names(self, proba: bool) -> list[str]:
        """The columns of a table of results: each output's prediction, then the shares."""
        n_outputs = self.output_spec.n_outputs
        suffixes = [f"_{output}" for output in range(n_outputs)] if n_outputs > 1 else [""]
        names = [f"prediction{suffix}" for suffix in suffixes]
        for suffix, classes in zip(suffixes, self.classes if proba else [], strict=False):
            names += [f"proba{suffix}_{label}" for label in classes]
        return names
