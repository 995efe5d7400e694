"""All arithmetic that steers a split, written once for NumPy, Numba and CUDA.

The functions have no loops over data and, where kernels apply them to vectors, no branches.
They must be compiled without fast-math or fused multiply-add. docs/arithmetic.md explains them.
"""

from typing import Any

import numpy as np

from fasttree_kernels.primitives import bits_of, float_of, select

# A scalar, a NumPy array or a SIMD vector.
Real = Any
Whole = Any
Key = Any

INFINITY = np.inf
LARGEST = float(np.finfo(np.float64).max)

# ---- Exact conversions

# Adding 1.5 * 2**52 leaves a number below 2**51, rounded to a whole one, in the low bits.
ROUNDER = 1.5 * 2.0**52
ROUNDER_BITS = int(bits_of(ROUNDER))


def to_whole(x: Real) -> Whole:
    return bits_of(x + ROUNDER) - ROUNDER_BITS


def to_real(n: Whole) -> Real:
    return float_of(n + ROUNDER_BITS) - ROUNDER


def exponent(x: Real) -> Whole:
    """The least e from -1022 up with x < 2**e, for x >= 0."""
    return ((bits_of(x) >> 52) & 2047) - 1022


def power_of_two(e: Whole) -> Real:
    """2**e, held within the normal range."""
    return float_of((min(max(e, -1022), 1023) + 1023) << 52)


# ---- Frames: the fixed-point scales of a node, which its children inherit until they go stale

SUM_BITS = 49  # Sums stay below 2**50, so they convert to float64 exactly.
STALE_BITS = 14  # A node that has lost this many bits gets a frame of its own.
LEAST_SUM = 2.0 ** (SUM_BITS - STALE_BITS)
WHOLE_WEIGHT_LIMIT = 2**31  # Whole weights that add up to less are used as they are.


def weight_bits(count_bits: Whole) -> Whole:
    """The bits for a node's real weights, in a lane whose low `count_bits` count its rows."""
    return min(SUM_BITS, 61 - count_bits)


def coarse_exponent(heaviest: Real) -> Whole:
    return min(31 - exponent(heaviest), 1023)


def coarse_weight(weight: Real, heaviest: Real) -> Whole:
    """A weight rounded up on a coarse scale, to bound a total that no order of adding changes."""
    return to_whole(weight * power_of_two(coarse_exponent(heaviest))) + 1


def weight_scale(heaviest: Real, coarse_total: Whole, count_bits: Whole) -> Real:
    spare_bits = weight_bits(count_bits) - exponent(np.float64(coarse_total))
    return power_of_two(coarse_exponent(heaviest) + spare_bits)


def fixed_weight(weight: Real, scale: Real) -> Whole:
    """A positive real weight in fixed point. No row vanishes."""
    return to_whole(select(weight * scale > 1.0, weight * scale, 1.0))


def real_sum_scale(total_weight: Whole) -> Real:
    """What brings weight * target back into range under real weights. Whole weights use 1."""
    return power_of_two(4 - exponent(to_real(total_weight)))


def centre(lowest: Real, highest: Real) -> Real:
    return 0.5 * lowest + 0.5 * highest


def radius(lowest: Real, highest: Real) -> Real:
    return 0.5 * highest - 0.5 * lowest


def target_scale(target_radius: Real, total_weight: Whole, sum_scale: Real) -> Real:
    used_bits = exponent(to_real(total_weight) * sum_scale) + exponent(target_radius)
    return power_of_two(SUM_BITS - used_bits)


def fixed_sum(target: Real, weight: Whole, middle: Real, scale: Real, sum_scale: Real) -> Whole:
    """A row's share of the sum lane. The target is rounded first: weight 2 equals two rows."""
    rounded = ((target - middle) * scale + ROUNDER) - ROUNDER
    return to_whole(rounded * to_real(weight) * sum_scale)


def stale_radius(total_weight: Whole, scale: Real, sum_scale: Real) -> Real:
    """A regression node needs a new frame unless its targets' radius is above this."""
    return LEAST_SUM / (to_real(total_weight) * sum_scale) / scale


def stale_weight(total_weight: Whole, count_bits: Whole) -> Any:
    """Whether a node's real weights need a new frame."""
    return (total_weight >> (weight_bits(count_bits) - STALE_BITS)) == 0


# ---- Scores rank the splits of one node. Their arguments are sums, converted exactly, and
# swapping left and right changes no bit.


def variance_score(left_weight: Real, left_sum: Real, right_weight: Real, right_sum: Real) -> Real:
    """The fall in the sum of squares, times the node's weight. Also Gini's score on two classes."""
    contrast = left_sum * right_weight - right_sum * left_weight
    return contrast * contrast / (left_weight * right_weight)


def gini_term(weight: Real) -> Real:
    return weight * weight


def gini_score(left_weight: Real, left_terms: Real, right_weight: Real, right_terms: Real) -> Real:
    """`terms` adds up `gini_term` over a side's classes, in rising order of class."""
    return (left_terms * right_weight + right_terms * left_weight) / (left_weight * right_weight)


ROOT_TWO_OFFSET = int(bits_of(1.0) - bits_of(np.sqrt(0.5)))
TWO_OVER_LN_TWO = 2.8853900817779268


def log2(x: Real) -> Real:
    """The logarithm of x > 0, good to a few ulps, and finite at 0. Libraries' last bits differ."""
    power = ((bits_of(x) + ROOT_TWO_OFFSET) >> 52) - 1023
    mantissa = float_of(bits_of(x) - (power << 52))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    zz = z * z
    even = 1.0 + zz * (1 / 5 + zz * (1 / 9 + zz * (1 / 13 + zz * (1 / 17))))
    odd = 1 / 3 + zz * (1 / 7 + zz * (1 / 11 + zz * (1 / 15 + zz * (1 / 19))))
    return to_real(power) + TWO_OVER_LN_TWO * s * (even + z * odd)


def entropy_term(weight: Real) -> Real:
    return weight * log2(weight)


def entropy_score(
    left_weight: Real, left_terms: Real, right_weight: Real, right_terms: Real
) -> Real:
    """`terms` adds up `entropy_term` over a side's classes, in rising order of class."""
    return (left_terms - entropy_term(left_weight)) + (right_terms - entropy_term(right_weight))


# ---- Gains turn a score into the fall in weight * impurity, with weight in the frame's units.


def variance_gain(score: Real, weight: Real, scale: Real, sum_scale: Real) -> Real:
    return score / weight / sum_scale / sum_scale / scale / scale


def two_class_gini_gain(score: Real, weight: Real) -> Real:
    return 2.0 * score / weight


def gini_gain(score: Real, weight: Real, terms: Real) -> Real:
    return score - terms / weight


def entropy_gain(score: Real, weight: Real, terms: Real) -> Real:
    return score - (terms - entropy_term(weight))


def gains_too_little(gain: Real, root_weight: Real, min_decrease: Real) -> Any:
    """`root_weight` is in the node's frame. The slack keeps a split whose gain is the limit."""
    return (min_decrease > 0.0) & (gain / root_weight * (1.0 + 2.0**-30) < min_decrease)


# ---- Randomness is a hash of (seed, path to the node, purpose, number), never a stream.

CHILD, FEATURE, THRESHOLD, TIE, BLOCK, ROW = range(6)
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
MIX_FIRST = np.uint64(0xBF58476D1CE4E5B9)
MIX_SECOND = np.uint64(0x94D049BB133111EB)


def draw(key: Key, purpose: Whole, number: Whole) -> Key:
    """64 random bits, by the SplitMix64 finaliser. Products wrap around."""
    x = np.uint64(key) + np.uint64(8 * number + purpose + 1) * GOLDEN
    x = (x ^ (x >> np.uint64(30))) * MIX_FIRST
    x = (x ^ (x >> np.uint64(27))) * MIX_SECOND
    return x ^ (x >> np.uint64(31))


def draw_below(key: Key, purpose: Whole, number: Whole, limit: Whole) -> Whole:
    return np.int64(draw(key, purpose, number) >> np.uint64(32)) * limit >> 32


def draw_share(key: Key, purpose: Whole, number: Whole) -> Real:
    """Uniform in [0, 1)."""
    return np.float64(draw(key, purpose, number) >> np.uint64(11)) * 2.0**-53


def root_key(seed: Whole) -> Key:
    return draw(seed, CHILD, 2)


def child_key(key: Key, side: Whole) -> Key:
    return draw(key, CHILD, side)


def swap_partner(key: Key, position: Whole, n_features: Whole) -> Whole:
    """The Fisher-Yates shuffle of a node's features: swap `position` with this, from 0 up."""
    return position + draw_below(key, FEATURE, position, n_features - position)


def tie_rank(key: Key, feature: Whole) -> Whole:
    """Among features of equal score the highest rank wins. No two features share a rank."""
    return (np.int64(draw(key, TIE, feature) >> np.uint64(33)) << 31) | feature


BLOCK_ROWS = 4096  # A bootstrap is drawn block by block.


def block_key(seed: Whole, block: Whole) -> Key:
    return draw(seed, BLOCK, block)


def drawn_row(key: Key, number: Whole, n_rows: Whole) -> Whole:
    """Where in a block of equal weights a bootstrap draw lands."""
    return draw_below(key, ROW, number, n_rows)


def drawn_weighted_row(key: Key, number: Whole, running: Any, first: Whole, n_rows: Whole) -> Whole:
    """The same by weight: running[first : first + n_rows] holds the block's running shares."""
    share = draw_share(key, ROW, number)
    return count_up_to(running, first, n_rows, share)


# ---- Thresholds. `first` is the feature's first entry in `uppers` and `centres`.


def count_up_to(values: Any, first: Whole, length: Whole, limit: Real) -> Whole:
    """How many of the rising values[first : first + length] are at most `limit`; length > 0."""
    below = 0
    left = np.int64(length)
    while left > 1:
        half = left >> 1
        below += half * np.int64(values[first + below + half - 1] <= limit)
        left -= half
    return below + np.int64(values[first + below] <= limit)


def finite(x: Real) -> Real:
    return min(max(x, -LARGEST), LARGEST)


def within(threshold: Real, low: Real, high: Real) -> Real:
    """The threshold if it parts the two values, as rounding may not leave it; else `low`."""
    return select((low <= threshold) & (threshold < high), threshold, low)


def middle_threshold(uppers: Any, first: Whole, lossless: Any, low: Whole, high: Whole) -> Real:
    """The threshold between a node's neighbouring bins `low` and `high`."""
    lowest = uppers[first + low]
    if lossless:
        highest = uppers[first + high]
        return within(centre(finite(lowest), finite(highest)), lowest, highest)
    middle = max(lowest, centre(finite(lowest), finite(uppers[first + high - 1])))
    below = first + low + count_up_to(uppers, first + low, high - low, middle) - 1
    above = min(below + 1, first + high - 1)
    return uppers[select(uppers[above] - middle < middle - uppers[below], above, below)]


def random_value(
    key: Key, feature: Whole, centres: Any, first: Whole, low: Whole, high: Whole
) -> Real:
    """A value drawn evenly between a node's outermost bins, `low` < `high`."""
    share = draw_share(key, THRESHOLD, feature)
    lowest = centres[first + low]
    highest = centres[first + high]
    return within(finite(lowest) * (1.0 - share) + finite(highest) * share, lowest, highest)


def random_cut(value: Real, centres: Any, first: Whole, low: Whole, high: Whole) -> Whole:
    """The last bin that goes left of a random value."""
    return low + count_up_to(centres, first + low, high - low, value) - 1


def random_threshold(value: Real, uppers: Any, first: Whole, lossless: Any, cut: Whole) -> Real:
    return select(lossless, value, uppers[first + cut])


def unseen_missing_goes_right(left_count: Whole, right_count: Whole) -> Any:
    return left_count <= right_count
