"""Grow trees from bins, on any back end."""

import importlib

from fasttree.grow.request import GrowRequest
from fasttree_kernels.records import Trees


def grow_trees(request: GrowRequest, backend: str) -> Trees:
    """One tree per seed, on "cpu", "cuda" or "reference". All find the same splits."""
    module = importlib.import_module(f"fasttree.grow.{backend}")
    return module.grow(request if backend == "cuda" else request.on_host())
