"""The CPU's partition sends each row to its side of a split, and keeps the rows in order."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from roots import OpenRoot, stump_request

from fasttree.criteria import SQUARED_ERROR
from fasttree.grow.cpu.columns import copy_by_column
from fasttree.grow.cpu.pieces import Partitioner
from fasttree.grow.cpu.worker import FoundSplit
from fasttree.grow.request import CpuTuning
from fasttree_kernels.cpu.node.records import ROW_ENTRY, SPLIT
from fasttree_kernels.records import Features

N_ROWS = 3000
N_BINS = 70  # NaN has this code.
ALL_ROWS = [(0, N_ROWS)]


def open_root(features=None):
    random = np.random.default_rng(0)
    X = random.integers(N_BINS, size=(N_ROWS, 3)).astype(float)
    X[random.random(X.shape) < 0.1] = np.nan
    weights = random.integers(1, 4, N_ROWS).astype(float)
    request = stump_request(
        X, random.normal(size=N_ROWS), SQUARED_ERROR, weights, features=features
    )
    return OpenRoot(replace(request, cpu_tuning=CpuTuning(min_rows_per_job=5)))


def ordered_split(feature, cut, missing_goes_left=False):
    """A split, and the codes that it sends left."""
    record = np.zeros(1, SPLIT)
    record["feature"] = feature
    record["cut"] = cut
    record["missing_goes_left"] = missing_goes_left
    left_codes = [*range(cut + 1), N_BINS] if missing_goes_left else range(cut + 1)
    return FoundSplit(record, np.empty(0, np.int64)), left_codes


def check(root, ranges, splits_and_codes, n_threads=1, n_spare=N_ROWS):
    expected = root.entries[:N_ROWS].copy()
    expected_n_lefts = []
    for (start, stop), (split, left_codes) in zip(ranges, splits_and_codes, strict=True):
        entries = expected[start:stop]
        codes = root.context.request.bins.codes[entries["row"], split.record["feature"][0]]
        goes_left = np.isin(codes, left_codes)
        expected[start:stop] = np.concatenate([entries[goes_left], entries[~goes_left]])
        expected_n_lefts.append(goes_left.sum())
    partitioner = Partitioner(root.context, root.entries, np.empty(n_spare, ROW_ENTRY), n_threads)
    n_lefts = partitioner.partition(np.array(ranges), [split for split, _ in splits_and_codes])
    assert_array_equal(n_lefts, expected_n_lefts)
    assert_array_equal(root.entries[:N_ROWS], expected)


@pytest.mark.parametrize("cut", [0, 30, N_BINS - 1])
@pytest.mark.parametrize("missing_goes_left", [False, True])
def test_an_ordered_split(cut, missing_goes_left):
    check(open_root(), ALL_ROWS, [ordered_split(1, cut, missing_goes_left)])


def test_a_categorical_split():
    root = open_root(Features(np.array([False, True, False]), np.zeros(3, np.int8)))
    record = np.zeros(1, SPLIT)
    record["feature"] = 1
    record["is_categorical"] = True
    left_codes = [1, 5, 63, 64, N_BINS]
    goes_left = np.isin(np.arange(128), left_codes)
    level_sides = np.packbits([goes_left, ~goes_left], bitorder="little").view(np.int64)
    check(root, ALL_ROWS, [(FoundSplit(record, level_sides), left_codes)])


@pytest.mark.parametrize("n_threads", [1, 2, 7])
@pytest.mark.parametrize("is_halved", [False, True])
@pytest.mark.parametrize("middle", [1400, 1600])  # The half ends in a node, or with one.
def test_several_nodes_in_pieces(n_threads, is_halved, middle):
    root = open_root()
    ranges = [(0, 3), (103, middle), (middle, 2990)]
    splits = [ordered_split(0, 20), ordered_split(2, 50, True), ordered_split(1, 9)]
    check(root, ranges, splits, n_threads, N_ROWS // 2 if is_halved else N_ROWS)
    assert root.context.count_paths()["halved_partitions"] == is_halved


def test_a_large_node_reads_the_column_major_copy():
    root = open_root()
    context = root.context
    bins = context.data.bins
    by_column = copy_by_column(context.request.bins.codes, 1)
    bins = bins._replace(by_row=np.zeros_like(bins.by_row), by_column=by_column)
    context.data = context.data._replace(bins=bins)
    check(root, ALL_ROWS, [ordered_split(2, 30)])
