"""Quantize a table's columns into bins."""
