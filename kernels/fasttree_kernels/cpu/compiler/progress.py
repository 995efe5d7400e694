"""Tell users and timers that kernels are being compiled."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Iterator

from numba.core import event

from fasttree_kernels.cpu.compiler import cache_folders

_PAUSE_SECONDS = 2.0  # Kernels that follow each other more closely make one wait.

# Numba holds its lock both to compile and to load from the cache.
_LOCK_EVENT = "numba:compiler_lock"
_COMPILE_EVENT = "numba:compile"


_last_wait_end = -math.inf


@contextlib.contextmanager
def explained_wait() -> Iterator[None]:
    """Say why nothing happens during the block, unless it continues a wait that was explained.

    Unless a program has set up logging, the message goes to standard error, which notebooks show.
    """
    global _last_wait_end
    if time.monotonic() - _last_wait_end > _PAUSE_SECONDS:
        outlook = "Later runs reuse them."
        if cache_folders.writable_folder() is None:
            outlook = "To reuse them, set NUMBA_CACHE_DIR to a folder that can be written."
        logging.getLogger("fasttree").warning(
            "fasttree: compiling kernels for some seconds. %s", outlook
        )
    _last_wait_end = math.inf  # A kernel may call another, which then compiles within the block.
    try:
        yield
    finally:
        _last_wait_end = time.monotonic()


class CompileTimer(event.Listener):
    """Measures the time in which any thread compiles kernels or loads them.

    Attributes
    ----------
    seconds : float
        That time, within all `listening` blocks so far.
    compiled : bool
        Whether anything was compiled, rather than loaded from the cache.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self.compiled = False
        self._n_open_events = 0  # They nest, and threads overlap.
        self._start = 0.0
        self._lock = threading.Lock()

    def on_start(self, numba_event: event.Event) -> None:
        with self._lock:
            if numba_event.kind == _COMPILE_EVENT:
                self.compiled = True
                return
            self._n_open_events += 1
            if self._n_open_events == 1:
                self._start = time.perf_counter()

    def on_end(self, numba_event: event.Event) -> None:
        with self._lock:
            if numba_event.kind == _COMPILE_EVENT:
                return
            self._n_open_events -= 1
            if self._n_open_events == 0:
                self.seconds += time.perf_counter() - self._start

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        with (
            event.install_listener(_LOCK_EVENT, self),
            event.install_listener(_COMPILE_EVENT, self),
        ):
            yield
