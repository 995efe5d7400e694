"""Refuse y and weights whose rows are in another order than those of X.

Rows are matched by position, as in scikit-learn. But Dask reorders rows where pandas does not:
`from_pandas` sorts them by their index, and joins shuffle them. Matching by label would be a guess,
since an index that was reset has the same labels for other rows.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series

from fasttree.data.inputs import is_collection
from fasttree.distributed.futures import delayed_partitions, is_array
from fasttree.extras import import_extra

_MODULUS = 1 << 64


class IndexDigest(NamedTuple):
    """Sums of the hashes of an index's labels: plain, and each times its position."""

    n_rows: int
    labels: int
    order: int

    def join(self, later: "IndexDigest") -> "IndexDigest":
        order = self.order + later.order + self.n_rows * later.labels
        labels = self.labels + later.labels
        return IndexDigest(self.n_rows + later.n_rows, labels % _MODULUS, order % _MODULUS)


class RowOrder(NamedTuple):
    """What is known of the order of an argument's rows. `digest` is None if it has no index."""

    digest: IndexDigest | None
    is_on_dask: bool
    was_sorted: bool  # By `from_pandas`, so that it differs from its source in memory.


def _digest_partition(partition: Any) -> IndexDigest:
    hash_rows = import_extra("pandas", "dask").util.hash_pandas_object
    hashes = hash_rows(partition.index).to_numpy()
    positions = np.arange(len(hashes), dtype=np.uint64)
    return IndexDigest(len(hashes), int(hashes.sum()), int(hashes @ positions))


def is_frame_collection(rows: Any) -> bool:
    return is_collection(rows) and not is_array(rows)


def _digest(rows: Any) -> IndexDigest | None:
    if is_pandas_dataframe(rows) or is_pandas_series(rows):
        return _digest_partition(rows)
    if not is_frame_collection(rows):
        return None
    dask = import_extra("dask", "dask")
    total = IndexDigest(0, 0, 0)
    for digest in dask.compute(*map(dask.delayed(_digest_partition), delayed_partitions(rows))):
        total = total.join(digest)
    return total


def _was_sorted(rows: Any) -> bool:
    """Whether `from_pandas` changed the order of the rows that this frame is made from."""
    if not is_frame_collection(rows):
        return False
    sources = (step for step in rows.expr.walk() if type(step).__name__ == "FromPandas")
    return any(s.sort and not s.operand("frame").index.is_monotonic_increasing for s in sources)


def row_order(given: Any, held: Any) -> RowOrder:
    """`given` is an argument as the user passed it, and `held` the same, persisted or computed."""
    return RowOrder(_digest(held), is_collection(given), _was_sorted(given))


def _find_conflict(first: RowOrder, second: RowOrder) -> str | None:
    if first.digest and second.digest:
        if first.digest == second.digest or first.digest.n_rows != second.digest.n_rows:
            return None  # Other code reports a wrong length.
        if first.digest.labels == second.digest.labels:
            return "their indexes hold the same labels in different orders"
    if (first.was_sorted or second.was_sorted) and first.is_on_dask != second.is_on_dask:
        return "dd.from_pandas sorted the rows of only one of them by their index"
    return None


def check_same_order(rows: RowOrder, vectors: Mapping[str, RowOrder]) -> None:
    """`rows` is that of X, and `vectors` are those of y and the weights, by name."""
    for name, vector in vectors.items():
        if conflict := _find_conflict(rows, vector):
            raise ValueError(
                f"X and {name} are matched by position, but {conflict}. Keep {name} as a column "
                "of X and pass its name, or use dd.from_pandas(..., sort=False)."
            )
