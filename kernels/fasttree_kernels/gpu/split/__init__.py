"""GPU kernels that find the best split of each node."""
