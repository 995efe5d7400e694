"""A hundred million rows from Parquet.

At full size it writes 14 GB into the temporary folder.
"""

from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from bench.report import megabytes
from bench.targets import Row
from bench.targets._streaming import error, fit_tree, parquet_files

_DEPTH = 12


def measure(scale: float, data: Path | None) -> Iterator[Row]:
    n_rows = max(1000, round(100_000_000 * scale))
    with parquet_files(n_rows) as paths:
        few = paths[: max(1, len(paths) // 10)]
        n_few = sum(pq.read_metadata(path).num_rows for path in few)
        small, large = fit_tree(few, _DEPTH), fit_tree(paths, _DEPTH)
    work, other = f"{n_rows:,} x 28, depth {_DEPTH}", f"{n_few:,} rows, scaled up"
    remark = f"error {error(large.result.predict)}"
    yield Row(work, large.seconds, other, small.seconds * n_rows / n_few, 1.3, True, remark=remark)
    remark = f"{large.rise / n_rows - 28:.1f} bytes a row besides the bins"
    yield Row("its peak memory", large.peak, "8 GiB", 8 * 2**30, 1, True, megabytes, remark)
