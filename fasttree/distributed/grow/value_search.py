"""Look inside the bins of nodes whose rows lie in shards: zoom, and refine the winning cuts.

The rule is that of `reference/slots.py`. Each round trip serves all nodes of a depth:

    zoom     If any node zooms, the shards find its bins' extremes, and add up its rows by slot.
    fetch    The shards send their rows in the two slots beside each cut, if those are not too many.
             The client refines these cuts to the end.
    divide   For any other cut, the shards add up the rows by finer slots. Then fetch again.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fasttree.distributed.grow import slots
from fasttree.distributed.grow.sharded_rows import ShardedRows, log_round_trip
from fasttree.distributed.grow.slots import MISSING_SLOT, SlotReport, SlotRule, slots_in
from fasttree.distributed.grow.steps import NodeSet
from fasttree.distributed.grow.windows import (
    Extremes,
    WindowRows,
    Windows,
    fetch_rows,
    join_rows,
    measure_bins,
    merge_extremes,
    uppers_of,
)
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.depthwise import UpperNode
from fasttree.grow.cpu.worker import FoundSplit
from fasttree_kernels import formulas
from fasttree_kernels.reference.tree import shuffled_features

_MAX_FETCHED_ROWS = 1 << 19  # The client takes as long over them as two more round trips would.


class NodeSlots(NamedTuple):
    """A node's slots in one feature.

    Attributes
    ----------
    histogram : ndarray of shape (n_planes, N_SLOTS, slot_width)
    lowest, highest : ndarray of shape (N_SLOTS,)
        Bounds on each slot's values. Unless the slots are bins, they are its extremes.
    """

    histogram: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray


Zooms = dict[UpperNode, dict[int, NodeSlots]]  # By node, and then by feature.


class _Cut(NamedTuple):
    """A node's split, whose `record` (1,) is written in place, and the slots that it cuts."""

    node: UpperNode
    record: np.ndarray
    slots: NodeSlots

    @property
    def sides(self) -> list[int]:
        """The occupied slots on its left and on its right."""
        left = int(self.record["cut"][0])
        is_occupied = self.slots.histogram[:, left + 1 :].any(axis=(0, 2))
        return [left, left + 1 + int(is_occupied.argmax())]


def zoomed_histogram(context: CpuContext, node: UpperNode, zooms: Zooms) -> np.ndarray | None:
    """A node's histogram, with slots in place of the bins of the features that it zooms into."""
    if node.histogram is None or node not in zooms:
        return node.histogram
    histogram = node.histogram.copy()  # Its children subtract from the original.
    for feature, feature_slots in zooms[node].items():
        slots_in(context, histogram, feature)[...] = feature_slots.histogram
    return histogram


def _drawn_features(context: CpuContext, key: np.uint64, varies: np.ndarray) -> Iterator[int]:
    """The features that a node may search. One that `varies` in its bins cannot be constant."""
    any_varies = False
    for position, feature in enumerate(shuffled_features(key, context.n_features)):
        if position >= context.params.max_features and any_varies:
            return
        any_varies |= varies[feature]
        yield feature


def _zooms(n_rows: int, held: np.ndarray, is_random: bool) -> bool:
    return len(held) > 0 and formulas.zooms(n_rows, len(held), held[0], held[-1], is_random)


def _in_order(rows: WindowRows) -> WindowRows:
    """By window, and then by value. Two sorts in a row are far faster than `lexsort`."""
    by_value = rows.values.argsort()
    windows = rows.windows.astype(np.min_scalar_type(rows.windows.max()))
    return rows.take(by_value[windows[by_value].argsort(kind="stable")])


def _rows_in(rows: WindowRows, is_kept: np.ndarray) -> WindowRows:
    """The rows of the windows that are kept, which are numbered anew."""
    rows = rows.take(is_kept[rows.windows])
    return rows._replace(windows=(is_kept.cumsum(dtype=np.int32) - 1)[rows.windows])


class _OpenCuts(NamedTuple):
    """Cuts that may still move, and the window of the two slots beside each."""

    cuts: list[_Cut]
    windows: Windows

    @classmethod
    def around(cls, cuts: list[_Cut], nodes: NodeSet) -> "_OpenCuts":
        features = np.array([cut.record["feature"][0] for cut in cuts])
        sides = Extremes.empty(len(cuts), 2)
        for place, cut in enumerate(cuts):
            both = cut.sides
            sides.lowest[place] = cut.slots.lowest[both]
            sides.highest[place] = cut.slots.highest[both]
        return cls(cuts, Windows(nodes, features, sides))

    def take(self, is_kept: np.ndarray) -> "_OpenCuts":
        cuts = [cut for cut, keeps in zip(self.cuts, is_kept, strict=True) if keeps]
        return _OpenCuts(cuts, self.windows.take(is_kept))

    def can_move(self) -> np.ndarray:
        """Whether each cut may have several values in a slot beside it."""
        lowest, highest = self.windows.sides
        return (lowest[:, 0] < highest[:, 0]) | (lowest[:, 1] < highest[:, 1])


class ValueSearch:
    """The steps of a `ShardDriver` that read the values of lossy features.

    Parameters
    ----------
    context : CpuContext
        The driver's.
    features : list of int
        Those that have values.
    rows : ShardedRows
    """

    def __init__(self, context: CpuContext, features: list[int], rows: ShardedRows) -> None:
        self._context = context
        self._edges = context.request.bins.edges
        self._features = features
        self._rows = rows
        self._max_shard_rows = _MAX_FETCHED_ROWS // (len(rows.shards) * context.request.n_outputs)
        self._search = slots.SlotSearch(context.request)
        # For each of those features, the places of its bins in a plane.
        self._bin_places = context.slots.firsts[features, None] + np.arange(MISSING_SLOT)

    def _bins_of(self, node: UpperNode, feature: int) -> NodeSlots:
        assert node.histogram is not None
        uppers = uppers_of(self._edges, feature)
        with np.errstate(all="ignore"):
            lowers = np.append(-np.inf, np.nextafter(uppers[:-1], np.inf))
        return NodeSlots(slots_in(self._context, node.histogram, feature), lowers, uppers)

    def _divide_on_shards(self, rule: SlotRule, windows: Windows, sides: Any) -> SlotReport:
        """`sides` are the windows' `Extremes`, or a future of them."""
        step = partial(slots.divide_shard, self._context.request, rule, windows)
        report = self._rows.merged(step, slots.merge_slot_reports, sides).result()
        n_bytes = sum(array.nbytes for array in (report.histograms, *report.extremes))
        log_round_trip("slots", windows.nodes, n_bytes)
        return report

    # ---- Zooming

    @np.errstate(over="ignore")
    def _choose_zooms(self, node: UpperNode) -> list[int]:
        """The features that a node may draw and zooms into."""
        context = self._context
        assert node.histogram is not None
        is_occupied = slots.occupied_slots(context, node.histogram)
        zooms = [
            feature
            for feature, bins in zip(self._features, is_occupied[self._bin_places], strict=True)
            if _zooms(node.n_rows, bins.nonzero()[0], context.params.random_thresholds)
        ]
        if not zooms or context.params.max_features == context.n_features:
            return zooms
        varies = np.add.reduceat(is_occupied, context.slots.firsts.astype(np.intp)) > 1
        drawn = set(_drawn_features(context, node.task["key"][0], varies))
        return [feature for feature in zooms if feature in drawn]

    def zoom(self, nodes: list[UpperNode], node_set: NodeSet) -> Zooms:
        """The slots that some nodes search in place of bins. Each has more than a few rows."""
        chosen = [
            (place, feature)
            for place, node in enumerate(nodes)
            for feature in self._choose_zooms(node)
        ]
        if not chosen:
            return {}
        places, features = np.array(chosen).T
        # A window of all values, on its left side.
        bounds = Extremes(np.full((len(chosen), 2), -np.inf), np.full((len(chosen), 2), np.inf))
        windows = Windows(node_set.take(places), features, bounds)
        bins = self._rows.merged(partial(measure_bins, windows, MISSING_SLOT), merge_extremes)
        rule: SlotRule = slots.zoomed_slots
        if self._context.params.random_thresholds:
            rule = slots.random_slots
        histograms, (lowest, highest) = self._divide_on_shards(rule, windows, bins)

        zooms: Zooms = {}
        for window, (place, feature) in enumerate(chosen):
            node = nodes[place]
            histogram = histograms[window].copy()
            histogram[:, MISSING_SLOT] = self._bins_of(node, feature).histogram[:, MISSING_SLOT]
            feature_slots = NodeSlots(histogram, lowest[window], highest[window])
            zooms.setdefault(node, {})[feature] = feature_slots
        return zooms

    # ---- Refining

    def _place(self, record: np.ndarray, below: float, above: float, threshold: float) -> None:
        """Complete a split between two values that are neighbours in its node."""
        uppers = uppers_of(self._edges, record["feature"][0])
        cut = uppers.searchsorted(below)
        record["threshold"] = threshold
        record["cut"] = cut
        record["is_within_bin"] = above <= uppers[cut]

    @np.errstate(all="ignore")
    def _place_random_cut(self, cut: _Cut) -> None:
        _, lowest, highest = cut.slots
        feature = int(cut.record["feature"][0])
        threshold = formulas.random_between(cut.node.task["key"][0], feature, lowest[0], highest[1])
        self._place(cut.record, highest[0], lowest[1], threshold)

    @np.errstate(all="ignore")
    def _settle(self, open_cuts: _OpenCuts) -> _OpenCuts:
        """Complete the splits whose cuts cannot move, and return the others."""
        can_move = open_cuts.can_move()
        lowest, highest = open_cuts.windows.sides
        for place in np.flatnonzero(~can_move):
            below = highest[place, 0]
            above = lowest[place, 1]
            threshold = formulas.threshold_between(below, above)
            self._place(open_cuts.cuts[place].record, below, above, threshold)
        return open_cuts.take(can_move)

    def _move(self, open_cuts: _OpenCuts, report: SlotReport) -> _OpenCuts:
        """Move each cut to the best place among the finer slots of its window."""
        moved = []
        for cut, histogram, *extremes in zip(
            open_cuts.cuts, report.histograms.copy(), *report.extremes, strict=True
        ):
            left, right = cut.sides
            coarse = cut.slots.histogram
            histogram[:, slots.BELOW_SLOT] = coarse[:, :left].sum(axis=1)
            histogram[:, slots.ABOVE_SLOT] = coarse[:, right + 1 : MISSING_SLOT].sum(axis=1)
            histogram[:, MISSING_SLOT] = coarse[:, MISSING_SLOT]
            # The best cut lies inside the window: those at its ends have lost to the old one.
            cut.record[...] = self._search.best_cut(cut.node, cut.record["feature"][0], histogram)
            moved.append(cut._replace(slots=NodeSlots(histogram, *extremes)))
        return _OpenCuts.around(moved, open_cuts.windows.nodes)

    def _refine_here(self, open_cuts: _OpenCuts, rows: WindowRows) -> None:
        """Refine some cuts to the end. `rows` are all those in their windows, `_in_order`."""
        request = self._context.request
        while True:
            rows = _rows_in(rows, open_cuts.can_move())
            open_cuts = self._settle(open_cuts)
            if not open_cuts.cuts:
                return
            report = slots.divide_rows(request, slots.refined_slots, open_cuts.windows, [rows])
            open_cuts = self._move(open_cuts, report)
            lowest, highest = open_cuts.windows.sides
            is_inside = rows.values >= lowest[:, 0][rows.windows]
            rows = rows.take(is_inside & (rows.values <= highest[:, 1][rows.windows]))

    def _fetch_and_refine(self, open_cuts: _OpenCuts) -> _OpenCuts:
        """Refine the cuts whose rows the shards send. Return the others, with their extremes."""
        cuts, windows = open_cuts
        futures = self._rows.map(partial(fetch_rows, windows, self._max_shard_rows))
        sides, counts, blocks = zip(*self._rows.client.gather(futures), strict=True)
        rows = join_rows([block for shard_blocks in blocks for block in shard_blocks])
        n_bytes = sum(array.nbytes for array in rows if array is not None)
        log_round_trip("rows beside cuts", windows.nodes, n_bytes // len(futures))
        open_cuts = _OpenCuts(cuts, windows._replace(sides=merge_extremes(sides)))
        is_whole = np.bincount(rows.windows, minlength=len(cuts)) == np.sum(counts, axis=0)
        if is_whole.any():
            self._refine_here(open_cuts.take(is_whole), _in_order(_rows_in(rows, is_whole)))
        return self._settle(open_cuts.take(~is_whole))

    def refine(
        self, nodes: list[UpperNode], node_set: NodeSet, zooms: Zooms, splits: list[FoundSplit]
    ) -> None:
        """Turn the splits that were found among bins and zoomed slots into final ones, in place."""
        cuts = []
        places = []
        for place, (node, (record, _)) in enumerate(zip(nodes, splits, strict=True)):
            feature = int(record["feature"][0])
            if record["score"][0] == -np.inf or feature not in self._features:
                continue
            zoomed = zooms.get(node, {}).get(feature)
            if record["threshold"][0] == np.inf:  # NaN is alone.
                record["cut"] = MISSING_SLOT - 1
            elif not self._context.params.random_thresholds:
                cuts.append(_Cut(node, record, zoomed or self._bins_of(node, feature)))
                places.append(place)
            elif zoomed:
                self._place_random_cut(_Cut(node, record, zoomed))

        open_cuts = self._settle(_OpenCuts.around(cuts, node_set.take(np.array(places, np.intp))))
        while open_cuts.cuts and (open_cuts := self._fetch_and_refine(open_cuts)).cuts:
            windows = open_cuts.windows
            report = self._divide_on_shards(slots.spread_slots, windows, windows.sides)
            open_cuts = self._settle(self._move(open_cuts, report))
