"""Save and pickle estimators."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from fasttree.estimators.fitted import Fitted
from fasttree.estimators.state import PRIVATE, describe, restore
from fasttree.storage.container import describe_damage, writing
from fasttree.storage.model_state import VERSION, State
from fasttree.storage.pickles import check_stamp, stamp
from fasttree.storage.schema_json import schema_to_json
from fasttree.storage.values_json import to_json

# The public attributes that a file keeps, because the model does not imply them.
KEPT_VALUES = ("oob_score_", "source_")
KEPT_ARRAYS = ("oob_prediction_", "oob_decision_function_")
HOMES = {
    f"{kind}{task}": f"fasttree.estimators.{module}"
    for module, kinds in (
        ("trees", ("DecisionTree", "ExtraTree")),
        ("forests", ("RandomForest", "ExtraTrees")),
    )
    for kind in kinds
    for task in ("Classifier", "Regressor")
}
_PLAIN_HOME = "fasttree.estimators.plain"
_STATE = "_fitted_state"


def _encode(value: Any, what: str, advice: str) -> Any:
    try:
        return to_json(value)
    except ValueError as error:
        raise ValueError(f"Cannot save {what}: {error}. {advice}, or use pickle.") from None


def _encode_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Any mapping is kept as a dict, and a range, a series or an index as an array."""
    encoded = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            value = dict(value)
        elif isinstance(value, range) or hasattr(value, "to_numpy"):
            value = np.asarray(value)
        advice = "Give it a plain value"
        if name == "oob_score":
            advice = "Call set_params(oob_score=True), which keeps oob_score_"
        encoded[name] = _encode(value, f"the setting {name}", advice)
    return encoded


class Saving(Fitted):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file, which `fasttree.load` opens without running code.

        The file takes the place of an existing one only once it is complete. It holds the trees,
        settings, column names, levels, classes and out-of-bag results, but no attribute that you
        added. A subclass, a function as a setting, or a level or class of a type of your own
        raises ValueError before anything is written: pickle such a model.
        """
        self._fitted_model()
        attributes = dict(vars(self))
        kind = type(self)
        if kind.__module__ not in (HOMES.get(kind.__name__), _PLAIN_HOME):
            raise ValueError(
                f"Cannot save a {kind.__name__}: a model file holds no code, so it can only give "
                "back one of fasttree's own eight estimators. Use pickle for a subclass."
            )
        record, arrays = describe(attributes)
        record["schema"] = schema_to_json(attributes["_model"].schema)
        record["classes"] = _encode(record["classes"], "the classes", "Fit on text or numbers")
        for batch in record.get("batches", ()):
            batch["settings"] = _encode_settings(batch["settings"])
        kept = {name: attributes[name] for name in KEPT_VALUES if name in attributes}
        metadata = {
            "estimator": kind.__name__,
            "settings": _encode_settings(self._parameters()),
            **record,
            "attributes": _encode(kept, " or ".join(kept), "Delete it"),
        }
        arrays |= {name: attributes[name] for name in KEPT_ARRAYS if name in attributes}
        with writing(path, "model", VERSION) as out:
            out.metadata = metadata
            for name, array in arrays.items():
                out.add(name, array)

    def _restore(self, state: State) -> dict[str, Any]:
        return restore(state, "gini" in self._criteria, hasattr(self, "_tree_class"))

    def __getstate__(self) -> dict[str, Any]:
        attributes = vars(self)
        public = {name: value for name, value in attributes.items() if name not in PRIVATE}
        if "_model" in attributes:
            public[_STATE] = (VERSION, *describe(attributes))
        return stamp(public)

    def __setstate__(self, stamped: dict[str, Any]) -> None:
        attributes = check_stamp(stamped, self)
        if "_model" in attributes:  # Pickle format 1 held the records themselves.
            attributes[_STATE] = (VERSION, *describe(attributes))
        if _STATE in attributes:
            version, *state = attributes.pop(_STATE)
            what = f"This pickled {type(self).__name__}"
            if version > VERSION:
                raise ValueError(
                    f"{what} has version {version}, but this fasttree reads up to version "
                    f"{VERSION}. Upgrade fasttree to open it."
                )
            try:
                attributes |= self._restore(State(*state))
            except (ValueError, TypeError, LookupError) as error:
                raise ValueError(f"{what} is damaged: {describe_damage(error)}.") from error
        vars(self).update(attributes)
