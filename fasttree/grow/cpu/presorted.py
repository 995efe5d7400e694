"""Decide whether a fit grows its smallest subtrees from presorted rows, and allocate for that."""

import numpy as np

from fasttree.grow.cpu.context import CpuContext
from fasttree_kernels.cpu.compiler.simd import TILE
from fasttree_kernels.cpu.presorted.orders import N_TILE_CELLS
from fasttree_kernels.cpu.presorted.state import (
    FEATURE_RUNS,
    MAX_ROWS,
    N_LANES,
    WAITING_NODE,
    Lanes,
    Presorted,
)

_MAX_FEATURES_PER_DRAW = 8  # All features are sorted, however few a node draws.
_MIN_ROWS_FOR_FEW_DRAWS = 5  # A smaller subtree would not use most of its sorted features.


def _suits(context: CpuContext) -> bool:
    params = context.params
    return not (
        params.random_thresholds
        or context.cut_bits
        or params.min_weight_fraction > 0
        or context.has_float_weights
        or context.request.bins.edges.missing.any()
        or context.n_features > _MAX_FEATURES_PER_DRAW * params.max_features
    )


def make_presorted(context: CpuContext) -> Presorted | None:
    """None, which leaves the method out of the kernel, only where its types differ anyway."""
    sides_type = context.specialisation.sides_type
    has_byte_codes = not context.is_sparse and context.request.bins.codes.itemsize == 1
    if sides_type is None or not has_byte_codes or context.data.features is not None:
        return None
    suits = _suits(context)
    n_features = context.n_features if suits else 0
    draws_few = 2 * context.params.max_features < n_features
    n_lanes = n_features + N_LANES
    return Presorted(
        min_rows=_MIN_ROWS_FOR_FEW_DRAWS if draws_few else 0,
        max_rows=min(MAX_ROWS, context.tuning.max_presorted_rows) if suits else 0,
        sides=sides_type.create(context.data.targets.n_classes),
        orders=np.zeros((n_features + TILE) * MAX_ROWS, np.uint8),
        codes=np.zeros((n_features + TILE) * MAX_ROWS, np.uint8),
        runs=np.empty(n_features, FEATURE_RUNS),
        stats=np.empty(2 * MAX_ROWS),
        labels=np.zeros(MAX_ROWS, np.uint8),
        lanes=Lanes(
            features=np.zeros(n_lanes, np.int64),
            places=np.zeros(n_lanes, np.int64),
            cuts=np.zeros(n_lanes, np.int64),
            scores=np.zeros(n_lanes),
            rights=np.zeros(n_lanes, np.int64),
        ),
        queue=np.empty(MAX_ROWS, WAITING_NODE),
        keys=np.zeros(MAX_ROWS * TILE, np.uint16),
        tiles=np.zeros(N_TILE_CELLS, np.uint8),
        values=np.zeros(MAX_ROWS),
        listed=np.zeros(2 * MAX_ROWS, np.uint8),
        ranks=np.zeros(MAX_ROWS, np.uint8),
    )
