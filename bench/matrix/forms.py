"""The forms in which a table reaches a library. Making one is never timed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.extras import FRAMES

TARGET = "target"
DTYPES = ("float32", "float64", "float16", "int64", "int32", "int16", "uint8", "bool")


def _array(dtype: str, order: str, X: np.ndarray) -> np.ndarray:
    """Whole numbers keep as much of the values as their type has room for."""
    if dtype == "bool":
        X = X > 0.5
    elif dtype == "uint8":
        X = np.clip(16 * X + 64, 0, 255)
    elif dtype.startswith("int"):
        X = 500 * X
    return X.astype(dtype, order=order)


def _frame(name: str, X: np.ndarray) -> Any:
    return FRAMES[name](X)[1].X


def _sparse(layout: str, X: Any) -> Any:
    from scipy import sparse

    return sparse.csr_matrix(X).asformat(layout)


FORMS: dict[str, Callable[[Any], Any]] = {
    "": lambda X: X,
    **{
        f"{dtype}, {name} order": partial(_array, dtype, name[0])
        for dtype in DTYPES
        for name in ("C", "Fortran")
    },
    **{name: partial(_frame, name) for name in FRAMES},
    **{layout.upper(): partial(_sparse, layout) for layout in ("csr", "csc")},
}


def write_file(path: Path, X: np.ndarray, y: np.ndarray) -> None:
    """CSV or Parquet, by the suffix, with y in the column `TARGET`."""
    frame = _frame("Polars frame", X).with_columns(**{TARGET: y})
    getattr(frame, f"write_{path.suffix[1:]}")(path)
