"""Make scikit-learn's estimator from a fitted one of ours."""

from copy import deepcopy
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn import ensemble, tree

from fasttree.export.float32 import refuse_merged, refuse_offsets
from fasttree.export.nodes import refuse_overflow
from fasttree.export.sklearn_trees import write_tree
from fasttree.model.model import Model
from fasttree.model.packing import has_set
from fasttree.threads import run_jobs
from fasttree.validation import choose_threads
from fasttree_kernels.records import FEATURE_MASK

SKLEARN_CLASSES = {
    own.__name__: own
    for own in (
        tree.DecisionTreeClassifier,
        tree.DecisionTreeRegressor,
        tree.ExtraTreeClassifier,
        tree.ExtraTreeRegressor,
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
        ensemble.ExtraTreesClassifier,
        ensemble.ExtraTreesRegressor,
    )
}


@cache
def _parameter_names(kind: type) -> set[str]:
    return set(kind().get_params()) - {"categorical_features"}


def shared_parameters(source: Any, target: type) -> dict[str, Any]:
    """Copies of the parameters that mean the same to both libraries."""
    names = _parameter_names(target) & vars(source).keys()
    return deepcopy({name: getattr(source, name) for name in names})


def out_of_bag_results(source: Any) -> dict[str, Any]:
    names = ("oob_score_", "oob_prediction_", "oob_decision_function_")
    return {name: deepcopy(getattr(source, name)) for name in names if hasattr(source, name)}


def _refuse_level_splits(model: Model) -> None:
    nodes = model.trees.nodes
    by_level = nodes["feature"][has_set(nodes)]
    if len(by_level):
        raise ValueError(
            "scikit-learn's trees split at thresholds only, and this model splits column "
            f"{model.schema.label(int(by_level[0]) & FEATURE_MASK)!r} into sets of levels. Fit on "
            "an ordered or one-hot form of it, or export to treelite, ONNX or SQL."
        )


def _unfitted(ours: Any, directions: np.ndarray | None) -> Any:
    kind = next(filter(None, (SKLEARN_CLASSES.get(own.__name__) for own in type(ours).__mro__)))
    parameters = shared_parameters(ours, kind) | {"monotonic_cst": deepcopy(directions)}
    if parameters["criterion"] == "friedman_mse":  # The same splits, by a name that stays.
        parameters["criterion"] = "squared_error"
    if "warm_start" in parameters:  # scikit-learn would take our seeds for those of its own draws.
        parameters["warm_start"] = False
    return kind(**parameters)


def _convert(ours: Any, attributes: dict[str, Any]) -> Any:
    theirs = _unfitted(ours, ours._recipes()[-1].directions)
    vars(theirs).update(deepcopy(ours._describe(ours._model)), **attributes)
    if hasattr(theirs, "categorical_features"):  # From scikit-learn 1.10.
        theirs.is_categorical_ = None
    if any(
        column_type.kind != "numbers" for column_type in ours._model.schema.column_types.values()
    ):
        vars(theirs).pop("feature_names_in_", None)  # The frame is no longer its input.
    return theirs


def _convert_tree(ours: Any, n_trees: int = 1) -> Any:
    refuse_merged(view := ours._make_view(), ours._model.schema)
    written = write_tree(view, ours._model.output_spec, n_trees)
    return _convert(ours, {"tree_": written, "max_features_": ours.max_features_})


def _convert_member(n_trees: int, ours: Any) -> Any:
    """A forest's trees know neither the names of the columns nor those of the classes."""
    theirs = _convert_tree(ours, n_trees)
    vars(theirs).pop("feature_names_in_", None)
    if numbers := [np.arange(len(own), dtype=float) for own in ours._model.classes]:
        theirs.classes_ = numbers if len(numbers) > 1 else numbers[0]
    return theirs


def to_sklearn(ours: Any) -> Any:
    """See the estimators' method."""
    model = ours._fitted_model()
    _refuse_level_splits(model)
    refuse_offsets(model)
    refuse_overflow(model, "scikit-learn")
    if "n_estimators" not in ours.get_params():
        return _convert_tree(ours)
    convert = partial(_convert_member, len(ours))
    members = run_jobs(convert, ours.estimators_, choose_threads(ours.n_jobs))
    fitted = {"estimators_": members, "n_estimators": len(members)}
    forest = _convert(ours, fitted | out_of_bag_results(ours))
    forest.estimator_ = forest.estimator
    return forest
