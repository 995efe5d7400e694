"""Write leaves. Their values come from the float targets and weights, added in the rows' order."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import get, int64, put
from fasttree_kernels.cpu.node.classes import list_classes
from fasttree_kernels.cpu.node.interfaces import Criterion, MeanLoss
from fasttree_kernels.cpu.node.rows import KernelTargets, NodeRows, max_weight_of, weight_of
from fasttree_kernels.cpu.node.state import Leaf, Scratch, TreeOutput


@inlined
def append_value(output: TreeOutput, leaf: Leaf, number: int, value: float) -> None:
    """Give a leaf of several values one more: that of a class or an output of this number."""
    progress = output.progress
    node = get(output.nodes, leaf.rows.task.node)
    if node.link == 0:
        node.value = progress.n_mixed - progress.first_mixed
    put(output.mixed_classes, progress.n_mixed, number)
    put(output.mixed_shares, progress.n_mixed, value)
    node.link -= 1
    progress.n_mixed += 1


@inlined
def _mean_and_impurity(
    criterion: MeanLoss, targets: KernelTargets, leaf: Leaf, number: int
) -> tuple[float, float]:
    """Those of the output of this number."""
    rows = leaf.rows
    share_per_weight = leaf.weight_unit / leaf.weight
    mean = leaf.weighted_sum / leaf.weight
    if number > 0 or not np.isfinite(mean):  # A sum of shares cannot overflow.
        mean = 0.0
        for position in range(rows.n_rows):
            entry = get(rows.entries, position)
            share = weight_of(targets.float_weights, entry) * share_per_weight
            mean += share * targets.value(entry, number)
    drift = 0.0  # The rounding error of the mean.
    loss = 0.0
    for position in range(rows.n_rows):
        entry = get(rows.entries, position)
        share = weight_of(targets.float_weights, entry) * share_per_weight
        target = targets.value(entry, number)
        drift += share * (target - mean)
        loss += criterion.row_loss(share, target, mean)
    if np.isfinite(loss):
        return mean + drift, max(0.0, loss - criterion.drift_loss(drift))
    return mean, loss


@inlined
def write_means(
    criterion: MeanLoss, targets: KernelTargets, scratch: Scratch, leaf: Leaf, output: TreeOutput
) -> None:
    """`Criterion.write_values` for leaves that predict each output's mean."""
    node_number = leaf.rows.task.node
    mean_impurity = 0.0
    for number in range(targets.n_outputs):
        mean, impurity = _mean_and_impurity(criterion, targets, leaf, number)
        mean_impurity += impurity / targets.n_outputs
        if targets.n_outputs == 1:
            get(output.nodes, node_number).value = mean
        else:
            append_value(output, leaf, number, mean)
    put(output.impurities, node_number, mean_impurity)


@inlined
def write_second_share(
    criterion: Criterion, targets: KernelTargets, scratch: Scratch, leaf: Leaf, output: TreeOutput
) -> None:
    """`Criterion.write_values` for one output of two classes."""
    get(output.nodes, leaf.rows.task.node).value = leaf.weighted_sum / leaf.weight


@inlined
def write_class_shares(
    criterion: Criterion, targets: KernelTargets, scratch: Scratch, leaf: Leaf, output: TreeOutput
) -> None:
    """`Criterion.write_values` for any classes."""
    if targets.n_classes <= 2 and targets.n_outputs == 1:
        write_second_share(criterion, targets, scratch, leaf, output)
        return
    rows = leaf.rows
    classes = scratch.classes
    n_listed = list_classes(targets, rows, classes, scratch.planes)
    for position in range(n_listed):
        get(classes, get(scratch.planes, position).number).leaf_weight = 0.0
    for position in range(rows.n_rows):
        entry = get(rows.entries, position)
        weight = weight_of(targets.float_weights, entry) * leaf.weight_unit
        for output_number in range(targets.n_outputs):
            get(classes, int64(targets.value(entry, output_number))).leaf_weight += weight
    for position in range(n_listed):
        number = get(scratch.planes, position).number
        append_value(output, leaf, number, get(classes, number).leaf_weight / leaf.weight)


@inlined
def _sum_leaf(float_weights: np.ndarray, rows: NodeRows) -> tuple[Leaf, bool]:
    """A leaf's totals, and whether its first output has only one value."""
    weight_unit = 1.0
    if len(float_weights):  # They are brought near 1, so that their products cannot underflow.
        weight_unit = formulas.power_of_two(-formulas.exponent(max_weight_of(float_weights, rows)))
    first_target = get(rows.entries, 0).target
    is_pure = True
    total_weight = 0.0
    weighted_sum = 0.0
    for position in range(rows.n_rows):
        entry = get(rows.entries, position)
        weight = weight_of(float_weights, entry) * weight_unit
        total_weight += weight
        weighted_sum += weight * entry.target
        is_pure &= entry.target == first_target
    return Leaf(rows, weight_unit, total_weight, weighted_sum), is_pure


@inlined
def write_pure_leaf(
    targets: KernelTargets,
    number: int,
    target: float,
    n_rows: int,
    weight: float,
    output: TreeOutput,
) -> None:
    node = get(output.nodes, number)
    node.value = target
    node.feature = n_rows
    node.link = 0
    put(output.weights, number, weight)
    if targets.n_classes == 0:
        put(output.impurities, number, 0.0)


@inlined
def write_leaf(
    criterion: Criterion,
    targets: KernelTargets,
    scratch: Scratch,
    rows: NodeRows,
    output: TreeOutput,
) -> None:
    """Write a node as a pure leaf, and let the criterion correct that if it is not one."""
    leaf, is_pure = _sum_leaf(targets.float_weights, rows)
    target = get(rows.entries, 0).target
    weight = leaf.weight / leaf.weight_unit
    write_pure_leaf(targets, rows.task.node, target, rows.n_rows, weight, output)
    if not is_pure or targets.n_outputs > 1:
        criterion.write_values(targets, scratch, bundle(leaf), output)


@kernel
def pack_leaves(nodes: np.ndarray, weights: np.ndarray, impurities: np.ndarray) -> float:
    """Move the leaves' entries to the front of two arrays by node; return the greatest weight."""
    n_leaves = 0
    for node in range(len(nodes)):
        put(weights, n_leaves, get(weights, node))
        if len(impurities):
            put(impurities, n_leaves, get(impurities, node))
        n_leaves += get(nodes, node).link <= 0
    max_weight = 0.0
    for leaf in range(n_leaves):
        max_weight = max(max_weight, get(weights, leaf))
    return max_weight
