"""Open a model file."""

import importlib
import os
from typing import Any

from fasttree.data.container import reading, require
from fasttree.data.values_json import from_json
from fasttree.estimators.saving import HOMES, KEPT_ARRAYS, KEPT_VALUES
from fasttree.estimators.state import VERSION, State
from fasttree_kernels.records import Trees


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `model.save(path)` or `fasttree fit -o path` wrote.

    Nothing in the file is run, and every checksum, size, index and link is checked first. A file
    that is damaged, of another kind or from a newer version raises ValueError.
    """
    with reading(path, "model", VERSION) as source:
        record = from_json(source.metadata)
        require((name := record["estimator"]) in HOMES, "it names an unknown estimator")
        estimator = getattr(importlib.import_module(HOMES[name]), name)(**record["settings"])
        arrays = {name: source.array(name) for name in Trees._fields}
        attributes = estimator._restore(State(record, arrays))
        for batch in attributes.get("_batches", ()):
            is_whole = batch.parameters.keys() == estimator._tree_parameters().keys()
            require(is_whole, "its trees have unknown settings")
        if "_recipe" in attributes:
            attributes["max_features_"] = attributes["_recipe"].rules.n_tried
        kept = record["attributes"]
        attributes |= {name: kept[name] for name in KEPT_VALUES if name in kept}
        attributes |= {name: source.array(name) for name in KEPT_ARRAYS if name in source.names}
        estimator._become(attributes["_model"], attributes)
    return estimator
