"""A user's script, which pyright must accept with just these types. It is checked, and never run.

Each `pyright: ignore` marks a mistake that must be found, since an unneeded one is an error.
"""
# pyright: reportUnnecessaryTypeIgnoreComment=true

from typing import assert_type

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.sparse import csr_array, csr_matrix

import fasttree
from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier

X, y = fasttree.datasets.make_table(100, "classification")

forest = RandomForestClassifier(oob_score=True, categorical_features=None).fit(X, y)
assert_type(forest, RandomForestClassifier)
assert_type(forest.oob_score_, float)
assert_type(forest.oob_decision_function_, np.ndarray)
assert_type(forest.classes_, np.ndarray)
assert_type(forest.n_features_in_, int)
assert_type(forest.max_depth, int | None)
assert_type(forest.predict(X), np.ndarray)
assert_type(forest.predict_proba(X), np.ndarray)
assert_type(forest.shap_values(X), np.ndarray)
assert_type(forest.shap_values(X, sparse_output=True), csr_array)
assert_type(forest.prune(max_depth=2), RandomForestClassifier)
assert_type(forest[:2], RandomForestClassifier)
assert_type(forest[0], DecisionTreeClassifier)
assert_type(forest.estimators_, list[DecisionTreeClassifier])
assert_type([tree.get_depth() for tree in forest], list[int])
assert_type(forest.oob_permutation_importance(X, y).importances_mean, np.ndarray)
assert_type(forest.rules()["samples"], np.ndarray)
assert_type(forest.rules()[:5].to_pandas(), pd.DataFrame)
assert_type(forest.to_sklearn().predict(X), np.ndarray)
forest.set_params(n_jobs=1).set_fit_request(sample_weight=True)

tree = DecisionTreeRegressor().fit(X, y)
assert_type(tree.tree_.threshold, np.ndarray)
assert_type(tree.explain(X[0]).leaf, int)
assert_type(tree.decision_path(X), csr_matrix)
assert_type(tree.cost_complexity_pruning_path(X, y).ccp_alphas, np.ndarray)

quantiles = fasttree.RandomForestQuantileRegressor().fit(X, y)
assert_type(quantiles.predict(X, quantiles=[0.1, 0.9]), np.ndarray)
assert_type(quantiles.to_mean_forest().oob_prediction_, np.ndarray)
assert_type(fasttree.IsolationForest().fit(X).offset_, float)
assert_type(fasttree.IsolationForest().fit_predict(X), np.ndarray)
assert_type(fasttree.RandomTreesEmbedding().fit_transform(X), csr_matrix)

loaded = fasttree.load("model.fasttree")
assert_type(loaded.predict(X, quantiles=0.5), np.ndarray)
assert_type(loaded.to_sql(), str)
known: RandomForestClassifier = loaded

assert_type(fasttree.bin_table(X), fasttree.BinnedTable)
assert_type(fasttree.depth_curve(tree, X, y).best_depth, int)
assert_type(fasttree.partial_dependence(tree, X, [0]).average, np.ndarray)
assert_type(fasttree.candidate_splits(X, y).gain, np.ndarray)
assert_type(fasttree.plot.ImportanceDisplay.from_estimator(forest).figure_, Figure)
assert_type(fasttree.plot_tree(tree)[0].get_text(), str)

print(fasttree.RandomForest)  # pyright: ignore[reportAttributeAccessIssue]
print(forest.oob_prediction_)  # pyright: ignore[reportAttributeAccessIssue]
print(tree.predict_proba)  # pyright: ignore[reportAttributeAccessIssue]
RandomForestClassifier(n_trees=10)  # pyright: ignore[reportCallIssue]
