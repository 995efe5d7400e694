"""Grow trees from bins, on any back end. This is the host code that drives `fasttree_kernels`.

::

    request.py      `GrowRequest`, the input of every back end
    reference.py    the plain NumPy back end; read it first
    cpu/, cuda/     the fast back ends. The kernels of `cuda` are in `fasttree_kernels.gpu`
    best_first.py   `max_leaf_nodes`, on top of any back end
    memory.py       the bytes that growth holds for each row

The back end for a cluster is `fasttree.distributed.grow`.
"""

import importlib

from fasttree.grow.request import GrowRequest
from fasttree_kernels.records import Trees


def grow_trees(request: GrowRequest, backend: str) -> Trees:
    """One tree per seed, on "cpu", "cuda" or "reference". All find the same splits."""
    module = importlib.import_module(f"fasttree.grow.{backend}")
    return module.grow(request if backend == "cuda" else request.on_host())
