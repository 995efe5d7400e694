"""Kernels that read fitted trees: prediction, pruning and attribution."""
