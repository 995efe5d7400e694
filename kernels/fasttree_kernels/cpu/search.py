"""Find a node's best split: draw features, fill and score their slots, and read off the winner."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.histogram import add_rows, clear, slot_width
from fasttree_kernels.cpu.jit import inlined, stage
from fasttree_kernels.cpu.scan import gain_of, score_run, total_of
from fasttree_kernels.cpu.simd import after, bit_mask, get, load, lowest_bit
from fasttree_kernels.cpu.state import NO_MISSING, Criterion, Data, Work
from fasttree_kernels.records import Rules


@inlined
def _draw_feature(features: np.ndarray, key: Any, position: int) -> int:
    partner = formulas.swap_partner(key, position, len(features))
    own, other = get(features, position), get(features, partner)
    feature = other.drawn
    other.drawn, own.partner = own.drawn, partner
    return feature


@inlined
def _undo_draws(features: np.ndarray, n_drawn: int) -> None:
    for position in range(n_drawn):
        partner = get(features, position).partner
        get(features, partner).drawn = partner


@inlined
def _bin_of(work: Work, is_ranked: bool, place: int, slot: int) -> int:
    if is_ranked:
        return np.int64(get(work.ranking, len(work.ranking) // 2 + place + slot))
    return slot


@inlined
def _first_above(values: np.ndarray, start: int, limit: float) -> int:
    """The first position from `start` on whose value is above `limit`. There is one."""
    while True:
        above = bit_mask(load(values, start, 4) > limit)
        if above:
            return start + lowest_bit(above)
        start += 4


@inlined
def _keep_random_split(
    data: Data, work: Work, key: Any, run: Any, is_ranked: bool, weight: float, split: Any
) -> None:
    """Keep the best split at a feature's random threshold, if it leads."""
    scores = after(work.scans, run.place)
    left_weights = after(scores, 2 * data.plane)
    n_value_slots = run.n_slots if run.missing_slot == NO_MISSING else run.missing_slot
    present_weight = get(left_weights, n_value_slots - 1) if n_value_slots else 0.0
    if present_weight == 0.0:
        return
    slot, last = (
        _first_above(left_weights, 0, 0.0),
        _first_above(left_weights, 0, present_weight - 1),
    )
    if slot == last and run.missing_slot == NO_MISSING:
        return
    low, high = _bin_of(work, is_ranked, run.place, slot), _bin_of(work, is_ranked, run.place, last)
    first = get(data.starts, run.feature)
    cut, threshold = high, np.inf
    if low < high:
        value = formulas.random_value(key, run.feature, data.centres, first, low, high)
        cut = formulas.random_cut(value, data.centres, first, low, high)
        lossless = get(data.lossless, run.feature)
        threshold = formulas.random_threshold(value, data.uppers, first, lossless, cut)
        if not is_ranked:
            slot = cut
        while is_ranked:
            following = _first_above(left_weights, slot, get(left_weights, slot))
            if _bin_of(work, True, run.place, following) > cut:
                break
            slot = following
    score, left_weight, side = get(scores, slot), get(left_weights, slot), NO_MISSING
    if run.missing_slot != NO_MISSING:
        side = 1
        if get(scores, data.plane + slot) > max(score, get(scores, last)):
            score, side = get(scores, data.plane + slot), 0
            left_weight += weight - present_weight
        elif get(scores, last) > score:
            score, left_weight, cut, threshold = get(scores, last), present_weight, high, np.inf
    rank = formulas.tie_rank(key, run.feature)
    if score > split.score or (score == split.score and rank > split.rank):
        split.score, split.rank, split.feature, split.cut = score, rank, run.feature, cut
        split.threshold, split.missing_side, split.left_weight = threshold, side, left_weight


@inlined
def _read_best_split(data: Data, work: Work, run: Any, is_ranked: bool, split: Any) -> None:
    """Find the first slot with the best score, NaN right before left, and its next neighbour."""
    scores, side, slot = after(work.scans, run.place), 1, 0
    left_weights = after(scores, 2 * data.plane)
    while True:
        found = bit_mask(load(scores, slot, 4) == split.score)
        if found:
            break
        slot += 4
        if slot >= run.n_slots:
            scores, side, slot = after(scores, data.plane), 0, 0
    slot += lowest_bit(found)
    following = _first_above(left_weights, slot, get(left_weights, slot))
    split.feature, split.cut = run.feature, _bin_of(work, is_ranked, run.place, slot)
    split.left_weight = get(scores, 2 * data.plane + slot)
    split.missing_side = NO_MISSING if run.missing_slot == NO_MISSING else side
    split.threshold = np.inf
    if following != run.missing_slot:
        first, lossless = get(data.starts, run.feature), get(data.lossless, run.feature)
        high = _bin_of(work, is_ranked, run.place, following)
        split.threshold = formulas.middle_threshold(data.uppers, first, lossless, split.cut, high)


@stage
def search_node(
    criterion: Criterion,
    data: Data,
    rules: Rules,
    work: Work,
    items: np.ndarray,
    task: Any,
    n_planes: int,
    kept: np.ndarray,
    share: tuple[int, int],
    split: Any,
) -> None:
    """Write a node's best split to `split`, whose score is -inf if there is none.

    `kept` is the node's histogram, if it has one. Only the draws in range(*share) are searched; a
    search of all `rules.n_tried` goes on until a feature can split. A feature that cannot is
    marked dead, since it cannot in any part of the node either.
    """
    features, runs, counters = work.features, work.runs, work.counters[0]
    n_features, n_rows, width = len(features), task.stop - task.start, slot_width(criterion)
    weight, is_sampled = np.float64(task.weight), rules.n_tried < len(features)
    min_weight = rules.min_weight_fraction * task.root_weight * task.weight_scale
    min_weight = max(min_weight, 1.0 if data.count_bits else np.float64(rules.min_samples_leaf))
    # Rounded to a later frame, real weights might pass a limit that they miss in this one.
    failure_lasts = len(data.weights) == 0 or rules.min_weight_fraction == 0.0
    is_kept = task.has_histogram != 0
    histogram = kept if is_kept else work.histogram
    ranked_from = 2**31 if is_kept else (1 + width) * n_rows + 4  # Bins, where ranking pays.
    n_skipped, n_wanted = share
    goes_on = n_wanted - n_skipped == rules.n_tried
    n_drawn, own = 0, np.nan
    split.score, split.rank = -np.inf, 2**62
    while n_drawn < n_wanted:
        n_dense = n_ranked = n_slots = 0
        while n_drawn < n_wanted and n_slots < data.batch_slots:
            feature = _draw_feature(features, task.key, n_drawn) if is_sampled else n_drawn
            n_drawn += 1
            is_live = np.int64(n_drawn > n_skipped) & (1 - get(features, feature).is_dead)
            n_bins = get(data.starts, feature + 1) - get(data.starts, feature)
            is_ranked = np.int64(n_bins > ranked_from)
            run = get(runs, len(runs) - 1 - n_ranked if is_ranked else n_dense)
            run.feature, run.place = feature, get(data.places, feature) if is_kept else n_slots
            run.missing_slot = n_bins if get(data.missing, feature) else NO_MISSING
            run.n_slots = n_rows if is_ranked else n_bins + get(data.missing, feature)
            n_slots += is_live * ((run.n_slots + 3) & -4)
            n_ranked += is_live & is_ranked
            n_dense += is_live & (1 - is_ranked)
        if n_slots and not is_kept:
            clear(work, n_planes, data.plane, histogram, n_slots * width)
            add_rows(criterion, data, work, items, task, n_dense, n_ranked, histogram)
        leader, best_score, best_rank = -1, split.score, split.rank
        for number in range(n_dense + n_ranked):
            at = number if number < n_dense else len(runs) - 1 - (number - n_dense)
            run = get(runs, at)
            if np.isnan(own):
                own = total_of(criterion, data, work, n_planes, histogram, run)
            limits = rules.min_samples_leaf, n_rows - rules.min_samples_leaf
            node = (weight, own, min_weight, limits[0], limits[1])
            score = score_run(criterion, data, work, n_planes, histogram, run, node)
            is_dead = np.int64((score == -np.inf) & failure_lasts)
            get(features, run.feature).is_dead = is_dead
            get(features, counters.n_dead).dead = run.feature
            counters.n_dead += is_dead
            if rules.random_thresholds:
                _keep_random_split(data, work, task.key, run, at >= n_dense, weight, split)
            else:
                rank = formulas.tie_rank(task.key, run.feature)
                leads = (score > best_score) | ((score == best_score) & (rank > best_rank))
                leader = at if leads else leader
                best_score, best_rank = max(score, best_score), rank if leads else best_rank
        if leader >= 0:
            split.score, split.rank = best_score, best_rank
            _read_best_split(data, work, get(runs, leader), leader >= n_dense, split)
        if n_drawn == n_wanted and goes_on and split.score == -np.inf:
            n_wanted = min(n_wanted + 1, n_features)
    if is_sampled:
        _undo_draws(features, n_drawn)
    if rules.min_impurity_decrease > 0.0 and formulas.gains_too_little(
        gain_of(criterion, task, split.score, weight, own),
        task.root_weight * task.weight_scale,
        rules.min_impurity_decrease,
    ):
        split.score = -np.inf
