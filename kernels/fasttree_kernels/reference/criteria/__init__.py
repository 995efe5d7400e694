"""The criteria, one in each module.

A module has the name of its criterion, and its `CRITERION` is a subclass of one of the abstract
classes in `base`, which say what it must supply.
"""

import importlib

from fasttree_kernels.reference.criteria.base import NodeCriterion


def find_criterion(name: str) -> type[NodeCriterion]:
    """The class in the module of this name."""
    return importlib.import_module(f"{__name__}.{name}").CRITERION
