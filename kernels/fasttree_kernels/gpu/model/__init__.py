"""GPU kernels that use fitted trees."""
