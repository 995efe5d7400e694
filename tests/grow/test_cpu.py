"""The Numba kernels grow the reference's trees, on any number of threads."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plans import (
    EXTRAS,
    assert_same_trees,
    many_levels_plan,
    missing_alone_plan,
    random_plan,
    random_targets,
    with_extras,
)

from fasttree.criteria import ABSOLUTE_ERROR, GINI, SQUARED_ERROR
from fasttree.grow import grow_trees
from fasttree.grow.cpu import context
from fasttree.grow.cpu import depthwise as driver
from fasttree.grow.cpu import threaded as levels
from fasttree_kernels.records import Targets

SEEDS = st.integers(0, 2**31)


def check(plan, n_threads):
    trees = grow_trees(replace(plan, n_threads=n_threads), "cpu")
    assert_same_trees(trees, grow_trees(plan, "reference"), plan)


def check_on_shared_nodes(plan, n_threads):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(context, "_LEAST_SHARED_CELLS", 1)
        patch.setattr(levels, "_LEAST_CELLS_PER_JOB", 20)
        patch.setattr(levels, "_LEAST_SUBTREE_CELLS", 20)
        patch.setattr(driver, "_LIGHT_LANES", 20)
        patch.setattr(levels, "_WHOLE_SPARE_ROWS", 100)
        patch.setattr(levels, "_LEAST_ROWS_PER_JOB", 5)
        check(plan, n_threads)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(seed=SEEDS, n_threads=st.integers(1, 3))
def test_small_tables_at_any_depth(seed, n_threads):
    check(random_plan(seed), n_threads)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(seed=SEEDS, n_threads=st.integers(1, 5))
def test_large_tables(seed, n_threads):
    check(random_plan(seed, most_rows=30_000, most_depth=4), n_threads)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(seed=SEEDS, n_threads=st.integers(2, 7))
def test_threads_that_share_even_small_nodes(seed, n_threads):
    check_on_shared_nodes(random_plan(seed, most_depth=7, max_bins=255), n_threads)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(seed=SEEDS, n_threads=st.integers(1, 3))
def test_a_column_major_copy_of_the_bins(seed, n_threads):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(context, "_CACHED_BYTES", 0)
        check(random_plan(seed, most_rows=3000, most_depth=6), n_threads)


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(seed=SEEDS, budget=st.sampled_from([1, 50_000, 200_000]))
def test_a_tight_budget_for_histograms(seed, budget):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(context, "HISTOGRAM_BYTES", budget)
        check(random_plan(seed, most_rows=5000, most_depth=5), 2)


# These keep to bins of one byte, as each further variant of the kernels takes seconds to compile.
@pytest.mark.parametrize("extra", EXTRAS)
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(seed=SEEDS, max_bins=st.sampled_from([5, 255]))
def test_each_extra_feature(extra, seed, max_bins):
    check(with_extras(random_plan(seed, most_rows=200, max_bins=max_bins), seed, [extra]), 1)


@pytest.mark.parametrize("criterion", [SQUARED_ERROR, GINI])
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(seed=SEEDS)
def test_extra_features_together_on_shared_nodes(criterion, seed):
    plan = random_plan(seed, most_rows=600, most_depth=4, max_bins=100, criterion=criterion)
    check_on_shared_nodes(with_extras(plan, seed), 3)


@pytest.mark.parametrize("criterion", [SQUARED_ERROR, ABSOLUTE_ERROR])
def test_missing_values_alone_never_go_left_to_keep_a_constraint(criterion):
    check(missing_alone_plan(1, criterion), 1)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("n_rows", [30, 900])
def test_many_levels_in_their_own_order(n_rows, n_classes):
    check(many_levels_plan(n_rows, n_classes), 1)


def test_huge_nodes_of_a_forest_are_searched_in_parts(monkeypatch):
    monkeypatch.setattr(context, "MOST_CELLS_PER_CALL", 100)
    for seed in range(1, 6):
        plan = random_plan(seed, most_depth=5, max_bins=255, criterion=SQUARED_ERROR)
        check(replace(plan, seeds=np.arange(3)), 2)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(seed=SEEDS, n_classes=st.sampled_from([13, 300]), n_threads=st.integers(1, 2))
def test_many_classes_whose_rows_are_walked(seed, n_classes, n_threads):
    plan = random_plan(seed, most_rows=3000, most_depth=4, max_bins=255, criterion=GINI)
    random, (codes, _) = np.random.default_rng(seed), plan.bins
    weights = None if plan.bootstrap else random.integers(1, 4, len(codes)).astype(float)
    targets = Targets(random_targets(random, codes * 0.01, n_classes), n_classes, weights)
    params = plan.params._replace(random_thresholds=False)
    check_on_shared_nodes(replace(plan, targets=targets, params=params), n_threads)
