"""Refuse sparse chunks whose bins, which a cluster keeps dense, would not fit its workers."""

import math

from fasttree.data.inputs import is_sparse
from fasttree.data.memory import dense_bins_error, memory_bytes
from fasttree.data.parts import Part
from fasttree.distributed.cluster import Cluster
from fasttree.distributed.parts import ClusterParts


def _is_sparse(part: Part) -> bool:
    return is_sparse(part.X)


def check_dense_bins_fit(parts: ClusterParts, row_bytes: int) -> None:
    """Raise MemoryError if the parts are sparse, and `row_bytes` for each row are too many.

    Dense parts pass, since they are larger than their bins, and the cluster holds or spills them.
    """
    if not parts.are_held:
        return
    cluster = Cluster.current()
    worker_bytes = cluster.memory
    if math.isinf(worker_bytes):  # The workers have no limit but their machines' memory.
        worker_bytes = cluster.client.submit(memory_bytes, pure=False).result()
    for place, n_rows, room in (
        ("the cluster", sum(parts.lengths), worker_bytes * len(cluster.threads)),
        ("a worker", max(parts.lengths), worker_bytes),
    ):
        if n_rows * row_bytes > room and any(parts.map(_is_sparse, [])):
            shape = (n_rows, parts.untyped_schema.n_features)
            advice = "Fit on X.compute(): in this process, bins stay sparse."
            raise dense_bins_error(shape, n_rows * row_bytes, place, room, advice)
