"""The scikit-learn classes: they check input, call the engine and hold what it returns."""
