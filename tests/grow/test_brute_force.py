"""With lossless bins every split is the best on the raw values. Nothing here is the engine's."""

import numpy as np
import pytest
from grow_requests import random_table
from hypothesis import given, settings
from hypothesis import strategies as st

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor


def weighted_impurity(y, w, criterion):
    if criterion == "squared_error":
        return w @ (y - np.average(y, weights=w)) ** 2
    shares = np.array([w[y == label].sum() for label in np.unique(y)]) / w.sum()
    return w.sum() * (1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares))


def all_splits(X):
    for column in X.T:
        for value in np.unique(column[~np.isnan(column)]):
            yield column <= value
            yield (column <= value) | np.isnan(column)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**31), min_leaf=st.integers(1, 3), n_classes=st.integers(2, 4))
def test_every_split_is_the_best(backend, criterion, seed, min_leaf, n_classes):
    random = np.random.default_rng(seed)
    X = random_table(random, int(random.integers(2, 40)), 3)
    w = random.choice([random.random(len(X)), random.integers(1, 4, len(X))])
    if criterion == "squared_error":
        kind = DecisionTreeRegressor
        y = random.normal(size=len(X))
    else:
        kind = DecisionTreeClassifier
        y = random.integers(0, n_classes, len(X))
    model = kind(criterion=criterion, min_samples_leaf=min_leaf, random_state=seed, backend=backend)
    tree = model.fit(X, y, sample_weight=w).tree_
    passes = model.decision_path(X).toarray().astype(bool).T

    for node, rows in enumerate(passes):

        def cost(left, rows=rows):
            sides = (rows & left, rows & ~left)
            if min(side.sum() for side in sides) < min_leaf:
                return np.inf
            return sum(weighted_impurity(y[side], w[side], criterion) for side in sides)

        min_cost = min(map(cost, all_splits(X)), default=np.inf)
        node_impurity = weighted_impurity(y[rows], w[rows], criterion)
        assert tree.n_node_samples[node] == rows.sum()
        assert tree.impurity[node] * w[rows].sum() == pytest.approx(node_impurity, abs=1e-10)
        if tree.children_left[node] < 0:
            assert min_cost == np.inf or len(np.unique(y[rows])) == 1
        else:
            assert cost(passes[tree.children_left[node]]) <= min_cost + 1e-8 * node_impurity
