"""Which of two splits wins, where its cut lies, and whether it gains enough."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, bit_mask, get, load, lowest_bit
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.records import NO_ROW, NO_SLOT, FeatureScan, Split
from fasttree_kernels.cpu.node.state import OpenNode, ScoreLines
from fasttree_kernels.cpu.node.vectors import first_above
from fasttree_kernels.cpu.split.monotonic import note_constraint
from fasttree_kernels.records import Features, GrowthParams

NO_SPLIT_RANK = 2**62  # Above every feature's rank, so that no score of -inf wins a tie.


@inlined
def forget_split(split: Split) -> None:
    """Make it a split that every allowed one beats."""
    split.score = -np.inf
    split.rank = NO_SPLIT_RANK


@inlined
def beats(score: float, rank: int, best_score: float, best_rank: int) -> bool:
    """Whether a split wins: by its score, and then by its feature's rank. It takes no branch."""
    return (score > best_score) | ((score == best_score) & (rank > best_rank))


@inlined
def find_best_cut(lines: ScoreLines, scan: FeatureScan) -> tuple[int, int, int]:
    """A feature's first cut that has its best score, NaN right before left.

    Returns its place in `lines`, and the occupied slots on its left and on its right.
    """
    first_place = scan.first_slot
    slot = 0
    while True:
        matches = bit_mask(load(lines.scores, first_place + slot, 4) == scan.score)
        if matches:
            break
        slot += 4
        if slot >= scan.n_slots:
            first_place += lines.missing_left
            slot = 0
    slot += lowest_bit(matches)
    # The next occupied slot is the first at which the left weight grows.
    left_weights = after(lines.left_weights, scan.first_slot)
    return first_place + slot, slot, first_above(left_weights, slot, get(left_weights, slot))


@inlined
def take_cut(
    features: Features | None, lines: ScoreLines, scan: FeatureScan, place: int, split: Split
) -> None:
    """Make the split that of a place in `lines`, but for its `score`, `rank`, cut and threshold."""
    split.raw_score = scan.score
    split.feature = scan.feature
    split.is_categorical = False
    split.is_within_bin = False
    split.below_row = NO_ROW
    split.has_missing = scan.missing_slot != NO_SLOT
    split.missing_goes_left = place >= lines.missing_left
    split.left_weight = get(lines.left_weights, place)
    note_constraint(features, lines, place, split)


@inlined
def lacks_threshold(split: Split) -> bool:
    """Whether the threshold has yet to be set with `threshold_between_rows`."""
    return (split.below_row != NO_ROW) & (not split.is_categorical)


@inlined
def threshold_between_rows(bins: DenseBins, feature: int, below_row: int, above_row: int) -> float:
    column = bundle(bins.values_of(feature))
    return formulas.threshold_between(column.value_of(below_row), column.value_of(above_row))


@inlined
def check_gain(criterion: Criterion, params: GrowthParams, node: OpenNode) -> None:
    """Set whether a node's best split `is_weak`."""
    split = node.split
    split.is_weak = False
    if params.min_impurity_decrease > 0.0 and split.score > -np.inf:
        gain = criterion.gain(node, split.raw_score) / node.n_outputs
        root_weight = node.task.root_weight * node.task.weight_scale
        split.is_weak = formulas.gains_too_little(gain, root_weight, params.min_impurity_decrease)
