"""Open a model file."""

import importlib
import os
from typing import Any

from fasttree.estimators.saving import HOMES, KEPT_ARRAYS, KEPT_VALUES
from fasttree.storage.container import reading, require
from fasttree.storage.model_state import VERSION, read_state


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `model.save(path)` or `fasttree fit -o path` wrote.

    Nothing in the file is run, and every checksum, size, index and link is checked first. A file
    that is damaged, of another kind or from a newer version raises ValueError.
    """
    with reading(path, "model", VERSION) as source:
        record, _ = state = read_state(source)
        require((name := record["estimator"]) in HOMES, "it names an unknown estimator")
        estimator = getattr(importlib.import_module(HOMES[name]), name)(**record["settings"])
        attributes = estimator._restore(state)
        for batch in attributes.get("_batches", ()):
            is_integer = batch.parameters.keys() == estimator._tree_parameters().keys()
            require(is_integer, "its trees have unknown settings")
        if "_recipe" in attributes:
            attributes["max_features_"] = attributes["_recipe"].growth.max_features
        kept = record["attributes"]
        attributes |= {name: kept[name] for name in KEPT_VALUES if name in kept}
        attributes |= {name: source.array(name) for name in KEPT_ARRAYS if name in source.names}
        estimator._become(attributes["_model"], attributes)
    return estimator
