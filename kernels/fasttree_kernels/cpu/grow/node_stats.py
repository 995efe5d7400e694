"""What a driver must know of a node whose rows lie elsewhere, besides its histogram."""

import numpy as np

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import kernel
from fasttree_kernels.cpu.compiler.simd import get, put
from fasttree_kernels.cpu.grow.rows import count_outputs, heaviest_of, output_of
from fasttree_kernels.cpu.grow.state import Data
from fasttree_kernels.cpu.split.categorical import target_squares, weight_squares

WHOLE_WEIGHT, N_SUMS = 3, 4  # The first three are the squares that stand in for SUMMED items.


@kernel
def survey_nodes(
    n_classes: int,
    data: Data,
    items: np.ndarray,
    tasks: np.ndarray,
    with_squares: bool,
    sums: np.ndarray,
    extremes: np.ndarray,
) -> None:
    """For each TASK, write a row of both arrays, which are flat.

    sums      (n_tasks, N_SUMS) int64; the squares only `with_squares`, and for a task with a frame
    extremes  (n_tasks, 1 + 2 * n_outputs): the greatest real weight, then each output's greatest
              target and its least one negated, so that parts merge by their maximum. Of classes
              they only tell whether any differ
    """
    data = bundle(data)
    n_outputs = count_outputs(data)
    for at in range(len(tasks)):
        task = get(tasks, at)
        first = at * (1 + 2 * n_outputs)
        if len(data.weights):
            put(extremes, first, heaviest_of(data.weights, items, task.start, task.stop))
        for output in range(n_outputs):
            lowest = np.inf
            highest = -np.inf
            for item in range(task.start, task.stop):
                target = output_of(data, items, item, output)
                if target < lowest or target > highest:
                    lowest = min(lowest, target)
                    highest = max(highest, target)
                    if n_classes and lowest < highest:
                        break
            put(extremes, first + 1 + 2 * output, highest)
            put(extremes, first + 2 + 2 * output, -lowest)
        if task.weight_scale == 0.0:
            total = 0
            for item in range(task.start, task.stop):
                total += get(items, 2 * item) >> 32
            put(sums, at * N_SUMS + WHOLE_WEIGHT, total)
        elif with_squares:
            squares, low_squares = target_squares(data, items, task)
            put(sums, at * N_SUMS, weight_squares(data, items, task))
            put(sums, at * N_SUMS + 1, squares)
            put(sums, at * N_SUMS + 2, low_squares)
