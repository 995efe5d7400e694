"""Whole processes: the command line, and starting with and without compiled kernels."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.csv
import pyarrow.parquet

from bench import script
from bench.data import TARGET, arrow_table, pandas_frame, polars_frame
from bench.figures import SHORTCUT, Bytes, Figures, Ratio, Seconds
from bench.measures.files import error_after_file, write_training_rows
from bench.trial import Trial, best_time

_FASTTREE = ("-m", "fasttree")

# Arrow's streaming reader and writer, with one column passed through.
_COPY_WITH_ARROW = """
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
_PRINT_PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_READ_TABLE = """
import fasttree, pandas
frame = pandas.read_parquet("start.parquet")
y, town = frame.pop("target"), frame.pop("town")
"""
# Arguments of the command line, or Python code that follows `_READ_TABLE`.
FIRST_RUNS = {
    "fasttree demo": ["demo", "--rows", "{n_demo_rows}"],
    "fasttree fit, 10 trees": [
        "fit",
        "start.csv",
        "--target",
        TARGET,
        "--trees",
        "10",
        "-o",
        "new",
    ],
    "fasttree predict": ["predict", "start.fasttree", "start.csv", "-o", "out.csv"],
    "a regression tree, and predict": (
        "fasttree.DecisionTreeRegressor().fit(frame, y).predict(frame)"
    ),
    "a forest of many classes, with a column of text": (
        "fasttree.RandomForestClassifier(10).fit(frame.assign(town=town), y.round())"
    ),
    "a tree, its text and SHAP values": (
        "tree = fasttree.DecisionTreeClassifier(max_depth=4).fit(frame, y > 0)\n"
        "fasttree.export_text(tree), tree.shap_values(frame)"
    ),
}


def run_python(*words: Any, stdin: bytes = b"", **options: Any) -> bytes:
    """Run Python in the current folder, which is the trial's, and return what it prints."""
    command = [sys.executable, *map(str, words)]
    process = subprocess.run(command, input=stdin, capture_output=True, **options)
    if process.returncode:
        sys.stderr.buffer.write(process.stderr)
        process.check_returncode()
    return process.stdout


# ---- The command line


def answer(trial: Trial, flag: str) -> Figures:
    return {"time": trial.seconds(lambda: run_python(*_FASTTREE, flag))}


def _time_command(trial: Trial, words: list[Any], peer_script: Callable[[], None]) -> Seconds:
    """fasttree's command line, or for a peer a function of `script` in a new process."""
    if trial.library.is_fasttree:
        n_threads = trial.library.n_threads
        return trial.seconds(lambda: run_python(*_FASTTREE, *words, "--threads", n_threads))
    return trial.seconds(
        partial(run_python, "-m", script.__name__, stdin=pickle.dumps(peer_script))
    )


def fit_command(trial: Trial) -> Figures:
    library = trial.library
    data = write_training_rows(trial, "csv")
    model = trial.folder / "model"
    options = ["--target", TARGET, "--test-size", 0, "--max-depth", library.model.max_depth]
    seconds = _time_command(
        trial, ["fit", data, *options, "-o", model], partial(script.fit, library, data, model)
    )
    return {"seconds": seconds, "error": error_after_file(trial, library.load(model))}


def predict_command(trial: Trial) -> Figures:
    library = trial.library
    data = write_training_rows(trial, "csv")
    model, output = trial.folder / "model", trial.folder / "predicted.csv"
    X, y = trial.training_rows()
    fitted = library.fit(polars_frame(X), y) if library.is_fasttree else trial.fitted()
    library.save(fitted, model)
    peer_script = partial(script.predict, library, model, data, output)
    seconds = _time_command(trial, ["predict", model, data, "-o", output], peer_script)
    return {"seconds": seconds, "error": error_after_file(trial, fitted)}


def _watch_python(*words: Any) -> tuple[Seconds, Bytes]:
    seconds, printed = best_time(lambda: run_python("-Sc", _PRINT_PEAK_MEMORY, *words))
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, Bytes(unit * int(printed.split()[-1]))


def _write_repeated(path: Path, block: Any, n_blocks: int) -> None:
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(block, path)
        _, _, rows = path.read_bytes().partition(b"\n")
        with path.open("ab") as file:
            file.writelines([rows] * (n_blocks - 1))
        return
    with pyarrow.parquet.ParquetWriter(path, block.schema, use_dictionary=False) as writer:
        for _ in range(n_blocks):
            writer.write_table(block)


def predict_stream(trial: Trial, suffix: str) -> Figures:
    """`fasttree predict` on 40 times the case's table, beside Arrow copying one column."""
    X, y = trial.training_rows()
    model = trial.folder / "model"
    trial.library.fit(arrow_table(X), y).save(model)
    path, output = trial.folder / f"rows.{suffix}", trial.folder / f"out.{suffix}"

    def predict(n_blocks: int) -> tuple[Seconds, Bytes]:
        _write_repeated(path, arrow_table(X, y), n_blocks)
        return _watch_python(*_FASTTREE, "predict", model, path, "-o", output)

    if not trial.is_smoke:
        predict(1)  # It compiles.
    _, quarter_peak = predict(10)
    seconds, peak = predict(40)
    copying, _ = _watch_python("-c", _COPY_WITH_ARROW, path, output)
    path.unlink()
    return {
        "fasttree": seconds,
        "Arrow reading and writing": copying,
        "cost": Ratio(seconds / copying),
        "peak memory": peak,
        "on a quarter of the rows": quarter_peak,
        "growth": Ratio(peak / quarter_peak),
    }


# ---- Starting

CACHE_SHORTCUT = {SHORTCUT: "Starts that would compile for long ran once, with the usual cache."}


def cold_and_warm(run: Callable[..., bytes], is_shortcut: bool) -> list[tuple[Seconds, bytes]]:
    """The seconds and the output of two runs that share a kernel cache, which starts empty."""
    if is_shortcut:
        return [best_time(run)] * 2
    with tempfile.TemporaryDirectory() as cache:
        run = partial(run, env=os.environ | {"NUMBA_CACHE_DIR": cache})
        return [best_time(run), best_time(run)]


def first_fit(trial: Trial) -> Figures:
    """The parts of a start, as `bench.first_fit` times them from inside the process."""
    job = pickle.dumps((trial.library, *trial.training_rows()))
    run = partial(run_python, "-m", "bench.first_fit", stdin=job)
    cold, warm = (json.loads(output) for _, output in cold_and_warm(run, trial.is_smoke))
    figures = {
        "imports": Seconds(warm["imports"]),
        "first fit ever": Seconds(cold["first"]),
        "later start": Seconds(warm["first"] - warm["second"]),
    }
    return figures | CACHE_SHORTCUT if trial.is_smoke else figures


def first_run(trial: Trial, name: str) -> Figures:
    """One of `FIRST_RUNS` as a whole process, after writing the files that it may name."""
    X, y = trial.training_rows()
    frame = pandas_frame(X)
    trial.library.fit(frame, y).save("start.fasttree")
    frame[TARGET] = y
    frame.to_csv("start.csv", index=False)
    frame.assign(town=[f"town {row % 9}" for row in range(len(y))]).to_parquet("start.parquet")
    if isinstance(FIRST_RUNS[name], str):
        words = ["-c", _READ_TABLE + FIRST_RUNS[name]]
    else:
        n_demo_rows = trial.scaled(1_000_000)
        words = [*_FASTTREE, *(word.format(n_demo_rows=n_demo_rows) for word in FIRST_RUNS[name])]
    # Predicting compiles little, so a smoke run can start it from an empty cache.
    is_shortcut = trial.is_smoke and name != "fasttree predict"
    (cold, _), (warm, _) = cold_and_warm(partial(run_python, *words), is_shortcut)
    figures = {"first run": cold, "from the cache": warm}
    return figures | CACHE_SHORTCUT if is_shortcut else figures
