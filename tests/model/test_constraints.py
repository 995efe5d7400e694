import numpy as np
import pytest
from fitted_trees import (
    REGRESSION,
    assert_same_view,
    chain,
    fit_sklearn,
    from_sklearn,
    make_problem,
    output_spec_of,
    view_of,
)

from fasttree.criteria import SQUARED_ERROR
from fasttree.data.in_memory import table_from_memory
from fasttree.model.monotonic import clip_values
from fasttree.model.packing import join_trees, take_tree
from fasttree.model.predict import predict_values
from fasttree.model.tree_view import TreeView

DIRECTIONS = np.array([1, -1, 0, 0], np.int8)
PROBLEMS = [("squared_error", (0,)), ("poisson", (0,)), ("gini", (2,)), ("entropy", (2,))]


def unclipped(model, problem):
    """scikit-learn's constrained tree, with the values that its nodes' rows have."""
    X, y, weights = make_problem(*problem)
    tree = from_sklearn(model)
    paths = model.decision_path(X).toarray().T * weights
    ids = view_of(tree, model).node_ids(np.arange(len(tree.nodes)))
    if model.criterion == "absolute_error":
        medians = [np.quantile(y, 0.5, weights=w, method="inverted_cdf") for w in paths]
        values = np.array(medians)[ids]
        tree = tree._replace(node_values=values)
    else:
        values = (paths @ y / paths.sum(axis=1))[ids]
    leaves = tree.nodes["link"] == 0
    tree.nodes["value"][leaves] = values[leaves]
    return tree


@pytest.mark.parametrize("problem", [*PROBLEMS, ("absolute_error", (0,))], ids=str)
def test_clipping_equals_scikit_learns(problem):
    model, X = fit_sklearn(*problem, monotonic_cst=DIRECTIONS.tolist())
    grown = unclipped(model, problem)
    output_spec = output_spec_of(model)
    tree = clip_values(grown, output_spec, DIRECTIONS, 1)
    assert not np.allclose(tree.nodes["value"], grown.nodes["value"], atol=0.01)
    view = view_of(tree, model, DIRECTIONS)
    assert_same_view(view, model.tree_)
    values = predict_values(tree, table_from_memory(X), output_spec, 1, "cpu").reshape(len(X), -1)
    assert np.array_equal(values, view.value[model.apply(X), 0])


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_any_trees_become_exactly_monotonic(problem):
    forest, X = fit_sklearn(*problem, "RandomForest", n_estimators=4)
    trees = clip_values(from_sklearn(forest), output_spec_of(forest), DIRECTIONS, 2)
    for feature in (0, 1):
        rows = X[:50].repeat(60, axis=0)
        rows[:, feature] = np.tile(np.linspace(-3, 3, 60), 50)
        values = predict_values(trees, table_from_memory(rows), output_spec_of(forest), 1, "cpu")
        steps = np.diff(values.reshape(50, 60, -1)[..., -1]) * DIRECTIONS[feature]
        assert steps.min() == 0 < steps.max()


def test_clipped_and_free_trees_can_share_a_forest():
    free = chain([0.0, 6.0, 0.0])
    rising = np.array([1], np.int8)
    trees = join_trees([free, clip_values(free, REGRESSION, rising, 1), free])
    for number, leaves in enumerate([[0, 6, 0], [0, 3, 3], [0, 6, 0]]):
        directions = rising if number == 1 else None
        view = TreeView(take_tree(trees, number), 1, REGRESSION, SQUARED_ERROR, directions)
        assert view.value[[1, 3, 4], 0, 0].tolist() == leaves
        assert view.impurity.tolist() == pytest.approx([8, 0, 9, 0, 0])
