"""Plain NumPy versions of the stages, which share only the formulas with the kernels."""
