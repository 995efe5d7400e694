"""A model behind a server: one row at a time, and the first answer of a new process."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.figures import Figures, Seconds
from bench.libraries import Library, Yggdrasil
from bench.measures.processes import run_python
from bench.trial import Trial

_N_ROWS = 200  # Different ones, so that a row's path is not in the processor's cache already.
_LOAD_AND_ANSWER = """
import os, pickle, sys, {0}
{0}.load(sys.argv[1]).predict(pickle.load(sys.stdin.buffer))
os._exit(0)
"""


def _predict_record(library: Library, fitted: Any, record: dict[str, Any]) -> Any:
    """Each library's quickest way from a dict."""
    if library.is_fasttree:
        return fitted.predict(record)
    if isinstance(library, Yggdrasil):
        columns = {name: np.array([cell]) for name, cell in record.items()}
        return fitted[0].predict(columns, num_threads=1)
    import pandas as pd

    return fitted.predict(pd.DataFrame([record]))


def one_row(trial: Trial) -> Figures:
    """The mean time for one held-out row. The case's table must be a frame."""
    library = trial.library
    fitted = trial.fitted()
    _, _, X, _ = trial.arrays.split()
    X = X.dropna()[: trial.scaled(_N_ROWS) // (20 if trial.is_smoke else 1)]

    def mean_seconds(predict: Callable[[Any], Any], rows: list[Any]) -> Seconds:
        return Seconds(trial.seconds(lambda: list(map(predict, rows))) / len(rows))

    frames = [X[row : row + 1] for row in range(len(X))]
    return {
        "dict": mean_seconds(partial(_predict_record, library, fitted), X.to_dict("records")),
        "frame": mean_seconds(partial(library.predict, fitted), frames),
    }


def first_answer(trial: Trial) -> Figures:
    """A new process, until it has loaded the case's model and predicted one row."""
    library = trial.library
    path = trial.folder / "served"
    library.save(trial.fitted(), path)
    code = _LOAD_AND_ANSWER.format("fasttree" if library.is_fasttree else "joblib")
    row = pickle.dumps(trial.held_out_rows(1)[:1])
    return {"start": trial.seconds(partial(run_python, "-c", code, path, stdin=row))}
