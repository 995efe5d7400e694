"""Requests and tables on a Dask cluster."""

from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

import dask.array as da
import numpy as np
from agreement import trees_of
from distributed import Client, LocalCluster, get_client

from fasttree.distributed.grow import by_rows
from fasttree.distributed.lossy_values import ClusterValues, ValueChunk
from fasttree_kernels.records import Targets


def start_client(n_workers=2, **options):
    options = {"threads_per_worker": 1, "memory_limit": "4GB"} | options
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=n_workers, scheduler_kwargs={"dashboard": False}, **loopback, **options
    )
    return Client(cluster)


def uneven_chunks(random, n_rows, max_cuts=6):
    """Some of them are empty."""
    cuts = np.sort(random.integers(0, n_rows + 1, random.integers(max_cuts)))
    return tuple(np.diff([0, *cuts, *cuts[-1:], n_rows]).tolist())


def spread(array, chunks):
    return None if array is None else da.from_array(array, (chunks, *array.shape[1:]), name=False)


def spread_values(lossy_values, chunks):
    dtypes = {f: vector.dtype for f, vector in enumerate(lossy_values or ()) if vector is not None}
    if not dtypes:
        return None
    pieces = [
        [None if vector is None else vector[start:stop] for vector in lossy_values]
        for start, stop in pairwise(accumulate(chunks, initial=0))
    ]
    futures = [get_client().submit(partial(ValueChunk, piece), pure=False) for piece in pieces]
    return ClusterValues(futures, chunks, dtypes, len(lossy_values))


def spread_request(request, chunks):
    values, n_classes, weights = request.targets
    bootstrap = request.bootstrap
    if bootstrap and len(bootstrap.running):
        bootstrap = replace(bootstrap, running=spread(bootstrap.running, chunks))
    return replace(
        request,
        bins=request.bins._replace(codes=spread(request.bins.codes, chunks)),
        targets=Targets(spread(values, chunks), n_classes, spread(weights, chunks)),
        bootstrap=bootstrap,
        lossy_values=spread_values(request.lossy_values, chunks),
    )


def share_nodes(patch, min_rows):
    """Keep nodes of so many rows on their workers, however little there is to gain."""
    patch.setattr(by_rows.ShardDriver, "is_large", lambda self, n_rows, depth: n_rows >= min_rows)


def assert_same_model(actual, expected):
    assert type(actual) is type(expected)
    np.testing.assert_array_equal(
        getattr(actual, "classes_", []), getattr(expected, "classes_", [])
    )
    for one, other in zip(trees_of(actual), trees_of(expected), strict=True):
        for name in ("feature", "threshold_or_nan", "missing_go_to_left", "n_node_samples"):
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
        np.testing.assert_allclose(one.value, other.value, rtol=1e-12, atol=1e-12)
        np.testing.assert_allclose(one.impurity, other.impurity, rtol=1e-9, atol=1e-12)
