"""Choose settings by cross-validation."""
