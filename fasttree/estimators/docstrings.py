"""Describe each parameter and plain attribute once, for the docstrings of all eight estimators."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from fasttree.criteria import CLASS_CRITERIA, REGRESSION_CRITERIA
from fasttree.model.kinds import ModelKind

EstimatorClass = TypeVar("EstimatorClass", bound=type)

_LINE_WIDTH = 92


def _quoted(names: Any) -> str:
    return ", ".join(f'"{name}"' for name in names)


# By name: the type, and the description.
PARAMETERS = {
    "criterion": (
        "str",
        f"How a split is scored. Classifiers take {_quoted(CLASS_CRITERIA)}. Regressors take "
        f'{_quoted(REGRESSION_CRITERIA)}. "log_loss" gives the trees of "entropy", and '
        '"friedman_mse" those of "squared_error". With "absolute_error", leaves hold exact '
        'medians. "poisson" allows no negative y.',
    ),
    "splitter": ('{"best", "random"}', '"random" tries one random threshold of each feature.'),
    "max_depth": ("int or None", "The most splits between the root and a leaf, from 1."),
    "min_samples_split": (
        "int or float",
        "The fewest rows that a node needs to split: a count of distinct rows, or a fraction of "
        "the rows of positive weight.",
    ),
    "min_samples_leaf": (
        "int or float",
        "The fewest rows in a leaf, counted as for `min_samples_split`.",
    ),
    "min_weight_fraction_leaf": (
        "float",
        "The smallest share of the total weight in a leaf, from 0 to 0.5.",
    ),
    "max_features": (
        'int, float, "sqrt", "log2" or None',
        "How many features a node tries: a count, a fraction, or None for all. It draws more only "
        "while all that it has drawn are constant in the node.",
    ),
    "max_leaf_nodes": (
        "int or None",
        "The most leaves, from 2. The splits that gain most are taken first.",
    ),
    "min_impurity_decrease": (
        "float",
        "The smallest fall in impurity, times the node's share of the weight, that makes a split.",
    ),
    "ccp_alpha": (
        "float",
        "Prune the branches that gain no more than this for each leaf that they add. From 0.",
    ),
    "class_weight": (
        "dict, list of dict, str or None",
        'A dict from label to weight, a list of one for each output, "balanced", or for forests '
        '"balanced_subsample".',
    ),
    "monotonic_cst": (
        "array-like, dict or None",
        "1 (rising), -1 (falling) or 0 for each feature, as a list or as a dict by column name. It "
        "needs one output of numbers or of two classes, where it binds the share of `classes_[1]`. "
        "Unordered categories cannot be constrained.",
    ),
    "random_state": ("int, RandomState or None", "The seed of every random choice."),
    "n_jobs": (
        "int or None",
        "The number of threads. None and -1 are all cores, or this worker's share of them under "
        "joblib.",
    ),
    "categorical_features": (
        '"from_dtype", array-like or None',
        'The columns of unordered categories, as names, positions or a mask. "from_dtype" takes '
        "text and unordered categories.",
    ),
    "max_bins": (
        '"auto" or int',
        'With "auto", bins only speed up the search: thresholds are exact, and an unordered '
        "column keeps every category that has enough rows to learn from. A number from 2 to "
        "65,535 restricts each feature to that many bins and its thresholds to their edges, and "
        "needs the least memory.",
    ),
    "backend": (
        '{"auto", "cpu", "cuda", "reference"}',
        'Where the trees grow; all give the same trees. "reference" is slow NumPy. "auto" is '
        '"cuda" for X in GPU memory, else "cpu". "cuda" refuses "absolute_error".',
    ),
    "n_estimators": ("int", "The number of trees."),
    "bootstrap": (
        "bool",
        "Draw each tree's rows: by default with replacement, in proportion to sample weight times "
        "class weight. `max_samples`, `replace`, `class_samples` and `groups` need it.",
    ),
    "replace": (
        "bool",
        "False draws a row at most once for a tree, and by default 63.2% of the rows. All rows are "
        "then equally likely, and keep their weights within the tree.",
    ),
    "class_samples": (
        '"balanced", dict or None',
        'Draw from each class separately. "balanced" draws from each as many rows as from the '
        "smallest, and a dict from label to count gives the numbers. Weights act as with "
        "`replace=False`.",
    ),
    "max_samples": (
        "int, float or None",
        "The draws of each tree: a count, a fraction of the total weight, or None for the number "
        "of rows. With `replace=False`, `class_samples` or `groups`, a fraction is of the rows, "
        "the smallest class or the groups.",
    ),
    "oob_score": (
        "bool or callable",
        "Score each row by the trees that did not draw it. True gives accuracy or R². "
        "`metric(y_true, y_pred)` gets classes as positions in `classes_`. As in scikit-learn, the "
        "score ignores sample weights.",
    ),
    "warm_start": (
        "bool",
        "Keep the trees and add more. With an integer `random_state`, two steps equal one. Later "
        "steps read columns and categories as the first did, and refuse new categories.",
    ),
    "default_quantiles": (
        'float, list of float or "mean"',
        "What `predict` gives if it is asked for no quantiles.",
    ),
    "max_samples_leaf": (
        "int, float or None",
        "The most observations of a leaf that predictions use: a count, a fraction of the rows, "
        "or None for all. They are chosen at random. The model keeps all targets either way.",
    ),
    "verbose": ("int or bool", "Show a progress bar on standard error."),
}


def _attributes(kind: ModelKind) -> dict[str, tuple[str, str]]:
    """What `fit` sets. Properties describe themselves."""
    attributes = {
        "n_features_in_": ("int", "The number of features."),
        "feature_names_in_": ("ndarray of shape (n_features,)", "Their names, if all were text."),
        "n_outputs_": ("int", "The number of columns of y."),
    }
    if kind.is_classifier:
        attributes["classes_"] = (
            "ndarray or list of ndarray",
            "The sorted labels. Several outputs have a list of them.",
        )
        attributes["n_classes_"] = ("int or sequence of int", "The classes of each output.")
    if not kind.is_forest:
        attributes["max_features_"] = ("int", "`max_features` as a count.")
        return attributes
    attributes["oob_score_"] = (
        "float",
        "With `oob_score`: the score of the rows that were ever out of bag. NaN, with a warning, "
        "if weights or the numbers of draws would bias it.",
    )
    if kind.is_classifier:
        attributes["oob_decision_function_"] = (
            "ndarray of shape (n_rows, n_classes)",
            "With `oob_score`: the class shares. NaN for a row that every tree drew.",
        )
    else:
        attributes["oob_prediction_"] = (
            "ndarray of shape (n_rows,)",
            "With `oob_score`: the predictions. NaN for a row that every tree drew.",
        )
    return attributes


def _section(title: str, entries: dict[str, tuple[str, str]]) -> str:
    lines = [title, "-" * len(title)]
    for name, (type_text, description) in entries.items():
        lines.append(f"{name} : {type_text}")
        lines += textwrap.wrap(
            description, _LINE_WIDTH, initial_indent="    ", subsequent_indent="    "
        )
    return "\n".join(lines)


def _parameter_section(estimator: type, described: dict[str, tuple[str, str]]) -> str:
    """The class's parameters, in their order, with the types and descriptions of `described`."""
    parameters = {}
    for name, parameter in inspect.signature(estimator).parameters.items():
        type_text, description = described[name]
        default = repr(parameter.default).replace("'", '"')
        parameters[name] = (f"{type_text}, default={default}", description)
    return _section("Parameters", parameters)


def documented(estimator: EstimatorClass) -> EstimatorClass:
    """Add the class's parameters, in their order, and its attributes to its docstring."""
    sections = [
        inspect.cleandoc(estimator.__doc__ or ""),
        _parameter_section(estimator, PARAMETERS),
        _section("Attributes", _attributes(vars(estimator)["_model_kind"])),
    ]
    estimator.__doc__ = "\n\n".join(sections)
    return estimator


def with_parameters(**own: tuple[str, str]) -> Callable[[EstimatorClass], EstimatorClass]:
    """Add only the parameters to a class's docstring. Its `own` have a meaning of their own."""

    def decorate(estimator: EstimatorClass) -> EstimatorClass:
        parameters = _parameter_section(estimator, PARAMETERS | own)
        estimator.__doc__ = f"{inspect.cleandoc(estimator.__doc__ or '')}\n\n{parameters}"
        return estimator

    return decorate
