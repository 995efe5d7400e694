"""Tell users and timers that kernels are being compiled."""

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Iterator

from numba.core import event

_SILENT_SECONDS = 1.5  # Loading from the cache ends sooner.

# Numba holds its lock both to compile and to load from the cache.
_LOCK_EVENT = "numba:compiler_lock"
_COMPILE_EVENT = "numba:compile"


@functools.cache
def _print_notice_once() -> None:
    print("fasttree: compiling kernels for some seconds. Later runs reuse them.", file=sys.stderr)


@contextlib.contextmanager
def notice_if_slow() -> Iterator[None]:
    """If the block takes long, tell a terminal why nothing happens."""
    timer = threading.Timer(_SILENT_SECONDS, _print_notice_once)
    if sys.stderr is not None and sys.stderr.isatty():
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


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
