"""A `Device` that runs the kernels' real CUDA C on the CPU, with NumPy arrays as its memory."""

import contextlib
import ctypes
import hashlib
import os
import subprocess
import tempfile
import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

from fasttree import device

HEADER = Path(__file__).with_suffix(".h")
LAUNCHER = """
extern "C" int launch(const void* words, unsigned n_blocks, unsigned n_threads, unsigned n_shared) {
  return launch_kernel(KERNEL, words, n_blocks, n_threads, n_shared);
}
"""
FLAGS = "-O1 -std=c++17 -shared -fPIC -w -ffp-contract=off -fwrapv -fno-strict-aliasing"
FLAGS += " -U_FORTIFY_SOURCE -fno-gnu-unique -Wl,-Bsymbolic"
ERRORS = {1: "threads wait at different barriers", 2: "a write past the shared memory"}
UNSET = 0xA5  # Fills new memory, so that reading it before writing it changes the result.


class KernelError(Exception):
    pass


def build(source):
    """The library for a kernel's source, kept in the temporary folder between runs."""
    text = HEADER.read_text() + source + LAUNCHER
    folder = Path(tempfile.gettempdir(), f"fasttree-emulator-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    library = folder / f"{hashlib.sha256((FLAGS + text).encode()).hexdigest()[:24]}.so"
    if not library.exists():
        draft = library.with_suffix(f".{os.getpid()}")
        command = ["g++", *FLAGS.split(), "-x", "c++", "-", "-o", draft]
        subprocess.run(command, input=text, text=True, check=True)
        draft.replace(library)
    return ctypes.PyDLL(str(library))  # It keeps the GIL: only one kernel can run at a time.


class DeviceArray(np.ndarray):
    """An array that says that it is in GPU memory."""

    def __dlpack_device__(self):
        return 2, 0


class ThreadCuda(threading.local):
    """As in `cupy.cuda`, each thread has its own current device, and begins on device 0."""

    number = 0
    awaited = None  # The thread that recorded the event which this one last waited for.

    @property
    def runtime(self):
        return SimpleNamespace(getDevice=lambda: self.number)

    @contextlib.contextmanager
    def Device(self, number):
        before = self.number
        self.number = number
        try:
            yield
        finally:
            self.number = before

    def get_current_stream(self):
        synchronize = partial(setattr, self, "awaited", threading.get_ident())
        return SimpleNamespace(record=lambda: SimpleNamespace(synchronize=synchronize))


class DeviceNumPy:
    """NumPy, with the arrays that it returns marked as the device's."""

    ndarray = DeviceArray
    cuda = ThreadCuda()

    def __getattr__(self, name):
        return lambda *args, **kwargs: getattr(np, name)(*args, **kwargs).view(DeviceArray)


class Emulator(device.Device):
    """`edit` may change each kernel's source before it is built."""

    xp = DeviceNumPy()
    n_multiprocessors = 2

    def __init__(self, free_bytes=1 << 30, shared_bytes=48 * 1024, edit=lambda source: source):
        self._free_bytes = free_bytes
        self.max_shared_bytes = shared_bytes
        self.edit = edit
        self._kernels = {}

    def compile(self, source, name):
        library = build(f"#define KERNEL {name}\n{self.edit(source)}")

        def start(launch, words):
            assert launch.n_threads % 32 == 0 and launch.n_threads <= 512
            assert launch.shared_bytes <= self.max_shared_bytes
            error = library.launch(words, launch.n_blocks, launch.n_threads, launch.shared_bytes)
            if error:
                raise KernelError(ERRORS[error])

        return start

    def empty(self, shape, dtype):
        array = np.empty(shape, dtype)
        array.view(np.uint8)[...] = UNSET
        return array.view(DeviceArray)

    def upload(self, array, n_threads=1):
        if device.is_on_device(array):
            return self.xp.ascontiguousarray(array)
        return self.xp.array(array, order="C")

    def download(self, array, n_threads=1):
        return np.array(array)

    def free_bytes(self):
        return self._free_bytes

    @contextlib.contextmanager
    def in_use(self):
        """Make this the current device."""
        cupy = mock.Mock()
        with mock.patch.multiple(device, _cupy=lambda: cupy, _device=lambda xp, number: self):
            yield self
