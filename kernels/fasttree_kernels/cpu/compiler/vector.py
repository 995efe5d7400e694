"""The SIMD vector type, with its operators and the formulas' primitives.

A `Vector` takes Python's operators, with scalars broadcast, so the formulas run on it unchanged.
`>>` shifts zeros in, which suits the formulas: they shift no negative number.
The IR names no CPU, so LLVM lowers it on any of them. Kernels make vectors through `simd`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer, infer_global, signature
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from fasttree_kernels import primitives

INT32 = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of `width` numbers of one `dtype`, each in a lane."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def emit_shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    """The given lanes of two vectors laid end to end."""
    mask = ir.Constant(ir.VectorType(INT32, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, mask)


def emit_cast(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Cast a scalar to the `target` type, broadcasting it if that is a vector."""
    if not isinstance(target, Vector):
        return context.cast(builder, value, source, target)
    if isinstance(source, Vector):
        return value
    empty = ir.Constant(context.get_value_type(target), ir.Undefined)
    scalar = context.cast(builder, value, source, target.dtype)
    first = builder.insert_element(empty, scalar, INT32(0))
    return emit_shuffle(builder, first, empty, [0] * target.width)


def emit_convert(context: Any, builder: Any, value: Any, source: Vector, target: Vector) -> Any:
    """Cast each lane of a vector to another dtype. Floats cannot become integers."""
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


def emit_transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """As many vectors, which hold end to end all first lanes, then all second lanes, and so on.

    Their number must be a power of two. Each round rotates the bits of a cell's index by one.
    """
    width = vectors[0].type.count
    half = len(vectors) // 2
    # The lanes that interleave the low halves of two vectors, and those for the high halves.
    interleavings = [
        [start + i + side for i in range(width // 2) for side in (0, width)]
        for start in (0, width // 2)
    ]
    for _ in range(len(vectors).bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [emit_shuffle(builder, a, b, lanes) for a, b in pairs for lanes in interleavings]
    return vectors


def _common_vector(*operands: Any) -> Vector | None:
    """The operands' vector type, if there is exactly one."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _define_operator(function: Any, emit_lanes: Callable[..., Any], is_comparison: bool) -> None:
    """`emit_lanes(builder, dtype, a, b)` gets both operands as vectors of that dtype."""

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            vector = _common_vector(*args)
            if vector is None:
                return None
            result = Vector(types.boolean, vector.width) if is_comparison else vector
            return signature(result, *args)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        vector: Any = _common_vector(*call.args)
        a, b = (emit_cast(context, builder, args[i], call.args[i], vector) for i in (0, 1))
        return emit_lanes(builder, vector.dtype, a, b)

    lower_builtin(function, Vector, Vector)(emit)
    lower_builtin(function, Vector, types.Number)(emit)
    lower_builtin(function, types.Number, Vector)(emit)


def _define_arithmetic(function: Any, on_integers: str, on_floats: str = "") -> None:
    """The strings name methods of llvmlite's `IRBuilder`."""

    def emit_lanes(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        instruction = on_floats if isinstance(dtype, types.Float) else on_integers
        return getattr(builder, instruction)(a, b)

    _define_operator(function, emit_lanes, is_comparison=False)


def _emit_comparison(builder: Any, dtype: Any, symbol: str, a: Any, b: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(symbol, a, b)
    if dtype.signed:
        return builder.icmp_signed(symbol, a, b)
    return builder.icmp_unsigned(symbol, a, b)


def _define_comparison(function: Any, symbol: str) -> None:
    def emit_lanes(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        return _emit_comparison(builder, dtype, symbol, a, b)

    _define_operator(function, emit_lanes, is_comparison=True)


def _define_extreme(function: Any, symbol: str) -> None:
    """As in Python, the result is the first operand unless the second is beyond it."""

    def emit_lanes(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        return builder.select(_emit_comparison(builder, dtype, symbol, b, a), b, a)

    _define_operator(function, emit_lanes, is_comparison=False)


_define_arithmetic(operator.add, "add", "fadd")
_define_arithmetic(operator.sub, "sub", "fsub")
_define_arithmetic(operator.mul, "mul", "fmul")
_define_arithmetic(operator.truediv, "sdiv", "fdiv")
_define_arithmetic(operator.and_, "and_")
_define_arithmetic(operator.or_, "or_")
_define_arithmetic(operator.xor, "xor")
_define_arithmetic(operator.lshift, "shl")
_define_arithmetic(operator.rshift, "lshr")
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.eq, "==")
_define_extreme(min, "<")
_define_extreme(max, ">")


def _define_conversion(dtype: Any) -> None:
    """Let a NumPy type, such as np.float64, convert a vector as it does an array."""

    @infer
    class Typing(AbstractTemplate):
        key = types.NumberClass(dtype)

        def generic(self, args: Any, kws: Any) -> Any:
            vector = _common_vector(*args)
            return None if vector is None else Vector(dtype, vector.width)(vector)


_define_conversion(types.int64)
_define_conversion(types.uint64)
_define_conversion(types.float64)


@lower_cast(Vector, Vector)
def _cast_lanes(context: Any, builder: Any, source: Vector, target: Vector, value: Any) -> Any:
    return emit_convert(context, builder, value, source, target)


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
    def result_type(condition: Any, a: Any, b: Any) -> Any:
        return _common_vector(a, b) or types.unliteral(context.unify_types(a, b))

    return result_type


@lower_builtin(primitives.select, types.Any, types.Any, types.Any)
def _emit_select(context: Any, builder: Any, call: Any, args: Any) -> Any:
    a, b = (emit_cast(context, builder, args[i], call.args[i], call.return_type) for i in (1, 2))
    chosen = builder.select(args[0], a, b)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))  # Never make it a branch.
    return chosen
