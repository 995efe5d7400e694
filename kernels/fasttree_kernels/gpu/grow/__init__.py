"""GPU kernels that grow trees. state.py describes what they work on."""
