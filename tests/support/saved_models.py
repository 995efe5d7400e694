"""The small models whose files and pickles lie in tests/storage/saved.

`python tests/support/saved_models.py FOLDER` writes them with the fasttree that it imports. Add a
folder for each new version of the file or the pickles, and never write an old one again.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import fasttree
from fasttree.data.files import Reading


def make_rows(n_rows=60, shift=0):
    """Arithmetic and no random stream, so that the rows are the same for ever."""
    i = np.arange(n_rows) + shift
    return pd.DataFrame(
        {
            "x": np.where(i % 11 == 0, np.nan, (i * 37 % 101) / 10),
            "count": i * 13 % 17,
            "colour": np.array(["red", "green", "blue", None, "grün"], object)[i * 3 % 5],
            "size": pd.Categorical.from_codes(i * 5 % 3, ["S", "M", "L"], ordered=True),
            "day": np.datetime64("2024-01-01", "s") + (i * 7 % 29) * np.timedelta64(86_400, "s"),
        }
    )


def make_targets():
    """Numbers and labels for `make_rows()`."""
    X, i = make_rows(), np.arange(60)
    y = X["x"].fillna(12).to_numpy() + i * 13 % 17 / 2 + 9 * (i * 3 % 5 % 2) + i * 7 % 29 / 4
    names = np.array(["low", "middle", "high"])[np.digitize(y, [15, 22])]
    return y, names


def fit_models():
    X, i = make_rows(), np.arange(60)
    y, names = make_targets()
    weights, common = 0.5 + i % 3, {"random_state": 0, "backend": "reference", "max_depth": 3}
    warm = fasttree.RandomForestRegressor(2, warm_start=True, **common).fit(X, y)
    return {
        "classes": fasttree.DecisionTreeClassifier(**common).fit(X, names),
        "constrained": fasttree.DecisionTreeClassifier(
            monotonic_cst={"x": 1}, class_weight={False: 1, True: 2}, **common
        ).fit(X, y > 18),
        "medians": fasttree.ExtraTreeRegressor(criterion="absolute_error", **common).fit(X, y),
        "outputs": fasttree.ExtraTreesRegressor(2, max_bins=8, **common).fit(X, np.c_[y, -y]),
        "labels": fasttree.RandomForestClassifier(2, **common).fit(
            X, np.c_[y > 18, i % 3], weights
        ),
        "out_of_bag": fasttree.RandomForestClassifier(
            8, oob_score=True, max_samples=20, **common | {"max_depth": 2}
        ).fit(X, names),
        "warm": warm.set_params(n_estimators=3, criterion="absolute_error").fit(X, y),
    }


def fit_wide_model():
    """Its splits list their levels, which takes version 2 of the file."""
    i = np.arange(6000)
    X = make_rows(6000).assign(count=i * 13 % 600)
    y = 100 / (1 + X["count"]) + i % 7
    settings = {"categorical_features": ["count", "colour"], "max_bins": 600, "max_depth": 6}
    return fasttree.DecisionTreeRegressor(random_state=0, backend="reference", **settings).fit(X, y)


def fit_family():
    """The forests that came with version 2 of the file."""
    X, i = make_rows(), np.arange(60)
    y, names = make_targets()
    common = {"random_state": 0, "backend": "reference"}
    small = common | {"max_depth": 2}
    quantiles = fasttree.RandomForestQuantileRegressor(
        12, max_samples_leaf=3, default_quantiles=[0.1, 0.5, 0.9], **small
    )
    balanced = fasttree.RandomForestClassifier(2, class_samples={"low": 5, "high": 5}, **small)
    joined = fasttree.RandomForestRegressor(2, replace=False, **small).fit(X, y)
    joined.estimators_ += fasttree.ExtraTreesRegressor(1, **small).fit(X[::-1], -y).estimators_
    isolation = fasttree.IsolationForest(
        n_estimators=3, max_samples=16, contamination=0.2, **common
    )
    return {
        "quantiles": quantiles.fit(X, y, i % 4 / 2, groups=i // 3),
        "subsamples": fasttree.RandomForestRegressor(2, replace=False, **small).fit(X, y),
        "class_samples": balanced.fit(X, names),
        "joined": joined,
        "isolation": isolation.fit(X),
        "embedding": fasttree.RandomTreesEmbedding(2, **small).fit(X),
    }


def observe_unsupervised(model, rows):
    if isinstance(model, fasttree.RandomTreesEmbedding):
        return {"columns": model.transform(rows).indices, "names": model.get_feature_names_out()}
    return {
        "predict": model.predict(rows),
        "scores": model.decision_function(rows),
        "samples": model.estimators_samples_[0],
    }


def observe(model):
    """What must stay the same, as JSON holds it."""
    rows = make_rows(12, shift=100)
    is_unsupervised = isinstance(model, fasttree.IsolationForest | fasttree.RandomTreesEmbedding)
    seen = (observe_unsupervised if is_unsupervised else observe_supervised)(model, rows)
    return {name: np.asarray(values).tolist() for name, values in seen.items()}


def observe_supervised(model, rows):
    last = model.estimators_[-1] if hasattr(model, "n_estimators") else model
    seen = {
        "predict": model.predict(rows),
        "importances": model.feature_importances_,
        "names": model.feature_names_in_,
        "impurity": last.tree_.impurity,
        "value": last.tree_.value,
        "seed": last.random_state,
    }
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(rows)
        seen["shares"] = np.hstack(shares) if isinstance(shares, list) else shares
    if hasattr(model, "oob_score_"):
        seen |= {"oob_score": model.oob_score_, "samples": model.estimators_samples_[0]}
    if not getattr(model, "replace", True):
        seen["samples"] = model.estimators_samples_[0]
    if hasattr(model, "quantile_ranks"):
        seen["out_of_bag"] = model.predict(make_rows(), interpolation="lower", oob_score=True)
    return seen


def make_results(models):
    """One of each other kind of object that a user may pickle. Each shows its content as text."""
    X, (y, names) = make_rows(), make_targets()
    tree, forest = models["classes"], models["out_of_bag"]
    table = fasttree.bin_table(X.assign(name=names, y=y), 8, targets=["name", "y"])
    unfitted = fasttree.DecisionTreeRegressor(random_state=0, backend="reference")
    return {
        "table": table,
        "levels": tree.feature_levels_,
        "rules": tree.rules(show_missing=True),
        "explanation": tree.explain(X[:1]),
        "forest_explanation": forest.explain(X[:1]),
        "candidates": fasttree.candidate_splits(X, names, criterion="gini"),
        "curve": fasttree.depth_curve(unfitted, X, y, cv=2),
        "importances": forest.oob_permutation_importance(X, names, random_state=0),
        "histograms": fasttree.histograms(table, y),
        "reading": Reading(missing=["none"]),
    }


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    models = fit_models()
    family = fit_family()
    files = models | family | {"wide": fit_wide_model()}
    for name, model in files.items():
        model.save(folder / f"{name}.fasttree")
    (folder / "results.pickle").write_bytes(pickle.dumps(make_results(models), protocol=4))
    (folder / "family.pickle").write_bytes(pickle.dumps(family, protocol=4))
    models["classes"].note = "added by a user"
    others = {
        "table": fasttree.bin_table(make_rows(), 8, backend="reference"),
        "unfitted": fasttree.RandomForestRegressor(7),
        "view": models["classes"].tree_,
    }
    (folder / "all.pickle").write_bytes(pickle.dumps(models | others, protocol=4))
    expected = {name: observe(model) for name, model in files.items()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
