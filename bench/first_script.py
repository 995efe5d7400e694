"""A newcomer's first script of mixed fits. After a normal install it compiles nothing.

It imports nothing from `bench`, so that it runs beside any installed fasttree.
"""

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, load_digits, load_iris, make_classification
from sklearn.model_selection import cross_val_score

import fasttree


def fit_small_arrays():
    X, y = load_iris(return_X_y=True)
    tree = fasttree.DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, y)
    fasttree.export_text(tree)
    tree.predict_proba(X[:1])
    cross_val_score(fasttree.DecisionTreeClassifier(criterion="entropy"), X, y)

    X, y = load_diabetes(return_X_y=True, as_frame=True)
    fasttree.DecisionTreeRegressor(ccp_alpha=10.0).fit(X, y).predict(X)
    forest = fasttree.RandomForestRegressor(oob_score=True, random_state=0).fit(X, y)
    forest.shap_values(X[:20])

    X, y = load_digits(return_X_y=True)
    fasttree.ExtraTreesClassifier(random_state=0).fit(X, y).score(X, y)


def fit_large_float32():
    X, y = make_classification(30_000, 20, random_state=0)
    X = X.astype(np.float32)
    fasttree.DecisionTreeClassifier(max_depth=8).fit(X, y).predict(X)
    forest = fasttree.RandomForestClassifier(20, random_state=0).fit(X, y)
    forest.predict_proba(X)
    assert forest.feature_importances_.any()


def fit_frames():
    random = np.random.default_rng(0)
    n_rows = 5000
    houses = pd.DataFrame(
        {
            "area": random.lognormal(4, 0.5, n_rows),
            "rooms": random.integers(1, 8, n_rows),
            "age": np.where(random.random(n_rows) < 0.1, np.nan, random.random(n_rows)),
            "town": pd.Categorical(random.choice(list("ABCDEF"), n_rows)),
            "heating": random.choice(["gas", "oil", None], n_rows),
        }
    )
    price = houses["area"] * (3 + houses["town"].cat.codes) + random.normal(size=n_rows)
    fasttree.RandomForestRegressor(20, random_state=0).fit(houses, price).predict(houses)
    is_dear = price > price.median()
    forest = fasttree.RandomForestClassifier(40, oob_score=True, random_state=0)
    forest.fit(houses, is_dear).predict(houses[:1])
    forest.shap_values(houses[:1])
    forest.oob_permutation_importance(houses, is_dear)


if __name__ == "__main__":
    fit_small_arrays()
    fit_large_float32()
    fit_frames()
