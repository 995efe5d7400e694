"""One fit's input on the card, and how its work is cut to fit the card's memories."""

from typing import Any

import numpy as np

from fasttree.criteria import ENTROPY, POISSON
from fasttree.device import Device
from fasttree.grow.request import GrowRequest
from fasttree_kernels.gpu import histogram, small, state
from fasttree_kernels.gpu.compiler.language import MOST_THREADS, WARP, Bundle
from fasttree_kernels.records import MAX_ROWS

_MOST_TILE_BYTES = 110_000  # Two blocks share a multiprocessor of a large card.
_MOST_HISTOGRAM_BYTES = 1 << 30
_MOST_BATCH_ITEMS = 1 << 27
_LEAST_SMALL_ROWS = 64
_MOST_SMALL_ROWS = 512
_MOST_SMALL_ENTRIES = 1024
_LEAST_PIECE_SHIFT = 9
_LEAST_CHUNK_ROWS = 2048
_CHUNKS_PER_MULTIPROCESSOR = 8


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


class GpuContext:
    def __init__(self, request: GrowRequest, device: Device) -> None:
        self.request = request
        self.device = device
        params = request.params
        codes, edges = request.bins
        values, self.n_classes, weights = request.targets
        self.n_rows, self.n_features = codes.shape
        self.float_weights = request.has_float_weights()
        self.targets = device.upload(values, request.n_threads)
        if 0 < self.n_classes <= 256:  # Items move at every level, so each byte counts.
            self.targets = self.targets.astype(np.uint8)
        self.weights = device.upload(np.empty(0) if weights is None else weights)
        self.running = device.upload(
            request.bootstrap.running if request.bootstrap else np.empty(0)
        )
        self.n_outputs = request.n_outputs
        features = request.feature_constraints()
        self.n_lanes = max(self.n_classes, 2) if self.n_classes else 1 + self.n_outputs
        level_bins = np.diff(edges.starts)[features.categorical]
        self.set_words = int(level_bins.max()) // 64 + 1 if len(level_bins) else 0
        self.n_slots = int((np.diff(edges.starts) + edges.missing).max())
        self.histogram_length = params.max_features * self.n_lanes * self.n_slots
        # Comparing all pairs of rows costs about as much as a histogram at this size.
        balance = int(3.5 * (self.n_lanes * self.n_slots) ** 0.4) // WARP * WARP
        self.small_rows = min(max(balance, _LEAST_SMALL_ROWS), _MOST_SMALL_ROWS)
        self.small_rows = min(self.small_rows, _MOST_SMALL_ENTRIES // self.n_outputs)
        self.small_memory = Bundle(
            **small.share_memory(self.small_rows, self.n_outputs, self.set_words > 0)
        )
        # The lanes whose weights add up to a bin's: the weight lane, or the first output's classes.
        n_first_classes = self.n_lanes if self.n_classes else 1
        if self.n_classes and self.n_outputs > 1:
            n_first_classes = int(values[:, 0].max()) + 1
        self._constants = {
            "codes": device.upload(codes, request.n_threads),
            **{name: device.upload(array) for name, array in edges._asdict().items()},
            **{name: device.upload(array) for name, array in features._asdict().items()},
            "targets": self.targets,
            "is_regression": self.n_classes == 0,
            "has_sums": request.criterion != ENTROPY
            and self.n_classes <= 2 * (self.n_outputs == 1),
            "is_poisson": request.criterion == POISSON,
            "has_outputs": self.n_outputs > 1,
            # Levels and constraints share one variant of the kernels. Several outputs use it too.
            "is_general": bool(self.set_words or features.directions.any() or self.n_outputs > 1),
            "n_outputs": self.n_outputs,
            "n_classes": self.n_classes,
            "n_first_classes": n_first_classes,
            "set_words": self.set_words,
            "is_entropy": request.criterion == ENTROPY,
            "float_weights": self.float_weights,
            "count_bits": request.count_bits(),
            "n_features": self.n_features,
            "n_lanes": self.n_lanes,
            "n_slots": self.n_slots,
            "max_features": params.max_features,
            "random_thresholds": int(params.random_thresholds),
            "max_depth": params.max_depth,
            "min_split": params.min_samples_split,
            "min_leaf": params.min_samples_leaf,
            "min_weight_fraction": params.min_weight_fraction,
            "min_decrease": params.min_impurity_decrease,
            "small_rows": self.small_rows,
        }
        self.has_entries = self.n_classes > 2 or self.n_outputs > 1
        self.tiling = self._tile()
        self._share_memory()

    def _tile(self) -> Bundle:
        """Take as many bins as shared memory holds, then lanes, then features."""
        is_regression = self.n_classes == 0
        is_narrow = not self.float_weights and not self.request.count_bits()
        room = min(self.device.most_shared_bytes, _MOST_TILE_BYTES) - histogram.GROUP_BYTES
        n_words = (room - histogram.STAGE_BYTES * MOST_THREADS) // 4 - 1

        def words_per_bin(n_lanes: int) -> int:
            return 2 * n_lanes - is_narrow if is_regression else n_lanes * (2 - is_narrow)

        n_bins = min(self.n_slots, n_words // words_per_bin(1 + is_regression) - 1)
        stride = n_bins | 1  # Odd strides spread equal bins over the banks.
        n_lanes = 2 if is_regression else min(self.n_lanes, n_words // stride // words_per_bin(1))
        feature_words = words_per_bin(n_lanes) * stride | 1
        most_grouped = min(histogram.MOST_GROUPED, (n_words + 1) // feature_words)
        n_groups = _ceil_div(self.request.params.max_features, most_grouped)
        n_lane_ranges = self.n_outputs if is_regression else _ceil_div(self.n_lanes, n_lanes)
        ranges = n_lane_ranges, _ceil_div(self.n_slots, n_bins)
        return Bundle(
            is_narrow=is_narrow,
            is_partial=n_bins < self.n_slots,
            n_features=_ceil_div(self.request.params.max_features, n_groups),
            n_lanes=n_lanes,
            n_bins=n_bins,
            stride=stride,
            high_words=(n_lanes - (is_narrow and is_regression)) * stride,
            feature_words=feature_words,
            n_lane_ranges=ranges[0],
            n_bin_ranges=ranges[1],
            n_tiles=n_groups * ranges[0] * ranges[1],
        )

    def _share_memory(self) -> None:
        """Set how many trees and histograms a batch may have, or refuse if one tree cannot fit."""
        params = self.request.params
        free = self.device.free_bytes()
        n_items = self.n_rows
        if self.request.bootstrap:
            n_items = min(n_items, self.request.bootstrap.n_draws)
        n_leaves = min(n_items // params.min_samples_leaf + 1, 1 << min(params.max_depth, 31))
        tree_bytes = n_items * (2 * (4 + 8 + self.targets.itemsize) + 1)
        tree_bytes += n_leaves * (2 * state.TASK.itemsize + 6 * state.FINISHED.itemsize)
        tree_bytes += n_leaves * 64 * self.set_words
        if self.has_entries:
            tree_bytes += 32 * min(n_items * self.n_outputs, n_leaves * self.n_lanes)
        node_bytes = 8 * self.histogram_length * (3 if self.set_words else 1)
        if tree_bytes + 2 * node_bytes > free:
            raise MemoryError(
                f"One tree may need {(tree_bytes + 2 * node_bytes) / 2**20:,.0f} MiB beside the "
                f"bins, and {free / 2**20:,.0f} MiB are free."
            )
        histogram_bytes = min(_MOST_HISTOGRAM_BYTES, (free - tree_bytes) // 4)
        self.most_histograms = max(1, histogram_bytes // node_bytes)
        by_memory = (free - 2 * self.most_histograms * node_bytes) * 3 // 4 // tree_bytes
        self.most_trees = max(1, min(by_memory, _MOST_BATCH_ITEMS // self.n_rows))

    def bundle(self, n_items: int) -> Bundle:
        """The kernels' `fit`, with room for a batch's items."""
        assert n_items <= MAX_ROWS
        device = self.device
        # Each piece adds up the counts of those before it, so their number per node is limited.
        piece_shift = max(_LEAST_PIECE_SHIFT, self.n_rows.bit_length() - 13)
        n_chunks = _CHUNKS_PER_MULTIPROCESSOR * device.n_multiprocessors
        has_weights = self.request.bootstrap is not None or len(self.weights) > 0
        weight_type: Any = np.float64 if self.float_weights else np.int32
        return Bundle(
            **self._constants,
            n_items=n_items,
            item_rows=device.empty(2 * n_items, np.int32),
            item_weights=device.empty(2 * n_items if has_weights else 1, weight_type),
            has_weights=int(has_weights),
            item_targets=device.empty(2 * n_items * (self.n_outputs == 1), self.targets.dtype),
            goes_left=device.empty(n_items, np.bool_),
            piece_shift=piece_shift,
            piece_rows=1 << piece_shift,
            chunk_rows=max(_LEAST_CHUNK_ROWS, _ceil_div(n_items, n_chunks)),
        )
