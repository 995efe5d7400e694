"""What other tools do with `tree_`: send rows down it, or walk its arrays."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_array_equal
from scipy import sparse

import fasttree

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 3)).astype(np.float32)
CLASSES = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0)


@pytest.fixture(scope="module")
def by_level():
    """The levels are integers, which differ from their numbers in `tree_`."""
    frame = pd.DataFrame({"shop": RANDOM.choice([3, 2, 1, 0], 200, p=[0.4, 0.3, 0.2, 0.1])})
    frame["size"] = X[:, 0].astype(float)
    tree = fasttree.DecisionTreeRegressor(max_depth=2, categorical_features=["shop"])
    return tree.fit(frame, 9 * (frame["shop"] % 2) + frame["size"]), frame


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        ("Regressor", X[:, 0]),
        ("Regressor", X[:, :2]),
        ("Classifier", CLASSES),
        ("Classifier", np.column_stack([CLASSES, X[:, 2] > 0])),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_rows_go_down_as_in_scikit_learn(kind, y, form):
    theirs = getattr(sklearn.tree, "DecisionTree" + kind)(max_depth=4).fit(X, y)
    view = pickle.loads(pickle.dumps(fasttree.from_sklearn(theirs).tree_))
    rows = form(X)
    assert_array_equal(view.apply(rows), theirs.tree_.apply(rows), strict=True)
    assert_array_equal(view.predict(rows), theirs.tree_.predict(rows), strict=True)
    assert (view.decision_path(rows) != theirs.tree_.decision_path(rows)).nnz == 0
    with pytest.raises(ValueError, match="X has 2 features"):
        view.apply(X[:, :2])


def test_levels_are_read_as_the_model_reads_them(by_level):
    model, frame = by_level
    frame = frame.assign(shop=frame["shop"].where(frame.index % 9 > 0, 10**6))
    for rows in (frame, frame.to_numpy(np.float64)):
        assert_array_equal(model.tree_.predict(rows)[:, 0], model.predict(frame))
    with pytest.raises(ValueError, match="pickled without its model"):
        pickle.loads(pickle.dumps(model.tree_)).apply(frame)


@pytest.mark.parametrize(
    "read",
    [
        lambda model: model.tree_.threshold[0] >= 1.0,
        lambda model: model.tree_.threshold[np.arange(2)],
        lambda model: model.tree_.threshold != -2,
        lambda model: model.tree_.threshold.astype(np.float32),
        lambda model: np.asarray(model.tree_.threshold),
        lambda model: list(model.tree_.threshold),
        sklearn.tree.export_graphviz,
    ],
)
def test_a_categorical_split_is_never_read_as_a_threshold(by_level, read):
    with pytest.raises(ValueError, match="sets of categories"):
        read(by_level[0])


def test_the_other_thresholds_can_still_be_read(by_level):
    view = by_level[0].tree_
    assert view.split_kind.tolist() == [1, 0, -1, -1, 0, -1, -1]
    others = ~view.splits_by_level
    assert_array_equal(np.isnan(view.threshold_or_nan), view.splits_by_level)
    assert_array_equal(view.threshold[others], view.threshold_or_nan[others])
    assert view.feature[1] == 1 and abs(view.threshold[1]) < 1
