"""Thresholds for input that is rounded to float32, and the refusal of those it is too coarse for.

Rounding gives all values in a small range one float32, so they must all go to one side of a
threshold that lies among them.
"""

from collections.abc import Callable, Collection

import numpy as np

from fasttree.data.table import Table
from fasttree.model.model import Model
from fasttree.model.precision import (
    DECIMALS,
    FLOAT32,
    GRID,
    float32_steps,
    is_decimal,
    measure_precision,
    nearest_decimals,
)
from fasttree.model.predict import find_leaves
from fasttree.model.tree_view import TreeView
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, Trees

# A full tree on many float64 rows parts a few that float32 cannot, however ordinary the column.
_MAX_LOST_SHARE = 0.005
# Of the values between a node's two neighbours on a grid, about so many lie on the threshold and
# change their side.
_TORN_SHARE = 0.15
_MAX_SAMPLED_TREES = 16
_MAX_SAMPLED_ROWS = 8192
_MAX_SAMPLED_NODES = 1 << 21


def round_down(thresholds: np.ndarray) -> np.ndarray:
    """The float32 thresholds that split float32 values as the given ones do."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        return np.nextafter(nearest, np.float32(-np.inf), out=nearest, where=nearest > thresholds)


def rounding_boundaries(thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, the largest float64 that does not exceed it once rounded to float32."""
    below = round_down(thresholds)
    with np.errstate(over="ignore"):
        middles = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
        rounds_up = middles.astype(np.float32) > below
    return np.nextafter(middles, -np.inf, out=middles, where=rounds_up)


def _ordered_splits(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions, features and thresholds of the splits that have a threshold."""
    positions = np.flatnonzero((nodes["link"] > 0) & (nodes["feature"] & CATEGORICAL == 0))
    return positions, nodes["feature"][positions] & FEATURE_MASK, nodes["value"][positions]


def _column_precision(model: Model) -> np.ndarray:
    """`model.precision`, or if the fit recorded none, what the thresholds show of it."""
    if model.precision is not None:
        return np.asarray(model.precision)
    _, features, thresholds = _ordered_splits(model.trees.nodes)
    order = np.lexsort((thresholds, features))
    split_features, starts = np.unique(features[order], return_index=True)
    precision = np.empty(model.schema.n_features, np.int8)
    with np.errstate(all="ignore"):
        # Twice a midpoint is a sum of two values, which has about as many digits as they have.
        sums = 2 * thresholds[order]
        is_finer = thresholds % (float32_steps(thresholds) / 2) > 0
    precision[split_features] = measure_precision(sums, np.append(starts, len(sums)))
    precision[np.bincount(features[is_finer], minlength=len(precision)) == 0] = FLOAT32
    return precision


def _too_coarse(model: Model, feature: int) -> ValueError:
    return ValueError(
        "This export takes X as float32, which is too coarse for the splits of column "
        f"{model.schema.label(feature)!r}. Fit on that column less an offset, rounded or as "
        "float32, or export to treelite, SQL or ONNX in float64."
    )


# ---- The rows that rounding would misplace


def _lost_shares(view: TreeView, precision: np.ndarray, n_rows: int) -> np.ndarray:
    """(n_features,) the share of rows that rounding each column would move out of their leaves.

    It follows `n_rows` training rows, and takes a leaf's rows to be spread evenly over its range.
    """
    leaves = np.flatnonzero(view.children_right < 0)
    last_rows = view.n_node_samples[leaves].cumsum()
    rows = (np.arange(n_rows) + 0.5) * (last_rows[-1] / n_rows)
    sampled, counts = np.unique(last_rows.searchsorted(rows), return_counts=True)
    paths = view.decision_path(leaves[sampled]).tocoo()
    steps = np.flatnonzero((view.feature[paths.col] >= 0) & ~view.splits_by_level[paths.col])
    splits = paths.col[steps]
    goes_left = paths.col[steps + 1] == splits + 1

    # Each pair of a leaf and a feature on its path has the range (low, high].
    keys = paths.row[steps].astype(np.int64) * view.n_features + view.feature[splits]
    pairs, pair_of_step = np.unique(keys, return_inverse=True)
    pair_leaves, features = np.divmod(pairs, view.n_features)
    low = np.full(len(pairs), -np.inf)
    high = np.full(len(pairs), np.inf)
    np.maximum.at(low, pair_of_step[~goes_left], view.threshold[splits[~goes_left]])
    np.minimum.at(high, pair_of_step[goes_left], view.threshold[splits[goes_left]])

    new_low = rounding_boundaries(low)
    new_high = rounding_boundaries(high)
    lost = np.zeros(len(pairs))
    with np.errstate(all="ignore"):
        for bound, shift in ((low, new_low - low), (high, high - new_high)):
            column_range = float32_steps(bound) * 2.0 ** precision[features].astype(int)
            share = shift / np.minimum(high - low, column_range)
            lost += np.where(share > 0, share, 0)  # It is NaN beyond the range of float32.
    lost[precision[features] >= DECIMALS] = 0
    is_unreachable = (low < high) & (new_low == new_high)
    lost[is_unreachable & np.isfinite(float32_steps(low))] = 1
    return np.bincount(features, lost.clip(0, 1) * counts[pair_leaves], view.n_features) / n_rows


def _sampled_trees(model: Model) -> range:
    return range(0, model.n_trees, -(-model.n_trees // _MAX_SAMPLED_TREES))


def refuse_too_coarse(model: Model, kept_exact: Collection[int] = ()) -> None:
    """Raise if float32 would move more than a few rows. `kept_exact` columns are not rounded."""
    precision = _column_precision(model)
    numbers = _sampled_trees(model)
    lost = np.zeros(model.schema.n_features)
    for view in map(model.view, numbers):
        n_rows = min(_MAX_SAMPLED_ROWS, _MAX_SAMPLED_NODES // (view.max_depth + 1))
        lost += _lost_shares(view, precision, n_rows // len(numbers) + 1) / len(numbers)
    lost[list(kept_exact)] = 0
    if lost.sum() > _MAX_LOST_SHARE:
        raise _too_coarse(model, int(lost.argmax()))


def refuse_grids(model: Model, remedy: str) -> None:
    """Raise if many new rows would lie on thresholds, where their last bit decides their side.

    Of the rows that reach a node of n rows, one in n + 1 falls between its two neighbours.
    """
    if model.precision is None or not (is_grid := np.asarray(model.precision) == GRID).any():
        return
    numbers = _sampled_trees(model)
    lost = np.zeros(model.schema.n_features)
    for number in numbers:
        if not model.tree_params[number].growth.random_thresholds:
            view = model.view(number)
            n_splits = np.bincount(view.feature[view.feature >= 0], minlength=len(lost))
            lost += is_grid * n_splits * _TORN_SHARE / view.n_node_samples[0] / len(numbers)
    if lost.sum() > _MAX_LOST_SHARE:
        raise ValueError(
            f"Column {model.schema.label(int(lost.argmax()))!r} has evenly spaced values, such as "
            "scaled integers, and many lie so near a threshold that rounding them to float32 "
            f"would change their side. {remedy}"
        )


# ---- Rounding the thresholds


def _to_side(values: np.ndarray, goes_left: np.ndarray) -> np.ndarray:
    """The float32 thresholds next to `values`, by which each of those `goes_left` or not."""
    with np.errstate(over="ignore"):
        nearest = values.astype(np.float32)
    return np.where(goes_left, nearest, np.nextafter(nearest, np.float32(-np.inf)))


def _round_for_decimals(thresholds: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Round down, but let a short decimal keep its side. `precision` is of each one's column.

    The midpoint of 0.1 and 0.3 meets many rows of 0.2, whose float32 is above that midpoint.
    """
    rounded = round_down(thresholds)
    candidates = np.flatnonzero(precision != FLOAT32)
    decimals = nearest_decimals(thresholds[candidates])
    meets_rows = is_decimal(thresholds[candidates], decimals)
    splits = candidates[meets_rows]
    decimals = decimals[meets_rows]
    rounded[splits] = _to_side(decimals, decimals <= thresholds[splits])
    return rounded


def _count_near(column: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many values round to the same float32 as each threshold, on its left and on its right."""
    values = np.sort(column.astype(np.float64))
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
        nearest = thresholds.astype(np.float32)
    n_left = values.searchsorted(thresholds, "right")
    return n_left - rounded.searchsorted(nearest), rounded.searchsorted(nearest, "right") - n_left


def _column_reader(table: Table) -> Callable[[int], np.ndarray]:
    """A function that gives a feature's values. Of a sparse table, it gives the stored ones.

    Zeros are exact in float32, so they can be left out.
    """
    if sparse_table := table.as_sparse_table():
        matrix = sparse_table.csc
        return lambda feature: matrix.data[slice(*matrix.indptr[feature : feature + 2])]
    return table.rows(0, len(table)).T.__getitem__


def _with_thresholds(trees: Trees, positions: np.ndarray, thresholds: np.ndarray) -> Trees:
    nodes = trees.nodes.copy()
    nodes["value"][positions] = thresholds
    return trees._replace(nodes=nodes)


def round_thresholds(model: Model, table: Table | None, n_threads: int) -> Model:
    """The model with float32 thresholds. With a `table`, they keep its rows on their sides."""
    positions, features, thresholds = _ordered_splits(model.trees.nodes)
    rounded = _round_for_decimals(thresholds, _column_precision(model)[features])
    if table is not None:
        read_column = _column_reader(table)
        n_torn = np.zeros(table.shape[1], int)  # The rows that no threshold keeps on their sides.
        order = features.argsort()
        split_features, starts = np.unique(features[order], return_index=True)
        for feature, splits in zip(split_features, np.split(order, starts)[1:], strict=True):
            n_left, n_right = _count_near(read_column(feature), thresholds[splits])
            by_majority = _to_side(thresholds[splits], n_left > n_right)
            rounded[splits] = np.where(n_left == n_right, rounded[splits], by_majority)
            n_torn[feature] = np.minimum(n_left, n_right).sum()
        if n_torn.any():
            as_rounded = _with_thresholds(model.trees, positions, rounding_boundaries(rounded))
            before = find_leaves(model.trees, table, n_threads, "cpu")
            after = find_leaves(as_rounded, table, n_threads, "cpu")
            if (before != after).mean() > _MAX_LOST_SHARE:
                raise _too_coarse(model, int(n_torn.argmax()))
    return model._replace(trees=_with_thresholds(model.trees, positions, rounded))
