"""The sums over a node's rows that its cardinality penalty needs (see docs/arithmetic.md)."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get
from fasttree_kernels.cpu.node.quantiser import centre_of, fixed_weight_of
from fasttree_kernels.cpu.node.rows import NodeRows
from fasttree_kernels.cpu.node.state import FitData, OpenNode


@inlined
def sum_weight_squares(float_weights: np.ndarray, rows: NodeRows) -> int:
    node_weight = np.float64(rows.task.weight)
    squares = 0
    for position in range(rows.n_rows):
        weight = fixed_weight_of(float_weights, rows.task, get(rows.entries, position))
        squares += formulas.weight_square(weight, node_weight)
    return squares


@inlined
def sum_target_squares(data: FitData, rows: NodeRows) -> tuple[int, int]:
    """The weighted squares of all outputs, as a high and a low part."""
    task = rows.task
    targets = data.targets
    node_weight = np.float64(task.weight)
    squares = 0
    low_squares = 0
    for position in range(rows.n_rows):
        entry = get(rows.entries, position)
        weight = fixed_weight_of(targets.float_weights, task, entry)
        for output in range(targets.n_outputs):
            centre = centre_of(data, task, output)
            rounded = formulas.rounded_target(
                targets.value(entry, output), centre, task.target_scale
            )
            square = formulas.target_square(rounded, weight, node_weight, task.sum_scale)
            squares += formulas.to_integer(square)
            low_squares += formulas.low_limb(square)
    return squares, low_squares


@inlined
def node_concentration(float_weights: np.ndarray, node: OpenNode) -> float:
    """The sum of the rows' squared shares of the weight."""
    n_rows = node.rows.n_rows
    if node.task.weight == n_rows:  # Every row weighs 1.
        squares = n_rows * formulas.weight_square(1, node.weight)
    elif node.search.has_squares:
        squares = node.search.weight_squares
    else:
        squares = sum_weight_squares(float_weights, node.rows)
    return formulas.concentration(squares, n_rows)


@inlined
def node_scatter(data: FitData, node: OpenNode, squared_sums: float) -> float:
    """Variance * weight**2 over all outputs, whose sums' squares add up to `squared_sums`."""
    squares = node.search.target_squares
    low_squares = node.search.low_target_squares
    if not node.search.has_squares:
        squares, low_squares = sum_target_squares(data, node.rows)
    return formulas.scatter(squares, low_squares, squared_sums)


@inlined
def add_output_sums(node: OpenNode) -> tuple[float, float]:
    """On `SumPlanes`: the total of the outputs' sums, and that of their squares."""
    sums = 0.0
    squared_sums = 0.0
    for output in range(node.n_outputs):
        total = get(node.planes, 1 + output).total
        sums += total
        squared_sums += total * total
    return sums, squared_sums
