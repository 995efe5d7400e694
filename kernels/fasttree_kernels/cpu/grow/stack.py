"""The stack of tasks that a thread grows depth first."""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, put
from fasttree_kernels.cpu.compiler.structs import copy_record
from fasttree_kernels.cpu.grow.partition import make_children, write_level_set, write_split
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.records import Task
from fasttree_kernels.cpu.node.state import Scratch, Subtrees, TreeOutput
from fasttree_kernels.cpu.split.level_sides import words_per_side


@inlined
def take_task(subtrees: Subtrees, output: TreeOutput, task: Task) -> bool:
    """Copy the top of the stack, or else the next root, to `task`. False if there is neither."""
    progress = output.progress
    if progress.n_waiting:
        progress.n_waiting -= 1
        copy_record(get(subtrees.stack, progress.n_waiting), task)
        return True
    tree = progress.n_roots
    if tree == len(subtrees.roots):
        return False
    copy_record(get(subtrees.roots, tree), task)
    task.node = progress.n_nodes
    put(output.node_starts, tree, progress.n_nodes)
    put(output.mixed_starts, tree, progress.n_mixed)
    put(output.set_starts, tree, progress.n_words)
    progress.first_mixed = progress.n_mixed
    progress.first_word = progress.n_words
    progress.n_roots += 1
    progress.n_nodes += 1
    return True


@inlined
def push_children(
    bins: DenseBins,
    scratch: Scratch,
    subtrees: Subtrees,
    task: Task,
    n_left: int,
    output: TreeOutput,
) -> None:
    """Write the split of a partitioned node, and push its children: the smaller one on top."""
    split = scratch.split
    progress = output.progress
    n_right = task.stop - task.start - n_left
    left_is_smaller = int64(n_left <= n_right)
    left = get(subtrees.stack, progress.n_waiting + left_is_smaller)
    right = get(subtrees.stack, progress.n_waiting + 1 - left_is_smaller)
    task.n_dead = scratch.sampler.dead_log.length
    make_children(task, split, n_left, progress.n_nodes, left, right)
    progress.n_nodes += 2
    progress.n_waiting += 2

    node = get(output.nodes, task.node)
    unseen_go_right = write_split(task, split, left, node)
    if split.is_categorical:
        node.value = progress.n_words - progress.first_word
        words = after(output.level_sets, progress.n_words)
        progress.n_words += write_level_set(
            bins, split, scratch.level_sides, unseen_go_right, node, words
        )


@inlined
def _longest_set(level_sides: np.ndarray | None) -> int:
    if level_sides is None:
        return 0
    return words_per_side(level_sides)


@inlined
def has_room_for_set(scratch: Scratch, output: TreeOutput) -> bool:
    """Whether `output.level_sets` can take that of any split."""
    return output.progress.n_words + _longest_set(scratch.level_sides) <= len(output.level_sets)
