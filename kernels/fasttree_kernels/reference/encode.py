"""Values to bin codes."""

import numpy as np


def encode_column(
    column: np.ndarray, uppers: np.ndarray, lossless: bool, span: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A column's codes, and the rows of the values that its edges missed.

    Those are the values outside `span` (lowest, highest), and in a lossless feature the values
    without a bin. A lossless feature's missed values get codes that mean nothing.
    """
    values = column.astype(np.float64)
    present = ~np.isnan(values)
    codes = np.where(present, np.searchsorted(uppers[:-1], values, side="left"), len(uppers))
    foreseen = (span[0] <= values) & (values <= span[1])
    if lossless:
        foreseen &= np.isin(values, uppers)
    return codes, np.flatnonzero(present & ~foreseen)
