"""Hot kernels beside the machine's limits, on one thread.

A limit is the least that any kernel for the job must do, timed on the same arrays. This module
and `bench.test_kernels` are the only ones that use fasttree's internals.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from bench.figures import Figures, Ratio, Seconds
from bench.test_kernels import Root
from bench.trial import Trial
from fasttree import bin_table
from fasttree.binning.edges import choose_edges
from fasttree.binning.encoders import encode_on_cpu
from fasttree.criteria import GINI, SQUARED_ERROR
from fasttree.data.in_memory import table_from_memory
from fasttree.datasets import make_table
from fasttree.grow.request import GrowRequest
from fasttree_kernels.records import MAX_ROWS, GrowthParams, Targets

_N_ROWS = 2_000_000
_MIN_ROWS = 20_000  # With fewer, no buffer has room for a histogram of all features.


def _table(trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    return make_table(max(_MIN_ROWS, trial.scaled(_N_ROWS)), "regression")


def _root(trial: Trial, task: str) -> tuple[Root, np.ndarray]:
    """A tree's first node, and the codes of its bins."""
    X, y = _table(trial)
    if task == "regression":
        criterion, targets = SQUARED_ERROR, Targets(y, 0, None)
    else:
        criterion, targets = GINI, Targets((y > 0.8).astype(np.int32), 2, None)
    bins = bin_table(X).bins
    params = GrowthParams(X.shape[1], False, MAX_ROWS, 2, 1, 0.0, 0.0)
    return Root(GrowRequest(bins, targets, criterion, params, np.zeros(1, np.int64))), bins.codes


def _per_unit(
    trial: Trial, kernel: Callable[[], Any], limit: Callable[[], Any], n_units: int
) -> Figures:
    ours, least = (Seconds(trial.seconds(call) / n_units) for call in (kernel, limit))
    return {"kernel": ours, "limit": least, "cost": Ratio(ours / least)}


def encode(trial: Trial) -> Figures:
    X, _ = _table(trial)
    table = table_from_memory(X)
    placement = choose_edges(table, np.arange(X.shape[1]), 255, 1)
    codes = np.empty(X.shape, np.uint8)
    return _per_unit(
        trial,
        lambda: encode_on_cpu(table, placement, codes, 1),
        lambda: (X.max(), codes.fill(0)),
        X.size,
    )


@numba.njit
def _add_one_per_cell(codes, counts):
    for row in range(codes.shape[0]):
        for feature in range(codes.shape[1]):
            counts[feature, codes[row, feature]] += row


def histogram(trial: Trial, task: str) -> Figures:
    root, codes = _root(trial, task)
    counts = np.zeros((codes.shape[1], 264), np.int64)
    return _per_unit(
        trial,
        lambda: root.build_histogram(root.entries, root.task),
        lambda: _add_one_per_cell(codes, counts),
        codes.size,
    )


def partition(trial: Trial, task: str) -> Figures:
    root, codes = _root(trial, task)
    split = root.search(root.task)
    return _per_unit(
        trial,
        lambda: root.partition(split),
        root.copy_entries,
        len(codes),
    )
