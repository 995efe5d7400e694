"""How kernels are compiled and cached.

Kernels run without Numba's runtime: they allocate nothing, and passing an array costs no atomic
reference count. They release the GIL, and there is no fast-math, so results are the same on
every CPU.
"""

import contextlib
import functools
import gc
import hashlib
import inspect
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import caching
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler import fast_compile as lean
from fasttree_kernels.cpu.compiler import simd  # noqa: F401 (it teaches Numba the formulas' primitives)

Function = TypeVar("Function", bound=Callable[..., Any])

_SILENT_SECONDS = 1.5


def _hash_sources() -> str:
    package = Path(formulas.__file__).parent
    sources = sorted([*package.glob("*.py"), *package.glob("cpu/**/*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


_SOURCES_HASH = _hash_sources()


class _FilePerKey:
    """Numba's cache files, named by the key and all kernel sources.

    Numba checks only a function's own file, so it would keep running an edited callee's old code.
    It also numbers data files without a lock, so processes that start cold could swap them.
    """

    def __init__(self, folder: str, function_name: str) -> None:
        self.folder = folder
        self.function_name = function_name

    def _file(self, key: object) -> Any:
        build = (key, _SOURCES_HASH, numba.__version__, numba.config.BOUNDSCHECK)
        name = f"{self.function_name}-{hashlib.sha256(repr(build).encode()).hexdigest()[:16]}"
        return caching.IndexDataCacheFile(self.folder, name, _SOURCES_HASH)

    def load(self, key: object) -> Any:
        try:
            return self._file(key).load(key)
        except (OSError, EOFError, pickle.UnpicklingError):  # A crash can leave a file cut short.
            with contextlib.suppress(OSError):
                self._file(key).flush()
            return None

    def save(self, key: object, data: object) -> None:
        with contextlib.suppress(OSError):  # A full disk only costs the next process its compile.
            self._file(key).save(key, data)


class _PackageCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _FilePerKey(self._cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Without Numba's refresh of its registries: 0.3 s that only compiling needs."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects, and searching them for cycles takes a tenth of it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@functools.cache
def _explain_wait() -> None:
    print("fasttree: compiling kernels for some seconds. Later runs reuse them.", file=sys.stderr)


@contextlib.contextmanager
def _wait_explained() -> Iterator[None]:
    """Tell a terminal once why nothing happens. Loading from the cache ends before that."""
    timer = threading.Timer(_SILENT_SECONDS, _explain_wait)
    if sys.stderr is not None and sys.stderr.isatty():
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and cache it on disk."""
    jit = numba.njit(nogil=True, pipeline_class=lean.KernelCompiler, **lean.OPTIONS)
    dispatcher: Any = jit(function)
    dispatcher.compile = _wait_explained()(_collector_paused()(dispatcher.compile))
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher._cache = _PackageCache(function)
    return dispatcher


def inline_as(function: Function, choose: Callable[..., Callable[..., Any]]) -> Function:
    """Where a kernel calls `function`, inline what `choose` gives for the arguments' types."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            return None if kws else lean.compile_inlined(choose(*args), args).signature

    infer_global(function, numba.types.Function(Typing))

    @lower_builtin(function, numba.types.VarArg(numba.types.Any))
    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        compiled = lean.compile_inlined(choose(*call.args), call.args)
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, call, args)

    return function


def inlined(function: Function) -> Function:
    """Let kernels call a function, by position, at no cost for the call."""
    return inline_as(function, lambda *argument_types: function)


for _, _formula in inspect.getmembers(formulas, inspect.isfunction):
    if _formula.__module__ == formulas.__name__:
        inlined(_formula)
