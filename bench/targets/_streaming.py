"""Parquet files of any length, and the time and peak memory of a fit from them. It needs Linux."""

import contextlib
import ctypes
import gc
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.measures import _resident_bytes
from fasttree import DecisionTreeClassifier
from fasttree.datasets import make_table

_ROWS_PER_FILE = 1_000_000
_TEST_ROWS = 100_000


def _frame(n_rows: int, seed: int) -> Any:
    X, y = make_table(n_rows, "classification", seed)
    return pa.table({f"x{f}": X[:, f] for f in range(X.shape[1])} | {"y": y})


@contextlib.contextmanager
def parquet_files(n_rows: int) -> Iterator[list[Path]]:
    """`make_table` in a temporary folder, as Arrow writes it by default, with the target "y"."""
    with tempfile.TemporaryDirectory(prefix="fasttree-bench-") as folder:
        paths = []
        for seed, start in enumerate(range(0, n_rows, _ROWS_PER_FILE), 1):
            paths.append(Path(folder, f"part-{seed}.parquet"))
            pq.write_table(_frame(min(_ROWS_PER_FILE, n_rows - start), seed), paths[-1])
        yield paths


class Run(NamedTuple):
    """`peak` is the process's resident bytes, and `rise` those beyond what it held before."""

    seconds: float
    peak: int
    rise: int
    result: Any


def run(work: Callable[[], Any]) -> Run:
    gc.collect()
    pa.default_memory_pool().release_unused()  # Or the work could reuse freed pages unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = _resident_bytes("VmRSS"), time.perf_counter()
    result = work()
    seconds, peak = time.perf_counter() - start, _resident_bytes("VmHWM")
    return Run(seconds, peak, max(1, peak - before), result)


def fit_tree(paths: list[Path], depth: int) -> Run:
    """After a fit to the first file, which loads the kernels."""
    DecisionTreeClassifier(max_depth=depth, random_state=0).fit(paths[:1], "y")
    return run(lambda: DecisionTreeClassifier(max_depth=depth, random_state=0).fit(paths, "y"))


def error(predict: Callable[[Any], np.ndarray]) -> str:
    """The share of new rows that `predict(frame)` gets wrong."""
    rows = _frame(_TEST_ROWS, 0)
    return f"{np.mean((predict(rows.drop_columns('y')) > 0.5) != rows['y'].to_numpy()):.2%}"
