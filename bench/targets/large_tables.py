"""Tables larger than memory, on one machine."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from bench.report import megabytes
from bench.targets import Row, best_time
from bench.targets._streaming import Run, error, fit_tree, parquet_files, run
from fasttree import BinnedTable, DecisionTreeClassifier, bin_table
from fasttree.threads import count_threads

_DEPTH = 10
_BATCH_ROWS = 250_000


def _as_array(batch: Any) -> np.ndarray:
    return np.array([column.to_numpy() for column in batch.columns]).T


def _fit_xgboost(paths: list[Path]) -> Run:
    """Through its iterator, which keeps only bins in memory as we do."""
    import xgboost

    class Batches(xgboost.DataIter):
        def reset(self) -> None:
            self._coming = (b for p in paths for b in pq.ParquetFile(p).iter_batches(_BATCH_ROWS))

        def next(self, input_data: Callable[..., None]) -> bool:
            if (batch := next(self._coming, None)) is not None:
                input_data(data=_as_array(batch.drop_columns("y")), label=batch["y"].to_numpy())
            return batch is not None

    def fit() -> Any:
        shared = {"max_bin": 255, "nthread": count_threads(None)}
        one_tree = {"max_depth": _DEPTH, "learning_rate": 1, "reg_lambda": 0}
        (batches := Batches()).reset()
        return xgboost.train(shared | one_tree, xgboost.QuantileDMatrix(batches, **shared), 1)

    return run(fit)


def _from_parquet(paths: list[Path], n_rows: int) -> Iterator[Row]:
    ours, theirs = fit_tree(paths, _DEPTH), _fit_xgboost(paths)
    work, peer = f"{n_rows:,} x 28 from Parquet, depth {_DEPTH}", "XGBoost's iterator"
    their_error = error(lambda rows: theirs.result.inplace_predict(_as_array(rows)))
    remark = f"error {error(ours.result.predict)} against {their_error}"
    yield Row(work, ours.seconds, peer, theirs.seconds, 5, remark=remark)
    remark = f"{ours.rise / n_rows - 28:.1f} bytes a row besides the bins"
    yield Row("its peak extra memory", ours.rise, peer, theirs.rise, 1, False, megabytes, remark)
    reading = best_time(lambda: [len(pq.read_table(path)) for path in paths])
    yield Row("the same fit", ours.seconds, "Arrow reading the files once", reading, None, True)

    out = paths[0].with_name("table.bins")
    building = run(lambda: bin_table(paths, targets="y", out=out))
    remark = f"{megabytes(building.rise)} peak extra memory"
    yield Row(
        "binning to disk", building.seconds, "that fit", ours.seconds, None, True, remark=remark
    )
    tree = DecisionTreeClassifier(max_depth=_DEPTH, random_state=0)
    again = best_time(lambda: tree.fit(BinnedTable.open(out), "y"))
    yield Row("opening and checking that file, and fitting", again, "that fit", ours.seconds)


def _many_cells(n_rows: int) -> Row:
    """At full size, only the last cells tell the classes apart, and they lie beyond 2**31."""

    def fit(X: np.ndarray) -> float:
        X[-50:, -1] = 1
        done = run(lambda: DecisionTreeClassifier(max_depth=1).fit(X, X[:, -1]))
        tree = done.result.tree_
        assert (tree.feature[0], tree.threshold[0]) == (999, 0.5)
        assert np.array_equal(done.result.predict(X), X[:, -1])
        return done.seconds

    fit(np.zeros((n_rows // 10, 1000), np.uint8))
    small, large = (fit(np.zeros((n, 1000), np.uint8)) for n in (n_rows // 10, n_rows))
    work = f"{n_rows * 1000:,} cells, one split"
    return Row(work, large, "ten times a tenth", 10 * small, None, True, remark="all rows right")


def measure(scale: float, data: Path | None) -> Iterator[Row]:
    n_rows = max(1000, round(10_000_000 * scale))
    with parquet_files(n_rows) as paths:
        yield from _from_parquet(paths, n_rows)
    yield _many_cells(max(1000, round(2_200_000 * scale)))
