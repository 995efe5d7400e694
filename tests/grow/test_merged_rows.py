"""Forests of classes merge their repeated rows, and still get the reference's trees."""

from dataclasses import replace

import numpy as np
import pytest
from grow_requests import assert_same_trees

from fasttree import bin_table
from fasttree.bootstrap import Bootstrap
from fasttree.criteria import GINI, SQUARED_ERROR
from fasttree.grow import grow_trees
from fasttree.grow.cpu.merged import merge_rows
from fasttree.grow.request import CpuTuning, GrowRequest
from fasttree.sampler import Sampler
from fasttree_kernels.records import Features, GrowthParams, Targets

N_ROWS = 900


def repeated_rows(n_classes=2, missing_share=0.0, n_values=3):
    random = np.random.default_rng(n_classes)
    X = random.integers(n_values, size=(N_ROWS, 3)).astype(float)
    y = (X.sum(axis=1) + random.integers(2, size=N_ROWS) * (X[:, 0] > 0)) % n_classes
    X[random.random(X.shape) < missing_share] = np.nan
    return GrowRequest(
        bins=bin_table(X, 255).bins,
        targets=Targets(y.astype(np.int32), n_classes, None),
        criterion=GINI,
        params=GrowthParams(2, False, 20, 2, 1, 0.0, 0.0),
        seeds=np.arange(4),
        n_threads=2,
        cpu_tuning=CpuTuning(min_merged_rows=0),
    )


def with_params(request, **params):
    return replace(request, params=request.params._replace(**params))


def with_weights(request, weights):
    return replace(request, targets=request.targets._replace(weights=weights))


VARIANTS = {
    "all rows": lambda request: request,
    "bootstrap": lambda request: replace(request, bootstrap=Bootstrap.over(N_ROWS, 200)),
    "integer weights": lambda request: with_weights(request, np.arange(N_ROWS) % 3.0),
    "extra trees": lambda request: with_params(request, random_thresholds=True),
    "limits": lambda request: with_params(
        request, min_weight_fraction=0.02, min_impurity_decrease=0.001
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("n_classes", "missing_share"), [(2, 0.0), (2, 0.02), (5, 0.02)])
def test_merged_rows_give_the_same_trees(variant, n_classes, missing_share):
    request = VARIANTS[variant](repeated_rows(n_classes, missing_share))
    table = np.column_stack([request.bins.codes, request.targets.values])
    assert merge_rows(request).request.bins.shape[0] == len(np.unique(table, axis=0))
    assert_same_trees(grow_trees(request, "cpu"), grow_trees(request, "reference"), request)


def test_a_sampler_draws_the_original_rows():
    request = replace(repeated_rows(), sampler=Sampler(N_ROWS, (300,), False))
    unmerged = replace(request, cpu_tuning=CpuTuning(min_merged_rows=N_ROWS + 1))
    assert merge_rows(request) and not merge_rows(unmerged)
    assert_same_trees(grow_trees(request, "cpu"), grow_trees(unmerged, "cpu"), request)


def test_rows_stay_apart_where_their_number_matters_or_few_are_repeated():
    request = repeated_rows()
    numbers = Targets(request.targets.values.astype(float), 0, None)
    for other in [
        with_params(request, min_samples_leaf=2),
        with_params(request, min_samples_split=3),
        with_weights(request, np.full(N_ROWS, 0.3)),
        replace(request, features=Features(np.ones(3, bool), np.zeros(3, np.int8))),
        replace(request, targets=numbers, criterion=SQUARED_ERROR),
        replace(request, spare_bytes=0),
        repeated_rows(n_values=30),
    ]:
        assert merge_rows(other) is None
