"""Values to bin codes."""

import numpy as np


def encode_column(
    column: np.ndarray, uppers: np.ndarray, lossless: bool, span: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A column's codes, and the values that its edges did not foresee.

    Those are the values without a bin of a lossless feature, whose codes mean nothing, and the
    values outside `span` (lowest, highest) of a lossy one.
    """
    values = column.astype(np.float64)
    present = ~np.isnan(values)
    codes = np.where(present, np.searchsorted(uppers[:-1], values, side="left"), len(uppers))
    foreseen = np.isin(values, uppers) if lossless else (span[0] <= values) & (values <= span[1])
    return codes, values[present & ~foreseen]
