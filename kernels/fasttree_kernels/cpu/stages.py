"""The stages of `grow_subtree` as kernels of their own, for nodes that several threads share."""

from fasttree_kernels.cpu import histogram, items, partition, search
from fasttree_kernels.cpu.jit import kernel

open_node = kernel(items.open_node)
build_histogram = kernel(histogram.build_histogram)
search_node = kernel(search.search_node)
separate = kernel(partition.separate)
copy_items = kernel(partition.copy_items)
make_children = kernel(partition.make_children)
