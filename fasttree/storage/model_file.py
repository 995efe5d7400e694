"""Write and read a model file. docs/model-format.md describes the format."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fasttree.model.kinds import ISOLATION_FOREST, MODEL_KINDS, UNSUPERVISED_KINDS, ModelKind
from fasttree.model.model import Model
from fasttree.storage.container import open_container, require, write_container
from fasttree.storage.leaf_rows import LEAF_ROW_ARRAYS
from fasttree.storage.model_state import ModelState, describe_model, restore_model
from fasttree.storage.schema_json import field, integer_field, schema_to_json
from fasttree.storage.values_json import from_json, to_json
from fasttree_kernels.records import LISTED, MAX_ROWS, Trees

VERSION = 2
_MAX_LEVEL_BINS_OF_VERSION_1 = 4096
_KINDS = MODEL_KINDS | UNSUPERVISED_KINDS
# A file leaves these out if they have their defaults, since version 1 refuses them.
_SETTINGS_OF_VERSION_2 = ("replace", "class_samples")

# The fitted attributes that a file holds, because the model does not imply them.
_SAVED_VALUES = ("oob_score_", "source_", "offset_", "max_samples_", "n_tree_features_")
_SAVED_ARRAYS = ("oob_prediction_", "oob_decision_function_")
SAVED_ATTRIBUTES = _SAVED_VALUES + _SAVED_ARRAYS


class SavedModel(NamedTuple):
    """The content of a model file. `attributes` has those of `SAVED_ATTRIBUTES` that are set."""

    kind: ModelKind
    settings: Mapping[str, Any]
    model: Model
    attributes: Mapping[str, Any]


def source_of(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The `source_` that `fasttree fit` gave a model, or an empty dict if it gave none."""
    source = attributes.get("source_")
    return source if isinstance(source, dict) else {}


def _encode(value: Any, what: str, advice: str) -> Any:
    try:
        return to_json(value)
    except ValueError as error:
        raise ValueError(f"Cannot save {what}: {error}. {advice}, or use pickle.") from None


def _encode_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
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


def _settings_to_write(saved: SavedModel) -> dict[str, Any]:
    return {
        name: value
        for name, value in saved.settings.items()
        if name not in _SETTINGS_OF_VERSION_2 or value is not saved.kind.defaults[name]
    }


def _oldest_version(model: Model, settings: Mapping[str, Any]) -> int:
    """The first version that can hold a model, so that earlier releases open it if they can."""
    samplers = (batch.sampling.without_training_data().sampler for batch in model.batches)
    if settings.keys() & _SETTINGS_OF_VERSION_2 or any(samplers) or model.leaf_rows:
        return 2
    if any(cell_format.nanoseconds for cell_format in model.schema.cell_formats.values()):
        return 2
    columns = model.schema.unordered().values()
    n_bins = [levels.n_bins for levels in columns]
    if not n_bins:
        return 1
    if any(levels.pooled and not levels.names for levels in columns):
        return 2
    nodes = model.trees.nodes
    has_lists = ((nodes["link"] > 0) & (nodes["feature"] & LISTED != 0)).any()
    return 2 if has_lists or max(n_bins) > _MAX_LEVEL_BINS_OF_VERSION_1 else 1


def write_model(path: str | os.PathLike[str], saved: SavedModel) -> None:
    """A value that the file cannot hold raises ValueError before anything is written."""
    model = saved.model.without_unused_levels()
    record, arrays = describe_model(model)
    record["schema"] = schema_to_json(model.schema)
    record["classes"] = _encode(record["classes"], "the classes", "Fit on text or numbers")
    for batch in record.get("batches", ()):
        batch["settings"] = _encode_settings(batch["settings"])
    attributes = saved.attributes
    values = {name: attributes[name] for name in _SAVED_VALUES if name in attributes}
    arrays |= {name: attributes[name] for name in _SAVED_ARRAYS if name in attributes}
    settings = _settings_to_write(saved)
    metadata = {
        "estimator": saved.kind.name,
        "settings": _encode_settings(settings),
        **record,
        "attributes": _encode(values, " or ".join(values), "Delete it"),
    }
    version = _oldest_version(model, settings) if saved.kind.name in MODEL_KINDS else VERSION
    with write_container(path, "model", version) as out:
        out.metadata = metadata
        for name, array in arrays.items():
            out.add(name, array)


def read_model(path: str | os.PathLike[str]) -> SavedModel:
    """A file that is damaged, of another kind or from a newer version raises ValueError."""
    with open_container(path, "model", VERSION) as source:
        record = from_json(source.metadata)
        arrays = {name: source.array(name) for name in Trees._fields}
        optional = ("precision", "missing_features", *LEAF_ROW_ARRAYS)
        arrays |= {name: source.array(name) for name in optional if name in source.names}
        require(record["estimator"] in _KINDS, "it names an unknown estimator")
        kind = _KINDS[record["estimator"]]
        settings = {**kind.defaults, **field(record, "settings", dict)}
        require(settings.keys() == kind.defaults.keys(), "it has unknown settings")
        model = restore_model(ModelState(record, arrays), kind)
        for batch in model.batches:
            are_known = batch.settings.keys() == kind.tree_settings(settings).keys()
            require(are_known, "its trees have unknown settings")
        values = field(record, "attributes", dict)
        if kind is ISOLATION_FOREST:
            require(-1 <= field(values, "offset_", float) <= 0, "offset_ is no score")
            integer_field(values, "max_samples_", 1, MAX_ROWS)
            integer_field(values, "n_tree_features_", 1, model.schema.n_features)
        attributes = {name: values[name] for name in _SAVED_VALUES if name in values}
        attributes |= {name: source.array(name) for name in _SAVED_ARRAYS if name in source.names}
    return SavedModel(kind, settings, model, attributes)
