"""The split criteria of the CPU: one module each, which has the criterion's name.

A module has a function `specialise(problem)`. It chooses a histogram layout, a quantiser, and one
of the module's classes that implement `interfaces.Criterion`. Nothing else lists the criteria.
"""

import functools
import importlib
from types import ModuleType

from fasttree_kernels.cpu.node.interfaces import Problem, Specialisation


@functools.cache
def _module_of(name: str) -> ModuleType:
    module_name = f"{__name__}.{name}"
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if error.name != module_name:
            raise
        raise NotImplementedError(f"The criterion '{name}' has no module {module_name}.") from None


def specialise_criterion(name: str, problem: Problem) -> Specialisation:
    """Ask the module of a criterion's name how it grows trees for a problem."""
    return _module_of(name).specialise(problem)
