"""Time one library on one cell. Each operation prepares, then hands its call to `Trial.time`."""

import hashlib
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.data import Arrays
from bench.libraries import Fasttree, Library
from bench.matrix import script
from bench.matrix.forms import FORMS, TARGET, write_file
from bench.measures import Figures, best_time, held_out_error

if TYPE_CHECKING:
    from bench.matrix.cells import Cell

_SECONDS_OF_REPEATS = 0.4
_WARM_UP_ROWS = 100


@dataclass
class Trial:
    """A peer's process ends if its first timed call outlasts `limit` seconds."""

    cell: "Cell"
    folder: Path
    scale: float
    limit: float
    library: Library
    arrays: Arrays

    def __post_init__(self) -> None:
        self.is_ours, self.form = isinstance(self.library, Fasttree), FORMS[self.cell.form]
        self.X, self.y, self.X_test, self.y_test = self.arrays.split()

    def time(self, call: Callable[[], Any]) -> tuple[float, Any]:
        """The best time, and the last result."""
        budget = _SECONDS_OF_REPEATS * self.scale
        if self.is_ours:
            call()  # At full size, since the kernels that a call compiles depend on its size.
            return best_time(call, budget)
        signal.setitimer(signal.ITIMER_REAL, self.limit)
        try:
            first, result = best_time(call, 0)
        finally:
            if not signal.setitimer(signal.ITIMER_REAL, 0)[0]:  # YDF catches the alarm.
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.raise_signal(signal.SIGALRM)
        if first >= budget:
            return first, result
        later, result = best_time(call, budget - first)
        return min(first, later), result

    def warm_up(self) -> None:
        y = np.arange(_WARM_UP_ROWS) % 2 if self.arrays.classes else self.y[:_WARM_UP_ROWS]
        if not self.is_ours:
            self.library.fit(self.form(self.X[:_WARM_UP_ROWS]), y)

    def error(self, fitted: Any, form: Callable[[Any], Any] | None = None) -> float:
        X = (form or self.form)(self.X_test)
        return held_out_error(self.library, fitted, X, self.y_test)

    def fitted(self) -> tuple[Any, float]:
        """The cell's model, which cells share through a file, and its error, which warms it."""
        recipe = pickle.dumps((self.library, self.cell.data, self.cell.form))
        path = self.folder / hashlib.sha256(recipe).hexdigest()
        if not path.exists():
            self.library.save(self.library.fit(self.form(self.X), self.y), path)
        fitted = self.library.load(path)
        return fitted, self.error(fitted)

    def queried(self) -> Any:
        """The rows to predict or explain: the held-out ones, repeated if they are too few."""
        n_rows = max(1, round(self.cell.n_queried * self.scale))
        return self.form(self.X_test[np.arange(n_rows) % len(self.y_test)])

    def file(self, suffix: str) -> Path:
        write_file(path := self.folder / f"rows.{suffix}", self.X, self.y)
        return path

    def named_form(self) -> Callable[[Any], Any]:
        """For a model from a file, in which fasttree alone keeps the columns' names."""
        return FORMS["Polars frame" if self.is_ours else ""]


def measure(
    cell: "Cell", folder: Path, scale: float, limit: float, library: Library, arrays: Arrays
) -> Figures:
    seconds, error = cell.operation(Trial(cell, folder, scale, limit, library, arrays))
    return {"seconds": seconds, "error": error}


def fit(trial: Trial) -> tuple[float, float]:
    trial.warm_up()
    seconds, fitted = trial.time(partial(trial.library.fit, trial.form(trial.X), trial.y))
    return seconds, trial.error(fitted)


def predict(trial: Trial) -> tuple[float, float]:
    fitted, error = trial.fitted()
    return trial.time(partial(trial.library.predict, fitted, trial.queried()))[0], error


def explain(trial: Trial) -> tuple[float, float]:
    fitted, error = trial.fitted()
    return trial.time(partial(trial.library.explainer(fitted), trial.queried()))[0], error


def save(trial: Trial) -> tuple[float, float]:
    fitted, error = trial.fitted()
    return trial.time(partial(trial.library.save, fitted, trial.folder / "model"))[0], error


def load(trial: Trial) -> tuple[float, float]:
    trial.library.save(trial.fitted()[0], path := trial.folder / "model")
    seconds, loaded = trial.time(partial(trial.library.load, path))
    return seconds, trial.error(loaded)


def fit_file(suffix: str, trial: Trial) -> tuple[float, float]:
    path, library = trial.file(suffix), trial.library
    trial.warm_up()
    if trial.is_ours:
        seconds, fitted = trial.time(partial(library.fit, path, TARGET))
    else:
        seconds, fitted = trial.time(partial(script.fit_file, library, path))
    return seconds, trial.error(fitted, trial.named_form())


def _command(trial: Trial, ours: list[Any], theirs: Callable[[], None]) -> Callable[[], Any]:
    """A new process: fasttree's command line, or a function of `script`."""
    words = ["fasttree", *ours, "--threads", trial.library.n_threads]
    command = [sys.executable, "-m", *map(str, words if trial.is_ours else [script.__name__])]
    given = b"" if trial.is_ours else pickle.dumps(theirs)
    return partial(subprocess.run, command, input=given, stdout=subprocess.DEVNULL, check=True)


def _fit_command(trial: Trial, data: Path, model: Path) -> Callable[[], Any]:
    depth = trial.library.model.max_depth
    words = ["fit", data, "--target", TARGET, "--test-size", 0, "--max-depth", depth, "-o", model]
    return _command(trial, words, partial(script.fit, trial.library, data, model))


def fit_command(trial: Trial) -> tuple[float, float]:
    model = trial.folder / "model"
    seconds, _ = trial.time(_fit_command(trial, trial.file("csv"), model))
    return seconds, trial.error(trial.library.load(model), trial.named_form())


def predict_command(trial: Trial) -> tuple[float, float]:
    data, model, output = trial.file("csv"), trial.folder / "model", trial.folder / "predicted.csv"
    library, form = trial.library, trial.named_form()
    fitted = library.fit(form(trial.X), trial.y) if trial.is_ours else trial.fitted()[0]
    library.save(fitted, model)
    theirs = partial(script.predict, library, model, data, output)
    seconds, _ = trial.time(_command(trial, ["predict", model, data, "-o", output], theirs))
    return seconds, trial.error(fitted, form)
