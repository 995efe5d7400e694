"""Hold rows out, and score a fit beside the baseline."""

from typing import Any

import numpy as np

from fasttree.cli.options import Task
from fasttree.training.labels import encode_labels

_MIN_HELD_OUT_ROWS = 2


def hold_out(n_rows: int, share: float, seed: int, units: str = "rows") -> np.ndarray:
    """(n_rows,) bool: the rows, or other `units`, to score on."""
    held = np.zeros(n_rows, bool)
    if share:
        n_test = max(_MIN_HELD_OUT_ROWS, round(share * n_rows))
        if n_test >= n_rows:
            raise ValueError(
                f"Holding out {n_test} of {n_rows} {units} leaves none to fit on. "
                "Give --test-size 0."
            )
        held[np.random.default_rng(seed).permutation(n_rows)[:n_test]] = True
    return held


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
