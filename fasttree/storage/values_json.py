"""Levels, labels and settings as JSON, and back as equal values of the same type.

What JSON lacks is written as {"$tag": content}. Reading builds only the types that are listed here.
"""

import datetime
import importlib
import math
import re
import uuid
import zoneinfo
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fasttree.data.numeric import as_objects
from fasttree.storage.container import require

_PLAIN = frozenset({type(None), bool, int, str})
_DTYPE = re.compile(r"[<|][biufSU]\d+|\|O|<[mM]8(\[\w+\])?|T")
_MAX_BYTES_PER_CHARACTER = 4096  # Of fixed-width text, which its widest item sizes.
_TWISTER_WORDS = 624


class _Form(NamedTuple):
    """`split` gives the simpler values that `join` takes."""

    tag: str
    split: Callable[[Any], Any]
    join: Callable[..., Any]


def _pandas() -> Any:
    return importlib.import_module("pandas")


def _check_room(dtype: np.dtype, items: list[Any]) -> None:
    n_characters = sum(len(item) + 1 for item in items) if dtype.kind in "SU" else len(items)
    is_small = dtype.itemsize * len(items) <= _MAX_BYTES_PER_CHARACTER * n_characters
    require(is_small, f"an array of type {dtype} is far wider than its text")


def _split_array(array: np.ndarray) -> list[Any]:
    dtype = array.dtype if array.dtype.kind == "T" else array.dtype.newbyteorder("<")
    name = "T" if dtype.kind == "T" else dtype.str
    is_known = _DTYPE.fullmatch(name) and not (dtype.kind == "f" and dtype.itemsize > 8)
    require(is_known, f"values of type {dtype} have no form in the file")
    items = (array.astype(np.int64) if dtype.kind in "mM" else array).ravel().tolist()
    _check_room(dtype, items)
    return [name, list(array.shape), items]


def _join_array(name: str, shape: list[int], items: list[Any]) -> np.ndarray:
    require(_DTYPE.fullmatch(name), f"an array has the unknown type {name!r}")
    dtype = np.dtype(name)
    _check_room(dtype, items)
    if dtype.kind == "O":
        return as_objects(items).reshape(shape)
    require(
        all(isinstance(item, int | float | str | bytes) for item in items), "an array is nested"
    )
    array = np.array(items, np.int64 if dtype.kind in "mM" else dtype)
    return array.astype(dtype if dtype.isnative else dtype.newbyteorder("=")).reshape(shape)


def _split_random(random: np.random.RandomState) -> list[Any]:
    state: Any = random.get_state(legacy=False)
    require(state["bit_generator"] == "MT19937", "only a RandomState of MT19937 has a form")
    key = state["state"]["key"].tolist()
    position = state["state"]["pos"]
    return [key, position, state["has_gauss"], state["gauss"]]


def _join_random(
    key: list[int], position: int, has_gauss: int, gauss: float
) -> np.random.RandomState:
    # NumPy would read its words from any position, and draw for ever from a state of zeros.
    is_valid = len(key) == _TWISTER_WORDS and any(key[1:]) and 0 <= position <= _TWISTER_WORDS
    require(is_valid, "a RandomState has an impossible state")
    random = np.random.RandomState(0)
    random.set_state(("MT19937", np.array(key, np.uint32), position, has_gauss, gauss))
    return random


def _join_timestamp(instant: np.datetime64, zone: datetime.tzinfo | None) -> Any:
    stamp = _pandas().Timestamp(instant)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zone)


def _clock(kind: Any) -> _Form:
    return _Form(
        kind.__name__,
        lambda v: [v.replace(tzinfo=None).isoformat(), v.tzinfo, v.fold],
        lambda text, zone, fold: kind.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    )


def _collection(kind: type, split: Callable[[Any], Any]) -> _Form:
    return _Form(kind.__name__, split, lambda *items: kind(items))


def _text(tag: str, join: Callable[[str], Any]) -> _Form:
    return _Form(tag, lambda value: [str(value)], join)


_FORMS: dict[Any, _Form] = {
    float: _text("float", float),
    tuple: _collection(tuple, list),
    set: _collection(set, lambda items: sorted(items, key=repr)),
    frozenset: _collection(frozenset, lambda items: sorted(items, key=repr)),
    dict: _collection(dict, lambda mapping: list(map(list, mapping.items()))),
    bytes: _Form("bytes", lambda v: [v.hex()], bytes.fromhex),
    complex: _Form("complex", lambda v: [v.real, v.imag], complex),
    Decimal: _text("decimal", Decimal),
    Fraction: _Form("fraction", Fraction.as_integer_ratio, lambda above, by: Fraction(above, by)),
    uuid.UUID: _text("uuid", uuid.UUID),
    datetime.date: _text("date", datetime.date.fromisoformat),
    datetime.time: _clock(datetime.time),
    datetime.datetime: _clock(datetime.datetime),
    datetime.timedelta: _Form(
        "timedelta", lambda v: [v.days, v.seconds, v.microseconds], datetime.timedelta
    ),
    datetime.timezone: _Form("offset", lambda v: [v.utcoffset(None)], datetime.timezone),
    zoneinfo.ZoneInfo: _Form("zone", lambda v: [str(zoneinfo.ZoneInfo(v.key))], zoneinfo.ZoneInfo),
    np.ndarray: _Form("array", _split_array, _join_array),
    np.generic: _Form("scalar", lambda v: [np.array(v)], lambda array: array.reshape(())[()]),
    np.random.RandomState: _Form("random_state", _split_random, _join_random),
    # By name, since pandas is optional.
    "pandas.Timestamp": _Form("timestamp", lambda v: [v.asm8, v.tzinfo], _join_timestamp),
    "pandas.Timedelta": _Form("duration", lambda v: [v.asm8], lambda v: _pandas().Timedelta(v)),
    "pandas.Interval": _Form(
        "interval", lambda v: [v.left, v.right, v.closed], lambda *v: _pandas().Interval(*v)
    ),
    "pandas.Period": _Form(
        "period",
        lambda v: [v.ordinal, v.freqstr],
        lambda ordinal, step: _pandas().Period(ordinal=ordinal, freq=step),
    ),
}
_BY_TAG = {f"${form.tag}": form for form in _FORMS.values()}


def _form_of(value: Any) -> _Form:
    kind = np.generic if isinstance(value, np.generic) else type(value)
    form = _FORMS.get(kind) or _FORMS.get(f"{kind.__module__.partition('.')[0]}.{kind.__name__}")
    if form is None:
        raise ValueError(f"{value!r:.60}, of type {kind.__name__}, has no form in the file")
    return form


def to_json(value: Any) -> Any:
    """What `json.dumps` takes. A value of a type that is not listed raises ValueError."""
    kind = type(value)
    if kind in _PLAIN or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [item if type(item) in _PLAIN else to_json(item) for item in value]
    if kind is dict and all(type(key) is str and not key.startswith("$") for key in value):
        return {key: to_json(item) for key, item in value.items()}
    form = _form_of(value)
    return {f"${form.tag}": to_json(list(form.split(value)))}


def from_json(content: Any) -> Any:
    if type(content) is list:
        return [item if type(item) in _PLAIN else from_json(item) for item in content]
    if type(content) is not dict:
        return content
    if not (tags := [key for key in content if key.startswith("$")]):
        return {key: from_json(item) for key, item in content.items()}
    require(len(content) == 1 and tags[0] in _BY_TAG, f"it holds the unknown type {tags[0]!r}")
    require(type(parts := content[tags[0]]) is list, f"a {tags[0]} has no list of parts")
    return _BY_TAG[tags[0]].join(*from_json(parts))
