"""Every split that a root could make, and the impurities that rank them.

The splits and the winner come from the reference back end's scan of a root, and the impurities from
its criteria. This module only puts them in a table.
"""

import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fasttree.binning.build import bin_in_process
from fasttree.binning.sparse_forms import dense_column
from fasttree.criteria import CRITERIA, Criterion
from fasttree.data.schema import Schema
from fasttree.device import to_host
from fasttree.display.conditions import Condition, FirstLevels
from fasttree.display.formatting import FeatureFormatter, TextOptions, name_feature
from fasttree.display.result_table import ResultTable
from fasttree.display.strings import value_text
from fasttree.distributed import computed
from fasttree.grow.reference import make_problem, tree_weights
from fasttree.grow.request import GrowRequest
from fasttree.public import with_plain_signatures
from fasttree.stages import bin_table
from fasttree.threads import run_jobs
from fasttree.training.params import Seed, make_growth_params, tree_seeds
from fasttree.training.targets import check_counts, column_names, columns_by_name, read_on_host
from fasttree.training.weights import find_counted, read_sample_weights
from fasttree.validation import check_choice, choose_threads
from fasttree_kernels.records import Bins, Features, SparseBins, Targets
from fasttree_kernels.reference import scan, tree
from fasttree_kernels.reference.criteria import find_criterion
from fasttree_kernels.reference.criteria.base import without_noise
from fasttree_kernels.reference.histogram import Cuts
from fasttree_kernels.reference.slots import Slots, zoom

_MAX_ROWS_SHOWN = 60
_MIN_ROWS_FOR_THREADS = 50_000  # With fewer, threads would only queue for the GIL.
_TEXT_OPTIONS = TextOptions(max_levels=6)
_SHOWN = ("condition", "n_left", "n_right", "impurity_left", "impurity_right", "gain")
_COLUMN_DTYPES: dict[str, DTypeLike] = {
    "condition": object,
    "feature": object,
    "feature_index": np.int64,
    "threshold": np.float64,
    "missing": "U5",
    "n_left": np.int64,
    "n_right": np.int64,
    "weight_left": np.float64,
    "weight_right": np.float64,
    "impurity_left": np.float64,
    "impurity_right": np.float64,
    "gain": np.float64,
    "is_winner": bool,
}
# With `min_samples_leaf`, the settings of a tree that tries every cut of every feature.
_TREE_SETTINGS = {
    "splitter": "best",
    "max_features": None,
    "max_depth": None,
    "min_samples_split": 2,
    "min_weight_fraction_leaf": 0.0,
    "min_impurity_decrease": 0.0,
}


@with_plain_signatures
class CandidateSplits(ResultTable):
    """One row per split, by feature and then by threshold.

    `table[mask]` selects rows. A long table prints only each feature's best split; `to_text()`
    gives all rows and columns.

    Attributes
    ----------
    condition : ndarray of shape (n_splits,), dtype object
        What sends a row left. It prints in words, and has the `levels` that pass.
    feature, feature_index : ndarray of shape (n_splits,)
        The column's name, and its position.
    threshold : ndarray of shape (n_splits,)
        As in `tree_`: inf separates present from missing values, and NaN marks a categorical split.
    missing : ndarray of shape (n_splits,), dtype str
        Where missing values go: "left" or "right", or "" if the feature has none.
    n_left, n_right : ndarray of shape (n_splits,)
        Each child's number of rows of positive weight.
    weight_left, weight_right : ndarray of shape (n_splits,)
        Each child's weight.
    impurity_left, impurity_right : ndarray of shape (n_splits,)
        Each child's impurity.
    gain : ndarray of shape (n_splits,)
        `node_impurity` less the weighted mean of the children's impurities.
    is_winner : ndarray of shape (n_splits,), dtype bool
        Marks the split that a tree makes.
    winner : dict or None
        That split's row, or None if a tree would not split.
    node_impurity : float
        The impurity before the split.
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
        if self.winner is None:
            outcome = "A tree would not split it."
        else:
            condition = self.winner["condition"]
            outcome = (
                f"The winner is {condition}, with a gain of {value_text(self.winner['gain'])}."
            )
        self.title = f"The node's {criterion} is {value_text(node_impurity)}. {outcome}"

    def _with_rows(self, columns: dict[str, np.ndarray]) -> ResultTable:
        part = copy.copy(self)
        part.columns = columns
        return part

    def ranking(self) -> np.ndarray:
        """Rank the splits.

        Returns
        -------
        ndarray of shape (n_splits,)
            The rows' positions: the winner's first, and then by falling gain.
        """
        return np.lexsort((-self["gain"], ~self["is_winner"]))

    def _brief(self) -> ResultTable:
        rows = np.arange(len(self))
        title = self.title
        if len(self) > _MAX_ROWS_SHOWN:
            ranked = self.ranking()
            _, first_of_each = np.unique(self["feature_index"][ranked], return_index=True)
            rows = ranked[np.sort(first_of_each)]
            title += f" Of {len(self):,} splits, each feature's best:"
        columns = {name: self[name][rows] for name in _SHOWN}
        return ResultTable(columns | {"": np.where(self["is_winner"][rows], "winner", "")}, title)

    def __repr__(self) -> str:
        return repr(self._brief())

    def _repr_html_(self) -> str:
        return self._brief()._repr_html_()


# ---- One feature's rows of the table


def _distinct_cuts(cuts: Cuts, best: int) -> np.ndarray:
    """The numbers of the cuts that divide the levels differently, with `best` the first of them.

    Several orders of the levels may lead to the same two sets, even with their sides swapped.
    """
    # A set is known by the sum of its bins' random 64-bit keys, which takes no pass over it.
    keys = np.random.default_rng(0).integers(2**64, size=cuts.histogram.n_bins, dtype=np.uint64)
    numbers = np.append(best, np.arange(len(cuts.places)))
    _, firsts = np.unique(cuts.add_bins(keys).min(axis=0)[numbers], return_index=True)
    return numbers[np.sort(firsts)]


def _conditions(
    formatter: FeatureFormatter, cuts: Cuts, thresholds: np.ndarray, missing_goes_left: np.ndarray
) -> list[Condition]:
    """The conditions of the left children. They are put into words only when they are shown."""
    takes_missing = missing_goes_left.tolist()
    if formatter.levels is None:
        for neighbours in pairwise(np.unique(thresholds).tolist()):
            formatter.keep_apart(*neighbours)
        return [
            Condition(formatter, None, threshold, 0, missing)
            for threshold, missing in zip(thresholds.tolist(), takes_missing, strict=True)
        ]
    n_levels = formatter.levels.n_numbers
    if formatter.levels.ordered:
        places = [np.arange(n_levels)] * len(cuts.orders)
        last_places = np.minimum(thresholds, n_levels).astype(int)
    else:
        n_bins = cuts.histogram.n_bins
        by_bin = np.full((len(cuts.orders), n_bins), n_bins)  # An empty bin never passes.
        np.put_along_axis(by_bin, cuts.orders, np.arange(cuts.orders.shape[1]), axis=1)
        places = list(by_bin[:, :n_levels])
        last_places = cuts.places
    fields = zip(cuts.order_numbers.tolist(), last_places.tolist(), takes_missing, strict=True)
    return [FirstLevels(formatter, places[order], last, missing) for order, last, missing in fields]


@np.errstate(all="ignore")
def _describe_feature(
    search: scan.Search,
    schema: Schema,
    candidates: scan.Candidates,
    best: int,
    is_winner: bool,
    node_impurity: float,
) -> dict[str, np.ndarray]:
    """A feature's part of the table. If the feature `is_winner`, its `best` split is marked."""
    feature = candidates.feature
    slots = candidates.slots
    criterion = search.criterion
    is_categorical = search.features.categorical[feature]
    numbers = np.arange(len(candidates.scores))
    if is_categorical:
        numbers = _distinct_cuts(candidates.cuts, best)
    cuts = candidates.cuts.take(numbers)

    thresholds = scan.thresholds(search, feature, slots, cuts)
    missing = np.full(len(numbers), "")
    if cuts.histogram.counts[slots.missing]:
        missing = np.where(cuts.goes_left(np.array([[slots.missing]]))[:, 0], "left", "right")
    formatter = FeatureFormatter(
        feature, name_feature(schema, feature), schema[feature], _TEXT_OPTIONS
    )
    n_left, n_right = cuts.add_bins(cuts.histogram.counts)
    weight_left, weight_right = criterion.side_weights(cuts)
    impurity_left, impurity_right = criterion.side_impurities(cuts)
    weight = weight_left + weight_right
    mean_impurity = weight_left / weight * impurity_left + weight_right / weight * impurity_right
    columns = {
        "condition": np.fromiter(
            _conditions(formatter, cuts, thresholds, missing == "left"), object
        ),
        "feature": np.full(len(numbers), formatter.label, object),
        "feature_index": np.full(len(numbers), feature),
        "threshold": thresholds,
        "missing": missing,
        "n_left": n_left,
        "n_right": n_right,
        "weight_left": weight_left,
        "weight_right": weight_right,
        "impurity_left": impurity_left,
        "impurity_right": impurity_right,
        "gain": without_noise(node_impurity - mean_impurity, node_impurity),
        "is_winner": is_winner & (numbers == best),
    }
    order = (n_left if is_categorical else thresholds).argsort(kind="stable")
    return {name: column[order] for name, column in columns.items()}


# ---- The whole table


def _read_targets(
    y: Any, sample_weight: Any, criterion: Criterion, n_rows: int, n_threads: int
) -> Targets:
    """Checked targets of the shape (n_rows, n_outputs), on the host."""
    weights = read_sample_weights(sample_weight, n_rows, n_threads)
    classes, values = read_on_host(y, criterion.is_classification, n_rows, n_threads)
    return Targets(values, sum(map(len, classes)), weights)


def _read_criterion(name: str) -> Criterion:
    return CRITERIA[check_choice("criterion", name, CRITERIA)]


@np.errstate(all="ignore")
def _node_impurity(targets: Targets, criterion: Criterion) -> float:
    values, _, weights = targets
    if weights is None:
        weights = np.ones(len(values))
    else:
        values = values[weights > 0]
        weights = weights[weights > 0]
    result = find_criterion(criterion.name).impurity(values, weights)
    return 0.0 if result <= 0 else float(result)  # Rounding can leave it just below 0.


def _with_refined_cut(search: scan.Search, best: scan.Split) -> scan.Candidates | None:
    """The candidates of the winning feature, and among them the cut that refining leads to."""
    slots = best.slots
    if slots.values is not None:
        is_above = slots.values > scan.refine_split(search, best).threshold
        numbers = 2 * slots.numbers.astype(np.intp) + is_above
        slots = slots._replace(numbers=numbers, missing=2 * slots.missing)
    return scan.list_candidates(search, best.feature, slots)


def _root_slots(
    stored: Bins | SparseBins, problem: tree.Problem, root: tree.PendingNode, feature: int
) -> Slots:
    """As `tree.slots_of`. Of sparse bins, only this feature is made dense."""
    if not isinstance(stored, SparseBins):
        return tree.slots_of(problem, root, feature)
    codes, values = dense_column(stored, feature)
    missing = scan.missing_bin(stored.edges, feature)
    bins = Slots(codes[root.rows], missing, None if values is None else values[root.rows])
    return zoom(bins, root.key, feature, is_random=False)


@np.errstate(all="ignore")
def _scan_root(request: GrowRequest, schema: Schema, node_impurity: float) -> dict[str, np.ndarray]:
    """The table's columns, for the one tree in `request`."""
    stored = request.bins
    features = np.arange(schema.n_features)
    if isinstance(stored, SparseBins):  # The reference gets the edges, and no codes.
        features = np.flatnonzero(np.diff(stored.starts))
        request = replace(request, bins=Bins(np.empty((0, schema.n_features)), stored.edges))
    problem = make_problem(request)
    (seed,) = request.seeds
    root = tree.make_root(problem, tree_weights(request, seed), seed)
    search = tree.start_search(problem, root)
    n_threads = request.n_threads if len(root.rows) >= _MIN_ROWS_FOR_THREADS else 1
    bests: list[scan.Split] = []
    by_feature: dict[int, dict[str, np.ndarray]] = {}

    def describe(candidates: scan.Candidates, is_winner: bool) -> scan.Split:
        best = scan.best_of_feature(search, candidates)
        by_feature[best.feature] = _describe_feature(
            search, schema, candidates, best.number, is_winner, node_impurity
        )
        return best

    @np.errstate(all="ignore")
    def scan_feature(feature: int) -> None:
        slots = _root_slots(stored, problem, root, feature)
        if candidates := scan.list_candidates(search, feature, slots):
            # Slots take memory for every row, so only the winner's are found again.
            bests.append(describe(candidates, False)._replace(slots=Slots(np.empty(0), 0)))

    run_jobs(scan_feature, features.tolist(), n_threads)
    bests.sort(key=lambda best: best.feature)
    if tree.may_split(problem.params, root) and (winner := scan.best_of_node(search, bests)):
        winner = winner._replace(slots=_root_slots(stored, problem, root, winner.feature))
        refined = _with_refined_cut(search, winner)
        assert refined is not None  # The winning cut is among them.
        describe(refined, True)
    parts = [by_feature[best.feature] for best in bests]
    return {
        name: np.concatenate([np.empty(0, dtype), *(part[name] for part in parts)])
        for name, dtype in _COLUMN_DTYPES.items()
    }


def candidate_splits(
    X: Any,
    y: Any,
    criterion: str = "gini",
    *,
    sample_weight: Any = None,
    min_samples_leaf: int | float = 1,
    categorical_features: Any = "from_dtype",
    max_bins: int | str = "auto",
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> CandidateSplits:
    """Every split that a tree would try at its root, with both children's size and impurity.

    The winner is the split that a tree with the same arguments makes. It has the highest gain,
    except that a categorical feature of three or more categories competes with its gain less a
    cardinality penalty. For a node further down, pass that node's rows.

    Parameters
    ----------
    X : array-like, data frame, sparse matrix, BinnedTable or path
        The features, as in a tree's `fit`.
    y : array-like of shape (n_rows,) or (n_rows, n_outputs), or str
        Labels or numbers, or the name of a column of X.
    criterion : str, default="gini"
        Any criterion of a tree. It says whether y holds classes or numbers.
    sample_weight : array-like of shape (n_rows,) or str, default=None
        The weights, or the name of a column of X. Rows of weight 0 take no part.
    min_samples_leaf : int or float, default=1
        The fewest rows that a child may have, as a number or a fraction.
    categorical_features : default="from_dtype"
        Which features are categorical, as in a tree.
    max_bins : int or "auto", default="auto"
        The most bins of a feature. Thresholds lie between bins.
    random_state : int, RandomState or None, default=0
        Decides between features of equal gain.
    n_jobs : int, default=None
        The number of threads, which changes no result. None is all cores.

    Returns
    -------
    CandidateSplits
        A table with a row for each split.
    """
    names = column_names(y, sample_weight)
    binned = bin_table(
        X, max_bins, categorical_features=categorical_features, n_jobs=n_jobs, targets=names
    )
    n_threads = choose_threads(n_jobs)
    description = _read_criterion(criterion)
    y, sample_weight = columns_by_name(binned.targets, y, sample_weight)
    targets = _read_targets(y, sample_weight, description, len(binned), n_threads)
    if description.needs_counts:
        check_counts(targets.values, description.name)
    if (counted := find_counted(targets.weights)) is not None:
        (X,) = computed(X)
        binned = bin_in_process(
            X,
            max_bins,
            n_threads=n_threads,
            backend="auto",
            categorical_features=categorical_features,
            targets=names,
            counted=counted,
        )
    settings = _TREE_SETTINGS | {"min_samples_leaf": min_samples_leaf}
    lossy_values = None if binned.is_sparse else binned.lossy_values
    request = GrowRequest(
        bins=binned._stored_on_host(),
        targets=targets,
        criterion=description,
        params=make_growth_params(settings, binned.shape, targets.weights),
        seeds=tree_seeds(random_state),
        n_threads=n_threads,
        lossy_values=lossy_values and list(map(to_host, lossy_values)),
        features=Features(binned.schema.categorical, np.zeros(binned.shape[1], np.int8)),
    )
    node_impurity = _node_impurity(targets, description)
    columns = _scan_root(request, binned.schema, node_impurity)
    return CandidateSplits(columns, criterion, node_impurity, binned.schema)


def impurity(y: Any, criterion: str = "gini", *, sample_weight: Any = None) -> float:
    """The impurity of a node that holds y, as `tree_.impurity` gives it.

    Parameters
    ----------
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        Labels or numbers.
    criterion : str, default="gini"
        Any criterion of a tree:

        - "gini": 1 - sum(share**2), which is 0 if pure, and 0.5 for two even classes.
        - "entropy" or "log_loss": -sum(share * log2(share)), which is 0 if pure, and 1 for two
          even classes.
        - "squared_error" or "friedman_mse": the variance.
        - "absolute_error": the mean distance from the median.
        - "poisson": half the mean Poisson deviance.
    sample_weight : array-like of shape (n_rows,), default=None
        The rows' weights.

    Returns
    -------
    float
        The impurity, as a mean over the outputs.
    """
    n_rows = y.shape[0] if getattr(y, "shape", ()) else len(y)
    if not n_rows:
        raise ValueError("y is empty, and a node without rows has no impurity.")
    description = _read_criterion(criterion)
    targets = _read_targets(y, sample_weight, description, n_rows, choose_threads(None))
    # A node of zeros is pure, though no tree can be grown on it.
    if description.needs_counts and targets.values.any():
        check_counts(targets.values, description.name)
    return _node_impurity(targets, description)
