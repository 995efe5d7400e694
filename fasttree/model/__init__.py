"""Fitted trees: their arrays and predictions."""
