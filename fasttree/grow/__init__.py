"""Grow trees from bins, on any back end."""

import importlib

from fasttree.grow.plan import Plan
from fasttree_kernels.records import Trees


def grow_trees(plan: Plan, backend: str) -> Trees:
    """One tree per seed, on "cpu", "cuda", "cluster" or "reference". All find the same splits."""
    module = importlib.import_module(f"fasttree.grow.{backend}")
    return module.grow(plan if backend == "cuda" else plan.on_host())
