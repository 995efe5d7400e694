"""The CPU's histograms hold, in each layout, the sums that NumPy finds."""

import numpy as np
import pytest
from grow_requests import random_table
from numpy.testing import assert_array_equal
from roots import OpenRoot, stump_request

from fasttree.criteria import GINI, SQUARED_ERROR
from fasttree_kernels import formulas
from fasttree_kernels.cpu.grow import stages
from fasttree_kernels.cpu.histogram.class_planes import ClassPlanes
from fasttree_kernels.cpu.histogram.one_plane import Packed, Pairs
from fasttree_kernels.cpu.histogram.sum_planes import SumPlanes

# More rows than a block, and more features than a band, with remainders.
SHAPES = [(9, 1), (1030, 7), (50, 70)]


def open_root(shape, criterion, n_classes=0, n_outputs=1, min_samples_leaf=1):
    """Returns the root, and its rows' targets and integer weights, some of which are 0."""
    random = np.random.default_rng(shape)
    n_rows = shape[0]
    y = np.arange(n_rows) % n_classes if n_classes else random.normal(size=(n_rows, n_outputs))
    weights = random.integers(0, 4, n_rows)
    weights[:4] = 1
    X = random_table(random, *shape)
    request = stump_request(X, y.squeeze(), criterion, weights.astype(float), min_samples_leaf)
    return OpenRoot(request), y, weights


def add_by_slot(root, row_stats, features=slice(None)):
    """Each slot's total of one number per row."""
    slots = root.context.slots
    row_slots = root.context.request.bins.codes + slots.firsts
    totals = np.zeros(slots.n_slots, np.int64)
    np.add.at(totals, row_slots[:, features], row_stats[:, None])
    return totals


def fixed_sums(root, targets, weights, centre):
    task = root.task[0]
    return formulas.fixed_sum(targets, weights, centre, task["target_scale"], task["sum_scale"])


def planes_of(root):
    planes = root.histogram().reshape(root.context.layout.n_planes, -1)
    return planes[:, : root.context.slots.n_slots]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("min_samples_leaf", [1, 2])
def test_pairs_hold_a_weight_stat_and_a_sum(shape, min_samples_leaf):
    root, y, weights = open_root(shape, SQUARED_ERROR, min_samples_leaf=min_samples_leaf)
    layout = root.context.layout
    assert isinstance(layout, Pairs)
    counts_rows = layout.count_bits > 0
    assert counts_rows == (min_samples_leaf > 1)
    weight_stats = (weights << layout.count_bits) + (counts_rows & (weights > 0))
    sums = fixed_sums(root, y[:, 0], weights, root.task["centre"][0])
    pairs = root.histogram().reshape(-1, 2)[: root.context.slots.n_slots]
    assert_array_equal(pairs[:, 0], add_by_slot(root, weight_stats))
    assert_array_equal(pairs[:, 1], add_by_slot(root, sums))


@pytest.mark.parametrize("shape", SHAPES)
def test_packed_words_hold_the_weight_and_that_of_the_second_class(shape):
    root, y, weights = open_root(shape, GINI, n_classes=2)
    assert isinstance(root.context.layout, Packed)
    (words,) = planes_of(root)
    assert_array_equal(words & 0xFFFFFFFF, add_by_slot(root, weights))
    assert_array_equal(words >> 32, add_by_slot(root, weights * y))


@pytest.mark.parametrize("shape", SHAPES)
def test_each_class_has_a_plane(shape):
    root, y, weights = open_root(shape, GINI, n_classes=4)
    assert isinstance(root.context.layout, ClassPlanes)
    for number, plane in enumerate(planes_of(root)):
        assert_array_equal(plane, add_by_slot(root, weights * (y == number)))


@pytest.mark.parametrize("shape", SHAPES)
def test_each_output_has_a_plane_of_sums(shape):
    root, y, weights = open_root(shape, SQUARED_ERROR, n_outputs=2)
    assert isinstance(root.context.layout, SumPlanes)
    weight_plane, *sum_planes = planes_of(root)
    assert_array_equal(weight_plane, add_by_slot(root, weights))
    for plane, targets in zip(sum_planes, y.T, strict=True):
        centre = targets[root.task["centre_row"][0]]
        assert_array_equal(plane, add_by_slot(root, fixed_sums(root, targets, weights, centre)))


@pytest.mark.parametrize("n_live", [1, 2, 3, 4, 5, 6])
def test_few_live_features_are_added_alone(n_live):
    root, _, weights = open_root((1030, 10), SQUARED_ERROR)
    context = root.context
    scratch = root.worker.scratch
    scratch.sampler.states["is_dead"][:-n_live] = 1
    histogram = np.empty(context.sizes.n_words, np.int64)
    stages.build_histograms(
        context.layout, context.data, scratch, root.entries, root.task, histogram
    )
    expected = add_by_slot(root, weights, slice(-n_live, None))
    assert_array_equal(histogram[::2][: len(expected)], expected)
