"""Stamp pickles with their layout, since kernels would read another layout without noticing."""

from typing import Any

# Raise this whenever the fields, arrays or meaning of a pickled model or table change.
# Every earlier format stays readable: tests/estimators/saved holds pickles of each.
FORMAT = 2
_READABLE = (1, 2)
_KEY = "_pickle_format"


def stamp(state: dict[str, Any]) -> dict[str, Any]:
    return state | {_KEY: FORMAT}


def check_stamp(state: dict[str, Any], owner: object) -> dict[str, Any]:
    """The state without its stamp."""
    if (found := state.get(_KEY)) not in _READABLE:
        raise ValueError(
            f"This {type(owner).__name__} was pickled in format {found or 'unknown'}, but this "
            f"version of fasttree reads formats up to {FORMAT}. Load it with the version that "
            "saved it, or make it again from the data."
        )
    return {name: value for name, value in state.items() if name != _KEY}
