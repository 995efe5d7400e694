"""The command line, as whole processes"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import fasttree
from bench.report import megabytes
from bench.targets import Row
from fasttree.datasets import make_table

_FIT_ROWS = 1_000_000
_PREDICT_ROWS = 10_000_000
_ROWS_AT_ONCE = 250_000
_FASTTREE = ("-m", "fasttree")

_SCRIPT = """
import sys, joblib, pandas
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
X = pandas.read_csv(sys.argv[1])
y = X.pop("target")
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
forest = RandomForestClassifier(20, n_jobs=-1, random_state=0).fit(X_train, y_train)
print(forest.score(X_test, y_test))
joblib.dump(forest, sys.argv[2])
"""
# Arrow's own streaming reader and writer, with one column passed through.
_COPY = """
import sys, pyarrow, pyarrow.csv, pyarrow.parquet
source, output = sys.argv[1:]
schema = pyarrow.schema({"target": pyarrow.int64()})
if source.endswith("csv"):
    batches, writer = pyarrow.csv.open_csv(source), pyarrow.csv.CSVWriter(output, schema)
else:
    batches = pyarrow.parquet.ParquetFile(source, pre_buffer=False).iter_batches()
    writer = pyarrow.parquet.ParquetWriter(output, schema)
with writer:
    for batch in batches:
        writer.write_batch(batch.select(["target"]))
"""
# A child's peak starts at its parent's size, so a small process stands between.
_WATCH = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


class _Run(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def _run(*arguments: Any) -> _Run:
    command, start = [sys.executable, "-Sc", _WATCH, *map(str, arguments)], time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    unit = 1 if sys.platform == "darwin" else 1024
    return _Run(time.perf_counter() - start, unit * int(done.stderr.split()[-1]), done.stdout)


def _table(n_rows: int) -> Any:
    X, y = make_table(n_rows, "classification")
    return pa.table({f"x{f}": column for f, column in enumerate(X.T)} | {"target": y})


def _write_repeated(path: Path, block: Any, n_blocks: int) -> None:
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(block, path)
        rows = path.read_bytes().partition(b"\n")[2]
        with path.open("ab") as file:
            file.writelines([rows] * (n_blocks - 1))
        return
    with pyarrow.parquet.ParquetWriter(path, block.schema, use_dictionary=False) as writer:
        for _ in range(n_blocks):
            writer.write_table(block)


def _fit(n_rows: int, folder: Path, is_trial: bool) -> Row:
    pyarrow.csv.write_csv(_table(n_rows), path := folder / "fit.csv")
    options = "--target", "target", "--trees", 20, "--json", "-o", folder / "forest"
    runs = [_run(*_FASTTREE, "fit", path, *options) for _ in range(2 - is_trial)]
    if not is_trial:
        _run("-c", "import pandas, sklearn.ensemble")  # For their bytecode.
    ours, theirs = min(runs), _run("-c", _SCRIPT, path, folder / "theirs")
    accuracies = json.loads(ours.output)["scores"]["accuracy"], float(theirs.output)
    remark = "accuracy {:.2%} and {:.2%}".format(*accuracies)
    work = f"`fasttree fit`, 20 trees, {n_rows:,} rows of CSV"
    return Row(work, ours.seconds, "pandas and scikit-learn", theirs.seconds, 10, remark=remark)


def _predict(n_rows: int, suffix: str, folder: Path, is_trial: bool) -> Iterator[Row]:
    block = _table(min(_ROWS_AT_ONCE, n_rows))
    tree = fasttree.DecisionTreeClassifier(max_depth=12, random_state=0)
    tree.fit(block.drop_columns("target"), block["target"].to_numpy()).save(folder / "tree")
    path, output, runs = folder / f"rows.{suffix}", folder / f"out.{suffix}", []
    n_blocks = n_rows // len(block)
    for count in [n_blocks] if is_trial else [1, max(1, n_blocks // 4), n_blocks]:  # One warms up.
        _write_repeated(path, block, count)
        runs.append(_run(*_FASTTREE, "predict", folder / "tree", path, "-o", output))
    ours, theirs = runs[-1], _run("-c", _COPY, path, output)
    path.unlink()
    work = f"`fasttree predict`, one tree, {n_blocks * len(block):,} rows of {suffix}"
    yield Row(work, ours.seconds, "Arrow reading and writing", theirs.seconds, 1.5, True)
    if not is_trial:
        peaks = ours.peak_bytes, "a quarter of the rows", runs[1].peak_bytes
        yield Row(f"peak memory of {work}", *peaks, 1.2, True, megabytes)


def _measure(scale: float, is_trial: bool) -> Iterator[Row]:
    for option in ("--help", "--version"):
        seconds = min(_run(*_FASTTREE, option).seconds for _ in range(1 if is_trial else 5))
        yield Row(f"`fasttree {option}`", seconds, "the limit", 0.3, 1, True)
    with tempfile.TemporaryDirectory() as folder:
        yield _fit(max(100, int(_FIT_ROWS * scale)), Path(folder), is_trial)
        for suffix in ("csv",) if is_trial else ("csv", "parquet"):
            yield from _predict(
                max(100, int(_PREDICT_ROWS * scale)), suffix, Path(folder), is_trial
            )


def measure(scale: float, data: Path | None) -> Iterator[Row]:
    """Both sides start from cached bytecode, as after pip's install."""
    is_trial = scale < 0.01  # Each process takes a second to start.
    with tempfile.TemporaryDirectory() as folder:
        caching = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        with mock.patch.dict(os.environ, {} if is_trial else caching):
            yield from _measure(scale, is_trial)
