"""Search a tiny node with one warp and no histogram: each thread tries one row's bin as the cut.

The cost does not depend on the number of bins or classes. Features are taken a *group* at a time,
as many as shared memory has room for. A *cell* is one row of one *member* of the group.
"""

import numpy as np

from fasttree_kernels.gpu.compiler.language import (
    WARP,
    Array,
    Bundle,
    Record,
    ballot,
    local_array,
    local_record,
    quotient,
    shared_array,
    sync_warp,
)
from fasttree_kernels.gpu.compiler.threads import first_lane, grid_warp, lane_number, warp_number
from fasttree_kernels.gpu.node.bins import code_of, count_bins
from fasttree_kernels.gpu.node.feature_sampling import drawn_feature
from fasttree_kernels.gpu.node.state import Fit, Frontier
from fasttree_kernels.gpu.node.values import splits_by_value
from fasttree_kernels.gpu.split import candidates, categorical, tiny_rows, tiny_slots
from fasttree_kernels.gpu.split.candidates import BEST, CANDIDATE
from fasttree_kernels.gpu.split.categorical import CODE_ORDER, comes_before, is_categorical
from fasttree_kernels.gpu.split.random_cuts import (
    N_RANDOM_CUTS,
    set_random_cut,
    set_random_level_cut,
)
from fasttree_kernels.primitives import select

CELLS_PER_ROW = 2  # There is room for this many cells per row of the largest tiny node.


class WarpMemory(Bundle):
    """The byte at which each of a warp's arrays begins, within its `size` of shared memory."""

    pairs: int  # int64: see tiny_rows.py
    rows: int  # int32 by position in the node
    features: int  # int32 by member
    codes: int  # uint16 by cell
    # Only for categorical features.
    keys: int  # float64 by cell: its level's sort key, or NaN if an earlier cell has that level
    places: int  # uint16 by cell: its level's place in the order
    level_counts: int  # int32 by member: how many levels the node holds
    # Only where values are at hand.
    values: int  # float64 by position in the node: see tiny_slots.py
    thresholds: int  # float64 by member: its `zoomed_threshold`
    size: int


def _warp_offset(memory: WarpMemory, start: int) -> int:
    return warp_number() * memory.size + start


def _pairs(memory: WarpMemory) -> Array:
    return shared_array(np.int64, _warp_offset(memory, memory.pairs))


def _rows(memory: WarpMemory) -> Array:
    return shared_array(np.int32, _warp_offset(memory, memory.rows))


def _features(memory: WarpMemory) -> Array:
    return shared_array(np.int32, _warp_offset(memory, memory.features))


def _codes(memory: WarpMemory) -> Array:
    return shared_array(np.uint16, _warp_offset(memory, memory.codes))


def _keys(memory: WarpMemory) -> Array:
    return shared_array(np.float64, _warp_offset(memory, memory.keys))


def _places(memory: WarpMemory) -> Array:
    return shared_array(np.uint16, _warp_offset(memory, memory.places))


def _level_counts(memory: WarpMemory) -> Array:
    return shared_array(np.int32, _warp_offset(memory, memory.level_counts))


def _values(memory: WarpMemory) -> Array:
    return shared_array(np.float64, _warp_offset(memory, memory.values))


def _thresholds(memory: WarpMemory) -> Array:
    return shared_array(np.float64, _warp_offset(memory, memory.thresholds))


def _gather_codes(fit: Fit, memory: WarpMemory, n_members: int, n_rows: int) -> None:
    rows = _rows(memory)
    features = _features(memory)
    codes = _codes(memory)
    sync_warp()
    for cell in range(lane_number(), n_members * n_rows, WARP):
        member = quotient(cell, n_rows)
        codes[cell] = code_of(fit.bins, rows[cell - member * n_rows], features[member])
    sync_warp()


def _zoom_members(fit: Fit, memory: WarpMemory, task: Record, n_members: int) -> None:
    """A thread per member sees whether it may zoom. The warp then takes those that may in turn."""
    n_rows = task.stop - task.start
    features = _features(memory)
    may_zoom = False
    if lane_number() < n_members:
        codes = _codes(memory) + lane_number() * n_rows
        may_zoom = tiny_slots.may_zoom(fit, task, features[lane_number()], codes)
        _thresholds(memory)[lane_number()] = np.nan
    members = ballot(may_zoom)
    while members != 0:
        member = first_lane(members)
        members &= members - 1
        feature = np.int64(features[member])
        codes = _codes(memory) + member * n_rows
        threshold = tiny_slots.zoom(fit, task, feature, codes, _rows(memory), _values(memory))
        if lane_number() == member:
            _thresholds(memory)[member] = threshold
    sync_warp()


def _place_levels(fit: Fit, memory: WarpMemory, n_members: int, n_rows: int, sort_by: int) -> None:
    """Give the cells of categorical members their keys in step 0, and their places in step 1."""
    pairs = _pairs(memory)
    features = _features(memory)
    codes = _codes(memory)
    keys = _keys(memory)
    places = _places(memory)
    level_counts = _level_counts(memory)
    sync_warp()
    for step in range(2):
        for cell in range(lane_number(), n_members * n_rows, WARP):
            member = quotient(cell, n_rows)
            if not fit.params.categorical[features[member]]:
                continue
            first = member * n_rows
            code = np.int64(codes[cell])
            leader = first  # The member's first cell with this code, which holds its key.
            while codes[leader] != code:
                leader += 1
            if step == 0:
                keys[cell] = np.nan
                if leader == cell and sort_by < 0:
                    keys[cell] = 0.0
                elif leader == cell:
                    keys[cell] = tiny_rows.sort_key(
                        fit, pairs, codes + first, n_rows, sort_by, code
                    )
            else:
                place = 0
                n_levels = 0
                for other in range(first, first + n_rows):
                    n_levels += np.int64(keys[other] == keys[other])
                    place += np.int64(comes_before(keys[other], codes[other], keys[leader], code))
                places[cell] = np.uint16(place)
                if cell == first:
                    level_counts[member] = n_levels
        sync_warp()


def _cut_randomly(fit: Fit, task: Record, candidate: Record, number: int, codes: Array) -> None:
    if is_categorical(fit, candidate.feature):
        set_random_level_cut(task, candidate)
        return
    missing_code = count_bins(fit.bins, candidate.feature)
    low = missing_code
    high = 0
    for i in range(task.stop - task.start):
        low = min(low, np.int64(codes[i]))
        high = max(high, select(codes[i] == missing_code, 0, np.int64(codes[i])))
    set_random_cut(fit, task, candidate, number, low, high)


def _search_group(
    fit: Fit,
    memory: WarpMemory,
    task: Record,
    first_draw: int,
    n_members: int,
    candidate: Record,
    best: Record,
) -> None:
    """Try the group's cuts in `candidate.order`. Ordered features belong to order 0."""
    pairs = _pairs(memory)
    features = _features(memory)
    n_rows = task.stop - task.start
    n_cuts = select(fit.params.random_thresholds, N_RANDOM_CUTS, n_rows)
    for number in range(lane_number(), n_members * n_cuts, WARP):
        member = quotient(number, n_cuts)
        candidate.draw = first_draw + member
        candidate.feature = features[member]
        codes_start = memory.codes
        n_missing_sides = 1 + np.int64(fit.bins.missing[candidate.feature])
        if is_categorical(fit, candidate.feature):
            codes_start = memory.places  # The levels' places are cut like codes.
            n_missing_sides = 1
            candidate.n_levels = _level_counts(memory)[member]
        elif candidate.order > 0:
            continue
        codes = shared_array(np.uint16, _warp_offset(memory, codes_start)) + member * n_rows
        if fit.params.random_thresholds:
            if fit.values.are_at_hand:
                candidate.zoomed_threshold = _thresholds(memory)[member]
            _cut_randomly(fit, task, candidate, number & (N_RANDOM_CUTS - 1), codes)
        else:
            candidate.cut = codes[number - member * n_rows]
        for missing_left in range(n_missing_sides):
            candidates.clear_sums(candidate, 1 - missing_left)
            tiny_rows.add_stats(fit, task, candidate, pairs, codes)
            candidates.consider(fit, task, candidate, best)


def _gather_winner(fit: Fit, memory: WarpMemory, task: Record) -> None:
    """Make the winning feature the group's only member."""
    if lane_number() == 0:
        _features(memory)[0] = task.feature
    _gather_codes(fit, memory, 1, task.stop - task.start)


def _write_sets(fit: Fit, memory: WarpMemory, task: Record, orders: Array, sets: Array) -> None:
    """Sort the winning feature's levels again, and note their sides."""
    n_rows = task.stop - task.start
    _gather_winner(fit, memory, task)
    _place_levels(fit, memory, 1, n_rows, categorical.sorted_by(fit, orders, task.level_order))
    codes = _codes(memory)
    places = _places(memory)
    for cell in range(lane_number(), n_rows, WARP):
        categorical.add_to_side(fit, sets, np.int64(codes[cell]), places[cell] > task.cut)


def search_tiny(fit: Fit, frontier: Frontier, memory: WarpMemory, n_tiny: int) -> None:
    """A warp per tiny node: find its best split, and write that to its task."""
    if grid_warp() >= n_tiny:
        return
    params = fit.params
    number = np.int64(frontier.tiny_tasks[grid_warp()])
    task = frontier.tasks[number]
    n_rows = task.stop - task.start
    pairs = _pairs(memory)
    features = _features(memory)
    tiny_rows.stage_rows(fit, task, pairs, _rows(memory))

    candidate = local_record(CANDIDATE)
    best = local_record(BEST)
    orders = local_array(np.int64, categorical.ORDER_WORDS)
    candidates.clear_best(best)
    n_orders = 1
    n_code_orders = 0
    if params.is_general:
        if params.set_words:
            sync_warp()
            n_orders = tiny_rows.choose_orders(fit, task, candidate, orders, pairs)
            n_code_orders = categorical.count_code_orders(fit, n_rows)

    # Search `max_features` features, and go on through the others while all are constant.
    max_members = min(WARP, quotient(CELLS_PER_ROW * fit.tuning.tiny_rows, n_rows))
    first_draw = 0
    while first_draw < fit.bins.n_features:
        stop = select(first_draw < params.max_features, params.max_features, fit.bins.n_features)
        n_members = min(max_members, stop - first_draw)
        sync_warp()
        if lane_number() < n_members:
            features[lane_number()] = drawn_feature(fit, task.key, first_draw + lane_number())
        _gather_codes(fit, memory, n_members, n_rows)
        if fit.values.are_at_hand:
            _zoom_members(fit, memory, task, n_members)
        for order in range(n_orders + n_code_orders):
            candidate.order = select(order < n_orders, order, CODE_ORDER)
            if params.is_general:
                if params.set_words:
                    sort_by = categorical.sorted_by(fit, orders, candidate.order)
                    _place_levels(fit, memory, n_members, n_rows, sort_by)
            _search_group(fit, memory, task, first_draw, n_members, candidate, best)
        first_draw += n_members
        if first_draw >= params.max_features and not candidates.all_are_constant(best):
            break

    candidates.commit(fit, task, best, candidates.leading_lane(fit, best))
    if params.is_general:
        sync_warp()
        if categorical.has_categorical_split(fit, task):
            _write_sets(fit, memory, task, orders, categorical.sets_of(fit, frontier, number))


def refine_tiny(fit: Fit, frontier: Frontier, memory: WarpMemory, n_tiny: int) -> None:
    """A warp per tiny node: refine a cut through values, and leave its slots for the partition.

    As part of `search_tiny`, this would leave that search too few registers.
    """
    if grid_warp() >= n_tiny:
        return
    task = frontier.tasks[frontier.tiny_tasks[grid_warp()]]
    if not splits_by_value(fit, task):
        return
    codes = _codes(memory)
    tiny_rows.stage_rows(fit, task, _pairs(memory), _rows(memory))
    _gather_winner(fit, memory, task)
    _zoom_members(fit, memory, task, 1)
    candidate = local_record(CANDIDATE)
    best = local_record(BEST)
    candidate.order = 0
    while not fit.params.random_thresholds:
        threshold = tiny_slots.refine(fit, task, codes, _rows(memory), _values(memory))
        if threshold == threshold:
            sync_warp()
            if lane_number() == 0:
                candidates.settle(fit, task, threshold)
            break
        candidates.clear_best(best)
        _search_group(fit, memory, task, 0, 1, candidate, best)
        candidates.commit(fit, task, best, candidates.leading_lane(fit, best))
        sync_warp()
    for i in range(lane_number(), task.stop - task.start, WARP):
        fit.scratch.slots[task.start + i] = np.uint8(codes[i])
