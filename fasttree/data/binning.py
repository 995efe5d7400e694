"""Place edges and encode."""

import numpy as np

from fasttree_kernels.records import Bins, Edges
from fasttree_kernels.reference.encode import encode_column


def make_bins(table, max_bins, encoder, n_threads):
    uppers, lossless, missing, codes = [], [], [], []
    for column in table.columns(slice(None), slice(None)):
        values = np.unique(column[column == column]).astype(float)
        values = values if len(values) else np.zeros(1)
        lossless.append(len(values) <= max_bins)
        missing.append((column != column).any())
        if not lossless[-1]:
            values = np.r_[values[np.arange(1, max_bins) * len(values) // max_bins], np.inf]
        uppers.append(values)
        codes.append(encode_column(column, values, False, np.zeros(2))[0])
    codes = np.column_stack(codes)
    starts, uppers = np.cumsum([0, *map(len, uppers)]), np.concatenate(uppers)
    edges = Edges(starts, uppers, uppers, np.array(lossless), np.array(missing))
    return Bins(codes.astype(np.uint8 if codes.max() < 256 else np.uint16), edges)
