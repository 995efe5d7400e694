"""Extra trees: a feature offers a random cut with NaN on either side, and NaN alone."""

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, load, store
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.records import NO_SLOT, FeatureScan, Split
from fasttree_kernels.cpu.node.state import Batch, ScoreLines
from fasttree_kernels.cpu.node.vectors import first_above
from fasttree_kernels.cpu.split.ranks import CODES_PER_VECTOR
from fasttree_kernels.primitives import select
from fasttree_kernels.records import MAX_BINS

# The slots of a feature that is ranked by its cut.
_BELOW_CUT, _ABOVE_CUT, _MISSING, _N_SLOTS = range(4)


@inlined
def _draw_cut(bins: DenseBins, key: int, scan: FeatureScan, low_bin: int, high_bin: int) -> None:
    """Cut a feature between the node's outermost bins, or after them if they are the same."""
    scan.cut = high_bin
    scan.threshold = np.inf
    if low_bin < high_bin:
        scan.threshold, scan.cut = bins.draw_threshold(scan.feature, key, low_bin, high_bin)


@inlined
def rank_by_cut(bins: DenseBins, batch: Batch, key: int, scan: FeatureScan, n_rows: int) -> None:
    """Draw a feature's cut, and do what `rank_feature` does with only three slots."""
    codes = after(batch.codes, scan.first_slot)
    ranks = after(batch.ranks, scan.first_slot)
    low_bin = MAX_BINS
    high_bin = 0
    n_missing = 0
    for position in range(n_rows):
        code = int64(get(codes, position))
        is_missing = code == scan.missing_slot
        low_bin = min(low_bin, code)
        high_bin = max(high_bin, select(is_missing, 0, code))
        n_missing += is_missing
    _draw_cut(bins, key, scan, low_bin, high_bin)
    for start in range(0, n_rows, CODES_PER_VECTOR):
        vector = load(codes, start, CODES_PER_VECTOR)
        slots = select(vector > scan.cut, _ABOVE_CUT, vector & _BELOW_CUT)
        store(ranks, start, select(vector > high_bin, _MISSING, slots))
    scan.n_slots = _N_SLOTS
    scan.last_slot = _ABOVE_CUT
    scan.missing_slot = select(n_missing > 0, _MISSING, NO_SLOT)


@inlined
def _offered_scores(lines: ScoreLines, scan: FeatureScan) -> tuple[int, float, float, float]:
    """The cut's slot, and the scores with NaN right, alone and left. Ties go to the first."""
    scores = after(lines.scores, scan.first_slot)
    slot = select(scan.is_ranked, _BELOW_CUT, scan.cut)
    if scan.missing_slot == NO_SLOT:
        return slot, get(scores, slot), -np.inf, -np.inf
    missing_left = get(scores, lines.missing_left + slot)
    return slot, get(scores, slot), get(scores, scan.last_slot), missing_left


@inlined
def score_random_cut(bins: DenseBins, lines: ScoreLines, key: int, scan: FeatureScan) -> None:
    """Draw the cut of a dense feature that is scored and can split. Keep its best offer's score."""
    left_weights = after(lines.left_weights, scan.first_slot)
    n_bins = scan.n_slots if scan.missing_slot == NO_SLOT else scan.missing_slot
    low_bin = first_above(left_weights, 0, 0.0)
    high_bin = first_above(left_weights, 0, get(left_weights, n_bins - 1) - 1)
    _draw_cut(bins, key, scan, low_bin, high_bin)
    scan.last_slot = high_bin
    _, missing_right, missing_alone, missing_left = _offered_scores(lines, scan)
    scan.score = max(max(missing_right, missing_alone), missing_left)


@inlined
def read_random_split(bins: DenseBins, lines: ScoreLines, scan: FeatureScan, split: Split) -> int:
    """Fill in the offer that has the split's score; return its place in `lines`."""
    slot, missing_right, missing_alone, _ = _offered_scores(lines, scan)
    split.cut = scan.cut
    split.threshold = scan.threshold
    if missing_right == split.score:
        return scan.first_slot + slot
    if missing_alone == split.score:
        split.cut = bins.count_bins(scan.feature) - 1
        split.threshold = np.inf
        return scan.first_slot + scan.last_slot
    return lines.missing_left + scan.first_slot + slot
