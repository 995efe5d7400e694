"""The model layer on trees of any criterion, grown with categories, outputs and constraints."""

from dataclasses import replace

import numpy as np
import pytest
from grow_requests import assert_same_trees, random_request, with_extras
from sklearn.tree import DecisionTreeRegressor

from fasttree import bin_table
from fasttree.criteria import SQUARED_ERROR
from fasttree.data.in_memory import table_from_memory
from fasttree.grow import best_first, cpu, grow_trees
from fasttree.grow.best_first import grow_best_first
from fasttree.grow.request import GrowRequest
from fasttree.model.monotonic import clip_values
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import map_trees, take_tree
from fasttree.model.predict import find_leaves, predict_values
from fasttree.model.pruning import keep_best_first, prune_by_cost, pruning_path
from fasttree.model.tree_view import TreeView
from fasttree_kernels.records import GrowthParams, Targets


def problem(seed):
    request = with_extras(random_request(seed, max_rows=120), seed)
    n_classes = request.targets.n_classes
    other_counts = (2, 4)[: request.n_outputs - 1]
    if not n_classes:
        return request, OutputSpec((0,) * request.n_outputs)
    return request, OutputSpec((n_classes - sum(other_counts), *other_counts))


def rows_of(request):
    """Rows that fall in the request's bins."""
    codes, edges = request.bins
    categorical = request.features.categorical
    n_bins = np.diff(edges.starts)
    values = np.where(
        categorical, codes, edges.uppers[edges.starts[:-1] + codes.clip(0, n_bins - 1)]
    )
    return np.where(codes == n_bins, np.nan, values)


def traverse_view(view, row, n_bins):
    node = 0
    while (feature := view.feature[node]) >= 0:
        assert view.splits_by_level[node] == np.isnan(view.threshold_or_nan[node])
        if np.isnan(x := row[feature]):
            goes_left = view.missing_go_to_left[node]
        elif view.splits_by_level[node]:
            goes_left = view.levels_go_to_left(node, n_bins[feature])[int(x)]
        else:
            goes_left = x <= view.threshold_or_nan[node]
        node = (view.children_left if goes_left else view.children_right)[node]
    return node


@pytest.mark.parametrize("seed", range(40))
def test_a_pruned_tree_describes_the_rows_that_reach_its_leaves(seed):
    request, output_spec = problem(seed)
    request = replace(request, bootstrap=None, seeds=request.seeds[:1])
    grown = grow_trees(request, "cpu")
    criterion = request.criterion
    X = rows_of(request)
    alphas, _ = pruning_path(grown, output_spec, criterion)
    tree = prune_by_cost(grown, output_spec, criterion, np.median(alphas), 1)
    view = TreeView(tree, X.shape[1], output_spec, criterion)
    leaves = view.node_ids(find_leaves(tree, table_from_memory(X), 1, "cpu")[:, 0])
    n_bins = np.diff(request.bins.edges.starts)
    assert leaves.tolist() == [traverse_view(view, row, n_bins) for row in X]
    counted = np.ones(len(X)) if request.targets.weights is None else request.targets.weights > 0
    assert np.array_equal(counted @ view.decision_path(leaves), view.n_node_samples)
    predicted = predict_values(tree, table_from_memory(X), output_spec, 1, "cpu").reshape(
        len(X), -1
    )
    shown = np.hstack([view.value[leaves, k, :n] for k, n in enumerate(view.n_classes)])
    np.testing.assert_allclose(predicted, shown, rtol=1e-14)


@pytest.mark.parametrize("seed", range(40))
def test_best_first_growth_equals_picking_from_full_trees(seed, monkeypatch):
    monkeypatch.setattr(best_first, "_SPARE_DEPTH", seed % 2)
    request, output_spec = problem(seed)
    n_leaves = (2, 4, 7, 16, 500)[seed % 5]
    finished = []
    trees = grow_best_first(
        replace(request, on_progress=finished.append), cpu.grow, output_spec, n_leaves
    )

    def pick(tree):
        return keep_best_first(tree, output_spec, request.criterion, n_leaves).tree

    assert_same_trees(trees, map_trees(pick, grow_trees(request, "reference"), 1), request)
    assert sum(finished) == len(request.seeds)


@pytest.mark.parametrize("seed", range(40, 70))
def test_pruned_and_clipped_trees_are_the_same_on_every_back_end(seed):
    request, output_spec = problem(seed)

    def finish(backend):
        pruned = prune_by_cost(
            grow_trees(request, backend), output_spec, request.criterion, 0.005, 2
        )
        return clip_values(pruned, output_spec, request.features.directions, 2)

    assert_same_trees(finish("cpu"), finish("reference"), request)


def lopsided_request(scale=1.0):
    X = np.arange(250.0)[:, None]
    y = 3 ** (X[:, 0] - 225).clip(0) + np.random.default_rng(0).random(250)
    params = GrowthParams(1, False, 2**31 - 1, 2, 1, 0.0, 0.0)
    targets = Targets(scale * y, 0, None)
    return GrowRequest(bin_table(X).bins, targets, SQUARED_ERROR, params, np.arange(2)), X, y


@pytest.mark.parametrize("scale", [1e-300, 1e-155, 1, 1e150, 1e290])
def test_best_first_growth_follows_a_deep_branch(scale):
    request, X, y = lopsided_request(scale)
    expected = DecisionTreeRegressor(max_leaf_nodes=16).fit(X, y)
    assert expected.get_depth() == 15
    trees = grow_best_first(request, cpu.grow, OutputSpec((0,)), 16)
    values = predict_values(take_tree(trees, 1), table_from_memory(X), OutputSpec((0,)), 1, "cpu")
    np.testing.assert_allclose(values / scale, expected.predict(X))


@pytest.mark.parametrize(("margin", "n_passes"), [(best_first._MARGIN, 2), (300, 3)])
def test_a_deeper_pass_skips_weak_splits_unless_it_runs_short(margin, n_passes, monkeypatch):
    grown = []

    def grow(request):
        grown.append(cpu.grow(request))
        return grown[-1]

    monkeypatch.setattr(best_first, "_MARGIN", margin)
    # The shallow tree's weakest split is among the other half's, and not in the deep branch.
    request, X, y = lopsided_request()
    y[:112] = -1e13 - 1e5 * X[:112, 0]
    request = replace(request, targets=Targets(y, 0, None))
    trees = grow_best_first(request, grow, OutputSpec((0,)), 16)
    assert trees.node_starts.tolist() == [0, 31, 62]
    assert len(grown) == n_passes
    assert grown[1].node_starts[1] < 60
