"""Models of every shape, and rows that try each of their splits."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import fasttree
from fasttree.model.packing import has_level_set
from fasttree_kernels.records import LISTED, MISSING_RIGHT


def numbers(n_rows=90):
    """Three columns: plain, rounded with missing values, and of any size."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 3))
    y = X.sum(axis=1) + random.normal(size=n_rows)
    X[:, 1] = np.where(random.random(n_rows) < 0.2, np.nan, X[:, 1].round(1))
    X[:, 2] *= 10.0 ** random.integers(-30, 30, n_rows)
    return X, y


def targets(y):
    three = np.array(["low", "o'clock", 'say "no"'])[np.digitize(y, [-1, 1])]
    return {
        "number": y,
        "numbers": np.column_stack([y, y**2]),
        "one class": np.full(len(y), 7),
        "two classes": np.where(y > 0, 1, -1),
        "three classes": three,
        "outputs of classes": np.column_stack([y > 0, np.digitize(y, [-1, 0, 1])]),
        "constant": np.ones(len(y)),
    }


SHAPES = [
    ("DecisionTreeRegressor", "number", {}),
    ("DecisionTreeRegressor", "constant", {}),
    ("DecisionTreeRegressor", "number", {"monotonic_cst": [1, 0, 0]}),
    ("DecisionTreeClassifier", "three classes", {"max_depth": 4}),
    ("DecisionTreeClassifier", "two classes", {"min_samples_leaf": 4}),
    ("ExtraTreeClassifier", "outputs of classes", {"max_depth": 4}),
    ("ExtraTreeRegressor", "numbers", {"max_depth": 4}),
    ("RandomForestRegressor", "number", {"criterion": "absolute_error", "max_depth": 3}),
    ("RandomForestRegressor", "constant", {}),
    ("ExtraTreesRegressor", "numbers", {"max_depth": 3}),
    ("RandomForestClassifier", "one class", {}),
    ("RandomForestClassifier", "two classes", {}),
    ("RandomForestClassifier", "two classes", {"max_depth": 3}),
    ("RandomForestClassifier", "three classes", {}),
    ("ExtraTreesClassifier", "three classes", {"max_depth": 3}),
    ("RandomForestClassifier", "outputs of classes", {"max_depth": 3}),
]
SHAPE_IDS = ["-".join([name, target, *settings]) for name, target, settings in SHAPES]


def fit(kind, X, y, **settings):
    model = kind(random_state=0, **settings)
    for name, value in {"n_estimators": 4, "backend": "reference"}.items():
        if name in model.get_params() and name not in settings:
            model.set_params(**{name: value})
    return model.fit(X, y)


def near_thresholds(model, X, dtype=np.float64):
    """For each split, a row of X that reaches it, moved to and around its threshold, and to NaN."""
    rows = [X.astype(dtype)]
    for tree in getattr(model, "estimators_", [model]):
        splits = np.flatnonzero(tree.tree_.children_left >= 0)
        visitors = X[tree.decision_path(X).toarray()[:, splits].argmax(axis=0)]
        at = tree.tree_.threshold[splits].astype(dtype)
        for values in (at, np.nextafter(at, -np.inf), np.nextafter(at, np.inf), np.nan):
            rows.append(visitors.astype(dtype))
            rows[-1][np.arange(len(splits)), tree.tree_.feature[splits]] = values
    return np.concatenate(rows)


@cache
def shaped(number):
    """The model of SHAPES[number], and its training rows."""
    (name, target, settings), (X, y) = SHAPES[number], numbers()
    return fit(getattr(fasttree, name), X, targets(y)[target], **settings), X


def extremes():
    """A tree with thresholds from subnormal to infinite, and rows around them."""
    sizes = 1.1 * 10.0 ** np.arange(-322, 308, 14)
    X = np.concatenate([-sizes, sizes, [0, -np.inf, np.inf, np.nan]])[:, None]
    model = fit(fasttree.DecisionTreeRegressor, X, np.arange(len(X)) / 7)
    return model, near_thresholds(model, X)


def chain(depth=1100):
    """Deeper than Python recurses and than databases nest."""
    X = np.arange(depth + 1.0)[:, None]
    model = fasttree.DecisionTreeClassifier().fit(X, np.arange(len(X)) % 2)
    assert model.get_depth() == depth
    return model, X


def table(n_rows, seed, towns=12):
    """A column of each kind, all with missing values."""
    random = np.random.default_rng(seed)
    names = ["o'clock", "Rome", "rome", "rome ", "é", "", "12", *map("town {}".format, range(99))]
    sizes = pd.CategoricalDtype(["S", "M", "L", "XL"], ordered=True)

    def draw(low, high):
        return random.integers(low, high, n_rows)

    frame = pd.DataFrame(
        {
            'pipe 3" <wide> & \\': random.normal(size=n_rows),
            "town": pd.Series(random.choice(names[:towns], n_rows), dtype=object),
            "size": pd.Categorical.from_codes(draw(0, 4), dtype=sizes),
            "code": pd.Categorical(draw(0, 6) * 10),
            "count": pd.array(draw(0, 9), "Int64"),
            "day": pd.to_datetime(draw(-20, 20), unit="D"),
            "_seen": pd.to_datetime(draw(0, 20) + 1_760_000_000 * 10**9, unit="ns"),
        }
    )
    return frame.mask(random.random(frame.shape) < 0.1)


@cache
def on_table(kind, target):
    """A model of `table`, and rows with rare and unseen levels and with times between its units."""
    X, rows = table(160, 0), table(500, 1, towns=16)
    y = targets(np.random.default_rng(2).normal(size=len(X)))[target]
    rows["day"] += pd.to_timedelta(np.arange(len(rows)) % 5 // 2 * 12, "h")
    rows["day"] += pd.to_timedelta(np.arange(len(rows)) % 3 - 1, "us")
    model = fit(getattr(fasttree, kind), X, y, max_bins=10, max_depth=7)
    assert model.feature_importances_.all() and model.feature_levels_[1].n_rare
    return model, rows


@cache
def on_many_levels(max_bins):
    """A forest on 2,000 shops with both forms of level set, and rows with unseen shops too."""
    random = np.random.default_rng(0)

    def draw(shops):
        names = pd.Series([f"shop {shop}" for shop in shops], dtype=object)
        names = names.mask(random.random(len(shops)) < 0.02)
        return pd.DataFrame({"x": random.integers(9, size=len(shops)), "shop": names})

    shops = np.arange(20_000) % 2000
    X = draw(shops)
    y = random.standard_t(3, 2000)[shops] * X["shop"].notna() + X["x"] / 2
    model = fasttree.RandomForestRegressor(2, max_depth=8, max_bins=max_bins, random_state=0)
    nodes = model.fit(X, y)._model.trees.nodes
    flags = nodes["feature"][has_level_set(nodes)]
    assert len(np.unique(flags & (LISTED | MISSING_RIGHT))) == 4
    return model, pd.concat([X[:2000], draw(np.arange(1500, 2500))], ignore_index=True)


TABLE_MODELS = [
    ("DecisionTreeRegressor", "number"),
    ("RandomForestClassifier", "three classes"),
]


def values(model, X):
    """(n_rows, width) the targets, or every output's class shares."""
    found = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    return np.hstack(found) if isinstance(found, list) else found.reshape(len(X), -1)
