"""All arithmetic that steers a split, written once for NumPy, Numba and CUDA.

The functions have no loops over data and, where kernels apply them to vectors, no branches.
They must be compiled without fast-math or fused multiply-add. docs/arithmetic.md explains them.
"""

from typing import Any

import numpy as np

from fasttree_kernels.primitives import bits_of, float_of, select

# A scalar, a NumPy array or a SIMD vector.
Float = Any
Integer = Any
Key = Any

INFINITY = np.inf
LARGEST = float(np.finfo(np.float64).max)

# ---- Exact conversions

# Adding 1.5 * 2**52 leaves a number below 2**51, rounded to a whole one, in the low bits.
ROUNDER = 1.5 * 2.0**52
ROUNDER_BITS = int(bits_of(ROUNDER))


def to_integer(x: Float) -> Integer:
    return bits_of(x + ROUNDER) - ROUNDER_BITS


def to_float(n: Integer) -> Float:
    return float_of(n + ROUNDER_BITS) - ROUNDER


def exponent(x: Float) -> Integer:
    """The least e from -1022 up with x < 2**e, for x >= 0."""
    return ((bits_of(x) >> 52) & 2047) - 1022


def power_of_two(e: Integer) -> Float:
    """2**e, held within the normal range."""
    return float_of((min(max(e, -1022), 1023) + 1023) << 52)


# ---- Frames: the fixed-point scales of a node, which its children inherit until they go stale

SUM_BITS = 49  # Sums stay below 2**50, so they convert to float64 exactly.
STALE_BITS = 14  # A node that has lost this many bits gets a frame of its own.
LEAST_SUM = 2.0 ** (SUM_BITS - STALE_BITS)
INTEGER_WEIGHT_LIMIT = 2**31  # Whole weights that add up to less are used as they are.


def weight_bits(count_bits: Integer) -> Integer:
    """The bits for a node's real weights, in a lane whose low `count_bits` count its rows."""
    return min(SUM_BITS, 61 - count_bits)


def coarse_exponent(heaviest: Float) -> Integer:
    return min(31 - exponent(heaviest), 1023)


def coarse_weight(weight: Float, heaviest: Float) -> Integer:
    """A weight rounded up on a coarse scale, to bound a total that no order of adding changes."""
    return to_integer(weight * power_of_two(coarse_exponent(heaviest))) + 1


def weight_scale(heaviest: Float, coarse_total: Integer, count_bits: Integer) -> Float:
    spare_bits = weight_bits(count_bits) - exponent(np.float64(coarse_total))
    return power_of_two(coarse_exponent(heaviest) + spare_bits)


def fixed_weight(weight: Float, scale: Float) -> Integer:
    """A positive real weight in fixed point. No row vanishes."""
    return to_integer(select(weight * scale > 1.0, weight * scale, 1.0))


def float_sum_scale(total_weight: Integer) -> Float:
    """What brings weight * target back into range under real weights. Whole weights use 1."""
    return power_of_two(4 - exponent(to_float(total_weight)))


def centre(lowest: Float, highest: Float) -> Float:
    return 0.5 * lowest + 0.5 * highest


def radius(lowest: Float, highest: Float) -> Float:
    return 0.5 * highest - 0.5 * lowest


def target_scale(target_radius: Float, total_weight: Integer, sum_scale: Float) -> Float:
    used_bits = exponent(to_float(total_weight) * sum_scale) + exponent(target_radius)
    return power_of_two(SUM_BITS - used_bits)


def rounded_target(target: Float, middle: Float, scale: Float) -> Float:
    return ((target - middle) * scale + ROUNDER) - ROUNDER


def fixed_sum(
    target: Float, weight: Integer, middle: Float, scale: Float, sum_scale: Float
) -> Integer:
    """A row's share of the sum lane. The target is rounded first: weight 2 equals two rows."""
    return to_integer(rounded_target(target, middle, scale) * to_float(weight) * sum_scale)


def fixed_poisson_sum(target: Float, weight: Integer, scale: Float, sum_scale: Float) -> Integer:
    """The same for Poisson, whose frames are centred on 0. No positive target vanishes."""
    rounded = rounded_target(target, 0.0, scale)
    part = select(rounded > 1.0, rounded, 1.0) * to_float(weight) * sum_scale
    return to_integer(select(target > 0.0, select(part > 1.0, part, 1.0), 0.0))


def stale_radius(total_weight: Integer, scale: Float, sum_scale: Float) -> Float:
    """A regression node needs a new frame unless its targets' radius is above this."""
    return LEAST_SUM / (to_float(total_weight) * sum_scale) / scale


def stale_weight(total_weight: Integer, count_bits: Integer) -> Any:
    """Whether a node's real weights need a new frame."""
    return (total_weight >> (weight_bits(count_bits) - STALE_BITS)) == 0


# ---- Scores rank the splits of one node. Their arguments are sums, converted exactly, and
# swapping left and right changes no bit.


def variance_term(
    left_weight: Float, left_sum: Float, right_weight: Float, right_sum: Float
) -> Float:
    contrast = left_sum * right_weight - right_sum * left_weight
    return contrast * contrast


def outputs_variance_score(left_weight: Float, right_weight: Float, terms: Float) -> Float:
    """`terms` adds up `variance_term` over the outputs, in their order."""
    return terms / (left_weight * right_weight)


def variance_score(
    left_weight: Float, left_sum: Float, right_weight: Float, right_sum: Float
) -> Float:
    """The fall in the sum of squares, times the node's weight. Also Gini's score on two classes."""
    terms = variance_term(left_weight, left_sum, right_weight, right_sum)
    return outputs_variance_score(left_weight, right_weight, terms)


def gini_term(weight: Float) -> Float:
    return weight * weight


def gini_score(
    left_weight: Float, left_terms: Float, right_weight: Float, right_terms: Float
) -> Float:
    """`terms` adds up `gini_term` over a side's classes, in rising order of class."""
    return (left_terms * right_weight + right_terms * left_weight) / (left_weight * right_weight)


ROOT_TWO_OFFSET = int(bits_of(1.0) - bits_of(np.sqrt(0.5)))
TWO_OVER_LN_TWO = 2.8853900817779268


def log2(x: Float) -> Float:
    """The logarithm of x > 0, good to a few ulps, and finite at 0. Libraries' last bits differ."""
    power = ((bits_of(x) + ROOT_TWO_OFFSET) >> 52) - 1023
    mantissa = float_of(bits_of(x) - (power << 52))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    zz = z * z
    even = 1.0 + zz * (1 / 5 + zz * (1 / 9 + zz * (1 / 13 + zz * (1 / 17))))
    odd = 1 / 3 + zz * (1 / 7 + zz * (1 / 11 + zz * (1 / 15 + zz * (1 / 19))))
    return to_float(power) + TWO_OVER_LN_TWO * s * (even + z * odd)


def entropy_term(weight: Float) -> Float:
    return weight * log2(weight)


def entropy_score(
    left_weight: Float, left_terms: Float, right_weight: Float, right_terms: Float, n_outputs: Float
) -> Float:
    """`terms` adds up `entropy_term` over a side's classes, in rising order of class."""
    left = left_terms - n_outputs * entropy_term(left_weight)
    return left + (right_terms - n_outputs * entropy_term(right_weight))


def poisson_term(weight: Float, total: Float) -> Float:
    """Poisson's score is each side's terms, added over the outputs in order, then left + right."""
    return select(total > 0.0, total * log2(total / weight), -INFINITY)


def absolute_cost(
    weight: Float,
    total: Float,
    low_weight: Float,
    low_total: Float,
    median: Float,
    sum_scale: Float,
) -> Float:
    """One side's absolute error. The score is minus (left + right), each added over the outputs.

    In order of (target, row), the low rows end with the first at which half the weight is reached,
    and `median` is that row's `rounded_target`.
    """
    return (total - 2.0 * low_total) - median * (weight - 2.0 * low_weight) * sum_scale


# ---- Gains turn a score into the fall in weight * impurity, with weight in the frame's units.
# With several outputs the impurity is their mean, so the gain is then divided by their number.


def variance_gain(score: Float, weight: Float, scale: Float, sum_scale: Float) -> Float:
    return score / weight / sum_scale / sum_scale / scale / scale


def two_class_gini_gain(score: Float, weight: Float) -> Float:
    return 2.0 * score / weight


def gini_gain(score: Float, weight: Float, terms: Float) -> Float:
    return score - terms / weight


def entropy_gain(score: Float, weight: Float, terms: Float, n_outputs: Float) -> Float:
    return score - (terms - n_outputs * entropy_term(weight))


def poisson_gain(score: Float, terms: Float, scale: Float, sum_scale: Float) -> Float:
    return (score - terms) * (2.0 / TWO_OVER_LN_TWO) / sum_scale / scale


def absolute_gain(score: Float, cost: Float, scale: Float, sum_scale: Float) -> Float:
    return (score + cost) / sum_scale / scale


def gains_too_little(gain: Float, root_weight: Float, min_decrease: Float) -> Any:
    """`root_weight` is in the node's frame. The slack keeps a split whose gain is the limit."""
    return (min_decrease > 0.0) & (gain / root_weight * (1.0 + 2.0**-30) < min_decrease)


# ---- Monotonic constraints: a split on a constrained feature keeps both sides' values in order and
# within the node's bounds, and the middle of the two bounds its children.


def side_value(weight: Float, total: Float, middle: Float, scale: Float, sum_scale: Float) -> Float:
    """A mean target or, in a frame for classes, the share of the class whose weight is `total`."""
    return middle + total / weight * (1.0 / sum_scale) * (1.0 / scale)  # Powers of two.


def keeps_order(left: Float, right: Float, direction: Float, lower: Float, upper: Float) -> Any:
    in_bounds = (left >= lower) & (left <= upper) & (right >= lower) & (right <= upper)
    return in_bounds & (left * direction <= right * direction)


# ---- Unordered levels. A node orders those that it holds, NaN among them, by (`level_key`, bin)
# and scans them like bins. Features then compete by merit: their score less what luck would give.

MOST_CLASS_ORDERS = 3  # With many classes, those with the largest `evenness` each give an order.
# Above so many levels, their own order is tried last. It ignores the targets, so it has only the
# luck of so many, and a common level or NaN can be split off however many others there are.
FEW_LEVELS = 10
LIMB = 2.0**49
LOW_LIMB = 2.0**19
SPAN = 2.0**51


def level_key(weight: Float, total: Float) -> Float:
    """`total` is an output's sum or a class's weight."""
    return total / weight


def evenness(weight: Integer, class_weight: Integer) -> Integer:
    """Ties go to the lower class, and a class of evenness 0 gives no order."""
    return min(class_weight, weight - class_weight)


def weight_square(weight: Integer, node_weight: Float) -> Integer:
    share = to_float(weight) / node_weight
    return to_integer(share * share * LIMB)


def concentration(weight_squares: Integer, n_rows: Integer) -> Float:
    """The sum of the rows' squared shares of the weight."""
    return max(np.float64(weight_squares) / LIMB, 1.0 / np.float64(n_rows))


def target_square(rounded: Float, weight: Integer, node_weight: Float, sum_scale: Float) -> Float:
    """What one row and output adds, as `to_integer` of this and its `low_limb`, to the squares."""
    extent = rounded * (node_weight * sum_scale / SPAN)
    return extent * extent * (to_float(weight) / node_weight * LIMB)


def low_limb(square: Float) -> Integer:
    return to_integer((square - ((square + ROUNDER) - ROUNDER)) * LOW_LIMB)


def scatter(squares: Integer, low_squares: Integer, squared_sums: Float) -> Float:
    """Variance * weight**2, over all outputs. `squared_sums` adds their squared sums in order."""
    mean_square = (np.float64(squares) + np.float64(low_squares) / LOW_LIMB) / LIMB
    return max(0.0, mean_square * SPAN * SPAN - squared_sums)


def two_class_penalty(weight: Float, class_weight: Float) -> Float:
    """Each `luck` is in its criterion's units of score. Variance's is `scatter` itself."""
    return class_weight * (weight - class_weight)


def gini_penalty(weight: Float, first_order_weight: Float) -> Float:
    return 2.0 * two_class_penalty(weight, first_order_weight) / weight


def entropy_penalty(weight: Float) -> Float:
    return 0.25 * TWO_OVER_LN_TWO * weight


def poisson_penalty(node_scatter: Float, sums: Float) -> Float:
    """`sums` adds the outputs' sums in order."""
    return 0.25 * TWO_OVER_LN_TWO * node_scatter / sums


def absolute_penalty(cost: Float) -> Float:
    """Rounding can leave a cost below 0, and no merit may exceed its score."""
    return 0.5 * select(cost > 0.0, cost, 0.0)


def penalised_score(
    score: Float, n_levels: Integer, node_concentration: Float, luck: Float
) -> Float:
    return score - 1.3 * np.float64(n_levels - 2) * node_concentration * luck


# ---- Randomness is a hash of (seed, path to the node, purpose, number), never a stream.

CHILD, FEATURE, THRESHOLD, TIE, BLOCK, ROW = range(6)
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
MIX_FIRST = np.uint64(0xBF58476D1CE4E5B9)
MIX_SECOND = np.uint64(0x94D049BB133111EB)


def draw(key: Key, purpose: Integer, number: Integer) -> Key:
    """64 random bits, by the SplitMix64 finaliser. Products wrap around."""
    x = np.uint64(key) + np.uint64(8 * number + purpose + 1) * GOLDEN
    x = (x ^ (x >> np.uint64(30))) * MIX_FIRST
    x = (x ^ (x >> np.uint64(27))) * MIX_SECOND
    return x ^ (x >> np.uint64(31))


def draw_below(key: Key, purpose: Integer, number: Integer, limit: Integer) -> Integer:
    return np.int64(draw(key, purpose, number) >> np.uint64(32)) * limit >> 32


def draw_share(key: Key, purpose: Integer, number: Integer) -> Float:
    """Uniform in [0, 1)."""
    return np.float64(draw(key, purpose, number) >> np.uint64(11)) * 2.0**-53


def root_key(seed: Integer) -> Key:
    return draw(seed, CHILD, 2)


def child_key(key: Key, side: Integer) -> Key:
    return draw(key, CHILD, side)


def swap_partner(key: Key, position: Integer, n_features: Integer) -> Integer:
    """The Fisher-Yates shuffle of a node's features: swap `position` with this, from 0 up."""
    return position + draw_below(key, FEATURE, position, n_features - position)


def tie_rank(key: Key, feature: Integer) -> Integer:
    """Among features of equal score the highest rank wins. No two features share a rank."""
    return (np.int64(draw(key, TIE, feature) >> np.uint64(33)) << 31) | feature


BLOCK_ROWS = 4096  # A bootstrap is drawn block by block.


def block_key(seed: Integer, block: Integer) -> Key:
    return draw(seed, BLOCK, block)


def drawn_row(key: Key, number: Integer, n_rows: Integer) -> Integer:
    """Where in a block of equal weights a bootstrap draw lands."""
    return draw_below(key, ROW, number, n_rows)


def drawn_weighted_row(
    key: Key, number: Integer, running: Any, first: Integer, n_rows: Integer
) -> Integer:
    """The same by weight: running[first : first + n_rows] holds the block's running shares."""
    share = draw_share(key, ROW, number)
    return count_up_to(running, first, n_rows, share)


# ---- Thresholds. `first` is the feature's first entry in `uppers` and `centres`.


def count_up_to(values: Any, first: Integer, length: Integer, limit: Float) -> Integer:
    """How many of the rising values[first : first + length] are at most `limit`; length > 0."""
    below = np.int64(0)
    left = np.int64(length)
    while left > 1:
        half = left >> 1
        below += half * np.int64(values[first + below + half - 1] <= limit)
        left -= half
    return below + np.int64(values[first + below] <= limit)


def finite(x: Float) -> Float:
    return min(max(x, -LARGEST), LARGEST)


def within(threshold: Float, low: Float, high: Float) -> Float:
    """The threshold if it parts the two values, as rounding may not leave it; else `low`."""
    return select((low <= threshold) & (threshold < high), threshold, low)


def middle_threshold(
    uppers: Any, first: Integer, lossless: Any, low: Integer, high: Integer
) -> Float:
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
    key: Key, feature: Integer, centres: Any, first: Integer, low: Integer, high: Integer
) -> Float:
    """A value drawn evenly between a node's outermost bins, `low` < `high`."""
    share = draw_share(key, THRESHOLD, feature)
    lowest = centres[first + low]
    highest = centres[first + high]
    return within(finite(lowest) * (1.0 - share) + finite(highest) * share, lowest, highest)


def random_cut(value: Float, centres: Any, first: Integer, low: Integer, high: Integer) -> Integer:
    """The last bin that goes left of a random value."""
    return low + count_up_to(centres, first + low, high - low, value) - 1


def random_threshold(
    value: Float, uppers: Any, first: Integer, lossless: Any, cut: Integer
) -> Float:
    return select(lossless, value, uppers[first + cut])


def random_level_cut(key: Key, feature: Integer, n_levels: Integer) -> Integer:
    """The place, in the first order, of the last level that a random split sends left."""
    return draw_below(key, THRESHOLD, feature, n_levels - 1)


def unseen_missing_goes_right(left_count: Integer, right_count: Integer) -> Any:
    """NaN and levels that a node does not hold follow its larger child."""
    return left_count <= right_count
