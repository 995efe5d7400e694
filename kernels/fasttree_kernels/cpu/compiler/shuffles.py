"""Instructions that take vectors apart, join them, and move their lanes.

==============================  ==================================================================
In a kernel                     Means
==============================  ==================================================================
part_of(v, 8, 4)                v[8 : 8 + 4]
join(v, w)                      np.concatenate([v, w])
tile(v, 4), repeat(v, 4)        np.tile(v, 4) and np.repeat(v, 4)
pick(a, i, numbers)             a.flat[i + numbers], but 0 beyond the PIECE_BYTES from a.flat[i] on
==============================  ==================================================================

The numbers in the examples must be constants. `simd` explains how an intrinsic is written.
"""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fasttree_kernels.cpu.compiler.processors import has_byte_shuffle
from fasttree_kernels.cpu.compiler.simd import _vector_address
from fasttree_kernels.cpu.compiler.vector import INT32, Vector, emit_shuffle

PIECE_BYTES = 16
_PIECE = ir.VectorType(ir.IntType(8), PIECE_BYTES)


def _rearranged(lanes: Iterable[int], vector: Vector, *other_arguments: Any) -> Any:
    """The signature and `emit` of an intrinsic that returns some lanes of its first argument."""
    numbers = list(lanes)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return emit_shuffle(builder, args[0], args[0], numbers)

    return Vector(vector.dtype, len(numbers))(vector, *other_arguments), emit


@intrinsic(prefer_literal=True)
def part_of(typing: Any, vector: Any, start: Any, width: Any) -> Any:
    first = start.literal_value
    return _rearranged(range(first, first + width.literal_value), vector, start, width)


@intrinsic(prefer_literal=True)
def tile(typing: Any, vector: Any, count: Any) -> Any:
    return _rearranged([*range(vector.width)] * count.literal_value, vector, count)


@intrinsic(prefer_literal=True)
def repeat(typing: Any, vector: Any, count: Any) -> Any:
    return _rearranged(sorted([*range(vector.width)] * count.literal_value), vector, count)


@intrinsic
def join(typing: Any, front: Any, back: Any) -> Any:
    vector = Vector(front.dtype, 2 * front.width)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return emit_shuffle(builder, args[0], args[1], list(range(vector.width)))

    return vector(front, back), emit


def _emit_byte_shuffle(builder: Any, piece: Any, places: Any) -> Any:
    """The bytes of a piece at some places, or 0 where a place is -1."""
    if has_byte_shuffle():  # LLVM would not find the instruction where a loop keeps its places.
        function_type = ir.FunctionType(_PIECE, [_PIECE, _PIECE])
        name = "llvm.x86.ssse3.pshuf.b.128"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, [piece, places])
    zeros = picked = _PIECE([0] * PIECE_BYTES)
    inner_places = builder.and_(places, _PIECE([PIECE_BYTES - 1] * PIECE_BYTES))
    for number in map(INT32, range(PIECE_BYTES)):
        byte = builder.extract_element(piece, builder.extract_element(inner_places, number))
        picked = builder.insert_element(picked, byte, number)
    return builder.select(builder.icmp_signed("<", places, zeros), zeros, picked)


@intrinsic
def pick(typing: Any, codes: Any, offset: Any, numbers: Any) -> Any:
    """For eight numbers of the codes' dtype. It is slow unless `has_byte_shuffle()`."""
    piece = Vector(codes.dtype, 8 * PIECE_BYTES // codes.dtype.bitwidth)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        def spread(number: int) -> Any:
            return args[2].type([number] * numbers.width)

        places = args[2]
        if codes.dtype.bitwidth == 16:  # Code i has the bytes 2 * i and 2 * i + 1.
            places = builder.add(builder.mul(places, spread(0x0202)), spread(0x0100))
        is_inside = builder.icmp_unsigned("<", args[2], spread(piece.width))
        places = builder.select(is_inside, places, spread(-1))
        places = emit_shuffle(builder, places, places, list(range(piece.width)))
        address = _vector_address(context, builder, codes, args[0], args[1], piece)
        loaded = builder.bitcast(builder.load(address, align=1), _PIECE)
        picked = _emit_byte_shuffle(builder, loaded, builder.bitcast(places, _PIECE))
        picked = builder.bitcast(picked, places.type)
        return emit_shuffle(builder, picked, picked, list(range(numbers.width)))

    return numbers(codes, types.int64, numbers), emit
