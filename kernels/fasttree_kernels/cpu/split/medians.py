"""Absolute error: score a feature's splits by the exact medians of their sides.

A node's rows are linked in order of target. Taking them out slot by slot, from either end, moves
the median only a little each time.
"""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import after, get, int64, load, put, store
from fasttree_kernels.cpu.grow.rows import (
    centre_of,
    fixed_sum_of,
    fixed_weight_of,
    output_of,
    row_of,
)
from fasttree_kernels.cpu.grow.state import (
    LEVELS,
    NO_MISSING,
    SIDE_COSTS,
    SIDE_MEDIANS,
    Data,
    Work,
    by_criterion,
    by_field,
)
from fasttree_kernels.cpu.split.feature_sampling import kind_of
from fasttree_kernels.cpu.split.level_order import place_of
from fasttree_kernels.cpu.split.monotonic import restrict_medians
from fasttree_kernels.formulas import to_float
from fasttree_kernels.primitives import bits_of, float_of, select

ROW_LINES = 5

# The weight and sum of the linked rows, then the place of the last low row and the same up to it.
Side = tuple[int, int, int, int, int]


@inlined
def _merge_sort(lines: np.ndarray, n_pairs: int) -> int:
    """Sort (bits of a float, number) pairs stably, with as much room after them; say where to."""
    width = 1
    first = 0
    while width < n_pairs:
        pairs = after(lines, first)
        spare = after(lines, 2 * n_pairs - first)
        for start in range(0, n_pairs, 2 * width):
            middle = min(start + width, n_pairs)
            stop = min(start + 2 * width, n_pairs)
            a = start
            b = middle
            for at in range(start, stop):
                is_lower = float_of(get(pairs, 2 * b)) < float_of(get(pairs, 2 * a))
                takes_b = (a == middle) | ((b < stop) & is_lower)
                store(spare, 2 * at, load(pairs, 2 * select(takes_b, b, a), 2))
                a = a + 1 - takes_b
                b = b + takes_b
        width = 2 * width
        first = 2 * n_pairs - first
    return first


@inlined
def _link_all(links: np.ndarray, n_rows: int) -> Side:
    weight = total = 0
    for at in range(n_rows + 2):
        link = get(links, at)
        link.previous = at - 1
        link.next = at + 1
        weight = weight + link.weight
        total = total + link.sum
    return weight, total, 0, 0, 0


@inlined
def _settle(links: np.ndarray, side: Side) -> Side:
    """Move the last low row to the first at which half the weight is reached."""
    weight, total, last, low_weight, low_total = side
    while 2 * low_weight < weight:
        last = int64(get(links, last).next)
        low_weight = low_weight + get(links, last).weight
        low_total = low_total + get(links, last).sum
    while 2 * (low_weight - get(links, last).weight) >= weight:
        low_weight = low_weight - get(links, last).weight
        low_total = low_total - get(links, last).sum
        last = int64(get(links, last).previous)
    return weight, total, last, low_weight, low_total


@inlined
def _unlink_slot(links: np.ndarray, at: int, side: Side) -> Side:
    """Take out the row `at` and the others of its slot."""
    weight, total, last, low_weight, low_total = side
    while at:
        link = get(links, at)
        is_low = -int64(at <= last)
        weight = weight - link.weight
        total = total - link.sum
        low_weight = low_weight - (link.weight & is_low)
        low_total = low_total - (link.sum & is_low)
        last = select(at == last, int64(link.previous), last)
        get(links, link.previous).next, get(links, link.next).previous = link.next, link.previous
        at = int64(link.in_slot)
    return weight, total, last, low_weight, low_total


@inlined
def _cost_and_median(
    data: Data, items: np.ndarray, task: Any, output: int, links: np.ndarray, side: Side
) -> tuple[float, float]:
    weight, total, last, low_weight, low_total = side
    median = output_of(data, items, task.start + get(links, last).item, output)
    rounded = formulas.rounded_target(median, centre_of(data, task, output), task.target_scale)
    sums = to_float(weight), to_float(total), to_float(low_weight), to_float(low_total)
    cost = formulas.absolute_cost(sums[0], sums[1], sums[2], sums[3], rounded, task.sum_scale)
    if 2 * low_weight == weight:
        above = task.start + get(links, get(links, last).next).item
        median = formulas.centre(median, output_of(data, items, above, output))
    return cost, median


def _sort_rows(
    criterion: Any, data: Data, work: Work, items: np.ndarray, task: Any, own: float
) -> float:
    n_rows = task.stop - task.start
    cost = 0.0
    for output in range(data.n_outputs):
        for item in range(n_rows):
            put(
                work.row_lines, 2 * item, bits_of(output_of(data, items, task.start + item, output))
            )
            put(work.row_lines, 2 * item + 1, item)
        pairs = after(work.row_lines, _merge_sort(work.row_lines, n_rows))
        links = after(work.links, output * (n_rows + 2))
        for at in range(n_rows + 2):
            link = get(links, at)
            link.weight = link.sum = 0
            if 0 < at <= n_rows:
                target = float_of(get(pairs, 2 * at - 2))
                link.item = get(pairs, 2 * at - 1)
                link.weight = fixed_weight_of(data, items, task, task.start + link.item)
                link.sum = fixed_sum_of(data, task, target, output, link.weight)
        side = _settle(links, _link_all(links, n_rows))
        cost += _cost_and_median(data, items, task, output, links, side)[0]
    return cost


def _keep_own(
    criterion: Any, data: Data, work: Work, items: np.ndarray, task: Any, own: float
) -> float:
    return own


# Link a node's rows for each output, and return its own cost. Other criteria return `own`.
sort_rows = by_criterion(_keep_own, _keep_own, medians=_sort_rows)

_place_of = by_field(
    "kinds",
    lambda data, work, slot: place_of(work, slot),
    lambda data, work, slot: slot,
)


@inlined
def _list_slots(data: Data, work: Work, items: np.ndarray, task: Any, run: Any, side: int) -> None:
    """Write each item's place in the scan to `work.row_lines`. NaN on the left joins the first."""
    for item in range(task.stop - task.start):
        if run.is_ranked:
            slot = int64(get(work.ranks, run.place + item))
        else:
            row = row_of(items, task.start + item)
            slot = int64(get(data.codes, row * len(data.missing) + run.feature))
        if kind_of(data, run.feature) == LEVELS:
            slot = _place_of(data, work, slot)
        put(work.row_lines, item, 0 if side and slot == run.missing_slot else slot)


@inlined
def _add_costs(
    data: Data, work: Work, items: np.ndarray, task: Any, scanned: Any, side: int, output: int
) -> None:
    """Add one output's costs, and write its medians, for both sides of each allowed split."""
    n_rows = task.stop - task.start
    n_slots = scanned.n_slots
    links = after(work.links, output * (n_rows + 2))
    heads = after(work.row_lines, n_rows)
    for slot in range(n_slots + 1):
        put(heads, slot, 0)
    for at in range(1, n_rows + 1):
        slot = get(work.row_lines, get(links, at).item)
        get(links, at).in_slot = get(heads, slot)
        put(heads, slot, at)
    scores = after(work.scans, side * data.plane + scanned.place)
    for is_right in range(2):
        costs = after(work.scans, (SIDE_COSTS + is_right) * data.plane + scanned.place)
        medians = after(work.scans, (SIDE_MEDIANS + is_right) * data.plane + scanned.place)
        rows = _link_all(links, n_rows)
        for turn in range(n_slots):
            slot = turn if is_right else n_slots - 1 - turn
            rows = _unlink_slot(links, get(heads, slot + 1 - is_right), rows)
            if get(scores, slot) > -np.inf:
                rows = _settle(links, rows)
                cost, median = _cost_and_median(data, items, task, output, links, rows)
                put(costs, slot, get(costs, slot) + cost if output else cost)
                put(medians, slot, median)


def _rescore_run(
    criterion: Any, data: Data, work: Work, items: np.ndarray, task: Any, run: Any, scanned: Any
) -> None:
    if scanned.score == -np.inf:
        return
    scanned.score, costs = -np.inf, after(work.scans, SIDE_COSTS * data.plane)
    for side in range(1 + (scanned.missing_slot != NO_MISSING)):
        _list_slots(data, work, items, task, run, side)
        for output in range(data.n_outputs):
            _add_costs(data, work, items, task, scanned, side, output)
        if kind_of(data, run.feature) not in (0, LEVELS):
            restrict_medians(data, work, task, scanned, side)
        scores = after(work.scans, side * data.plane)
        for slot in range(scanned.place, scanned.place + scanned.n_slots):
            if get(scores, slot) > -np.inf:
                put(scores, slot, -(get(costs, slot) + get(costs, data.plane + slot)))
                scanned.score = max(scanned.score, get(scores, slot))


def _keep_scores(
    criterion: Any, data: Data, work: Work, items: np.ndarray, task: Any, run: Any, scanned: Any
) -> None:
    pass


# Replace the allowed scores of `scanned`, which is `run` or its levels in order.
rescore_run = by_criterion(_keep_scores, _keep_scores, medians=_rescore_run)
