"""Score a feature's splits by their sides' absolute errors around the exact medians.

A node's rows are linked in order of target. Taking them out slot by slot, from either end, moves
the median only a little each time. The low rows of a side are those up to its median.
"""

from typing import NamedTuple, Protocol

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.dispatch import only_with
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, load, put
from fasttree_kernels.cpu.compiler.structs import Int32, copy_record, dtype_of
from fasttree_kernels.cpu.node.interfaces import Criterion, Layout, Problem
from fasttree_kernels.cpu.node.quantiser import centre_of, fixed_weight_of
from fasttree_kernels.cpu.node.records import NO_SLOT, FeatureScan
from fasttree_kernels.cpu.node.rows import NodeRows
from fasttree_kernels.cpu.node.state import FitData, LevelScratch, OpenNode, Scratch
from fasttree_kernels.cpu.split.feature_types import direction_of, is_categorical
from fasttree_kernels.cpu.split.monotonic import strike_splits
from fasttree_kernels.cpu.split.window import write_row_slots
from fasttree_kernels.formulas import to_float
from fasttree_kernels.primitives import select


class SortKey:
    """A row's target, and its position among the node's entries."""

    target: float
    position: int


class Link:
    """One of a node's rows in the list of them by target. An empty link stands at either end.

    Attributes
    ----------
    previous, next
        Its neighbours among the rows that are still linked.
    next_in_slot
        The next link whose row is in the same slot, or 0.
    position
        Its position among the node's entries.
    weight, sum
        What it adds to a side, in fixed point.
    """

    previous: Int32
    next: Int32
    next_in_slot: Int32
    position: Int32
    weight: int
    sum: int


_SORT_KEY = dtype_of(SortKey)
_LINK = dtype_of(Link)


class MedianScratch(NamedTuple):
    """One thread's space for this search.

    Attributes
    ----------
    links : ndarray of Link
        For each output, the node's rows and the two ends.
    sort_keys : ndarray of SortKey
        Twice the node's rows, for a merge sort.
    row_slots : ndarray, dtype int32
        Each row's slot in the feature that is being scored.
    slot_heads : ndarray, dtype int32
        Each slot's first link.
    costs, medians : ndarray of shape (2 * side_size,), dtype float64
        By slot: those of the left side, and from `side_size` on those of the right side.
    side_size : int
    node_cost : ndarray of shape (1,), dtype float64
        The unsplit node's absolute error.
    """

    links: np.ndarray
    sort_keys: np.ndarray
    row_slots: np.ndarray
    slot_heads: np.ndarray
    costs: np.ndarray
    medians: np.ndarray
    side_size: int
    node_cost: np.ndarray


class _MedianCriterion(Criterion, Protocol):
    scratch: MedianScratch


def make_scratch(problem: Problem, layout: Layout) -> MedianScratch:
    return MedianScratch(
        links=np.empty(problem.n_outputs * (problem.n_rows + 2), _LINK),
        sort_keys=np.empty(2 * problem.n_rows + 1, _SORT_KEY),
        row_slots=np.empty(problem.n_rows, np.int32),
        slot_heads=np.empty(problem.max_slots + 1, np.int32),
        costs=np.empty(2 * layout.plane_size),
        medians=np.empty(2 * layout.plane_size),
        side_size=layout.plane_size,
        node_cost=np.empty(1),
    )


# The weight and sum of the linked rows, the link of the last low row, and the low rows' weight
# and sum.
Side = tuple[int, int, int, int, int]


@inlined
def _merge_sort(keys: np.ndarray, n_keys: int) -> int:
    """Sort the first keys stably, with as much room after them; return where the result begins."""
    first = 0
    width = 1
    while width < n_keys:
        source = after(keys, first)
        first = n_keys - first
        target = after(keys, first)
        for start in range(0, n_keys, 2 * width):
            middle = min(start + width, n_keys)
            stop = min(start + 2 * width, n_keys)
            a = start
            b = middle
            for place in range(start, stop):
                b_is_lower = get(source, b).target < get(source, a).target
                takes_b = (a == middle) | ((b < stop) & b_is_lower)
                copy_record(get(source, select(takes_b, b, a)), get(target, place))
                a = a + 1 - takes_b
                b = b + takes_b
        width = 2 * width
    return first


@inlined
def _link_all(links: np.ndarray, n_rows: int) -> Side:
    """Link every row, with none of them low yet."""
    weight = total = 0
    for number in range(n_rows + 2):
        link = get(links, number)
        link.previous = number - 1
        link.next = number + 1
        weight += link.weight
        total += link.sum
    return weight, total, 0, 0, 0


@inlined
def _move_to_median(links: np.ndarray, side: Side) -> Side:
    """Move the last low row to the first at which half the weight is reached."""
    weight, total, last_low, low_weight, low_total = side
    while 2 * low_weight < weight:
        last_low = int64(get(links, last_low).next)
        low_weight += get(links, last_low).weight
        low_total += get(links, last_low).sum
    while 2 * (low_weight - get(links, last_low).weight) >= weight:
        low_weight -= get(links, last_low).weight
        low_total -= get(links, last_low).sum
        last_low = int64(get(links, last_low).previous)
    return weight, total, last_low, low_weight, low_total


@inlined
def _unlink_slot(links: np.ndarray, number: int, side: Side) -> Side:
    """Take out the link of this number, and those that follow it in its slot."""
    weight, total, last_low, low_weight, low_total = side
    while number:
        link = get(links, number)
        low_mask = -int64(number <= last_low)  # All ones for a low row, which needs no branch.
        weight -= link.weight
        total -= link.sum
        low_weight -= link.weight & low_mask
        low_total -= link.sum & low_mask
        before = int64(link.previous)
        behind = int64(link.next)
        last_low = select(number == last_low, before, last_low)
        get(links, before).next = behind
        get(links, behind).previous = before
        number = int64(link.next_in_slot)
    return weight, total, last_low, low_weight, low_total


@inlined
def _cost_and_median(
    data: FitData, rows: NodeRows, output: int, links: np.ndarray, side: Side
) -> tuple[float, float]:
    weight, total, last_low, low_weight, low_total = side
    task = rows.task
    link = get(links, last_low)
    median = data.targets.value(get(rows.entries, link.position), output)
    rounded = formulas.rounded_target(median, centre_of(data, task, output), task.target_scale)
    cost = formulas.absolute_cost(
        to_float(weight),
        to_float(total),
        to_float(low_weight),
        to_float(low_total),
        rounded,
        task.sum_scale,
    )
    if 2 * low_weight == weight:
        first_high = get(rows.entries, get(links, link.next).position)
        median = formulas.centre(median, data.targets.value(first_high, output))
    return cost, median


@inlined
def sort_node(criterion: _MedianCriterion, data: FitData, scratch: Scratch, node: OpenNode) -> None:
    """`Criterion.begin_node`: put a node's links in order for each output, and find its cost."""
    space = criterion.scratch
    rows = node.rows
    n_rows = rows.n_rows
    node_cost = 0.0
    for output in range(node.n_outputs):
        for position in range(n_rows):
            key = get(space.sort_keys, position)
            key.target = data.targets.value(get(rows.entries, position), output)
            key.position = position
        sorted_keys = after(space.sort_keys, _merge_sort(space.sort_keys, n_rows))
        centre = centre_of(data, node.task, output)
        links = after(space.links, output * (n_rows + 2))
        first_end = get(links, 0)
        last_end = get(links, n_rows + 1)
        first_end.weight = first_end.sum = last_end.weight = last_end.sum = 0
        for place in range(n_rows):
            key = get(sorted_keys, place)
            entry = get(rows.entries, key.position)
            link = get(links, place + 1)
            link.position = key.position
            link.weight = fixed_weight_of(data.targets.float_weights, node.task, entry)
            link.sum = data.quantiser.fixed_sum(node.task, key.target, centre, link.weight)
        side = _move_to_median(links, _link_all(links, n_rows))
        cost, _ = _cost_and_median(data, rows, output, links, side)
        node_cost += cost
    put(space.node_cost, 0, node_cost)


@only_with("data.features")
@inlined
def _renumber_levels(
    data: FitData, scratch: Scratch, scan: FeatureScan, n_rows: int, row_slots: np.ndarray
) -> None:
    """Replace the slots of a categorical feature by their places in its latest order."""
    levels: LevelScratch = scratch.levels
    if is_categorical(data.features, scan.feature):
        for position in range(n_rows):
            put(row_slots, position, get(levels.states, get(row_slots, position)).slot_place)


@inlined
def _list_row_slots(
    data: FitData, scratch: Scratch, rows: NodeRows, scan: FeatureScan, row_slots: np.ndarray
) -> None:
    """Write each row's slot in the scan of a feature."""
    if scan.is_window:
        write_row_slots(data.bins, scratch.window, rows, row_slots)
        return
    view = bundle(data.bins.view_by_row())
    for position in range(rows.n_rows):
        if scan.is_ranked:
            put(row_slots, position, get(scratch.batch.ranks, scan.first_slot + position))
        else:
            put(row_slots, position, view.code_of(scan.feature, rows.entries, position))
    _renumber_levels(data, scratch, scan, rows.n_rows, row_slots)


@inlined
def _add_costs(
    data: FitData,
    space: MedianScratch,
    rows: NodeRows,
    scores: np.ndarray,
    n_slots: int,
    output: int,
) -> None:
    """Add one output's costs, and write its medians, for both sides of each allowed split."""
    n_rows = rows.n_rows
    links = after(space.links, output * (n_rows + 2))
    heads = space.slot_heads
    for slot in range(n_slots + 1):
        put(heads, slot, 0)
    for number in range(1, n_rows + 1):
        link = get(links, number)
        slot = get(space.row_slots, link.position)
        link.next_in_slot = get(heads, slot)
        put(heads, slot, number)
    # Each side starts with all rows. The left loses slots from the end, the right from the start.
    for is_right in range(2):
        costs = after(space.costs, is_right * space.side_size)
        medians = after(space.medians, is_right * space.side_size)
        side = _link_all(links, n_rows)
        for turn in range(n_slots):
            slot = turn if is_right else n_slots - 1 - turn
            lost_slot = slot if is_right else slot + 1
            side = _unlink_slot(links, int64(get(heads, lost_slot)), side)
            if get(scores, slot) > -np.inf:
                side = _move_to_median(links, side)
                cost, median = _cost_and_median(data, rows, output, links, side)
                put(costs, slot, get(costs, slot) + cost if output else cost)
                put(medians, slot, median)


@only_with("data.features")
@inlined
def _constrain_medians(
    data: FitData,
    scratch: Scratch,
    space: MedianScratch,
    node: OpenNode,
    scan: FeatureScan,
    first_place: int,
) -> None:
    """Apply a feature's constraint to the splits whose medians `space` holds."""
    direction = direction_of(data.features, scan.feature)
    if direction:
        for slot in range(0, scan.n_slots, 4):
            left = load(space.medians, slot, 4)
            right = load(space.medians, space.side_size + slot, 4)
            places = scan.first_slot + slot, first_place + slot
            strike_splits(scratch.lines, node.task, direction, places, left, right)


@inlined
def score_by_medians(
    criterion: _MedianCriterion,
    data: FitData,
    scratch: Scratch,
    node: OpenNode,
    scan: FeatureScan,
    scored: FeatureScan,
) -> None:
    """`Criterion.rescore`: a split scores minus its sides' costs. It also applies constraints."""
    if scored.score == -np.inf:
        return
    space = criterion.scratch
    rows = node.rows
    _list_row_slots(data, scratch, rows, scan, space.row_slots)
    best_score = -np.inf
    for missing_goes_left in range(1 + (scored.missing_slot != NO_SLOT)):
        if missing_goes_left:  # NaN joins the first slot.
            for position in range(rows.n_rows):
                if get(space.row_slots, position) == scored.missing_slot:
                    put(space.row_slots, position, 0)
        first_place = missing_goes_left * scratch.lines.missing_left + scored.first_slot
        scores = after(scratch.lines.scores, first_place)
        for output in range(node.n_outputs):
            _add_costs(data, space, rows, scores, scored.n_slots, output)
        _constrain_medians(data, scratch, space, node, scan, first_place)
        for slot in range(scored.n_slots):
            if get(scores, slot) > -np.inf:
                score = -(get(space.costs, slot) + get(space.costs, space.side_size + slot))
                put(scores, slot, score)
                best_score = max(best_score, score)
    scored.score = best_score
