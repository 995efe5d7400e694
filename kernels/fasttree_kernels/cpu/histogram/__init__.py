"""Add a node's rows up by bin.

`build` does so for any layout. A layout says where a histogram keeps its stats: `one_plane` has
those for one sum, `class_planes` that for many classes, and `sum_planes` that for several outputs.
`tally` is a quicker way for large nodes.
`float_sums` serves `fasttree.histograms`, and takes no part in growth.
"""
