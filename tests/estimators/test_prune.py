import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

random = np.random.default_rng(0)
X = pd.DataFrame(random.normal(size=(60, 2)), columns=["a", "b"])
Y = (X.a + np.sin(3 * X.b) + random.normal(size=60)).to_numpy()
X = X.assign(b=X.b.mask(random.random(60) < 0.1), c=random.choice(list("pqrst"), 60))
WEIGHTS = random.integers(0, 4, 60)
RISING = [1, 0, 0]
CASES = [
    (DecisionTreeRegressor(), Y),
    (DecisionTreeRegressor(ccp_alpha=0.01), np.c_[Y, Y**2]),
    (DecisionTreeRegressor(criterion="absolute_error", monotonic_cst=RISING, max_depth=5), Y),
    (DecisionTreeRegressor(criterion="poisson", monotonic_cst=RISING), np.exp(Y / 2)),
    (DecisionTreeClassifier(monotonic_cst=RISING), Y > 0),
    (RandomForestClassifier(2, criterion="entropy"), Y.round().clip(-2, 2)),
    (ExtraTreesRegressor(2, max_depth=5, monotonic_cst=RISING), Y),
]


def assert_same_trees(found, expected):
    for tree, other in zip(
        *(getattr(m, "estimators_", [m]) for m in (found, expected)), strict=True
    ):
        assert tree.get_params() == other.get_params()
        for name in ("children_right", "feature", "threshold_or_nan", "n_node_samples"):
            np.testing.assert_array_equal(getattr(tree.tree_, name), getattr(other.tree_, name))
        np.testing.assert_allclose(tree.tree_.value, other.tree_.value, atol=1e-12)
        np.testing.assert_allclose(tree.tree_.impurity, other.tree_.impurity, atol=1e-12)
    np.testing.assert_allclose(1.0 * found.predict(X), 1.0 * expected.predict(X), atol=1e-12)


@pytest.mark.parametrize(("estimator", "y"), CASES)
def test_pruning_equals_a_refit(estimator, y):
    model = clone(estimator).set_params(backend="reference", random_state=0).fit(X, y, WEIGHTS)
    before = pickle.dumps(model)
    for limits in ({"max_depth": 2}, {"ccp_alpha": 0.03}, {"max_depth": 3, "ccp_alpha": 0.02}):
        pruned, refit = model.prune(**limits), clone(model).set_params(**limits).fit(X, y, WEIGHTS)
        assert pruned.get_params() == refit.get_params()
        assert_same_trees(pruned, refit)
    assert_same_trees(model.prune(max_depth=4).prune(**limits), refit)
    assert pickle.dumps(model) == before


def test_a_warm_started_forest_keeps_its_stricter_limits_and_drops_out_of_bag_scores():
    settings = {"warm_start": True, "backend": "reference", "random_state": 0}

    def grow(second_depth):
        model = RandomForestRegressor(1, max_depth=1, criterion="absolute_error", **settings)
        second = {"n_estimators": 2, "max_depth": second_depth, "criterion": "squared_error"}
        return model.fit(X, Y).set_params(**second, oob_score=True).fit(X, Y)

    with pytest.warns(UserWarning, match="never out of bag"):
        model, expected = grow(4), grow(2)
    pruned = model.prune(max_depth=2)
    assert_same_trees(pruned, expected)
    assert hasattr(model, "oob_score_")
    assert not hasattr(pruned, "oob_score_") and not hasattr(pruned, "oob_prediction_")


def test_limits_that_need_a_refit_are_refused():
    model = DecisionTreeRegressor(max_depth=3, ccp_alpha=0.01, backend="reference")
    with pytest.raises(NotFittedError):
        model.prune(max_depth=1)
    model.fit(X, Y)
    for name, value in [("max_depth", 4), ("max_depth", 0), ("ccp_alpha", 0), ("ccp_alpha", "1")]:
        with pytest.raises(ValueError, match=name):
            model.prune(**{name: value})
    with pytest.raises(TypeError, match="needs max_depth"):
        model.prune()
    with pytest.warns(UserWarning, match="max_leaf_nodes"):
        assert model.set_params(max_leaf_nodes=5).fit(X, Y).prune(max_depth=1).get_depth() == 1


def test_a_split_that_gains_only_rounding_is_pruned():
    """Both sides have the median 0, so the split gains nothing, however large the targets."""
    X, signs = np.repeat([[0], [1]], [5, 7], axis=0), [-1, -1, 0, 1, 1, -1, -1, -1, 0, 1, 1, 1]
    model = DecisionTreeRegressor(criterion="absolute_error", ccp_alpha=1e-3, backend="reference")
    for sizes in np.random.default_rng(0).uniform(1e14, 1e15, (20, 12)):
        assert model.fit(X, signs * sizes).get_n_leaves() == 1
