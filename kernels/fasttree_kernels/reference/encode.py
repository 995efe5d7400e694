"""Values to bin codes."""

import numpy as np


def encode_column(
    column: np.ndarray, uppers: np.ndarray, lossless: bool, span: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A column's codes, and the rows whose values its edges do not cover.

    Edges come from a sample. They do not cover values outside its `span` (lowest, highest), nor, in
    a lossless feature, values without a bin. There, uncovered values get codes that mean nothing.
    """
    values = column.astype(np.float64)
    is_present = ~np.isnan(values)
    codes = np.where(is_present, np.searchsorted(uppers[:-1], values, side="left"), len(uppers))
    is_covered = (span[0] <= values) & (values <= span[1])
    if lossless:
        is_covered &= np.isin(values, uppers)
    return codes, np.flatnonzero(is_present & ~is_covered)
