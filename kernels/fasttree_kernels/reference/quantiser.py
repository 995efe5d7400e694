"""Choose the fixed-point scales of a node, which let histograms add up integers."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas


class Scales(NamedTuple):
    """A node's scales, as `formulas` describes them. Classes need only the first."""

    weight_scale: float
    centre: np.ndarray | float = 0.0  # With several outputs, an array may give one for each.
    target_scale: float = 1.0
    sum_scale: float = 1.0


class TargetRange(NamedTuple):
    """None of a regression node's targets lies further than `radius` from `centre`."""

    centre: np.ndarray | float
    radius: float


def centred_range(targets: np.ndarray) -> TargetRange:
    """A range for `targets` (n_rows, n_outputs) in which an offset costs no precision."""
    if targets.shape[1] == 1:
        lowest = targets.min()
        highest = targets.max()
        return TargetRange(formulas.centre(lowest, highest), formulas.radius(lowest, highest))
    # The first row is the centre, so that kernels need only remember a row, not every output.
    return TargetRange(targets[0], np.abs(targets - targets[0]).max())


class Quantiser(NamedTuple):
    """Makes the scales of every node in one fit.

    Attributes
    ----------
    float_weights : bool
        Whether the weights need a scale, or are integers that are used as they are.
    count_bits : int
        How many bits of a weight the kernels set aside to count rows.
    """

    float_weights: bool
    count_bits: int

    def choose_scales(
        self, inherited: Scales | None, weights: np.ndarray, target_range: TargetRange | None
    ) -> Scales:
        """The parent's scales while they leave this node enough bits, or else new ones.

        `inherited` is None at the root, and `target_range` is None for classes.
        """
        if inherited is None or self._are_stale(inherited, weights, target_range):
            return self._new_scales(weights, target_range)
        return inherited

    def _are_stale(
        self, scales: Scales, weights: np.ndarray, target_range: TargetRange | None
    ) -> bool:
        total = formulas.fixed_weight(weights, scales.weight_scale).sum()
        if self.float_weights and formulas.stale_weight(total, self.count_bits):
            return True
        if target_range is None:
            return False
        stale_radius = formulas.stale_radius(total, scales.target_scale, scales.sum_scale)
        return not target_range.radius > stale_radius

    def _new_scales(self, weights: np.ndarray, target_range: TargetRange | None) -> Scales:
        weight_scale = 1.0
        if self.float_weights:
            coarse_total = formulas.coarse_weight(weights, weights.max()).sum()
            weight_scale = formulas.weight_scale(weights.max(), coarse_total, self.count_bits)
        if target_range is None:
            return Scales(weight_scale)
        total = formulas.fixed_weight(weights, weight_scale).sum()
        sum_scale = formulas.float_sum_scale(total) if self.float_weights else 1.0
        target_scale = formulas.target_scale(target_range.radius, total, sum_scale)
        return Scales(weight_scale, target_range.centre, target_scale, sum_scale)
