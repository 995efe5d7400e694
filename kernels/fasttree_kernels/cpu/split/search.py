"""Find a node's best split: draw features, fill and score their slots, and read off the winner."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, bit_mask, get, int64, load, lowest_bit
from fasttree_kernels.cpu.grow.histogram import (
    add_dense,
    add_ranked,
    clear,
    count_sweeps,
    slot_width,
)
from fasttree_kernels.cpu.grow.rows import choose_layout
from fasttree_kernels.cpu.grow.state import (
    LEFT_WEIGHTS,
    LEVELS,
    MIDDLES,
    NO_MISSING,
    Criterion,
    Data,
    Work,
    by_criterion,
    by_field,
)
from fasttree_kernels.cpu.split import sorted_gini as class_walk
from fasttree_kernels.cpu.split.categorical import search_levels
from fasttree_kernels.cpu.split.feature_sampling import (
    draw_feature,
    kind_of,
    mark_feature,
    undo_draws,
)
from fasttree_kernels.cpu.split.medians import rescore_run, sort_rows
from fasttree_kernels.cpu.split.monotonic import restrict_run
from fasttree_kernels.cpu.split.random_cuts import rank_by_cut, read_random_split, score_random_cut
from fasttree_kernels.cpu.split.ranks import bin_of, gather_codes, rank_run
from fasttree_kernels.cpu.split.scan import (
    WALKED,
    check_gain,
    first_above,
    limits_of,
    score_run,
    total_of,
)
from fasttree_kernels.primitives import select
from fasttree_kernels.records import MAX_BINS, GrowthParams

# Ranking pays where a feature has this many bins per row of the node.
_bins_per_row = by_criterion(lambda criterion: 3, lambda criterion: 2)


@inlined
def _read_best_split(data: Data, work: Work, run: Any, split: Any) -> None:
    """Find the first slot with the best score, NaN right before left, and its next neighbour."""
    scores = after(work.scans, run.place)
    side = 1
    slot = 0
    left_weights = after(scores, 2 * data.plane)
    while True:
        found = bit_mask(load(scores, slot, 4) == split.score)
        if found:
            break
        slot += 4
        if slot >= run.n_slots:
            scores = after(scores, data.plane)
            side = 0
            slot = 0
    slot += lowest_bit(found)
    following = first_above(left_weights, slot, get(left_weights, slot))
    split.feature, split.cut = run.feature, bin_of(work, run, slot)
    split.at = (1 - side) * data.plane + run.place + slot
    split.missing_side = NO_MISSING if run.missing_slot == NO_MISSING else side
    split.threshold = np.inf
    if following != run.missing_slot:
        first = get(data.starts, run.feature)
        lossless = get(data.lossless, run.feature)
        high = bin_of(work, run, following)
        split.threshold = formulas.middle_threshold(data.uppers, first, lossless, split.cut, high)


@inlined
def _draw_batch(
    data: Data,
    params: GrowthParams,
    work: Work,
    task: Any,
    draws: tuple[int, int, int],
    ranked_from: int,
) -> tuple[int, int, int, int]:
    """Draw features into `work.runs` until the batch is full.

    `draws` is how many have been drawn, are to be passed over, and are wanted in all. Returns how
    many have been drawn now, and the batch's numbers of dense runs, ranked runs and slots.
    """
    n_drawn, n_skipped, n_wanted = draws
    n_rows = task.stop - task.start
    is_kept = task.has_histogram != 0
    last = len(work.runs) - 1
    n_dense = n_ranked = n_slots = 0
    while n_drawn < n_wanted and n_slots < data.batch_slots:
        feature = draw_feature(work.features, params.max_features, task.key, n_drawn)
        n_drawn += 1
        is_live = int64(n_drawn > n_skipped) & (1 - get(work.features, feature).is_dead)
        n_bins = get(data.starts, feature + 1) - get(data.starts, feature)
        is_ranked = n_bins > ranked_from
        has_missing = get(data.missing, feature)
        run = get(work.runs, select(is_ranked, last - n_ranked, n_dense))
        run.feature = feature
        run.is_ranked = is_ranked
        run.n_slots = n_bins + has_missing
        run.place = int64(get(data.places, feature)) if is_kept else n_slots
        run.missing_slot = select(has_missing, n_bins, NO_MISSING)
        n_slots += -is_live & (select(is_ranked, n_rows, n_bins + has_missing) + 3) & -4
        n_ranked += is_live & is_ranked
        n_dense += is_live & (1 - is_ranked)
    return n_drawn, n_dense, n_ranked, n_slots


@inlined
def _fill_batch(
    criterion: Criterion,
    data: Data,
    params: GrowthParams,
    work: Work,
    items: np.ndarray,
    task: Any,
    counts: tuple[int, int],
    is_walked: bool,
) -> None:
    """Add a node's rows to `work.histogram`, or only rank them if it `is_walked`.

    `counts` are of the dense and the ranked runs. A node with ranked runs fits one block.
    """
    n_dense = 0 if is_walked else counts[0]
    n_ranked = counts[1]
    n_rows = task.stop - task.start
    n_runs = counts[0] + n_ranked
    last = len(work.runs) - 1
    for sweep in range(count_sweeps(criterion, data)):
        bins = add_dense(criterion, data, work, items, task, n_dense, n_runs, sweep, work.histogram)
        if sweep == 0:
            for at in range(n_ranked):  # All come first: a vector load must wait for fresh bytes.
                gather_codes(work, get(work.runs, last - at), n_rows, bins[0], bins[2])
            for at in range(n_ranked):
                run = get(work.runs, last - at)
                if params.random_thresholds and kind_of(data, run.feature) != LEVELS:
                    rank_by_cut(data, work, task.key, run, n_rows)
                else:
                    rank_run(work, run, n_rows)
        for at in range(0 if is_walked else n_ranked):
            add_ranked(criterion, work, get(work.runs, last - at), n_rows)


@inlined
def _run_number(runs: np.ndarray, n_dense: int, number: int) -> int:
    return select(number < n_dense, number, len(runs) - 1 + n_dense - number)


@inlined
def _keep_best_split(
    data: Data, params: GrowthParams, work: Work, task: Any, n_dense: int, n_runs: int, split: Any
) -> None:
    """Let a scored batch compete with `split`, and mark the features that cannot split."""
    # A limit that fails here may pass below: at another random cut, or with real weights that are
    # rounded to a later frame.
    failure_lasts = len(data.weights) == 0 or params.min_weight_fraction == 0.0
    if params.random_thresholds:
        failure_lasts = params.min_samples_leaf == 1 and params.min_weight_fraction == 0.0
        failure_lasts &= not data.is_rate
    leader = -1
    best_score = split.score
    best_rank = split.rank
    for number in range(n_runs):
        at = _run_number(work.runs, n_dense, number)
        run = get(work.runs, at)
        score = run.score
        feature = run.feature
        is_dead = (run.is_spent != 0) & failure_lasts
        mark_feature(work.features, get(work.counters, 0), feature, is_dead)
        if params.random_thresholds and number < n_dense and score > -np.inf:
            score = score_random_cut(data, work, task.key, run)
        rank = formulas.tie_rank(task.key, feature)
        leads = (score > best_score) | ((score == best_score) & (rank > best_rank))
        leader = select(leads, at, leader)
        best_rank = select(leads, rank, best_rank)
        best_score = select(score > best_score, score, best_score)
    if leader >= 0:
        split.score = best_score
        split.rank = best_rank
        if params.random_thresholds:
            read_random_split(data, work, get(work.runs, leader), split)
        else:
            _read_best_split(data, work, get(work.runs, leader), split)
        split.left_weight = get(work.scans, LEFT_WEIGHTS * data.plane + split.at)
        if kind_of(data, split.feature):
            split.middle = get(work.scans, MIDDLES * data.plane + split.at)


def _on_gini(function: Any, otherwise: Any) -> Any:
    return by_criterion(otherwise, function, entropy=otherwise, outputs=otherwise)


_is_walked = _on_gini(class_walk.is_walked, lambda criterion, a, b, c, d: False)
_list_rows = _on_gini(class_walk.list_rows, lambda criterion, a, b, c, d: 0.0)
_walk_run = _on_gini(class_walk.walk_run, lambda criterion, a, b, c, d, e, f: None)
_restrict_run = by_field("kinds", restrict_run, lambda data, a, b, c, d, e, f: None)
_search_levels = by_field("kinds", search_levels, lambda data, a, b, c, d, e, f, g, h: None)


@inlined
def search_node(
    criterion: Criterion,
    data: Data,
    params: GrowthParams,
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
    search of all `params.max_features` goes on until a feature can split.
    """
    n_rows = task.stop - task.start
    limits = limits_of(data, params, task)
    histogram = kept if task.has_histogram else work.histogram
    bins_per_row = 1 if params.random_thresholds else _bins_per_row(criterion)
    ranked_from = MAX_BINS if task.has_histogram else bins_per_row * n_rows + 4
    n_skipped, n_wanted = share
    goes_on = n_wanted - n_skipped == params.max_features
    is_walked = _is_walked(criterion, data, work, task, n_planes)
    n_drawn = 0
    own = 0.0
    has_own = is_walked
    n_scanned = WALKED if is_walked else n_planes
    if is_walked:
        own = _list_rows(criterion, work, items, task, n_planes)
    split.score = -np.inf
    split.rank = 2**62
    split.luck = np.nan
    while n_drawn < n_wanted:
        draws = n_drawn, n_skipped, n_wanted
        n_drawn, n_dense, n_ranked, n_slots = _draw_batch(
            data, params, work, task, draws, ranked_from
        )
        n_runs = n_dense + n_ranked
        if (n_ranked if is_walked else n_runs) and not task.has_histogram:
            clear(work, n_scanned, data.plane, histogram, n_slots * slot_width(criterion))
            _fill_batch(criterion, data, params, work, items, task, (n_dense, n_ranked), is_walked)
        for number in range(n_runs):
            run = get(work.runs, _run_number(work.runs, n_dense, number))
            if not has_own:
                own = total_of(criterion, data, work, n_planes, histogram, run)
                has_own = True
                own = sort_rows(criterion, data, work, items, task, own)
            if kind_of(data, run.feature) == LEVELS:
                run.score = -np.inf
                run.is_spent = False
                continue
            if is_walked:
                bins = choose_layout(data, n_rows, n_runs)
                _walk_run(criterion, data, work, items, task, run, (n_planes, own, bins))
            run.score = score_run(criterion, data, work, n_scanned, histogram, run, own, limits)
            run.is_spent = run.score == -np.inf
            rescore_run(criterion, data, work, items, task, run, run)
            _restrict_run(data, criterion, work, task, histogram, run, own)
        _keep_best_split(data, params, work, task, n_dense, n_runs, split)
        # Levels come last, as most then score too little for their luck to be worth finding.
        for number in range(n_runs):
            run = get(work.runs, _run_number(work.runs, n_dense, number))
            if kind_of(data, run.feature) == LEVELS:
                node = (n_planes, histogram, own, limits)
                runs = (run, get(work.runs, n_dense))
                _search_levels(data, criterion, params, work, items, task, node, runs, split)
        if n_drawn == n_wanted and goes_on and split.score == -np.inf:
            n_wanted = min(n_wanted + 1, len(work.features))
    undo_draws(work.features, params.max_features, n_drawn)
    check_gain(criterion, data, params, task, own, split)
