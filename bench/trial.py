"""One library on one case, and the clocks and memory gauges that all measures share."""

import ctypes
import gc
import hashlib
import pickle
import re
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.data import FORMS, Arrays, scaled
from bench.figures import Bytes, Figures, Lead, Seconds
from bench.libraries import OURS, Library, Skipped

_MAX_REPEATS = 30
_WARM_UP_ROWS = 500


@dataclass
class Trial:
    """All that a measure is given."""

    library: Library  # Set up for the case's model.
    arrays_file: Path | None  # The case's table, pickled.
    form: str  # How the library gets X: a key of `FORMS`.
    folder: Path  # For files, until the suite ends. It is also the current folder.
    scale: float  # The share of the full sizes to use.
    budget: float  # `time` repeats a call for so many seconds.
    time_limit: float | None = None  # `time` ends the process if a first call takes longer.
    is_smoke: bool = False  # Only the code is being checked, so no figure needs to be true.

    @cached_property
    def arrays(self) -> Arrays:
        with self.arrays_file.open("rb") as file:
            return pickle.load(file)

    def scaled(self, n_rows: int) -> int:
        return scaled(n_rows, self.scale)

    def convert(self, X: Any) -> Any:
        return FORMS[self.form](X)

    def training_rows(self) -> tuple[Any, np.ndarray]:
        X, y, _, _ = self.arrays.split()
        return self.convert(X), y

    def held_out_rows(self, n_rows: int) -> Any:
        """The table's last rows, which are the held-out ones. A small table is repeated."""
        X = self.arrays.X
        return self.convert(X[np.arange(-self.scaled(n_rows), 0) % X.shape[0]])

    def error(self, fitted: Any, convert: Callable[[Any], Any] | None = None) -> float:
        """The model's error on the held-out rows."""
        _, _, X, y = self.arrays.split()
        return prediction_error(self.library, fitted, (convert or self.convert)(X), y)

    def fitted(self, library: Library | None = None) -> Any:
        """The case's model. It is fitted once, for all cases that time its use."""
        library = library or self.library
        key = repr((library, self.arrays_file, self.form))
        path = self.folder / hashlib.sha256(key.encode()).hexdigest()
        if not path.exists():
            library.save(library.fit(*self.training_rows()), path)
        return library.load(path)

    def warm_up_peer(self) -> None:
        """Let a peer fit and predict a few rows. `time` warms fasttree up."""
        if self.library.is_fasttree:
            return
        X, y, _, _ = self.arrays.split()
        y = y[:_WARM_UP_ROWS]
        if self.arrays.is_classification and y.ndim == 1:
            y = np.arange(len(y)) % 2  # So few rows could all be of one class.
        self.library.warm_up(self.convert(X[:_WARM_UP_ROWS]), y)

    def time(self, call: Callable[[], Any], budget: float = np.inf) -> tuple[Seconds, Any]:
        """The best seconds of a call, and its last result. `budget` can only lower the trial's."""
        budget = min(self.budget, budget)
        if self.library.is_fasttree and not self.is_smoke:
            call()  # At full size, since the kernels that a call compiles depend on its size.
        if self.time_limit is None:
            return best_time(call, budget)
        first, result = _time_or_end_process(call, self.time_limit)
        if first >= budget:
            return first, result
        later, result = best_time(call, budget - first)
        return min(first, later), result

    def seconds(self, call: Callable[[], Any]) -> Seconds:
        return self.time(call)[0]

    def beside(self, call: Callable[[], Any], name: str, other: Callable[[], Any]) -> Figures:
        """The seconds of fasttree's call and of another way to do the work, and the lead."""
        ours = self.seconds(call)
        theirs, _ = best_time(other, self.budget)
        return {OURS: ours, name: theirs, "lead": Lead(theirs / ours)}


def best_time(call: Callable[[], Any], budget: float = 0) -> tuple[Seconds, Any]:
    """The least seconds of as many runs as start within the budget, and the last run's result."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < _MAX_REPEATS):
        result = None  # Freeing the last model is no part of the next fit.
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return Seconds(min(times)), result


def _time_or_end_process(call: Callable[[], Any], time_limit: float) -> tuple[Seconds, Any]:
    signal.setitimer(signal.ITIMER_REAL, time_limit)
    try:
        return best_time(call)
    finally:
        seconds_left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
        if not seconds_left:  # YDF catches the alarm.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGALRM)


def prediction_error(library: Library, fitted: Any, X: Any, y: np.ndarray) -> float:
    """The share of wrong classes, or the mean squared error."""
    predicted = library.predict(fitted, X)
    return float(np.mean(predicted != y if library.is_classification else (predicted - y) ** 2))


# ---- Memory


class _MallocInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def allocated_bytes() -> int:
    """What glibc's malloc has handed out. Unlike tracemalloc, it sees scikit-learn's nodes."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _MallocInfo
    _, _, _, _, mapped, _, _, in_heaps, _, _ = mallinfo().counts
    return mapped + in_heaps


def _status_bytes(field: str) -> Bytes:
    status = Path("/proc/self/status").read_text()
    return Bytes(1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0]))


def resident_bytes() -> Bytes:
    """The resident size once freed pages are given back, so that no work can reuse them unseen."""
    if sys.platform != "linux":
        raise Skipped("measuring memory needs Linux")
    gc.collect()
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    return _status_bytes("VmRSS")


class MemoryUse(NamedTuple):
    """`peak` is the process's resident bytes, and `rise` those beyond what it held before."""

    seconds: Seconds
    peak: Bytes
    rise: Bytes
    result: Any


def watch_memory(call: Callable[[], Any]) -> MemoryUse:
    before = resident_bytes()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    seconds, result = best_time(call)
    peak = _status_bytes("VmHWM")
    return MemoryUse(seconds, peak, Bytes(max(1, peak - before)), result)
