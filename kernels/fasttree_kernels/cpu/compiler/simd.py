"""Vectors for Numba kernels. The IR names no CPU, so LLVM lowers it on any of them.

A `Vector` takes Python's operators, with scalars broadcast, so the formulas run on it unchanged.
`>>` shifts zeros in, which suits the formulas: they shift no negative number.
Offsets count elements from the start of a contiguous array's data.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fasttree_kernels import primitives

_INDEX = ir.IntType(32)

# The cast that kernels use. To them its result is an `int` like any other.
int64: Any = np.int64


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes)
    )


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Cast a scalar to the `target` type, broadcasting it if that is a vector."""
    if not isinstance(target, Vector):
        return context.cast(builder, value, source, target)
    if isinstance(source, Vector):
        return value
    empty = ir.Constant(context.get_value_type(target), ir.Undefined)
    scalar = context.cast(builder, value, source, target.dtype)
    first = builder.insert_element(empty, scalar, _INDEX(0))
    return _shuffle(builder, first, empty, [0] * target.width)


def _common_vector(*operands: Any) -> Vector | None:
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _define_operator(function: Any, on_integers: str, on_floats: str = "") -> None:
    compares = not on_integers.rstrip("_").isalpha()

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            vector = _common_vector(*args)
            if vector is None:
                return None
            return signature(Vector(types.boolean, vector.width) if compares else vector, *args)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        vector: Any = _common_vector(*call.args)
        a, b = (_convert(context, builder, args[i], call.args[i], vector) for i in (0, 1))
        floats = isinstance(vector.dtype, types.Float)
        if not compares:
            return getattr(builder, on_floats if floats else on_integers)(a, b)
        if floats:
            return builder.fcmp_ordered(on_integers, a, b)
        compare = builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned
        return compare(on_integers, a, b)

    lower_builtin(function, Vector, Vector)(emit)
    lower_builtin(function, Vector, types.Number)(emit)
    lower_builtin(function, types.Number, Vector)(emit)


_define_operator(operator.add, "add", "fadd")
_define_operator(operator.sub, "sub", "fsub")
_define_operator(operator.mul, "mul", "fmul")
_define_operator(operator.truediv, "sdiv", "fdiv")
_define_operator(operator.and_, "and_")
_define_operator(operator.or_, "or_")
_define_operator(operator.lshift, "shl")
_define_operator(operator.rshift, "lshr")
_define_operator(operator.lt, "<")
_define_operator(operator.le, "<=")
_define_operator(operator.gt, ">")
_define_operator(operator.ge, ">=")
_define_operator(operator.eq, "==")


def _define_bit_cast(function: Any, dtype: Any) -> None:
    @type_callable(function)
    def typing(context: Any) -> Callable[[Any], Any]:
        return lambda x: Vector(dtype, x.width) if isinstance(x, Vector) else dtype

    @lower_builtin(function, types.Any)
    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(call.return_type))


_define_bit_cast(primitives.bits_of, types.int64)
_define_bit_cast(primitives.float_of, types.float64)


@type_callable(primitives.select)
def _type_select(context: Any) -> Callable[[Any, Any, Any], Any]:
    return lambda condition, a, b: (
        _common_vector(a, b) or types.unliteral(context.unify_types(a, b))
    )


@lower_builtin(primitives.select, types.Any, types.Any, types.Any)
def _emit_select(context: Any, builder: Any, call: Any, args: Any) -> Any:
    a, b = (_convert(context, builder, args[i], call.args[i], call.return_type) for i in (1, 2))
    chosen = builder.select(args[0], a, b)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))  # Never make it a branch.
    return chosen


def _pointer(context: Any, builder: Any, call: Any, args: Any, vector: Vector) -> Any:
    """Where the array and offset that open a call's arguments point, as a vector's address."""
    array = context.data_model_manager[call.args[0]]
    if context.enable_boundscheck:
        for offset in (args[1], builder.add(args[1], args[1].type(vector.width - 1))):
            cgutils.do_boundscheck(context, builder, offset, array.get(builder, args[0], "nitems"))
    address = builder.gep(array.get(builder, args[0], "data"), [args[1]])
    return builder.bitcast(address, context.get_value_type(vector).as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    """array.flat[offset : offset + width], for a constant `width`."""
    vector = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, call, args, vector), align=1)

    return vector(array, types.int64, width), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, call, args, vector), align=1)

    return types.void(array, types.int64, vector), emit


@intrinsic
def get(typing: Any, array: Any, offset: Any) -> Any:
    """array.flat[offset], without the test for a negative index."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, call, args, Vector(array.dtype, 1))
        element = context.get_data_type(array.dtype)
        return context.unpack_value(
            builder, array.dtype, builder.bitcast(pointer, element.as_pointer())
        )

    return array.dtype(array, types.int64), emit


@intrinsic
def put(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """array.flat[offset] = value, without the test for a negative index."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        pointer = _pointer(context, builder, call, args, Vector(array.dtype, 1))
        element = context.get_data_type(array.dtype)
        converted = context.cast(builder, args[2], value, array.dtype)
        context.pack_value(
            builder, array.dtype, converted, builder.bitcast(pointer, element.as_pointer())
        )

    return types.void(array, types.int64, value), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to load array.flat[offset]. An offset outside the array is harmless."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        data = context.data_model_manager[array].get(builder, args[0], "data")
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(array, types.int64), emit


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, width: Any) -> Any:
    """A vector of `width` copies of a scalar."""
    vector = Vector(types.unliteral(value), width.literal_value)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return _convert(context, builder, args[0], value, vector)

    return vector(value, width), emit


@intrinsic(prefer_literal=True)
def shuffle(typing: Any, first: Any, second: Any, lanes: Any) -> Any:
    """The given lanes, a tuple of constants, of two vectors laid end to end."""
    numbers = [lane.literal_value for lane in lanes]

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[1], numbers)

    return Vector(first.dtype, len(numbers))(first, second, lanes), emit


@intrinsic
def lane(typing: Any, vector: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.extract_element(args[0], args[1])

    return vector.dtype(vector, types.int64), emit


@intrinsic
def bit_mask(typing: Any, truths: Any) -> Any:
    """An int64 whose bit i is lane i of a comparison."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(truths.width)), ir.IntType(64))

    return types.int64(truths), emit


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), emit


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The number of the lowest set bit; 64 if there is none."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@intrinsic
def after(typing: Any, array: Any, offset: Any) -> Any:
    """array[offset:] of a contiguous vector, for 0 <= offset <= len(array)."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        model = context.data_model_manager[array]
        view = args[0]
        data = builder.gep(model.get(builder, view, "data"), [args[1]])
        length = builder.sub(model.get(builder, view, "nitems"), args[1])
        shape = cgutils.pack_array(builder, [length])
        for name, value in {"data": data, "nitems": length, "shape": shape}.items():
            view = model.set(builder, view, value, name)
        return view

    return array(array, types.int64), emit


@intrinsic
def word_bits(typing: Any, array: Any) -> Any:
    """The width of an array's elements, as a constant."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return context.get_constant(types.int64, array.dtype.bitwidth)

    return types.int64(array), emit


@intrinsic
def widen(typing: Any, vector: Any) -> Any:
    """Bin codes as uint32."""
    wide = Vector(types.uint32, vector.width)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.zext(args[0], context.get_value_type(wide))

    return wide(vector), emit


@intrinsic
def gather(typing: Any, array: Any, offsets: Any) -> Any:
    """array.flat[offsets], for a vector of int64. The result must fill whole 64-bit words."""
    vector = Vector(array.dtype, offsets.width)
    single = Vector(array.dtype, 1)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for number in map(_INDEX, range(vector.width)):
            place = args[0], builder.extract_element(args[1], number)
            loaded = builder.load(_pointer(context, builder, call, place, single), align=1)
            element = builder.extract_element(loaded, _INDEX(0))
            result = builder.insert_element(result, element, number)
        # Unfenced, LLVM merges later shuffles into the loads, with ten times the instructions.
        words = ir.VectorType(ir.DoubleType(), vector.width * array.dtype.bitwidth // 64)
        kind = ir.FunctionType(words, [words])
        name = f"llvm.arithmetic.fence.v{words.count}f64"
        fence = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.bitcast(builder.call(fence, [builder.bitcast(result, words)]), result.type)

    return vector(array, offsets), emit


@intrinsic
def compare_pairs(typing: Any, codes: Any) -> Any:
    """For 8 bin codes, an int64 whose bit 8 * i + j says that code j is at most code i."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        inner = _shuffle(builder, args[0], args[0], [bit % 8 for bit in range(64)])
        outer = _shuffle(builder, args[0], args[0], [bit // 8 for bit in range(64)])
        return builder.bitcast(builder.icmp_unsigned("<=", inner, outer), ir.IntType(64))

    return types.int64(codes), emit


@intrinsic
def keep_loops_rolled(typing: Any) -> Any:
    """Stop LLVM from unrolling the calling kernel's loops: most of them run only a few times."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.void(), emit


TILE = 16


@intrinsic
def transpose_tile(typing: Any, source: Any, offset: Any, stride: Any, tile: Any) -> Any:
    """tile.flat[TILE * j + i] = source.flat[offset + stride * i + j], for i and j below TILE."""
    vector = Vector(source.dtype, TILE)
    half = TILE // 2
    zips = [[first + at // 2 + at % 2 * TILE for at in range(TILE)] for first in (0, half)]

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        def address(number: int, offset: Any) -> Any:
            own = signature(types.void, call.args[number])
            return _pointer(context, builder, own, (args[number], offset), vector)

        whole = args[1].type
        offsets = [builder.add(args[1], builder.mul(args[2], whole(i))) for i in range(TILE)]
        lines = [builder.load(address(0, offset), align=1) for offset in offsets]
        for _ in range(TILE.bit_length() - 1):  # Each round rotates a cell's 8 index bits by one.
            pairs = zip(lines[:half], lines[half:], strict=True)
            lines = [_shuffle(builder, *pair, lanes) for pair in pairs for lanes in zips]
        for j, line in enumerate(lines):
            builder.store(line, address(3, whole(TILE * j)), align=1)

    return types.void(source, types.int64, types.int64, tile), emit
