"""What the growth kernels read and where they work.

A tree's rows are `items`: two int64 per row, (whole weight << 32 | row number) and the bits of
the float64 target. Each node owns a range of them, in rising order of row.

A histogram is flat int64. Each feature has a run of slots, padded to a multiple of 4; a slot is a
bin or, in a small node, the rank of a bin among the node's. A weight lane holds
(weight << count_bits) + rows. The criterion's type picks the layout:

    Pairs              slot s is [weight lane, sum] at 2 * s
    Packed             slot s is one lane at s: (weight of the second class << 32) + weight
    Gini and Entropy   one plane per class: slot s of class c is a weight lane at c * plane + s
    Outputs, Medians   a plane of weight lanes, then a plane of sums per output
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from fasttree_kernels.cpu.compiler.jit import inline_as

ROW_MASK = PACKED_WEIGHT = 0xFFFFFFFF
LOOK_AHEAD = 32  # Items are read this far past a node's end, to prefetch their bins.
STACK_SIZE = 40  # The smaller child grows first, so at most log2(rows) nodes wait.


class Pairs(NamedTuple):
    """Variance, or Gini on two classes."""

    n_classes: int


class Packed(NamedTuple):
    """Gini on two classes, where weights are whole and rows need no count."""

    n_classes: int


class Gini(NamedTuple):
    n_classes: int


class Entropy(NamedTuple):
    n_classes: int


class Outputs(NamedTuple):
    """Variance of several outputs, or Poisson."""

    n_classes: int


class Medians(NamedTuple):
    """Absolute error."""

    n_classes: int


Criterion = Pairs | Packed | Gini | Entropy | Outputs | Medians


def by_criterion(pairs: Any, gini: Any, **others: Any) -> Callable[..., Any]:
    """A function for kernels that is one of these, by the type of its first argument.

    `packed` defaults to `pairs`, `entropy` and `outputs` to `gini`, and `medians` to `outputs`.
    """
    choices = {Pairs: pairs, Packed: others.get("packed", pairs), Gini: gini}
    choices |= {Entropy: others.get("entropy", gini), Outputs: others.get("outputs", gini)}
    choices[Medians] = others.get("medians", choices[Outputs])

    def choose(criterion: Any, *arguments: Any) -> Any:
        return choices[type(criterion)](criterion, *arguments)

    return inline_as(choose, lambda criterion, *others: choices[criterion.instance_class])


def by_field(name: str, given: Any, absent: Any) -> Callable[..., Any]:
    """Likewise, by whether a field of the first argument, `data`, is None.

    A fit that does not use a feature then neither compiles nor tests for it.
    """

    def choose(data: Any, *arguments: Any) -> Any:
        return (absent if getattr(data, name) is None else given)(data, *arguments)

    return inline_as(choose, lambda data, *_: absent if data.fields[name] == types.none else given)


class Data(NamedTuple):
    """One fit's input, shared by all threads.

    codes       row-major bins, flat
    columns     the same column-major, or empty
    weights     (n_rows,) real weights; empty when the items' whole weights are used
    places      (n_features + 1,) uint32, each feature's first slot in a kept histogram
    plane       slots from one class's plane to the next
    batch_slots no feature joins a batch that has this many slots
    keep_rows   nodes of this many rows keep their histogram, for subtraction
    tiny_rows   nodes of up to this many rows need no histogram
    targets     (n_rows * n_outputs,) float64; None for one output, except in planes of sums
    kinds       (n_features,) int8: a constraint's direction, or LEVELS; None if all would be 0
    n_first_classes  the classes of the first output, whose planes add up to the weight
    is_rate     the criterion is Poisson
    sorted_place     where `work.histogram` has room for a feature's levels in order
    """

    codes: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    uppers: np.ndarray
    centres: np.ndarray
    lossless: np.ndarray
    missing: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    n_rows: int
    count_bits: int
    plane: int
    batch_slots: int
    keep_rows: int
    tiny_rows: int
    targets: Any
    kinds: Any
    n_outputs: int
    n_first_classes: int
    is_rate: bool
    sorted_place: int


LEVELS = 2


# A node that waits to grow. `weight` is its total in the frame; a `weight_scale` of 0 means that
# it has no frame yet. `kept` is its place among the kept histograms, and `n_dead` how many
# features its ancestors found useless. Several outputs are centred on the row `centre_row`.
# Constraints keep its value from `lower` to `upper`.
TASK = np.dtype(
    [(name, "i8") for name in ("start", "stop", "depth", "node", "weight", "kept", "n_dead")]
    + [(name, "f8") for name in ("weight_scale", "centre", "target_scale", "sum_scale")]
    + [(name, "f8") for name in ("root_weight", "lower", "upper")]
    + [("key", "u8"), ("has_histogram", "i4"), ("centre_row", "i4")],
    align=True,
)
# A value of `has_histogram`: the rows lie elsewhere, and in place of items a search gets their
# `weight_squares` and two `target_squares`.
SUMMED = 2

# The best split so far. Bins up to `cut` go left. `missing_side` is 1 for right, 0 for left and
# NO_MISSING if the node holds no NaN. `at` is where `work.scans` scored it, and `middle` is between
# its sides' values. A split by levels has their merit as its `score`, and its own `level_score`.
# The node's `luck` and `concentration` are NaN until they are needed. It `is_weak` if it gains too
# little to be made.
SPLIT = np.dtype(
    [(name, "i8") for name in ("rank", "feature", "cut", "missing_side", "left_weight")]
    + [("at", "i4"), ("is_weak", "i4")]
    + [(name, "f8") for name in ("score", "threshold", "middle", "level_score")]
    + [(name, "f8") for name in ("luck", "concentration")],
    align=True,
)
NO_MISSING = -1

# One feature of a batch: its slots, which of them holds NaN (or NO_MISSING), and its best score.
# A random `threshold` sends bins up to `cut` left, and `last_slot` is the last one before NaN.
# It `is_spent` if it has no split even before constraints.
RUN = np.dtype(
    [(name, "i8") for name in ("feature", "place", "n_slots", "missing_slot")]
    + [("is_ranked", "i4"), ("is_spent", "i4")]
    + [("score", "f8"), ("threshold", "f8"), ("cut", "i4"), ("last_slot", "i4")],
    align=True,
)

FEATURE_STATE = np.dtype([(name, "i4") for name in ("drawn", "partner", "is_dead", "dead")])

# Entry i holds the i-th of a node's classes, its `total` and a scan's `running` sum; the i-th entry
# that a scan's step has `touched`; and a bit for each of the classes from 64 * i on that is `seen`.
CLASS_STATE = np.dtype(
    [(name, "i8") for name in ("present", "running", "touched", "seen")] + [("total", "f8")]
)

# `n_roots` have been begun, and the latest one's mixed leaves begin at `first_mixed` and its level
# sets at `first_word`.
COUNTERS = np.dtype(
    [(name, "i8") for name in ("n_roots", "n_waiting", "n_nodes", "n_mixed", "first_mixed")]
    + [(name, "i8") for name in ("n_words", "first_word", "n_dead")]
)

# One of a node's rows in the list of them by target, between two empty ends: its neighbours, the
# next row in the same slot, its place among the node's items, and its weight and sum.
LINK = np.dtype(
    [(name, "i4") for name in ("previous", "next", "in_slot", "item")]
    + [("weight", "i8"), ("sum", "i8")]
)

# The lines of `work.scans`. The first three are followed by their like with NaN on the left, and
# the others, which are of the left side, by the right side's.
SCORES, LEFT_WEIGHTS, MIDDLES, SIDE_COSTS, SIDE_MEDIANS, N_LINES = range(0, 12, 2)


class Work(NamedTuple):
    """One thread's scratch space.

    block       per row of a block, the 2 lanes that it adds
    offsets     per row of a block, where its bins are
    runs        RUN: a batch's dense features from the front, its ranked ones from the back
    features    FEATURE_STATE: the shuffle and its undoing; dead flags and their log
    classes     CLASS_STATE: the node's classes, rising, with their totals
    histogram   a batch's histogram
    codes       (plane,) the ranked features' bins, by row
    ranks       (plane,) their slots
    words       a bit per bin, then the count of set bits before each word
    scans       (lines, plane) by slot
    kept        histograms end to end; a task may use those from its own `kept` on
    stack       (STACK_SIZE + 1,) TASK; the last one is the task in hand
    splits      (1,) SPLIT
    counters    (1,) COUNTERS
    sets        the best split's levels, a bit per code: those that go left, then right
    walk        lines for `class_walk`; empty if the fit does not suit that

    The rest are None unless there are levels, or medians:
    level_reals, level_numbers   lines for sorting a feature's levels
    links       (n_outputs, n_rows + 2) LINK
    row_lines   (5, n_rows + most slots) int64, for sorting rows and listing them by slot
    """

    block: np.ndarray
    offsets: np.ndarray
    runs: np.ndarray
    features: np.ndarray
    classes: np.ndarray
    histogram: np.ndarray
    codes: np.ndarray
    ranks: np.ndarray
    words: np.ndarray
    scans: np.ndarray
    kept: np.ndarray
    stack: np.ndarray
    splits: np.ndarray
    counters: np.ndarray
    sets: np.ndarray
    walk: np.ndarray
    level_reals: Any
    level_numbers: Any
    links: Any
    row_lines: Any


class Output(NamedTuple):
    """Growing trees, end to end, as in `Trees`.

    `weights` and `impurities` are by node until `pack_leaves` is called.
    """

    nodes: np.ndarray
    node_starts: np.ndarray
    weights: np.ndarray
    impurities: np.ndarray
    mixed_classes: np.ndarray
    mixed_shares: np.ndarray
    mixed_starts: np.ndarray
    set_starts: np.ndarray
    level_sets: np.ndarray
