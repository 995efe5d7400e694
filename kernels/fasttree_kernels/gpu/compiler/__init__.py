"""How GPU kernels are translated from Python to CUDA C."""
