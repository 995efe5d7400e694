"""Check everything about a model from outside that the kernels take on trust.

This is NumPy, so that loading compiles nothing. It works on a few trees at a time, in cache.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from fasttree.data.schema import Schema
from fasttree.model.output_spec import OutputSpec
from fasttree.storage.container import require
from fasttree.threads import run_jobs
from fasttree_kernels.formulas import list_words
from fasttree_kernels.records import (
    CATEGORICAL,
    FEATURE_MASK,
    LISTED,
    MAX_ROWS,
    MISSING_RIGHT,
    NODE,
    Trees,
)
from fasttree_kernels.reference.level_sets import count_listed, read_lists

_NODES_AT_ONCE = 1 << 16
_ROUNDING = 1e-9
_FLOATS = np.finfo(np.float64)
_TYPES: dict[str, list[Any]] = {
    "nodes": [NODE],
    "leaf_weights": ["f8", "u1", "u2", "u4", "u8"],
    "mixed_classes": ["i4"],
    **{name: ["i8"] for name in ("node_starts", "mixed_starts", "set_starts", "level_sets")},
}


def check_trees(trees: Trees, schema: Schema, output_spec: OutputSpec, n_threads: int) -> None:
    """Raise ValueError unless `trees` is as `Trees` describes, for these columns and outputs."""
    _check_sizes(trees, output_spec)
    unordered = schema.unordered()
    # The categorical features, rising, and their bins. The last entry is above every feature, so
    # that a search always finds one.
    level_bins = np.array(
        [*sorted((f, levels.n_bins) for f, levels in unordered.items()), (FEATURE_MASK + 1, 0)]
    ).T
    starts = trees.node_starts
    cuts = starts.searchsorted([*range(0, starts[-1], _NODES_AT_ONCE), starts[-1]]).tolist()

    def check(ends: tuple[int, int]) -> None:
        group = _TreeGroup(trees, *ends)
        group.check_links()
        group.check_splits(schema.n_features, *level_bins)
        group.check_leaves(output_spec)

    run_jobs(check, list(pairwise(dict.fromkeys(cuts))), n_threads)


def _is_within(values: np.ndarray, minimum: Any, maximum: Any) -> bool:
    """False for NaN."""
    return not len(values) or bool(minimum <= values.min() and values.max() <= maximum)


def _check_sizes(trees: Trees, output_spec: OutputSpec) -> None:
    for name, array in trees._asdict().items():
        is_known = any(array.dtype == kind for kind in _TYPES.get(name, ["f8"]))
        require(is_known and array.ndim == 1, f"{name} has the wrong type or shape")
    n_nodes = len(trees.nodes)
    n_trees = len(trees.node_starts) - 1
    require(n_trees > 0, "it has no tree")
    for name, length in (
        ("node_starts", n_nodes),
        ("mixed_starts", len(trees.mixed_shares)),
        ("set_starts", len(trees.level_sets)),
    ):
        starts = getattr(trees, name)
        spans_array = len(starts) == n_trees + 1 and starts[0] == 0 and starts[-1] == length
        require(
            spans_array and (starts[:-1] <= starts[1:]).all(), f"{name} does not part its array"
        )
    sizes = np.diff(trees.node_starts)
    require((sizes & 1).all() and sizes.max() <= MAX_ROWS, "a tree has an impossible size")
    n_leaves = (n_nodes + n_trees) // 2
    n_values = (
        n_nodes * output_spec.n_outputs if output_spec.is_scalar or not output_spec.n_classes else 0
    )
    for name, lengths in (
        ("leaf_weights", [n_leaves]),
        ("leaf_impurities", [0 if output_spec.n_classes else n_leaves]),
        ("mixed_classes", [len(trees.mixed_shares)]),
        ("node_values", [n_values] if len(trees.node_impurities) else [0, n_values]),
        ("node_impurities", [0, n_nodes]),
    ):
        require(len(getattr(trees, name)) in lengths, f"{name} has the wrong length")
    are_positive = _is_within(trees.leaf_weights, _FLOATS.smallest_subnormal, _FLOATS.max)
    require(are_positive, "a leaf has an impossible weight")
    require(
        _is_within(trees.mixed_classes, 0, output_spec.width - 1), "a leaf has an unknown class"
    )
    require(_are_predictions(trees.mixed_shares, output_spec), "a leaf has an impossible value")


def _are_predictions(values: np.ndarray, output_spec: OutputSpec) -> bool:
    if not output_spec.n_classes:
        return _is_within(values, _FLOATS.min, _FLOATS.max)
    return _is_within(values, -_ROUNDING, (output_spec.n_classes > 1) + _ROUNDING)


def _as_numbers(values: np.ndarray, maximum: int, problem: str) -> np.ndarray:
    require(_is_within(values, 0, maximum), problem)
    numbers = values.astype(np.int64)
    require((numbers == values).all(), problem)
    return numbers


class _TreeGroup:
    """The trees `first` to `last`. Positions count from the first one's root."""

    def __init__(self, trees: Trees, first: int, last: int) -> None:
        self.trees = trees
        self.ends = slice(first, last + 1)
        starts = trees.node_starts[self.ends]
        self.roots = starts - starts[0]
        nodes = trees.nodes[starts[0] : starts[-1]]
        is_split = nodes["link"] > 0
        self.split_positions = np.flatnonzero(is_split)
        self.leaf_positions = np.flatnonzero(~is_split)
        cells = nodes.view(np.complex128)  # Far quicker to gather than records.
        self.splits = cells.take(self.split_positions).view(NODE)
        self.leaves = cells.take(self.leaf_positions).view(NODE)

    def check_links(self) -> None:
        """Each node but the roots has one parent, which comes before it.

        A tree with half its nodes splitting has no child to spare, so no link leaves its tree.
        """
        roots = self.roots
        lefts = self.split_positions + self.splits["link"]
        n_splits = np.diff(self.split_positions.searchsorted(roots))
        problem = "the links between its nodes do not form trees"
        require((2 * n_splits + 1 == np.diff(roots)).all(), problem)
        require(lefts.max(initial=-1) + 1 < roots[-1], problem)
        is_reached = np.zeros(roots[-1], bool)
        is_reached[lefts] = True
        is_reached[1:] |= is_reached[:-1].copy()
        is_reached[roots[:-1]] = True
        require(is_reached.all(), problem)

    def check_splits(self, n_features: int, unordered: np.ndarray, n_bins: np.ndarray) -> None:
        """A split is categorical exactly if its feature is, since a row's value indexes the set."""
        flagged = self.splits["feature"] & ~MISSING_RIGHT
        values = self.splits["value"]
        require(not np.isnan(values).any(), "a threshold is NaN")
        if len(unordered) == 1:
            require(_is_within(flagged, 0, n_features - 1), "a split has an unknown feature")
            return
        features = flagged & ~(CATEGORICAL | LISTED)
        is_categorical = flagged >= CATEGORICAL
        is_list = flagged & LISTED != 0
        require(_is_within(features, 0, n_features - 1), "a split has an unknown feature")
        places = unordered.searchsorted(features)
        is_misread = ((unordered[places] == features) != is_categorical) | is_list & ~is_categorical
        require(not is_misread.any(), "a split misreads its column")
        positions = self.split_positions[is_categorical]
        set_bins = n_bins[places[is_categorical]]
        self._check_sets(positions, values[is_categorical], is_list[is_categorical], set_bins)

    def _check_sets(
        self, positions: np.ndarray, offsets: np.ndarray, is_list: np.ndarray, n_bins: np.ndarray
    ) -> None:
        """A bit set has a bit for each bin, and a list holds bins in rising order."""
        level_sets = self.trees.level_sets
        starts = self.trees.set_starts
        what = "a set of levels"
        lengths = np.where(is_list, 1, -(-n_bins // 64))  # A list's first word tells its length.
        list_firsts = self._find_spans(positions, offsets, lengths, starts, what)[is_list]
        if not len(list_firsts):
            return
        lengths[is_list] = list_words(count_listed(level_sets, list_firsts))
        self._find_spans(positions, offsets, lengths, starts, what)
        counts, _, levels = read_lists(level_sets, list_firsts)
        require((levels < n_bins[is_list].repeat(counts)).all(), "a split has an unknown level")
        keys = (np.arange(len(counts)).repeat(counts) << 16) | levels
        require((keys[:-1] < keys[1:]).all(), "a split's levels are out of order")

    def check_leaves(self, output_spec: OutputSpec) -> None:
        values, counts, links = (self.leaves[name] for name in ("value", "feature", "link"))
        totals = np.add.reduceat(
            counts, self.leaf_positions.searchsorted(self.roots[:-1]), dtype=int
        )
        require(counts.min() > 0 and totals.max() <= MAX_ROWS, "a leaf has an impossible count")
        if len(self.trees.node_values):
            positions = self.leaf_positions + self.trees.node_starts[self.ends.start]
            unclipped = self.trees.node_values.reshape(len(self.trees.nodes), -1)[positions]
            require(_are_predictions(unclipped, output_spec), "a leaf has an impossible value")
        if output_spec.is_scalar:
            is_valid = not links.any() and _are_predictions(values, output_spec)
            require(is_valid, "a leaf has an impossible value")
            return
        is_mixed = links < 0
        lengths = -links[is_mixed].astype(np.int64)
        minimum = output_spec.n_outputs  # Each output has a value, or at least one class.
        is_valid = _is_within(lengths, minimum, output_spec.width) and (
            minimum == 1 or bool(is_mixed.all())
        )
        require(is_valid, "a leaf has the wrong number of values")
        _as_numbers(values[~is_mixed], output_spec.width - 1, "a leaf has an unknown class")
        bounds = self.trees.mixed_starts[self.ends]
        positions = self.leaf_positions[is_mixed]
        starts = self.trees.mixed_starts
        firsts = self._find_spans(positions, values[is_mixed], lengths, starts, "a leaf's values")
        classes = self.trees.mixed_classes[bounds[0] : bounds[-1]]
        n_falls = np.append(0, classes[1:] <= classes[:-1]).cumsum()
        firsts -= bounds[0]
        is_rising = (n_falls[firsts] == n_falls[firsts + lengths - 1]).all()
        require(is_rising, "a leaf's classes are out of order")

    def _find_spans(
        self,
        positions: np.ndarray,
        offsets: np.ndarray,
        lengths: np.ndarray,
        starts: Any,
        what: str,
    ) -> np.ndarray:
        """Where the entries of the nodes at `positions` begin. No two nodes share any."""
        bounds = starts[self.ends]
        n_by_tree = np.diff(positions.searchsorted(self.roots))
        problem = f"the place of {what} is wrong"
        firsts = bounds[:-1].repeat(n_by_tree) + _as_numbers(offsets, bounds[-1], problem)
        lasts = firsts + lengths
        require((lasts <= bounds[1:].repeat(n_by_tree)).all(), problem)
        require((np.sort(lasts)[:-1] <= np.sort(firsts)[1:]).all(), problem)
        return firsts
