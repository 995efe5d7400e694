"""Hold rows out, time a fit, and score it beside the baseline."""

import threading
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba.core import event
from rich.console import Console
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import accuracy_score, r2_score, root_mean_squared_error

from fasttree.cli.options import Task

_LEAST_HELD_OUT_ROWS = 2


class Split(NamedTuple):
    X_train: Any
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray


@dataclass(frozen=True)
class Timing:
    fit_seconds: float
    compile_seconds: float
    compiled: bool


def hold_out(X: Any, y: np.ndarray, share: float, seed: int) -> Split:
    n_test = max(_LEAST_HELD_OUT_ROWS, round(share * len(y)))
    if n_test >= len(y):
        raise ValueError(f"Holding out {n_test} of {len(y)} rows leaves none to fit on.")
    test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [n_test])
    return Split(X[train], y[train], X[test], y[test])


class _CompileWatch(event.Listener):
    """Adds up the time in which any thread compiles kernels or loads them from the disk cache."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self.seconds, self.compiled = 0.0, False
        self._depth, self._since = 0, 0.0
        self._lock = threading.Lock()

    def on_start(self, happening: event.Event) -> None:
        with self._lock:
            if happening.kind == "numba:compiler_lock":
                self._depth += 1
                if self._depth == 1:
                    self._since = time.perf_counter()
            elif not self.compiled:
                self.compiled = True
                if self._console.is_terminal:
                    self._console.print(
                        "Compiling the kernels, which takes some seconds. Later runs reuse them.",
                        style="dim",
                    )

    def on_end(self, happening: event.Event) -> None:
        with self._lock:
            if happening.kind == "numba:compiler_lock":
                self._depth -= 1
                if self._depth == 0:
                    self.seconds += time.perf_counter() - self._since


def timed_fit(model: Any, split: Split) -> Timing:
    console = Console(stderr=True)
    watch = _CompileWatch(console)
    with (
        console.status("Fitting"),
        event.install_listener("numba:compiler_lock", watch),
        event.install_listener("numba:compile", watch),
    ):
        start = time.perf_counter()
        model.fit(split.X_train, split.y_train)
        seconds = time.perf_counter() - start
    return Timing(seconds - watch.seconds, watch.seconds, watch.compiled)


def held_out_score(model: Any, split: Split, task: Task) -> str:
    predicted = model.predict(split.X_test)
    if task is Task.CLASSIFICATION:
        return f"accuracy {accuracy_score(split.y_test, predicted):.2%}"
    error = root_mean_squared_error(split.y_test, predicted)
    return f"R2 {r2_score(split.y_test, predicted):z.4f}, RMSE {error:.6g}"


def baseline_line(split: Split, task: Task) -> tuple[str, str]:
    """The name and score of the best guess that ignores the features."""
    name, model = "mean", DummyRegressor()
    if task is Task.CLASSIFICATION:
        name, model = "majority class", DummyClassifier()
    blank = split._replace(X_train=split.y_train, X_test=split.y_test)  # It only counts X's rows.
    return f"baseline ({name})", held_out_score(model.fit(*blank[:2]), blank, task)


def seconds_text(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"
