"""Records with named fields, which kernels read and write in place.

A record type is written as a class of annotations. That class documents the fields and stands in
type hints, and `dtype_of` gives the NumPy dtype of its arrays. It has no instances.
"""

import inspect
from typing import Annotated, Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Int32 = Annotated[int, "int32"]
UInt64 = Annotated[int, "uint64"]

_FIELD_DTYPES = {int: "i8", float: "f8", bool: "?", Int32: "i4", UInt64: "u8"}


def dtype_of(record_class: type) -> np.dtype:
    """The aligned dtype that has a field for each annotation of a class."""
    fields = inspect.get_annotations(record_class).items()
    return np.dtype([(name, _FIELD_DTYPES[hint]) for name, hint in fields], align=True)


def new_record(dtype: np.dtype) -> Any:
    """A record of zeros, as a field of a bundle. To Python it is a 0-d array."""
    return np.zeros((), dtype)


@intrinsic
def copy_record(typing: Any, source: Any, target: Any) -> Any:
    """Copy one record over another. `put` would copy it byte by byte."""
    assert source == target

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        size = context.get_constant(types.intp, source.size)
        cgutils.raw_memmove(builder, args[1], args[0], size, 1)

    return types.void(source, target), emit


@intrinsic
def as_words(typing: Any, records: Any) -> Any:
    """records.view(np.int64) of a contiguous vector, for vector loads and stores."""
    words_type = types.Array(types.int64, 1, "C")

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        source = context.data_model_manager[records]
        target = context.data_model_manager[words_type]
        words_per_record = context.get_constant(types.intp, records.dtype.size // 8)
        length = builder.mul(source.get(builder, args[0], "nitems"), words_per_record)
        data = builder.bitcast(source.get(builder, args[0], "data"), length.type.as_pointer())
        members = {
            "data": data,
            "nitems": length,
            "itemsize": length.type(8),
            "shape": cgutils.pack_array(builder, [length]),
            "strides": cgutils.pack_array(builder, [length.type(8)]),
        }
        words = context.get_constant_null(words_type)
        for name, value in members.items():
            words = target.set(builder, words, value, name)
        return words

    return words_type(records), emit
