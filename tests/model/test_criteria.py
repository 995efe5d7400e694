"""The criteria's descriptions on the host, and their modules in the reference."""

import inspect
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fasttree.criteria import CRITERIA, GINI, SQUARED_ERROR
from fasttree_kernels.reference.criteria import base, find_criterion
from fasttree_kernels.reference.histogram import Cuts
from fasttree_kernels.reference.medians import weighted_median
from fasttree_kernels.reference.quantiser import Quantiser


@pytest.mark.parametrize("name", CRITERIA)
def test_the_reference_has_a_complete_module_that_suits_the_description(name):
    description = CRITERIA[name]
    criterion = find_criterion(description.name)
    assert not inspect.isabstract(criterion)
    assert all(parent.__module__ == base.__name__ for parent in criterion.__bases__)
    assert issubclass(criterion, base.ClassCriterion) == description.is_classification
    assert criterion.stores_every_node == description.uses_medians
    assert pickle.loads(pickle.dumps(description)) is description


def test_a_merge_rule_must_suit_the_criterion():
    with pytest.raises(TypeError, match="is_classification"):
        replace(SQUARED_ERROR, merge_rule=GINI.merge_rule)
    with pytest.raises(TypeError, match="uses_medians"):
        replace(SQUARED_ERROR, uses_medians=True)


def test_listing_the_criteria_imports_no_numerics():
    script = "import sys, fasttree.criteria; assert not {'numpy', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("seed", range(30))
def test_the_medians_of_all_cuts_equal_those_of_each_side_alone(seed):
    random = np.random.default_rng(seed)
    n_rows = random.integers(4, 120)
    targets = random.integers(0, random.choice([3, 1000]), (n_rows, 1)).astype(float)
    weights = random.integers(1, random.choice([2, 9]), n_rows).astype(float)
    codes = np.append([0, 6], random.integers(7, size=n_rows - 2))

    absolute_error = find_criterion("absolute_error")
    scales = Quantiser(False, 0).choose_scales(None, weights, absolute_error.target_range(targets))
    criterion = absolute_error(targets, weights, 0, scales)
    order = random.permutation(np.unique(codes))
    places = np.arange(len(order) - 1)
    cuts = Cuts(criterion.histogram(codes, 8), order[None], np.zeros_like(places), places)
    medians = criterion.side_values(cuts)
    scores = criterion.scores(cuts)
    for place in places:
        is_left = np.isin(codes, order[: place + 1])
        cost = 0.0
        for side, rows in enumerate([is_left, ~is_left]):
            median = weighted_median(targets[rows, 0], weights[rows])
            assert medians[side, place] == median
            cost += weights[rows] @ np.abs(targets[rows, 0] - median)
        assert scores[place] == -cost * scales.target_scale
