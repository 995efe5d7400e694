"""Generated tables for the demo, the benchmarks and examples."""

import numpy as np


def make_table(n_rows: int, task: str, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Generate a table shaped like HIGGS: 14 normal, 10 log-normal and 4 three-valued features.

    Parameters
    ----------
    n_rows : int
        The number of rows.
    task : {"classification", "regression"}
        Whether the target holds classes or numbers.
    seed : int, default=0
        The seed of the random numbers.

    Returns
    -------
    X : ndarray of shape (n_rows, 28), dtype float32
        The features.
    y : ndarray of shape (n_rows,)
        A noisy target: float64 for regression, and int64 zeros and ones for classification.
    """
    if task not in ("classification", "regression"):
        raise ValueError(f"task must be 'classification' or 'regression', not {task!r}.")
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 28), dtype=np.float32)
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
    y = signal + 0.7 * rng.standard_normal(n_rows)
    if task == "classification":
        return X, (y > 0.8).astype(np.int64)
    return X, y
