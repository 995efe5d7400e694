"""The stages of `grow_subtrees` as kernels of their own, for nodes that several threads share."""

from typing import Any

from fasttree_kernels.cpu import frames, histogram, partition, search
from fasttree_kernels.cpu.bundles import bundle
from fasttree_kernels.cpu.jit import kernel
from fasttree_kernels.cpu.simd import keep_loops_rolled
from fasttree_kernels.cpu.state import Criterion, Data, Work
from fasttree_kernels.records import Rules


@kernel
def open_node(n_classes: int, data: Data, *others: Any) -> bool:
    return frames.open_node(n_classes, bundle(data), *others)


@kernel
def build_histogram(criterion: Criterion, data: Data, work: Work, *others: Any) -> None:
    keep_loops_rolled()
    histogram.build_histogram(criterion, bundle(data), bundle(work), *others)


@kernel
def search_node(criterion: Criterion, data: Data, rules: Rules, work: Work, *others: Any) -> None:
    keep_loops_rolled()
    search.search_node(criterion, bundle(data), rules, bundle(work), *others)


@kernel
def separate(data: Data, *others: Any) -> int:
    return partition.separate(bundle(data), *others)


@kernel
def copy_items(*arguments: Any) -> None:
    partition.copy_items(*arguments)


@kernel
def make_children(data: Data, *others: Any) -> None:
    partition.make_children(bundle(data), *others)


@kernel
def write_levels(data: Data, *others: Any) -> int:
    return partition.write_levels(bundle(data), *others)
