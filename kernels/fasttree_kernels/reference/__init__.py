"""Plain NumPy versions of the stages, which share only the formulas with the kernels.

To learn how a tree grows, start at `tree.grow_tree`. For each node it goes through:

- `quantiser`: choose the scales that turn the node's weights and targets into integers.
- `slots`: group the rows by one feature's bins, or more finely.
- `histogram`: add the integers up by slot, for one feature.
- `scan`: list and score the feature's cuts, and pick the best; then the best of all features.
- `partition`: send the node's rows to its children.
- `leaves`: write the node into the tree's arrays.

All that differs between criteria is in `criteria`, which has one module for each.
"""
