"""What each criterion makes of one node's sums."""

from collections.abc import Iterable

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.reference.histogram import SUM, WEIGHT, Frame, Quantiser

# Which rows each candidate sends left. Only medians need them.
Masks = Iterable[np.ndarray]


def _in_order(terms: np.ndarray) -> np.ndarray:
    return terms.cumsum(axis=-1)[..., -1]  # cumsum adds in order; sum does not.


def _parts(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight, and the sums by output or class."""
    return sums[..., WEIGHT].astype(np.float64), sums[..., SUM:].astype(np.float64)


def weighted_median(values: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The median, and the low rows in order: those up to the first that reaches half the weight."""
    order = values.argsort(kind="stable")
    reached = weights[order].cumsum()
    last = np.searchsorted(2 * reached, reached[-1])
    median = values[order[last]]
    if 2 * reached[last] == reached[-1]:
        median = formulas.centre(median, values[order[last + 1]])
    return median, order[: last + 1]


class Variance:
    def __init__(self, frame: Frame, targets: np.ndarray, lanes: np.ndarray) -> None:
        self.frame = frame
        self.targets = targets
        self.lanes = lanes
        self.n_outputs = targets.shape[1]
        self.weight, self.sums = _parts(lanes.sum(axis=0))
        self.scales = frame.target_scale, frame.sum_scale

    def scores(self, left: np.ndarray, right: np.ndarray, masks: Masks) -> np.ndarray:
        lw, ls = _parts(left)
        rw, rs = _parts(right)
        terms = formulas.variance_term(lw[:, None], ls, rw[:, None], rs)
        return formulas.outputs_variance_score(lw, rw, _in_order(terms))

    def gain(self, score: float) -> float:
        return formulas.variance_gain(score, self.weight, *self.scales)

    def values(self, sides: np.ndarray, masks: Masks) -> np.ndarray:
        """What each side would predict, for one output and up to two classes."""
        weights, sums = _parts(sides)
        return formulas.side_value(weights, sums[:, -1], self.frame.centre, *self.scales)

    def order_lanes(self) -> Iterable[int]:
        """The outputs or classes by which unordered levels are sorted, one order each."""
        return range(self.n_outputs)

    def concentration(self) -> float:
        squares = formulas.weight_square(self.lanes[:, WEIGHT], self.weight)
        return formulas.concentration(squares.sum(), len(squares))

    def rounded(self) -> np.ndarray:
        return formulas.rounded_target(self.targets, self.frame.centre, self.frame.target_scale)

    def luck(self) -> float:
        weights = self.lanes[:, [WEIGHT]]
        squares = formulas.target_square(self.rounded(), weights, self.weight, self.frame.sum_scale)
        limbs = formulas.to_integer(squares).sum(), formulas.low_limb(squares).sum()
        return formulas.scatter(*limbs, _in_order(self.sums * self.sums))


class Poisson(Variance):
    def _terms(self, weights: np.ndarray, sums: np.ndarray) -> np.ndarray:
        return _in_order(formulas.poisson_term(weights[..., None], sums))

    def scores(self, left: np.ndarray, right: np.ndarray, masks: Masks) -> np.ndarray:
        return self._terms(*_parts(left)) + self._terms(*_parts(right))

    def gain(self, score: float) -> float:
        return formulas.poisson_gain(score, self._terms(self.weight, self.sums), *self.scales)

    def luck(self) -> float:
        return formulas.poisson_penalty(super().luck(), _in_order(self.sums))


class Absolute(Variance):
    def _cost(self, rows: np.ndarray) -> float:
        lanes = self.lanes[rows]
        rounded = self.rounded()[rows]
        cost = 0.0
        for output, targets in enumerate(self.targets[rows].T):
            _, low = weighted_median(targets, lanes[:, WEIGHT])
            own = lanes[:, [WEIGHT, SUM + output]]
            weight, total = own.sum(axis=0).astype(np.float64)
            low_weight, low_total = own[low].sum(axis=0).astype(np.float64)
            median = rounded[low[-1], output]
            sum_scale = self.frame.sum_scale
            cost += formulas.absolute_cost(weight, total, low_weight, low_total, median, sum_scale)
        return cost

    def scores(self, left: np.ndarray, right: np.ndarray, masks: Masks) -> np.ndarray:
        return np.array([-(self._cost(mask) + self._cost(~mask)) for mask in masks])

    def gain(self, score: float) -> float:
        return formulas.absolute_gain(score, self._cost(np.arange(len(self.lanes))), *self.scales)

    def values(self, sides: np.ndarray, masks: Masks) -> np.ndarray:
        return np.array(
            [weighted_median(self.targets[m, 0], self.lanes[m, WEIGHT])[0] for m in masks]
        )

    def luck(self) -> float:
        return formulas.absolute_penalty(self._cost(np.arange(len(self.lanes))))


class Gini(Variance):
    def _terms(self, class_weights: np.ndarray) -> np.ndarray:
        return _in_order(formulas.gini_term(class_weights))

    def scores(self, left: np.ndarray, right: np.ndarray, masks: Masks) -> np.ndarray:
        lw, ls = _parts(left)
        rw, rs = _parts(right)
        return formulas.gini_score(lw, self._terms(ls), rw, self._terms(rs))

    def gain(self, score: float) -> float:
        return formulas.gini_gain(score, self.weight, self._terms(self.sums))

    def order_lanes(self) -> list[int]:
        if len(self.sums) == 2:
            return [1]
        evenness = [formulas.evenness(self.weight, weight) for weight in self.sums]
        ranked = sorted(np.flatnonzero(evenness).tolist(), key=lambda number: -evenness[number])
        return ranked[: formulas.MOST_CLASS_ORDERS]

    def luck(self) -> float:
        return formulas.gini_penalty(self.weight, self.sums[self.order_lanes()[0]])


class TwoClassGini(Gini):
    def scores(self, left: np.ndarray, right: np.ndarray, masks: Masks) -> np.ndarray:
        lw, ls = _parts(left)
        rw, rs = _parts(right)
        return formulas.variance_score(lw, ls[:, 1], rw, rs[:, 1])

    def gain(self, score: float) -> float:
        return formulas.two_class_gini_gain(score, self.weight)

    def luck(self) -> float:
        return formulas.two_class_penalty(self.weight, self.sums[1])


class Entropy(Gini):
    def _terms(self, class_weights: np.ndarray) -> np.ndarray:
        return _in_order(formulas.entropy_term(class_weights))

    def scores(self, left: np.ndarray, right: np.ndarray, masks: Masks) -> np.ndarray:
        lw, ls = _parts(left)
        rw, rs = _parts(right)
        return formulas.entropy_score(lw, self._terms(ls), rw, self._terms(rs), self.n_outputs)

    def gain(self, score: float) -> float:
        return formulas.entropy_gain(score, self.weight, self._terms(self.sums), self.n_outputs)

    def luck(self) -> float:
        return formulas.entropy_penalty(self.weight)


def criterion_type(quantiser: Quantiser) -> type[Variance]:
    if quantiser.criterion == "entropy":
        return Entropy
    if quantiser.n_classes:
        return TwoClassGini if quantiser.n_classes == 2 else Gini
    return {"poisson": Poisson, "absolute_error": Absolute}.get(quantiser.criterion, Variance)
