"""Shapley values by their definition, from every coalition, and models to compare them on."""

import itertools
import math

import numpy as np
import pandas as pd

import fasttree as ft


def make_rows(n_rows=120, n_features=5):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features)).astype(np.float32).astype(float)
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.3 * random.normal(size=n_rows)


def classes_of(y, n_classes):
    return y.argsort().argsort() * n_classes // len(y)


def joined(values):
    return np.concatenate(values, axis=-1) if isinstance(values, list) else values


def predictions(model, X):
    return joined(getattr(model, "predict_proba", model.predict)(X))


TARGETS = {
    "numbers": lambda X, y: y,
    "numbers, 3 outputs": lambda X, y: np.column_stack([y, X[:, 3] > 0, -y]),
    "1 class": lambda X, y: np.zeros(len(y), int),
    "2 classes": lambda X, y: y > 0,
    "12 classes": lambda X, y: classes_of(y, 12),
    "classes, 2 outputs": lambda X, y: np.column_stack([classes_of(y, 4), X[:, 3] > 0]),
}


def forest_with_odd_values(kind, max_depth):
    """A small forest for one of TARGETS, and rows with missing and infinite values."""
    X, y = make_rows(45)
    y = TARGETS[kind](X, y)
    X[::3, 0] = np.nan
    X[1::7, 1] = np.inf
    X[2::9, 2] = -np.inf
    forest = ft.RandomForestRegressor if "numbers" in kind else ft.RandomForestClassifier
    model = forest(2, max_depth=max_depth, backend="reference", random_state=0).fit(X, y)
    X[1, 3] = np.nan
    return model, X


def forest_with_levels():
    """A small forest, its frame with an unseen and a missing level, and that frame as numbers."""
    X, y = make_rows(200, 3)
    codes = np.arange(200) * 37 % 100
    frame = pd.DataFrame({"x": X[:, 0], "town": [f"t{code}" for code in codes]})
    frame["size"] = pd.Categorical.from_codes(codes % 3, ["S", "M", "L"], ordered=True)
    model = ft.RandomForestRegressor(2, max_depth=6, backend="reference", random_state=0)
    model.fit(frame, y + 3 * np.sin(codes) + codes % 3)
    frame.loc[:1, "town"] = ["new", None]
    towns = pd.Index(model.feature_levels_[1].names).get_indexer(frame["town"])
    assert model[0].tree_.splits_by_level.any() and towns[:12].max() >= 64
    numbers = np.column_stack([X[:, 0], np.where(towns < 0, np.nan, towns), codes % 3])
    return model, frame, numbers


def coalitions(n_features):
    """(2**n_features, n_features) whether each feature is known."""
    return np.array(list(itertools.product([False, True], repeat=n_features)))


def _tree_worths(tree, row):
    values = np.hstack(
        [tree.value[:, output, :count] for output, count in enumerate(tree.n_classes)]
    )
    known = coalitions(len(row))
    weights = tree.weighted_n_node_samples

    def worth(node):
        left = tree.children_left[node]
        right = tree.children_right[node]
        f = tree.feature[node]
        if left < 0:
            return np.tile(values[node], (len(known), 1))
        if np.isnan(row[f]):
            goes_left = tree.missing_go_to_left[node]
        elif tree.splits_by_level[node]:
            goes_left = tree.levels_go_to_left(node, int(row[f]) + 1)[-1]
        else:
            goes_left = row[f] <= tree.threshold[node]
        chance = np.where(known[:, f], goes_left, weights[left] / weights[node])[:, None]
        return chance * worth(left) + (1 - chance) * worth(right)

    return worth(0)


def path_dependent_worths(model, row):
    """(n_coalitions, width) the expected predictions, by the trees' training weights."""
    return np.mean([_tree_worths(t.tree_, row) for t in getattr(model, "estimators_", [model])], 0)


def shapley(worths):
    """(n_features, width) from the worths of all `coalitions`."""
    n = len(worths).bit_length() - 1
    known = coalitions(n)
    orders = np.array([1 / (n * math.comb(n - 1, size)) for size in range(n)])
    values = [orders[known[~has].sum(axis=1)] @ (worths[has] - worths[~has]) for has in known.T]
    return np.reshape(values, (n, worths.shape[1]))


def shapley_interactions(worths):
    """(n_features, n_features, width) halves of the Shapley interaction index, and main effects."""
    values = shapley(worths)
    n = len(values)
    halves = np.zeros((n, *values.shape))
    for feature, has in enumerate(coalitions(n).T):
        # What the feature adds is a game among the others.
        halves[feature, np.arange(n) != feature] = shapley(worths[has] - worths[~has]) / 2
        halves[feature, feature] = values[feature] - halves[feature].sum(axis=0)
    return halves
