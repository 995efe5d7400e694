"""Grow trees from bins, on any back end."""

import importlib

from fasttree.grow.plan import Plan
from fasttree_kernels.records import Trees

BACKENDS = ("cpu", "cuda", "reference")


def grow_trees(plan: Plan, backend: str) -> Trees:
    """One tree per seed. Every back end finds the same splits."""
    return importlib.import_module(f"fasttree.grow.{backend}").grow(plan)
