"""A `Device` that runs the kernels' real CUDA C on the CPU, with NumPy arrays as its memory."""

import contextlib
import ctypes
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path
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
UNSET = 0xA5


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
    return ctypes.PyDLL(str(library))  # It holds the GIL, as it can run one kernel at a time.


class CardArray(np.ndarray):
    """An array that says that it is in GPU memory."""

    def __dlpack_device__(self):
        return 2, 0


class CardNumPy:
    """NumPy, with the arrays that it returns marked as the card's."""

    ndarray = CardArray

    def __getattr__(self, name):
        return lambda *args, **kwargs: getattr(np, name)(*args, **kwargs).view(CardArray)


class Emulator(device.Device):
    xp = CardNumPy()
    n_multiprocessors = 2

    def __init__(self, free_bytes=1 << 30, shared_bytes=48 * 1024, edit=lambda source: source):
        self._free_bytes, self.most_shared_bytes, self.edit = free_bytes, shared_bytes, edit
        self._kernels = {}

    def compile(self, source, name):
        library = build(f"#define KERNEL {name}\n{self.edit(source)}")

        def start(launch, words):
            assert launch.n_threads % 32 == 0 and launch.n_threads <= 512
            assert launch.shared_bytes <= self.most_shared_bytes
            if error := library.launch(words, *launch[:3]):
                raise KernelError(ERRORS[error])

        return start

    def empty(self, shape, dtype):
        array = np.empty(shape, dtype)
        array.view(np.uint8)[...] = UNSET
        return array.view(CardArray)

    def upload(self, array, n_threads=1):
        return (
            self.xp.ascontiguousarray(array)
            if device.is_on_device(array)
            else self.xp.array(array, order="C")
        )

    def download(self, array, n_threads=1):
        return np.array(array)

    def free_bytes(self):
        return self._free_bytes

    @contextlib.contextmanager
    def in_use(self):
        cupy = mock.Mock()
        with mock.patch.multiple(device, _cupy=lambda: cupy, _device=lambda xp, number: self):
            yield self
