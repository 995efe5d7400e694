"""Numba kernels, by stage. They release the GIL, allocate nothing and start no threads.

- `binning`: values to bin codes.
- `node`: a node's rows, bins and scales, and the state that all growth kernels share.
- `histogram`: add a node's rows up by bin.
- `split`: find a node's best split.
- `presorted`: the same for the nodes of a small subtree, from rows that are sorted once.
- `criteria`: what each criterion supplies to those stages.
- `grow`: partition rows, write leaves, and the loop that grows a subtree.
- `extra`: that loop and its search for most extra trees, which need no histograms.
- `cut_bits`: the same for any trees on features of few values.
- `model`: predict with fitted trees, prune and explain them.

`compiler` says how they are compiled, and docs/kernels.md how to write one.
"""
