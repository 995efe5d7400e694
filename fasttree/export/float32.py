"""Refuse splits that scikit-learn would lose, since it rounds its input to float32.

A model does not hold its training values, so these checks judge them by the thresholds.
"""

import numpy as np

from fasttree.data.schema import Schema
from fasttree.data.times import Times
from fasttree.display.description import path_to
from fasttree.export.sklearn_trees import round_down
from fasttree.model.model import Model
from fasttree.model.tree_view import NO_CHILD, TreeView
from fasttree_kernels.records import FEATURE_MASK

_MAX_FLOAT32 = float(np.finfo(np.float32).max)  # scikit-learn itself refuses values beyond this.
_MIN_SUBNORMAL = float(np.finfo(np.float32).smallest_subnormal)
_MAX_EXACT_INTEGER = 2.0**24  # Above this, float32 skips integers.
# In halves of float32's spacing. With thresholds spread over less, rounding could misplace one row
# in a few thousand at each split.
_MIN_SPREAD = 1 << 13
# A full tree on many float64 rows parts a few that float32 cannot, however ordinary the column.
_MAX_MERGED_SHARE = 0.001


def _too_coarse(schema: Schema, feature: int, threshold: float) -> ValueError:
    return ValueError(
        "scikit-learn rounds X to float32, which is too coarse for the split of column "
        f"{schema.label(int(feature))!r} at {threshold}. Fit on that column less an offset, in "
        "another unit or as float32, or export to treelite, ONNX or SQL."
    )


def refuse_merged(view: TreeView, schema: Schema) -> None:
    """Raise if more than a few rows lie between two thresholds of a path that round to one."""
    is_split = view.children_right != NO_CHILD
    splits = np.flatnonzero(is_split & (abs(view.threshold) < _MAX_FLOAT32))
    rounded = round_down(np.unique(view.threshold[splits]))
    collisions = rounded[1:][rounded[1:] == rounded[:-1]]
    if not len(collisions):
        return
    nodes = splits[np.isin(round_down(view.threshold[splits]), collisions)]
    features = view.feature[nodes]
    thresholds = view.threshold[nodes]
    rounded = round_down(thresholds)
    # Group the splits by feature and rounded threshold. Each group stays in preorder, so if a split
    # has a descendant in its group, the next split is one. Comparing neighbours is enough.
    order = np.lexsort((rounded, features))
    same_group = (np.diff(features[order]) == 0) & (np.diff(rounded[order]) == 0)
    is_merged = same_group & (np.diff(thresholds[order]) != 0)
    n_merged_rows = 0
    for i in np.flatnonzero(is_merged):
        earlier, later = order[i : i + 2]
        if nodes[earlier] not in path_to(view, nodes[later]):
            continue
        is_lower = thresholds[later] < thresholds[earlier]
        inner_children = view.children_right if is_lower else view.children_left
        n_merged_rows += view.n_node_samples[inner_children[nodes[later]]]
        if n_merged_rows > _MAX_MERGED_SHARE * view.n_node_samples[0]:
            raise _too_coarse(schema, features[later], thresholds[later])


def refuse_offsets(model: Model) -> None:
    """Raise for a threshold that underflows, or a column like timestamps or serial numbers."""
    nodes = model.trees.nodes
    is_split = (nodes["link"] > 0) & (abs(nodes["value"]) < _MAX_FLOAT32)
    features = nodes["feature"][is_split] & FEATURE_MASK
    thresholds = nodes["value"][is_split]
    magnitudes = abs(thresholds)
    underflows = (magnitudes > np.finfo(float).tiny) & (magnitudes < _MIN_SUBNORMAL / 2)
    if underflows.any():
        first = underflows.argmax()
        raise _too_coarse(model.schema, features[first], thresholds[first])
    is_large = magnitudes > _MAX_EXACT_INTEGER
    if not is_large.any():
        return
    for feature in np.setdiff1d(features[is_large], features[~is_large]):
        _refuse_crowded(model.schema, feature, thresholds[features == feature])


def _refuse_crowded(schema: Schema, feature: int, thresholds: np.ndarray) -> None:
    """Raise if a feature's thresholds, all large, lie close together and finer than float32."""
    half_step = float(np.spacing(np.float32(abs(thresholds).min()))) / 2
    # A float32 column gives thresholds on a float32 or halfway between two. `from_sklearn` may put
    # them one float64 lower.
    is_finer = (thresholds % half_step != 0) & (np.nextafter(thresholds, np.inf) % half_step != 0)
    spread = np.ptp(thresholds)
    # A single threshold says nothing about the column's spread, unless the column holds times.
    shows_spread = spread > 0 or isinstance(schema[feature], Times)
    if shows_spread and spread < _MIN_SPREAD * half_step and is_finer.any():
        raise _too_coarse(schema, feature, thresholds[is_finer][0])
