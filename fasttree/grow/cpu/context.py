"""What one fit's threads share: its input as the kernels take it, and the sizes of histograms."""

import functools
from collections import Counter
from typing import Any

import numpy as np

from fasttree.arrays import as_kernel_array
from fasttree.binning.values import PureBins
from fasttree.data.value_blocks import BlockVectors
from fasttree.grow.cpu.columns import copy_by_column, is_worth_copying
from fasttree.grow.cpu.cut_bits import make_cut_bits
from fasttree.grow.cpu.lanes import (
    draws_cuts_in_lanes,
    reads_whole_rows,
    suits_lanes,
    with_cut_tables,
)
from fasttree.grow.cpu.pure_bins import find_pure_bins
from fasttree.grow.cpu.sizes import count_slots, max_tiny_rows, size_histograms
from fasttree.grow.cpu.sparse_bins import share_bins
from fasttree.grow.cpu.tally import plan_tally
from fasttree.grow.request import GrowRequest
from fasttree_kernels.cpu.compiler.memory import ADDRESS, locate
from fasttree_kernels.cpu.compiler.structs import new_record
from fasttree_kernels.cpu.criteria import specialise_criterion
from fasttree_kernels.cpu.extra.state import CutTables
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.interfaces import Layout, Problem
from fasttree_kernels.cpu.node.records import PATH_COUNTS, PathCounts
from fasttree_kernels.cpu.node.rows import EntryTargets, KernelTargets, TableTargets
from fasttree_kernels.cpu.node.state import FitData, KernelTuning
from fasttree_kernels.records import Bins, Features, LossyValues, SparseBins

_ALL_THREADS_BYTES = 1 << 32  # Fewer threads work if their histograms would pass this.


def _kernel_features(features: Features | None) -> Features | None:
    """None unless some feature is categorical or monotonic. No feature is both."""
    if features is None or not (features.categorical.any() or features.directions.any()):
        return None
    directions = np.where(features.categorical, 0, features.directions)
    return Features(features.categorical.astype(bool), directions.astype(np.int8))


def _locate_values(lossy_values: LossyValues | None, n_features: int) -> np.ndarray:
    """`DenseBins.value_locations`. The request keeps the values alive."""
    if isinstance(lossy_values, BlockVectors):
        return locate(lossy_values.values)
    locations = np.zeros((n_features, 3), np.int64)
    columns = {f: column for f, column in enumerate(lossy_values or ()) if column is not None}
    if columns:
        locations[list(columns)] = locate(list(columns.values()))
    return locations


class CpuContext:
    """One fit on the CPU.

    Parameters
    ----------
    request : GrowRequest
    is_shard : bool
        Whether these rows are a part of a table on a cluster. Then a histogram has room for every
        feature, however few the rows, and the bins are not copied.

    Attributes
    ----------
    data : FitData
    layout : Layout
    specialisation : Specialisation
        The criterion's choices, which make each thread's criterion.
    slots : FeatureSlots
    sizes : HistogramSizes
    tally_plan : TallyPlan
    first_targets : ndarray of shape (n_rows,)
        The first output, which row entries carry.
    cut_tables : CutTables or None
        None unless the trees are extra trees that are searched in lanes.
    cut_bits : CutBits or None
        None unless the trees search a bit for each cut.
    n_threads : int
    """

    def __init__(self, request: GrowRequest, is_shard: bool = False) -> None:
        self.request = request
        self.params = request.params
        self.tuning = request.cpu_tuning
        self.n_rows, self.n_features = request.bins.shape
        self.is_sparse = isinstance(request.bins, SparseBins)
        self.has_float_weights = request.has_float_weights()
        values = request.targets.values
        self.first_targets = values if values.ndim == 1 else values[:, 0].copy()

        features = _kernel_features(request.features)
        self.slots = count_slots(request.bins.edges, features, is_shard)
        problem = self._describe_problem()
        self.specialisation = choice = specialise_criterion(request.criterion.name, problem)
        self.sizes = size_histograms(request, problem, choice, self.slots, is_shard)
        self.layout: Layout = choice.layout_type.create(problem, self.sizes.plane_size)
        self.tally_plan = plan_tally(request, self.sizes, self.layout.n_planes)
        max_threads = _ALL_THREADS_BYTES // (8 * self.sizes.n_words)
        self.n_threads = max(1, min(request.n_threads, max_threads))
        may_use_lanes = not is_shard and suits_lanes(request, features, choice)
        self._uses_lanes = may_use_lanes and draws_cuts_in_lanes(request)
        self.cut_bits = make_cut_bits(request, choice.layout_type) if may_use_lanes else None
        bins = self._kernel_bins(is_shard)
        self.cut_tables: CutTables | None = None
        if self._uses_lanes:
            bins, self.cut_tables = with_cut_tables(bins, self.n_threads)
        self.data = FitData(
            bins=bins,
            targets=self._kernel_targets(),
            quantiser=choice.quantiser_type(count_bits=problem.count_bits),
            features=features,
            params=request.params,
            tuning=KernelTuning(
                batch_slots=self.sizes.batch_slots,
                min_kept_rows=self.sizes.min_kept_rows,
                max_tiny_rows=max_tiny_rows(request, features, choice),
            ),
        )
        self._kernel_paths: list[np.ndarray] = []
        self._driver_paths: list[str] = []

    def _describe_problem(self) -> Problem:
        request = self.request
        n_classes = request.targets.n_classes
        n_outputs = request.n_outputs
        has_several_class_outputs = n_classes > 0 and n_outputs > 1
        return Problem(
            n_rows=self.n_rows,
            n_outputs=n_outputs,
            n_classes=n_classes,
            n_first_classes=int(self.first_targets.max()) + 1
            if has_several_class_outputs
            else None,
            max_slots=self.slots.max_slots,
            count_bits=request.count_bits(),
            has_float_weights=self.has_float_weights,
            has_random_thresholds=request.params.random_thresholds,
            is_sparse=self.is_sparse,
        )

    def _kernel_bins(self, is_shard: bool) -> Any:
        if isinstance(self.request.bins, SparseBins):
            return share_bins(self.request.bins, self.sizes)
        bins = self._dense_bins(self.request.bins, is_shard)
        # Extra trees draw other thresholds when they zoom, even into pure bins.
        if len(bins.is_mixed) and not (is_shard or self.params.random_thresholds):
            self._find_pure_bins(bins)
        return bins

    def _dense_bins(self, bins: Bins, is_shard: bool) -> DenseBins:
        codes, edges = bins
        by_column = np.empty(0, codes.dtype)
        reads_by_row = is_shard or (self._uses_lanes and reads_whole_rows(codes))
        if not (reads_by_row or self.cut_bits) and is_worth_copying(self.request):
            by_column = copy_by_column(codes, self.request.n_threads)
        value_locations = _locate_values(self.request.lossy_values, self.n_features)
        has_values = value_locations[:, ADDRESS] != 0
        is_zoomable = has_values if self.params.random_thresholds else has_values & ~edges.lossless
        n_entries = len(edges.uppers) if is_zoomable.any() else 0
        return DenseBins(
            by_row=codes.reshape(-1),
            by_column=by_column,
            edges=edges,
            value_locations=value_locations,
            is_zoomable=is_zoomable,
            is_mixed=np.ones(n_entries, bool),
            pure_values=np.full(n_entries, np.nan),
            first_slots=self.slots.firsts,
            wide_features=self.slots.wide_features,
            n_slots=self.slots.n_slots,
            n_rows=self.n_rows,
            n_features=self.n_features,
        )

    def _find_pure_bins(self, bins: DenseBins) -> None:
        known = self.request.pure_bins or PureBins()
        if known.arrays is None:
            find_pure_bins(bins, self.n_threads)
            known.arrays = bins.is_mixed, bins.pure_values
        else:
            bins.is_mixed[:], bins.pure_values[:] = known.arrays

    def _kernel_targets(self) -> KernelTargets:
        values, n_classes, weights = self.request.targets
        n_outputs = self.request.n_outputs
        has_weights = weights is not None and self.has_float_weights
        float_weights = as_kernel_array(weights) if has_weights else np.empty(0)
        # Planes of sums take the table even for one output, so that one kernel serves any number.
        if n_outputs == 1 and not self.layout.has_sum_planes:
            return EntryTargets(float_weights=float_weights, n_classes=n_classes)
        return TableTargets(
            float_weights=float_weights,
            n_classes=n_classes,
            n_outputs=n_outputs,
            values=values.astype(np.float64, copy=False).reshape(-1),
        )

    @functools.cached_property
    def integer_weights(self) -> np.ndarray:
        """(n_rows,) uint32: the weights of row entries without a bootstrap; empty if all are 1."""
        weights = self.request.targets.weights
        if weights is None:
            return np.empty(0, np.uint32)
        return (weights > 0 if self.has_float_weights else weights).astype(np.uint32)

    @functools.cached_property
    def total_integer_weight(self) -> int:
        """The weight of all row entries of a tree."""
        if self.request.bootstrap:
            return self.request.bootstrap.n_draws
        if self.request.targets.weights is None:
            return self.n_rows
        return int(self.integer_weights.sum(dtype=np.int64))

    def is_worth_sharing(self) -> bool:
        """Whether one tree is enough work for several threads."""
        return self.n_rows * self.params.max_features >= self.tuning.min_shared_cells

    def max_rows_per_call(self) -> int:
        """The largest node that one call of a kernel may search."""
        cells_per_row = self.params.max_features * self.data.targets.n_outputs
        return self.tuning.max_cells_per_call // cells_per_row + 1

    # ---- Which fast paths have run

    def new_path_counts(self) -> PathCounts:
        """The counts of one more thread."""
        counts = new_record(PATH_COUNTS)
        self._kernel_paths.append(counts)
        return counts

    def note_path(self, name: str) -> None:
        """Count a run of one of the drivers' paths, from any thread."""
        self._driver_paths.append(name)

    def count_paths(self) -> Counter[str]:
        """How often each path has run so far: the fields of `PathCounts`, and the noted names."""
        totals = Counter(self._driver_paths)
        for counts in self._kernel_paths:
            totals.update({name: int(counts[name]) for name in PATH_COUNTS.names or ()})
        return totals
