"""Quantise a node's rows and add them up by bin. Targets are (n_rows, n_outputs)."""

from typing import Any, NamedTuple

import numpy as np

from fasttree_kernels import formulas

COUNT, WEIGHT, SUM = range(3)  # From SUM on there is a lane per output, or per class.


class Frame(NamedTuple):
    weight_scale: float
    centre: Any = 0.0  # One per output.
    target_scale: float = 1.0
    sum_scale: float = 1.0


class Quantiser(NamedTuple):
    criterion: str
    n_classes: int
    float_weights: bool
    count_bits: int

    def weights(self, frame: Frame, weights: np.ndarray) -> np.ndarray:
        return formulas.fixed_weight(weights, frame.weight_scale)

    def _centre_and_radius(self, targets: np.ndarray) -> tuple[Any, float]:
        if targets.shape[1] == 1:
            span = targets.min(), targets.max()
            if self.criterion == "poisson":
                return 0.0, span[1]
            return formulas.centre(*span), formulas.radius(*span)
        # The first row is the centre, so that a frame need only name a row.
        radius = np.abs(targets - targets[0]).max()
        return (
            (0.0, radius + targets[0].max())
            if self.criterion == "poisson"
            else (targets[0], radius)
        )

    def frame(self, inherited: Frame | None, targets: np.ndarray, weights: np.ndarray) -> Frame:
        """The parent's frame while it leaves this node enough bits, else a new one."""
        centre, radius = self._centre_and_radius(targets)
        if inherited is not None:
            total = self.weights(inherited, weights).sum()
            too_light = self.float_weights and formulas.stale_weight(total, self.count_bits)
            least = formulas.stale_radius(total, inherited.target_scale, inherited.sum_scale)
            if not too_light and (self.n_classes or radius > least):
                return inherited
        frame = Frame(1.0)
        if self.float_weights:
            coarse_total = formulas.coarse_weight(weights, weights.max()).sum()
            frame = Frame(formulas.weight_scale(weights.max(), coarse_total, self.count_bits))
        if self.n_classes:
            return frame
        total = self.weights(frame, weights).sum()
        sum_scale = formulas.float_sum_scale(total) if self.float_weights else 1.0
        scale = formulas.target_scale(radius, total, sum_scale)
        return Frame(frame.weight_scale, centre, scale, sum_scale)

    def lanes(self, frame: Frame, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(n_rows, n_lanes) int64: what each row adds to its bin."""
        fixed = self.weights(frame, weights)[:, None]
        if self.n_classes:
            rest = fixed * (targets[:, :, None] == np.arange(self.n_classes)).any(axis=1)
        elif self.criterion == "poisson":
            rest = formulas.fixed_poisson_sum(targets, fixed, frame.target_scale, frame.sum_scale)
        else:
            rest = formulas.fixed_sum(targets, fixed, *frame[1:])
        return np.hstack([np.ones_like(fixed), fixed, rest])


def histogram(codes: np.ndarray, lanes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bins that one feature's `codes` occupy, rising, and the sums of `lanes` in each."""
    bins, slots = np.unique(codes, return_inverse=True)
    sums = np.zeros((len(bins), lanes.shape[1]), lanes.dtype)
    np.add.at(sums, slots, lanes)
    return bins.astype(np.int64), sums
