"""Fit an isolation forest. Each tree bins only its own few rows, with a bin for every value."""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fasttree.binning.binned_table import BinnedTable, lossy_fingerprint
from fasttree.binning.build import bin_in_process
from fasttree.bootstrap import Sampling
from fasttree.data.parts import PartedTable
from fasttree.data.schema import Schema
from fasttree.data.table import ArrayTable, RecodedTable, SparseTable, Table
from fasttree.device import to_host
from fasttree.grow import grow_trees
from fasttree.grow.request import GrowRequest
from fasttree.model.isolation import scores_of, with_path_lengths
from fasttree.model.joining import join_missing_features
from fasttree.model.kinds import ModelSpec
from fasttree.model.model import Model, TreeBatch, TreeParams
from fasttree.model.packing import has_level_set, join_trees
from fasttree.model.predict import find_leaves, predict_values
from fasttree.model.summary import TreeStructure
from fasttree.sampler import Sampler, choose_distinct
from fasttree.threads import raise_if_cancelled, run_jobs
from fasttree.training.executor import FitInput, LocalExecutor
from fasttree.training.forest import open_training_set
from fasttree.training.growth import make_tree_params
from fasttree.training.params import forest_seeds
from fasttree.training.progress import progress_bar
from fasttree.training.random_trees import as_extra_trees
from fasttree.training.training_set import TrainingSet
from fasttree.validation import check_flag, is_fraction, is_integer, refuse, warn
from fasttree_kernels.records import (
    FEATURE_MASK,
    MAX_BINS,
    MISSING_RIGHT,
    Features,
    Targets,
    Trees,
)
from fasttree_kernels.reference.level_sets import write_set

_AUTO_SAMPLES = 256
_AUTO_OFFSET = -0.5
_MIN_CELLS_FOR_THREADS = 1 << 16  # Of one tree. Smaller ones would mostly wait for the GIL.
# Each of a tree's random choices has its own stream, so that it can be repeated alone.
_ROWS, _FEATURES, _TARGETS, _STAND_INS = range(4)

# ---- Settings


def _count_samples(max_samples: Any, n_rows: int) -> int:
    if isinstance(max_samples, str) and max_samples == "auto":
        return min(_AUTO_SAMPLES, n_rows)
    if is_fraction(max_samples):
        return max(1, int(max_samples * n_rows))
    if not is_integer(max_samples, 1):
        refuse("max_samples", max_samples, "'auto', an integer from 1 or a fraction in (0, 1]")
    if max_samples > n_rows:
        warn(f"max_samples will be set to n_samples, {n_rows}, since {max_samples} is greater.")
    return min(int(max_samples), n_rows)


def _count_features(max_features: Any, n_features: int) -> int:
    if is_fraction(max_features):
        return max(1, int(max_features * n_features))
    if not is_integer(max_features, 1) or max_features > n_features:
        allowed = f"an integer from 1 to {n_features} or a fraction in (0, 1]"
        refuse("max_features", max_features, allowed)
    return int(max_features)


def _check_contamination(contamination: Any) -> float | None:
    if isinstance(contamination, str) and contamination == "auto":
        return None
    if not is_fraction(contamination, 0.5):
        refuse("contamination", contamination, "'auto' or a fraction in (0, 0.5]")
    return float(contamination)


# ---- What each tree draws


def _stream(seed: int, purpose: int) -> np.random.RandomState:
    return np.random.RandomState(np.random.PCG64([seed, purpose]))


def draw_features(seed: int, n_features: int, n_tree_features: int) -> np.ndarray:
    """The features that the tree with this seed may split, rising."""
    if n_tree_features == n_features:  # It saves seeding a stream.
        return np.arange(n_features)
    return choose_distinct(_stream(seed, _FEATURES), n_features, n_tree_features)


def _draw_rows(
    training_set: TrainingSet, seeds: list[int], n_draws: int, bootstrap: bool
) -> tuple[Sampling, list[np.ndarray]]:
    """How the rows are drawn, and each tree's rows, with repeats."""
    n_rows = len(training_set.executor.table)
    weights = training_set.targets.weights
    if weights is None or weights.min() == weights.max():
        sampler = Sampler(n_rows, (n_draws,), bootstrap)
        return Sampling(n_rows, None, sampler=sampler), list(map(sampler.drawn_units, seeds))
    chances = weights / weights.sum()
    drawn = [_stream(seed, _ROWS).choice(n_rows, n_draws, bootstrap, chances) for seed in seeds]
    return Sampling(n_rows, None, forgotten=True), drawn


class _SampledRows:
    """The rows that any tree draws, which are read in one pass over the table."""

    def __init__(self, table: Table, rows: np.ndarray) -> None:
        self._rows = rows
        if isinstance(table, PartedTable):
            table = table.take(rows, slice(None))
            rows = np.arange(len(rows))
        sparse_table = table.as_sparse_table()
        if sparse_table is None:
            self._cells: Any = np.asarray(table.columns(rows, slice(None)), table.float_type).T
        else:
            cells = sparse_table.take_cells(rows, np.arange(table.shape[1]))
            cells.sum_duplicates()
            self._cells = cells.astype(table.float_type, copy=False)

    def missing_features(self) -> np.ndarray:
        cells = self._cells
        if isinstance(cells, np.ndarray):
            return np.flatnonzero(np.isnan(cells).any(axis=0))
        return np.unique(cells.indices[np.isnan(cells.data)])

    def take(self, rows: np.ndarray, features: np.ndarray) -> tuple[Any, np.ndarray]:
        """A copy of some rows, and the features that it has. It may lack those that are all 0."""
        cells = self._cells[self._rows.searchsorted(rows)]
        if not isinstance(cells, np.ndarray):
            places = features.searchsorted(cells.indices).clip(max=len(features) - 1)
            features = features[np.unique(np.append(0, places[features[places] == cells.indices]))]
        return cells[:, features] if len(features) < cells.shape[1] else cells, features


def _fill_missing(cells: Any, is_ordered: np.ndarray, seed: int) -> np.ndarray:
    """Give each ordered feature's missing cells the value of a random row, in place.

    Growth would often split them off alone, and rows with gaps would pass for anomalies.

    Returns
    -------
    ndarray of shape (n_features,)
        The values that stand in. NaN for a feature that keeps its cells.
    """
    stand_ins = np.full(cells.shape[1], np.nan)
    is_dense = isinstance(cells, np.ndarray)
    stored = cells if is_dense else cells.data
    is_missing = np.isnan(stored)
    if not is_missing.any():
        return stand_ins
    features = np.nonzero(is_missing)[1] if is_dense else cells.indices[is_missing]
    random = _stream(seed, _STAND_INS)
    for feature in np.unique(features[is_ordered[features]]):
        column = cells[:, feature] if is_dense else cells[:, [feature]].toarray().ravel()
        present = column[~np.isnan(column)]
        if (present != present[:1]).any():  # Otherwise only the gaps tell its rows apart.
            stand_ins[feature] = present[random.randint(len(present))]
    stored[is_missing] = stand_ins[features]
    return stand_ins


def _as_table(cells: Any, features: np.ndarray, schema: Schema) -> Table:
    """`cells` are the numbers of these `features` of a table that has the `schema`."""
    table: Table = ArrayTable(cells) if isinstance(cells, np.ndarray) else SparseTable(cells)
    types: dict[int, Any] = {}
    if levels := schema.unordered():
        types = {place: levels[f] for place, f in enumerate(features.tolist()) if f in levels}
    if types and isinstance(table, SparseTable):
        table = RecodedTable(table, {})  # Binning takes a plain sparse table for numbers alone.
    table.schema = Schema(len(features), column_types=types)
    return table


# ---- Growth


def _send_absent_levels_with_rarest(tree: Trees, table: Table, backend: str) -> Trees:
    """Make the levels that a node lacks follow its rarest one.

    Growth sends them to the larger child, where they would look ordinary. Missing values count as a
    level here, since rare and new levels are read as missing.
    """
    structure = TreeStructure(tree)
    ids = structure.order.ids
    counts = structure.counts
    # In this order, the rows of each node lie together.
    leaves = ids[find_leaves(tree, table, 1, backend)[:, 0]]
    order = leaves.argsort()
    first_rows = leaves[order].searchsorted(np.arange(len(ids)))
    unordered = table.schema.unordered()
    columns = dict(zip(unordered, table.columns(order, np.array(list(unordered))), strict=True))
    nodes = tree.nodes.copy()
    sets = []
    n_words = 0
    for position in np.flatnonzero(has_level_set(nodes)):
        feature = int(nodes["feature"][position] & FEATURE_MASK)
        node = ids[position]
        n_bins = unordered[feature].n_bins
        cells = columns[feature][first_rows[node] :][: counts[node]]
        codes = np.fmin(cells, n_bins).astype(np.intp)  # NaN gets the last code.
        is_right = np.arange(len(codes)) >= counts[node + 1]
        rarest_row = np.bincount(codes)[codes].argmin()
        goes_right = np.full(n_bins + 1, is_right[rarest_row])
        goes_right[codes] = is_right
        flags, words = write_set(goes_right[:-1])
        nodes["feature"][position] = feature | flags | (MISSING_RIGHT if goes_right[-1] else 0)
        nodes["value"][position] = n_words
        sets.append(words)
        n_words += len(words)
    level_sets = np.concatenate(sets)
    return tree._replace(nodes=nodes, set_starts=np.array([0, n_words]), level_sets=level_sets)


def _grow_tree(
    table: Table, draws: np.ndarray, seed: int, params: TreeParams, backend: str
) -> Trees:
    """An isolation tree on all rows of `table`. Their `draws` become the nodes' weights."""
    # Thresholds are uniform between a node's extremes only where no bin hides those.
    binned = bin_in_process(table, MAX_BINS, n_threads=1, backend=backend)
    schema = table.schema
    noise = _stream(seed, _TARGETS).random_sample(len(table))
    request = GrowRequest(
        bins=binned.stored_bins,
        targets=Targets(noise, 0, draws.astype(np.float64) if draws.max() > 1 else None),
        criterion=params.criterion,
        params=params.growth,
        seeds=np.array([seed]),
    )
    if schema.unordered():
        directions = np.zeros(schema.n_features, np.int8)
        request = replace(request, features=Features(schema.categorical, directions))
    tree = grow_trees(request, backend)
    if len(tree.level_sets):
        tree = _send_absent_levels_with_rarest(tree, table, backend)
    return with_path_lengths(tree)


def _rewrite_splits(nodes: np.ndarray, features: np.ndarray, stand_ins: np.ndarray) -> None:
    """Number the `features` as the whole table does, and send NaN where its stand-in went."""
    splits = np.flatnonzero(nodes["link"] > 0)
    flagged = nodes["feature"][splits]
    places = flagged & FEATURE_MASK
    thresholds = nodes["value"][splits]
    flagged[stand_ins[places] <= thresholds] &= ~MISSING_RIGHT
    flagged[stand_ins[places] > thresholds] |= MISSING_RIGHT
    nodes["feature"][splits] = flagged - places + features[places]


def _grow_forest(
    training_set: TrainingSet,
    params: TreeParams,
    seeds: list[int],
    drawn: list[np.ndarray],
    n_tree_features: int,
    on_progress: Callable[[int], None] | None,
) -> tuple[Trees, np.ndarray]:
    """The trees, and the features that have NaN in the rows that they drew."""
    executor = training_set.executor
    schema = executor.table.schema
    n_features = schema.n_features
    is_ordered = ~schema.categorical
    is_drawn = np.zeros(len(executor.table), bool)
    for rows in drawn:
        is_drawn[rows] = True
    sampled = _SampledRows(executor.table, np.flatnonzero(is_drawn))
    backend = "cpu" if executor.backend == "cuda" else executor.backend  # The trees are small.

    def grow_one(number: int) -> Trees:
        raise_if_cancelled()
        seed = seeds[number]
        rows, draws = np.unique(drawn[number], return_counts=True)
        cells, features = sampled.take(rows, draw_features(seed, n_features, n_tree_features))
        stand_ins = _fill_missing(cells, is_ordered[features], seed)
        tree = _grow_tree(_as_table(cells, features, schema), draws, seed, params, backend)
        _rewrite_splits(tree.nodes, features, stand_ins)
        if on_progress:
            on_progress(1)
        return tree

    is_large = len(drawn[0]) * n_tree_features >= _MIN_CELLS_FOR_THREADS
    n_threads = executor.n_threads if is_large else 1
    trees = join_trees(run_jobs(grow_one, range(len(seeds)), n_threads))
    return trees, sampled.missing_features()


# ---- The fit


class FittedIsolation(NamedTuple):
    """A forest, and by name its `offset_`, `max_samples_` and `n_tree_features_`."""

    model: Model
    attributes: Mapping[str, Any]


class _UnlabelledExecutor(LocalExecutor):
    """Each tree makes up its own targets, so the table's take no memory."""

    def read_numbers(self, y: Any) -> np.ndarray:
        return np.broadcast_to(0.0, len(self.table))


def _find_offset(model: Model, training_set: TrainingSet, n_draws: int, share: float) -> float:
    """The score below which this `share` of the training rows lies."""
    executor = training_set.executor
    table = executor.table
    lengths = predict_values(
        model.trees, table, model.output_spec, executor.n_threads, executor.backend
    )
    scores = scores_of(to_host(lengths), n_draws)
    weights = training_set.targets.weights
    return float(np.percentile(scores if weights is None else scores[weights > 0], 100 * share))


def fit_isolation_forest(
    spec: ModelSpec, X: Any, sample_weight: Any, earlier: FittedIsolation | None = None
) -> FittedIsolation:
    """Grow all trees. With `warm_start`, those of the `earlier` fit are kept."""
    settings = spec.settings
    contamination = _check_contamination(settings["contamination"])
    bootstrap = check_flag("bootstrap", settings["bootstrap"])
    tree_spec = as_extra_trees(spec, max_samples=None)
    fit_input = FitInput(X, None, sample_weight, _UnlabelledExecutor)
    training_set, model = open_training_set(tree_spec, fit_input, earlier and earlier.model)
    table = training_set.executor.table
    if isinstance(table, BinnedTable) and lossy_fingerprint(table):
        raise ValueError(
            "This BinnedTable holds only bins, which hide how far out a value lies. Pass the raw "
            "rows, or bin them with max_bins='auto'."
        )
    weights = training_set.targets.weights
    n_counted = len(table) if weights is None else int(np.count_nonzero(weights))
    n_draws = _count_samples(settings["max_samples"], n_counted)
    n_tree_features = _count_features(settings["max_features"], table.shape[1])
    sizes = {"max_samples_": n_draws, "n_tree_features_": n_tree_features}
    for name, size in sizes.items():
        if model and earlier and size != (before := earlier.attributes[name]):
            raise ValueError(f"warm_start needs the first fit's {name} of {before}, not {size}.")

    seeds = forest_seeds(settings["random_state"], settings["n_estimators"])
    seeds = seeds[model.n_trees if model else 0 :]
    if len(seeds):
        max_depth = math.ceil(math.log2(max(n_draws, 2)))
        tree_settings = tree_spec.kind.tree_settings(tree_spec.settings) | {"max_depth": max_depth}
        params = make_tree_params(tree_spec.kind, tree_settings, training_set)
        sampling, drawn = _draw_rows(training_set, seeds.tolist(), n_draws, bootstrap)
        missing: np.ndarray | None
        with progress_bar(len(seeds)) if settings["verbose"] else nullcontext() as advance:
            trees, missing = _grow_forest(
                training_set, params, seeds.tolist(), drawn, n_tree_features, advance
            )
        schema = table.schema.with_targets(training_set.target_names)
        if model:
            missing = join_missing_features(model.missing_features, missing)
        model = model or Model(trees, schema, training_set.output_spec, [], None, ())
        model = model._replace(
            trees=join_trees([model.trees, trees]) if model.batches else trees,
            tree_params=model.tree_params + (params,) * len(seeds),
            batches=(*model.batches, TreeBatch(seeds, tree_settings, sampling)),
            missing_features=missing,
        )
    else:
        warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
    assert model is not None
    offset = _AUTO_OFFSET
    if contamination is not None:
        offset = _find_offset(model, training_set, n_draws, contamination)
    return FittedIsolation(model, {**sizes, "offset_": offset})
