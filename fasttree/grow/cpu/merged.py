"""Grow a forest of classes on a table whose repeated rows have been merged."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.cpu.medians import node_ranges
from fasttree.grow.cpu.roots import empty_entries, new_roots
from fasttree.grow.cpu.worker import Worker
from fasttree.grow.request import GrowRequest, WeightFormat
from fasttree.model.packing import join_trees
from fasttree.threads import raise_if_cancelled
from fasttree_kernels.cpu.grow.merged import (
    NO_MERGED_ROW,
    RowIndex,
    count_rows,
    fill_merged_entries,
    index_rows,
    partition_small_nodes,
)
from fasttree_kernels.records import Bins, Targets, Trees

_MIN_DEPTHS = 64  # Of all trees together. They make a vain search for repeats cheap by comparison.
_MAX_MERGED_SHARE = 0.5
_MAX_MERGED_ROWS = 1 << 20
_ROW_BYTES = 8  # A row's merged row, and its draws.
_CELLS_PER_CALL = 1 << 24


class MergedRows(NamedTuple):
    """A table without its repeats.

    Attributes
    ----------
    original : GrowRequest
    request : GrowRequest
        For the merged rows. It has no weights, since each tree adds up its own.
    merged_rows : ndarray of shape (n_rows,), dtype int32
        By row of the original.
    """

    original: GrowRequest
    request: GrowRequest
    merged_rows: np.ndarray


def _counts_no_rows(request: GrowRequest) -> bool:
    """Whether the splits depend on nothing but the integer weight of each class in each bin."""
    params = request.params
    return (
        isinstance(request.bins, Bins)
        and request.lossy_values is None
        and request.targets.n_classes > 0
        and request.n_outputs == 1
        and params.min_samples_split <= 2
        and params.min_samples_leaf == 1
        and not request.feature_constraints().categorical.any()
        and not request.has_float_weights()
    )


def _is_worth_trying(request: GrowRequest) -> bool:
    codes = request.bins.codes
    n_bytes = _MAX_MERGED_SHARE * codes.nbytes + _ROW_BYTES * len(codes) * request.n_threads
    is_large = len(codes) >= request.cpu_tuning.min_merged_rows
    return is_large and request.n_depths >= _MIN_DEPTHS and n_bytes <= request.spare_bytes


def merge_rows(request: GrowRequest) -> MergedRows | None:
    """None if merging would change the trees, or if too few rows are repeated."""
    if not (_counts_no_rows(request) and _is_worth_trying(request)):
        return None
    codes, edges = request.dense_bins
    labels, n_classes, _ = request.targets
    n_rows, n_features = codes.shape
    max_rows_per_call = request.cpu_tuning.max_cells_per_call // request.params.max_features
    max_merged = min(int(_MAX_MERGED_SHARE * n_rows), _MAX_MERGED_ROWS, max_rows_per_call)
    index = RowIndex(
        factors=np.random.PCG64(0).random_raw(int(n_features)).astype(np.uint32),
        slots=np.full(2 << max_merged.bit_length(), NO_MERGED_ROW, np.int32),
        first_rows=np.empty(max_merged, np.int32),
        merged_rows=np.empty(n_rows, np.int32),
    )
    n_merged = 0
    step = 1 + _CELLS_PER_CALL // n_features
    for start in range(0, n_rows, step):
        raise_if_cancelled()
        n_merged = index_rows(codes, labels, start, min(start + step, n_rows), n_merged, index)
        if n_merged == NO_MERGED_ROW:
            return None
    first_rows = index.first_rows[:n_merged]
    merged_request = replace(
        request,
        bins=Bins(codes.take(first_rows, axis=0), edges),
        targets=Targets(labels[first_rows], n_classes, None),
        bootstrap=None,
        sampler=None,
        weight_format=WeightFormat(is_float=False, count_bits=0),
    )
    return MergedRows(request, merged_request, index.merged_rows)


class MergedWorker(Worker):
    """A worker whose context is that of `merged.request`."""

    def __init__(self, merged: MergedRows, context: CpuContext) -> None:
        super().__init__(context)
        self._merged = merged
        n_merged = context.n_rows
        self._totals = np.zeros(n_merged, np.int64)
        self._row_counts = np.empty(n_merged, np.int32)
        self._rows_before = np.empty(n_merged + 1, np.int32)
        self._entries = empty_entries(n_merged)
        self._spare_entries = empty_entries(n_merged)

    def grow_trees(self, seeds: np.ndarray) -> Trees:
        return join_trees([self._grow_tree(seed) for seed in seeds])

    def _row_weights(self, seed: int) -> np.ndarray:
        """(n_rows,) uint32: the weights of the original rows in one tree."""
        original = self._merged.original
        if method := original.bootstrap or original.sampler:
            return method.row_draws(seed)
        weights = original.targets.weights
        n_rows = len(self._merged.merged_rows)
        return np.ones(n_rows, np.uint32) if weights is None else weights.astype(np.uint32)

    def _grow_tree(self, seed: int) -> Trees:
        raise_if_cancelled()
        context = self.context
        context.note_path("merged_trees")
        entries = self._entries
        spare_entries = self._spare_entries
        row_counts = self._row_counts
        weights = self._row_weights(seed)
        n_entries = fill_merged_entries(
            self._merged.merged_rows,
            weights,
            context.first_targets,
            self._totals,
            entries,
            row_counts,
        )
        roots = new_roots(np.array([seed]), int(entries["weight"][:n_entries].sum()))
        roots["stop"] = n_entries
        tree = self.grow_subtrees(roots, entries, spare_entries)
        ranges = node_ranges(tree, roots)
        bins = context.data.bins
        if self._presorted and (max_entries := self._presorted.max_rows):
            partition_small_nodes(bins, tree.nodes, ranges, max_entries, entries, spare_entries)
        count_rows(bins, entries, row_counts, ranges, self._rows_before, tree.nodes)
        return tree
