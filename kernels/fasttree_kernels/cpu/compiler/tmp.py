import operator
from typing import Any
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer, signature
from numba.extending import intrinsic, lower_cast
from fasttree_kernels.cpu.compiler.vector import *
from fasttree_kernels.cpu.compiler.vector import _define_arithmetic, _define_operator

def emit_convert(context: Any, builder: Any, value: Any, source: Vector, target: Vector) -> Any:
    old, new = source.dtype, target.dtype
    result_type = context.get_value_type(target)
    if value.type == result_type:
        return value
    if isinstance(old, types.Float):
        instruction = "fpext" if new.bitwidth > old.bitwidth else "fptrunc"
    elif isinstance(new, types.Float):
        instruction = "sitofp" if old.signed else "uitofp"
    elif new.bitwidth < old.bitwidth:
        instruction = "trunc"
    else:
        instruction = "sext" if old.signed else "zext"
    return getattr(builder, instruction)(value, result_type)

@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    target = Vector(dtype.dtype, vector.width)
    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return emit_convert(context, builder, args[0], vector, target)
    return target(vector, dtype), emit

from numba.core import cgutils
from fasttree_kernels.cpu.compiler.simd import _vector_address

@intrinsic
def pick(typing: Any, codes: Any, offset: Any, numbers: Any) -> Any:
    """codes.flat[offset + numbers] for eight numbers, or 0 for one that lies beyond 16 bytes."""
    size = codes.dtype.bitwidth // 8
    piece = Vector(codes.dtype, 16 // size)
    bytes_type = ir.VectorType(ir.IntType(8), 16)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        def spread(number: int) -> Any:
            return args[2].type([number] * 8)

        address = _vector_address(context, builder, codes, args[0], args[1], piece)
        table = builder.bitcast(builder.load(address, align=1), bytes_type)
        places = args[2] if size == 1 else builder.add(builder.mul(args[2], spread(0x202)), spread(0x100))
        is_inside = builder.icmp_unsigned("<", args[2], spread(piece.width))
        places = builder.select(is_inside, places, spread(-1))
        places = emit_shuffle(builder, places, places, list(range(piece.width)))
        function_type = ir.FunctionType(bytes_type, [bytes_type] * 2)
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.x86.ssse3.pshuf.b.128")
        picked = builder.call(function, [table, builder.bitcast(places, bytes_type)])
        picked = builder.bitcast(picked, places.type)
        return emit_shuffle(builder, picked, picked, list(range(8)))

    return numbers(codes, types.int64, numbers), emit

@intrinsic(prefer_literal=True)
def tile(typing: Any, vector: Any, count: Any) -> Any:
    """np.tile(vector, count), for a constant `count`."""
    lanes = list(range(vector.width)) * count.literal_value

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return emit_shuffle(builder, args[0], args[0], lanes)

    return Vector(vector.dtype, len(lanes))(vector, count), emit


@intrinsic(prefer_literal=True)
def repeat(typing: Any, vector: Any, count: Any) -> Any:
    """np.repeat(vector, count), for a constant `count`."""
    lanes = sorted(list(range(vector.width)) * count.literal_value)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return emit_shuffle(builder, args[0], args[0], lanes)

    return Vector(vector.dtype, len(lanes))(vector, count), emit


@intrinsic(prefer_literal=True)
def part_of(typing: Any, vector: Any, start: Any, width: Any) -> Any:
    """vector[start : start + width], for constants."""
    lanes = [start.literal_value + lane for lane in range(width.literal_value)]

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return emit_shuffle(builder, args[0], args[0], lanes)

    return Vector(vector.dtype, len(lanes))(vector, start, width), emit


def _define_cast(dtype: Any) -> None:
    """Let a NumPy type, such as np.float64, cast vectors as it does arrays."""

    @infer
    class Typing(AbstractTemplate):
        key = types.NumberClass(dtype)

        def generic(self, args: Any, kws: Any) -> Any:
            vector = args[0]
            return Vector(dtype, vector.width)(vector) if isinstance(vector, Vector) else None


for _dtype in (types.int64, types.uint64, types.float64):
    _define_cast(_dtype)

@lower_cast(Vector, Vector)
def _cast(context, builder, source, target, value):
    return emit_convert(context, builder, value, source, target)

def _define_extreme(function: Any, symbol: str) -> None:
    """As in Python, the first operand wins unless the second is beyond it."""

    def emit_lanes(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Float):
            c = builder.fcmp_ordered(symbol, b, a)
        elif dtype.signed:
            c = builder.icmp_signed(symbol, b, a)
        else:
            c = builder.icmp_unsigned(symbol, b, a)
        return builder.select(c, b, a)

    _define_operator(function, emit_lanes, is_comparison=False)

_define_extreme(min, "<")
_define_extreme(max, ">")
_define_arithmetic(operator.xor, "xor")

from fasttree_kernels.cpu.compiler.processors import Processor
@intrinsic
def look_up(typing: Any, table: Any, numbers: Any) -> Any:
    """table[numbers]. With AVX-512, LLVM makes one instruction of each table's width of lanes."""
    vector = Vector(table.dtype, numbers.width)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        parts = []
        for first in range(0, numbers.width, table.width):
            places = emit_shuffle(
                builder, args[1], args[1], list(range(first, first + table.width))
            )
            part = ir.Constant(args[0].type, ir.Undefined)
            for number in map(INT32, range(table.width)):
                element = builder.extract_element(args[0], builder.extract_element(places, number))
                part = builder.insert_element(part, element, number)
            parts.append(part)
        while len(parts) > 1:
            lanes = list(range(2 * parts[0].type.count))
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [emit_shuffle(builder, low, high, lanes) for low, high in pairs]
        return parts[0]

    return vector(table, numbers), emit


@intrinsic
def has_avx512(typing: Any) -> Any:
    """Whether the calling kernel is compiled for AVX-512, as a constant.

    Only a kernel itself may ask: an inlined function is compiled once for all processors.
    """

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        _, name, features = context.active_code_library.codegen.magic_tuple()
        return context.get_constant(types.boolean, name == "x86-64-v4")

    return types.boolean(), emit


@intrinsic
def join(typing: Any, front: Any, back: Any) -> Any:
    """Two vectors of one type, end to end."""
    vector = Vector(front.dtype, 2 * front.width)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return emit_shuffle(builder, args[0], args[1], list(range(vector.width)))

    return vector(front, back), emit
