"""A sparse node's totals: the stats of all its rows, from which those of its zeros follow.

They are a kept histogram of one slot, among the last slots of the batch's histogram. As integers
they can be subtracted exactly, so a node never has to visit the rows that hold 0.
"""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, put
from fasttree_kernels.cpu.node.interfaces import Layout
from fasttree_kernels.cpu.node.records import FeatureScan, Task
from fasttree_kernels.cpu.node.state import STACK_SIZE, OpenNode
from fasttree_kernels.cpu.node.vectors import sum_even_and_odd

N_TOTAL_SLOTS = STACK_SIZE + 1


@inlined
def locate_totals(layout: Layout, task: Task) -> int:
    """The word at which a task's slot begins in a plane. It is filled if it `has_histogram`."""
    return (layout.plane_size - 1 - task.histogram_number) * layout.slot_width


@inlined
def clear_totals(layout: Layout, totals: np.ndarray) -> None:
    for plane in range(layout.n_planes):
        for word in range(layout.slot_width):
            put(totals, plane * layout.plane_size + word, 0)


@inlined
def subtract_totals(layout: Layout, totals: np.ndarray, part: np.ndarray) -> None:
    for plane in range(layout.n_planes):
        for word in range(layout.slot_width):
            place = plane * layout.plane_size + word
            put(totals, place, get(totals, place) - get(part, place))


@inlined
def list_planes_of_totals(layout: Layout, totals: np.ndarray, planes: np.ndarray) -> int:
    """Do what `Layout.list_planes` does, without a pass over the rows."""
    n_listed = 0
    for plane in range(layout.n_planes):
        get(planes, n_listed).number = plane
        n_listed += layout.has_sum_planes | (get(totals, plane * layout.plane_size) != 0)
    return n_listed


@inlined
def add_remainder(layout: Layout, node: OpenNode, scan: FeatureScan, slot: int) -> None:
    """Add to one of a feature's slots all of the node's rows that are in none of them yet."""
    width = layout.slot_width
    totals = after(node.histogram, locate_totals(layout, node.task))
    for position in range(node.n_planes):
        plane_start = get(node.planes, position).number * layout.plane_size
        slots = after(node.histogram, plane_start + scan.first_slot * width)
        even, odd = sum_even_and_odd(slots, scan.n_slots * width)
        if width == 1:
            put(slots, slot, get(slots, slot) + get(totals, plane_start) - even - odd)
        else:
            put(slots, 2 * slot, get(slots, 2 * slot) + get(totals, plane_start) - even)
            put(slots, 2 * slot + 1, get(slots, 2 * slot + 1) + get(totals, plane_start + 1) - odd)
