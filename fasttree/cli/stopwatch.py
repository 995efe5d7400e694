"""Time a fit apart from the compiling and loading of its kernels."""

import contextlib
import time
from collections.abc import Iterator

from fasttree_kernels.cpu.compiler.progress import CompileTimer


class Stopwatch:
    """Times the work within its `running` blocks.

    Attributes
    ----------
    seconds : float
        The time of the work, without `kernel_seconds`.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self._compile_timer = CompileTimer()

    @property
    def kernel_seconds(self) -> float:
        """The time in which any thread compiled kernels or loaded them."""
        return self._compile_timer.seconds

    @property
    def compiled(self) -> bool:
        """Whether any kernel was compiled, rather than loaded from the cache."""
        return self._compile_timer.compiled

    @contextlib.contextmanager
    def running(self) -> Iterator["Stopwatch"]:
        start = time.perf_counter()
        kernel_seconds_before = self.kernel_seconds
        with self._compile_timer.listening():
            yield self
        elapsed = time.perf_counter() - start
        self.seconds += elapsed - (self.kernel_seconds - kernel_seconds_before)
