"""The split criteria, as the host sees them.

Each back end has the arithmetic of a criterion in a module of the same name, such as
`fasttree_kernels.cpu.criteria.poisson`. docs/contributing.md says how to add one.

`fasttree --help` lists the names, so importing this module must stay quick: the functions here
import NumPy and the formulas only when they are called.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from numpy import ndarray

# ---- Merge rules
#
# A fitted tree keeps the statistics of its leaves only. A criterion's merge rule says how a split's
# value and impurity follow from its children's. `fasttree.model.summary` applies it.


@dataclass(frozen=True)
class FromClassShares:
    """A split's class shares are the weighted mean of its children's, and give its impurity.

    Attributes
    ----------
    impurity_term : str
        The name of a function in `fasttree_kernels.formulas` that takes one class's share. An
        output's impurity is the sum of that function over its classes. It must be 0 at 0.
    """

    impurity_term: str


class SplitMeans(NamedTuple):
    """The mean targets at all splits of a tree.

    Attributes
    ----------
    means : ndarray of shape (n_nodes, n_outputs)
        Every node's means.
    parents, left, right : ndarray of shape (n_splits,)
        The rows of `means` for each split and for its children.
    left_share, right_share : ndarray of shape (n_splits,)
        Each child's share of the split's weight.
    half_gaps : ndarray of shape (n_splits, n_outputs)
        Half of (right mean - left mean). It is more precise than subtracting the means, and cannot
        overflow.
    """

    means: ndarray
    parents: ndarray
    left: ndarray
    right: ndarray
    left_share: ndarray
    right_share: ndarray
    half_gaps: ndarray


@dataclass(frozen=True)
class FromMeans:
    """A split's mean is the weighted mean of its children's. So is its impurity, plus a decrease.

    Attributes
    ----------
    impurity_decrease : callable
        From `SplitMeans`, gives each split's impurity less the weighted mean of its children's, as
        a mean over the outputs.
    half_sqrt_decrease : callable or None
        From `SplitMeans` and a factor for each split, gives factor * sqrt(impurity_decrease) / 2.
        Only a criterion whose decrease can overflow or underflow needs to supply it.
    """

    impurity_decrease: Callable[[SplitMeans], ndarray]
    half_sqrt_decrease: Callable[[SplitMeans, ndarray], ndarray] | None = None


@dataclass(frozen=True)
class StoredAtEveryNode:
    """Nothing follows from the children, so growth stores every node's value and impurity."""


@dataclass(frozen=True)
class Criterion:
    """What the library must know of a criterion, apart from its kernels.

    Attributes
    ----------
    name : str
        Its name in `criterion=`, in model files, and of its module in each back end.
    is_classification : bool
        Whether the targets are classes.
    merge_rule : FromClassShares, FromMeans or StoredAtEveryNode
        How a split's value and impurity follow from its children's.
    aliases : tuple of str
        Other names that users may give.
    uses_medians : bool
        Whether nodes predict medians. Those cannot be merged from the children's, so every node
        stores its own, and all rows of a node must be on one machine.
    needs_counts : bool
        Whether no target may be negative, and one must be positive.
    runs_on_gpu : bool
        Whether `fasttree_kernels.gpu.criteria` has a module for it.
    """

    name: str
    is_classification: bool
    merge_rule: FromClassShares | FromMeans | StoredAtEveryNode
    aliases: tuple[str, ...] = ()
    uses_medians: bool = False
    needs_counts: bool = False
    runs_on_gpu: bool = True

    def __post_init__(self) -> None:
        if self.is_classification != isinstance(self.merge_rule, FromClassShares):
            raise TypeError(f"{self.name}: FromClassShares must go with is_classification.")
        if self.uses_medians != isinstance(self.merge_rule, StoredAtEveryNode):
            raise TypeError(f"{self.name}: StoredAtEveryNode must go with uses_medians.")

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds only the name, and so does not depend on the private functions here."""
        return criterion_named, (self.name,)


def criterion_named(name: str) -> Criterion:
    """The criterion with this name or alias."""
    return CRITERIA[name]


# ---- Gini: the impurity is 1 - sum(share**2)

GINI = Criterion("gini", is_classification=True, merge_rule=FromClassShares("gini_impurity_term"))

# ---- Entropy: the impurity is -sum(share * log2(share))

ENTROPY = Criterion(
    "entropy",
    is_classification=True,
    merge_rule=FromClassShares("entropy_impurity_term"),
    aliases=("log_loss",),
)

# ---- Squared error: the impurity is the variance


def _half_sqrt_variance_decrease(splits: SplitMeans, factors: ndarray | float) -> ndarray:
    """The decrease is left_share * right_share * gap**2. This squares nothing, to stay in range."""
    import numpy as np

    n_outputs = splits.half_gaps.shape[1]
    by_output = np.abs(splits.half_gaps) / np.sqrt(n_outputs)
    root_mean_square = by_output[:, 0] if n_outputs == 1 else np.hypot.reduce(by_output, axis=1)
    return factors * np.sqrt(splits.left_share) * np.sqrt(splits.right_share) * root_mean_square


def _variance_decrease(splits: SplitMeans) -> ndarray:
    import numpy as np

    with np.errstate(over="ignore"):
        return np.square(_half_sqrt_variance_decrease(splits, 1.0) * 2)


SQUARED_ERROR = Criterion(
    "squared_error",
    is_classification=False,
    merge_rule=FromMeans(_variance_decrease, _half_sqrt_variance_decrease),
    aliases=("friedman_mse",),  # Friedman's score ranks splits as the decrease in variance does.
)

# ---- Absolute error: the impurity is the mean distance from the median

ABSOLUTE_ERROR = Criterion(
    "absolute_error",
    is_classification=False,
    merge_rule=StoredAtEveryNode(),
    uses_medians=True,
    runs_on_gpu=False,
)

# ---- Poisson: the impurity is half the mean Poisson deviance


def _half_deviance(child: ndarray, parent: ndarray, difference: ndarray) -> ndarray:
    """Half the deviance of a child's mean from its parent's, without cancelling large terms."""
    import numpy as np

    with np.errstate(all="ignore"):
        is_near = np.abs(difference) < 0.5 * parent
        logs = np.where(is_near, np.log1p(difference / parent), np.log(child) - np.log(parent))
        return np.where((child > 0) & (parent > 0), child * logs, 0.0) - difference


def _poisson_decrease(splits: SplitMeans) -> ndarray:
    from fasttree_kernels.formulas import LARGEST

    parents = splits.means[splits.parents]
    left_differences = -2 * splits.right_share[:, None] * splits.half_gaps
    right_differences = 2 * splits.left_share[:, None] * splits.half_gaps
    left = _half_deviance(splits.means[splits.left], parents, left_differences)
    right = _half_deviance(splits.means[splits.right], parents, right_differences)
    by_output = splits.left_share * left.T + splits.right_share * right.T
    return (by_output / len(by_output)).sum(axis=0).clip(0.0, LARGEST)


POISSON = Criterion(
    "poisson", is_classification=False, merge_rule=FromMeans(_poisson_decrease), needs_counts=True
)

# ---- All criteria

_ALL = (GINI, ENTROPY, SQUARED_ERROR, ABSOLUTE_ERROR, POISSON)

# By name and by alias. A task's default comes first.
CRITERIA = {name: criterion for criterion in _ALL for name in (criterion.name, *criterion.aliases)}
CLASS_CRITERIA = {name: c for name, c in CRITERIA.items() if c.is_classification}
REGRESSION_CRITERIA = {name: c for name, c in CRITERIA.items() if not c.is_classification}
