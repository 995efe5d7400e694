"""One fit's input on the device, as the bundles that the kernels take."""

from functools import partial
from types import ModuleType

import numpy as np

from fasttree.device import Device
from fasttree.grow.cuda import sizing
from fasttree.grow.cuda.inside_bins import allocate_slots
from fasttree.grow.cuda.values import place_values
from fasttree.grow.request import GrowRequest
from fasttree_kernels.gpu.criteria import load_criterion
from fasttree_kernels.gpu.node.state import (
    DeviceBins,
    DeviceParams,
    DeviceTargets,
    DeviceValues,
    Fit,
    HistogramLayout,
    Scratch,
)
from fasttree_kernels.records import MAX_ROWS


class GpuContext:
    """What all batches of one fit share.

    Attributes
    ----------
    criterion, bins, values, targets, layout, params
        The kernels' `Fit`, less the parts that depend on a batch's size.
    row_weights, running_shares : device array of shape (n_rows,) or (0,), dtype float64
        The request's `targets.weights` and `bootstrap.running`.
    tiny_rows : int
        The largest node that is searched without a histogram.
    warp_memory : WarpMemory
        The shared memory of that search.
    tilings : list of Tiling
        How the histograms of larger nodes are cut to fit shared memory: one, and a second if any
        feature is wide.
    no_slots : SlotBatch
        What the scan takes where no values are at hand.
    limits : BatchLimits
        How much fits the device's memory at a time.
    """

    def __init__(self, request: GrowRequest, device: Device) -> None:
        self.request = request
        self.device = device
        self.n_rows = len(request.bins.codes)
        self.criterion = load_criterion(request.criterion.name, request.criterion.is_classification)

        self.bins = _upload_bins(request, device)
        self.targets = _upload_targets(request, device)
        self.params = _upload_params(request, device)
        self.values, self._value_arrays = place_values(request, device)
        widths = sizing.choose_widths(request)
        self.layout = _choose_layout(request, device, self.criterion, widths)
        weights = request.targets.weights
        bootstrap = request.bootstrap
        self.row_weights = device.upload(np.empty(0) if weights is None else weights)
        self.running_shares = device.upload(bootstrap.running if bootstrap else np.empty(0))

        self.tiny_rows = sizing.choose_tiny_rows(self.layout, self.targets, self.params)
        self.warp_memory = sizing.plan_warp_memory(
            self.tiny_rows, self.targets, self.params, self.values
        )
        plan_tiles = partial(sizing.plan_tiles, device, self.layout, self.targets, self.params)
        self.tilings = [plan_tiles(widths.narrow, is_wide=False)]
        if widths.widest > widths.narrow:
            self.tilings.append(plan_tiles(widths.widest, is_wide=True))
        self.no_slots = allocate_slots(device, self.layout, self.params, first_slot=0, n_nodes=0)
        # This comes last, since it shares out the memory that the uploads leave.
        max_entries = min(self.n_rows, bootstrap.n_draws) if bootstrap else self.n_rows
        self.limits = sizing.limit_batches(
            free_bytes=device.free_bytes(),
            tree_bytes=sizing.bytes_per_tree(max_entries, self.layout, self.targets, self.params),
            node_bytes=sizing.bytes_per_histogram(self.layout, self.params, self.values),
            n_rows=self.n_rows,
            advice=sizing.advise_on_memory(self.params, self.values),
        )

    def make_fit(self, n_entries: int) -> Fit:
        """The kernels' `Fit` for a batch of `n_entries` row entries, which are left unset."""
        assert n_entries <= MAX_ROWS
        return Fit(
            criterion=self.criterion,
            bins=self.bins,
            values=self.values,
            targets=self.targets,
            layout=self.layout,
            params=self.params,
            tuning=sizing.choose_tuning(self.device, self.tiny_rows, self.n_rows, n_entries),
            scratch=_allocate_scratch(self.device, self.targets, self.values, n_entries),
        )


def _upload_bins(request: GrowRequest, device: Device) -> DeviceBins:
    codes, edges = request.dense_bins
    return DeviceBins(
        codes=device.upload(codes, request.n_threads),
        n_features=codes.shape[1],
        starts=device.upload(edges.starts),
        uppers=device.upload(edges.uppers),
        centres=device.upload(edges.centres),
        lossless=device.upload(edges.lossless),
        missing=device.upload(edges.missing),
    )


def _upload_targets(request: GrowRequest, device: Device) -> DeviceTargets:
    n_classes = request.targets.n_classes
    values = device.upload(request.targets.values, request.n_threads)
    if 0 < n_classes <= 256:  # Entries move at every depth, so each byte counts.
        values = values.astype(np.uint8)
    return DeviceTargets(
        values=values,
        is_multi_output=request.n_outputs > 1,
        n_outputs=request.n_outputs,
        n_classes=n_classes,
        has_weights=int(request.bootstrap is not None or request.targets.weights is not None),
        has_float_weights=request.has_float_weights(),
    )


def _upload_params(request: GrowRequest, device: Device) -> DeviceParams:
    params = request.params
    features = request.feature_constraints()
    level_counts = np.diff(request.bins.edges.starts)[features.categorical]
    set_words = int(level_counts.max()) // 64 + 1 if len(level_counts) else 0
    return DeviceParams(
        max_features=params.max_features,
        random_thresholds=int(params.random_thresholds),
        max_depth=params.max_depth,
        min_samples_split=params.min_samples_split,
        min_samples_leaf=params.min_samples_leaf,
        min_weight_fraction=params.min_weight_fraction,
        min_impurity_decrease=params.min_impurity_decrease,
        categorical=device.upload(features.categorical),
        directions=device.upload(features.directions),
        set_words=set_words,
        is_general=bool(set_words or features.directions.any() or request.n_outputs > 1),
    )


def _choose_layout(
    request: GrowRequest, device: Device, criterion: ModuleType, widths: sizing.Widths
) -> HistogramLayout:
    n_classes = request.targets.n_classes
    if n_classes == 0:
        has_sums = True
        n_stats = 1 + request.n_outputs
        n_weight_stats = 1
    elif request.n_outputs == 1:
        has_sums = criterion.SUMS_TWO_CLASSES and n_classes <= 2
        n_stats = max(n_classes, 2)
        n_weight_stats = n_stats
    else:
        has_sums = False
        n_stats = max(n_classes, 2)
        n_weight_stats = int(request.targets.values[:, 0].max()) + 1  # The first output's classes.
    return HistogramLayout(
        is_regression=n_classes == 0,
        has_sums=has_sums,
        n_stats=n_stats,
        n_weight_stats=n_weight_stats,
        width=widths.narrow,
        total_width=widths.total,
        wide_starts=device.upload(widths.wide_starts),
        count_bits=request.count_bits(),
    )


def _allocate_scratch(
    device: Device, targets: DeviceTargets, values: DeviceValues, n_entries: int
) -> Scratch:
    length = 2 * n_entries  # Both buffers.
    weight_type = np.float64 if targets.has_float_weights else np.int32
    return Scratch(
        n_entries=n_entries,
        rows=device.empty(length, np.int32),
        weights=device.empty(length if targets.has_weights else 1, weight_type),
        targets=device.empty(0 if targets.is_multi_output else length, targets.values.dtype),
        goes_left=device.empty(n_entries, np.bool_),
        slots=device.empty(n_entries if values.are_at_hand else 0, np.uint8),
    )
