"""The Numba kernels grow the reference's trees, on any number of threads and by any path."""

import pickle
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from agreement import LONE_SPLITS, SHARED_NODES
from grow_requests import (
    EXTRAS,
    check,
    clustered_request,
    many_levels_request,
    missing_alone_request,
    random_request,
    random_table,
    random_targets,
    with_extras,
    with_lossy_values,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from fasttree import DecisionTreeRegressor, bin_table
from fasttree.criteria import ABSOLUTE_ERROR, GINI, SQUARED_ERROR
from fasttree.datasets import make_table
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.request import GrowRequest
from fasttree_kernels.records import GrowthParams, Targets

SEEDS = st.integers(0, 2**31)
NO_PRESORTING = {"max_presorted_rows": 0}


def count_paths(n_examples, check_example, **strategies):
    """Run `check_example` on drawn arguments, and add up the paths that it returns."""
    paths = Counter()

    @settings(max_examples=n_examples, derandomize=True, deadline=None, database=None)
    @given(arguments=st.fixed_dictionaries({"seed": SEEDS, **strategies}))
    def run(arguments):
        paths.update(check_example(**arguments))

    run()
    return paths


def test_small_tables_at_any_depth():
    def check_example(seed, n_threads):
        return check(random_request(seed), n_threads)

    paths = count_paths(60, check_example, n_threads=st.integers(1, 3))
    assert paths["tiny_nodes"] and paths["ranked_features"]


def test_large_tables():
    def check_example(seed, n_threads):
        return check(random_request(seed, max_rows=30_000, max_depth=4), n_threads)

    assert count_paths(25, check_example, n_threads=st.integers(1, 5))["subtractions"]


def test_threads_that_share_even_small_nodes():
    def check_example(seed, n_threads):
        return check(random_request(seed, max_depth=7, max_bins=255), n_threads, **SHARED_NODES)

    paths = count_paths(40, check_example, n_threads=st.integers(2, 7))
    assert paths["shared_nodes"] and paths["shared_searches"] and paths["halved_partitions"]


def test_threads_that_split_nodes_alone():
    def check_example(seed, n_threads):
        request = random_request(seed, max_depth=5, max_bins=255, criterion=SQUARED_ERROR)
        request = with_lossy_values(request, seed, 3000)
        if seed % 3:
            request = with_extras(request, seed, ["levels"])
        return check(request, n_threads, **LONE_SPLITS)

    paths = count_paths(24, check_example, n_threads=st.integers(2, 5))
    assert paths["lone_splits"] and paths["shared_nodes"]


def test_the_positions_of_nodes_do_not_depend_on_the_timing_of_threads():
    X, y = make_table(30_000, "regression")
    model = DecisionTreeRegressor(max_depth=14, random_state=0, n_jobs=6)
    assert len({pickle.dumps(model.fit(X, y)) for _ in range(4)}) == 1


def test_a_column_major_copy_of_the_bins():
    def check_example(seed, n_threads):
        request = random_request(seed, max_rows=3000, max_depth=6)
        return check(request, n_threads, min_column_copy_bytes=0)

    assert count_paths(20, check_example, n_threads=st.integers(1, 3))["column_reads"]


def test_a_tight_budget_for_histograms():
    def check_example(seed, budget):
        paths = check(random_request(seed, max_rows=5000, max_depth=5), 2, histogram_bytes=budget)
        assert budget > 1 or not paths["subtractions"]
        return paths

    budgets = st.sampled_from([1, 50_000, 200_000])
    assert count_paths(15, check_example, budget=budgets)["subtractions"]


# These keep to bins of one byte, as each further variant of the kernels takes seconds to compile.
@pytest.mark.parametrize("extra", EXTRAS)
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(seed=SEEDS, max_bins=st.sampled_from([5, 255]))
def test_each_extra_feature(extra, seed, max_bins):
    check(with_extras(random_request(seed, max_rows=200, max_bins=max_bins), seed, [extra]), 1)


@pytest.mark.parametrize("criterion", [SQUARED_ERROR, GINI], ids=lambda criterion: criterion.name)
def test_extra_features_together_on_shared_nodes(criterion):
    def check_example(seed):
        request = random_request(seed, max_rows=600, max_depth=4, max_bins=100, criterion=criterion)
        return check(with_extras(request, seed), 3, **SHARED_NODES)

    assert count_paths(20, check_example)["shared_nodes"]


@pytest.mark.parametrize("criterion", [SQUARED_ERROR, ABSOLUTE_ERROR])
def test_missing_values_alone_never_go_left_to_keep_a_constraint(criterion):
    check(missing_alone_request(1, criterion), 1)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("n_rows", [30, 900])
def test_many_levels_in_the_order_of_their_bins(n_rows, n_classes):
    check(many_levels_request(n_rows, n_classes), 1)


def test_huge_nodes_of_a_forest_are_searched_in_parts():
    paths = Counter()
    for seed in range(1, 6):
        request = random_request(seed, max_depth=5, max_bins=255, criterion=SQUARED_ERROR)
        paths += check(replace(request, seeds=np.arange(3)), 2, max_cells_per_call=100)
    assert paths["shared_nodes"] and paths["shared_searches"]


def test_many_classes_whose_rows_are_sorted():
    def check_example(seed, n_classes, n_threads):
        request = random_request(seed, max_rows=3000, max_depth=4, max_bins=255, criterion=GINI)
        random = np.random.default_rng(seed)
        codes = request.bins.codes
        weights = None if request.bootstrap else random.integers(1, 4, len(codes)).astype(float)
        targets = Targets(random_targets(random, codes * 0.01, n_classes), n_classes, weights)
        params = request.params._replace(random_thresholds=False)
        return check(replace(request, targets=targets, params=params), n_threads, **SHARED_NODES)

    n_classes = st.sampled_from([13, 300])
    paths = count_paths(20, check_example, n_classes=n_classes, n_threads=st.integers(1, 2))
    assert paths["sorted_nodes"]


@pytest.mark.parametrize("n_rows", [60, 900])
def test_many_classes_are_sorted_beside_a_categorical_feature_too(n_rows):
    assert check(many_levels_request(n_rows, 50), 1)["sorted_nodes"]


# ---- Inside bins


def test_zooming_and_refining():
    def check_example(seed, n_threads):
        request = with_lossy_values(random_request(seed, max_depth=6), seed)
        return check(request, n_threads, min_column_copy_bytes=0, **SHARED_NODES)

    paths = count_paths(40, check_example, n_threads=st.integers(1, 3))
    assert paths["zoomed_features"] and paths["refinements"] and paths["shared_nodes"]


def test_a_node_of_scattered_bins_zooms():
    request = clustered_request()
    check(request, 1)
    stump = replace(request, params=request.params._replace(max_depth=1))
    assert check(stump, 1)["zoomed_features"]


def test_tiny_nodes_inside_bins():
    def check_example(seed):
        request = with_lossy_values(random_request(seed), seed, max_rows=600)
        params = request.params._replace(max_depth=99, random_thresholds=False)
        return check(replace(request, params=params, seeds=request.seeds[:1]), 1, **NO_PRESORTING)

    assert count_paths(12, check_example)["tiny_nodes"]


@pytest.mark.parametrize("extra", EXTRAS)
def test_each_extra_feature_inside_bins(extra):
    def check_example(seed):
        criterion = SQUARED_ERROR if extra in ("poisson", "absolute") else None
        request = random_request(seed, max_depth=4, criterion=criterion)
        return check(with_extras(with_lossy_values(request, seed, 1200), seed, [extra]), 1)

    paths = count_paths(10, check_example)
    assert paths["zoomed_features"] and paths["refinements"]


def test_refining_where_the_rows_are_sorted_and_there_is_no_histogram():
    def check_example(seed):
        request = random_request(seed, max_depth=4, criterion=GINI)
        request = replace(request, targets=request.targets._replace(n_classes=300))
        request = with_lossy_values(request, seed, 1500)
        params = request.params._replace(random_thresholds=False)
        targets = request.targets._replace(weights=None)
        return check(replace(request, targets=targets, params=params), 1)

    paths = count_paths(8, check_example)
    assert paths["sorted_nodes"] and paths["refinements"]


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "u4", "i8", "u8", "f4"])
def test_values_of_any_type_and_stride(dtype):
    random = np.random.default_rng(0)
    X = random.integers(0, 30_000, (900, 4)).astype(dtype)[::-1, ::2]
    request = random_request(1, max_depth=7, criterion=SQUARED_ERROR)
    request = replace(
        request,
        bins=bin_table(X, 255).bins,
        lossy_values=list(X.T),
        targets=Targets(np.sin(X[:, 0] / 99), 0, None),
        params=request.params._replace(max_features=2, max_depth=7),
        bootstrap=None,
    )
    check(request, 1)
    assert check(request, 1, **NO_PRESORTING)["zoomed_features"]


def test_pure_bins_are_found_once_for_a_table(monkeypatch):
    x = np.random.default_rng(0).exponential(90, (6000, 1)).round()
    table = bin_table(x)
    model = DecisionTreeRegressor(random_state=0)
    expected = model.fit(table, np.sin(x[:, 0])).tree_.threshold
    monkeypatch.delattr("fasttree.grow.cpu.context.find_pure_bins")
    assert model.fit(table, np.sin(x[:, 0])).tree_.threshold.tolist() == expected.tolist()


def test_a_bin_is_mixed_if_threads_find_different_values_in_it():
    x = np.random.default_rng(0).exponential(90, 200_000).round()
    x[100_000:][x[100_000:] == 7] = 7.01
    request = replace(
        random_request(1, criterion=SQUARED_ERROR),
        bins=bin_table(x[:, None], 255).bins,
        lossy_values=[x],
        targets=Targets(x, 0, None),
        params=GrowthParams(1, False, 99, 2, 1, 0.0, 0.0),
        bootstrap=None,
        n_threads=2,
    )
    codes = request.bins.codes[:, 0]
    codes[x == 7.01] = codes[x == 7][0]
    bins = CpuContext(request).data.bins
    values = [np.unique(x[codes == code]) for code in range(255)]
    assert bins.is_mixed.tolist() == [len(held) > 1 for held in values]
    is_pure = np.array([len(held) == 1 for held in values])
    assert bins.pure_values[is_pure].tolist() == [held[0] for held in values if len(held) == 1]


def test_bins_of_one_value_need_no_zoom():
    """The minutes below 100 are common enough for a bin each, and only they have weight."""
    random = np.random.default_rng(0)
    minutes = np.r_[random.integers(100, size=6000), 100 + np.arange(400)].astype(float)
    request = random_request(1, criterion=SQUARED_ERROR)
    request = replace(
        request,
        bins=bin_table(minutes[:, None], 255).bins,
        lossy_values=[minutes],
        targets=Targets(random.normal(size=len(minutes)), 0, 1.0 * (minutes < 90)),
        params=GrowthParams(1, False, 99, 2, 1, 0.0, 0.0),
        bootstrap=None,
    )
    assert not request.bins.edges.lossless[0]
    paths = check(request, 1)
    assert not paths["zoomed_features"] and not paths["refinements"]


# ---- Extra trees, searched in lanes


def as_extra_trees(request, **params):
    return replace(request, params=request.params._replace(random_thresholds=True, **params))


def test_extra_trees_need_no_histograms():
    def check_example(seed, has_values):
        request = random_request(seed, max_depth=7, max_bins=255)
        if has_values:
            request = with_lossy_values(request, seed, max_rows=700)
        paths = check(as_extra_trees(replace(request, seeds=request.seeds[:1])), 1)
        assert paths["lane_searches"] and not paths["ranked_features"]
        return paths

    count_paths(20, check_example, has_values=st.booleans())


@pytest.mark.parametrize(("n_features", "max_bins"), [(40, 255), (70, 255), (20, 999), (40, 999)])
@pytest.mark.parametrize("max_features", [11, None])
def test_extra_trees_on_rows_of_any_length(n_features, max_bins, max_features):
    random = np.random.default_rng(n_features)
    X = random_table(random, 400, n_features)
    bins = bin_table(X, max_bins).bins
    params = GrowthParams(max_features or n_features, True, 4, 2, 1, 0.0, 0.0)
    targets = Targets(random.normal(size=len(X)), 0, None)
    request = GrowRequest(bins, targets, SQUARED_ERROR, params, np.arange(1))
    assert check(request, 1, min_column_copy_bytes=0)["lane_searches"]


def test_extra_trees_without_spare_memory_use_histograms():
    request = as_extra_trees(random_request(1, max_bins=255, criterion=SQUARED_ERROR))
    assert not check(replace(request, spare_bytes=0), 1)["lane_searches"]
