"""Make scikit-learn's estimator from a fitted one of ours."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn import ensemble, tree

from fasttree.estimators.fitted import ModelHolder, fitted_attributes
from fasttree.export.float32 import refuse_grids, refuse_too_coarse, round_thresholds
from fasttree.export.nodes import refuse_overflow
from fasttree.export.sklearn_levels import (
    HAS_CATEGORIES,
    Coding,
    add_encoder,
    choose_codings,
    declare_categories,
)
from fasttree.export.sklearn_trees import write_tree
from fasttree.model.kinds import MODEL_KINDS
from fasttree.model.model import Model
from fasttree.threads import run_jobs
from fasttree.validation import choose_threads

SKLEARN_CLASSES = {
    name: getattr(ensemble if kind.is_forest else tree, name)
    for name, kind in MODEL_KINDS.items()
    if not kind.keeps_targets
}


@cache
def _parameter_names(estimator_class: type) -> set[str]:
    return set(estimator_class().get_params()) - {"categorical_features"}


def shared_parameters(source: Any, target: type) -> dict[str, Any]:
    """Copies of the parameters that mean the same to both libraries."""
    names = _parameter_names(target) & vars(source).keys()
    return deepcopy({name: getattr(source, name) for name in names})


def out_of_bag_results(source: Any) -> dict[str, Any]:
    names = ("oob_score_", "oob_prediction_", "oob_decision_function_")
    return {name: deepcopy(getattr(source, name)) for name in names if hasattr(source, name)}


def _unfitted(ours: ModelHolder) -> Any:
    """scikit-learn's estimator with the same settings."""
    sklearn_class = SKLEARN_CLASSES[ours._model_kind.name]
    parameters = shared_parameters(ours, sklearn_class)
    parameters["monotonic_cst"] = deepcopy(ours._model.tree_params[-1].directions)
    if parameters["criterion"] == "friedman_mse":  # The same splits, by a name that stays.
        parameters["criterion"] = "squared_error"
    if "warm_start" in parameters:  # scikit-learn would take our seeds for those of its own draws.
        parameters["warm_start"] = False
    return sklearn_class(**parameters)


def _convert(ours: ModelHolder, codings: dict[int, Coding], attributes: dict[str, Any]) -> Any:
    """scikit-learn's estimator, with the fitted attributes of ours and these."""
    theirs = _unfitted(ours)
    vars(theirs).update(deepcopy(fitted_attributes(ours._model)), **attributes)
    if HAS_CATEGORIES:
        declare_categories(theirs, codings)
    column_types = ours._model.schema.column_types.values()
    if not codings and any(column_type.kind != "numbers" for column_type in column_types):
        vars(theirs).pop("feature_names_in_", None)  # The frame is no longer its input.
    return theirs


def _convert_member(
    members: Sequence[ModelHolder], rounded: Model, codings: dict[int, Coding], number: int
) -> Any:
    """A forest's trees know neither the names of the columns nor those of the classes."""
    theirs = _convert(members[number], codings, {"tree_": write_tree(rounded, number, codings)})
    vars(theirs).pop("feature_names_in_", None)
    numbers = [np.arange(len(classes), dtype=float) for classes in rounded.classes]
    if numbers:
        theirs.classes_ = numbers if len(numbers) > 1 else numbers[0]
    return theirs


def to_sklearn(ours: ModelHolder, X: Any) -> Any:
    """See the estimators' method."""
    model = ours._fitted_model()
    codings = choose_codings(model)
    refuse_too_coarse(model)
    if X is None:
        refuse_grids(model, "Pass the training rows, to keep their sides: to_sklearn(X).")
    refuse_overflow(model, "scikit-learn")
    n_threads = choose_threads(ours.n_jobs)
    rounded = round_thresholds(model, None if X is None else ours._query(X).table, n_threads)
    if model.is_forest:
        convert = partial(_convert_member, ours.estimators_, rounded, codings)
        members = run_jobs(convert, range(model.n_trees), n_threads)
        attributes = {"estimators_": members, "n_estimators": len(members)}
        theirs = _convert(ours, codings, attributes | out_of_bag_results(ours))
        theirs.estimator_ = theirs.estimator
    else:
        theirs = _convert(ours, codings, {"tree_": write_tree(rounded, 0, codings)})
    if codings:
        add_encoder(theirs, codings)
    return theirs
