"""The GPU, as the rest of fasttree sees it. Nothing touches CUDA before `current_device`."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fasttree.extras import import_extra
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.gpu.compiler.language import Records, pack

BACKENDS = ("auto", "cpu", "cuda", "reference")

_DLPACK_CUDA = (2, 13)  # Device memory and managed memory.
_OLDEST_CARD = 75
_LEAST_STAGED_BYTES = 1 << 22
_MOST_STAGED_BYTES = 1 << 26
_MOST_COPIERS = 8


class Launch(NamedTuple):
    n_blocks: int
    n_threads: int
    shared_bytes: int = 0
    n_registers: int = 64  # The most per thread: 64, or 128 for half as many threads at once.

    @classmethod
    def covering(cls, n_threads: int, block_size: int = 256) -> "Launch":
        return cls(-(-n_threads // block_size), block_size)


@functools.cache
def _struct_type(n_bytes: int) -> np.dtype:
    """CuPy passes a NumPy array of one element by value."""
    return np.dtype([("words", "i8", (n_bytes // 8,))])


def _copy(source: np.ndarray, target: np.ndarray, n_threads: int) -> None:
    parts = [slice(*rows) for rows in even_ranges(len(source), min(n_threads, _MOST_COPIERS))]
    run_jobs(lambda rows: np.copyto(target[rows], source[rows]), parts, n_threads)


class Device:
    """One card. `xp` is its array module; work goes to CuPy's current stream."""

    def __init__(self, xp: Any, number: int) -> None:
        self.xp = xp
        self._card = xp.cuda.Device(number)
        if int(self._card.compute_capability) < _OLDEST_CARD:
            raise RuntimeError("backend='cuda' needs a GPU of compute capability 7.5 or later.")
        self.n_multiprocessors: int = self._card.attributes["MultiProcessorCount"]
        self.most_shared_bytes: int = self._card.attributes["MaxSharedMemoryPerBlockOptin"]
        self._kernels: dict[Any, Any] = {}

    def compile(self, source: str, name: str) -> Callable[[Launch, bytes], None]:
        from fasttree_kernels.gpu.compiler.translate import COMPILE_OPTIONS

        kernel = self.xp.RawModule(code=source, options=COMPILE_OPTIONS).get_function(name)
        kernel.max_dynamic_shared_size_bytes = self.most_shared_bytes

        def start(launch: Launch, words: bytes) -> None:
            argument = np.frombuffer(words, _struct_type(len(words))).copy()
            grid = (launch.n_blocks,)
            block = (launch.n_threads,)
            kernel(grid, block, (argument,), shared_mem=launch.shared_bytes)

        return start

    def run(self, kernel: Callable[..., None], launch: Launch, *arguments: Any) -> None:
        """Start a kernel, and compile it first if these kinds of argument are new."""
        kinds, words = pack(arguments)
        variant = kernel, kinds, launch.n_registers
        start = self._kernels.get(variant)
        if start is None:
            from fasttree_kernels.gpu.compiler.translate import translate

            start = self._kernels[variant] = self.compile(translate(*variant), kernel.__name__)
        if launch.n_blocks:
            start(launch, words)

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Any:
        return self.xp.empty(shape, dtype)

    def records(self, length: int, dtype: np.dtype, *, zeroed: bool = False) -> Records:
        make = self.xp.zeros if zeroed else self.empty
        return Records(dtype, make((length, dtype.itemsize // 8), np.int64))

    def upload(self, array: Any, n_threads: int = 1) -> Any:
        """A contiguous array on this card: the array itself if it already is one."""
        if type(array) is np.ndarray and array.nbytes > _LEAST_STAGED_BYTES:
            order: Any = "F" if array.strides[0] == array.itemsize else "C"
            uploaded = self.xp.empty(array.shape, array.dtype, order=order)
            if array.nbytes <= _MOST_STAGED_BYTES:
                staged = self._page_locked(array.size, array.dtype).reshape(
                    array.shape, order=order
                )
                _copy(array, staged, n_threads)
                array = staged
            array = np.asarray(array, order=order)
            uploaded.set(array)
            # The copy reads the host's memory after `set` returns, and the next upload reuses it.
            self.xp.cuda.get_current_stream().synchronize()
            array = uploaded
        return self.xp.ascontiguousarray(self.xp.asarray(array))

    def _page_locked(self, length: int, dtype: np.dtype) -> np.ndarray:
        """Host memory that the card reaches several times faster than ordinary memory."""
        memory = self.xp.cuda.alloc_pinned_memory(length * dtype.itemsize)
        return np.frombuffer(memory, dtype, length)

    def adopt(self, array: Any) -> Any:
        """Any library's CUDA array as one of `xp` on this card, without a copy if it is there."""
        return self.xp.asarray(
            array if isinstance(array, self.xp.ndarray) else self.xp.from_dlpack(array)
        )

    def download(self, array: Any, n_threads: int = 1) -> np.ndarray:
        if array.nbytes <= _LEAST_STAGED_BYTES:
            return array.get() if array.size else np.empty(array.shape, array.dtype)
        result = np.empty(array.shape, array.dtype)
        cells = array.ravel()
        staged = self._page_locked(_MOST_STAGED_BYTES // array.itemsize, array.dtype)
        for start in range(0, array.size, len(staged)):
            part = cells[start : start + len(staged)]
            part.get(out=staged[: len(part)])
            _copy(staged[: len(part)], result.reshape(-1)[start : start + len(part)], n_threads)
        return result

    def free_bytes(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self._card.mem_info[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free


@functools.cache
def _cupy() -> Any:
    cupy = import_extra("cupy", "cuda")
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise RuntimeError(f"backend='cuda' found no usable NVIDIA GPU: {error}") from error
    return cupy


_device = functools.cache(Device)


def current_device() -> Device:
    cupy = _cupy()
    return _device(cupy, cupy.cuda.runtime.getDevice())


def choose_backend(backend: object, on_device: bool) -> str:
    """The back end that a `backend` setting means for a table that is on the card, or not."""
    if not isinstance(backend, str) or backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}: {backend!r}.")
    if backend == "auto":
        return "cuda" if on_device else "cpu"
    return backend


def is_on_device(array: Any) -> bool:
    """Whether this is an array in GPU memory, of CuPy or any library that speaks DLPack."""
    if type(array) is np.ndarray or not hasattr(type(array), "__dlpack_device__"):
        return False
    return array.__dlpack_device__()[0] in _DLPACK_CUDA


def to_host(array: Any) -> Any:
    """An array from the card as a NumPy array, and anything else as it is."""
    if not is_on_device(array):
        return array
    device = current_device()
    return device.download(device.adopt(array))


def array_module(array: Any) -> Any:
    return current_device().xp if is_on_device(array) else np


@contextlib.contextmanager
def explaining_memory(backend: str = "cuda") -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        if backend != "cuda":
            raise
        raise MemoryError(
            f"Too little memory for backend='cuda': {error} Free some of the GPU's memory, use "
            "fewer rows or bins, or use backend='cpu'."
        ) from error
