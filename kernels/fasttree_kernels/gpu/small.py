"""Search a small node with one warp and no histogram: each thread tries one row's bin as the cut.

The cost does not depend on the number of bins or classes. Features are taken a group at a time,
as many as have room for their cells: one cell per feature and row.
"""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu import candidates, staging
from fasttree_kernels.gpu import categorical as levels
from fasttree_kernels.gpu.candidates import BEST, TRIAL
from fasttree_kernels.gpu.compiler.language import (
    WARP,
    ballot,
    local_array,
    local_record,
    quotient,
    read,
    shared_array,
    sync_warp,
    thread_number,
)
from fasttree_kernels.gpu.compiler.threads import grid_warp, lane_number
from fasttree_kernels.gpu.state import OWN_ORDER, Array, Fit, Level, Record
from fasttree_kernels.primitives import select

CELLS_PER_ROW = 2

Memory = Fit


def share_memory(small_rows: int, n_outputs: int, has_levels: bool) -> dict[str, Any]:
    """Where each of a warp's arrays begins in its shared memory, and the `size` of that."""
    n_cells = CELLS_PER_ROW * small_rows
    sizes = {
        "entries": 16 * small_rows * n_outputs,
        "rows": 4 * small_rows,
        "features": 4 * WARP,
        "codes": 2 * n_cells,
        "keys": 8 * n_cells * has_levels,  # By cell: its level's key, or NaN if an earlier has it.
        "places": 2 * n_cells * has_levels,  # By cell: its level's place in the order.
        "level_counts": 4 * WARP * has_levels,
    }
    starts = np.cumsum([0, *(-(-size // 16) * 16 for size in sizes.values())]).tolist()
    return dict(zip([*sizes, "size"], starts, strict=True))


def _own(memory: Memory, start: int) -> int:
    return (thread_number() >> 5) * memory.size + start


def _gather(fit: Fit, memory: Memory, n_group: int, n_rows: int) -> None:
    rows = shared_array(np.int32, _own(memory, memory.rows))
    features = shared_array(np.int32, _own(memory, memory.features))
    codes = shared_array(np.uint16, _own(memory, memory.codes))
    sync_warp()
    for cell in range(lane_number(), n_group * n_rows, WARP):
        member = quotient(cell, n_rows)
        row = np.int64(rows[cell - member * n_rows])
        codes[cell] = read(fit.codes, row * fit.n_features + features[member])
    sync_warp()


def _order_levels(fit: Fit, memory: Memory, n_group: int, n_rows: int, lane: int) -> None:
    """Give the cells of unordered features their `places`, by an output or class."""
    entries = shared_array(np.int64, _own(memory, memory.entries))
    features = shared_array(np.int32, _own(memory, memory.features))
    codes = shared_array(np.uint16, _own(memory, memory.codes))
    keys = shared_array(np.float64, _own(memory, memory.keys))
    places = shared_array(np.uint16, _own(memory, memory.places))
    level_counts = shared_array(np.int32, _own(memory, memory.level_counts))
    sync_warp()
    for step in range(2):
        for cell in range(lane_number(), n_group * n_rows, WARP):
            member = quotient(cell, n_rows)
            if not fit.categorical[features[member]]:
                continue
            first = member * n_rows
            code = np.int64(codes[cell])
            leader = first
            while codes[leader] != code:
                leader += 1
            if step == 0:
                keys[cell] = np.nan
                if leader == cell and lane < 0:
                    keys[cell] = 0.0
                elif leader == cell:
                    keys[cell] = staging.key_of(fit, entries, codes + first, n_rows, lane, code)
            else:
                place = 0
                n_levels = 0
                for other in range(first, first + n_rows):
                    n_levels += np.int64(keys[other] == keys[other])
                    place += np.int64(
                        levels.comes_before(keys[other], codes[other], keys[leader], code)
                    )
                places[cell] = np.uint16(place)
                if cell == first:
                    level_counts[member] = n_levels
        sync_warp()


def _aim_randomly(fit: Fit, task: Record, trial: Record, number: int, codes: Array) -> None:
    if candidates.has_levels(fit, trial.feature):
        trial.cut = formulas.random_level_cut(task.key, trial.feature, trial.n_levels)
        return
    low = candidates.count_bins(fit, trial.feature)
    missing = low
    high = 0
    for at in range(task.stop - task.start):
        low = min(low, np.int64(codes[at]))
        high = max(high, select(codes[at] == missing, 0, np.int64(codes[at])))
    candidates.aim_random_trial(fit, task, trial, number, low, high)


def _try_group(
    fit: Fit,
    memory: Memory,
    task: Record,
    first_draw: int,
    n_group: int,
    trial: Record,
    best: Record,
) -> None:
    """Try the group's splits in `trial.order`. Ordered features belong to order 0."""
    entries = shared_array(np.int64, _own(memory, memory.entries))
    features = shared_array(np.int32, _own(memory, memory.features))
    n_rows = task.stop - task.start
    n_trials = select(fit.random_thresholds, 2, n_rows)
    for number in range(lane_number(), n_group * n_trials, WARP):
        member = quotient(number, n_trials)
        trial.draw = first_draw + member
        trial.feature = features[member]
        start = memory.codes
        n_sides = 1 + np.int64(fit.missing[trial.feature])
        if candidates.has_levels(fit, trial.feature):
            start = memory.places
            n_sides = 1
            trial.n_levels = shared_array(np.int32, _own(memory, memory.level_counts))[member]
        elif trial.order > 0:
            continue
        codes = shared_array(np.uint16, _own(memory, start)) + member * n_rows
        if fit.random_thresholds:
            _aim_randomly(fit, task, trial, number & 1, codes)
        else:
            trial.cut = codes[number - member * n_rows]
        for side in range(n_sides):
            candidates.begin_trial(trial, 1 - side)
            staging.add_up(fit, task, trial, entries, codes)
            candidates.consider(fit, task, trial, best)


def _write_sets(fit: Fit, memory: Memory, task: Record, orders: Array, sets: Array) -> None:
    """Order the winner's levels again, and note their sides."""
    n_rows = task.stop - task.start
    if lane_number() == 0:
        shared_array(np.int32, _own(memory, memory.features))[0] = task.feature
    _gather(fit, memory, 1, n_rows)
    _order_levels(fit, memory, 1, n_rows, levels.order_lane(fit, orders, task.level_order))
    codes = shared_array(np.uint16, _own(memory, memory.codes))
    places = shared_array(np.uint16, _own(memory, memory.places))
    for cell in range(lane_number(), n_rows, WARP):
        levels.add_to_set(fit, sets, np.int64(codes[cell]), places[cell] > task.cut)


def search_small(fit: Fit, level: Level, memory: Memory, n_small: int) -> None:
    if grid_warp() >= n_small:
        return
    number = np.int64(level.small_tasks[grid_warp()])
    task = level.tasks[number]
    n_rows = task.stop - task.start
    entries = shared_array(np.int64, _own(memory, memory.entries))
    features = shared_array(np.int32, _own(memory, memory.features))
    staging.stage_rows(fit, task, entries, shared_array(np.int32, _own(memory, memory.rows)))
    trial = local_record(TRIAL)
    best = local_record(BEST)
    orders = local_array(np.int64, levels.ORDER_WORDS)
    candidates.forget(best)
    n_orders = 1
    n_own = 0
    if fit.is_general:
        if fit.set_words:
            sync_warp()
            levels.begin_totals(trial, orders)
            staging.note_totals(fit, task, trial, orders, entries)
            n_orders = levels.finish_totals(fit, task, trial, orders)
            n_own = levels.tries_own_order(fit, n_rows)
    most_features = min(WARP, quotient(CELLS_PER_ROW * fit.small_rows, n_rows))
    first_draw = 0
    while first_draw < fit.n_features:
        n_wanted = select(first_draw < fit.max_features, fit.max_features, fit.n_features)
        n_group = min(most_features, n_wanted - first_draw)
        sync_warp()
        if lane_number() < n_group:
            draw = first_draw + lane_number()
            features[lane_number()] = candidates.drawn_feature(fit, task.key, draw)
        _gather(fit, memory, n_group, n_rows)
        for order in range(n_orders + n_own):
            trial.order = select(order < n_orders, order, OWN_ORDER)
            if fit.is_general:
                if fit.set_words:
                    _order_levels(
                        fit, memory, n_group, n_rows, levels.order_lane(fit, orders, trial.order)
                    )
            _try_group(fit, memory, task, first_draw, n_group, trial, best)
        first_draw += n_group
        if ballot(best.score > -np.inf) != 0 and first_draw >= fit.max_features:
            break
    candidates.commit(fit, task, best, candidates.leading_lane(fit, best))
    if fit.is_general:
        sync_warp()
        if task.feature >= 0 and fit.categorical[max(task.feature, 0)]:
            _write_sets(fit, memory, task, orders, levels.sets_of(fit, level, number))
