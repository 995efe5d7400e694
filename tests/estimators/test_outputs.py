"""Several outputs: scikit-learn's shapes, lists, weights and out-of-bag results."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import r2_score
from sklearn.utils import compute_sample_weight

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)


@pytest.fixture
def outputs(data):
    X, y = data
    return X, np.c_[y * 10, X[:, 3] > 0, np.full(300, 7)]


def type_and_shape(value):
    if isinstance(value, list):
        return [type_and_shape(item) for item in value]
    return type(value), np.shape(value), np.asarray(value).dtype


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_results_have_scikit_learns_types_and_shapes(model, outputs):
    X, y = outputs
    name = type(model).__name__
    theirs = (getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name))().fit(X, y)
    assert model.fit(X, y).n_outputs_ == 3
    assert type_and_shape(model.predict(X)) == type_and_shape(theirs.predict(X))
    assert np.mean(abs(model.predict(X) - y)) < 1
    if is_classifier(model):
        for method in ("predict_proba", "predict_log_proba"):
            assert type_and_shape(getattr(model, method)(X)) == type_and_shape(
                getattr(theirs, method)(X)
            )
        for name in ("classes_", "n_classes_"):
            assert type_and_shape(getattr(model, name)) == type_and_shape(getattr(theirs, name))
        for labels, classes, shares in zip(
            model.predict(X).T, model.classes_, model.predict_proba(X), strict=True
        ):
            assert_array_equal(labels, classes[shares.argmax(axis=1)])
            assert_allclose(shares.sum(axis=1), 1)


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.DataFrame, pa.table])
def test_each_column_of_a_frame_keeps_its_type(wrap):
    X = [[0], [1], [2]]
    y = wrap({"kind": ["b", "a", "b"], "count": [3, 3, 1]})
    tree = DecisionTreeClassifier().fit(X, y)
    assert [classes.tolist() for classes in tree.classes_] == [["a", "b"], [1, 3]]
    assert tree.predict(X).tolist() == [["b", 3], ["a", 3], ["b", 1]]
    numbers = wrap({"u": [0.5, 1, 2], "v": [3, 3, 1]})
    assert_array_equal(DecisionTreeRegressor().fit(X, numbers).predict(X), np.asarray(numbers))


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
def test_one_column_is_one_output_and_only_forests_warn(model, data, wrap, recwarn):
    X, y = data
    assert_array_equal(clone(model).fit(X, wrap(y[:, None])).predict(X), model.fit(X, y).predict(X))
    warned = [w for w in recwarn if w.category is DataConversionWarning]
    assert len(warned) == hasattr(model, "n_estimators")


def test_targets_whose_differences_could_overflow_are_refused():
    with pytest.raises(ValueError, match="row 1 does not"):
        DecisionTreeRegressor().fit([[0], [1]], [[0, 0], [1, -1e301]])


@pytest.mark.parametrize("class_weight", ["balanced", [{0: 2, 10: 1, 20: 3}, {0: 1, 1: 4}, {7: 2}]])
def test_the_outputs_class_weights_are_multiplied(outputs, class_weight):
    X, y = outputs
    tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    expected = clone(tree).fit(X, y, compute_sample_weight(class_weight, y)).tree_
    actual = tree.set_params(class_weight=class_weight).fit(X, y).tree_
    assert_allclose(actual.weighted_n_node_samples, expected.weighted_n_node_samples)
    assert_allclose(actual.value, expected.value)


def test_one_dict_does_not_weight_several_outputs(outputs):
    with pytest.raises(ValueError, match="a list of 3 dicts"):
        DecisionTreeClassifier(class_weight={0: 2}).fit(*outputs)


def test_balanced_subsample_balances_every_output(outputs):
    X, y = outputs
    forest = RandomForestClassifier(2, class_weight="balanced_subsample", max_leaf_nodes=3)
    forest.fit(X, y)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        weights = compute_sample_weight("balanced", y, indices=rows)[rows]
        assert tree.tree_.weighted_n_node_samples[0] == pytest.approx(weights.sum())
        assert tree.get_n_leaves() == 3


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_out_of_bag_results_cover_every_output(kind, outputs):
    X, y = outputs
    forest = kind(30, max_depth=3, oob_score=True, random_state=0).fit(X, y)
    unseen = np.array(
        [np.bincount(rows, minlength=300) == 0 for rows in forest.estimators_samples_]
    )

    def mean(by_tree):
        return np.einsum("tr,trk->rk", unseen / unseen.sum(axis=0), by_tree)

    if kind is RandomForestRegressor:
        assert_allclose(forest.oob_prediction_, mean([tree.predict(X) for tree in forest]))
        assert forest.oob_score_ == pytest.approx(r2_score(y, forest.oob_prediction_))
        return
    expected = np.zeros((300, 3, 3))
    right = np.ones(300, bool)
    for output, classes in enumerate(forest.classes_):
        shares = mean([tree.predict_proba(X)[output] for tree in forest])
        expected[:, : len(classes), output] = shares
        right &= classes[shares.argmax(axis=1)] == y[:, output]
    assert_allclose(forest.oob_decision_function_, expected, atol=1e-12)
    assert forest.oob_score_ == pytest.approx(right.mean())


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_row_scores_if_all_its_labels_are_right_whatever_their_types(frame):
    X = np.arange(4.0)[:, None]
    flags = [True, False, True, False]
    tree = DecisionTreeClassifier(backend="reference")
    tree.fit(X, frame({"a": flags, "b": list("pqrr")}))
    y = frame({"a": [False, *flags[1:]], "b": list("pqrs")})
    assert (tree.score(X, y), tree.score(X, y, [1, 4, 2, 1])) == (0.5, 0.75)
    with pytest.raises(ValueError, match="y has 1 outputs, but the model has 2"):
        tree.score(X, flags)
