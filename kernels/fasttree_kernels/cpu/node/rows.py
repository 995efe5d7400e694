"""A node's row entries, and their weights and targets."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import address_of
from fasttree_kernels.cpu.compiler.dispatch import implements
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, load, shuffle, store
from fasttree_kernels.cpu.compiler.structs import as_words
from fasttree_kernels.cpu.node.records import RowEntry, Task
from fasttree_kernels.primitives import float_of

# Kernels read this far past a node's last entry, to prefetch bins. Arrays of entries have room.
LOOK_AHEAD = 48

Vector = Any  # A SIMD vector.

_WORDS_PER_ENTRY = 2


class NodeRows(NamedTuple):
    """A node's rows, or a block of them.

    Attributes
    ----------
    task : Task
        The node, whose scales apply to the rows.
    entries : ndarray of ROW_ENTRY
        From the first of the rows on.
    n_rows : int
    """

    task: Task
    entries: np.ndarray
    n_rows: int


@inlined
def rows_of(entries: np.ndarray, task: Task) -> NodeRows:
    return NodeRows(address_of(task), after(entries, task.start), task.stop - task.start)


@inlined
def load_entry(entries: np.ndarray, position: int) -> Vector:
    """A copy of an entry, for `store_entry`."""
    return load(as_words(entries), _WORDS_PER_ENTRY * position, _WORDS_PER_ENTRY)


@inlined
def store_entry(entries: np.ndarray, position: int, entry: Vector) -> None:
    store(as_words(entries), _WORDS_PER_ENTRY * position, entry)


@inlined
def copy_two_entries(source: np.ndarray, position: int, target: np.ndarray) -> None:
    start = _WORDS_PER_ENTRY * position
    store(as_words(target), start, load(as_words(source), start, 4))


@inlined
def load_four_entries(entries: np.ndarray, position: int) -> tuple[Vector, Vector, Vector]:
    """The rows, integer weights and targets of four entries."""
    words = as_words(entries)
    first_two = load(words, _WORDS_PER_ENTRY * position, 4)
    last_two = load(words, _WORDS_PER_ENTRY * position + 4, 4)
    rows_and_weights = shuffle(first_two, last_two, (0, 2, 4, 6))
    targets = float_of(shuffle(first_two, last_two, (1, 3, 5, 7)))
    return rows_and_weights & 0xFFFFFFFF, rows_and_weights >> 32, targets


@inlined
def weight_of(float_weights: np.ndarray, entry: RowEntry) -> float:
    return get(float_weights, entry.row) if len(float_weights) else np.float64(entry.weight)


@inlined
def max_weight_of(float_weights: np.ndarray, rows: NodeRows) -> float:
    max_weight = 0.0
    for position in range(rows.n_rows):
        max_weight = max(max_weight, weight_of(float_weights, get(rows.entries, position)))
    return max_weight


class KernelTargets(Protocol):
    """What is learned.

    Attributes
    ----------
    float_weights : ndarray of shape (n_rows,), dtype float64
        Empty where the entries' integer weights are used.
    n_classes : int
        Of all outputs together; 0 for regression.
    n_outputs : int
    values : ndarray of shape (n_rows * n_outputs,), dtype float64, or None
    """

    float_weights: np.ndarray
    n_classes: int
    n_outputs: int
    values: Any

    def value(self, entry: RowEntry, output: int) -> float:
        """A row's target, or its class number, in one output."""


@implements(KernelTargets)
class EntryTargets:
    """One output, which the row entries carry."""

    float_weights: np.ndarray
    n_classes: int

    n_outputs = 1
    values = None

    @inlined
    def value(self, entry: RowEntry, output: int) -> float:
        return entry.target


@implements(KernelTargets)
class TableTargets:
    """Any number of outputs. All but the first are looked up by row."""

    float_weights: np.ndarray
    n_classes: int
    n_outputs: int
    values: np.ndarray

    @inlined
    def value(self, entry: RowEntry, output: int) -> float:
        if output == 0:
            return entry.target
        return get(self.values, entry.row * self.n_outputs + output)
