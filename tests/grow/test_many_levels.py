"""The CPU grows the reference's trees on a column of thousands of levels."""

from dataclasses import replace

import numpy as np
import pytest
from agreement import SHARED_NODES
from grow_requests import (
    FADING_CRITERIA,
    assert_same_trees,
    fading_penalty_request,
    wide_column_request,
)

from fasttree.grow import cpu, grow_trees
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.request import CpuTuning
from fasttree.model.packing import has_level_set, join_trees
from fasttree_kernels.records import LISTED, MAX_LEVEL_BINS

EFFECTS = {
    "normal": lambda random, n: random.normal(size=n),
    "tied": lambda random, n: random.integers(3, size=n).astype(np.float64),
    "heavy tail": lambda random, n: random.lognormal(0, 6, n),
    "outlier": lambda random, n: np.r_[1e9, random.normal(size=n - 1)],
}


def check(request):
    """Compare with the reference, and return how often each fast path ran on one thread."""
    expected = grow_trees(request, "reference")
    shared = replace(request, n_threads=2, cpu_tuning=CpuTuning(**SHARED_NODES))
    assert_same_trees(grow_trees(shared, "cpu"), expected, request)
    context = CpuContext(request)
    assert_same_trees(join_trees(cpu.grow_in(context)), expected, request)
    return context.count_paths()


@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize(("n_levels", "n_rows"), [(300, 3000), (5000, 4000)])
def test_levels_are_sorted_however_their_means_spread(effects, n_levels, n_rows):
    check(wide_column_request(n_levels, n_rows, EFFECTS[effects], max_depth=5))


@pytest.mark.parametrize(("n_rows", "max_depth"), [(300, 99), (150_000, 2)])
def test_the_most_levels(n_rows, max_depth):
    check(wide_column_request(MAX_LEVEL_BINS, n_rows, EFFECTS["normal"], max_depth))


@pytest.mark.parametrize(
    "settings", [{}, {"min_samples_leaf": 2, "min_samples_split": 4}, {"random_thresholds": True}]
)
def test_a_wide_column_leaves_the_others_their_fast_paths(settings):
    request = wide_column_request(1500, 700, lambda random, n: random.normal(0, 0.3, n))
    paths = check(replace(request, params=request.params._replace(**settings)))
    assert paths["subtractions"] > 3
    assert paths["tiny_nodes"] or "random_thresholds" in settings


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize(("n_levels", "has_lists"), [(512, False), (MAX_LEVEL_BINS, True)])
def test_the_sets_of_a_wide_column_follow_what_the_nodes_hold(backend, n_levels, has_lists):
    trees = grow_trees(wide_column_request(n_levels, 300, EFFECTS["normal"]), backend)
    flags = trees.nodes["feature"][has_level_set(trees.nodes)]
    assert len(flags) > 100 and ((flags & LISTED != 0) == has_lists).all()
    assert len(trees.level_sets) <= (2 if has_lists else 8) * len(flags)


@pytest.mark.parametrize(("criterion", "n_classes"), FADING_CRITERIA)
def test_the_penalty_fades_for_a_score_beyond_chance(criterion, n_classes):
    request = fading_penalty_request(criterion, n_classes)
    check(request)
    assert has_level_set(grow_trees(request, "reference").nodes)[0]


@pytest.mark.parametrize(("criterion", "n_classes"), FADING_CRITERIA)
def test_the_penalty_stays_for_levels_of_noise(criterion, n_classes):
    request = fading_penalty_request(criterion, n_classes)
    np.random.default_rng(0).shuffle(request.bins.codes[:, 0])
    assert not has_level_set(grow_trees(request, "reference").nodes)[0]
