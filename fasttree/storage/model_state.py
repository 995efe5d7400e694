"""A `Model` as plain values and arrays, and back with everything checked.

Model files and pickles both hold this state, which names none of the library's own classes.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttree.model.model import Model
from fasttree.model.output_spec import OutputSpec
from fasttree.storage.container import Reader, require
from fasttree.storage.schema_json import describe_schema, field, integer_field, restore_schema
from fasttree.storage.validate import check_trees
from fasttree.storage.values_json import from_json
from fasttree.threads import count_threads
from fasttree_kernels.records import MAX_OUTPUTS, Trees

# Raise this whenever the state's fields or meaning change, and keep reading the earlier ones.
VERSION = 1


class State(NamedTuple):
    """`record` is dicts and lists around the user's own levels, labels and settings."""

    record: dict[str, Any]
    arrays: dict[str, np.ndarray]


def describe_model(model: Model) -> State:
    record = {
        "schema": describe_schema(model.schema),
        "n_outputs": int(model.output_spec.n_outputs),
        "classes": list(model.classes),
        "fingerprint": model.fingerprint,
    }
    if model.output_spec.lists_both:
        record["lists_both"] = True
    return State(record, model.trees._asdict())


def read_state(source: Reader) -> State:
    return State(from_json(source.metadata), {name: source.array(name) for name in Trees._fields})


def restore_model(state: State) -> Model:
    """Anything that does not fit together raises an error."""
    record = state.record
    schema = restore_schema(state.record["schema"])
    n_outputs = integer_field(record, "n_outputs", 1, MAX_OUTPUTS)
    classes = record["classes"]
    require(len(classes) in (0, n_outputs), "the classes do not match the outputs")
    for own in classes:
        is_valid = isinstance(own, np.ndarray) and own.ndim == 1 and len(own)
        require(is_valid, "an output has no list of classes")
    output_spec = OutputSpec(
        tuple(map(len, classes)) or (0,) * n_outputs, record.get("lists_both") is True
    )
    require(
        output_spec.class_counts == (2,) or not output_spec.lists_both,
        "lists_both needs two classes",
    )
    trees = Trees._make(
        np.require(state.arrays[name], None, ["C", "A", "E"]) for name in Trees._fields
    )
    check_trees(trees, schema, output_spec, count_threads(None))
    fingerprint = field(record, "fingerprint", str, type(None))
    return Model(trees, schema, output_spec, list(map(np.asarray, classes)), fingerprint)
