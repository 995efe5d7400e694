"""Memory in a loop of fits

Each round fits and predicts. The resident size at the end is set beside that after the first fifth
of the rounds, when kernels are loaded and pools are full. It needs Linux.
"""

import ctypes
import gc
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

import fasttree
from bench.measures import _resident_bytes
from bench.targets import Row
from bench.targets.model_file import megabytes
from fasttree.datasets import make_table

_ROUNDS = 1000
_MOST_GROWTH = 1.02


def _held() -> tuple[int, int, int]:
    """Resident bytes, open files and threads."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    return _resident_bytes("VmRSS"), len(os.listdir("/proc/self/fd")), threading.active_count()


def _loop(work: str, one_round: Callable[[int], object], n_rounds: int) -> Row:
    for seed in range(n_rounds):
        one_round(seed)
        if seed == n_rounds // 5:
            early = _held()
    late = _held()
    remark = f"{late[1] - early[1]:+} open files, {late[2] - early[2]:+} threads"
    beside = f"after {n_rounds // 5 + 1:,}"
    work = f"{n_rounds:,} fits, {work}"
    return Row(work, late[0], beside, early[0], _MOST_GROWTH, True, megabytes, remark)


def measure(scale: float, data: Path | None) -> Iterator[Row]:
    X, y = make_table(2000, "regression")
    frame = pd.DataFrame(X[:, :6], columns=[*"abcdef"]).assign(
        town=[f"town {row % 30}" for row in range(len(y))],
        day=pd.date_range("2020-01-01", periods=len(y)),
    )

    def tree(seed: int) -> fasttree.DecisionTreeRegressor:
        return fasttree.DecisionTreeRegressor(max_depth=8, max_bins=255, random_state=seed)

    def forest(seed: int) -> object:
        model = fasttree.RandomForestRegressor(4, max_depth=8, max_bins=255, random_state=seed)
        return model.fit(X, y).predict(X), model.feature_importances_

    with tempfile.TemporaryDirectory() as folder:
        parquet, text, bins, saved = (Path(folder, name) for name in ("a.pq", "a.csv", "b", "m"))
        frame.assign(y=y).to_parquet(parquet)
        frame.assign(y=y)[:300].to_csv(text, index=False)

        def through_files(seed: int) -> object:
            fasttree.bin_table(frame, 255, out=bins)
            tree(seed).fit(fasttree.BinnedTable.open(bins), y).save(saved)
            return fasttree.load(saved).predict(frame)

        loops: dict[str, Callable[[int], object]] = {
            "a tree on an array": lambda seed: tree(seed).fit(X, y).predict(X),
            "a forest on an array": forest,
            "a frame with text and dates": lambda seed: tree(seed).fit(frame, y).predict(frame),
            "a Parquet file": lambda seed: tree(seed).fit(parquet, "y").predict(parquet),
            "a CSV file": lambda seed: tree(seed).fit(text, "y").predict(text),
            "saved bins and a saved model": through_files,
        }
        for work, one_round in loops.items():
            yield _loop(work, one_round, max(2, int(_ROUNDS * scale)))
