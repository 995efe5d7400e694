"""Sorted samples to bin edges, for every back end.

All arithmetic is float64 in a fixed order, so the edges depend on the values alone.
"""

import math
from typing import NamedTuple

import numpy as np

from fasttree_kernels.cpu.jit import inlined, kernel
from fasttree_kernels.cpu.simd import after, get, put
from fasttree_kernels.formulas import centre, finite, within
from fasttree_kernels.records import Edges

# A gap this wide times any row count is still finite.
_WIDEST_GAP = 1e290
_MOST_CAP_ROUNDS = 16


class Missed(NamedTuple):
    """Values that the samples lack. Feature f owns values[starts[f]:starts[f + 1]], rising."""

    starts: np.ndarray
    values: np.ndarray


@inlined
def _tally(
    sample: np.ndarray,
    n_sampled: int,
    weight: float,
    missed: np.ndarray,
    n_missed: int,
    values: np.ndarray,
    ranks: np.ndarray,
) -> int:
    """Merge two sorted vectors into their distinct `values`, and return how many there are.

    ranks[i + 1] becomes the number of rows up to values[i]: a sampled row stands for `weight`.
    """
    n_values = in_sample = in_missed = np.int64(0)
    previous, rank = np.nan, 0.0
    put(ranks, 0, 0.0)
    while True:
        value = np.float64(get(sample, in_sample)) if in_sample < n_sampled else np.nan
        if in_missed < n_missed and not value < get(missed, in_missed):
            value = get(missed, in_missed)
            in_missed += 1
            rank += 1.0
        elif value == value:
            in_sample += 1
            rank += weight
        else:
            return n_values  # type: ignore[return-value]
        n_values += value != previous
        put(values, n_values - 1, value + 0.0)  # Adding zero turns -0.0 into 0.0.
        put(ranks, n_values, rank)
        previous = value


@inlined
def _find_cap(
    masses: np.ndarray, n_values: int, total: float, largest: float, n_parts: float
) -> float:
    """The cap c at which the sum of min(mass, c) is n_parts * c. `masses` add up to `total`."""
    cap = total / n_parts
    for _ in range(_MOST_CAP_ROUNDS):
        if largest <= cap:
            break
        rest, largest, n_free = 0.0, 0.0, n_parts
        for i in range(n_values):
            mass = get(masses, i)
            if mass > cap:
                n_free -= 1.0
            else:
                rest, largest = rest + mass, max(largest, mass)
        if n_free <= 0.0:
            break
        cap = rest / n_free
    return cap


@inlined
def _blend(
    values: np.ndarray, counts: np.ndarray, masses: np.ndarray, n_values: int, n_bins: int
) -> float:
    """Give each value its mass, in bins and at most 1, and return their sum.

    Half is by count and half by sqrt(gap * count), which keeps bins for the tails. `counts` comes
    in as the ranks of `_tally`.
    """
    last = n_values - 1
    n_rows = get(counts, n_values)
    spread, widest, commonest = 0.0, 0.0, 0.0
    for i in range(n_values):
        count = get(counts, i + 1) - get(counts, i)
        gap = get(values, i + (i < last)) - get(values, i - (i > 0))
        mass = math.sqrt(min(gap, _WIDEST_GAP) * count)
        put(counts, i, count)
        put(masses, i, mass)
        spread, widest, commonest = spread + mass, max(widest, mass), max(commonest, count)
    per_count = 1.0 / _find_cap(counts, n_values, n_rows, commonest, 0.5 * n_bins)
    per_spread = 1.0 / _find_cap(masses, n_values, spread, widest, 0.5 * n_bins)
    total = 0.0
    for i in range(n_values):
        mass = min(get(counts, i) * per_count + get(masses, i) * per_spread, 1.0)
        put(masses, i, mass)
        total += mass
    return total


@inlined
def _cut(
    values: np.ndarray,
    masses: np.ndarray,
    n_values: int,
    left: float,
    uppers: np.ndarray,
    centres: np.ndarray,
    n_bins: int,
) -> None:
    """Fill every one of the bins, each with an even share of the mass that is `left`."""
    first = np.int64(0)
    for code in range(n_bins - 1):
        n_open = n_bins - code
        share, held, stop = left / n_open, get(masses, first), first + 1
        # Every later bin needs a value, and a value with a whole bin's mass stays alone.
        while stop <= n_values - n_open and get(masses, first) < 1.0:
            mass = get(masses, stop)
            if mass >= 1.0 or held + 0.5 * mass > share:
                break
            held, stop = held + mass, stop + 1
        below, above = get(values, stop - 1), get(values, stop)
        put(uppers, code, within(centre(finite(below), finite(above)), below, above))
        put(centres, code, get(values, (first + stop - 1) >> 1))
        first, left = stop, left - held
    put(uppers, n_bins - 1, np.inf)
    put(centres, n_bins - 1, get(values, (first + n_values - 1) >> 1))


@kernel
def place_edges(
    samples: np.ndarray,
    n_sampled: int,
    weight: float,
    missed: Missed,
    max_bins: int,
    scratch: tuple[np.ndarray, ...],
    edges: Edges,
    spans: np.ndarray,
) -> None:
    """Write `edges` and `spans` for some features.

    samples  (n_features * n_sampled,) float32 or float64, each feature's sorted with NaN last
    weight   the rows that a sampled one stands for
    scratch  float64, each longer than the sampled and missed values of any one feature
    edges    with room for `max_bins` entries a feature, or for all its values
    spans    (n_features, 2) float64, the lowest and highest value; (inf, -inf) if there is none
    """
    values, ranks, masses = scratch
    first = np.int64(0)
    put(edges.starts, 0, 0)
    for feature in range(len(spans)):
        sample, first_missed = after(samples, feature * n_sampled), get(missed.starts, feature)
        own, n_own = (
            after(missed.values, first_missed),
            get(missed.starts, feature + 1) - first_missed,
        )
        put(values, 0, 0.0)  # The one bin of a feature without values.
        n_values = _tally(sample, n_sampled, weight, own, n_own, values, ranks)
        uppers, centres = after(edges.uppers, first), after(edges.centres, first)
        if n_values <= max_bins:
            n_bins = n_values + (n_values == 0)
            for code in range(n_bins):
                put(uppers, code, get(values, code))
                put(centres, code, get(values, code))
        else:
            n_bins = max_bins
            total = _blend(values, ranks, masses, n_values, n_bins)
            _cut(values, masses, n_values, total, uppers, centres, n_bins)
        first += n_bins
        put(edges.starts, feature + 1, first)
        put(edges.lossless, feature, n_values <= max_bins)
        put(edges.missing, feature, math.isnan(get(sample, n_sampled - 1)))
        put(spans, 2 * feature, get(values, 0) if n_values else np.inf)
        put(spans, 2 * feature + 1, get(values, n_values - 1) if n_values else -np.inf)
