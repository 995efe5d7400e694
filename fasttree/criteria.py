"""The split criteria, as the host sees them.

Each back end has the arithmetic of a criterion in a module of the same name, such as
`fasttree_kernels.cpu.criteria.poisson`. docs/architecture.md says how to add one.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Criterion:
    """What the library must know of a criterion, apart from its kernels.

    Attributes
    ----------
    name : str
        Its name in `criterion=`, in model files, and of its module in each back end.
    is_classification : bool
        Whether the targets are classes.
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
    aliases: tuple[str, ...] = ()
    uses_medians: bool = False
    needs_counts: bool = False
    runs_on_gpu: bool = True


GINI = Criterion("gini", is_classification=True)
ENTROPY = Criterion("entropy", is_classification=True, aliases=("log_loss",))
# Friedman's score ranks splits as the fall in variance does.
SQUARED_ERROR = Criterion("squared_error", is_classification=False, aliases=("friedman_mse",))
ABSOLUTE_ERROR = Criterion(
    "absolute_error", is_classification=False, uses_medians=True, runs_on_gpu=False
)
POISSON = Criterion("poisson", is_classification=False, needs_counts=True)

_ALL = (GINI, ENTROPY, SQUARED_ERROR, ABSOLUTE_ERROR, POISSON)

# By name and by alias. A task's default comes first.
CRITERIA = {name: criterion for criterion in _ALL for name in (criterion.name, *criterion.aliases)}
CLASS_CRITERIA = {name: c for name, c in CRITERIA.items() if c.is_classification}
REGRESSION_CRITERIA = {name: c for name, c in CRITERIA.items() if not c.is_classification}
