"""Kernels that grow trees: rows, histograms, partitions and leaves."""
