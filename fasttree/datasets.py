"""Generated tables for the demo, the benchmarks and examples."""

import numpy as np


def make_table(n_rows: int, task: str, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A table shaped like HIGGS: 14 normal, 10 log-normal and 4 three-valued features.

    Returns X (n_rows, 28) float32 and a noisy target (n_rows,): float64 if `task` is
    "regression", and int64 zeros and ones if it is "classification".
    """
    if task not in ("classification", "regression"):
        raise ValueError(f"task must be 'classification' or 'regression', not {task!r}.")
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, 28), dtype=np.float32)
    signal = (
        X[:, 0] * X[:, 1]
        + np.sin(2 * X[:, 2])
        + np.abs(X[:, 3])
        + 0.8 * X[:, 14]
        - 0.6 * X[:, 15] * (X[:, 24] > 0)
        + 0.3 * X[:, 4:10].sum(axis=1)
    )
    X[:, 14:24] = np.exp(0.7 * X[:, 14:24])
    X[:, 24:] = np.clip(np.ceil(X[:, 24:]), 0, 2)
    y = signal + 0.7 * random.standard_normal(n_rows)
    return X, (y > 0.8).astype(np.int64) if task == "classification" else y
