import functools
import shutil
import signal
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent / "support"))


def pytest_configure():
    """Give the tests Ctrl-C and SIGTERM as a terminal would, however pytest was started.

    A process inherits ignored and blocked signals, and a script starts `command &` with SIGINT
    ignored. Each xdist worker runs this hook too, and subprocesses inherit the result.
    """
    defaults = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    for number, handler in defaults.items():
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, handler)
    if hasattr(signal, "pthread_sigmask"):  # Windows has no signal masks.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, defaults)


@pytest.fixture(scope="session")
def make_emulator():
    pytest.importorskip("cupy", reason="translating the kernels needs CuPy")
    if not shutil.which("g++"):
        pytest.skip("the emulator needs g++")
    from emulator import Emulator

    return functools.cache(Emulator)
