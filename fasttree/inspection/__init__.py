"""Functions that study an estimator or its data."""
