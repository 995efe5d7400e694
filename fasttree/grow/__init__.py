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
import os
import threading

import fasttree_kernels.cpu.compiler.interruptions  # noqa: F401 (its fork handler must be older)
from fasttree.grow.request import GrowRequest
from fasttree_kernels.records import Trees

# A fork waits for the back end that another thread is importing, or the child would wait for that
# module for ever. The import takes the compiler's lock, so a fork must take this lock first, and
# it runs the newest handler first.
_import_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_import_lock.acquire,
        after_in_parent=_import_lock.release,
        after_in_child=_import_lock.release,
    )


def grow_trees(request: GrowRequest, backend: str) -> Trees:
    """One tree per seed, on "cpu", "cuda" or "reference". All find the same splits."""
    with _import_lock:
        module = importlib.import_module(f"fasttree.grow.{backend}")
    return module.grow(request if backend == "cuda" else request.on_host())
