"""The kinds of model and their default settings, for code that builds no estimator.

scikit-learn reads the same defaults from the estimators' constructors. A test keeps them equal.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fasttree.criteria import CLASS_CRITERIA, REGRESSION_CRITERIA, Criterion

# The settings that a forest hands down to its trees, with the defaults that all kinds share.
TREE_DEFAULTS: dict[str, Any] = {
    "criterion": None,
    "max_depth": None,
    "min_samples_split": 2,
    "min_samples_leaf": 1,
    "min_weight_fraction_leaf": 0.0,
    "max_features": None,
    "max_leaf_nodes": None,
    "min_impurity_decrease": 0.0,
    "ccp_alpha": 0.0,
    "monotonic_cst": None,
    "categorical_features": "from_dtype",
    "max_bins": "auto",
    "backend": "auto",
    "n_jobs": None,
}
_FOREST_DEFAULTS: dict[str, Any] = {
    "n_estimators": 100,
    "oob_score": False,
    "verbose": 0,
    "warm_start": False,
    "max_samples": None,
    "replace": True,
}


class ModelKind(NamedTuple):
    """One of the estimators.

    Attributes
    ----------
    name : str
        The name of its class.
    splitter : {"best", "random"}
        What a forest's trees use, or a single tree's default.
    defaults : dict
        Every setting, sorted by name as `get_params` has them.
    """

    name: str
    is_classifier: bool
    is_forest: bool
    splitter: str
    defaults: Mapping[str, Any]

    @property
    def criteria(self) -> Mapping[str, Criterion]:
        return CLASS_CRITERIA if self.is_classifier else REGRESSION_CRITERIA

    @property
    def keeps_targets(self) -> bool:
        """Whether it is a quantile forest."""
        return "max_samples_leaf" in self.defaults

    def tree_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The settings of each tree in a forest that has these `settings`."""
        return {name: settings[name] for name in TREE_DEFAULTS} | {"splitter": self.splitter}


def _kind(family: str, *, is_forest: bool, splitter: str, is_classifier: bool) -> ModelKind:
    defaults = TREE_DEFAULTS | {"criterion": "squared_error", "random_state": None}
    if is_classifier:
        defaults |= {"criterion": "gini", "class_weight": None}
    if is_forest or splitter == "random":
        defaults["max_features"] = "sqrt" if is_classifier else 1.0
    if is_forest:
        defaults |= _FOREST_DEFAULTS | {"bootstrap": splitter == "best"}
        if is_classifier:
            defaults["class_samples"] = None
    else:
        defaults["splitter"] = splitter
    name = family + ("Classifier" if is_classifier else "Regressor")
    return ModelKind(name, is_classifier, is_forest, splitter, dict(sorted(defaults.items())))


MODEL_KINDS = {
    kind.name: kind
    for is_classifier in (True, False)
    for kind in (
        _kind("DecisionTree", is_forest=False, splitter="best", is_classifier=is_classifier),
        _kind("ExtraTree", is_forest=False, splitter="random", is_classifier=is_classifier),
        _kind("RandomForest", is_forest=True, splitter="best", is_classifier=is_classifier),
        _kind("ExtraTrees", is_forest=True, splitter="random", is_classifier=is_classifier),
    )
}


def _quantile_kind(family: str) -> ModelKind:
    kind = MODEL_KINDS[f"{family}Regressor"]
    defaults = {**kind.defaults, "default_quantiles": 0.5, "max_samples_leaf": 1}
    return kind._replace(name=f"{family}QuantileRegressor", defaults=dict(sorted(defaults.items())))


MODEL_KINDS |= {kind.name: kind for kind in map(_quantile_kind, ("RandomForest", "ExtraTrees"))}


class ModelSpec(NamedTuple):
    """A model that is yet to be fitted.

    Attributes
    ----------
    settings : dict
        A value for each of `kind.defaults`, as the user gave it. Fitting checks them.
    name : str
        What messages call the model.
    """

    kind: ModelKind
    settings: Mapping[str, Any]
    name: str
