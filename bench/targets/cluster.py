"""On a Dask cluster of two single-thread workers.

Each worker generates and holds half of the table before the clock starts. Our own time in one
process is on two threads. Boosters grow one tree of squared error, without shrinkage.
"""

import contextlib
import importlib.util
import itertools
import logging
from collections.abc import Iterator
from logging.handlers import BufferingHandler

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from bench.report import megabytes
from bench.targets import Row, best_time
from fasttree import DecisionTreeClassifier, RandomForestClassifier
from fasttree.datasets import make_table

_PARTITIONS, _WORKERS, _DEPTH, _SECONDS_PER_LEVEL = 10, 2, 10, 0.1


def _table(client, n_rows):
    size = n_rows // _PARTITIONS
    workers = itertools.cycle(client.nthreads())
    tables = [
        client.submit(make_table, size, "classification", seed, workers=[next(workers)])
        for seed in range(_PARTITIONS)
    ]
    parts = list(map(dask.delayed, tables))
    X = da.concatenate([da.from_delayed(part[0], (size, 28), np.float32) for part in parts])
    y = da.concatenate([da.from_delayed(part[1], (size,), np.int64) for part in parts])
    wait(held := client.persist([X, y]))
    return held


def _xgboost(X, y):
    from xgboost.dask import DaskXGBRegressor

    settings = {"reg_lambda": 0, "max_bin": 255, "tree_method": "hist"}
    return DaskXGBRegressor(n_estimators=1, learning_rate=1, max_depth=_DEPTH, **settings).fit(X, y)


def _lightgbm(X, y):
    from lightgbm import DaskLGBMRegressor

    limits = {"max_depth": _DEPTH, "num_leaves": 2**_DEPTH, "min_child_samples": 1}
    settings = {"tree_learner": "data", "force_col_wise": True, "verbosity": -1}
    return (
        DaskLGBMRegressor(n_estimators=1, learning_rate=1, **limits, **settings)
        .fit(X, y)
        .to_local()
    )


@contextlib.contextmanager
def _round_trips() -> Iterator[list[logging.LogRecord]]:
    logger, handler = logging.getLogger("fasttree.cluster"), BufferingHandler(10**6)
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    yield handler.buffer
    logger.removeHandler(handler)


def _timed(fit, X, y, held_out, budget):
    fitted = []
    seconds = best_time(lambda: fitted.append(fit(X, y)), budget)
    accuracy = np.mean((np.asarray(fitted[-1].predict(held_out[0])) > 0.5) == held_out[1])
    return seconds, accuracy


def _rows(client, scale):
    X, y = _table(client, int(10_000_000 * scale))
    local, held_out = (X.compute(), y.compute()), make_table(100_000, "classification", 99)
    name, budget = f"{len(y):,} x 28", 10 * scale
    tree = DecisionTreeClassifier(max_depth=_DEPTH, random_state=0, n_jobs=_WORKERS)
    with _round_trips() as records:
        tree.fit(X, y)
    ours, accuracy = _timed(tree.fit, X, y, held_out, budget)
    work = f"{name}, one tree of depth {_DEPTH}"
    for peer, fit in (("xgboost", _xgboost), ("lightgbm", _lightgbm)):
        if scale >= 0.1 and importlib.util.find_spec(peer):
            fit(X[:1000], y[:1000])
            theirs, their_accuracy = _timed(lambda X, y, f=fit: _Local(f(X, y)), X, y, held_out, 0)
            remark = f"accuracy {accuracy:.4f} and {their_accuracy:.4f}"
            yield Row(work, ours, f"{peer}.dask", theirs, 5, remark=remark)
    tree.fit(*local)
    alone, _ = _timed(tree.fit, *local, held_out, budget)
    allowed = alone + _SECONDS_PER_LEVEL * _DEPTH
    yield Row(work, ours, "one process, plus 100 ms a level", allowed, 1, is_ceiling=True)

    trips = [record.args for record in records if record.msg.startswith("Round trip")]
    moved, table_bytes = sum(down + up for _, _, down, up in trips) * _WORKERS, len(y) * 28
    by_depth = ", ".join(f"{up / 1e6:.2g}" for _, _, _, up in trips)
    remark = f"{len(trips)} round trips; MB from each shard: {by_depth}"
    yield Row(f"{work}: bytes sent", moved, "the bins", table_bytes, None, True, megabytes, remark)

    forest = RandomForestClassifier(20, random_state=0, n_jobs=_WORKERS)
    forest.fit(X[:1000], y[:1000]).fit(local[0][:1000], local[1][:1000])
    ours, accuracy = _timed(forest.fit, X, y, held_out, 0)
    alone, their_accuracy = _timed(forest.fit, *local, held_out, 0)
    remark = f"accuracy {accuracy:.4f} and {their_accuracy:.4f}"
    yield Row(f"{name}, 20 trees", ours, "one process", alone, 1.3, True, remark=remark)


class _Local:
    """A booster's model, which predicts rows in memory."""

    def __init__(self, fitted):
        is_xgboost = hasattr(fitted, "get_booster")
        self.predict = fitted.get_booster().inplace_predict if is_xgboost else fitted.predict


def measure(scale, data):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    sizes = {"n_workers": _WORKERS, "threads_per_worker": 1}
    cluster = LocalCluster(**loopback, **sizes, scheduler_kwargs={"dashboard": False})
    with cluster, Client(cluster) as client:
        yield from _rows(client, scale)
