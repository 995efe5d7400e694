"""Keep forks and Ctrl-C from leaving Numba's compiler half way through a step."""

import contextlib
import os
import signal
from collections.abc import Iterator

from numba.core.compiler_lock import global_compiler_lock

# A fork waits for the kernel that another thread is compiling. The child has no such thread, so it
# would wait for this lock for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@contextlib.contextmanager
def signals_deferred() -> Iterator[None]:
    """Run Python's handlers of Ctrl-C and SIGTERM only after the block.

    Numba fills its tables of operators once. An exception meanwhile leaves them incomplete, and
    nothing compiles until the process ends. One in a callback from LLVM is lost.
    """
    received: list[int] = []
    try:
        with contextlib.ExitStack() as undo:
            with contextlib.suppress(ValueError):  # Only the main thread has handlers.
                for number in (signal.SIGINT, signal.SIGTERM):
                    if callable(handler := signal.getsignal(number)):
                        signal.signal(number, lambda number, frame: received.append(number))
                        undo.callback(signal.signal, number, handler)
            yield
    finally:
        for number in dict.fromkeys(received):
            signal.getsignal(number)(number, None)  # type: ignore[misc, operator]
