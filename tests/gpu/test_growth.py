"""The GPU kernels grow the reference's trees."""

from dataclasses import replace

import numpy as np
import pytest
from gpu_growth import EXTRAS, check, make_request, seeds
from grow_requests import (
    FADING_CRITERIA,
    assert_same_trees,
    fading_penalty_request,
    many_levels_request,
    missing_alone_request,
    random_request,
    with_extras,
)

from fasttree.bootstrap import Bootstrap
from fasttree.criteria import ABSOLUTE_ERROR, SQUARED_ERROR
from fasttree.grow import grow_trees
from fasttree.grow.cuda import sizing
from fasttree_kernels.gpu.node.state import SEARCH_ON
from fasttree_kernels.gpu.split.categorical import CODE_ORDER
from fasttree_kernels.records import FEATURE_MASK, Bins, Edges, Features


def task_values(device, launches, search, field):
    """The values of one field in the tasks that the kernel named `search` has searched."""
    values = set()
    for launch in launches[search]:
        frontier = launch["frontier"]
        if search == "search_tiny":
            numbers = frontier.tiny_tasks[: launch["n_tiny"]]
        else:
            numbers = frontier.large_tasks[launch["batch"].first_slot :][: launch["batch"].n_slots]
        values.update(device.download(frontier.tasks.column(field)[numbers]).tolist())
    return values


@pytest.mark.parametrize("part", range(4))
def test_small_tables_at_any_depth(device, launches, part):
    for seed in seeds(device, part, 12):
        check(random_request(seed, max_rows=400))
    assert launches["search_tiny"]


@pytest.mark.parametrize("part", range(4, 8))
def test_tables_of_many_chunks(device, launches, part):
    for seed in seeds(device, part, 4):
        check(random_request(seed, max_rows=12_000, max_depth=4))
    assert any(launch["batch"].n_chunks for launch in launches["build_histograms"])


@pytest.mark.parametrize("extra", EXTRAS)
def test_each_extra_feature(device, extra):
    for seed in seeds(device, 8, 10):
        check(with_extras(random_request(seed, max_rows=300), seed, [extra]))


@pytest.mark.parametrize("part", range(9, 13))
def test_extra_features_together(device, part):
    for seed in seeds(device, part, 4):
        check(with_extras(random_request(seed, max_rows=6000, max_depth=4), seed, EXTRAS))


def levels_request(level_counts, n_rows, n_classes, **settings):
    """Categorical features of so many levels and NaN, and last an ordered one of 20 values."""
    random = np.random.default_rng(0)
    n_bins = np.array([*level_counts, 20])
    codes = random.integers(n_bins + 1, size=(n_rows, len(n_bins))).astype(np.uint16)
    codes[:2] = n_bins - 1, n_bins
    values = np.concatenate([np.arange(n, dtype=np.float64) for n in n_bins])
    everywhere = np.ones(len(n_bins), bool)
    edges = Edges(np.r_[0, n_bins.cumsum()], values, values, everywhere, everywhere)
    y = (codes[:, 0] % 5 + (codes[:, -1] > 18)) % 5
    return replace(
        make_request(np.zeros(codes.shape), y, n_classes, **settings),
        bins=Bins(codes, edges),
        features=Features(n_bins != 20, np.zeros(len(n_bins), np.int8)),
    )


@pytest.mark.parametrize(
    ("n_levels", "n_rows", "n_classes"),
    [(3000, 20_000, 0), (3000, 20_000, 5), (65_535, 300, 5), (65_535, 300_000, 0)],
)
def test_thousands_of_levels(device, n_levels, n_rows, n_classes):
    trees = check(levels_request([n_levels], n_rows, n_classes, max_depth=1 + (n_rows < 100_000)))
    assert n_rows < 1000 or trees.nodes["feature"][0] & FEATURE_MASK == 0


@pytest.mark.parametrize("max_features", [3, 6])
def test_features_of_many_levels_do_not_widen_the_others(device, launches, max_features):
    request = levels_request([700, 9, 300, 30, 4], 6000, 0, max_features=max_features, max_depth=4)
    check(replace(request, seeds=np.arange(3)))
    layout = launches["scan_histograms"][0]["fit"].layout
    assert (layout.width, layout.total_width) == (31, max_features * 31 + 701 + 301)


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [case for case in FADING_CRITERIA if case[0].runs_on_gpu]
)
def test_the_penalty_fades_for_a_score_beyond_chance(device, criterion, n_classes):
    check(fading_penalty_request(criterion, n_classes))


def test_too_little_memory_for_the_sets_of_many_levels_is_refused(device, monkeypatch):
    monkeypatch.setattr(device, "free_bytes", lambda: 1 << 28)
    with pytest.raises(MemoryError, match=r"64 KiB a leaf .* levels.*min_samples_leaf"):
        grow_trees(levels_request([65_535], 10_000, 0), "cuda")


@pytest.mark.parametrize("n_outputs", [40, 1100])
def test_more_outputs_than_shared_memory_holds(device, launches, n_outputs):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 2))
    check(make_request(X, random.normal(size=(60, n_outputs)), 0, max_depth=3, max_bins=8))
    assert launches["build_histograms"]  # With one output, 60 rows would be a tiny node.


def test_missing_values_alone_never_go_left_to_keep_a_constraint(device):
    check(missing_alone_request(100))


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize(("n_rows", "search"), [(60, "search_tiny"), (900, "scan_histograms")])
def test_many_levels_in_the_order_of_their_codes(device, launches, n_rows, search, n_classes):
    check(many_levels_request(n_rows, n_classes))
    assert CODE_ORDER in task_values(device, launches, search, "level_order")


def test_a_criterion_that_does_not_run_on_the_gpu_is_refused(device):
    request = make_request(np.eye(2), np.arange(2), 0)
    with pytest.raises(ValueError, match="absolute_error"):
        grow_trees(replace(request, criterion=ABSOLUTE_ERROR), "cuda")
    with pytest.raises(ValueError, match="squared_error"):
        grow_trees(replace(request, criterion=replace(SQUARED_ERROR, runs_on_gpu=False)), "cuda")


@pytest.mark.parametrize(
    ("n_classes", "max_bins"), [(0, 20_000), (2, 65_535), (3, 20_000), (300, 255), (2000, 16)]
)
def test_histograms_larger_than_shared_memory(device, launches, n_classes, max_bins):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 2))
    X[::9, 0] = np.nan
    y = X[:, 1] + random.normal(size=len(X))
    if n_classes:
        y = y.argsort().argsort() * n_classes // len(y)
    request = make_request(X, y, n_classes, max_depth=2, max_bins=max_bins)
    check(request)
    assert launches["build_histograms"][0]["tiling"].n_tiles > 1


def test_the_larger_siblings_histogram_is_found_by_subtraction(device, launches):
    X = np.random.default_rng(0).normal(size=(1500, 3))
    check(make_request(X, X.sum(axis=1), 0, max_depth=3, max_bins=16))
    assert task_values(device, launches, "scan_histograms", "is_derived") == {0, 1}


def test_large_nodes_search_on_past_constant_features(device, launches):
    random = np.random.default_rng(0)
    X = np.zeros((1500, 23))
    X[:, [4, 20]] = random.integers(0, 3, (1500, 2))
    check(make_request(X, random.normal(size=1500), 0, max_features=3))
    assert SEARCH_ON in task_values(device, launches, "scan_histograms", "feature")


@pytest.mark.parametrize("n_rows", [50, 1500])
def test_a_feature_that_varies_ends_the_draws_even_if_it_cannot_split(device, n_rows):
    X = np.zeros((n_rows, 12))
    X[0, :3] = 1  # Too few rows for a leaf.
    X[:, 3] = np.arange(n_rows) % 2
    request = make_request(X, X[:, 3], 0, max_features=2)
    params = request.params._replace(min_samples_leaf=5)
    request = replace(request, params=params, seeds=np.arange(20))
    assert set(np.diff(check(request).node_starts)) == {1, 3}


@pytest.mark.parametrize("max_features", [2, 4])
def test_trees_and_histograms_in_several_batches(device, launches, monkeypatch, max_features):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 4))
    request = make_request(X, X.sum(axis=1) > 0, 2, max_features, max_depth=6, max_bins=16)
    request = replace(request, seeds=np.arange(5), bootstrap=Bootstrap.over(3000, 3000))
    monkeypatch.setattr(sizing, "_MAX_HISTOGRAM_BYTES", 4200)
    monkeypatch.setattr(sizing, "_MAX_BATCH_ENTRIES", 6000)
    finished = []
    check(replace(request, on_progress=finished.append))
    assert finished[:3] == [1, 2, 2]
    assert any(launch["batch"].first_slot > 0 for launch in launches["scan_histograms"])


def test_a_second_run_gives_the_same_bits(device):
    request = random_request(11, max_rows=3000, max_depth=6, criterion=SQUARED_ERROR)
    for first, second in zip(grow_trees(request, "cuda"), grow_trees(request, "cuda"), strict=True):
        assert first.tobytes() == second.tobytes()


def test_features_that_the_cipher_shuffles(device):
    random = np.random.default_rng(0)
    X = random.normal(size=(80, 300)) * (random.random(300) < 0.3)
    request = make_request(X, random.normal(size=80), 0, max_features=3)
    assert_same_trees(grow_trees(request, "cpu"), check(request), request)
