"""Binning, growth and prediction on a Dask cluster."""
