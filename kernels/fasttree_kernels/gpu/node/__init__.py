"""A node's rows, bins and scales, and the state that all growth kernels share."""
