import numpy as np
import pytest
from fitted_trees import (
    PROBLEMS,
    REGRESSION,
    assert_same_view,
    chain,
    fit_sklearn,
    from_sklearn,
    make_problem,
    output_spec_of,
    view_of,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fasttree.criteria import CRITERIA, GINI, SQUARED_ERROR
from fasttree.data.in_memory import table_from_memory
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import join_trees, take_tree
from fasttree.model.predict import predict_values
from fasttree.model.pruning import keep_best_first, prune_by_cost, pruning_path
from fasttree.model.tree_view import TreeView


def described(model):
    return from_sklearn(model, depthwise=True), output_spec_of(model), CRITERIA[model.criterion]


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_the_path_and_the_pruned_trees_equal_scikit_learns(problem):
    model, _ = fit_sklearn(*problem)
    alphas, impurities = pruning_path(*described(model))
    expected = model.cost_complexity_pruning_path(*make_problem(*problem))
    np.testing.assert_allclose(alphas, expected["ccp_alphas"], atol=1e-13, strict=True)
    np.testing.assert_allclose(impurities, expected["impurities"], atol=1e-13, strict=True)
    for alpha in alphas[alphas > 1e-9][::-9]:
        pruned = view_of(prune_by_cost(*described(model), alpha, 1), model)
        assert_same_view(pruned, fit_sklearn(*problem, ccp_alpha=alpha * (1 + 1e-9))[0].tree_)


@pytest.mark.parametrize("problem", [("absolute_error", (0, 0)), ("gini", (4,))], ids=str)
def test_forests_are_pruned_tree_by_tree(problem):
    forest, _ = fit_sklearn(*problem, "RandomForest", n_estimators=5)
    expected, _ = fit_sklearn(*problem, "RandomForest", n_estimators=5, ccp_alpha=0.0077)
    trees = prune_by_cost(*described(forest), 0.0077, 2)
    for number, member in enumerate(expected):
        assert_same_view(view_of(take_tree(trees, number), forest), member.tree_)
    assert len(trees.mixed_shares) == len(from_sklearn(expected).mixed_shares)


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
@pytest.mark.parametrize("n_leaves", [2, 3, 12])
def test_best_first_finds_scikit_learns_leaves(problem, n_leaves):
    model, X = fit_sklearn(*problem, min_samples_leaf=8)
    expected, _ = fit_sklearn(*problem, min_samples_leaf=8, max_leaf_nodes=n_leaves)
    trees = keep_best_first(*described(model), n_leaves).tree, from_sklearn(expected)
    assert len(trees[0].nodes) == len(trees[1].nodes)
    ours, theirs = (
        predict_values(t, table_from_memory(X), output_spec_of(model), 1, "cpu") for t in trees
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
@pytest.mark.parametrize("nudge", [-1e-14, 0, 1e-14])
def test_equal_gains_go_to_the_earlier_split(scale, nudge):
    X = np.arange(4)[:, None]
    y = [0, 1, 10, 11]
    tree = from_sklearn(DecisionTreeRegressor().fit(X, y))
    tree.nodes["value"][tree.nodes["link"] == 0] *= scale * np.array([1, 1 + nudge, 1, 1])
    best = keep_best_first(tree, REGRESSION, SQUARED_ERROR, 3).tree
    values = predict_values(best, table_from_memory(X), REGRESSION, 1, "cpu")
    np.testing.assert_allclose(values / scale, [0, 1, 10.5, 10.5])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_merged_classes_of_equal_weight_tie_exactly(n_classes):
    for seed in range(20):
        y = np.random.default_rng(seed).permutation(np.arange(66) % n_classes)
        model = DecisionTreeClassifier(min_samples_leaf=3).fit(np.arange(66)[:, None], y)
        root = prune_by_cost(*described(model), 1.0, 1)
        shares = predict_values(root, table_from_memory([[0]]), output_spec_of(model), 1, "cpu")
        assert shares.tolist() == [[1 / n_classes] * n_classes]


def test_small_integer_weights_widen_as_they_merge():
    trees = join_trees([chain(np.arange(300) % 2), chain([1])])
    pruned = prune_by_cost(trees, OutputSpec((2,)), GINI, 1.0, 1)
    assert pruned.leaf_weights.tolist() == [300, 1]
    assert pruned.leaf_weights.dtype == np.uint16


def test_a_chain_of_depth_100000():
    tree = chain(np.arange(100_001)[::-1] ** 2)
    alphas, impurities = pruning_path(tree, REGRESSION, SQUARED_ERROR)
    assert (np.diff(alphas) >= 0).all()
    assert impurities[-1] == pytest.approx(TreeView(tree, 1, REGRESSION, SQUARED_ERROR).impurity[0])
    assert len(prune_by_cost(tree, REGRESSION, SQUARED_ERROR, alphas[-1], 1).nodes) == 1
