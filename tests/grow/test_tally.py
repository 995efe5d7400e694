"""Nodes that add their rows up in a tally grow the reference's trees."""

from dataclasses import replace

import numpy as np
import pytest
from agreement import SHARED_NODES
from grow_requests import check, random_targets, with_extras

from fasttree import bin_table
from fasttree.criteria import GINI, SQUARED_ERROR
from fasttree.grow.request import GrowRequest
from fasttree_kernels.records import GrowthParams, Targets

ALWAYS = {"tally_line_cost": 0}
NEVER = {"tally_line_cost": 10**9}

# How many values each column has.
COLUMNS = {
    "one run": [200] * 8,
    "bands of runs": [200] * 45,
    "bands of groups": [2] * 70 + [3, 16, 1],
    "a group at the end of the row": [200] * 9 + [3, 2],
    "mixed": [2, 200, 15, 3, 1, 40, 2, 2, 9] * 3,
}


def request_for(n_values, n_classes, n_rows=5000, weights=None):
    random = np.random.default_rng(len(n_values))
    X = random.integers(0, n_values, (n_rows, len(n_values))).astype(float)
    X[::7, ::5] = np.nan
    y = random_targets(random, random.permuted(X, axis=1), n_classes)
    return GrowRequest(
        bins=bin_table(X, 255).bins,
        targets=Targets(y, n_classes, weights),
        criterion=GINI if n_classes else SQUARED_ERROR,
        params=GrowthParams(len(n_values), False, 3, 2, 1, 0.0, 0.0),
        seeds=np.arange(1),
        bootstrap=None,
    )


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("columns", COLUMNS)
def test_each_layout_of_lines(columns, n_classes):
    request = request_for(COLUMNS[columns], n_classes)
    assert check(request, 1, **ALWAYS)["tallied_blocks"]
    assert not check(request, 1, **NEVER)["tallied_blocks"]


@pytest.mark.parametrize("n_classes", [0, 3])
def test_several_outputs(n_classes):
    request = with_extras(request_for(COLUMNS["mixed"], n_classes), 0, ["outputs"])
    assert check(request, 1, **ALWAYS)["tallied_blocks"]


def test_shared_nodes():
    paths = check(request_for(COLUMNS["mixed"], 0), 2, **ALWAYS, **SHARED_NODES)
    assert paths["tallied_blocks"] and paths["shared_nodes"]


@pytest.mark.parametrize("weight", [1, 15, 17, 10_000])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_word_never_overflows(weight, sign):
    """Nearly all rows share their words, and have the target that is furthest from the centre."""
    n_rows = 70_000 // min(weight, 10)
    weights = np.r_[np.full(n_rows - 2000, weight), np.ones(2000)]
    request = request_for([2] * 8, 0, n_rows, weights)
    request.bins.codes[:-500] = 0
    y = sign * np.r_[np.ones(n_rows - 500), np.linspace(-1, 1, 500)]
    request = replace(request, targets=request.targets._replace(values=y))
    assert check(request, 1, **ALWAYS)["tallied_blocks"]
