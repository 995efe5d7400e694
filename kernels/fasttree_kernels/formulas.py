"""All arithmetic that decides a split, written once for NumPy, Numba and CUDA.

The functions have no loops over data and, where kernels apply them to vectors, no branches.
They must be compiled without fast-math or fused multiply-add. docs/arithmetic.md explains them.
"""

from typing import Any

import numpy as np

from fasttree_kernels.primitives import bits_of, float_of, select

# Each is a scalar, a NumPy array or a SIMD vector: of float64, of int64 and of uint64.
Float = Any
Integer = Any
Key = Any

INFINITY = np.inf
LARGEST = float(np.finfo(np.float64).max)

# ---- Exact conversions

# Adding 1.5 * 2**52 to a float below 2**51 rounds it to an integer, which lands in the low bits.
ROUNDER = 1.5 * 2.0**52
ROUNDER_BITS = int(bits_of(ROUNDER))


def to_integer(x: Float) -> Integer:
    """The integer nearest to x, for |x| < 2**51."""
    return bits_of(x + ROUNDER) - ROUNDER_BITS


def to_float(n: Integer) -> Float:
    """The float equal to n, for |n| < 2**51."""
    return float_of(n + ROUNDER_BITS) - ROUNDER


def exponent(x: Float) -> Integer:
    """The smallest e from -1022 up with x < 2**e, for x >= 0."""
    return ((bits_of(x) >> 52) & 2047) - 1022


def power_of_two(e: Integer) -> Float:
    """2**e, clipped to the range of normal floats."""
    return float_of((min(max(e, -1022), 1023) + 1023) << 52)


# ---- Scales
#
# Histograms add up integers. A node's scales turn its rows' weights and targets into them:
#
#     fixed weight = round(weight * weight_scale)
#     fixed sum    = round(round((target - centre) * target_scale) * fixed weight * sum_scale)
#
# Every scale is a power of two. Children inherit the scales until these go stale, which means that
# they leave the node's sums too few bits. Below, `scale` alone is the target scale, and an
# `Integer` weight is a fixed weight.

SUM_BITS = 49  # Sums stay below 2**50, so they convert to float64 exactly.
STALE_BITS = 14  # A node whose sums have lost this many bits gets new scales.
MIN_SUM = 2.0 ** (SUM_BITS - STALE_BITS)
INTEGER_WEIGHT_LIMIT = 2**31  # Integer weights that add up to less are used as they are.


def weight_bits(count_bits: Integer) -> Integer:
    """How many bits a node's float weights get, in a stat whose low `count_bits` count rows."""
    return min(SUM_BITS, 61 - count_bits)


def coarse_exponent(max_weight: Float) -> Integer:
    """The exponent of a provisional scale, which gives the heaviest row 31 bits."""
    return min(31 - exponent(max_weight), 1023)


def coarse_weight(weight: Float, max_weight: Float) -> Integer:
    """A weight on the provisional scale, rounded up.

    The sum of these bounds the node's weight and, unlike a float sum, is the same in any order.
    """
    return to_integer(weight * power_of_two(coarse_exponent(max_weight))) + 1


def weight_scale(max_weight: Float, coarse_total: Integer, count_bits: Integer) -> Float:
    """The scale at which float weights fill their bits. `coarse_total` sums `coarse_weight`."""
    spare_bits = weight_bits(count_bits) - exponent(np.float64(coarse_total))
    return power_of_two(coarse_exponent(max_weight) + spare_bits)


def fixed_weight(weight: Float, scale: Float) -> Integer:
    """A positive weight times the weight scale, rounded to at least 1 so that no row vanishes."""
    return to_integer(select(weight * scale > 1.0, weight * scale, 1.0))


def float_sum_scale(total_weight: Integer) -> Float:
    """The sum scale for float weights, which fill nearly all bits: it takes their total below 16.

    With integer weights the sum scale is 1.
    """
    return power_of_two(4 - exponent(to_float(total_weight)))


def centre(lowest: Float, highest: Float) -> Float:
    """The middle of two values, without overflow."""
    return 0.5 * lowest + 0.5 * highest


def radius(lowest: Float, highest: Float) -> Float:
    """Half the distance between two values, without overflow."""
    return 0.5 * highest - 0.5 * lowest


def target_scale(target_radius: Float, total_weight: Integer, sum_scale: Float) -> Float:
    """The scale at which a node's sums fill SUM_BITS if all targets lie a radius off centre."""
    used_bits = exponent(to_float(total_weight) * sum_scale) + exponent(target_radius)
    return power_of_two(SUM_BITS - used_bits)


def rounded_target(target: Float, target_centre: Float, scale: Float) -> Float:
    """A target centred, scaled and rounded to an integer, which is returned as a float."""
    return ((target - target_centre) * scale + ROUNDER) - ROUNDER


def fixed_sum(
    target: Float, weight: Integer, target_centre: Float, scale: Float, sum_scale: Float
) -> Integer:
    """What a row adds to its bin's sum: its weighted target, in fixed point.

    The target is rounded before it is weighted, so that a row of weight 2 equals two rows.
    """
    return to_integer(rounded_target(target, target_centre, scale) * to_float(weight) * sum_scale)


def fixed_poisson_sum(target: Float, weight: Integer, scale: Float, sum_scale: Float) -> Integer:
    """`fixed_sum` for Poisson, whose centre is 0. A positive target adds at least 1."""
    rounded = rounded_target(target, 0.0, scale)
    weighted = select(rounded > 1.0, rounded, 1.0) * to_float(weight) * sum_scale
    return to_integer(select(target > 0.0, select(weighted > 1.0, weighted, 1.0), 0.0))


def stale_radius(total_weight: Integer, scale: Float, sum_scale: Float) -> Float:
    """The radius that a regression node's targets must exceed for it to keep its scales."""
    return MIN_SUM / (to_float(total_weight) * sum_scale) / scale


def stale_weight(total_weight: Integer, count_bits: Integer) -> Any:
    """Whether a node's float weights add up to so little that it needs new scales."""
    return (total_weight >> (weight_bits(count_bits) - STALE_BITS)) == 0


# ---- Scores
#
# A score ranks the splits of one node: the higher, the more the impurity decreases. The arguments
# are a histogram's integer sums, converted exactly. Swapping left and right changes no bit.


def variance_term(
    left_weight: Float, left_sum: Float, right_weight: Float, right_sum: Float
) -> Float:
    """One output's squared difference of the two means, times both weights squared."""
    contrast = left_sum * right_weight - right_sum * left_weight
    return contrast * contrast


def outputs_variance_score(left_weight: Float, right_weight: Float, terms: Float) -> Float:
    """`variance_score` for several outputs. `terms` adds up their `variance_term`, in order."""
    return terms / (left_weight * right_weight)


def variance_score(
    left_weight: Float, left_sum: Float, right_weight: Float, right_sum: Float
) -> Float:
    """The decrease in the sum of squared errors, times the node's weight.

    With one class's weights as the sums, this is also Gini's score on two classes.
    """
    terms = variance_term(left_weight, left_sum, right_weight, right_sum)
    return outputs_variance_score(left_weight, right_weight, terms)


def gini_term(weight: Float) -> Float:
    """What a class of this weight adds to its side's terms in `gini_score`."""
    return weight * weight


def gini_score(
    left_weight: Float, left_terms: Float, right_weight: Float, right_terms: Float
) -> Float:
    """Minus the sum of weight * Gini impurity over both sides, up to a constant of the node.

    A side's terms add up `gini_term` over its classes, in rising order of class.
    """
    return (left_terms * right_weight + right_terms * left_weight) / (left_weight * right_weight)


ROOT_TWO_OFFSET = int(bits_of(1.0) - bits_of(np.sqrt(0.5)))
TWO_OVER_LN_TWO = 2.8853900817779268


def log2(x: Float) -> Float:
    """The binary logarithm of x > 0, good to a few ulps, and finite at 0.

    The back ends cannot use their libraries' logarithms, whose last bits differ.
    """
    # x = mantissa * 2**power, with the mantissa between sqrt(1/2) and sqrt(2).
    power = ((bits_of(x) + ROOT_TWO_OFFSET) >> 52) - 1023
    mantissa = float_of(bits_of(x) - (power << 52))
    # ln(mantissa) = 2 * s * (1 + z/3 + z**2/5 + ...). Even and odd powers of z are added apart.
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    zz = z * z
    even = 1.0 + zz * (1 / 5 + zz * (1 / 9 + zz * (1 / 13 + zz * (1 / 17))))
    odd = 1 / 3 + zz * (1 / 7 + zz * (1 / 11 + zz * (1 / 15 + zz * (1 / 19))))
    return to_float(power) + TWO_OVER_LN_TWO * s * (even + z * odd)


def entropy_term(weight: Float) -> Float:
    """What a class of this weight adds to its side's terms in `entropy_score`."""
    return weight * log2(weight)


def entropy_score(
    left_weight: Float, left_terms: Float, right_weight: Float, right_terms: Float, n_outputs: Float
) -> Float:
    """Minus the sum of weight * entropy over both sides.

    A side's terms add up `entropy_term` over its classes, in rising order of class.
    """
    left = left_terms - n_outputs * entropy_term(left_weight)
    return left + (right_terms - n_outputs * entropy_term(right_weight))


def poisson_term(weight: Float, total: Float) -> Float:
    """One side and output's sum * log2(mean), or -inf to forbid a side whose targets are all 0.

    Poisson's score is left + right, where each side adds up its outputs' terms in order.
    """
    return select(total > 0.0, total * log2(total / weight), -INFINITY)


def absolute_cost(
    weight: Float,
    total: Float,
    low_weight: Float,
    low_total: Float,
    median: Float,
    sum_scale: Float,
) -> Float:
    """One side and output's sum of weight * |target - median|.

    Sort the side's rows by (target, row number). Its low rows end with the first at which half its
    weight is reached, and `median` is that row's `rounded_target`.

    Absolute error's score is -(left + right), where each side adds up its outputs' costs in order.
    """
    return (total - 2.0 * low_total) - median * (weight - 2.0 * low_weight) * sum_scale


# ---- Gains
#
# A gain is a split's decrease in weight * impurity, found from its score. The weight is the node's
# fixed weight, and `terms` and `cost` are the node's, as they would be for a side. With several
# outputs the impurity is their mean, so the caller then divides the gain by their number.


def unsplit_gini_score(weight: Float, terms: Float) -> Float:
    """The `gini_score` of a split that gains nothing."""
    return terms / weight


def unsplit_entropy_score(weight: Float, terms: Float, n_outputs: Float) -> Float:
    """The `entropy_score` of a split that gains nothing."""
    return terms - n_outputs * entropy_term(weight)


def variance_gain(score: Float, weight: Float, scale: Float, sum_scale: Float) -> Float:
    """The decrease in the sum of squared errors."""
    return score / weight / sum_scale / sum_scale / scale / scale


def two_class_gini_gain(score: Float, weight: Float) -> Float:
    """The decrease in weight * Gini impurity, from a `variance_score`."""
    return 2.0 * score / weight


def gini_gain(score: Float, weight: Float, terms: Float) -> Float:
    """The decrease in weight * Gini impurity, from a `gini_score`."""
    return score - unsplit_gini_score(weight, terms)


def entropy_gain(score: Float, weight: Float, terms: Float, n_outputs: Float) -> Float:
    """The decrease in weight * entropy, in bits."""
    return score - unsplit_entropy_score(weight, terms, n_outputs)


def poisson_gain(score: Float, terms: Float, scale: Float, sum_scale: Float) -> Float:
    """The decrease in half the Poisson deviance. The factor turns log2 into ln."""
    return (score - terms) * (2.0 / TWO_OVER_LN_TWO) / sum_scale / scale


def absolute_gain(score: Float, cost: Float, scale: Float, sum_scale: Float) -> Float:
    """The decrease in the sum of absolute errors."""
    return (score + cost) / sum_scale / scale


def gains_too_little(gain: Float, root_weight: Float, min_decrease: Float) -> Any:
    """Whether `min_impurity_decrease` forbids a split. `root_weight` is on the node's scale.

    The small slack keeps a split whose gain equals the limit but for rounding.
    """
    return (min_decrease > 0.0) & (gain / root_weight * (1.0 + 2.0**-30) < min_decrease)


# ---- Impurities of classes
#
# An output's impurity is a sum with one term for each class, given that class's share.


def gini_impurity_term(share: Float) -> Float:
    """What a class adds to the Gini impurity."""
    return share * (1.0 - share)


def entropy_impurity_term(share: Float) -> Float:
    """What a class adds to the entropy, in bits."""
    return -entropy_term(share)


# ---- Monotonic constraints
#
# A split on a constrained feature must keep its sides' values in order and within the node's
# bounds. The middle of the two values then becomes a bound of each child.


def side_value(
    weight: Float, total: Float, target_centre: Float, scale: Float, sum_scale: Float
) -> Float:
    """What a side predicts: its mean target, or the share of the class whose weight is `total`.

    For classes the centre is 0 and both scales are 1.
    """
    # The scales are powers of two, so their reciprocals are exact.
    return target_centre + total / weight * (1.0 / sum_scale) * (1.0 / scale)


def keeps_order(left: Float, right: Float, direction: Float, lower: Float, upper: Float) -> Any:
    """Whether two sides' values lie within the bounds, and follow `direction` (1 or -1) or tie."""
    in_bounds = (left >= lower) & (left <= upper) & (right >= lower) & (right <= upper)
    return in_bounds & (left * direction <= right * direction)


# ---- Categorical features
#
# A node sorts the levels that it holds, NaN among them, by (`level_key`, bin), and scans them like
# the bins of a numeric feature. Sorting by the target lets a feature of many levels score well by
# chance, so features compete by their `penalised_score`.

# Of more than two classes, this many give an order each: those with the largest `evenness`.
MAX_CLASS_ORDERS = 3
# A node with more levels than this also tries them in the order of their bins, last. That order
# ignores the targets, so it is penalised as if there were only this many levels. A common level or
# NaN can thus be split off, however many other levels there are.
FEW_LEVELS = 10
# Over more levels than this, chance varies so little that a score clearly beyond it is real, and
# its penalty fades. Otherwise levels of a few rows each could never win, whatever they predict.
MANY_LEVELS = 256
LUCKY_LEVELS = 75  # Chance scores at most what this many more levels would.

# The penalties need sums of squares, which are in fixed point so that no order of adding changes
# them. A number up to 1 is multiplied by LIMB and rounded. For targets, what that rounding loses is
# multiplied by LOW_LIMB and kept in a second integer.
LIMB = 2.0**49
LOW_LIMB = 2.0**19
SUM_BOUND = 2.0**51  # Above any rounded target * node weight * sum scale.


def level_key(weight: Float, total: Float) -> Float:
    """What levels are sorted by: a mean target, or the share of a class of weight `total`."""
    return total / weight


def evenness(weight: Integer, class_weight: Integer) -> Integer:
    """The weight of a class or of all the others, whichever is less: largest for a share of half.

    Of two equally even classes the lower comes first. A class of evenness 0 gives no order.
    """
    return min(class_weight, weight - class_weight)


def weight_square(weight: Integer, node_weight: Float) -> Integer:
    """The square of a row's share of the node's weight, in fixed point."""
    share = to_float(weight) / node_weight
    return to_integer(share * share * LIMB)


def concentration(weight_squares: Integer, n_rows: Integer) -> Float:
    """1 / the node's effective number of rows, from the sum of its rows' `weight_square`."""
    return max(np.float64(weight_squares) / LIMB, 1.0 / np.float64(n_rows))


def target_square(rounded: Float, weight: Integer, node_weight: Float, sum_scale: Float) -> Float:
    """A row's squared `rounded_target` times its share of the weight, scaled to at most LIMB.

    `scatter` takes two sums over all rows and outputs: of its `to_integer` and of its `low_limb`.
    """
    scaled = rounded * (node_weight * sum_scale / SUM_BOUND)
    return scaled * scaled * (to_float(weight) / node_weight * LIMB)


def low_limb(square: Float) -> Integer:
    """What `to_integer` loses of a `target_square`, in fixed point."""
    return to_integer((square - ((square + ROUNDER) - ROUNDER)) * LOW_LIMB)


def scatter(squares: Integer, low_squares: Integer, squared_sums: Float) -> Float:
    """The node's variance * weight**2, over all outputs. It is squared error's unit penalty.

    `squared_sums` adds up the squares of the outputs' sums, in order.
    """
    mean_square = (np.float64(squares) + np.float64(low_squares) / LOW_LIMB) / LIMB
    return max(0.0, mean_square * SUM_BOUND * SUM_BOUND - squared_sums)


def two_class_penalty(weight: Float, class_weight: Float) -> Float:
    """Gini's unit penalty on two classes: the `scatter` of a target that is 0 or 1."""
    return class_weight * (weight - class_weight)


def gini_penalty(weight: Float, first_order_weight: Float) -> Float:
    """Gini's unit penalty on more classes: that of the first order's class against the rest."""
    return 2.0 * two_class_penalty(weight, first_order_weight) / weight


def entropy_penalty(weight: Float) -> Float:
    """Entropy's unit penalty: weight / (2 ln 2)."""
    return 0.25 * TWO_OVER_LN_TWO * weight


def poisson_penalty(node_scatter: Float, sums: Float) -> Float:
    """Poisson's unit penalty: entropy's, times variance / mean. `sums` adds outputs in order."""
    return 0.25 * TWO_OVER_LN_TWO * node_scatter / sums


def absolute_penalty(cost: Float) -> Float:
    """Absolute error's unit penalty: half the node's cost.

    Rounding can leave a cost below 0, but a penalty must never raise a score.
    """
    return 0.5 * select(cost > 0.0, cost, 0.0)


def penalised_score(
    score: Float,
    n_levels: Integer,
    node_concentration: Float,
    unit_penalty: Float,
    unsplit_score: Float,
) -> Float:
    """A score less the cardinality penalty: what sorting `n_levels` levels would score by chance.

    Each criterion has its own `unit_penalty`, in the units of its score. `unsplit_score` is the
    score of a split that gains nothing. The result never falls as the score rises.
    """
    penalty = 1.3 * np.float64(n_levels - 2) * node_concentration * unit_penalty
    # Even with rare classes, chance gives little more than a unit for each level.
    luck = np.float64(n_levels + LUCKY_LEVELS) * node_concentration * unit_penalty
    excess = (score - unsplit_score) - luck
    relief = select((n_levels > MANY_LEVELS) & (excess > 0.0), 4.0 * excess, 0.0)
    return score - select(relief < penalty, penalty - relief, 0.0)


# ---- Randomness
#
# Every draw is a hash of (key, purpose, number), never the next value of a stream. A node's key is
# a hash of the tree's seed and the path to the node, so the order of growth changes no draw.

CHILD, FEATURE, THRESHOLD, TIE, BLOCK, ROW = range(6)  # The purposes.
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
    """A random integer in [0, limit)."""
    return np.int64(draw(key, purpose, number) >> np.uint64(32)) * limit >> 32


def draw_share(key: Key, purpose: Integer, number: Integer) -> Float:
    """A random float in [0, 1)."""
    return np.float64(draw(key, purpose, number) >> np.uint64(11)) * 2.0**-53


def root_key(seed: Integer) -> Key:
    """The key of a tree's root."""
    return draw(seed, CHILD, 2)


def child_key(key: Key, side: Integer) -> Key:
    """The key of a node's left (0) or right (1) child."""
    return draw(key, CHILD, side)


def swap_partner(key: Key, position: Integer, n_features: Integer) -> Integer:
    """What `position` is swapped with in a Fisher-Yates shuffle of the features, from 0 up."""
    return position + draw_below(key, FEATURE, position, n_features - position)


# More features than this are shuffled by a cipher, a Feistel network of three rounds. That needs no
# memory and can be inverted, so a sparse node can ask where the few features that it stores are.
MAX_SWAPPED_FEATURES = 256


def cipher_step(key: Key, step: Integer, number: Integer, n_features: Integer) -> Integer:
    """One round of the cipher, which is its own inverse.

    A number has low bits and a high part. A round changes one of them by a hash of the other.
    """
    n_low_bits = exponent(np.float64(n_features)) >> 1
    n_lows = np.int64(1) << n_low_bits
    n_highs = (n_features + n_lows - 1) >> n_low_bits
    low = number & (n_lows - 1)
    high = number >> n_low_bits
    if step != 1:
        return number ^ draw_below(key, FEATURE, 4 * high + step, n_lows)
    mirrored = draw_below(key, FEATURE, 4 * low + step, n_highs) - high
    return (select(mirrored < 0, mirrored + n_highs, mirrored) << n_low_bits) | low


def cipher(key: Key, first_step: Integer, number: Integer, n_features: Integer) -> Integer:
    """Apply the rounds from 0 up or from 2 down, until the result is below `n_features`."""
    result = np.int64(number)
    is_outside = True
    while is_outside:
        result = cipher_step(key, first_step, result, n_features)
        result = cipher_step(key, 1, result, n_features)
        result = cipher_step(key, 2 - first_step, result, n_features)
        is_outside = result >= n_features
    return result


def shuffled_feature(key: Key, position: Integer, n_features: Integer) -> Integer:
    """The feature at a position of a node's shuffle of more than MAX_SWAPPED_FEATURES."""
    return cipher(key, 0, position, n_features)


def shuffled_position(key: Key, feature: Integer, n_features: Integer) -> Integer:
    """The inverse of `shuffled_feature`."""
    return cipher(key, 2, feature, n_features)


def tie_rank(key: Key, feature: Integer) -> Integer:
    """A feature's random rank. Among equal scores the highest wins, and no two are the same."""
    return (np.int64(draw(key, TIE, feature) >> np.uint64(33)) << 31) | feature


BLOCK_ROWS = 4096  # A bootstrap sample is drawn in blocks of this many rows.


def block_key(seed: Integer, block: Integer) -> Key:
    """The key of a tree's bootstrap draws within one block of rows."""
    return draw(seed, BLOCK, block)


def drawn_row(key: Key, number: Integer, n_rows: Integer) -> Integer:
    """The row that a bootstrap draw picks within a block of equal weights."""
    return draw_below(key, ROW, number, n_rows)


def drawn_weighted_row(
    key: Key, number: Integer, running: Any, first: Integer, n_rows: Integer
) -> Integer:
    """The row that a bootstrap draw picks within a block, in proportion to the weights.

    running[first : first + n_rows] holds the share of the block's weight up to each row.
    """
    share = draw_share(key, ROW, number)
    return count_up_to(running, first, n_rows, share)


# ---- Thresholds
#
# `uppers`, `centres` and `lossless` are those of `Edges`, and `first` is the feature's first entry
# in the former two.


def count_up_to(values: Any, first: Integer, length: Integer, limit: Float) -> Integer:
    """How many of the rising values[first : first + length] are at most `limit`; length > 0."""
    below = np.int64(0)
    remaining = np.int64(length)
    while remaining > 1:  # A binary search that multiplies in place of branching.
        half = remaining >> 1
        below += half * np.int64(values[first + below + half - 1] <= limit)
        remaining -= half
    return below + np.int64(values[first + below] <= limit)


def finite(x: Float) -> Float:
    """x, with the largest float of the same sign in place of an infinity."""
    return min(max(x, -LARGEST), LARGEST)


def within(threshold: Float, low: Float, high: Float) -> Float:
    """`threshold` if it separates `low` from `high`, or else `low`. Rounding can spoil it."""
    return select((low <= threshold) & (threshold < high), threshold, low)


def threshold_between(below: Float, above: Float) -> Float:
    """The threshold between two values that are neighbours in a node: their middle."""
    return within(centre(finite(below), finite(above)), below, above)


def middle_threshold(
    uppers: Any, first: Integer, lossless: Any, low: Integer, high: Integer
) -> Float:
    """The threshold between the bins `low` and `high`, where a node has no row in between.

    For a lossless feature it is the middle of their values. For a lossy one whose values are not at
    hand it is the bin edge nearest the middle of the gap, and the lower edge in a tie.
    """
    lowest = uppers[first + low]
    if lossless:
        return threshold_between(lowest, uppers[first + high])
    middle = max(lowest, centre(finite(lowest), finite(uppers[first + high - 1])))
    below = first + low + count_up_to(uppers, first + low, high - low, middle) - 1
    above = min(below + 1, first + high - 1)
    return uppers[select(uppers[above] - middle < middle - uppers[below], above, below)]


def random_between(key: Key, feature: Integer, lowest: Float, highest: Float) -> Float:
    """An extra tree's value, drawn uniformly from `lowest` up to but not including `highest`."""
    share = draw_share(key, THRESHOLD, feature)
    return within(finite(lowest) * (1.0 - share) + finite(highest) * share, lowest, highest)


def random_value(
    key: Key, feature: Integer, centres: Any, first: Integer, low: Integer, high: Integer
) -> Float:
    """The same between the centres of a node's outermost bins `low` < `high`."""
    return random_between(key, feature, centres[first + low], centres[first + high])


def random_cut(value: Float, centres: Any, first: Integer, low: Integer, high: Integer) -> Integer:
    """The last bin that goes left of a `random_value`."""
    return low + count_up_to(centres, first + low, high - low, value) - 1


def random_threshold(
    value: Float, uppers: Any, first: Integer, lossless: Any, cut: Integer
) -> Float:
    """A random split's threshold: the value itself, or for a lossy feature the edge after `cut`."""
    return select(lossless, value, uppers[first + cut])


def random_level_cut(key: Key, feature: Integer, n_levels: Integer) -> Integer:
    """The position, in the first order of the levels, of the last that a random cut sends left."""
    return draw_below(key, THRESHOLD, feature, n_levels - 1)


def unseen_missing_goes_right(left_count: Integer, right_count: Integer) -> Any:
    """Where NaN and levels go that a node does not hold: to the child of more rows, else right."""
    return left_count <= right_count


def list_words(n_levels: Integer) -> Integer:
    """The length of a level set that is a list: its header and its levels, four to a word."""
    return (n_levels >> 2) + 1


def lists_levels(n_levels: Integer, n_bins: Integer) -> Any:
    """Whether a split that parts `n_levels` from the rest of its feature's stores them as a list.

    A bit set is quicker to read, so it stays unless it is over 8 words, and four times as long.
    """
    return n_bins > 512 and 4 * 64 * list_words(n_levels) <= n_bins


# ---- Looking inside bins
#
# Where a lossy feature's values are at hand, a node whose rows lie in few of its bins zooms: it
# searches slots that it makes from its own values. The winning cut is then refined: the two slots
# beside it are divided and searched again, until each holds one value. See `reference/slots.py`.

FEW_ROWS = 64  # A zoomed node, or two slots being refined, of up to so many rows try every value.
ZOOM_SPAN = 16  # A node zooms if it spans at most this many bins,
ZOOM_BINS = 32  # or if it holds at most this many, wherever they lie.
ZOOM_SLOTS = 252  # The bins that a zoomed node holds share these equally.
REFINE_SLOTS = 126  # In each of the two slots. With the rows on either side and NaN, 255 in all.


def divides_bins(n_rows: Integer, random_thresholds: Any) -> Any:
    """Whether a zoomed node divides its bins. Any other tries every value, or draws a threshold."""
    return (n_rows > FEW_ROWS) & (random_thresholds == 0)


def spans_few_bins(n_rows: Integer, low: Integer, high: Integer) -> Any:
    """Whether a node's outermost bins make it zoom. Few rows seldom share a bin in a wide span."""
    return high - low < min(ZOOM_SPAN, 2 * (n_rows - 1))


def max_crowded_bins(n_rows: Integer) -> Integer:
    """A node that `divides_bins` also zooms if it holds only so many, as a few clusters do."""
    return min(ZOOM_BINS, n_rows >> 4)


def zooms(
    n_rows: Integer, n_bins: Integer, low: Integer, high: Integer, random_thresholds: Any
) -> Any:
    """Whether a node zooms into a feature of which it holds `n_bins`, from `low` to `high`."""
    is_crowded = divides_bins(n_rows, random_thresholds) & (n_bins <= max_crowded_bins(n_rows))
    return is_crowded | spans_few_bins(n_rows, low, high)


def value_slot(value: Float, lowest: Float, highest: Float, n_slots: Integer) -> Integer:
    """A value's slot among `n_slots` that evenly divide the range from `lowest` to `highest`.

    Each end has a slot to itself, so that a range with an infinite end shrinks too.
    """
    share = radius(lowest, value) / radius(lowest, highest)
    inner = 1 + to_integer(select(share > 0.0, share, 0.0) * np.float64(n_slots - 3))
    return select(value <= lowest, 0, select(value >= highest, n_slots - 1, inner))
