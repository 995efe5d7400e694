"""What is measured of one library on one table. Each function returns named figures."""

import ctypes
import gc
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.data import Arrays
from bench.extras import EXTRAS, Input
from bench.libraries import Fasttree, Library, ScikitLearn

Figures = dict[str, float]

PREDICTED_ROWS = 100_000
_SECONDS_OF_REPEATS = 1.0
_MOST_REPEATS = 30


def best_time(call: Callable[[], Any], budget: float = _SECONDS_OF_REPEATS) -> tuple[float, Any]:
    """The least seconds of as many runs as fill the budget, and the last run's result."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < _MOST_REPEATS):
        result = None  # Freeing the last model is no part of the next fit.
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def held_out_error(library: Library, fitted: Any, X: np.ndarray, y: np.ndarray) -> float:
    """The share of wrong classes, or the mean squared error."""
    predicted = library.predict(fitted, X)
    return float(np.mean(predicted != y if library.classes else (predicted - y) ** 2))


def _fit(library: Library, arrays: Arrays, binned: bool = False) -> tuple[Figures, Any]:
    X, y, X_test, y_test = arrays.split()
    library.warm_up(X, y)
    table = library.bin(X, y) if binned else X
    seconds, fitted = best_time(lambda: library.fit(table, y))
    return {"fit": seconds, "error": held_out_error(library, fitted, X_test, y_test)}, fitted


def fit(library: Library, arrays: Arrays) -> Figures:
    return _fit(library, arrays)[0]


def fit_binned(library: Library, arrays: Arrays) -> Figures:
    return _fit(library, arrays, binned=True)[0]


def forest(library: Library, arrays: Arrays) -> Figures:
    """Fit, then predict many rows, then one, then weigh the model."""
    figures, fitted = _fit(library, arrays)
    # The last rows are the held-out ones. Small tables are repeated.
    X = arrays.X[np.arange(-PREDICTED_ROWS, 0) % len(arrays.X)]
    figures["predict"] = best_time(lambda: library.predict(fitted, X), budget=0.3)[0]
    rows = (X[number : number + 1] for number in range(len(X)))
    figures["predict one"] = best_time(lambda: library.predict(fitted, next(rows)), budget=0.3)[0]
    if isinstance(library, Fasttree | ScikitLearn):
        figures["pickled"] = len(pickle.dumps(fitted, protocol=5))
        if sys.platform == "linux":
            with_model = _allocated_bytes()
            fitted = None
            figures["in memory"] = with_model - _allocated_bytes()
    return figures


class _MallocInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def _allocated_bytes() -> int:
    """What glibc's malloc has handed out. Unlike tracemalloc, it sees scikit-learn's nodes."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _MallocInfo
    _, _, _, _, mapped, _, _, in_heaps, _, _ = mallinfo().counts
    return mapped + in_heaps


def accuracy(library: Library, arrays: Arrays) -> Figures:
    """The mean error over several splits and seeds: five for a tree, three for a forest."""
    errors = []
    for seed in range(3 if library.model.n_trees else 5):
        X, y, X_test, y_test = arrays.split(seed)
        errors.append(
            held_out_error(library, replace(library, seed=seed).fit(X, y), X_test, y_test)
        )
    return {"error": float(np.mean(errors))}


def extra(library: Fasttree, arrays: Arrays) -> Figures:
    """The time to fit without the model's extra, and with it."""
    X, y, _, _ = arrays.split()

    def time_fit(given: Input) -> float:
        def call() -> Any:
            return library.make().set_params(**dict(given.settings)).fit(given.X, y, given.weights)

        call()
        return best_time(call, budget=0.5)[0]

    without, with_it = map(time_fit, EXTRAS[library.model.extra](X))
    return {"without": without, "with": with_it}


def noise(library: Library, arrays: Arrays) -> Figures:
    """`accuracy` on a frame, without and with a column of 1,000 levels that mean nothing."""
    levels = np.random.default_rng(0).integers(1000, size=len(arrays.y)).astype(str)
    noisy = arrays._replace(X=arrays.X.assign(noise=levels).astype({"noise": "category"}))
    return {
        "without": accuracy(library, arrays)["error"],
        "with": accuracy(library, noisy)["error"],
    }


def _resident_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])


def memory(library: Library, arrays: Arrays) -> Figures:
    """The rise of the peak resident size, as a share of X. It needs Linux."""
    X, y, _, _ = arrays.split()
    library.warm_up(X[: len(X) // 10], y[: len(X) // 10])
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Or the fit could reuse the warm-up's pages unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _resident_bytes("VmRSS")
    start = time.perf_counter()
    library.fit(X, y)
    seconds = time.perf_counter() - start
    return {"fit": seconds, "extra memory": (_resident_bytes("VmHWM") - before) / X.nbytes}


def threads(library: Library, arrays: Arrays) -> Figures:
    return {f"fit on {n}": fit(replace(library, n_threads=n), arrays)["fit"] for n in (1, 2)}


def start_up(library: Library, arrays: Arrays) -> Figures:
    """Two new processes that share a kernel cache, which starts empty."""
    job = pickle.dumps((library, *arrays.split()[:2]))
    command = [sys.executable, "-m", "bench.first_fit"]
    with tempfile.TemporaryDirectory() as cache:
        settings = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "input": job}
        cold, warm = (json.loads(subprocess.check_output(command, **settings)) for _ in range(2))
    return {
        "imports": warm["imports"],
        "first fit ever": cold["first"],
        "later start": warm["first"] - warm["second"],
    }
