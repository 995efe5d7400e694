"""Place bin edges on sorted samples. Every back end uses these kernels.

A feature with at most `max_bins` distinct values gets one bin per value, and is called lossless.
Any other takes three steps: `count_distinct` lists its values, `assign_masses` decides how much of
a bin each value deserves, and `cut_into_bins` makes bins of equal mass.

All arithmetic is float64 in a fixed order, so the edges depend on the values alone.
"""

import math
from typing import NamedTuple

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import after, get, put
from fasttree_kernels.formulas import centre, finite, within
from fasttree_kernels.records import Edges

# A gap this wide times any row count is still finite.
_MAX_GAP = 1e290
_MAX_CAP_ROUNDS = 16
# A sample's outermost _WILD_TAIL_ROWS are a wild tail if they stretch over _WILD_TAIL_LENGTH times
# the range between the two tails. The sample is not trusted to describe a wild tail.
_WILD_TAIL_ROWS = 32
_WILD_TAIL_LENGTH = 2.0
# Likewise for a long tail, whose bins are later cut again on all of its values.
_LONG_TAIL_ROWS = 16
_LONG_TAIL_LENGTH = 0.5


class MissedValues(NamedTuple):
    """Values that earlier edges did not foresee, because the sample lacked them.

    Attributes
    ----------
    starts : ndarray of shape (n_features + 1,), dtype int64
    values : ndarray of shape (n_missed,), dtype float64
        Those of feature f are `values[starts[f]:starts[f + 1]]`, sorted.
    """

    starts: np.ndarray
    values: np.ndarray


@inlined
def count_distinct(
    sample: np.ndarray,
    n_sampled: int,
    weight: float,
    missed: np.ndarray,
    n_missed: int,
    values: np.ndarray,
    ranks: np.ndarray,
) -> int:
    """Merge two sorted vectors into their distinct `values`, and return how many there are.

    `ranks[i + 1]` becomes the number of rows up to `values[i]`. A sampled value counts as `weight`
    rows, and a missed value as one. NaN, which comes last in `sample`, is left out.
    """
    n_values = in_sample = in_missed = np.int64(0)
    previous = np.nan
    rank = 0.0
    put(ranks, 0, 0.0)
    while True:
        value = np.float64(get(sample, in_sample)) if in_sample < n_sampled else np.nan
        # `not <` is also true for NaN, that is, once the sample is used up.
        if in_missed < n_missed and not value < get(missed, in_missed):
            value = get(missed, in_missed)
            in_missed += 1
            rank += 1.0
        elif value == value:  # It is not NaN.
            in_sample += 1
            rank += weight
        else:
            return n_values  # type: ignore[return-value]
        n_values += value != previous
        put(values, n_values - 1, value + 0.0)  # Adding zero turns -0.0 into 0.0.
        put(ranks, n_values, rank)
        previous = value


@inlined
def _trim_tails(
    values: np.ndarray, ranks: np.ndarray, n_values: int, tail_rows: float, length: float
) -> tuple[float, float]:
    """The range of the values, without each tail of `tail_rows` rows that is too long.

    A tail is too long if it exceeds `length` times the range between the two tails.
    """
    low = np.int64(0)
    high = n_values - 1
    while low < high and get(ranks, low + 1) <= tail_rows:
        low += 1
    while low < high and get(ranks, n_values) - get(ranks, high) <= tail_rows:
        high -= 1
    lowest = get(values, 0)
    highest = get(values, n_values - 1)
    max_length = length * (get(values, high) - get(values, low))
    return (
        get(values, low) if get(values, low) - lowest > max_length else lowest,
        get(values, high) if highest - get(values, high) > max_length else highest,
    )


@inlined
def _find_cap(
    masses: np.ndarray, n_values: int, total: float, largest: float, n_bins: float
) -> float:
    """The mass c of one bin, if no value may fill more than one: sum(min(mass, c)) = n_bins * c.

    `total` and `largest` are the sum and the maximum of `masses`.
    """
    cap = total / n_bins
    for _ in range(_MAX_CAP_ROUNDS):
        if largest <= cap:
            break
        # Each value above the cap takes a bin. The other values share the bins that are left.
        light_mass = 0.0
        largest = 0.0
        n_bins_left = n_bins
        for i in range(n_values):
            mass = get(masses, i)
            if mass > cap:
                n_bins_left -= 1.0
            else:
                light_mass = light_mass + mass
                largest = max(largest, mass)
        if n_bins_left <= 0.0:
            break
        cap = light_mass / n_bins_left
    return cap


@inlined
def assign_masses(
    values: np.ndarray, counts: np.ndarray, masses: np.ndarray, n_values: int, n_bins: int
) -> float:
    """Write each value's mass, the fraction of a bin that it deserves, and return their sum.

    Half of the bins go by row count, as quantiles do. The other half go by spread, which is
    (gap**3 * count) ** (1 / 4) for the gap between a value's neighbours. That keeps bins for the
    tails, and needs only square roots, which are the same on every CPU.

    `counts` comes in as the `ranks` of `count_distinct`, and is overwritten.
    """
    last = n_values - 1
    n_rows = get(counts, n_values)
    max_count = 0.0
    for i in range(n_values):
        count = get(counts, i + 1) - get(counts, i)
        gap = get(values, min(i + 1, last)) - get(values, max(i - 1, 0))
        put(counts, i, count)
        put(masses, i, min(gap, _MAX_GAP))
        max_count = max(max_count, count)
    for i in range(n_values):  # In a loop of their own, the roots are taken as vectors.
        gap = get(masses, i)
        put(masses, i, math.sqrt(gap) * math.sqrt(math.sqrt(gap * get(counts, i))))
    total_spread = 0.0
    max_spread = 0.0
    for i in range(n_values):
        total_spread = total_spread + get(masses, i)
        max_spread = max(max_spread, get(masses, i))
    per_count = 1.0 / _find_cap(counts, n_values, n_rows, max_count, 0.5 * n_bins)
    per_spread = 1.0 / _find_cap(masses, n_values, total_spread, max_spread, 0.5 * n_bins)
    total = 0.0
    for i in range(n_values):
        mass = min(get(counts, i) * per_count + get(masses, i) * per_spread, 1.0)
        put(masses, i, mass)
        total += mass
    return total


@inlined
def cut_into_bins(
    values: np.ndarray,
    masses: np.ndarray,
    n_values: int,
    total: float,
    uppers: np.ndarray,
    centres: np.ndarray,
    n_bins: int,
) -> None:
    """Write the `uppers` and `centres` of exactly `n_bins` bins, which share the mass evenly."""
    # A heavy value, which has the mass of a full bin, gets a bin to itself. The edges on both of
    # its sides are reserved first, unless that would leave too few for the other values.
    n_reserved = np.int64(0)
    heavy_mass = 1.0
    light_mass_left = total
    for i in range(n_values):
        is_heavy = get(masses, i) >= heavy_mass
        follows_heavy = get(masses, max(i - 1, 0)) >= heavy_mass
        n_reserved += (i > 0) & (is_heavy | follows_heavy)
        light_mass_left -= is_heavy
    if 2 * n_reserved > n_bins:
        n_reserved = np.int64(0)
        heavy_mass = np.inf
        light_mass_left = total

    first = np.int64(0)  # A bin holds values[first:stop].
    for code in range(n_bins - 1):
        n_bins_left = n_bins - code
        n_unreserved = n_bins_left - n_reserved
        target_mass = light_mass_left / n_unreserved if n_unreserved > 1 else np.inf
        bin_mass = get(masses, first)
        stop = first + 1
        if bin_mass < heavy_mass:
            while stop <= n_values - n_bins_left:  # Every later bin needs a value.
                mass = get(masses, stop)
                if mass >= heavy_mass or bin_mass + 0.5 * mass > target_mass:
                    break
                bin_mass = bin_mass + mass
                stop = stop + 1
            light_mass_left -= bin_mass
        # An edge beside a heavy value is one of the reserved ones.
        n_reserved -= (get(masses, first) >= heavy_mass) | (get(masses, stop) >= heavy_mass)
        below = get(values, stop - 1)
        above = get(values, stop)
        put(uppers, code, within(centre(finite(below), finite(above)), below, above))
        put(centres, code, get(values, (first + stop - 1) >> 1))
        first = stop
    put(uppers, n_bins - 1, np.inf)
    put(centres, n_bins - 1, get(values, (first + n_values - 1) >> 1))


@kernel
def place_edges(
    samples: np.ndarray,
    n_sampled: int,
    weight: float,
    missed: MissedValues,
    max_bins: int,
    scratch: tuple[np.ndarray, ...],
    edges: Edges,
    spans: np.ndarray,
    bodies: np.ndarray,
) -> None:
    """Write `edges`, `spans` and `bodies` for some features.

    Parameters
    ----------
    samples : ndarray of shape (n_features * n_sampled,), dtype float32 or float64
        Each feature's sample, sorted with NaN last.
    weight : float
        The number of rows that one sampled row stands for.
    scratch : three ndarrays of dtype float64
        Each is longer than the sampled and missed values of any one feature.
    edges : Edges
        Has room for `max_bins` entries per feature, or for all its values.
    spans : ndarray of shape (n_features, 2), dtype float64
        The range in which the sample is trusted, or (inf, -inf) if it has no values.
    bodies : ndarray of shape (n_features, 2), dtype float64
        The range between the long tails. An end without a long tail is -inf or inf.
    """
    values, ranks, masses = scratch
    first_entry = np.int64(0)
    put(edges.starts, 0, 0)
    for feature in range(len(spans)):
        sample = after(samples, feature * n_sampled)
        first_missed = get(missed.starts, feature)
        missed_values = after(missed.values, first_missed)
        n_missed = get(missed.starts, feature + 1) - first_missed
        put(values, 0, 0.0)  # A feature without values gets one bin, for 0.
        n_values = count_distinct(sample, n_sampled, weight, missed_values, n_missed, values, ranks)
        uppers = after(edges.uppers, first_entry)
        centres = after(edges.centres, first_entry)
        lowest = get(values, 0) if n_values else np.inf
        highest = get(values, n_values - 1) if n_values else -np.inf
        body_low = -np.inf
        body_high = np.inf
        is_lossless = n_values <= max_bins
        if is_lossless:
            n_bins = max(n_values, 1)
            for code in range(n_bins):
                put(uppers, code, get(values, code))
                put(centres, code, get(values, code))
        else:
            n_bins = max_bins
            if weight > 1.0:  # Some rows were not sampled.
                low, high = _trim_tails(
                    values, ranks, n_values, _LONG_TAIL_ROWS * weight, _LONG_TAIL_LENGTH
                )
                body_low = low if low > lowest else body_low
                body_high = high if high < highest else body_high
                # The gaps of a wild tail may hide outliers that were not sampled.
                lowest, highest = _trim_tails(
                    values, ranks, n_values, _WILD_TAIL_ROWS * weight, _WILD_TAIL_LENGTH
                )
            total = assign_masses(values, ranks, masses, n_values, n_bins)
            cut_into_bins(values, masses, n_values, total, uppers, centres, n_bins)
        first_entry += n_bins
        put(edges.starts, feature + 1, first_entry)
        put(edges.lossless, feature, is_lossless)
        put(edges.missing, feature, math.isnan(get(sample, n_sampled - 1)))
        put(spans, 2 * feature, lowest)
        put(spans, 2 * feature + 1, highest)
        put(bodies, 2 * feature, body_low)
        put(bodies, 2 * feature + 1, body_high)
