"""Extra trees: each feature offers one random cut, with NaN on either side, and NaN alone."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, load, store
from fasttree_kernels.cpu.grow.state import NO_MISSING, Data, Work
from fasttree_kernels.cpu.split.ranks import CODES_PER_VECTOR
from fasttree_kernels.cpu.split.scan import first_above
from fasttree_kernels.primitives import select
from fasttree_kernels.records import MAX_BINS


@inlined
def _draw_cut(data: Data, key: Any, run: Any, low: int, high: int) -> None:
    """Cut a run between the node's outermost bins, or after them if they are the same."""
    run.cut = high
    run.threshold = np.inf
    if low < high:
        first = get(data.starts, run.feature)
        lossless = get(data.lossless, run.feature)
        value = formulas.random_value(key, run.feature, data.centres, first, low, high)
        cut = formulas.random_cut(value, data.centres, first, low, high)
        run.cut = cut
        run.threshold = formulas.random_threshold(value, data.uppers, first, lossless, cut)


@inlined
def rank_by_cut(data: Data, work: Work, key: Any, run: Any, n_rows: int) -> None:
    """Like `rank_run`, with three slots: up to the cut, above it, and NaN."""
    codes = after(work.codes, run.place)
    ranks = after(work.ranks, run.place)
    low = MAX_BINS
    high = 0
    n_missing = 0
    for row in range(n_rows):
        code = int64(get(codes, row))
        low = min(low, code)
        high = max(high, select(code == run.missing_slot, 0, code))
        n_missing += code == run.missing_slot
    _draw_cut(data, key, run, low, high)
    for first in range(0, n_rows, CODES_PER_VECTOR):
        own = load(codes, first, CODES_PER_VECTOR)
        store(ranks, first, select(own > high, 2, select(own > run.cut, 1, own & 0)))
    run.n_slots, run.last_slot, run.missing_slot = 3, 1, select(n_missing > 0, 2, NO_MISSING)


@inlined
def _offered_scores(data: Data, work: Work, run: Any) -> tuple[int, float, float, float]:
    """The cut's slot, and the scores with NaN right, alone and left: ties go to the first."""
    scores = after(work.scans, run.place)
    slot = select(run.is_ranked != 0, 0, run.cut)
    if run.missing_slot == NO_MISSING:
        return slot, get(scores, slot), -np.inf, -np.inf
    return slot, get(scores, slot), get(scores, run.last_slot), get(scores, data.plane + slot)


@inlined
def score_random_cut(data: Data, work: Work, key: Any, run: Any) -> float:
    """Cut a dense run, which can split and has been scored everywhere; return the best offer."""
    left_weights = after(work.scans, 2 * data.plane + run.place)
    n_bins = run.n_slots if run.missing_slot == NO_MISSING else run.missing_slot
    high = first_above(left_weights, 0, get(left_weights, n_bins - 1) - 1)
    _draw_cut(data, key, run, first_above(left_weights, 0, 0.0), high)
    run.last_slot = high
    _, right, alone, left = _offered_scores(data, work, run)
    return max(max(right, alone), left)


@inlined
def read_random_split(data: Data, work: Work, run: Any, split: Any) -> None:
    slot, right, alone, _ = _offered_scores(data, work, run)
    split.feature, split.cut, split.threshold = run.feature, run.cut, run.threshold
    split.missing_side = NO_MISSING if run.missing_slot == NO_MISSING else 1
    if right != split.score and alone == split.score:
        n_bins = get(data.starts, run.feature + 1) - get(data.starts, run.feature)
        slot = run.last_slot
        split.cut = n_bins - 1
        split.threshold = np.inf
    elif right != split.score:
        slot = data.plane + slot
        split.missing_side = 0
    split.at = run.place + slot
