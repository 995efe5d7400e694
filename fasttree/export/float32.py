"""Refuse splits that scikit-learn would lose, since it rounds its input to float32.

A model does not hold its training values, so this goes by what the thresholds show of them.
"""

import numpy as np

from fasttree.data.schema import Schema
from fasttree.data.times import Times
from fasttree.display.description import path_to
from fasttree.export.sklearn_trees import round_down
from fasttree.model.model import Model
from fasttree.model.tree_view import NO_CHILD, TreeView
from fasttree_kernels.records import FEATURE_MASK

_LARGEST = float(np.finfo(np.float32).max)  # scikit-learn itself refuses values beyond this.
_LEAST = float(np.finfo(np.float32).smallest_subnormal)
_LAST_WHOLE = 2.0**24  # Above this, float32 skips whole numbers.
_FEW_STEPS = 1 << 13  # Half steps, so that each split could misplace a row in some thousands.


def _too_coarse(schema: Schema, feature: int, threshold: float) -> ValueError:
    return ValueError(
        "scikit-learn rounds X to float32, which is too coarse for the split of column "
        f"{schema.label(int(feature))!r} at {threshold}. Fit on that column less an offset, in "
        "another unit or as float32, or export to treelite, ONNX or SQL."
    )


def refuse_merged(view: TreeView, schema: Schema) -> None:
    """Raise if two thresholds on one path have no float32 between them."""
    splits = np.flatnonzero((view.children_right != NO_CHILD) & (abs(view.threshold) < _LARGEST))
    rounded = round_down(np.unique(view.threshold[splits]))
    shared = rounded[1:][rounded[1:] == rounded[:-1]]
    if not len(shared):
        return
    nodes = splits[np.isin(round_down(view.threshold[splits]), shared)]
    features = view.feature[nodes]
    thresholds = view.threshold[nodes]
    # In preorder, if any split of a group lies below another, the one that follows that one does.
    order = np.lexsort((rounded := round_down(thresholds), features))
    is_close = (np.diff(features[order]) == 0) & (np.diff(rounded[order]) == 0)
    for at in np.flatnonzero(is_close & (np.diff(thresholds[order]) != 0)):
        above, below = order[at : at + 2]
        if nodes[above] in path_to(view, nodes[below]):
            raise _too_coarse(schema, features[below], thresholds[below])


def refuse_offsets(model: Model) -> None:
    """Raise for thresholds that underflow, and for a column like one of timestamps or serials.

    All thresholds of that are beyond float32's whole numbers and few of its steps apart, and not
    just those that float32 values give: on them, halfway between, or as `from_sklearn` puts them.
    A lone threshold shows nothing, unless the column is known to hold times.
    """
    nodes = model.trees.nodes
    is_split = (nodes["link"] > 0) & (abs(nodes["value"]) < _LARGEST)
    features = nodes["feature"][is_split] & FEATURE_MASK
    thresholds = nodes["value"][is_split]
    sizes = abs(thresholds)
    for at in np.flatnonzero((sizes > np.finfo(float).tiny) & (sizes < _LEAST / 2))[:1]:
        raise _too_coarse(model.schema, features[at], thresholds[at])
    is_large = sizes > _LAST_WHOLE
    if not is_large.any():
        return
    for feature in np.setdiff1d(features[is_large], features[~is_large]):
        own = thresholds[features == feature]
        least = abs(own).min()
        step = float(np.spacing(np.float32(least))) / 2
        is_finer = (own % step != 0) & (np.nextafter(own, np.inf) % step != 0)
        shows_spread = np.ptp(own) > 0 or isinstance(model.schema[feature], Times)
        if shows_spread and np.ptp(own) < _FEW_STEPS * step and is_finer.any():
            raise _too_coarse(model.schema, feature, own[is_finer][0])
