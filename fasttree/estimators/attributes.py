"""The types of settings and fitted attributes, which editors cannot infer: they are set by name.

These classes hold annotations alone, and so add nothing to an estimator when a program runs.
"""

from collections.abc import Callable

import numpy as np

from fasttree.training.monotonic import Directions
from fasttree.training.out_of_bag import Metric
from fasttree.training.pools import ClassSamples


class GrowthAttributes:
    max_depth: int | None
    min_samples_split: int | float
    min_samples_leaf: int | float
    min_weight_fraction_leaf: float
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    max_bins: int | str


class SupervisedAttributes(GrowthAttributes):
    max_features: int | float | str | None
    ccp_alpha: float
    monotonic_cst: Directions


class BaggingAttributes:
    bootstrap: bool
    oob_score: bool | Metric
    max_samples: int | float | None
    replace: bool
    oob_score_: float


class ForestClassifierAttributes(BaggingAttributes):
    class_samples: ClassSamples
    oob_decision_function_: np.ndarray


class ForestRegressorAttributes(BaggingAttributes):
    oob_prediction_: np.ndarray


class Predicts:
    """The usual members of a model whose class is known only when the program runs."""

    predict: Callable[..., np.ndarray]
    predict_proba: Callable[..., np.ndarray]
    score: Callable[..., float]
    classes_: np.ndarray
    feature_importances_: np.ndarray
