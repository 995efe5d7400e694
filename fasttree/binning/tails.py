"""Cut the outer bins of a long tail again, on all of its values instead of the sample's few.

The encode pass reports the rows in those bins as if it had missed them, so no other row is touched.
"""

from typing import NamedTuple

import numpy as np

from fasttree.binning.edges import Placement
from fasttree_kernels.cpu.binning.tails import TAIL, list_tails, recut
from fasttree_kernels.records import Edges

_NO_TAILS = np.empty(0, TAIL)


class Cells(NamedTuple):
    """New codes for some cells: three vectors of int64."""

    rows: np.ndarray
    features: np.ndarray
    codes: np.ndarray


def find_tails(placement: Placement) -> np.ndarray:
    """(n_tails,) TAIL, by feature, for a placement of all of a table's features."""
    if np.isinf(placement.bodies).all():
        return _NO_TAILS
    tails = np.empty(placement.bodies.size, TAIL)
    return tails[: list_tails(placement.edges, placement.bodies, tails)]


def watching(placement: Placement, tails: np.ndarray) -> Placement:
    """The placement with spans that leave out the tails. It shares its edges with the given one."""
    if not len(tails):
        return placement
    spans = placement.spans.copy()
    is_low = tails["first_code"] == 0
    low = tails[is_low]
    high = tails[~is_low]
    np.maximum.at(spans[:, 0], low["feature"], np.nextafter(low["up_to"], np.inf))
    np.minimum.at(spans[:, 1], high["feature"], high["above"])
    return placement._replace(spans=spans)


def recut_tails(
    edges: Edges, tails: np.ndarray, owners: np.ndarray, values: np.ndarray, rows: np.ndarray
) -> Cells:
    """Move the tails' `edges` in place. The reported cells come by feature and then by value."""
    starts = owners.searchsorted(np.arange(len(edges.starts)))
    scratch = tuple(np.empty((3, np.diff(starts).max() + 1)))
    codes = np.full(len(values), -1)
    recut(edges, tails, starts, values, scratch, codes)
    changed = codes >= 0
    return Cells(rows[changed], owners[changed], codes[changed])
