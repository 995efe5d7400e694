"""What a criterion must supply, and what all criteria of one kind share.

A criterion derives from `ClassCriterion`, from `MeanCriterion` or, if its leaves hold neither class
shares nor means, from `RegressionCriterion`. It never derives from another criterion.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.reference.histogram import Cuts, Histogram, add_by_bin
from fasttree_kernels.reference.quantiser import Scales, TargetRange

_NOISE = 1e-13  # A difference below this share of its terms is rounding.


def add_in_order(terms: np.ndarray) -> np.ndarray:
    """The sum over the last axis, from first to last as in the kernels. `sum` adds in pairs."""
    return terms.cumsum(axis=-1)[..., -1]


def near_one(weights: np.ndarray, largest: float | None = None) -> np.ndarray:
    """The weights times a power of two, so that their products neither overflow nor underflow.

    The factor takes `largest`, by default the largest of these weights, to just below 1.
    """
    _, exponent = np.frexp(weights.max() if largest is None else largest)
    return np.ldexp(weights, -exponent)


def without_noise(difference: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    """A `difference` of terms of about this `size`, or 0 where it is only rounding or negative."""
    return np.where(difference > _NOISE * np.abs(size), difference, 0.0)


class NodeCriterion(ABC):
    """A criterion, applied to the rows of one node.

    Splits are chosen from integer sums, so that every back end chooses the same. Leaf values and
    impurities come from the targets and weights as they were given.

    Parameters
    ----------
    targets : ndarray of shape (n_rows, n_outputs)
        The rows' targets or class numbers.
    weights : ndarray of shape (n_rows,), dtype float64
        Their positive weights.
    n_classes : int
        Of all outputs together; 0 for regression.
    scales : Scales
        The node's scales.

    Attributes
    ----------
    fixed_weights : ndarray of shape (n_rows,), dtype int64
        The weights in fixed point.
    node_weight : float
        Their sum.
    """

    # Whether splits store their values and impurities too, because their leaves cannot give them.
    stores_every_node: ClassVar[bool] = False

    def __init__(
        self, targets: np.ndarray, weights: np.ndarray, n_classes: int, scales: Scales
    ) -> None:
        self.targets = targets
        self.weights = weights
        self.n_outputs = targets.shape[1]
        self.n_classes = n_classes
        self.scales = scales
        self.fixed_weights = formulas.fixed_weight(weights, scales.weight_scale)
        self.node_weight = np.float64(self.fixed_weights.sum())

    # ---- Histograms

    @staticmethod
    @abstractmethod
    def target_range(targets: np.ndarray) -> TargetRange | None:
        """The range that the scales must cover; None for classes."""

    @abstractmethod
    def sums_by_bin(self, codes: np.ndarray, n_bins: int) -> np.ndarray:
        """`Histogram.sums` for rows in the bins `codes`."""

    def histogram(self, codes: np.ndarray, n_bins: int) -> Histogram:
        """The histogram of a feature in which the node's rows have these `codes`."""
        codes = codes.astype(np.intp)
        counts = np.bincount(codes, minlength=n_bins)
        is_unweighted = self.node_weight == len(codes)  # No fixed weight is below 1.
        weights = counts if is_unweighted else add_by_bin(codes, self.fixed_weights, n_bins)
        return Histogram(codes, counts, weights, self.sums_by_bin(codes, n_bins))

    @cached_property
    def node_sums(self) -> np.ndarray:
        """(n_outputs or n_classes,) the sums of all the node's rows, as float64."""
        return self.sums_by_bin(np.zeros(len(self.targets), np.intp), 1)[0].astype(np.float64)

    # ---- Choosing a split

    @abstractmethod
    def scores(self, cuts: Cuts) -> np.ndarray:
        """(n_cuts,) the higher, the better; -inf for a cut that the criterion forbids."""

    @abstractmethod
    def gain(self, score: float) -> float:
        """A cut's decrease in `node_weight` * impurity, added over the outputs."""

    @abstractmethod
    def side_values(self, cuts: Cuts) -> np.ndarray:
        """(2, n_cuts) what each side would predict, for monotonic constraints.

        There is one output. Of two classes, the value is the second's share.
        """

    @abstractmethod
    def ordering_sums(self) -> Sequence[int]:
        """The outputs or classes by which a categorical feature's levels are sorted, in turn."""

    @abstractmethod
    def unsplit_score(self) -> float:
        """The score of a cut that gains nothing."""

    @abstractmethod
    def unit_penalty(self) -> float:
        """The criterion's factor in the cardinality penalty, in the units of its scores."""

    @cached_property
    def _penalty_factors(self) -> tuple[float, float, float]:
        squares = formulas.weight_square(self.fixed_weights, self.node_weight)
        concentration = formulas.concentration(squares.sum(), len(squares))
        return concentration, self.unit_penalty(), self.unsplit_score()

    def penalise(self, scores: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
        """The scores of cuts through sorted levels, less the cardinality penalty."""
        return formulas.penalised_score(scores, n_levels, *self._penalty_factors)

    # ---- Describing rows

    @classmethod
    @abstractmethod
    def leaf_values(cls, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What a leaf of these rows predicts: by output, or for each class that it holds."""

    @classmethod
    @abstractmethod
    def impurity(cls, targets: np.ndarray, weights: np.ndarray) -> float:
        """The impurity of these rows, as a mean over the outputs."""

    @cached_property
    def _weights_are_exact(self) -> bool:
        """Whether the fixed weights are the given ones, so that histograms hold their sums."""
        return np.array_equal(self.fixed_weights, self.weights)

    def side_weights(self, cuts: Cuts) -> np.ndarray:
        """(2, n_cuts) each side's sum of the weights as they were given."""
        return cuts.weights() if self._weights_are_exact else cuts.add_rows(self.weights)

    @abstractmethod
    def side_impurities(self, cuts: Cuts) -> np.ndarray:
        """(2, n_cuts) the `impurity` of each side. They are only shown: growth uses `scores`."""


class ClassCriterion(NodeCriterion):
    """A criterion whose leaves hold class shares. A row adds its weight to its class's sum."""

    @staticmethod
    @abstractmethod
    def impurity_terms(shares: np.ndarray) -> np.ndarray:
        """What classes with these shares add to the impurity."""

    @staticmethod
    def target_range(targets: np.ndarray) -> None:
        return None

    def _class_weights(self, codes: np.ndarray, weights: np.ndarray, n_bins: int) -> np.ndarray:
        """(n_bins, n_classes) the sum of the rows' `weights` by bin and class."""
        table = np.zeros(n_bins * self.n_classes, weights.dtype)
        for classes in self.targets.T:
            np.add.at(table, codes * self.n_classes + classes, weights)
        return table.reshape(n_bins, self.n_classes)

    def sums_by_bin(self, codes: np.ndarray, n_bins: int) -> np.ndarray:
        return self._class_weights(codes, self.fixed_weights, n_bins)

    def side_values(self, cuts: Cuts) -> np.ndarray:
        return formulas.side_value(cuts.weights(), cuts.sums()[..., -1], 0.0, 1.0, 1.0)

    def ordering_sums(self) -> list[int]:
        if self.n_classes == 2:
            return [1]
        evenness = np.array([formulas.evenness(self.node_weight, w) for w in self.node_sums])
        n_orders = np.clip(np.count_nonzero(evenness), 1, formulas.MAX_CLASS_ORDERS)
        return (-evenness).argsort(kind="stable")[:n_orders].tolist()

    @classmethod
    def leaf_values(cls, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        weights = near_one(weights)
        sums = [weights[(targets == number).any(axis=1)].sum() for number in np.unique(targets)]
        return np.array(sums) / weights.sum()

    @classmethod
    def impurity(cls, targets: np.ndarray, weights: np.ndarray) -> float:
        weights = near_one(weights)
        by_output = [np.bincount(classes, weights) for classes in targets.T]
        return np.mean([cls.impurity_terms(sums / sums.sum()).sum() for sums in by_output])

    def side_impurities(self, cuts: Cuts) -> np.ndarray:
        histogram = cuts.histogram
        by_bin = histogram.sums
        if not self._weights_are_exact:
            by_bin = self._class_weights(histogram.codes, self.weights, histogram.n_bins)
        class_weights = cuts.add_bins(by_bin)
        weights = (class_weights / self.n_outputs).sum(axis=-1, keepdims=True)
        terms = self.impurity_terms(class_weights / weights)
        terms[without_noise(weights - class_weights, weights) == 0] = 0.0  # A side's only class.
        return terms.sum(axis=-1) / self.n_outputs


class RegressionCriterion(NodeCriterion):
    """A criterion for numbers. A row adds a weighted target to the sum of each output."""

    @abstractmethod
    def quantise_rows(self) -> np.ndarray:
        """(n_rows, n_outputs) int64: what each row adds to its bin's sums."""

    @cached_property
    def fixed_sums(self) -> np.ndarray:
        """The result of `quantise_rows`, which all features share."""
        return self.quantise_rows()

    def sums_by_bin(self, codes: np.ndarray, n_bins: int) -> np.ndarray:
        return np.column_stack([add_by_bin(codes, sums, n_bins) for sums in self.fixed_sums.T])

    def ordering_sums(self) -> range:
        return range(self.n_outputs)

    def centred_sums(self) -> np.ndarray:
        """The usual result of `quantise_rows`: each target less the centre, times its weight."""
        _, centre, target_scale, sum_scale = self.scales
        weights = self.fixed_weights[:, None]
        return formulas.fixed_sum(self.targets, weights, centre, target_scale, sum_scale)


class _Residuals(NamedTuple):
    """A node's means, and the errors and losses (n_rows, n_outputs) of predicting them.

    Both are multiplied by the rows' weights, scaled by `near_one`.
    """

    means: np.ndarray
    errors: np.ndarray
    losses: np.ndarray


class MeanCriterion(RegressionCriterion):
    """A criterion whose leaves hold means, and whose impurity is the weighted mean of a loss."""

    @staticmethod
    @abstractmethod
    def losses(targets: np.ndarray, predictions: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The loss of each prediction, for which the mean must be the best one.

        `errors` is targets - predictions, at times more precisely. A multiple of it may be left
        out of the loss, since the errors of a mean add up to 0.
        """

    def side_values(self, cuts: Cuts) -> np.ndarray:
        _, centre, target_scale, sum_scale = self.scales
        sums = cuts.sums()[..., 0]
        return formulas.side_value(cuts.weights(), sums, centre, target_scale, sum_scale)

    def scatter(self) -> float:
        """The node's variance * weight**2 in fixed point, added over the outputs."""
        _, centre, target_scale, sum_scale = self.scales
        rounded = formulas.rounded_target(self.targets, centre, target_scale)
        weights = self.fixed_weights[:, None]
        squares = formulas.target_square(rounded, weights, self.node_weight, sum_scale)
        high_limbs = formulas.to_integer(squares).sum()
        low_limbs = formulas.low_limb(squares).sum()
        squared_sums = add_in_order(self.node_sums * self.node_sums)
        return formulas.scatter(high_limbs, low_limbs, squared_sums)

    @classmethod
    def leaf_values(cls, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        weights = near_one(weights)
        is_constant = (targets == targets[0]).all(axis=0)  # Then the mean must be exact.
        return np.where(is_constant, targets[0], (weights / weights.sum()) @ targets)

    @classmethod
    def impurity(cls, targets: np.ndarray, weights: np.ndarray) -> float:
        means = cls.leaf_values(targets, weights)
        weights = near_one(weights)
        return ((weights / weights.sum()) @ cls.losses(targets, means, targets - means)).mean()

    @cached_property
    def _residuals(self) -> _Residuals:
        means = self.leaf_values(self.targets, self.weights)
        weights = near_one(self.weights)[:, None]
        errors = self.targets - means
        losses = self.losses(self.targets, means, errors)
        return _Residuals(means, weights * errors, weights * losses)

    def side_impurities(self, cuts: Cuts) -> np.ndarray:
        # If a side were predicted by the node's mean, its mean loss would be its impurity plus the
        # loss of its own mean. For squared error: E[x**2] = variance + E[x]**2.
        residuals = self._residuals
        weights = near_one(self.side_weights(cuts), self.weights.max())
        impurities = np.zeros_like(weights)
        for output, mean in enumerate(residuals.means):
            mean_errors = cuts.add_rows(residuals.errors[:, output]) / weights
            mean_losses = cuts.add_rows(residuals.losses[:, output]) / weights
            losses_of_means = self.losses(mean + mean_errors, mean, mean_errors)
            impurities += without_noise(mean_losses - losses_of_means, mean_losses)
        return impurities / self.n_outputs
