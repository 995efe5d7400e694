"""Time a fit apart from the compiling and loading of its kernels."""

import contextlib
import threading
import time
from collections.abc import Iterator

from numba.core import event


class Stopwatch(event.Listener):
    """Times work, apart from the time in which any thread compiles kernels or loads them."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.kernel_seconds = 0.0
        self.compiled = False
        self._depth = 0
        self._since = 0.0
        self._lock = threading.Lock()

    def on_start(self, happening: event.Event) -> None:
        with self._lock:
            if happening.kind == "numba:compiler_lock":
                self._depth += 1
                if self._depth == 1:
                    self._since = time.perf_counter()
            else:
                self.compiled = True

    def on_end(self, happening: event.Event) -> None:
        with self._lock:
            if happening.kind == "numba:compiler_lock":
                self._depth -= 1
                if self._depth == 0:
                    self.kernel_seconds += time.perf_counter() - self._since

    @contextlib.contextmanager
    def running(self) -> Iterator["Stopwatch"]:
        start = time.perf_counter()
        before = self.kernel_seconds
        with (
            event.install_listener("numba:compiler_lock", self),
            event.install_listener("numba:compile", self),
        ):
            yield self
        self.seconds += time.perf_counter() - start - (self.kernel_seconds - before)
