import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fasttree
from fasttree import from_nodes

X = pd.DataFrame({"x": [0.0, 1.0, 2.0, np.nan, 3.0, 0.0], "pet": list("aaabbc")})
# Its nodes are in no usual order: x <= 1 or missing leads to node 4, and then "b" to node 1.
TREE = {
    "children_left": [4, -1, -1, -1, 1],
    "children_right": [2, -1, -1, -1, 3],
    "feature": [0, -2, -2, -2, 1],
    "threshold": [1, 0, 0, 0, np.nan],
    "missing_go_to_left": [1, 0, 0, 0, 0],
    "left_levels": {4: [1]},
    "value": [np.nan, 10, 20, 30, np.nan],
}
LEAF = {"children_left": [-1], "children_right": [-1], "feature": [0], "threshold": [0]}
LEAVES = [3, 3, 2, 1, 2, 3]


@pytest.mark.parametrize(("aggregate", "divisor"), [("sum", 1), ("mean", 3)])
def test_a_model_predicts_explains_and_saves_the_given_trees(aggregate, divisor, tmp_path):
    trees = [TREE, LEAF | {"value": [7]}, TREE]
    from_nodes(trees, X, aggregate=aggregate, base=0.5).save(tmp_path / "model")
    model = fasttree.load(tmp_path / "model")
    expected = (2 * np.take(TREE["value"], LEAVES) + 7) / divisor + 0.5
    assert_allclose(model.predict(X), expected)
    assert model.predict({"x": 0, "pet": "b"}) == pytest.approx(27 / divisor + 0.5)
    assert model.expected_value_ == pytest.approx(expected.mean())
    assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, expected)
    assert model[0].tree_.n_node_samples.tolist() == [6, 4, 1, 3, 2]
    duckdb = pytest.importorskip("duckdb")
    assert_allclose(duckdb.from_df(X).query("data", model.to_sql()).df()["prediction"], expected)


@pytest.mark.parametrize("width", [2, 3])
def test_leaves_hold_several_outputs_or_the_shares_of_classes(width):
    values = np.random.default_rng(0).dirichlet(np.ones(width), 5)
    trees = [TREE | {"value": values}] * 2
    outputs = pickle.loads(pickle.dumps(from_nodes(trees, X, aggregate="sum", base=range(width))))
    assert_allclose(outputs.predict(X), 2 * values[LEAVES] + range(width))
    labels = np.array(list("uvw")[:width])
    classifier = pickle.loads(pickle.dumps(from_nodes(trees, X, aggregate="mean", classes=labels)))
    assert_allclose(classifier.predict_proba(X), values[LEAVES])
    assert_array_equal(classifier.predict(X), labels[values[LEAVES].argmax(axis=1)])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"children_left": [4, -1, -1, -1, 0]}, "node 0 is reached by more"),
        ({"children_left": [4, -1, -1, -1, 5]}, "node 4 has an unknown child"),
        ({"children_left": [4, -1, -1, -1, -1]}, "node 4 has only one child"),
        ({"children_left": [1, -1, -1, -1, 4]}, "node 3 is not below node 0"),
        ({"feature": [2, 0, 0, 0, 1]}, "node 0 splits none of the 2 features"),
        ({"feature": [0.5, 0, 0, 0, 1]}, "feature must have one integer"),
        ({"threshold": [np.nan] * 5}, "node 0 has a threshold of NaN"),
        ({"threshold": [1]}, "threshold must have one number for each of its 5"),
        ({"value": [0, 0, 1e308, 0, 0]}, "node 2 has a value that is not finite"),
        ({"value": np.ones((5, 2))}, "each node needs 1 values"),
        ({"left_levels": {}}, "node 4 splits categories"),
        ({"left_levels": {0: [1], 4: [1]}}, "node 0 has left_levels"),
        ({"left_levels": {4: [3]}}, "the left_levels of node 4 must be integers below 3"),
        ({"values": []}, "it has the key 'values'"),
    ],
)
def test_a_fault_is_named_with_its_tree_and_node(change, words):
    with pytest.raises(ValueError, match=f"In tree 1, {words}"):
        from_nodes([TREE, TREE | change], X, aggregate="sum")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"aggregate": "max"}, "aggregate"),
        ({"aggregate": "sum", "base": [1, 2, 3]}, "base"),
        ({"aggregate": "sum", "classes": [0, 1]}, "aggregate='mean'"),
        ({"aggregate": "mean", "classes": [1, 0]}, "sorted"),
        ({"aggregate": "mean", "classes": [0, 1]}, "add up to 1"),
    ],
)
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(ValueError, match=words):
        from_nodes([TREE | {"value": np.ones((5, 2))}], X, **settings)
