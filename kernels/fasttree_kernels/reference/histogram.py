"""Quantise a node's rows and add them up by bin."""

from typing import NamedTuple

import numpy as np

from fasttree_kernels import formulas

COUNT, WEIGHT, SUM = range(3)  # With classes, one lane per class follows WEIGHT.


class Frame(NamedTuple):
    weight_scale: float
    centre: float = 0.0
    target_scale: float = 1.0
    sum_scale: float = 1.0


class Quantiser(NamedTuple):
    n_classes: int
    real_weights: bool
    count_bits: int

    def weights(self, frame: Frame, weights: np.ndarray) -> np.ndarray:
        return formulas.fixed_weight(weights, frame.weight_scale)

    def frame(self, inherited: Frame | None, targets: np.ndarray, weights: np.ndarray) -> Frame:
        """The parent's frame while it leaves this node enough bits, else a new one."""
        radius = formulas.radius(targets.min(), targets.max())
        if inherited is not None:
            total = self.weights(inherited, weights).sum()
            too_light = self.real_weights and formulas.stale_weight(total, self.count_bits)
            least = formulas.stale_radius(total, inherited.target_scale, inherited.sum_scale)
            if not too_light and (self.n_classes or radius > least):
                return inherited
        frame = Frame(1.0)
        if self.real_weights:
            coarse_total = formulas.coarse_weight(weights, weights.max()).sum()
            frame = Frame(formulas.weight_scale(weights.max(), coarse_total, self.count_bits))
        if self.n_classes:
            return frame
        total = self.weights(frame, weights).sum()
        sum_scale = formulas.real_sum_scale(total) if self.real_weights else 1.0
        centre = formulas.centre(targets.min(), targets.max())
        scale = formulas.target_scale(radius, total, sum_scale)
        return Frame(frame.weight_scale, centre, scale, sum_scale)

    def lanes(self, frame: Frame, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(n_rows, n_lanes) int64: what each row adds to its bin."""
        fixed = self.weights(frame, weights)
        if self.n_classes:
            rest = fixed[:, None] * (targets[:, None] == np.arange(self.n_classes))
        else:
            rest = formulas.fixed_sum(targets, fixed, *frame[1:])
        return np.column_stack([np.ones_like(fixed), fixed, rest])


def histogram(codes: np.ndarray, lanes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bins that one feature's `codes` occupy, rising, and the sums of `lanes` in each."""
    bins, slots = np.unique(codes, return_inverse=True)
    sums = np.zeros((len(bins), lanes.shape[1]), lanes.dtype)
    np.add.at(sums, slots, lanes)
    return bins.astype(np.int64), sums
