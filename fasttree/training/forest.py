"""Fit a forest: at once, a few trees at a time, or on top of an earlier one."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fasttree.binning.binned_table import BinnedTable
from fasttree.data.levels import Levels
from fasttree.data.table import Table
from fasttree.data.warm_start import schema_after_warm_start
from fasttree.model.appending import append_trees
from fasttree.model.joining import join_missing_features, with_second_shares
from fasttree.model.kinds import ModelSpec
from fasttree.model.model import Model, TreeBatch
from fasttree.training.executor import FitInput, LocalExecutor
from fasttree.training.growth import Grower, make_tree_params
from fasttree.training.out_of_bag import score_out_of_bag
from fasttree.training.out_of_bag_bias import check_same_groups
from fasttree.training.params import forest_seeds
from fasttree.training.progress import progress_bar
from fasttree.training.sampling import grow_sampled_trees, make_sampling
from fasttree.training.targets import column_names, open_outputs, warn_of_column_vector
from fasttree.training.training_set import TrainingSet, balances_each_tree, read_training_set
from fasttree.validation import check_count, check_flag, is_flag, is_integer, refuse, warn
from fasttree_kernels.records import Trees


def _check_settings(settings: Mapping[str, Any], has_groups: bool) -> None:
    """Check the settings that are the forest's own, and not its trees'."""
    check_count("n_estimators", settings["n_estimators"], 1)
    verbose = settings["verbose"]
    if not (is_flag(verbose) or is_integer(verbose, 0)):
        refuse("verbose", verbose, "True, False or an integer from 0")
    oob_score = settings["oob_score"]
    if not (is_flag(oob_score) or callable(oob_score)):
        refuse("oob_score", oob_score, "True, False or metric(y_true, y_pred)")
    check_flag("warm_start", settings["warm_start"])
    class_samples = settings.get("class_samples")
    is_balanced = isinstance(class_samples, str) and class_samples == "balanced"
    if not (class_samples is None or is_balanced or isinstance(class_samples, Mapping)):
        refuse("class_samples", class_samples, "None, 'balanced' or a dict from label to count")
    asks_for_draws = {
        "max_samples": settings["max_samples"] is not None,
        "replace=False": not check_flag("replace", settings["replace"]),
        "class_samples": class_samples is not None,
        "groups": has_groups,
    }
    if not check_flag("bootstrap", settings["bootstrap"]):
        if oob_score:
            raise ValueError("oob_score needs bootstrap=True: without it no row is out of bag.")
        for name in filter(asks_for_draws.get, asks_for_draws):
            raise ValueError(f"{name} needs bootstrap=True: without it no rows are drawn.")


def _check_warm_start(
    earlier: Model, settings: Mapping[str, Any], training_set: TrainingSet
) -> None:
    """Refuse input and settings that do not suit the trees that are kept."""
    before = earlier.output_spec.n_outputs
    now = training_set.output_spec.n_outputs
    if before != now:
        raise ValueError(f"warm_start needs the {before} outputs of the first fit, not {now}.")
    for known, classes in zip(earlier.classes, training_set.classes, strict=True):
        if not np.array_equal(classes, known):
            raise ValueError(
                f"warm_start needs the classes of the first fit, {known}, not {classes}."
            )
    first = earlier.batches[0].settings["categorical_features"]
    if not np.array_equal(settings["categorical_features"], first):
        raise ValueError(f"warm_start needs the first fit's categorical_features, {first!r}.")
    if settings["oob_score"]:
        n_rows = training_set.executor.table.shape[0]
        samplings = [batch.sampling for batch in earlier.batches if not batch.sampling.forgotten]
        if any(sampling.n_rows != n_rows for sampling in samplings):
            raise ValueError("oob_score with warm_start needs the same rows in every fit.")
        check_same_groups([training_set.groups, *(sampling.groups for sampling in samplings)])
    if settings["n_estimators"] < earlier.n_trees:
        allowed = f"at least the {earlier.n_trees} trees that warm_start keeps"
        refuse("n_estimators", settings["n_estimators"], allowed)


def _with_levels_again(earlier: Model, spec: ModelSpec, fit_input: FitInput) -> Model:
    """The earlier forest, whose withheld levels are learned anew. No tree depends on them."""
    schema = earlier.schema
    if not (withheld := schema.withheld()):
        return earlier
    found = read_training_set(spec, fit_input).executor.table.schema
    # Files may hold the columns in another order. Other mismatches are refused later.
    positions = {label: position for position, label in enumerate(found.labels or ())}
    column_types = dict(schema.column_types)
    for feature in withheld:
        position = positions.get(schema.label(feature), feature)
        if isinstance(levels := found.column_types.get(position), Levels):
            column_types[feature] = levels
    return earlier._replace(schema=replace(schema, column_types=column_types))


def _with_schema_for(earlier: Model, fit_input: FitInput, table: Table) -> Model:
    """The earlier forest, with the schema that it has after a warm start on `table`."""
    X = None if isinstance(table, BinnedTable) else fit_input.X
    target_names = column_names(fit_input.y, fit_input.sample_weight, fit_input.groups)
    max_bins = earlier.batches[0].settings["max_bins"]
    schema = schema_after_warm_start(earlier.schema, table, X, target_names, max_bins)
    return earlier._replace(schema=schema.with_targets(target_names))


def _join_models(first: Model, second: Model, n_threads: int) -> Model:
    """The trees of both, with the schema and the batches of the first."""
    first = with_second_shares(first)
    return first._replace(
        trees=append_trees(first.trees, second.trees, n_threads),
        fingerprint=first.fingerprint if first.fingerprint == second.fingerprint else None,
        tree_params=first.tree_params + second.tree_params,
        leaf_rows=first.leaf_rows + second.leaf_rows,
        missing_features=join_missing_features(first.missing_features, second.missing_features),
    )


def open_training_set(
    spec: ModelSpec, fit_input: FitInput, earlier: Model | None
) -> tuple[TrainingSet, Model | None]:
    """Check a forest's settings and input. Returns the `earlier` forest too, if its trees stay."""
    settings = spec.settings
    _check_settings(settings, fit_input.groups is not None)
    if not settings["warm_start"]:
        earlier = None
    y = open_outputs(fit_input.y)
    warn_of_column_vector(y)
    if earlier:
        earlier = _with_levels_again(earlier, spec, fit_input._replace(y=y))
    schema = earlier.schema if earlier else None
    training_set = read_training_set(spec, fit_input._replace(y=y), schema)
    if earlier:
        _check_warm_start(earlier, settings, training_set)
        earlier = _with_schema_for(earlier, fit_input, training_set.executor.table)
    return training_set, earlier


class ForestTrainer:
    """One fit of a forest. Making it checks and bins the input, and `grow` adds trees.

    A tree depends only on its seed, so the forest is the same however many steps it takes.

    Parameters
    ----------
    spec : ModelSpec
    fit_input : FitInput
    earlier : Model, optional
        The forest of an earlier fit. With `warm_start`, this fit adds to it.
    """

    def __init__(self, spec: ModelSpec, fit_input: FitInput, earlier: Model | None = None) -> None:
        settings = spec.settings
        training_set, earlier = open_training_set(spec, fit_input, earlier)

        self._spec = spec
        self._training_set = training_set
        self._tree_settings = spec.kind.tree_settings(settings)
        params = make_tree_params(spec.kind, self._tree_settings, training_set)
        self._sampling = make_sampling(settings, training_set)
        self._seeds = forest_seeds(settings["random_state"], settings["n_estimators"])
        self._earlier_batches = earlier.batches if earlier else ()
        self._n_earlier = earlier.n_trees if earlier else 0
        self._model = earlier
        if earlier and self._sampling.equals(earlier.batches[-1].sampling):
            # Many warm starts then hold the weights only once.
            self._sampling = earlier.batches[-1].sampling
        self._leaf_recorder = None
        if spec.kind.keeps_targets:
            from fasttree.training.leaf_rows import LeafRecorder  # SciPy is slow to import.

            self._leaf_recorder = LeafRecorder(settings, training_set, self._sampling)
        # The grower holds the bins, so it exists only while trees are missing.
        self._grower: Grower | None = None
        if self.n_missing:
            self._grower = Grower(params, training_set, settings["max_bins"])

    @property
    def n_trees(self) -> int:
        """How many trees the forest has so far."""
        return self._model.n_trees if self._model else 0

    @property
    def n_missing(self) -> int:
        """How many trees are still to be grown."""
        return len(self._seeds) - self.n_trees

    @property
    def model(self) -> Model:
        """The forest so far, which must have a tree."""
        assert self._model is not None
        batches = self._model.batches
        keep = self._training_set.executor.sampling_to_keep
        last = batches[-1]._replace(sampling=keep(batches[-1].sampling))
        return self._model._replace(batches=(*batches[:-1], last))

    def resume(self, unfinished: Model) -> None:
        """Go on after the trees that an interrupted run of this very fit grew."""
        # Its file lacks the levels of the columns that no tree has split yet.
        self._set_model(unfinished._replace(schema=self._training_set.executor.table.schema))

    def grow(self, n_trees: int, on_progress: Callable[[int], None] | None = None) -> None:
        """Add up to `n_trees`. `on_progress` is told, from any thread, how many more are done."""
        assert self._grower is not None
        seeds = self._seeds[self.n_trees :][:n_trees]
        added = self._grower.model_of(self._grow_trees(self._grower, seeds, on_progress))
        if self._leaf_recorder:
            added = self._leaf_recorder.record(added, seeds, self._model)
        n_threads = self._training_set.executor.n_threads
        self._set_model(_join_models(self._model, added, n_threads) if self._model else added)
        if not self.n_missing:
            self._grower = None

    def score_out_of_bag(self, X: Any = None) -> dict[str, Any]:
        """`oob_score_` and the predictions behind it, by name. Empty without `oob_score`.

        X is the training rows in this process, if the fit got bins that do not suit all of them.
        """
        assert self._model is not None
        metric = self._spec.settings["oob_score"]
        if not metric:
            return {}
        training_set = self._training_set
        if X is not None:
            executor = LocalExecutor(self._spec, X, [], self._model.schema)
            training_set = training_set._replace(executor=executor)
        class_weight = self._spec.settings.get("class_weight")
        return score_out_of_bag(self._model, training_set, metric, class_weight)

    def _set_model(self, model: Model) -> None:
        """Record all trees after the earlier forest's as one batch."""
        seeds = self._seeds[self._n_earlier : model.n_trees]
        batch = TreeBatch(seeds, self._tree_settings, self._sampling)
        self._model = model._replace(batches=(*self._earlier_batches, batch))

    def _grow_trees(
        self, grower: Grower, seeds: np.ndarray, on_progress: Callable[[int], None] | None
    ) -> Trees:
        request = grower.request(seeds)
        if on_progress:
            request = replace(request, on_progress=on_progress)
        executor = self._training_set.executor
        balances = balances_each_tree(self._spec)
        return grow_sampled_trees(request, self._sampling, grower.grow, executor, balances)


def fit_forest(
    spec: ModelSpec, fit_input: FitInput, earlier: Model | None = None
) -> tuple[Model, dict[str, Any]]:
    """Grow all trees. Returns the model, and its out-of-bag results by name."""
    trainer = ForestTrainer(spec, fit_input, earlier)
    if not trainer.n_missing:
        warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
    elif spec.settings["verbose"]:
        with progress_bar(trainer.n_missing) as advance:
            trainer.grow(trainer.n_missing, advance)
    else:
        trainer.grow(trainer.n_missing)
    return trainer.model, trainer.score_out_of_bag()
