"""Sorted samples to bin edges, for every back end.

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
_WIDEST_GAP = 1e290
_MOST_CAP_ROUNDS = 16
# A tail is the outermost _TAIL_ROWS of a sample. It is wild if it is _WILD_TAIL times as long as
# the range between the two tails.
_TAIL_ROWS = 32
_WILD_TAIL = 2.0
# The same for a long tail, whose bins are cut again on all of its values.
_LONG_TAIL_ROWS = 16
_LONG_TAIL = 0.5


class Missed(NamedTuple):
    """Values that earlier edges missed. Feature f owns values[starts[f]:starts[f + 1]], rising."""

    starts: np.ndarray
    values: np.ndarray


@inlined
def tally(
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
    previous = np.nan
    rank = 0.0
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
def _trim_tails(
    values: np.ndarray, ranks: np.ndarray, n_values: int, tail_rows: float, length: float
) -> tuple[float, float]:
    """The values' range without the tails that are over `length` times the range between them."""
    low = np.int64(0)
    high = n_values - 1
    while low < high and get(ranks, low + 1) <= tail_rows:
        low += 1
    while low < high and get(ranks, n_values) - get(ranks, high) <= tail_rows:
        high -= 1
    lowest = get(values, 0)
    highest = get(values, n_values - 1)
    reach = length * (get(values, high) - get(values, low))
    return (
        get(values, low) if get(values, low) - lowest > reach else lowest,
        get(values, high) if highest - get(values, high) > reach else highest,
    )


@inlined
def _find_cap(
    masses: np.ndarray, n_values: int, total: float, largest: float, n_parts: float
) -> float:
    """The cap c at which the sum of min(mass, c) is n_parts * c. `masses` add up to `total`."""
    cap = total / n_parts
    for _ in range(_MOST_CAP_ROUNDS):
        if largest <= cap:
            break
        rest = 0.0
        largest = 0.0
        n_free = n_parts
        for i in range(n_values):
            mass = get(masses, i)
            if mass > cap:
                n_free -= 1.0
            else:
                rest = rest + mass
                largest = max(largest, mass)
        if n_free <= 0.0:
            break
        cap = rest / n_free
    return cap


@inlined
def blend(
    values: np.ndarray, counts: np.ndarray, masses: np.ndarray, n_values: int, n_bins: int
) -> float:
    """Give each value its mass, in bins and at most 1, and return their sum.

    Half is by count and half by (gap**3 * count) ** (1 / 4), which keeps bins for the tails and
    takes only square roots, the same on every CPU. `counts` comes in as the ranks of `tally`.
    """
    last = n_values - 1
    n_rows = get(counts, n_values)
    spread = 0.0
    widest = 0.0
    commonest = 0.0
    for i in range(n_values):
        count = get(counts, i + 1) - get(counts, i)
        gap = get(values, i + (i < last)) - get(values, i - (i > 0))
        gap = min(gap, _WIDEST_GAP)
        mass = math.sqrt(gap) * math.sqrt(math.sqrt(gap * count))
        put(counts, i, count)
        put(masses, i, mass)
        spread = spread + mass
        widest = max(widest, mass)
        commonest = max(commonest, count)
    per_count = 1.0 / _find_cap(counts, n_values, n_rows, commonest, 0.5 * n_bins)
    per_spread = 1.0 / _find_cap(masses, n_values, spread, widest, 0.5 * n_bins)
    total = 0.0
    for i in range(n_values):
        mass = min(get(counts, i) * per_count + get(masses, i) * per_spread, 1.0)
        put(masses, i, mass)
        total += mass
    return total


@inlined
def cut(
    values: np.ndarray,
    masses: np.ndarray,
    n_values: int,
    total: float,
    uppers: np.ndarray,
    centres: np.ndarray,
    n_bins: int,
) -> None:
    """Fill every one of the bins, each with an even share of the `total` mass."""
    # A value with a whole bin's mass stays alone: the edges beside it are set aside first, unless
    # such values are so many that this would starve the rest.
    n_set_aside = np.int64(0)
    alone = 1.0
    left = total
    for i in range(n_values):
        heavy = get(masses, i) >= alone
        n_set_aside += (i > 0) & (heavy | (get(masses, i - (i > 0)) >= alone))
        left -= heavy
    if 2 * n_set_aside > n_bins:
        n_set_aside = np.int64(0)
        alone = np.inf
        left = total
    first = np.int64(0)
    for code in range(n_bins - 1):
        n_open = n_bins - code
        n_free = n_open - n_set_aside
        share = left / n_free if n_free > 1 else np.inf
        held = get(masses, first)
        stop = first + 1
        if held < alone:
            while stop <= n_values - n_open:  # Every later bin needs a value.
                mass = get(masses, stop)
                if mass >= alone or held + 0.5 * mass > share:
                    break
                held = held + mass
                stop = stop + 1
            left -= held
        n_set_aside -= (get(masses, first) >= alone) | (get(masses, stop) >= alone)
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
    missed: Missed,
    max_bins: int,
    scratch: tuple[np.ndarray, ...],
    edges: Edges,
    spans: np.ndarray,
    bodies: np.ndarray,
) -> None:
    """Write `edges`, `spans` and `bodies` for some features.

    samples  (n_features * n_sampled,) float32 or float64, each feature's sorted with NaN last
    weight   the rows that a sampled one stands for
    scratch  float64, each longer than the sampled and missed values of any one feature
    edges    with room for `max_bins` entries a feature, or for all its values
    spans    (n_features, 2) float64, the range that the sample vouches for; (inf, -inf) if none
    bodies   (n_features, 2) float64, where long tails begin; -inf or inf if there is none
    """
    values, ranks, masses = scratch
    first = np.int64(0)
    put(edges.starts, 0, 0)
    for feature in range(len(spans)):
        sample = after(samples, feature * n_sampled)
        first_missed = get(missed.starts, feature)
        own = after(missed.values, first_missed)
        n_own = get(missed.starts, feature + 1) - first_missed
        put(values, 0, 0.0)  # The one bin of a feature without values.
        n_values = tally(sample, n_sampled, weight, own, n_own, values, ranks)
        uppers = after(edges.uppers, first)
        centres = after(edges.centres, first)
        lowest = get(values, 0) if n_values else np.inf
        highest = get(values, n_values - 1) if n_values else -np.inf
        low_tail = -np.inf
        high_tail = np.inf
        if n_values <= max_bins:
            n_bins = n_values + (n_values == 0)
            for code in range(n_bins):
                put(uppers, code, get(values, code))
                put(centres, code, get(values, code))
        else:
            n_bins = max_bins
            if weight > 1.0:
                low, high = _trim_tails(
                    values, ranks, n_values, _LONG_TAIL_ROWS * weight, _LONG_TAIL
                )
                low_tail = low if low > lowest else low_tail
                high_tail = high if high < highest else high_tail
                # The gaps of a wild tail may hide outliers that were not sampled.
                lowest, highest = _trim_tails(
                    values, ranks, n_values, _TAIL_ROWS * weight, _WILD_TAIL
                )
            total = blend(values, ranks, masses, n_values, n_bins)
            cut(values, masses, n_values, total, uppers, centres, n_bins)
        first += n_bins
        put(edges.starts, feature + 1, first)
        put(edges.lossless, feature, n_values <= max_bins)
        put(edges.missing, feature, math.isnan(get(sample, n_sampled - 1)))
        put(spans, 2 * feature, lowest)
        put(spans, 2 * feature + 1, highest)
        put(bodies, 2 * feature, low_tail)
        put(bodies, 2 * feature + 1, high_tail)
