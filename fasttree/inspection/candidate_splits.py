"""Every split that a root could make, and the impurities that rank them."""

import copy
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from fasttree.binning.binned_table import BinnedTable
from fasttree.data.schema import Schema
from fasttree.display.conditions import Condition
from fasttree.display.formatting import FeatureFormatter, TextOptions, name_feature
from fasttree.display.result_table import ResultTable
from fasttree.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree.inspection.sides import Side, Sides, difference
from fasttree.model.tree_view import TreeView
from fasttree.stages import bin_table
from fasttree.training import params as settings
from fasttree.training.targets import column_names, columns_by_name
from fasttree.validation import choose_threads
from fasttree_kernels import formulas
from fasttree_kernels.records import Edges

_MOST_ROWS_SHOWN = 60
_TEXT_OPTIONS = TextOptions(max_levels=6)
_SHOWN = ("condition", "n_left", "n_right", "impurity_left", "impurity_right", "gain")


class CandidateSplits(ResultTable):
    """One row per split, by feature and then by threshold. `table[mask]` selects rows.

    condition           what sends a row left. It prints in words, and has the `levels` that pass
    feature             the column's name; `feature_index` is its position
    threshold           as in `tree_`: inf parts present from missing, and NaN is a split by level
    missing             "left" or "right", or "" if the feature has no missing value
    n_left, n_right     the rows of positive weight; `weight_left` and `weight_right` add that up
    impurity_left       the left child's impurity, and `impurity_right` the other's
    gain                `node_impurity` less the mean of those two, by weight
    is_winner           the split that a tree makes

    `winner` is that row as a dict, or None if a tree would not split. A long table prints only each
    feature's best split; `to_text()` gives all rows and columns.
    """

    def __init__(
        self, columns: dict[str, Any], criterion: str, node_impurity: float, schema: Schema
    ) -> None:
        self.criterion = criterion
        self.node_impurity = node_impurity
        self.schema = schema
        super().__init__(columns)
        winners = np.flatnonzero(self["is_winner"])
        self.winner = self[winners[0]] if len(winners) else None
        self.title = f"The node's {criterion} is {node_impurity:.4g}. " + (
            f"The winner is {self.winner['condition']}, with a gain of {self.winner['gain']:.4g}."
            if self.winner
            else "A tree would not split it."
        )

    def __getitem__(self, key: Any) -> Any:
        picked = ResultTable(self.columns)[key]
        if not isinstance(picked, ResultTable):
            return picked
        part = copy.copy(self)
        part.columns = picked.columns
        return part

    def ranking(self) -> np.ndarray:
        """The rows' positions: the winner's, and then by falling gain."""
        return np.lexsort((-self["gain"], ~self["is_winner"]))

    def _brief(self) -> ResultTable:
        rows = np.arange(len(self))
        title = self.title
        if len(self) > _MOST_ROWS_SHOWN:
            ranked = self.ranking()
            rows = ranked[np.sort(np.unique(self["feature_index"][ranked], return_index=True)[1])]
            title += f" Of {len(self):,} splits, each feature's best:"
        columns = {name: self[name][rows] for name in _SHOWN}
        return ResultTable(columns | {"": np.where(self["is_winner"][rows], "winner", "")}, title)

    def __repr__(self) -> str:
        return repr(self._brief())

    def _repr_html_(self) -> str:
        return self._brief()._repr_html_()


class _Sweep(NamedTuple):
    """An order of a feature's occupied bins, and the places in it after which to cut."""

    order: np.ndarray
    places: np.ndarray
    thresholds: np.ndarray


def _thresholds(edges: Edges, feature: int, bins: np.ndarray) -> np.ndarray:
    """(len(bins) - 1,) `middle_threshold` of neighbours, which is slow to call for each."""
    first = edges.starts[feature]
    values = edges.uppers[first + bins]
    if edges.lossless[feature]:
        finite = values.clip(-formulas.LARGEST, formulas.LARGEST)
        return formulas.within(formulas.centre(finite[:-1], finite[1:]), values[:-1], values[1:])
    for at in np.flatnonzero(np.diff(bins) > 1):
        values[at] = formulas.middle_threshold(edges.uppers, first, False, *bins[at : at + 2])
    return values[:-1]


def _ordered_sweeps(edges: Edges, feature: int, bins: np.ndarray, nan_bin: int) -> Iterator[_Sweep]:
    present = bins[bins < nan_bin]
    places = np.arange(len(present) - 1)
    thresholds = _thresholds(edges, feature, present)
    if len(present) == len(bins):
        yield _Sweep(bins, places, thresholds)
    else:
        yield _Sweep(bins, np.arange(len(present)), np.append(thresholds, np.inf)[: len(present)])
        yield _Sweep(np.roll(bins, 1), places + 1, thresholds)


def _growing_sets(order: np.ndarray) -> list[int]:
    """The first 1, 2, ... bins of an order, each set as a number with a bit for each bin."""
    return list(accumulate(1 << code for code in order.tolist()))


def _level_sweeps(orders: list[np.ndarray], made: np.ndarray | None) -> Iterator[_Sweep]:
    """Each parting of the levels once. `made` says which bins go left in the tree's own split."""
    cuts = [(order, range(len(order) - 1)) for order in orders]
    if made is not None:  # Its exact sums may order levels of all but equal means otherwise.
        bins = np.sort(orders[0])
        n_left = np.count_nonzero(made[bins])
        cuts.insert(0, (bins[(~made[bins]).argsort(kind="stable")], range(n_left - 1, n_left)))
    seen: set[int] = set()
    for order, places in cuts:
        sets = _growing_sets(order)
        keys = {place: min(sets[place], sets[-1] - sets[place]) for place in places}
        new = np.array([place for place, key in keys.items() if key not in seen], np.intp)
        seen.update(keys.values())
        yield _Sweep(order, new, np.full(len(new), np.nan))


def _conditions(formatter: FeatureFormatter, sweep: _Sweep, missing: np.ndarray) -> list[Condition]:
    """Those of the left children. They are put into words only when they are shown."""
    thresholds = sweep.thresholds.tolist()
    is_left = (missing == "left").tolist()
    if formatter.levels is None:
        for neighbours in pairwise(thresholds):
            formatter.keep_apart(*neighbours)
        return [
            Condition(formatter, None, t, 0, m) for t, m in zip(thresholds, is_left, strict=True)
        ]
    if formatter.levels.ordered:
        masks = [(2 << int(min(t, formatter.levels.n_bins))) - 1 for t in thresholds]
    else:
        sets = _growing_sets(sweep.order)
        masks = [sets[place] for place in sweep.places]
    pairs = zip(masks, is_left, strict=True)
    return [Condition(formatter, None, np.inf, mask & formatter.all_levels, m) for mask, m in pairs]


def _describe_feature(
    binned: BinnedTable, sides: Sides, stump: TreeView, feature: int, least_rows: int
) -> Iterator[dict[str, np.ndarray]]:
    """The columns for each of a feature's sweeps."""
    edges = binned.bins.edges
    schema = binned.schema
    bins = sides.occupied(feature)
    nan_bin = edges.starts[feature + 1] - edges.starts[feature]
    wins = stump.feature[0] == feature
    formatter = FeatureFormatter(
        feature, name_feature(schema, feature), schema[feature], _TEXT_OPTIONS
    )
    by_level = formatter.levels is not None and not formatter.levels.ordered
    if by_level:
        made = None
        if wins:
            made = np.append(stump.levels_go_to_left(0, nan_bin), stump.missing_go_to_left[0] > 0)
        sweeps = _level_sweeps(sides.level_orders(feature), made)
    else:
        sweeps = _ordered_sweeps(edges, feature, bins, nan_bin)
    for number, sweep in enumerate(sweeps):
        order, places, thresholds = sweep
        left = Side(*(own[places] for own in sides.growing(feature, order)))
        right = Side(*(own[-2 - places] for own in sides.growing(feature, order[::-1])))
        missing = np.where(order.argmax() <= places, "left", "right")
        if bins[-1] < nan_bin:
            missing[:] = ""
        if by_level:
            is_winner = np.full(len(places), wins and number == 0)
        else:
            is_winner = wins & (thresholds == stump.threshold[0])
            is_winner &= missing != ("right" if stump.missing_go_to_left[0] else "left")
        columns = {
            "condition": np.fromiter(_conditions(formatter, sweep, missing), object),
            "feature": np.full(len(places), formatter.label, object),
            "feature_index": np.full(len(places), feature),
            "threshold": thresholds,
            "missing": missing,
        }
        for name, *pair in zip(("n", "weight", "impurity"), left, right, strict=False):
            columns[f"{name}_left"], columns[f"{name}_right"] = pair
        allowed = (
            left.allowed & right.allowed & (np.minimum(left.counts, right.counts) >= least_rows)
        )
        yield {name: own[allowed] for name, own in (columns | {"is_winner": is_winner}).items()}


def candidate_splits(
    X: Any,
    y: Any,
    criterion: str = "gini",
    *,
    sample_weight: Any = None,
    min_samples_leaf: int | float = 1,
    categorical_features: Any = "from_dtype",
    max_bins: int | str = "auto",
    random_state: settings.Seed = 0,
    n_jobs: int | None = None,
) -> CandidateSplits:
    """Every split that a tree would try at its root, with both children's size and impurity.

    The arguments are a tree's; `criterion` says whether y holds classes or numbers. For a node
    further down, pass its rows.

    The winner is the split of a tree of depth 1, where `random_state` decides between features of
    equal gain. It has the highest gain, but for a feature of three or more unordered levels, which
    competes with its gain less what luck would give.
    """
    names = column_names(y, sample_weight)
    binned = bin_table(
        X, max_bins, categorical_features=categorical_features, n_jobs=n_jobs, targets=names
    )
    y, sample_weight = columns_by_name(binned.targets, y, sample_weight)
    sides = Sides(binned, y, criterion, sample_weight, choose_threads(n_jobs))
    tree = DecisionTreeClassifier if criterion in settings.CLASS_CRITERIA else DecisionTreeRegressor
    stump = tree(
        criterion=criterion,
        max_depth=1,
        min_samples_leaf=min_samples_leaf,
        random_state=random_state,
        n_jobs=n_jobs,
    ).fit(binned, y, sample_weight)
    view = stump.tree_
    least_rows = stump._recipes()[0].growth.min_samples_leaf
    parts = [
        part
        for feature in range(binned.shape[1])
        for part in _describe_feature(binned, sides, view, feature, least_rows)
    ]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    whole = sides.node_impurity()
    total = columns["weight_left"] + columns["weight_right"]
    mean = sum(columns[f"weight_{s}"] / total * columns[f"impurity_{s}"] for s in ("left", "right"))
    columns |= {"gain": difference(whole, mean)}
    columns["is_winner"] = columns.pop("is_winner")
    counts = np.where(np.isnan(columns["threshold"]), columns["n_left"], columns["threshold"])
    order = np.lexsort((counts, columns["feature_index"]))
    columns = {name: own[order] for name, own in columns.items()}
    return CandidateSplits(columns, criterion, whole, binned.schema)


def impurity(y: Any, criterion: str = "gini", *, sample_weight: Any = None) -> float:
    """The impurity of a node that holds y, as `tree_.impurity` gives it. Outputs are averaged.

    "gini"                 1 - sum(share**2): 0 if pure, and 0.5 for two even classes
    "entropy", "log_loss"  -sum(share * log2(share)): 0 if pure, and 1 for two even classes
    "squared_error"        the variance; "friedman_mse" is the same
    "absolute_error"       the mean distance from the median
    "poisson"              half the mean Poisson deviance
    """
    if not (n_rows := y.shape[0] if getattr(y, "shape", ()) else len(y)):
        raise ValueError("y is empty, and a node without rows has no impurity.")
    one_bin = bin_table(np.zeros((n_rows, 1), np.float32))
    return Sides(one_bin, y, criterion, sample_weight, choose_threads(None)).node_impurity()
