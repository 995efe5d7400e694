"""Hold rows out, time a fit, and score it beside the baseline."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.core import event

from fasttree.cli.options import Task
from fasttree.estimators.labels import encode_labels

_LEAST_HELD_OUT_ROWS = 2


def hold_out(n_rows: int, share: float, seed: int) -> np.ndarray:
    """(n_rows,) bool: the rows to score on."""
    held = np.zeros(n_rows, bool)
    if share:
        n_test = max(_LEAST_HELD_OUT_ROWS, round(share * n_rows))
        if n_test >= n_rows:
            raise ValueError(
                f"Holding out {n_test} of {n_rows} rows leaves none to fit on. Give --test-size 0."
            )
        held[np.random.default_rng(seed).permutation(n_rows)[:n_test]] = True
    return held


class Stopwatch(event.Listener):
    """Times work, apart from the time in which any thread compiles kernels or loads them."""

    def __init__(self) -> None:
        self.seconds, self.kernel_seconds, self.compiled = 0.0, 0.0, False
        self._depth, self._since = 0, 0.0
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
        start, before = time.perf_counter(), self.kernel_seconds
        with (
            event.install_listener("numba:compiler_lock", self),
            event.install_listener("numba:compile", self),
        ):
            yield self
        self.seconds += time.perf_counter() - start - (self.kernel_seconds - before)


def _root_mean_square(values: np.ndarray, weights: np.ndarray | None) -> float:
    scale = np.abs(values).max() or 1.0  # Squares of tiny or huge targets would leave the range.
    return float(scale * np.sqrt(np.average(np.square(values / scale), weights=weights)))


def scores(task: Task, truth: Any, predicted: Any, weights: Any = None) -> dict[str, float]:
    """`predicted` may be one value. scikit-learn's metrics take long to import, and sort text."""
    truth = np.asarray(truth)
    if task is Task.CLASSIFICATION:
        return {"accuracy": float(np.average(truth == predicted, weights=weights))}
    error = _root_mean_square(truth - predicted, weights)
    spread = _root_mean_square(truth - np.average(truth, weights=weights), weights)
    ratio = error / spread if spread else float(error > 0)
    return {"r2": 1 - ratio * ratio, "rmse": error}


def best_guess(task: Task, y: Any, weights: np.ndarray | None = None) -> tuple[str, Any]:
    """The name and the value of the best prediction that ignores the features."""
    if task is Task.REGRESSION:
        return "mean", np.average(y, weights=weights)
    classes, numbers = encode_labels(y, len(y), 1)
    return "majority class", classes[np.bincount(numbers, weights).argmax()]


def scores_text(scores: dict[str, float]) -> str:
    forms = {"accuracy": "accuracy {:.2%}", "r2": "R2 {:z.4f}", "rmse": "RMSE {:.6g}"}
    return ", ".join(forms[name].format(value) for name, value in scores.items())


def seconds_text(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"
