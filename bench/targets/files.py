"""Reading files: opening, settling the types and every batch, beside pandas and pyarrow"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bench.targets import Row, best_time
from fasttree.data.files import open_files


def _stream(path: Path) -> int:
    return sum(map(len, open_files(path).batches()))


def _numbers(n_rows: int) -> pa.Table:
    columns = np.random.default_rng(0).standard_normal((28, n_rows), np.float32)
    return pa.table({f"x{place}": column for place, column in enumerate(columns)})


def _mixed(n_rows: int) -> pa.Table:
    """Numbers with gaps, whole numbers, text and dates."""
    rng, columns = np.random.default_rng(0), {}
    words = pa.array([f"place {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"])
    for place in range(4):
        gaps = rng.random(n_rows) < 0.05
        columns[f"x{place}"] = pa.array(rng.normal(size=n_rows).round(4), mask=gaps)
        columns[f"n{place}"] = rng.integers(1000, size=n_rows)
        columns[f"t{place}"] = words.take(rng.integers(len(words), size=n_rows))
    return pa.table({**columns, "day": rng.integers(20_000, size=n_rows).astype("M8[D]")})


def _write_european(table: pa.Table, path: Path) -> None:
    """Semicolons, decimal commas, and dates with the day first."""
    day = pa.compute.strftime(table["day"], "%d/%m/%Y")
    pa.csv.write_csv(table.drop_columns("day").append_column("day", day), path)
    path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))


def measure(scale: float, data: Path | None) -> Iterator[Row]:
    n_rows = int(1_000_000 * scale)
    numbers, mixed = _numbers(n_rows), _mixed(n_rows)
    csv = {"pandas": pd.read_csv, "pyarrow": pa.csv.read_csv}
    parquet = {"pandas": pd.read_parquet, "pyarrow": pa.parquet.read_table}
    european = {
        "pandas": partial(
            pd.read_csv, sep=";", decimal=",", parse_dates=["day"], date_format="%d/%m/%Y"
        )
    }
    cases = [
        ("CSV of numbers", numbers, pa.csv.write_csv, csv),
        ("CSV with text, dates and gaps", mixed, pa.csv.write_csv, csv),
        ("CSV with decimal commas and the day first", mixed, _write_european, european),
        ("Parquet of numbers", numbers, pa.parquet.write_table, parquet),
        ("Parquet with text, dates and gaps", mixed, pa.parquet.write_table, parquet),
    ]
    with tempfile.TemporaryDirectory() as folder:
        path, budget = Path(folder, "table"), 2 * min(1, scale)
        for name, table, write, others in cases:
            write(table, path)
            ours = best_time(partial(_stream, path), budget)
            for other, read in others.items():
                work = f"{name}, {n_rows:,} x {table.num_columns}"
                yield Row(work, ours, other, best_time(partial(read, path), budget))
