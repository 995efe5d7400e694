"""The GPU, as the rest of fasttree sees it. Nothing touches CUDA before `current_device`."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fasttree.extras import import_extra
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.gpu.compiler.language import Array, Records, pack

BACKENDS = ("auto", "cpu", "cuda", "reference")

_DLPACK_CUDA = (2, 13)  # Device memory and managed memory.
_MIN_COMPUTE_CAPABILITY = 75
# Copies larger than the first go through page-locked memory, of at most the second size.
_MIN_STAGED_BYTES = 1 << 22
_MAX_STAGED_BYTES = 1 << 26
_MAX_COPY_THREADS = 8


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


class Launch(NamedTuple):
    """The shape of one launch of a kernel."""

    n_blocks: int
    n_threads: int  # Per block.
    shared_bytes: int = 0  # Per block.
    n_registers: int = 64  # The most per thread: 64, or 128 for half as many threads at once.

    @classmethod
    def covering(cls, n_threads: int, block_size: int = 256) -> "Launch":
        """The fewest blocks that have `n_threads` between them."""
        return cls(ceil_div(n_threads, block_size), block_size)


@functools.cache
def _struct_type(n_bytes: int) -> np.dtype:
    """A dtype that holds all of a kernel's arguments: CuPy passes one such element by value."""
    return np.dtype([("words", "i8", (n_bytes // 8,))])


def _copy(source: np.ndarray, target: np.ndarray, n_threads: int) -> None:
    parts = [slice(*rows) for rows in even_ranges(len(source), min(n_threads, _MAX_COPY_THREADS))]
    run_jobs(lambda rows: np.copyto(target[rows], source[rows]), parts, n_threads)


class Fence(NamedTuple):
    """A GPU, and an event that follows the work that made some arrays on it.

    CuPy's current device and stream belong to a thread. Without a fence, a pool thread would read
    the arrays from device 0, and not wait for the stream that writes them.
    """

    cuda: Any
    device_number: int
    event: Any

    @contextlib.contextmanager
    def passed(self) -> Iterator[None]:
        """A context in which any thread may read those arrays."""
        with self.cuda.Device(self.device_number):
            self.event.synchronize()
            yield


class Device:
    """One GPU. Work goes to CuPy's current stream.

    Attributes
    ----------
    xp : module
        CuPy, which makes the device's arrays.
    n_multiprocessors : int
    max_shared_bytes : int
        The most shared memory that a block may have.
    """

    def __init__(self, xp: Any, number: int) -> None:
        self.xp = xp
        self._cuda_device = xp.cuda.Device(number)
        if int(self._cuda_device.compute_capability) < _MIN_COMPUTE_CAPABILITY:
            raise RuntimeError("backend='cuda' needs a GPU of compute capability 7.5 or later.")
        attributes = self._cuda_device.attributes
        self.n_multiprocessors: int = attributes["MultiProcessorCount"]
        self.max_shared_bytes: int = attributes["MaxSharedMemoryPerBlockOptin"]
        self._kernels: dict[tuple[Any, ...], Callable[[Launch, bytes], None]] = {}

    def compile(self, source: str, name: str) -> Callable[[Launch, bytes], None]:
        """Build CUDA C, and return a function that starts its kernel on packed arguments."""
        from fasttree_kernels.gpu.compiler.translate import COMPILE_OPTIONS

        kernel = self.xp.RawModule(code=source, options=COMPILE_OPTIONS).get_function(name)
        kernel.max_dynamic_shared_size_bytes = self.max_shared_bytes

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

            start = self.compile(translate(*variant), kernel.__name__)
            self._kernels[variant] = start
        if launch.n_blocks:
            start(launch, words)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        return self.xp.empty(shape, dtype)

    def records(self, length: int, dtype: np.dtype, *, zeroed: bool = False) -> Records:
        make = self.xp.zeros if zeroed else self.empty
        return Records(dtype, make((length, dtype.itemsize // 8), np.int64))

    def upload(self, array: Any, n_threads: int = 1) -> Array:
        """A C-contiguous array on this device: the array itself if it already is one."""
        if type(array) is np.ndarray and array.nbytes > _MIN_STAGED_BYTES:
            array = self._upload_large(array, n_threads)
        return self.xp.ascontiguousarray(self.xp.asarray(array))

    def _upload_large(self, array: np.ndarray, n_threads: int) -> Array:
        """Copy an array in its present memory order, and leave any transposing to the device."""
        order: Literal["C", "F"] = "F" if array.strides[0] == array.itemsize else "C"
        uploaded = self.xp.empty(array.shape, array.dtype, order=order)
        if array.nbytes <= _MAX_STAGED_BYTES:
            staged = self._page_locked(array.size, array.dtype).reshape(array.shape, order=order)
            _copy(array, staged, n_threads)
            array = staged
        array = np.asarray(array, order=order)
        uploaded.set(array)
        # The copy reads the host's memory after `set` returns, and the next upload reuses it.
        self.xp.cuda.get_current_stream().synchronize()
        return uploaded

    def _page_locked(self, length: int, dtype: np.dtype) -> np.ndarray:
        """Host memory that the device reaches several times faster than ordinary memory."""
        memory = self.xp.cuda.alloc_pinned_memory(length * dtype.itemsize)
        return np.frombuffer(memory, dtype, length)

    def adopt(self, array: Any) -> Array:
        """Any library's CUDA array as one of `xp` on this device, without a copy if it is there."""
        if not isinstance(array, self.xp.ndarray):
            array = self.xp.from_dlpack(array)
        return self.xp.asarray(array)

    def download(self, array: Array, n_threads: int = 1) -> np.ndarray:
        """A copy of a device array on the host."""
        if array.nbytes <= _MIN_STAGED_BYTES:
            return array.get() if array.size else np.empty(array.shape, array.dtype)
        result = np.empty(array.shape, array.dtype)
        cells = array.ravel()
        staged = self._page_locked(_MAX_STAGED_BYTES // array.itemsize, array.dtype)
        for start in range(0, array.size, len(staged)):
            part = cells[start : start + len(staged)]
            part.get(out=staged[: len(part)])
            _copy(staged[: len(part)], result.reshape(-1)[start : start + len(part)], n_threads)
        return result

    def fence(self) -> Fence:
        """A fence behind the work that this thread has queued so far."""
        cuda = self.xp.cuda
        return Fence(cuda, cuda.runtime.getDevice(), cuda.get_current_stream().record())

    def free_bytes(self) -> int:
        """The memory that can still be allocated, within any limit on CuPy's pool."""
        pool = self.xp.get_default_memory_pool()
        free = self._cuda_device.mem_info[0] + pool.free_bytes()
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
    """CuPy's current device. The error says what is lacking if there is none."""
    cupy = _cupy()
    return _device(cupy, cupy.cuda.runtime.getDevice())


def choose_backend(backend: object, on_device: bool) -> str:
    """The back end that a `backend` setting means for a table that is on the device, or not."""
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
    """An array from the device as a NumPy array, and anything else as it is."""
    if not is_on_device(array):
        return array
    device = current_device()
    return device.download(device.adopt(array))


def array_module(array: Any) -> Any:
    """CuPy for an array on the device, and NumPy for anything else."""
    return current_device().xp if is_on_device(array) else np


@contextlib.contextmanager
def explaining_memory(backend: str = "cuda") -> Iterator[None]:
    """On the GPU back end, add advice to a `MemoryError`."""
    try:
        yield
    except MemoryError as error:
        if backend != "cuda":
            raise
        raise MemoryError(
            f"Too little memory for backend='cuda': {error} Free some of the GPU's memory, use "
            "fewer rows or bins, or use backend='cpu'."
        ) from error
