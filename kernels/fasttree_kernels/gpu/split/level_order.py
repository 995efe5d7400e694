"""Sort the levels of a large node with one warp, and try the cuts through them.

A categorical feature's `sort_space` has lines of its width. The first hold its stats, with the
levels in order. Then come two *lists*, between which a merge sort moves the levels. Each is a line
of sort keys and a line of codes.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import (
    WARP,
    Array,
    Record,
    ballot,
    count_bits,
    sync_warp,
)
from fasttree_kernels.gpu.compiler.threads import lane_number, lower_lanes
from fasttree_kernels.gpu.histogram.lines import (
    accumulate_lines,
    bin_stat,
    bin_weight,
    start_of,
    width_of,
)
from fasttree_kernels.gpu.node.bins import count_codes
from fasttree_kernels.gpu.node.state import Fit
from fasttree_kernels.gpu.node.target_range import ordered_bits
from fasttree_kernels.gpu.split import candidates, categorical
from fasttree_kernels.gpu.split.ordered import add_stats
from fasttree_kernels.gpu.split.random_cuts import set_random_level_cut
from fasttree_kernels.primitives import bits_of, select

SORT_LINES = 4  # Those of the two lists.


def sort_space_of(fit: Fit, sort_spaces: Array, slot: int, drawn: int, feature: int) -> Array:
    start = slot * fit.layout.total_width + start_of(fit, drawn, feature)
    return sort_spaces + start * (fit.layout.n_stats + SORT_LINES)


def sum_or_weight(fit: Fit, stat: int) -> int:
    """An output's sum as it is, or a class's weight without its count of rows."""
    return stat >> select(fit.layout.is_regression, 0, fit.layout.count_bits)


def _list_levels(fit: Fit, feature: int, lines: Array, sort_by: int, levels: Array) -> int:
    """List the levels that have rows, in the order of their codes. Return how many there are."""
    width = width_of(fit, feature)
    n_codes = count_codes(fit.bins, feature)
    line = lines + (max(sort_by, 0) + np.int64(fit.layout.is_regression)) * width
    n_levels = 0
    sync_warp()
    for start in range(0, n_codes, WARP):
        code = start + lane_number()
        weight = 0
        if code < n_codes:
            weight = bin_weight(fit, lines, width, code)
        occupied = ballot(weight != 0)
        if weight != 0:
            total = formulas.to_float(sum_or_weight(fit, bin_stat(line, code)))
            key = formulas.level_key(formulas.to_float(weight), total)
            place = n_levels + count_bits(occupied & lower_lanes())
            levels[place] = ordered_bits(bits_of(key))
            levels[width + place] = code
        n_levels += count_bits(occupied)
    sync_warp()
    return n_levels


def _merge_runs(levels: Array, merged: Array, width: int, n_levels: int, length: int) -> None:
    """Merge pairs of sorted runs of `length`, a power of two. In a tie the earlier run leads."""
    for place in range(lane_number(), n_levels, WARP):
        key = levels[place]
        start = place & -length
        other_start = start ^ length
        n_others = min(n_levels - other_start, length)
        moved = place - start + min(start, other_start)
        if n_others > 0:
            limit = key - np.int64(start < other_start)
            moved += formulas.count_up_to(levels, other_start, n_others, limit)
        merged[moved] = key
        merged[width + moved] = levels[width + place]
    sync_warp()


def _sort_levels(
    fit: Fit, lines: Array, sort_space: Array, sort_by: int, candidate: Record
) -> Array:
    """The codes of the node's levels in one order. This sets `candidate.n_levels`."""
    width = width_of(fit, candidate.feature)
    levels = sort_space + fit.layout.n_stats * width
    spare = levels + 2 * width
    candidate.n_levels = _list_levels(fit, candidate.feature, lines, sort_by, levels)
    length = 1
    while length < candidate.n_levels and sort_by >= 0:
        _merge_runs(levels, spare, width, candidate.n_levels, length)
        merged = spare
        spare = levels
        levels = merged
        length *= 2
    return levels + width


def scan_levels(
    fit: Fit,
    task: Record,
    lines: Array,
    sort_space: Array,
    sort_by: int,
    candidate: Record,
    best: Record,
) -> None:
    """Try the cuts of one order of a feature's levels."""
    width = width_of(fit, candidate.feature)
    codes = _sort_levels(fit, lines, sort_space, sort_by, candidate)
    for place in range(lane_number(), candidate.n_levels, WARP):
        for stat in range(fit.layout.n_stats):
            sort_space[stat * width + place] = bin_stat(lines + stat * width, codes[place])
    accumulate_lines(fit, sort_space, width, candidate.n_levels)
    n_cuts = min(candidate.n_levels - 1, select(fit.params.random_thresholds, 1, width))
    for number in range(lane_number(), n_cuts, WARP):
        candidate.cut = number
        if fit.params.random_thresholds:
            set_random_level_cut(task, candidate)
        candidates.clear_sums(candidate, 1)  # NaN is sorted like a level.
        add_stats(fit, task, candidate, sort_space, width, candidate.n_levels - 1)
        candidates.consider(fit, task, candidate, best)


def write_sets(
    fit: Fit,
    task: Record,
    lines: Array,
    sort_space: Array,
    sort_by: int,
    candidate: Record,
    sets: Array,
) -> None:
    """Sort the winning feature's levels again, and note their sides."""
    candidate.feature = task.feature
    codes = _sort_levels(fit, lines, sort_space, sort_by, candidate)
    for place in range(lane_number(), candidate.n_levels, WARP):
        categorical.add_to_side(fit, sets, codes[place], place > task.cut)
