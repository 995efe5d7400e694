"""What layouts of several planes share.

A slot is one word in each plane. A row's two stats are what it adds, and where its plane begins.
"""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, lane, load, put, shuffle
from fasttree_kernels.cpu.node.interfaces import Layout
from fasttree_kernels.cpu.node.records import PlaneState
from fasttree_kernels.cpu.node.rows import Vector
from fasttree_kernels.cpu.node.state import OpenNode
from fasttree_kernels.cpu.node.vectors import running_sums


@inlined
def add(layout: Layout, histogram: np.ndarray, word: int, stats: Vector) -> None:
    plane = after(histogram, lane(stats, 1))
    put(plane, word, get(plane, word) + lane(stats, 0))


@inlined
def negate(layout: Layout, stats: Vector) -> Vector:
    return shuffle(0 - stats, stats, (0, 3))


@inlined
def node_sum(layout: Layout, node: OpenNode) -> float:
    return get(node.planes, 1).total


@inlined
def advance_plane(plane_size: int, plane: PlaneState, histogram: np.ndarray, slot: int) -> Vector:
    """Take four more slots of one plane left, and return the left side's total at each."""
    added = running_sums(load(histogram, plane.number * plane_size + slot, 4))
    totals = added + plane.running
    plane.running = lane(totals, 3)
    return totals
