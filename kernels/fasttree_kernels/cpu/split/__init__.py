"""Kernels that find a node's best split."""
