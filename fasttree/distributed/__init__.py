"""Binning, growth and prediction on a Dask cluster.

No other package uses Dask. They call the functions below, which import Dask only once they meet a
Dask collection. A fit goes through `ClusterExecutor`, which `locate_fit` chooses.
"""

from fasttree.distributed.binned_table import bin_on_cluster
from fasttree.distributed.cluster import connect, count_cluster_threads, map_on_cluster
from fasttree.distributed.executor import locate_fit
from fasttree.distributed.inputs import (
    check_local,
    computed,
    is_distributed,
    persisted,
    take_named_columns,
)
from fasttree.distributed.predict import map_partitions

__all__ = [
    "bin_on_cluster",
    "check_local",
    "computed",
    "connect",
    "count_cluster_threads",
    "is_distributed",
    "locate_fit",
    "map_on_cluster",
    "map_partitions",
    "persisted",
    "take_named_columns",
]
