"""Subtrees that grow from presorted rows are the reference's, and those of histograms."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from grow_requests import assert_same_trees, fine_table, random_table, random_targets

from fasttree import bin_table
from fasttree.bootstrap import Bootstrap
from fasttree.criteria import GINI, SQUARED_ERROR
from fasttree.grow import cpu, grow_trees
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.request import CpuTuning, GrowRequest
from fasttree.model.packing import join_trees
from fasttree_kernels.records import GrowthParams, Targets


def deep_request(seed, n_classes, n_drawn):
    """A deep tree on `n_drawn` rows of a larger table, so that many of them share a bin."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    n_rows = 10 * n_drawn
    n_features = pick(1, 3, 5, 16, 17, 35)
    X = pick(fine_table, fine_table, random_table)(random, n_rows, n_features)
    X = np.where(np.isnan(X), 0.0, X)
    bins = bin_table(X, pick(5, 40, 255)).bins
    signal = np.sin(pick(3, 900) * X.argsort(axis=0).argsort(axis=0) / n_rows)
    weights = (random.permutation(n_rows) < n_drawn) * random.integers(1, pick(2, 4, 2**21), n_rows)
    bootstrap = pick(None, Bootstrap.over(n_rows, n_drawn, None))
    min_leaf = pick(1, 1, 1, 2, 5)
    params = GrowthParams(
        max_features=pick(n_features, 1 + n_features // 5),
        random_thresholds=False,
        max_depth=pick(99, 99, 99, 5),
        min_samples_split=max(2 * min_leaf, pick(2, 2, 9)),
        min_samples_leaf=min_leaf,
        min_weight_fraction=0.0,
        min_impurity_decrease=pick(0.0, 0.0, 0.0, 0.002),
    )
    y = random_targets(random, signal, n_classes)
    targets = Targets(y, n_classes, None if bootstrap else weights.astype(np.float64))
    criterion = GINI if n_classes else SQUARED_ERROR
    values = [None if kept else X[:, f] for f, kept in enumerate(bins.edges.lossless)]
    request = GrowRequest(bins, targets, criterion, params, np.array([seed]), bootstrap)
    return pick(request, *[replace(request, lossy_values=values)] * 3)


def grow(request, **tuning):
    context = CpuContext(replace(request, cpu_tuning=CpuTuning(**tuning)))
    return join_trees(cpu.grow_in(context)), context.count_paths()


@pytest.mark.parametrize("n_classes", [0, 2, 3, 70])
def test_they_are_the_references(n_classes):
    paths = Counter()
    for seed, n_drawn in enumerate([2, 9, 33, 63, 64, 65, 90, 90]):
        request = deep_request(seed + 10 * n_classes, n_classes, n_drawn)
        trees, counts = grow(request)
        assert_same_trees(trees, grow_trees(request, "reference"), request)
        paths.update(counts)
    assert paths["presorted_subtrees"] and paths["refinements"]


@pytest.mark.parametrize("n_classes", [0, 2, 3, 70])
def test_they_are_those_of_histograms(n_classes):
    n_subtrees = 0
    for seed in range(30):
        request = deep_request(seed + 100 * n_classes, n_classes, 500)
        expected, paths = grow(request, max_presorted_rows=0)
        assert not paths["presorted_subtrees"]
        trees, paths = grow(request, max_presorted_rows=(64, 64, 11)[seed % 3])
        assert_same_trees(trees, expected, request)
        n_subtrees += paths["presorted_subtrees"]
    assert n_subtrees > 100
