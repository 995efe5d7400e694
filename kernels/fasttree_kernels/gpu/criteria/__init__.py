"""The split criteria: one module each, named as `Criterion.name`. Kernels call `fit.criterion`.

A module must define, or import by name, all that its task needs. Nothing has a default.
`candidate` and `best` are the records of split/candidates.py. Weights and sums are floats, on the
node's scales.

Every criterion:

- `score(fit, candidate, left_weight, right_weight)` ranks a node's splits, from the terms that
  the candidate has added up. Higher is better.
- `unsplit_score(fit, task, candidate)` is the score of a split that gains nothing.
- `gain(fit, task, best)` is the best split's fall in weight * impurity, added over the outputs.

Regression:

- `CENTRES_TARGETS` is whether targets may be shifted before they are scaled. If it is false,
  they must not be negative.
- `fixed_sum(task, target, weight, centre)` is what a row of integer `weight` adds to a sum.
- `add_sum(fit, candidate, left_weight, weight)` adds one output's terms to a candidate. The
  output's sums are `candidate.left_part` and `candidate.node_part`.
- `sum_penalty(scatter, sums)` is the unit of the cardinality penalty, from the node's
  `formulas.scatter` and the total of its outputs' sums.
- `add_loss(loss, share, target, mean)` adds one row to a leaf's impurity.
- `drift_loss(drift)` is how much that impurity falls when the mean is corrected by `drift`.

Classification:

- `class_term(weight)` is what a class of this weight adds to a side's terms.
- `class_penalty(fit, weight, class_weight)` is the unit of the cardinality penalty, from the
  weights of the node and of the class that gives the first order of levels.
- `SUMS_TWO_CLASSES` is whether two classes of one output are searched as one sum, which is
  faster. If so, `add_sum` is needed too, and `fit.layout.has_sums` tells the cases apart.
"""

import importlib
from types import ModuleType

_FOR_ALL = ("score", "unsplit_score", "gain")
_FOR_REGRESSION = (
    "CENTRES_TARGETS",
    "fixed_sum",
    "add_sum",
    "sum_penalty",
    "add_loss",
    "drift_loss",
)
_FOR_CLASSIFICATION = ("SUMS_TWO_CLASSES", "class_term", "class_penalty")


def load_criterion(name: str, is_classification: bool) -> ModuleType:
    """Import a criterion's module, and check that it is complete."""
    module = importlib.import_module(f"{__name__}.{name}")
    needed = [*_FOR_ALL, *(_FOR_CLASSIFICATION if is_classification else _FOR_REGRESSION)]
    if getattr(module, "SUMS_TWO_CLASSES", False):
        needed.append("add_sum")
    lacking = [member for member in needed if not hasattr(module, member)]
    if lacking:
        raise NotImplementedError(
            f"{module.__name__} must define {', '.join(lacking)}: see the docstring of {__name__}."
        )
    return module
