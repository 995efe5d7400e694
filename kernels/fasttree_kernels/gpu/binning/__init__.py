"""GPU kernels that turn values into bin codes."""
