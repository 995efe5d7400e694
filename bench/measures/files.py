"""Reading files, and fitting from them, up to tables that do not fit in memory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet

import fasttree
from bench import script
from bench.data import N_FEATURES, TARGET, arrow_table, polars_frame
from bench.figures import Figures, Lead, Ratio, Seconds
from bench.trial import MemoryUse, Trial, best_time, prediction_error, watch_memory
from fasttree.datasets import make_table

_ROWS_PER_FILE = 1_000_000


def write_training_rows(trial: Trial, suffix: str) -> Path:
    """The case's table as a "csv" or "parquet" file."""
    X, y = trial.training_rows()
    frame = polars_frame(X).with_columns(**{TARGET: y})
    path = trial.folder / f"rows.{suffix}"
    getattr(frame, f"write_{suffix}")(path)
    return path


def error_after_file(trial: Trial, fitted: Any) -> float:
    """The error of a model from a file, of which only fasttree keeps the columns' names."""
    return trial.error(fitted, polars_frame if trial.library.is_fasttree else None)


def fit_file(trial: Trial, suffix: str) -> Figures:
    path = write_training_rows(trial, suffix)
    trial.warm_up_peer()
    if trial.library.is_fasttree:
        seconds, fitted = trial.time(lambda: trial.library.fit(path, TARGET))
    else:
        seconds, fitted = trial.time(lambda: script.fit_file(trial.library, path))
    return {"seconds": seconds, "error": error_after_file(trial, fitted)}


# ---- The reader


def numbers(n_rows: int) -> pa.Table:
    return arrow_table(np.random.default_rng(0).standard_normal((N_FEATURES, n_rows), np.float32).T)


def mixed(n_rows: int) -> pa.Table:
    """Floats with gaps, integers, text and dates."""
    random = np.random.default_rng(0)
    words = pa.array([f"place {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"])
    columns = {}
    for number in range(4):
        gaps = random.random(n_rows) < 0.05
        columns[f"x{number}"] = pa.array(random.normal(size=n_rows).round(4), mask=gaps)
        columns[f"n{number}"] = random.integers(1000, size=n_rows)
        columns[f"t{number}"] = words.take(random.integers(len(words), size=n_rows))
    return pa.table({**columns, "day": random.integers(20_000, size=n_rows).astype("M8[D]")})


def notes(n_rows: int) -> pa.Table:
    """Text that spans lines, which the reader must tell from rows behind a stray quote."""
    random = np.random.default_rng(0)
    texts = pa.array(["some words here,\nand more on line two", "one line of text, no more", "x"])
    note = texts.take(random.integers(len(texts), size=n_rows))
    return pa.table({"x": random.normal(size=n_rows), "note": note, "n": np.arange(n_rows)})


def _write_for_readers(table: pa.Table, layout: str, path: Path) -> dict[str, Callable[..., Any]]:
    """Write the table, and return the other libraries' functions that can read it."""
    import pandas as pd

    if layout == "Parquet":
        pa.parquet.write_table(table, path)
        return {"pandas": pd.read_parquet, "pyarrow": pa.parquet.read_table}
    if layout == "CSV":
        pa.csv.write_csv(table, path)
        options = pa.csv.ParseOptions(newlines_in_values="note" in table.column_names)
        return {"pandas": pd.read_csv, "pyarrow": partial(pa.csv.read_csv, parse_options=options)}
    # European CSV: semicolons, decimal commas, and dates with the day first.
    days = pa.compute.strftime(table["day"], "%d/%m/%Y")
    pa.csv.write_csv(table.drop_columns("day").append_column("day", days), path)
    path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))
    dialect = {"sep": ";", "decimal": ",", "parse_dates": ["day"], "date_format": "%d/%m/%Y"}
    return {"pandas": partial(pd.read_csv, **dialect)}


def read(trial: Trial, make: Callable[[int], pa.Table], layout: str) -> Figures:
    """Open a file, infer its types and read every batch."""
    from fasttree.data.files import open_files

    path = trial.folder / "table"
    readers = _write_for_readers(make(trial.scaled(1_000_000)), layout, path)
    ours = trial.seconds(lambda: sum(map(len, open_files(path).batches())))
    figures = {"fasttree": ours}
    for name, reader in readers.items():
        figures[name], _ = best_time(partial(reader, path), trial.budget)
        figures[f"lead over {name}"] = Lead(figures[name] / ours)
    return figures


def wide(trial: Trial) -> Figures:
    """Ten times the columns should take ten times as long."""
    import pandas as pd

    from fasttree.data.files import open_files

    path = trial.folder / "table"

    def seconds(n_columns: int) -> Seconds:
        digits = np.random.default_rng(0).integers(9, size=(20, max(2, trial.scaled(n_columns))))
        pd.DataFrame(digits).add_prefix("c").to_csv(path, index=False)
        return trial.seconds(lambda: sum(map(len, open_files(path).batches())))

    tenth = seconds(1000)
    ours = seconds(10_000)
    theirs, _ = best_time(partial(pd.read_csv, path), trial.budget)
    return {
        "fasttree": ours,
        "pandas": theirs,
        "lead over pandas": Lead(theirs / ours),
        "over ten times a tenth of the columns": Ratio(ours / (10 * tenth)),
    }


# ---- Large tables


def _parquet_files(trial: Trial, n_rows: int) -> list[Path]:
    """`make_table`, as Arrow writes it by default. Files are written once for a suite."""
    paths = []
    for seed, start in enumerate(range(0, n_rows, _ROWS_PER_FILE), 1):
        n_file_rows = min(_ROWS_PER_FILE, n_rows - start)
        paths.append(trial.folder / f"part-{seed}-of-{n_file_rows}-rows.parquet")
        if not paths[-1].exists():
            rows = make_table(n_file_rows, "classification", seed)
            pa.parquet.write_table(arrow_table(*rows), paths[-1])
    return paths


def _fit_parquet(trial: Trial, n_rows: int) -> tuple[MemoryUse, Figures]:
    library = trial.library
    paths = _parquet_files(trial, n_rows)
    library.fit_parquet(paths[:1])  # It loads the library and its kernels.
    fit = watch_memory(lambda: library.fit_parquet(paths))
    X, y = make_table(trial.scaled(100_000), "classification")
    error = prediction_error(library, fit.result, arrow_table(X) if library.is_fasttree else X, y)
    return fit, {"error": error, "bytes a row besides the bins": fit.rise / n_rows - N_FEATURES}


def _beside_a_tenth(seconds: Seconds, tenth: Seconds) -> Figures:
    scaled_up = Seconds(10 * tenth)
    return {"fit": seconds, "ten times a tenth": scaled_up, "cost": Ratio(seconds / scaled_up)}


def large_table(trial: Trial) -> Figures:
    """Fit from Parquet. For fasttree, also bin the files to disk, and fit from that."""
    n_rows = trial.scaled(10_000_000)
    fit, figures = _fit_parquet(trial, n_rows)
    figures |= {"seconds": fit.seconds, "rise": fit.rise}
    if not trial.library.is_fasttree:
        return figures
    paths = _parquet_files(trial, n_rows)
    bins = trial.folder / "table.bins"
    reading, _ = best_time(lambda: [len(pa.parquet.read_table(p)) for p in paths], trial.budget)
    binning = watch_memory(lambda: fasttree.bin_table(paths, targets=TARGET, out=bins))
    refit = trial.seconds(lambda: trial.library.fit(fasttree.BinnedTable.open(bins), TARGET))
    return figures | {
        "Arrow reading the files once": reading,
        "the fit over that": Ratio(fit.seconds / reading),
        "binning to disk": binning.seconds,
        "over the fit": Ratio(binning.seconds / fit.seconds),
        "its peak extra memory": binning.rise,
        "opening and checking that file, and fitting": refit,
        "lead over the fit": Lead(fit.seconds / refit),
    }


def huge_table(trial: Trial) -> Figures:
    tenth, _ = _fit_parquet(trial, trial.scaled(10_000_000))
    fit, figures = _fit_parquet(trial, trial.scaled(100_000_000))
    return _beside_a_tenth(fit.seconds, tenth.seconds) | {"peak memory": fit.peak} | figures


def many_cells(trial: Trial) -> Figures:
    """At full size, only the last cells tell the classes apart, and they lie beyond 2**31."""

    def seconds(n_rows: int) -> Seconds:
        X = np.zeros((trial.scaled(n_rows), 1000), np.uint8)
        X[-50:, -1] = 1
        fit = watch_memory(lambda: trial.library.fit(X, X[:, -1]))
        tree = fit.result.tree_
        assert (tree.feature[0], tree.threshold[0]) == (999, 0.5)
        assert np.array_equal(fit.result.predict(X), X[:, -1])
        return fit.seconds

    seconds(220_000)  # It compiles.
    return _beside_a_tenth(seconds(2_200_000), seconds(220_000))
