"""Features of few values are searched by a bit for each cut, and give the reference's trees."""

from dataclasses import replace

import numpy as np
import pytest
from grow_requests import assert_same_trees, random_targets

from fasttree import bin_table
from fasttree.bootstrap import Bootstrap
from fasttree.criteria import GINI, SQUARED_ERROR
from fasttree.grow import cpu, grow_trees
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.request import CpuTuning, GrowRequest
from fasttree.model.packing import join_trees
from fasttree_kernels.records import GrowthParams, Targets

N_ROWS = 120
ALWAYS = CpuTuning(min_cut_bit_rows=0, max_mean_cuts=16)

# The values of each feature.
TABLES = {
    "one feature": [17],
    "both words full": [2] * 128,
    "a gap between the words": [16, 17, 17, 15, 9, 1, 17, 2],
    "constant features": [1, 3, 1, 1, 1, 2, 1, 4],
    "a constant feature after full words": [17] * 8 + [1],
}


def few_values_request(n_values, n_classes=0, max_features=2, max_bins=255):
    random = np.random.default_rng(len(n_values))
    X = random.permuted(np.arange(N_ROWS)[:, None] % n_values, axis=0) ** 2.0
    return GrowRequest(
        bins=bin_table(X, max_bins).bins,
        targets=Targets(random_targets(random, X, n_classes), n_classes, None),
        criterion=GINI if n_classes else SQUARED_ERROR,
        params=GrowthParams(min(max_features, len(n_values)), False, 20, 2, 1, 0.0, 0.0),
        seeds=np.arange(2),
        cpu_tuning=ALWAYS,
    )


def check(request):
    context = CpuContext(request)
    trees = join_trees(cpu.grow_in(context))
    assert context.count_paths()["bit_searches"]
    assert_same_trees(trees, grow_trees(request, "reference"), request)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(("n_classes", "max_features"), [(0, 9), (0, 1), (2, 3), (5, 3)])
def test_any_number_of_cuts(table, n_classes, max_features):
    request = few_values_request(TABLES[table], n_classes, max_features)
    check(replace(request, bootstrap=Bootstrap.over(N_ROWS, N_ROWS)))


@pytest.mark.parametrize("n_classes", [0, 5])
@pytest.mark.parametrize(
    "limit",
    [{}, {"min_samples_leaf": 3}, {"min_weight_fraction": 0.03}, {"min_impurity_decrease": 0.01}],
)
def test_weights_limits_and_lossy_bins(n_classes, limit):
    request = few_values_request([3, 40, 5, 2], n_classes, max_bins=7)
    targets = request.targets._replace(weights=np.linspace(0, 2, N_ROWS) ** 9)
    check(replace(request, targets=targets, params=request.params._replace(**limit)))


def test_other_tables_keep_their_histograms():
    request = few_values_request([3, 4])
    with_missing = request.bins._replace(
        edges=request.bins.edges._replace(missing=np.ones(2, bool))
    )
    for other in [
        few_values_request([18]),
        few_values_request([2] * 129),
        few_values_request([16] * 8 + [9]),  # The first word has 4 bits to spare.
        replace(request, bins=with_missing),
        replace(request, spare_bytes=0),
        replace(request, cpu_tuning=ALWAYS._replace(max_mean_cuts=2)),
    ]:
        assert CpuContext(other).cut_bits is None
