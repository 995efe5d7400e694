"""CUDA kernels, written in Python and translated by CuPy."""
