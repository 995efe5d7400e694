"""The instructions that kernels use in place of indexing, slicing and NumPy's functions.

Arrays must be C-contiguous. An `offset` counts elements from the start of the data, whatever the
array's shape, and is never negative. Only NUMBA_BOUNDSCHECK=1 checks it.

==============================  ==================================================================
In a kernel                     Means
==============================  ==================================================================
get(a, i)                       a.flat[i]
put(a, i, x)                    a.flat[i] = x, cast to a's dtype
after(a, i)                     a[i:], a view of a 1-D array
prefetch(a, i)                  start to load a.flat[i] into the cache
word_bits(a)                    8 * a.itemsize, as a constant
v = load(a, i, 4)               a.flat[i : i + 4], as a vector of 4 lanes; the width is a constant
store(a, i, v)                  a.flat[i : i + 4] = v
load_word(a, i)                 the int64 whose bytes begin at a.flat[i]
gather(a, offsets)              a.flat[offsets], for a vector of offsets
store_transposed(a, i, n, vs)   a.flat[i + n * j + k] = vs[k][j], for a tuple of vectors
convert(v, np.float32)          v.astype(np.float32)
look_up(v, numbers)             v[numbers], for a vector of int32; slow unless `has_avx512()`
splat(x, 4)                     the vector [x, x, x, x]
lane(v, k)                      v[k]
shuffle(v, w, (0, 4, 1, 5))     [v[0], w[0], v[1], w[1]]
v + w, v * 2.0, v < w, ...      lane by lane, with scalars broadcast
select(v < w, v, w)             np.where, for scalars too, and never a branch; from `primitives`
bit_mask(v < w)                 an integer with one bit for each lane
count_bits(n), lowest_bit(n)    the number of set bits, and the position of the lowest
==============================  ==================================================================

Numba's a[i] tests for a negative index, and its slices clip their ends. These do neither, so they
run faster and compile sooner. None of them can be called from Python.

Each is a Numba intrinsic. Callers leave out its first parameter, `typing`. Its body gets the
arguments' types, and returns a signature and the function `emit`, which writes the LLVM IR.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fasttree_kernels.cpu.compiler.memory import emit_prefetch
from fasttree_kernels.cpu.compiler.processors import Processor
from fasttree_kernels.cpu.compiler.vector import (
    INT32,
    Vector,
    emit_cast,
    emit_convert,
    emit_shuffle,
    emit_transpose,
)

# The cast that kernels use. Its result is an `int` to them, which `np.int64` hides from mypy.
int64: Any = np.int64


def _address(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, width: int
) -> Any:
    """A pointer to array.flat[offset], from which `width` elements will be read or written."""
    model = context.data_model_manager[array_type]
    if context.enable_boundscheck:
        last = builder.add(offset, offset.type(width - 1))
        for end in (offset, last):
            cgutils.do_boundscheck(context, builder, end, model.get(builder, array, "nitems"))
    return builder.gep(model.get(builder, array, "data"), [offset])


def _vector_address(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector: Vector
) -> Any:
    address = _address(context, builder, array_type, array, offset, vector.width)
    return builder.bitcast(address, context.get_value_type(vector).as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    """array.flat[offset : offset + width], for a constant `width`."""
    vector = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        address = _vector_address(context, builder, array, args[0], args[1], vector)
        return builder.load(address, align=1)

    return vector(array, types.int64, width), emit


@intrinsic
def load_word(typing: Any, array: Any, offset: Any) -> Any:
    """The int64 whose bytes begin at array.flat[offset]."""
    vector = Vector(array.dtype, 64 // array.dtype.bitwidth)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        address = _vector_address(context, builder, array, args[0], args[1], vector)
        return builder.bitcast(builder.load(address, align=1), ir.IntType(64))

    return types.int64(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """array.flat[offset : offset + width] = vector."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        address = _vector_address(context, builder, array, args[0], args[1], vector)
        builder.store(args[2], address, align=1)

    return types.void(array, types.int64, vector), emit


@intrinsic
def get(typing: Any, array: Any, offset: Any) -> Any:
    """array.flat[offset], without the test for a negative index."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], 1)
        return context.unpack_value(builder, array.dtype, address)

    return array.dtype(array, types.int64), emit


@intrinsic
def put(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """array.flat[offset] = value, without the test for a negative index."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], 1)
        converted = context.cast(builder, args[2], value, array.dtype)
        context.pack_value(builder, array.dtype, converted, address)

    return types.void(array, types.int64, value), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to load array.flat[offset]. An offset outside the array is harmless."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        data = context.data_model_manager[array].get(builder, args[0], "data")
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        emit_prefetch(builder, address, cache_level=1)

    return types.void(array, types.int64), emit


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, width: Any) -> Any:
    """A vector of `width` copies of a scalar."""
    vector = Vector(types.unliteral(value), width.literal_value)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return emit_cast(context, builder, args[0], value, vector)

    return vector(value, width), emit


@intrinsic(prefer_literal=True)
def shuffle(typing: Any, first: Any, second: Any, lanes: Any) -> Any:
    """The given lanes, a tuple of constants, of two vectors laid end to end."""
    numbers = [lane.literal_value for lane in lanes]

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return emit_shuffle(builder, args[0], args[1], numbers)

    return Vector(first.dtype, len(numbers))(first, second, lanes), emit


@intrinsic
def lane(typing: Any, vector: Any, number: Any) -> Any:
    """vector[number]."""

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
    """How many bits of an int64 are set."""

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
def highest_bit(typing: Any, word: Any) -> Any:
    """The number of the highest set bit. There must be one."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.xor(builder.ctlz(args[0], ir.IntType(1)(1)), args[0].type(63))

    return types.int64(types.int64), emit


def _emit_look_up(builder: Any, table: Any, indices: Any) -> Any:
    """table[indices], for vectors of bytes. LLVM makes it a byte shuffle."""
    result = ir.Constant(indices.type, ir.Undefined)
    for number in map(INT32, range(indices.type.count)):
        element = builder.extract_element(table, builder.extract_element(indices, number))
        result = builder.insert_element(result, element, number)
    return result


@intrinsic
def pick_bits(typing: Any, word: Any, numbers: Any) -> Any:
    """For 64 bytes below 64, an int64 whose bit i is the word's bit numbers[i]."""
    width = 32
    byte = ir.IntType(8)
    part_type = ir.VectorType(byte, width)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        eight = builder.bitcast(args[0], ir.VectorType(byte, 8))
        word_bytes = emit_shuffle(builder, eight, eight, [i % 8 for i in range(width)])
        single_bits = part_type([1 << (i % 8) for i in range(width)])
        result = args[0].type(0)
        for start in range(0, 64, width):
            part = emit_shuffle(builder, args[1], args[1], list(range(start, start + width)))
            high = builder.and_(builder.lshr(part, part_type([3] * width)), part_type([7] * width))
            bits = _emit_look_up(builder, single_bits, builder.and_(part, part_type([7] * width)))
            picked = builder.and_(_emit_look_up(builder, word_bytes, high), bits)
            mask = builder.bitcast(builder.icmp_unsigned("==", picked, bits), ir.IntType(width))
            shifted = builder.shl(builder.zext(mask, result.type), result.type(start))
            result = builder.or_(result, shifted)
        return result

    return types.int64(types.int64, numbers), emit


@intrinsic
def after(typing: Any, array: Any, offset: Any) -> Any:
    """array[offset:] of a contiguous 1-D array, for 0 <= offset <= len(array)."""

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
    """The number of bits in each of an array's elements, as a constant."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return context.get_constant(types.int64, array.dtype.bitwidth)

    return types.int64(array), emit


@intrinsic
def widen(typing: Any, vector: Any) -> Any:
    """A vector of bin codes, as uint32."""
    wide = Vector(types.uint32, vector.width)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.zext(args[0], context.get_value_type(wide))

    return wide(vector), emit


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """vector.astype(dtype), for a type such as np.float32 or an array's `dtype`."""
    target = Vector(dtype.dtype, vector.width)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return emit_convert(context, builder, args[0], vector, target)

    return target(vector, dtype), emit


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
        return context.get_constant(types.boolean, Processor(name, features).has_avx512)

    return types.boolean(), emit


@intrinsic
def store_transposed(typing: Any, array: Any, offset: Any, stride: Any, vectors: Any) -> Any:
    """array.flat[offset + stride * j + k] = vectors[k][j]. Their number must divide their width."""
    line = Vector(array.dtype, len(vectors))
    width = vectors.dtype.width

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        offset = args[1]
        for lines in emit_transpose(builder, cgutils.unpack_tuple(builder, args[3])):
            for first in range(0, width, line.width):
                lanes = emit_shuffle(builder, lines, lines, list(range(first, first + line.width)))
                address = _vector_address(context, builder, array, args[0], offset, line)
                builder.store(lanes, address, align=1)
                offset = builder.add(offset, args[2])

    return types.void(array, types.int64, types.int64, vectors), emit


@intrinsic
def gather(typing: Any, array: Any, offsets: Any) -> Any:
    """array.flat[offsets], for a vector of int64. The result must fill whole 64-bit words."""
    vector = Vector(array.dtype, offsets.width)
    single = Vector(array.dtype, 1)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for number in map(INT32, range(vector.width)):
            offset = builder.extract_element(args[1], number)
            address = _vector_address(context, builder, array, args[0], offset, single)
            element = builder.extract_element(builder.load(address, align=1), INT32(0))
            result = builder.insert_element(result, element, number)
        # Without a fence, LLVM merges later shuffles into the loads: ten times the instructions.
        words = ir.VectorType(ir.DoubleType(), vector.width * array.dtype.bitwidth // 64)
        fence_type = ir.FunctionType(words, [words])
        name = f"llvm.arithmetic.fence.v{words.count}f64"
        fence = cgutils.get_or_insert_function(builder.module, fence_type, name)
        return builder.bitcast(builder.call(fence, [builder.bitcast(result, words)]), result.type)

    return vector(array, offsets), emit


@intrinsic
def compare_pairs(typing: Any, codes: Any) -> Any:
    """For 8 bin codes, an int64 whose bit 8 * i + j says that code j is at most code i."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        inner = emit_shuffle(builder, args[0], args[0], [bit % 8 for bit in range(64)])
        outer = emit_shuffle(builder, args[0], args[0], [bit // 8 for bit in range(64)])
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

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        source_value, first_offset, row_stride, tile_value = args
        integer = first_offset.type
        rows = []
        for i in range(TILE):
            row_offset = builder.add(first_offset, builder.mul(row_stride, integer(i)))
            address = _vector_address(context, builder, source, source_value, row_offset, vector)
            rows.append(builder.load(address, align=1))
        for j, row in enumerate(emit_transpose(builder, rows)):
            address = _vector_address(context, builder, tile, tile_value, integer(TILE * j), vector)
            builder.store(row, address, align=1)

    return types.void(source, types.int64, types.int64, tile), emit
