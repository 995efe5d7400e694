"""Cut the bins of a long tail again, on all of its values instead of the sample's few.

The encoding pass is made to list the values in those bins as missed. So the new edges cost no
second pass, and only the codes of the listed cells change.
"""

from typing import NamedTuple

import numpy as np

from fasttree.binning.edges import Placement
from fasttree_kernels.cpu.binning.tails import TAIL, list_tails, recut
from fasttree_kernels.records import Edges

_NO_TAILS = np.empty(0, TAIL)


class MissedCells(NamedTuple):
    """The cells that an encoding pass listed, sorted by feature and then by value.

    Attributes
    ----------
    features : ndarray of shape (n_missed,), dtype int64
    values : ndarray of shape (n_missed,), dtype float64
    rows : ndarray of shape (n_missed,), dtype int64
    """

    features: np.ndarray
    values: np.ndarray
    rows: np.ndarray


class CodeUpdates(NamedTuple):
    """New codes for some cells. Each field has shape (n_cells,) and dtype int64."""

    rows: np.ndarray
    features: np.ndarray
    codes: np.ndarray


def find_tails(placement: Placement) -> np.ndarray:
    """The long tails in a placement of all features: an array of dtype TAIL, sorted by feature."""
    if np.isinf(placement.bodies).all():
        return _NO_TAILS
    tails = np.empty(placement.bodies.size, TAIL)
    n_tails = list_tails(placement.edges, placement.bodies, tails)
    return tails[:n_tails]


def exclude_tails_from_spans(placement: Placement, tails: np.ndarray) -> Placement:
    """A placement under which every value of the tails counts as missed. The edges are shared."""
    if not len(tails):
        return placement
    spans = placement.spans.copy()
    is_low = tails["first_code"] == 0
    low_tails = tails[is_low]
    high_tails = tails[~is_low]
    np.maximum.at(spans[:, 0], low_tails["feature"], np.nextafter(low_tails["up_to"], np.inf))
    np.minimum.at(spans[:, 1], high_tails["feature"], high_tails["above"])
    return placement._replace(spans=spans)


def recut_tails(edges: Edges, tails: np.ndarray, missed: MissedCells) -> CodeUpdates:
    """Move the `edges` inside the tails, in place, and return the codes that go with them."""
    starts = missed.features.searchsorted(np.arange(len(edges.starts)))
    scratch = tuple(np.empty((3, np.diff(starts).max() + 1)))
    codes = np.full(len(missed.values), -1)
    recut(edges, tails, starts, missed.values, scratch, codes)
    is_written = codes >= 0
    return CodeUpdates(missed.rows[is_written], missed.features[is_written], codes[is_written])
