"""Numba kernels. They release the GIL, allocate nothing and start no threads."""
