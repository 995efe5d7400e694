"""Select the rows of nodes whose values of a lossy feature lie in a range."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fasttree.distributed.grow.shards import Shard, join_arrays
from fasttree.distributed.grow.steps import BLOCK_ROWS, NodeSet, ShardEntries
from fasttree_kernels import formulas
from fasttree_kernels.records import Edges


class Extremes(NamedTuple):
    """The lowest and the highest value in some slots of each window.

    Attributes
    ----------
    lowest, highest : ndarray of shape (n_windows, n_slots), dtype float64
        They are inf and -inf for an empty slot.
    """

    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def empty(cls, n_windows: int, n_slots: int) -> "Extremes":
        return cls(np.full((n_windows, n_slots), np.inf), np.full((n_windows, n_slots), -np.inf))

    def add(self, rows: "WindowRows", slots: np.ndarray) -> None:
        """Take in some rows, each of which lies in one of its window's `slots`."""
        cells = rows.windows * np.intp(self.lowest.shape[1]) + slots
        np.minimum.at(self.lowest.ravel(), cells, rows.values)
        np.maximum.at(self.highest.ravel(), cells, rows.values)


def merge_extremes(parts: Sequence[Extremes]) -> Extremes:
    """Those of several shards together."""
    lowest, highest = zip(*parts, strict=True)
    return Extremes(np.min(lowest, axis=0), np.max(highest, axis=0))


class Windows(NamedTuple):
    """For each of some nodes, two ranges of one feature's values: a left and a right side.

    Attributes
    ----------
    nodes : NodeSet
        A node may occur several times.
    features : ndarray of shape (n_windows,)
    sides : Extremes
        Bounds on the values of the two sides. The node has no row between them. The rules for
        zooming take the extremes of each bin here instead.
    """

    nodes: NodeSet
    features: np.ndarray
    sides: Extremes

    def take(self, chosen: np.ndarray) -> "Windows":
        sides = Extremes._make(bounds[chosen] for bounds in self.sides)
        return Windows(self.nodes.take(chosen), self.features[chosen], sides)

    def side_of(self, rows: "WindowRows") -> np.ndarray:
        """(n_rows,) 0 for a row on the left side of its window, and 1 on the right."""
        return (rows.values > self.sides.highest[:, 0][rows.windows]).view(np.uint8)


class WindowRows(NamedTuple):
    """Rows that lie in some windows, window by window. A row of two windows occurs twice.

    Attributes
    ----------
    windows : ndarray of shape (n_rows,), dtype int32
        Each row's window.
    codes, values : ndarray of shape (n_rows,)
        Its bin and its float64 value, in its window's feature.
    entry_weights : ndarray of shape (n_rows,), dtype int32
    targets, weights : ndarray
        As in `Targets`.
    """

    windows: np.ndarray
    codes: np.ndarray
    values: np.ndarray
    entry_weights: np.ndarray
    targets: np.ndarray
    weights: Any

    def take(self, chosen: np.ndarray) -> "WindowRows":
        return WindowRows._make(None if array is None else array[chosen] for array in self)


def join_rows(parts: Sequence[WindowRows]) -> WindowRows:
    return WindowRows._make(map(join_arrays, zip(*parts, strict=True)))


def uppers_of(edges: Edges, feature: int) -> np.ndarray:
    """The upper edges of a feature's bins. Their `searchsorted` gives a value's bin."""
    return edges.uppers[edges.starts[feature] : edges.starts[feature + 1]]


def _select_pieces(windows: Windows, shard: Shard, rows: ShardEntries) -> Iterator[WindowRows]:
    """The rows of each window that are among a block of its node's entries."""
    targets, _, weights = shard.request.targets
    edges = shard.request.bins.edges
    for window, feature in enumerate(windows.features.tolist()):
        lowest = windows.sides.lowest[window, 0]
        highest = windows.sides.highest[window, 1]
        low_bin, high_bin = uppers_of(edges, feature).searchsorted([lowest, highest]).tolist()
        node_entries = rows.of_node(windows.nodes.numbers[window])
        for start in range(0, len(node_entries), BLOCK_ROWS):
            entries = node_entries[start : start + BLOCK_ROWS]
            shard_rows = entries["row"].astype(np.intp)
            codes = shard.codes_of(feature, shard_rows)
            # The codes narrow the search, since they are far quicker to read than the values.
            places = np.flatnonzero((codes >= low_bin) & (codes <= high_bin))
            values = shard.values_of(feature, shard_rows[places])
            is_inside = (values >= lowest) & (values <= highest)
            places = places[is_inside]
            shard_rows = shard_rows[places]
            yield WindowRows(
                windows=np.full(len(places), window, np.int32),
                codes=codes[places],
                values=values[is_inside],
                entry_weights=entries["weight"][places],
                targets=targets[shard_rows],
                weights=None if weights is None else weights[shard_rows],
            )


def select_rows(windows: Windows, shard: Shard, rows: ShardEntries) -> Iterator[WindowRows]:
    """A shard's rows in some windows, in blocks that are not empty."""
    pieces = []
    n_rows = 0
    for piece in _select_pieces(windows, shard, rows):
        pieces.append(piece)
        n_rows += len(piece.values)
        if n_rows >= BLOCK_ROWS:
            yield join_rows(pieces)
            pieces = []
            n_rows = 0
    if n_rows:
        yield join_rows(pieces)


def measure_bins(windows: Windows, n_codes: int, shard: Shard, rows: ShardEntries) -> Extremes:
    """The extremes of a shard's rows in each bin of each window."""
    bins = Extremes.empty(len(windows.features), n_codes)
    for block in select_rows(windows, shard, rows):
        bins.add(block, block.codes)
    return bins


class FetchedRows(NamedTuple):
    """A shard's extremes on each side, its number of rows in each window, and some of the rows."""

    sides: Extremes
    counts: np.ndarray
    blocks: list[WindowRows]


def fetch_rows(windows: Windows, max_rows: int, shard: Shard, rows: ShardEntries) -> FetchedRows:
    """Beyond `max_rows` in all, only windows of a few rows are sent. Those must be ranked."""
    n_windows = len(windows.features)
    sides = Extremes.empty(n_windows, 2)
    counts = np.zeros(n_windows, np.int64)
    blocks = []
    for block in select_rows(windows, shard, rows):
        sides.add(block, windows.side_of(block))
        counts += np.bincount(block.windows, minlength=n_windows)
        is_sent = (counts.cumsum() <= max_rows) | (counts <= formulas.FEW_ROWS)
        blocks.append(block.take(is_sent[block.windows]))
    return FetchedRows(sides, counts, blocks)
