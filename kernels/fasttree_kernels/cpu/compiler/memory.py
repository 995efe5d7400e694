"""Read columns of any numeric type and stride through their addresses.

One compiled kernel then serves every input: arrays in either order, read-only or not, and data
frames whose columns differ in type. The caller keeps the columns alive.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic

from fasttree_kernels.cpu.compiler.vector import Vector, emit_convert

# The columns of what `locate` returns. KIND is the dtype's position in `_DTYPES`.
ADDRESS, STRIDE, KIND = range(3)

_DTYPES = [np.dtype(code) for code in ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")]
_KINDS = {dtype: kind for kind, dtype in enumerate(_DTYPES)}
_KINDS[np.dtype(bool)] = _KINDS[np.dtype(np.uint8)]
KIND_BYTES = np.array([dtype.itemsize for dtype in _DTYPES])


def locate(columns: np.ndarray | list[np.ndarray]) -> np.ndarray:
    """Say where each column lies in memory.

    Parameters
    ----------
    columns : ndarray of shape (n_columns, n_rows), or list of 1-D ndarrays

    Returns
    -------
    ndarray of shape (n_columns, 3), dtype int64
        Each column's ADDRESS, STRIDE in bytes and KIND.
    """
    if isinstance(columns, list):
        return np.array([(c.ctypes.data, c.strides[0], _KINDS[c.dtype]) for c in columns], np.int64)
    locations = np.empty((len(columns), 3), np.int64)
    locations[:] = columns.ctypes.data, columns.strides[1], _KINDS[columns.dtype]
    locations[:, ADDRESS] += columns.strides[0] * np.arange(len(columns))
    return locations


def _emit_switch_on_kind(builder: Any, kind: Any) -> Iterator[Any]:
    """Yield the Numba type of each KIND, with the builder in that kind's branch."""
    end = builder.append_basic_block()
    switch = builder.switch(kind, end)
    for number, dtype in enumerate(map(from_dtype, _DTYPES)):
        case = builder.append_basic_block()
        switch.add_case(kind.type(number), case)
        builder.position_at_end(case)
        yield dtype
        builder.branch(end)
    builder.position_at_end(end)


def _emit_read(context: Any, builder: Any, address: Any, dtype: Any) -> Any:
    cell = builder.inttoptr(address, context.get_value_type(dtype).as_pointer())
    return context.cast(builder, builder.load(cell, align=1), dtype, types.float64)


@intrinsic
def read_floats(typing: Any, address: Any, stride: Any, kind: Any, length: Any, out: Any) -> Any:
    """out[:length] = the values from `address` on, as float64."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        address, stride, kind, length, _ = args
        target = context.make_array(out)(context, builder, args[4]).data
        for dtype in _emit_switch_on_kind(builder, kind):
            with cgutils.for_range(builder, length) as loop:
                # Integer addresses keep LLVM from compiling a vector copy of each loop.
                cell = builder.add(address, builder.mul(loop.index, stride))
                value = _emit_read(context, builder, cell, dtype)
                builder.store(value, builder.gep(target, [loop.index]))

    return types.void(types.int64, types.int64, types.int64, types.int64, out), emit


@intrinsic
def read_vectors(typing: Any, address: Any, step: Any, kind: Any) -> Any:
    """Eight vectors of eight float64: the values at `address`, and at each `step` bytes further."""
    vector = Vector(types.float64, 8)
    vectors = types.UniTuple(vector, 8)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        address, step, kind = args
        result = cgutils.alloca_once(builder, context.get_value_type(vectors))
        for dtype in _emit_switch_on_kind(builder, kind):
            source = Vector(dtype, vector.width)
            values = []
            for number in range(len(vectors)):
                cell = builder.add(address, builder.mul(step, step.type(number)))
                pointer = builder.inttoptr(cell, context.get_value_type(source).as_pointer())
                loaded = builder.load(pointer, align=1)
                values.append(emit_convert(context, builder, loaded, source, vector))
            builder.store(context.make_tuple(builder, vectors, values), result)
        return builder.load(result)

    return vectors(types.int64, types.int64, types.int64), emit


@intrinsic
def read_float(typing: Any, address: Any, kind: Any) -> Any:
    """The value at `address`, as float64."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        result = cgutils.alloca_once(builder, ir.DoubleType())
        for dtype in _emit_switch_on_kind(builder, args[1]):
            builder.store(_emit_read(context, builder, args[0], dtype), result)
        return builder.load(result)

    return types.float64(types.int64, types.int64), emit


def emit_prefetch(builder: Any, pointer: Any, cache_level: int) -> None:
    """Emit a hint to load the data at `pointer` into the CPU's first, second or third cache."""
    int32 = ir.IntType(32)
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    is_write = int32(0)
    locality = int32(4 - cache_level)
    is_data = int32(1)
    builder.call(function, [pointer, is_write, locality, is_data])


@intrinsic(prefer_literal=True)
def prefetch_address(typing: Any, address: Any, cache_level: Any) -> Any:
    """Start to load an address into a cache, whose level is a constant. Any address is harmless."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        emit_prefetch(builder, pointer, cache_level.literal_value)

    return types.void(types.int64, cache_level), emit
