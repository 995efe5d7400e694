"""Kernels that place bin edges and turn values into bin codes."""
