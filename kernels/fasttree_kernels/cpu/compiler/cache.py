"""Keep the kernels' machine code on disk, under names that say exactly what was compiled.

Numba's cache does not serve. It checks only a function's own file, so it would keep running an
edited callee's old code. It has no checksum and no lock, and cannot read a read-only folder.

A file here holds a checksum and one pickled variant of a kernel. The pickle is made by private
methods of Numba's. If they fail, or the disk does, the only cost is a compile.
"""

import contextlib
import errno
import functools
import hashlib
import inspect
import os
import pickle
import sys
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

from fasttree_kernels.cpu.compiler import cache_folders, pipeline, processors
from fasttree_kernels.cpu.compiler.processors import Processor

if sys.platform != "win32":
    import fcntl

# The settings in `numba.config` that change the machine code.
_CODE_SETTINGS = (
    "BOUNDSCHECK",
    "OPT",
    "LOOP_VECTORIZE",
    "SLP_VECTORIZE",
    "USING_SVML",
    *pipeline.DEBUG_INFO_SWITCHES,
)

_CHECKSUM_BYTES = 32
_MAX_WAIT_SECONDS = 60  # The process that is compiling may have been suspended.
_POLL_SECONDS = 0.05


def _checksum(name: str, content: bytes) -> bytes:
    """It covers the name, so that one kernel's file cannot pass for another's."""
    return hashlib.sha256(name.encode() + content).digest()


def _read_checked(path: Path) -> bytes | None:
    """What `_write_checked` wrote, or None if the file is missing or damaged."""
    try:
        whole = path.read_bytes()
    except OSError:
        return None
    content = whole[_CHECKSUM_BYTES:]
    return content if whole[:_CHECKSUM_BYTES] == _checksum(path.name, content) else None


def _write_checked(path: Path, content: bytes) -> None:
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(_checksum(path.name, content) + content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@functools.cache
def _open_locks(folder: Path) -> int:
    """It stays open: closing it would also end the lock of a kernel that calls this one."""
    return os.open(folder / "locks", os.O_WRONLY | os.O_CREAT, 0o666)


def _lock_byte(file: int, position: int, undo: contextlib.ExitStack) -> None:
    """Wait for a lock that no fork inherits, and that ends with `undo` or with the process."""
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while sys.platform != "win32" and time.monotonic() < deadline:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, position)
            undo.callback(fcntl.lockf, file, fcntl.LOCK_UN, 1, position)
            return
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EAGAIN):
                raise
        time.sleep(_POLL_SECONDS)


class KernelCache(caching.NullCache):
    """One kernel's cache. The base class keeps nothing, which is safe for any method left out.

    Parameters
    ----------
    function : callable
    runnable : list of Processor
        Whose code may be loaded, the best first. `fast_compile` compiles for that one.
    """

    def __init__(self, function: Callable[..., Any], runnable: list[Processor]) -> None:
        self._function = function
        self._runnable = runnable
        # The kernel's file may lie outside the package, as a test's does.
        self._source_hash = cache_folders.hash_file(Path(inspect.getfile(function)))

    def _file_names(self, signature: Any) -> list[str]:
        """The name of a variant for each runnable processor."""
        function = self._function
        source = (function.__module__, function.__code__.co_firstlineno, self._source_hash)
        settings = [getattr(numba.config, name, None) for name in _CODE_SETTINGS]
        # Closures of one function share its source, and differ only in their qualified names.
        build = (source, function.__qualname__, signature, settings, pipeline.is_stock())
        return [
            f"{function.__name__}-{cache_folders.short_hash(build, processor)}.nbc"
            for processor in ([processors.native()] if pipeline.is_stock() else self._runnable)
        ]

    def read(self, signature: Any) -> bytes | None:
        """A variant's pickle, if any folder has it whole."""
        names = self._file_names(signature)
        paths = (folder / name for folder in cache_folders.readable_folders() for name in names)
        return next(filter(None, map(_read_checked, paths)), None)

    @contextlib.contextmanager
    def locked(self, signature: Any) -> Iterator[None]:
        """Wait until no other process compiles this variant, and make others wait in turn."""
        folder = cache_folders.writable_folder()
        with contextlib.ExitStack() as undo:
            if folder is not None:
                position = zlib.crc32(self._file_names(signature)[0].encode())
                with contextlib.suppress(OSError):  # Some file systems have no locks.
                    _lock_byte(_open_locks(folder), position, undo)
            yield

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba always refreshes its registries here. That takes 0.3 s, and in the tested versions
        # only compiling needs it.
        if pipeline.is_stock():
            target_context.refresh()
        if content := self.read(signature):
            with contextlib.suppress(Exception):
                return compiler.CompileResult._rebuild(target_context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        folder = cache_folders.writable_folder()
        # Dynamic globals are addresses, which mean nothing to another process.
        if folder is None or compiled.library.has_dynamic_globals:
            return
        with contextlib.suppress(Exception):  # A full disk only costs the next process a compile.
            content = serialize.dumps(compiled._reduce())
            _write_checked(folder / self._file_names(signature)[0], content)


def make_cache(function: Callable[..., Any], runnable: list[Processor]) -> KernelCache | None:
    """None if each process must compile the kernel for itself."""
    if pipeline.reporting_switches:
        return None  # A kernel that is loaded gives the compiler nothing to report.
    try:
        return KernelCache(function, runnable)
    except OSError:  # It has no source file, as at a prompt.
        return None
