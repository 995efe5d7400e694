import pickle
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from fitted_trees import (
    PROBLEMS,
    REGRESSION,
    assert_same_view,
    chain,
    fit_sklearn,
    from_sklearn,
    view_of,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_graphviz

from fasttree.criteria import ENTROPY, GINI, POISSON, SQUARED_ERROR
from fasttree.model.output_spec import OutputSpec
from fasttree.model.tree_view import TreeView


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
@pytest.mark.parametrize("depthwise", [False, True])
def test_arrays_equal_scikit_learns(problem, depthwise):
    model, X = fit_sklearn(*problem)
    view = view_of(from_sklearn(model, depthwise), model)
    assert_same_view(view, model.tree_)
    assert np.array_equal(view.compute_node_depths(), model.tree_.compute_node_depths())
    assert (view.decision_path(model.apply(X)) != model.decision_path(X)).nnz == 0


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_export_graphviz_reads_it(n_classes):
    X = np.random.default_rng(0).normal(size=(61, 2))
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    model = kind(max_depth=2).fit(X, np.arange(61) % (n_classes or 7))
    view = view_of(from_sklearn(model), model)
    ours = SimpleNamespace(tree_=view, criterion=model.criterion, fit=None)
    ours.__sklearn_tags__ = model.__sklearn_tags__
    style = {"filled": True, "proportion": True}
    assert export_graphviz(ours, **style) == export_graphviz(model, **style)


def test_a_large_offset_costs_the_impurities_no_precision():
    rng = np.random.default_rng(0)
    values = 1e12 + rng.integers(4, size=20)
    weights = rng.integers(1, 9, size=20)
    view = TreeView(chain(values, weights), 1, REGRESSION, SQUARED_ERROR)
    for first in range(19):
        exact = [Fraction(value) for value in np.repeat(values[first:], weights[first:])]
        mean = sum(exact) / len(exact)
        variance = sum((value - mean) ** 2 for value in exact) / len(exact)
        assert view.impurity[2 * first] == pytest.approx(float(variance), rel=1e-13)
        assert view.value[2 * first, 0, 0] == pytest.approx(float(mean), rel=2e-16)


@pytest.mark.parametrize("target_scale", [1e-300, 1e-12, 1e200, 4e307])
@pytest.mark.parametrize("weight_scale", [1e-310, 1e-200, 1e300])
def test_importances_ignore_the_scales(target_scale, weight_scale):
    def view(target_scale, weight_scale):
        values = np.array([-4, 4, 1, 3])
        weights = np.array([3, 1, 2, 5])
        tree = chain(values * target_scale, weights * weight_scale, features=[0, 1, 2])
        return TreeView(tree, 3, REGRESSION, SQUARED_ERROR)

    plain = view(1, 1)
    scaled = view(target_scale, weight_scale)
    expected = plain.compute_feature_importances()
    np.testing.assert_allclose(scaled.compute_feature_importances(), expected, rtol=1e-11)
    np.testing.assert_allclose(scaled.value / target_scale, plain.value, rtol=1e-11)
    assert not np.isnan(scaled.impurity).any()


@pytest.mark.parametrize(("n_classes", "criterion"), [(0, SQUARED_ERROR), (2, GINI), (3, ENTROPY)])
def test_weights_far_apart_and_splits_without_gain(n_classes, criterion):
    uneven = TreeView(
        chain([0, 1, 0], [1e100, 1e-100, 1e-100]), 1, OutputSpec((n_classes,)), criterion
    )
    assert uneven.compute_feature_importances().tolist() == [1]
    assert uneven.value[2, 0, min(1, n_classes)] == 0.5
    useless = TreeView(chain([1, 1, 1], [0.1, 0.7, 0.3]), 1, OutputSpec((n_classes,)), criterion)
    assert useless.compute_feature_importances().tolist() == [0]


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_poisson_impurities_keep_their_precision(scale):
    near = TreeView(chain(scale * np.array([2.0**30 - 1, 2.0**30 + 1])), 1, REGRESSION, POISSON)
    assert near.impurity[0] / scale == pytest.approx(2.0**-31, rel=1e-6)
    far = TreeView(chain(scale * np.array([1e-30, 2.0])), 1, REGRESSION, POISSON)
    assert far.impurity[0] / scale == pytest.approx(np.log(2))


def test_a_chain_of_depth_100000():
    view = TreeView(chain(np.arange(100_001)), 1, REGRESSION, SQUARED_ERROR)
    assert view.max_depth == 100_000
    assert view.n_node_samples[0] == 100_001
    assert view.impurity[0] == pytest.approx(np.arange(100_001).var())
    assert view.decision_path(np.array([200_000, 1])).getnnz(axis=1).tolist() == [100_001, 2]


def test_importances_need_no_table_of_nodes_by_classes():
    n_classes = 2_000_000  # That table would take 6.4 TB.
    view = TreeView(chain(np.arange(200_000) % 4 * 500_000), 1, OutputSpec((n_classes,)), GINI)
    assert view.impurity[0] == pytest.approx(0.75)
    assert view.compute_feature_importances(normalize=False) == pytest.approx([0.75])


def test_a_pickle_holds_none_of_the_built_arrays():
    view = TreeView(chain(np.arange(100)), 1, REGRESSION, SQUARED_ERROR)
    size = len(pickle.dumps(view))
    value = view.value
    assert len(pickle.dumps(view)) == size
    assert np.array_equal(pickle.loads(pickle.dumps(view)).value, value)
