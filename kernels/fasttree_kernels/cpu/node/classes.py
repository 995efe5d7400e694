"""List the classes that a node holds."""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get, int64, lowest_bit
from fasttree_kernels.cpu.node.rows import KernelTargets, NodeRows


@inlined
def _see_few_classes(targets: KernelTargets, rows: NodeRows, classes: np.ndarray) -> None:
    """For one output whose classes fit a word, which then need not wait in memory."""
    entries = rows.entries
    all_classes = (1 << targets.n_classes) - 1
    seen = 0
    for position in range(rows.n_rows & 3):
        seen |= 1 << int64(get(entries, position).target)
    for position in range(rows.n_rows & 3, rows.n_rows, 4):
        seen |= 1 << int64(get(entries, position).target)
        seen |= 1 << int64(get(entries, position + 1).target)
        seen |= 1 << int64(get(entries, position + 2).target)
        seen |= 1 << int64(get(entries, position + 3).target)
        if seen == all_classes:
            break
    get(classes, 0).seen = seen


@inlined
def _see_any_classes(targets: KernelTargets, rows: NodeRows, classes: np.ndarray) -> None:
    n_unseen = targets.n_classes
    for position in range(rows.n_rows):
        for output in range(targets.n_outputs):
            number = int64(targets.value(get(rows.entries, position), output))
            word = get(classes, number >> 6)
            n_unseen -= (~word.seen >> (number & 63)) & 1
            word.seen |= 1 << (number & 63)
        if n_unseen == 0:
            break


@inlined
def list_classes(
    targets: KernelTargets, rows: NodeRows, classes: np.ndarray, planes: np.ndarray
) -> int:
    """Write the classes of some rows to the `number` of `planes`, rising; return how many.

    `classes` is CLASS_STATE, whose `seen` bits are left 0.
    """
    if targets.n_outputs == 1 and targets.n_classes < 64:
        _see_few_classes(targets, rows, classes)
    else:
        _see_any_classes(targets, rows, classes)
    n_listed = 0
    for first_class in range(0, targets.n_classes, 64):
        word = get(classes, first_class >> 6)
        seen = word.seen
        word.seen = 0
        while seen:
            get(planes, n_listed).number = first_class + lowest_bit(seen)
            seen &= seen - 1  # Clear the lowest bit.
            n_listed += 1
    return n_listed
