"""Out-of-bag permutation importance: check its arguments, then have it computed.

A forest keeps no copy of its training rows, so the caller passes them again. Any other rows would
give wrong importances without a sign, so they are checked against the trees.
"""

import re
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring, get_scorer_names

from fasttree.binning.binned_table import check_bins
from fasttree.data.open_table import without_fit_targets
from fasttree.inspection import permutation
from fasttree.inspection.permutation import PermutationImportances, TrainingRows
from fasttree.inspection.scorers import Scorer, score_falls
from fasttree.model.kinds import ModelSpec
from fasttree.model.model import Model
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import take_tree
from fasttree.model.predict import find_leaves
from fasttree.model.summary import leaf_entries
from fasttree.training.executor import LocalExecutor
from fasttree.training.out_of_bag_bias import Coverage, check_same_groups, find_lost_rows, remedy
from fasttree.training.params import Seed, forest_seeds
from fasttree.training.targets import column_names, columns_by_name, read_on_host
from fasttree.training.vectors import RowBlocks
from fasttree.training.weights import balance
from fasttree.validation import check_count, choose_threads, refuse, warn
from fasttree_kernels.records import Trees

_ADVICE = "Pass the X and y of fit, with the rows in the same order."
_REGRESSION_NAME = re.compile("^r2$|error|deviance|variance")  # Among the names of scorers.
_TOLERANCE = 1e-6  # Of the largest target.


def out_of_bag_importances(
    model: Model,
    spec: ModelSpec,
    training_rows: tuple[Any, Any, Any],
    *,
    scoring: str | Scorer | None,
    n_repeats: int,
    random_state: Seed,
) -> PermutationImportances:
    """See the forests' `oob_permutation_importance`. `training_rows` is X, y and the weights."""
    for batch in model.batches:
        batch.sampling.check_known()
    if not all(batch.sampling.method for batch in model.batches):
        raise ValueError(
            "oob_permutation_importance needs a forest fitted with bootstrap=True: without it "
            "no row is out of bag. Use sklearn.inspection.permutation_importance on held-out "
            "rows."
        )
    check_same_groups([batch.sampling.groups for batch in model.batches])
    name, scorer = _choose_scoring(model, scoring)
    n_repeats = check_count("n_repeats", n_repeats, 1)
    shuffle_seeds = forest_seeds(random_state, model.n_trees)
    n_threads = choose_threads(spec.settings["n_jobs"])
    rows = _read_rows(model, spec, *training_rows)
    batches_and_seeds = model.batches_and_seeds()

    def row_draws(number: int) -> np.ndarray:
        batch, seed = batches_and_seeds[number]
        return batch.sampling.row_draws(seed)

    # A warm start may have had other rows, so each fit's first tree is checked.
    for number in model.first_trees():
        batch, seed = batches_and_seeds[number]
        _check_draws(model, number, rows, batch.sampling.row_weights(seed), n_threads)

    scored_rows = np.flatnonzero(rows.weights)
    counts = None
    if not all(batch.sampling.is_ordinary() for batch in model.batches):
        truth = rows.truth[scored_rows]
        coverage = Coverage.of(model).take(scored_rows)
        if cause := find_lost_rows(model, truth, coverage):
            advice = remedy(model, truth, coverage, spec.settings.get("class_weight"))
            warn(f"The importances are NaN, as they would be biased: {cause}. {advice}")
            unknown = np.full((model.schema.n_features, n_repeats), np.nan)
            return permutation.as_result(model, unknown, name)
        counts = coverage.fair_counts()

    def choose_rows(number: int, random: np.random.Generator) -> np.ndarray:
        """The tree's out-of-bag rows, repeated or thinned until they are a fair sample."""
        is_chosen = row_draws(number)[scored_rows] == 0
        if counts is None:
            return scored_rows[is_chosen]
        wanted = counts[is_chosen]
        return scored_rows[is_chosen].repeat((wanted + random.random(len(wanted))).astype(np.intp))

    def shuffle(number: int) -> np.ndarray:
        random = np.random.default_rng(shuffle_seeds[number])
        return random.permutation(choose_rows(number, random))

    rows = rows._replace(table=rows.table.as_sparse_table() or rows.table)
    if scorer is None:
        falls = permutation.loss_rises(model, rows, shuffle, name, n_repeats, n_threads)
    else:
        falls = score_falls(model, rows, shuffle, scorer, n_repeats, n_threads)
    return permutation.as_result(model, falls, name)


def _choose_scoring(model: Model, scoring: str | Scorer | None) -> tuple[str, Scorer | None]:
    """The score's name, and its scorer unless the kernel adds that score up itself."""
    if callable(scoring):
        return getattr(scoring, "__name__", repr(scoring)), check_scoring(scoring=scoring)
    summed = permutation.CLASS_SCORES if model.classes else permutation.REGRESSION_SCORES
    if scoring is None:
        return next(iter(summed)), None
    is_classifier = bool(model.classes)
    names = [n for n in get_scorer_names() if bool(_REGRESSION_NAME.search(n)) != is_classifier]
    if not (isinstance(scoring, str) and scoring in names):
        refuse("scoring", scoring, f"a scorer, or one of {', '.join(map(repr, names))}")
    if scoring == "balanced_accuracy" and model.output_spec.n_outputs > 1:
        refuse("scoring", scoring, "'accuracy' for several outputs")
    return scoring, None if scoring in summed else check_scoring(scoring=scoring)


def _read_rows(model: Model, spec: ModelSpec, X: Any, y: Any, weights: Any) -> TrainingRows:
    """Open the rows as the fit did, and check their shape and classes."""
    names = column_names(y, weights)
    X = without_fit_targets(X, model.schema, names)
    executor = LocalExecutor(spec, X, names, model.schema)
    y, weights = columns_by_name(executor.target_columns, y, weights)
    check_bins(executor.table, model.fingerprint)
    n_rows = executor.table.shape[0]
    fitted_rows = {batch.sampling.n_rows for batch in model.batches}
    if len(fitted_rows) > 1:
        raise ValueError("Out-of-bag rows need the same rows in every fit of a warm start.")
    if fitted_rows != {n_rows}:
        raise ValueError(f"X has {n_rows:,} rows, but fit had {min(fitted_rows):,}. {_ADVICE}")

    classes, truth = read_on_host(y, bool(model.classes), n_rows, executor.n_threads)
    truth = np.ascontiguousarray(truth, np.float64)
    n_outputs = model.output_spec.n_outputs
    if truth.shape[1] != n_outputs:
        raise ValueError(f"y has {truth.shape[1]} outputs, but fit had {n_outputs}. {_ADVICE}")
    for given, known in zip(classes, model.classes, strict=True):
        if not np.array_equal(given, known):
            raise ValueError(f"y has the classes {given}, but fit had {known}. {_ADVICE}")
    weights = executor.read_weights(weights)
    return TrainingRows(executor.table, truth, np.ones(n_rows) if weights is None else weights)


def _leaf_means(tree: Trees, output_spec: OutputSpec, positions: np.ndarray) -> np.ndarray:
    """(n_leaves, n_outputs) the unclipped values of the leaves, or their mean class numbers."""
    leaves = tree.nodes[positions]
    if output_spec.is_scalar:
        return (tree.node_values[positions] if len(tree.node_values) else leaves["value"])[:, None]
    owners, columns, shares = leaf_entries(tree, leaves)
    if output_spec.n_classes:
        outputs = np.arange(output_spec.n_outputs).repeat(output_spec.class_counts)
        columns, shares = outputs[columns], shares * columns
    means = np.zeros((len(leaves), output_spec.n_outputs))
    np.add.at(means, (owners, columns), shares)
    return means


def _check_draws(
    model: Model, number: int, rows: TrainingRows, draws: np.ndarray, n_threads: int
) -> None:
    """The rows that a tree drew must fill its leaves, and give them their values."""
    tree = take_tree(model.trees, number)
    output_spec = model.output_spec
    drawn = draws > 0
    is_leaf = tree.nodes["link"] <= 0
    positions = np.flatnonzero(is_leaf)
    leaves = (is_leaf.cumsum() - 1)[find_leaves(tree, rows.table, n_threads, "cpu")[drawn, 0]]

    def by_leaf(weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(leaves, weights, len(positions))

    if not np.array_equal(by_leaf(None), tree.nodes["feature"][positions]):
        raise ValueError(
            f"X cannot be the training rows: those that tree {number} drew do not fill its leaves "
            f"as they did in fit. {_ADVICE}"
        )
    truth = rows.truth[drawn]
    weights = draws[drawn].astype(np.float64)
    if output_spec.n_classes and not np.allclose(by_leaf(weights), tree.leaf_weights, 1e-6, 0):
        # The leaves weigh otherwise only with class_weight="balanced_subsample".
        numbers = rows.truth.astype(np.int32)
        numbers = numbers if output_spec.n_outputs > 1 else numbers[:, 0]
        weights = balance(numbers, output_spec.n_classes, draws, RowBlocks(n_threads))[drawn]
    shares = weights / by_leaf(weights)[leaves]
    for targets, values in zip(truth.T, _leaf_means(tree, output_spec, positions).T, strict=True):
        size = np.abs(targets).max() or 1.0
        errors = targets / size - values[leaves] / size
        if model.tree_params[number].criterion.uses_medians:
            # At most half of the weight lies on either side of a median.
            sides = (
                by_leaf(shares * (errors > _TOLERANCE)),
                by_leaf(shares * (errors < -_TOLERANCE)),
            )
            excess = np.maximum(*sides) - 0.5
        else:
            excess = np.abs(by_leaf(shares * errors))
        if excess.max() > _TOLERANCE:
            raise ValueError(
                f"y cannot be the training targets: the rows that tree {number} drew do not give "
                f"its leaves their values. {_ADVICE}"
            )
