"""What GPU kernels may use beyond arithmetic and the formulas, and how arguments reach them.

Kernels are the subset of Python that `cupyx.jit` takes. A variable keeps the type of its first
value, so narrow array elements are widened with `np.int64` when they are read. Arrays are flat.
Every thread of a warp must reach its warp functions, and every thread of a block its barriers.
"""

import functools
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

WARP = 32
MOST_THREADS = 512  # In a block.
ELEMENT = "the type of the first argument's elements"


@dataclass(frozen=True)
class Intrinsic:
    """A CUDA C expression of the arguments. Without a `result` it has the first one's type."""

    code: str
    result: Any = None

    def __call__(self, *arguments: Any) -> Any:
        raise RuntimeError("Only a kernel can call this.")


thread_number = Intrinsic("(long long)threadIdx.x", np.int64)
block_number = Intrinsic("(long long)blockIdx.x", np.int64)
block_size = Intrinsic("(long long)blockDim.x", np.int64)
grid_size = Intrinsic("(long long)gridDim.x", np.int64)

sync_block = Intrinsic("__syncthreads()", np.void)
sync_warp = Intrinsic("__syncwarp()", np.void)
ballot = Intrinsic("(long long)__ballot_sync(~0u, {0})", np.int64)
count_bits = Intrinsic("(long long)__popc((unsigned){0})", np.int64)
from_lane = Intrinsic("__shfl_sync(~0u, {0}, (int){1})")

# (array, index, value). Adding returns the old value.
atomic_add = Intrinsic("(long long)add_at({0} + {1}, {2})", np.int64)
atomic_or = Intrinsic("atomicOr({0} + {1}, {2})", np.void)
# (a field of a record, int64 value)
atomic_add_to = Intrinsic("(long long)add_at(&{0}, {1})", np.int64)
atomic_min_to = Intrinsic("atomicMin(&{0}, {1})", np.void)
atomic_max_to = Intrinsic("atomicMax(&{0}, {1})", np.void)

# For operands that are not negative and fit 32 bits, whose division is several times quicker.
quotient = Intrinsic("(long long)((unsigned){0} / (unsigned){1})", np.int64)

# (dtype, byte offset): an array in the block's shared memory, which starts unset.
shared_array = Intrinsic("(shared_bytes + {1})")
shared_like = Intrinsic("(decltype(+{0}))(shared_bytes + {1})")  # (array of that dtype, offset)
shared_records = Intrinsic("(Word*)(shared_bytes + {1})")
# (record dtype): a record of the thread's own, unset.
local_record = Intrinsic("local")
# (dtype, constant length): the same for an array. Index it in loops of constant length only.
local_array = Intrinsic("local array")
# (array, index): start to load an element's cache line.
prefetch = Intrinsic("prefetch_line({0} + {1})", np.void)
# (to, from): copy the fields with which both records begin.
copy_record = Intrinsic("copy_words<{size}>({0}, {1})", np.void)
# (array, index): read an element that no thread of this launch writes.
read = Intrinsic("__ldg({0} + {1})", ELEMENT)

PRELUDE = """
union Word { long long i; unsigned long long u; double f; void* p; };
template <int N> struct Words { Word words[N]; };
template <int N> struct Records {
  Word* words;
  __device__ Word* operator[](long long at) const {
    return (Word*)__builtin_assume_aligned(words + at * N, N % 2 ? 8 : 16);
  }
};
template <int N> __device__ __forceinline__ void copy_words(Word* to, const Word* from) {
  long long words[N];  // All loads come first, so that none waits for a store.
  for (int at = 0; at < N; ++at) words[at] = from[at].i;
  for (int at = 0; at < N; ++at) to[at].i = words[at];
}
__device__ __forceinline__ void prefetch_line(const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
#endif
}
template <class T> __device__ __forceinline__ T* global(Word word) {
  __builtin_assume(__isGlobal(word.p));
  return (T*)word.p;
}
__device__ __forceinline__ unsigned add_at(unsigned* at, unsigned value) {
  return atomicAdd(at, value);
}
__device__ __forceinline__ long long add_at(long long* at, long long value) {
  return atomicAdd((unsigned long long*)at, (unsigned long long)value);
}
template <class T> __device__ __forceinline__ T lesser(T a, T b) { return b < a ? b : a; }
template <class T> __device__ __forceinline__ T greater(T a, T b) { return b > a ? b : a; }
#define nan(tag) __longlong_as_double(0x7ff8000000000000ll)
#define CUDART_INF __longlong_as_double(0x7ff0000000000000ll)
extern __shared__ __align__(16) char shared_bytes[];
"""


def record_type(base: np.dtype | None = None, **fields: str) -> np.dtype:
    """A record of 8-byte fields: those of `base`, then names apart by spaces for i8, u8 and f8."""
    own = [(name, kind) for kind, names in fields.items() for name in names.split()]
    return np.dtype([*(base.descr if base else ()), *own])


class Records(NamedTuple):
    """An array of records on the device: `words` is (n_records, n_fields) int64."""

    dtype: np.dtype
    words: Any

    def column(self, name: str) -> Any:
        kind, offset = self.dtype.fields[name][:2]  # type: ignore[index]
        return self.words.view(kind)[:, offset // 8]


@dataclass(frozen=True, eq=False)
class BundleKind:
    """Equal kinds are one object, so that finding a kernel's variant costs next to nothing."""

    names: tuple[str, ...]
    kinds: tuple[Any, ...]


_bundle_kind = functools.cache(BundleKind)


class Bundle:
    """Named arguments that travel together, packed once. Kernels read them as attributes.

    A bool is a constant: the kernel is compiled for its value. Other numbers are int64 or float64.
    """

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields)
        kinds, self.packed = pack(fields.values())
        self.kind = _bundle_kind(tuple(fields), kinds)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


_pack_int: Callable[[int], bytes] = struct.Struct("q").pack
_pack_float: Callable[[float], bytes] = struct.Struct("d").pack


def _address(array: Any) -> bytes:
    return _pack_int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def pack(arguments: Any) -> tuple[tuple[Any, ...], bytes]:
    """The arguments' kinds, which choose a kernel's variant, and a word or more for each."""
    kinds: list[Any] = []
    words = []
    kind: Any
    for argument in arguments:
        if isinstance(argument, Bundle):
            kind = argument.kind
            word = argument.packed
        elif isinstance(argument, bool):
            kind = ("constant", argument)
            word = _pack_int(0)
        elif isinstance(argument, int):
            kind = ("scalar", np.int64)
            word = _pack_int(argument)
        elif isinstance(argument, float):
            kind = ("scalar", np.float64)
            word = _pack_float(argument)
        elif isinstance(argument, Records):
            kind = ("records", argument.dtype)
            word = _address(argument.words)
        else:
            kind = ("array", argument.dtype)
            word = _address(argument)
        kinds.append(kind)
        words.append(word)
    return tuple(kinds), b"".join(words)
