"""Describe each parameter and plain attribute once, for the docstrings of all eight estimators."""

import inspect
import textwrap
from collections.abc import Mapping
from typing import TypeVar

from sklearn.base import ClassifierMixin

Estimator = TypeVar("Estimator", bound=type)

PARAMETERS = {
    "criterion": (
        'for classes "gini", "entropy" or "log_loss". For regression "squared_error" (or '
        '"friedman_mse", the same tree), "absolute_error" (leaves hold exact medians) or "poisson" '
        "(no negative y)"
    ),
    "splitter": '"best", or "random" to try one random threshold of each feature',
    "max_depth": "the most splits between the root and a leaf: None, or from 1",
    "min_samples_split": (
        "the fewest rows that a node needs to split: a count of distinct rows, or a fraction of "
        "the rows of positive weight"
    ),
    "min_samples_leaf": "the fewest rows in a leaf, counted as for `min_samples_split`",
    "min_weight_fraction_leaf": "the least share of the total weight in a leaf, from 0 to 0.5",
    "max_features": (
        'how many features a node tries: None for all, "sqrt", "log2", a count or a fraction'
    ),
    "max_leaf_nodes": "None, or from 2: the splits that gain most are taken first",
    "min_impurity_decrease": "a split's least fall in impurity, times its share of the weight",
    "ccp_alpha": "from 0: prune the branches that gain no more than this for each leaf they add",
    "class_weight": (
        'None, a dict from label to weight, a list of one for each output, "balanced", or for '
        'forests "balanced_subsample"'
    ),
    "monotonic_cst": (
        "1 (rising), -1 (falling) or 0 for each feature, as a list or a dict by column name. For "
        "one output of numbers or of two classes, where it binds the share of `classes_[1]`. Not "
        "on unordered categories"
    ),
    "random_state": "None, an integer or a `RandomState`",
    "n_jobs": "threads; None and -1 are all cores, or this worker's share of them under joblib",
    "categorical_features": (
        'the columns of unordered levels: "from_dtype" (text and unordered categories), names, '
        "positions, a mask or None"
    ),
    "max_bins": (
        '"auto", or 2 to 65,535 bins for each feature. "auto" is 255, except that up to 4,096 rows '
        "it loses nothing of a feature that is not an unordered category"
    ),
    "backend": (
        '"cpu", "cuda" or the slow NumPy "reference", which grow the same trees. "auto" is "cuda" '
        'for X in GPU memory, else "cpu". "cuda" refuses "absolute_error"'
    ),
    "n_estimators": "the number of trees",
    "bootstrap": (
        "draw each tree's rows with replacement, in proportion to sample weight times class weight"
    ),
    "max_samples": (
        "draws per tree: None for the number of rows, a count, or a fraction of the total weight"
    ),
    "oob_score": (
        "score each row by the trees that did not draw it: True for accuracy or R², or "
        "`metric(y_true, y_pred)`, which gets classes as positions in `classes_`. As in "
        "scikit-learn, the score ignores sample weights"
    ),
    "warm_start": (
        "keep the trees and add more. With an integer `random_state`, two steps equal one. Later "
        "steps read columns and levels as the first did"
    ),
    "verbose": "show a progress bar on stderr",
}

# What `fit` sets, after the traits that a class needs to have it. Properties describe themselves.
_ATTRIBUTES = [
    ("", "n_features_in_", "the number of features"),
    ("", "feature_names_in_", "(n_features,) their names, if all were text"),
    ("", "n_outputs_", "the number of columns of y"),
    ("classifier", "classes_", "the sorted labels; a list of them for several outputs"),
    ("classifier", "n_classes_", "how many there are, for each output"),
    ("tree", "max_features_", "`max_features` as a count"),
    ("forest", "oob_score_", "with `oob_score`: the score of the rows that were ever out of bag"),
    (
        "forest classifier",
        "oob_decision_function_",
        "with `oob_score`: (n_rows, n_classes) class shares; NaN for a row that every tree drew",
    ),
    (
        "forest regressor",
        "oob_prediction_",
        "with `oob_score`: (n_rows,) predictions; NaN for a row that every tree drew",
    ),
]


def attributes_of(estimator: type) -> dict[str, str]:
    traits = {
        "tree" if hasattr(estimator, "tree_") else "forest",
        "classifier" if issubclass(estimator, ClassifierMixin) else "regressor",
    }
    return {name: text for needs, name, text in _ATTRIBUTES if traits.issuperset(needs.split())}


def _listing(column_types: Mapping[str, str]) -> str:
    width = max(map(len, column_types)) + 2
    return "\n".join(
        textwrap.fill(text, 92, initial_indent=name.ljust(width), subsequent_indent=" " * width)
        for name, text in column_types.items()
    )


def documented(estimator: Estimator) -> Estimator:
    """Add the class's own parameters, in their order, and its attributes to its docstring."""
    parameters = {name: PARAMETERS[name] for name in inspect.signature(estimator).parameters}
    parts = [
        inspect.cleandoc(estimator.__doc__ or ""),
        _listing(parameters),
        "Besides the properties, `fit` sets:",
        _listing(attributes_of(estimator)),
    ]
    estimator.__doc__ = "\n\n".join(parts)
    return estimator
