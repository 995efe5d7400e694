"""Keep the kernels' machine code on disk, under names that say exactly what was compiled.

Numba's cache does not serve. It checks only a function's own file, so it would keep running an
edited callee's old code. It also numbers data files without a lock, so processes that start cold
could swap them. Here each build of each signature has its own files.

This module borrows private parts of Numba's cache, but never its check of what is fresh. So if any
of those parts fails, the only cost is a compile.
"""

import contextlib
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba

import fasttree_kernels
from fasttree_kernels.cpu.compiler import pipeline

try:
    from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
except ImportError:
    FunctionCache = IndexDataCacheFile = None  # Then `attach` fails to make a cache.
    NullCache = object

# The settings in `numba.config` that change the machine code. Numba's key covers the CPU.
_CODE_SETTINGS = (
    "BOUNDSCHECK",
    "OPT",
    "LOOP_VECTORIZE",
    "SLP_VECTORIZE",
    *pipeline.DEBUG_INFO_SWITCHES,
)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _hash_sources() -> str:
    """A hash of the name and text of every file that a CPU kernel can take code from."""
    package = Path(fasttree_kernels.__file__).parent
    paths = [*package.glob("*.py"), *package.glob("cpu/**/*.py")]
    files = [(path.relative_to(package).as_posix(), _hash(path.read_bytes())) for path in paths]
    return _hash(repr(sorted(files)).encode())


_SOURCES_HASH = _hash_sources()


class _KernelCache(NullCache):
    """One kernel's cache. The base class keeps nothing, which is safe for any method left out."""

    def __init__(self, function: Callable[..., Any]) -> None:
        numba_cache = FunctionCache(function)
        self._folder = numba_cache.cache_path
        self._make_key = numba_cache._index_key
        self._serialiser = numba_cache._impl
        # The kernel's file may lie outside the package, as a test's does.
        self._sources_hash = _SOURCES_HASH + _hash(Path(inspect.getfile(function)).read_bytes())

    @property
    def cache_path(self) -> str:
        return self._folder

    def _files(self, key: object) -> Any:
        settings = [getattr(numba.config, name, None) for name in _CODE_SETTINGS]
        versions = (numba.__version__, llvmlite.__version__)
        build = (key, self._sources_hash, versions, settings, pipeline.is_stock())
        name = f"{self._serialiser.filename_base}-{_hash(repr(build).encode())[:16]}"
        return IndexDataCacheFile(self._folder, name, self._sources_hash)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba always refreshes its registries here. That takes 0.3 s, and in the tested versions
        # only compiling needs it.
        if pipeline.is_stock():
            target_context.refresh()
        files = None
        try:
            key = self._make_key(signature, target_context.codegen())
            files = self._files(key)
            data = files.load(key)
            return None if data is None else self._serialiser.rebuild(target_context, data)
        except Exception:
            if files is not None:
                # A crash can leave an index cut short, which would also block the next save.
                with contextlib.suppress(Exception):
                    files.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # A full disk only costs the next process a compile.
            if self._serialiser.check_cachable(compiled):
                self._serialiser.locator.ensure_cache_path()
                key = self._make_key(signature, compiled.codegen)
                self._files(key).save(key, self._serialiser.reduce(compiled))


def attach(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Give a kernel a disk cache if that is possible. Otherwise each process compiles it."""
    if pipeline.reporting_switches:
        return  # A kernel that is loaded gives the compiler nothing to report.
    with contextlib.suppress(Exception):  # No folder is writable, or Numba's cache has changed.
        dispatcher._cache = _KernelCache(function)
