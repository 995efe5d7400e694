"""The means, quantiles and ranks of many weighted samples at once.

A sample is a row of a CSR array: its columns point into `values`, which rise, and its entries are
weights. A weight of 3 stands for three observations. No sample is empty, or weighs less than 1.
"""

import numpy as np
from scipy.sparse import csr_array

from fasttree.model.shared_leaves import sort_columns

INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest", "inverted_cdf")
RANK_KINDS = ("rank", "weak", "strict", "mean")

_TOTAL_BITS = 46  # So the totals of a block's samples add up to less than 2**63.


def _add_up(samples: csr_array, entries: np.ndarray) -> np.ndarray:
    return np.add.reduceat(entries, samples.indptr[:-1])


def _for_entries(samples: csr_array, by_sample: np.ndarray) -> np.ndarray:
    return by_sample.repeat(np.diff(samples.indptr))


def means(samples: csr_array, values: np.ndarray) -> np.ndarray:
    """(n_samples, 1)"""
    shares = samples.data / _for_entries(samples, _add_up(samples, samples.data))
    return _add_up(samples, shares * values.take(samples.indices))[:, None]


def ranks(samples: csr_array, values: np.ndarray, scores: np.ndarray, kind: str) -> np.ndarray:
    """(n_samples, 1) the share of each sample below its score, as in `percentileofscore`."""
    observed = values.take(samples.indices)
    scores = _for_entries(samples, scores)
    below = _add_up(samples, samples.data * (observed < scores))
    up_to = _add_up(samples, samples.data * (observed <= scores))
    counts = {
        "strict": below,
        "weak": up_to,
        "mean": (below + up_to) / 2,
        "rank": (below + up_to + (up_to > below)) / 2,
    }
    return (counts[kind] / _add_up(samples, samples.data))[:, None]


def _between(lower: np.ndarray, higher: np.ndarray, fractions: np.ndarray | float) -> np.ndarray:
    half_steps = fractions * (higher / 2 - lower / 2)  # The whole difference may overflow.
    return np.minimum(lower + half_steps + half_steps, higher)


def quantiles(
    samples: csr_array, values: np.ndarray, levels: np.ndarray, interpolation: str
) -> np.ndarray:
    """(n_samples, n_levels). Whole weights give `np.quantile` of the repeated values."""
    samples = sort_columns(samples)
    starts = samples.indptr[:-1, None]
    lasts = samples.indptr[1:, None] - 1

    # The running sum is of integers, so no sample's result depends on those before it.
    units = np.ldexp(1.0, _TOTAL_BITS - np.frexp(_add_up(samples, samples.data))[1])
    running = np.zeros(samples.nnz + 1, np.int64)
    running[1:] = samples.data * _for_entries(samples, units)
    running.cumsum(out=running)
    units = units[:, None]
    before = running[starts]
    totals = running[lasts + 1] - before
    slack = lasts - starts + 2  # Each weight was rounded, by less than 1.

    def value_at(entries: np.ndarray) -> np.ndarray:
        return values.take(samples.indices.take(entries.clip(starts, lasts)))

    if interpolation == "inverted_cdf":
        places = before + (levels * totals).astype(np.int64)
        return value_at(running.searchsorted(places - slack) - 1)

    # Observation number `places`, counted from 1, lies between an entry and the next one.
    places = levels * (totals - units) + units
    nexts = running.searchsorted(before + places.astype(np.int64) + slack, "right") - 1
    nexts = np.minimum(nexts, lasts + 1)
    passed = running[nexts] - before
    excess = places - passed
    lower = value_at(nexts - (excess < units - slack))
    higher = value_at(nexts - (excess <= slack))
    if interpolation == "linear":
        return _between(lower, higher, (excess / units).clip(0, 1))
    if interpolation == "midpoint":
        return _between(lower, higher, 0.5)
    if interpolation == "nearest":
        is_tie = np.abs(excess - units / 2) <= slack
        takes_higher = np.where(is_tie, passed % (2 * units) == 0, excess > units / 2)
        return np.where(takes_higher, higher, lower)
    return lower if interpolation == "lower" else higher
