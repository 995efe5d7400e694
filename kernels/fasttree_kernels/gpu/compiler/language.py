"""What GPU kernels may use beyond arithmetic and the formulas, and how arguments reach them.

Kernels are the subset of Python that `cupyx.jit` takes. A variable keeps the type of its first
value, so narrow array elements are widened with `np.int64` when they are read. Arrays are flat.
Every thread of a warp must reach its warp functions, and every thread of a block its barriers.

An `if` on a constant is decided during translation, and only the branch taken is translated. So
such a branch needs its `else` even after a `return`, and `and` cannot replace a nested `if`.
Nor may `and` or `or` guard a read: CuPy does not promise to skip their second operand.
"""

import functools
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, SupportsIndex, dataclass_transform

import numpy as np

WARP = 32
MAX_THREADS = 512  # In a block.

Array = Any  # On the host, a device array. In a kernel, a pointer to its first element.
Record = Any  # In a kernel, one element of `Records`, whose fields are attributes.

ELEMENT = "the type of the first argument's elements"


@dataclass(frozen=True)
class Intrinsic:
    """A CUDA C expression of the arguments. Without a `result`, it has the first one's type."""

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

# For operands that are not negative and fit 32 bits, which divide several times faster.
quotient = Intrinsic("(long long)((unsigned){0} / (unsigned){1})", np.int64)

# (dtype, byte offset): an array in the block's shared memory, which starts unset.
shared_array = Intrinsic("(shared_bytes + {1})")
shared_like = Intrinsic("(decltype(+{0}))(shared_bytes + {1})")  # (array of that dtype, offset)
shared_records = Intrinsic("(Word*)(shared_bytes + {1})")
# (record dtype): an unset record that is private to the thread.
local_record = Intrinsic("local")
# (dtype, constant length): the same for an array. Index it in loops of constant length only.
local_array = Intrinsic("local array")
# (array, index): start to load an element's cache line.
prefetch = Intrinsic("prefetch_line({0} + {1})", np.void)
# (to, from): copy the fields with which both records begin.
copy_record = Intrinsic("copy_words<{size}>({0}, {1})", np.void)
# (array, index): read an element that no thread of this launch writes.
read = Intrinsic("__ldg({0} + {1})", ELEMENT)
# (address, place in NUMBER_TYPES): the same for a type that is not known when compiling.
read_number = Intrinsic("number_at({0}, {1})", np.float64)
NUMBER_TYPES = tuple(map(np.dtype, ["f4", "f8", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1"]))

PRELUDE = """
union Word { long long i; unsigned long long u; double f; void* p; };
template <int N> struct Words { Word words[N]; };
template <int N> struct Records {
  Word* words;
  __device__ Word* operator[](long long i) const {
    return (Word*)__builtin_assume_aligned(words + i * N, N % 2 ? 8 : 16);
  }
};
template <int N> __device__ __forceinline__ void copy_words(Word* to, const Word* from) {
  long long words[N];  // All loads come first, so that none waits for a store.
  for (int i = 0; i < N; ++i) words[i] = from[i].i;
  for (int i = 0; i < N; ++i) to[i].i = words[i];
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
__device__ __forceinline__ unsigned add_at(unsigned* address, unsigned value) {
  return atomicAdd(address, value);
}
__device__ __forceinline__ long long add_at(long long* address, long long value) {
  return atomicAdd((unsigned long long*)address, (unsigned long long)value);
}
__device__ __forceinline__ double number_at(long long address, long long type) {
  if (type == 0) return __ldg((const float*)address);
  if (type == 1) return __ldg((const double*)address);
  switch (type) {
    case 2: return __ldg((const long long*)address);
    case 3: return __ldg((const int*)address);
    case 4: return __ldg((const short*)address);
    case 5: return __ldg((const signed char*)address);
    case 6: return __ldg((const unsigned long long*)address);
    case 7: return __ldg((const unsigned*)address);
    case 8: return __ldg((const unsigned short*)address);
    default: return __ldg((const unsigned char*)address);
  }
}
template <class T> __device__ __forceinline__ T lesser(T a, T b) { return b < a ? b : a; }
template <class T> __device__ __forceinline__ T greater(T a, T b) { return b > a ? b : a; }
#define nan(tag) __longlong_as_double(0x7ff8000000000000ll)
#define CUDART_INF __longlong_as_double(0x7ff0000000000000ll)
extern __shared__ __align__(16) char shared_bytes[];
"""


def record_type(base: np.dtype | None = None, **names_by_type: str) -> np.dtype:
    """A record of 8-byte fields, after those of `base`: `record_type(i8="start stop", f8="x")`."""
    fields = list(base.descr) if base else []
    for field_type, names in names_by_type.items():
        fields += [(name, field_type) for name in names.split()]
    return np.dtype(fields)


@dataclass(frozen=True)
class Records:
    """An array of records on the device: `words` is (n_records, n_fields) int64."""

    dtype: np.dtype
    words: Array

    def __getitem__(self, index: SupportsIndex) -> Record:
        raise RuntimeError("Only a kernel can index records.")

    def column(self, name: str) -> Array:
        """A view of one field of every record."""
        field_type, offset = self.dtype.fields[name][:2]  # type: ignore[index]
        return self.words.view(field_type)[:, offset // 8]


@dataclass(frozen=True, eq=False)
class BundleKind:
    """The names and kinds of a bundle's fields.

    Equal kinds are one object, so looking up a kernel's variant compares only identities.
    """

    names: tuple[str, ...]
    kinds: tuple[Any, ...]


_bundle_kind = functools.cache(BundleKind)


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Bundle:
    """Named arguments that travel together, packed once. Kernels read them as attributes.

    A subclass declares its fields by annotations, and is built by keyword. A field is an array,
    `Records`, an int, a float, another bundle, or a constant: a bool or a module of kernel code.
    A kernel is compiled again for each value of a constant, so a flag that is not worth another
    variant is declared as an int.
    """

    _names: tuple[str, ...]

    def __init_subclass__(cls) -> None:
        cls._names = tuple(cls.__annotations__)

    def __init__(self, **fields: Any) -> None:
        if fields.keys() != set(self._names):
            raise TypeError(f"{type(self).__name__} takes {self._names}, not {tuple(fields)}.")
        self.__dict__.update(fields)
        kinds, self._packed = pack([fields[name] for name in self._names])
        self._kind = _bundle_kind(self._names, kinds)


_pack_int: Callable[[int], bytes] = struct.Struct("q").pack
_pack_float: Callable[[float], bytes] = struct.Struct("d").pack


def address_of(array: Array) -> int:
    """Where an array's first element lies."""
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


def pack(arguments: Iterable[Any]) -> tuple[tuple[Any, ...], bytes]:
    """The arguments' kinds, which choose a kernel's variant, and a word or more for each."""
    kinds: list[Any] = []
    words = []
    kind: Any
    for argument in arguments:
        if isinstance(argument, Bundle):
            kind = argument._kind
            word = argument._packed
        elif isinstance(argument, (bool, ModuleType)):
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
            word = _pack_int(address_of(argument.words))
        else:
            kind = ("array", argument.dtype)
            word = _pack_int(address_of(argument))
        kinds.append(kind)
        words.append(word)
    return tuple(kinds), b"".join(words)
