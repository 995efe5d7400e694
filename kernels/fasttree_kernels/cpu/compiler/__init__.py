"""How kernels are compiled. All use of Numba's internals is in this folder."""
