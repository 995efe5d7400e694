"""Fits on a local Dask cluster of two single-thread workers.

Each worker generates and holds half of the table before the clock starts.
"""

import contextlib
import itertools
import logging
from collections.abc import Iterator
from dataclasses import replace
from logging.handlers import BufferingHandler
from typing import Any

import numpy as np

from bench.data import N_FEATURES
from bench.figures import SHORTCUT, Bytes, Figures, Ratio, Seconds
from bench.libraries import Library
from bench.trial import Trial, best_time, prediction_error
from fasttree.datasets import make_table

_N_WORKERS = 2
_N_DASK_PARTITIONS = 10
_SECONDS_PER_DEPTH = 0.1  # What a single tree may lose to round trips.
_WARM_UP_ROWS = 1000


@contextlib.contextmanager
def _local_client(in_processes: bool) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=_N_WORKERS,
        threads_per_worker=1,
        processes=in_processes,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster) as client:
        yield client


def _table_on_workers(client: Any, n_rows: int) -> list[Any]:
    import dask
    import dask.array as da
    from distributed import wait

    size = n_rows // _N_DASK_PARTITIONS
    X_chunks, y_chunks = [], []
    for seed, worker in zip(range(_N_DASK_PARTITIONS), itertools.cycle(client.nthreads())):
        future = client.submit(make_table, size, "classification", seed, workers=[worker])
        X, y = dask.delayed(future, nout=2)
        X_chunks.append(da.from_delayed(X, (size, N_FEATURES), np.float32))
        y_chunks.append(da.from_delayed(y, (size,), np.int64))
    table = client.persist([da.concatenate(X_chunks), da.concatenate(y_chunks)])
    wait(table)
    return table


def _traffic(library: Library, X: Any, y: Any) -> Figures:
    """What one fit sends, from the log of its round trips."""
    logger = logging.getLogger("fasttree.cluster")
    handler = BufferingHandler(10**6)
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    library.fit_dask(X, y)
    logger.removeHandler(handler)
    logger.setLevel(logging.NOTSET)
    trips = [record.args for record in handler.buffer if record.msg.startswith("Round trip")]
    sent = _N_WORKERS * sum(to_shard + from_shard for _, _, to_shard, from_shard in trips)
    return {
        "sent": Bytes(sent),
        "the bins": Bytes(X.size),
        "sent over the bins": Ratio(sent / X.size),
        "round trips": len(trips),
        "MB from each shard": ", ".join(f"{from_shard / 1e6:.2g}" for *_, from_shard in trips),
    }


def fit(trial: Trial) -> Figures:
    """For fasttree, also the same fit in one process, with as many threads as there are workers."""
    library = replace(trial.library, n_threads=_N_WORKERS)
    is_one_tree = not library.model.n_trees
    held_out = make_table(trial.scaled(100_000), "classification", seed=99)

    def timed(fit: Any, X: Any, y: Any) -> tuple[Seconds, float]:
        """The seconds and the accuracy."""
        if library.is_fasttree and is_one_tree:
            fit(X, y)  # The kernels that a call compiles depend on its size.
        else:
            fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS])  # A full fit takes most of a minute.
        seconds, fitted = best_time(lambda: fit(X, y), trial.budget)
        return seconds, 1 - prediction_error(library, fitted, *held_out)

    in_threads = trial.is_smoke and library.is_fasttree
    with _local_client(in_processes=not in_threads) as client:
        X, y = _table_on_workers(client, trial.scaled(10_000_000))
        traffic = _traffic(library, X, y) if library.is_fasttree and is_one_tree else {}
        seconds, accuracy = timed(library.fit_dask, X, y)
        figures = {"seconds": seconds, "accuracy": accuracy}
        if not library.is_fasttree:
            return figures
        alone, accuracy_alone = timed(library.fit, X.compute(), y.compute())
    if is_one_tree:
        alone = Seconds(alone + _SECONDS_PER_DEPTH * library.model.max_depth)
    figures |= {
        "one process": alone,
        "cost": Ratio(seconds / alone),
        "its accuracy": accuracy_alone,
    }
    if in_threads:
        figures[SHORTCUT] = "fasttree's Dask workers were threads, which start sooner."
    return figures | traffic
