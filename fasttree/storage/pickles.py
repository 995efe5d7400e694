"""What a pickle of a model or a table holds: plain values and arrays, and a format number.

Such a pickle finds its class by its public name (see `fasttree.public`), so modules can move.
"""

from typing import Any

import numpy as np

from fasttree.model.kinds import ModelKind
from fasttree.model.model import Model
from fasttree.storage.container import describe_damage
from fasttree.storage.model_state import ModelState, describe_model, restore_model

# Raise this whenever the fields, arrays or meaning of a pickled model or table change.
# Every released format stays readable: tests/storage/saved holds pickles of each.
FORMAT = 3
_READABLE = (2, 3)
_FORMAT_KEY = "_pickle_format"
_MODEL_KEY = "_fitted_state"


def stamp(state: dict[str, Any]) -> dict[str, Any]:
    return state | {_FORMAT_KEY: FORMAT}


def unstamp(state: dict[str, Any], owner: object) -> tuple[dict[str, Any], int]:
    """The state without its stamp, and its format."""
    state = dict(state)
    pickle_format = state.pop(_FORMAT_KEY, None)
    if pickle_format not in _READABLE:
        raise ValueError(
            f"This {type(owner).__name__} was pickled in format {pickle_format or 'unknown'}, but "
            f"this version of fasttree reads formats {_READABLE[0]} to {_READABLE[-1]}. Load it "
            "with the version that saved it, or make it again from the data."
        )
    return state, pickle_format


def pack_estimator(attributes: dict[str, Any], model: Model | None) -> dict[str, Any]:
    """The state of an estimator that has these public `attributes`."""
    if model is not None:
        attributes = attributes | {_MODEL_KEY: tuple(describe_model(model.without_unused_levels()))}
    return stamp(attributes)


def _in_native_order(array: np.ndarray) -> np.ndarray:
    """A pickle keeps the byte order of the machine that wrote it."""
    array = np.asanyarray(array)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def unpack_estimator(
    state: dict[str, Any], kind: ModelKind, owner: object
) -> tuple[dict[str, Any], Model | None]:
    """The public attributes, and the checked model if it was fitted."""
    attributes, pickle_format = unstamp(state, owner)
    if _MODEL_KEY not in attributes:
        return attributes, None
    model_state = attributes.pop(_MODEL_KEY)
    if pickle_format == 2:
        model_state = model_state[1:]  # It began with a version of its own.
    try:
        record, arrays = model_state
        arrays = {name: _in_native_order(array) for name, array in dict(arrays).items()}
        return attributes, restore_model(ModelState(record, arrays), kind)
    except (ValueError, TypeError, LookupError) as error:
        message = f"This pickled {type(owner).__name__} is damaged: {describe_damage(error)}."
        raise ValueError(message) from error
