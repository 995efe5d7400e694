"""Divide the rows of windows into slots, and build and search the histograms of those slots.

The slots are those of `reference/slots.py`. There are no more than a lossy feature has bins, so the
kernels can take them as the codes of a table of one feature.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fasttree.distributed.grow.shards import Shard
from fasttree.distributed.grow.steps import NodeSet, ShardEntries, blank_entry
from fasttree.distributed.grow.windows import (
    Extremes,
    WindowRows,
    Windows,
    merge_extremes,
    select_rows,
)
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.depthwise import UpperNode
from fasttree.grow.cpu.roots import empty_entries
from fasttree.grow.cpu.worker import Worker
from fasttree.grow.request import GrowRequest
from fasttree_kernels import formulas
from fasttree_kernels.records import Bins, Edges, Features, Targets

MISSING_SLOT = 255  # That of NaN, after a lossy feature's bins.
N_SLOTS = MISSING_SLOT + 1
# In refining, these hold the node's rows on either side of the window.
BELOW_SLOT = 0
ABOVE_SLOT = 2 * formulas.REFINE_SLOTS + 1

# Gives each row's slot. The windows' `sides` must be the extremes of their rows.
SlotRule = Callable[[Windows, WindowRows], np.ndarray]


# ---- Rules


def whole_range(sides: Extremes) -> tuple[np.ndarray, np.ndarray]:
    """Each window's lowest and highest value. Some of its slots may be empty."""
    return sides.lowest.min(axis=1), sides.highest.max(axis=1)


@np.errstate(all="ignore")
def zoomed_slots(windows: Windows, rows: WindowRows) -> np.ndarray:
    """For windows of all of a node's values, which are more than a few: each bin is divided."""
    lowest, highest = windows.sides
    n_held = (lowest <= highest).cumsum(axis=1)
    cells = rows.windows, rows.codes
    n_slots = formulas.ZOOM_SLOTS // n_held[rows.windows, -1]
    slots = formulas.value_slot(rows.values, lowest[cells], highest[cells], n_slots)
    return (n_held[cells] - 1) * n_slots + slots


@np.errstate(all="ignore")
def random_thresholds(windows: Windows) -> np.ndarray:
    """What an extra tree draws in each window of all of a node's values."""
    keys = windows.nodes.tasks["key"]
    draws = zip(keys, windows.features.tolist(), *whole_range(windows.sides), strict=True)
    return np.array([formulas.random_between(*draw) for draw in draws])


def random_slots(windows: Windows, rows: WindowRows) -> np.ndarray:
    """A slot on each side of the `random_thresholds`."""
    first = rows.windows[0]
    thresholds = random_thresholds(windows.take(np.arange(first, rows.windows[-1] + 1)))
    return (rows.values > thresholds[rows.windows - first]).view(np.uint8)


@np.errstate(all="ignore")
def spread_slots(windows: Windows, rows: WindowRows) -> np.ndarray:
    """For refining in windows of more than a few rows: each side is divided evenly."""
    sides = windows.side_of(rows).astype(np.intp)
    lowest, highest = (bounds.ravel()[2 * rows.windows + sides] for bounds in windows.sides)
    slots = formulas.value_slot(rows.values, lowest, highest, formulas.REFINE_SLOTS)
    return 1 + sides * formulas.REFINE_SLOTS + slots


def refined_slots(windows: Windows, rows: WindowRows) -> np.ndarray:
    """For refining in any windows, of which these are all the rows, in rising order of value."""
    counts = np.bincount(rows.windows)
    first_rows = (counts.cumsum() - counts)[rows.windows]
    ranks = np.append(0, rows.values[1:] != rows.values[:-1]).cumsum()
    are_few = counts[rows.windows] <= formulas.FEW_ROWS
    return np.where(are_few, 1 + ranks - ranks[first_rows], spread_slots(windows, rows))


# ---- Histograms


class SlotReport(NamedTuple):
    """The slots of some windows.

    Attributes
    ----------
    histograms : ndarray of shape (n_windows, n_planes, N_SLOTS, slot_width)
    extremes : Extremes
    """

    histograms: np.ndarray
    extremes: Extremes


def merge_slot_reports(reports: Sequence[SlotReport]) -> SlotReport:
    """The report of several shards together."""
    histograms, extremes = zip(*reports, strict=True)
    return SlotReport(sum(histograms[1:], histograms[0]), merge_extremes(extremes))


def slots_in(context: CpuContext, histograms: np.ndarray, feature: int) -> np.ndarray:
    """A view (..., n_planes, N_SLOTS, slot_width) of a lossy feature in (..., n_words)."""
    shape = (*histograms.shape[:-1], context.layout.n_planes, context.sizes.plane_size, -1)
    first = int(context.slots.firsts[feature])
    return histograms.reshape(shape)[..., first : first + N_SLOTS, :]


def occupied_slots(context: CpuContext, histogram: np.ndarray) -> np.ndarray:
    """(n_slots,) whether each slot of a histogram of all features holds a row."""
    width = context.layout.slot_width
    planes = histogram.reshape(context.layout.n_planes, -1)
    weights = planes[:, : context.slots.n_slots * width : width]  # A slot's first word.
    return np.count_nonzero(weights, axis=0) > 0


def _slot_context(empty_request: GrowRequest, slots: np.ndarray, targets: Targets) -> CpuContext:
    """Rows whose only feature is their slot, under the settings of `empty_request`."""
    uppers = np.arange(MISSING_SLOT, dtype=np.float64)
    is_true = np.ones(1, bool)
    edges = Edges(np.array([0, MISSING_SLOT]), uppers, uppers, lossless=is_true, missing=is_true)
    # A constraint stands in for those of the whole table, so that the same kernels serve.
    is_constrained = any(flags.any() for flags in empty_request.feature_constraints())
    request = replace(
        empty_request,
        bins=Bins(slots.astype(empty_request.bins.codes.dtype)[:, None], edges),
        targets=targets,
        params=empty_request.params._replace(max_features=1),
        features=Features(~is_true, is_true.astype(np.int8)) if is_constrained else None,
    )
    return CpuContext(request, is_shard=True)


def _build_histograms(
    empty_request: GrowRequest, nodes: NodeSet, rows: WindowRows, slots: np.ndarray
) -> np.ndarray:
    """`SlotReport.histograms` for the windows from that of the first row to that of the last."""
    targets = Targets(rows.targets, empty_request.targets.n_classes, rows.weights)
    context = _slot_context(empty_request, slots, targets)
    entries = empty_entries(len(slots))
    entries["row"] = np.arange(len(entries))
    entries["weight"][: len(slots)] = rows.entry_weights
    entries["target"][: len(slots)] = context.first_targets
    windows = np.arange(rows.windows[0], rows.windows[-1] + 1, dtype=rows.windows.dtype)
    ranges = rows.windows.searchsorted(np.column_stack([windows, windows + 1]))
    tasks = nodes.take(windows).tasks_in(context, ranges)
    histograms = np.empty((len(tasks), context.sizes.n_words), np.int64)
    Worker(context).build_histograms(entries, tasks, histograms.ravel())
    return slots_in(context, histograms, 0)


def divide_rows(
    empty_request: GrowRequest, rule: SlotRule, windows: Windows, blocks: Iterable[WindowRows]
) -> SlotReport:
    """Add up some blocks of rows by slot."""
    n_windows = len(windows.features)
    layout = _slot_context(empty_request, np.zeros(1), empty_request.targets).layout
    report = SlotReport(
        histograms=np.zeros((n_windows, layout.n_planes, N_SLOTS, layout.slot_width), np.int64),
        extremes=Extremes.empty(n_windows, N_SLOTS),
    )
    for rows in blocks:
        slots = rule(windows, rows)
        report.extremes.add(rows, slots)
        histograms = _build_histograms(empty_request, windows.nodes, rows, slots)
        report.histograms[rows.windows[0] : rows.windows[-1] + 1] += histograms
    return report


def divide_shard(
    empty_request: GrowRequest,
    rule: SlotRule,
    windows: Windows,
    shard: Shard,
    rows: ShardEntries,
    sides: Extremes,
) -> SlotReport:
    """`divide_rows` for a shard's rows. `sides` are the extremes of all shards' rows."""
    blocks = select_rows(windows, shard, rows)
    return divide_rows(empty_request, rule, windows._replace(sides=sides), blocks)


class SlotSearch:
    """Finds the best cut between the slots of one feature of a node."""

    def __init__(self, empty_request: GrowRequest) -> None:
        self._directions = empty_request.feature_constraints().directions
        self._context = _slot_context(empty_request, np.zeros(1), empty_request.targets)
        self._worker = Worker(self._context)
        self._histogram = np.zeros(self._context.sizes.n_words, np.int64)
        self._slots = slots_in(self._context, self._histogram, 0)

    def best_cut(self, node: UpperNode, feature: int, histogram: np.ndarray) -> np.ndarray:
        """A SPLIT (1,), whose `cut` is a slot of the `histogram`. Its threshold means nothing."""
        if features := self._context.data.features:
            features.directions[0] = self._directions[feature]
        self._slots[...] = histogram
        rows = node.as_rows(blank_entry())
        record = self._worker.search(rows, self._histogram, (0, 1)).record
        record["feature"] = feature
        return record
