"""Hot kernels beside the machine's limits, on one thread.

A limit is the least that any kernel for the job must do, timed on the same arrays.
"""

import numba
import numpy as np

from bench.targets import Row, best_time
from bench.test_kernels import Root
from fasttree import bin_table
from fasttree.binning.edges import place
from fasttree.binning.encoders import encode_on_cpu
from fasttree.criteria import GINI, SQUARED_ERROR
from fasttree.data.table import as_table
from fasttree.datasets import make_table
from fasttree.grow.request import GrowRequest
from fasttree_kernels.cpu.grow import stages
from fasttree_kernels.records import MAX_ROWS, GrowthParams, Targets


@numba.njit
def _add_one_per_cell(codes, counts):
    for row in range(codes.shape[0]):
        for feature in range(codes.shape[1]):
            counts[feature, codes[row, feature]] += row


def _per(n_cells):
    return lambda seconds: f"{seconds / n_cells * 1e9:.2f} ns"


def _cost(work, ours, limit, least, n_units, budget):
    ours(), least()
    times = best_time(ours, budget), best_time(least, budget)
    return Row(work, times[0], limit, times[1], None, True, _per(n_units))


def _growth_rows(name, root, budget):
    codes, counts = root.context.plan.bins.codes, np.zeros((root.context.n_features, 264), np.int64)
    yield _cost(
        f"histogram, {name}, per cell",
        lambda: root.build_histogram(root.items, root.task),
        "one load, add and store",
        lambda: _add_one_per_cell(codes, counts),
        codes.size,
        budget,
    )
    root.search(root.task)
    pieces = np.zeros(1, stages.PIECE)
    pieces["stop"] = len(codes)
    inputs = (root.context.data, root.split, root.work.sets[None], pieces, root.items, root.spare)
    yield _cost(
        f"partition, {name}, per row",
        lambda: stages.separate_pieces(*inputs),
        "copying the list of rows",
        lambda: np.copyto(root.spare, root.items),
        len(codes),
        budget,
    )


def measure(scale, data):
    X, y = make_table(max(20_000, int(2_000_000 * scale)), "regression")
    bins, table = bin_table(X).bins, as_table(X)
    placement, codes = place(table, np.arange(X.shape[1]), 255, 1), np.empty_like(bins.codes)
    yield _cost(
        "encode float32, per cell",
        lambda: encode_on_cpu(table, placement, codes, 1),
        "reading X and writing the bins",
        lambda: (X.max(), codes.fill(0)),
        X.size,
        scale,
    )
    for name, criterion, targets in (
        ("two classes", GINI, Targets((y > 0.8).astype(np.int32), 2, None)),
        ("regression", SQUARED_ERROR, Targets(y, 0, None)),
    ):
        params = GrowthParams(X.shape[1], False, MAX_ROWS, 2, 1, 0.0, 0.0)
        root = Root(GrowRequest(bins, targets, criterion, params, np.zeros(1, np.int64)))
        yield from _growth_rows(name, root, scale)
