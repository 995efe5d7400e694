"""Everything that a back end needs to grow trees."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fasttree.criteria import Criterion
from fasttree.device import is_on_device, to_host
from fasttree.grow.bootstrap import Bootstrap
from fasttree_kernels import formulas
from fasttree_kernels.records import Bins, Features, GrowthParams, Targets


def _ignore_progress(n_trees: int) -> None:
    pass


class WeightFormat(NamedTuple):
    """How weights enter histograms: see `has_float_weights` and `count_bits` below."""

    is_float: bool
    count_bits: int


@dataclass(frozen=True)
class GrowRequest:
    """Validated input for one tree per seed.

    With a `bootstrap`, a tree's weights are its draws, and `targets.weights` is None. The codes
    and the target values may be in GPU memory.
    `on_progress` is told, from any thread, how many more trees have been finished.
    """

    bins: Bins
    targets: Targets
    criterion: Criterion
    params: GrowthParams
    seeds: np.ndarray
    bootstrap: Bootstrap | None = None
    n_threads: int = 1
    on_progress: Callable[[int], None] = _ignore_progress
    features: Features | None = None  # None if all are ordered and free.
    weight_format: WeightFormat | None = (
        None  # That of the whole table, if these rows are only a part.
    )
    spare_bytes: float = math.inf  # The memory that may be spent on speed alone.

    def on_host(self) -> "GrowRequest":
        codes = self.bins.codes
        values = self.targets.values
        if not (is_on_device(codes) or is_on_device(values)):
            return self
        bins = self.bins._replace(codes=to_host(codes))
        return replace(self, bins=bins, targets=self.targets._replace(values=to_host(values)))

    @property
    def n_outputs(self) -> int:
        values = self.targets.values
        return 1 if values.ndim == 1 else values.shape[1]

    def feature_constraints(self) -> Features:
        n_features = self.bins.codes.shape[1]
        return self.features or Features(np.zeros(n_features, bool), np.zeros(n_features, np.int8))

    def has_float_weights(self) -> bool:
        """Whether the weights need a scale, or are whole numbers that are used as they are."""
        if self.weight_format:
            return self.weight_format.is_float
        weights = self.targets.weights
        if weights is None:
            return False
        return bool(
            weights.sum() >= formulas.INTEGER_WEIGHT_LIMIT or (weights != weights.round()).any()
        )

    def count_bits(self) -> int:
        """The low bits of a weight lane that count rows; 0 where the weight can stand in."""
        if self.weight_format:
            return self.weight_format.count_bits
        unweighted = self.targets.weights is None and self.bootstrap is None
        if unweighted or self.params.min_samples_leaf == 1:
            return 0
        return len(self.targets.values).bit_length()
