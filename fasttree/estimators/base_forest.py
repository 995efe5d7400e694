"""Fitting and inspecting a forest."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from fasttree.data.binned import bin_table
from fasttree.data.table import Table, as_table
from fasttree.device import choose_backend, to_host
from fasttree.estimators import settings
from fasttree.estimators.base import Classifier, Estimator, Model
from fasttree.estimators.base_tree import BaseTree
from fasttree.estimators.out_of_bag import Metric, out_of_bag_attributes
from fasttree.estimators.progress import progress_bar
from fasttree.estimators.sampling import Sampling, grow_balanced_trees, make_bootstrap
from fasttree.estimators.tables import lossy_fingerprint
from fasttree.estimators.weights import check_class_weight
from fasttree.grow import grow_trees
from fasttree.grow.plan import Plan
from fasttree.model.packing import join_trees, take_tree
from fasttree.threads import run_jobs
from fasttree_kernels.records import Rules, Targets, Trees

# What a forest hands down to its trees.
_TREE_PARAMETERS = (
    "criterion",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "min_impurity_decrease",
    "max_bins",
    "backend",
    "n_jobs",
)
_TREE_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "n_classes_")


class Batch(NamedTuple):
    """The trees that one `fit` added, one per seed. Settings may change between warm starts."""

    seeds: np.ndarray
    parameters: dict[str, Any]
    rules: Rules
    sampling: Sampling


def _members(batches: tuple[Batch, ...]) -> list[tuple[Batch, int]]:
    """Each tree's batch and seed."""
    return [(batch, seed) for batch in batches for seed in batch.seeds.tolist()]


class BaseForest(Estimator):
    """The base of the four forests."""

    _tree_class: ClassVar[type[BaseTree]]
    _splitter: ClassVar[str]

    n_estimators: int
    bootstrap: bool
    oob_score: bool | Metric
    verbose: int
    warm_start: bool
    max_samples: int | float | None

    _batches: tuple[Batch, ...]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest. If this fails or is interrupted, the estimator stays as it was.

        X              (n_rows, n_features) array, numeric frame or BinnedTable; NaN is missing
        y              (n_rows,) labels or numbers
        sample_weight  (n_rows,) at least 0; with `bootstrap`, rows are drawn in proportion to it
        """
        self._check_forest_settings()
        n_threads = settings.choose_threads(self.n_jobs)
        table = as_table(X)
        backend = choose_backend(self.backend, table.on_card)
        targets, attributes = self._read_targets(y, sample_weight, table.shape[0], n_threads)
        model, batches = self._starting_point(table, attributes.get("classes_"))
        batch = self._next_batch(batches, table.shape, targets.weights)
        if model is None or len(batch.seeds):
            model = self._extend(model, batch, table, targets, n_threads, backend)
        if len(batch.seeds):
            batches += (batch,)
        else:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=2)
        if self.oob_score:
            members = _members(batches)

            def row_draws(number: int) -> np.ndarray:
                own, seed = members[number]
                return own.sampling.row_draws(seed)

            attributes |= out_of_bag_attributes(
                model, table, to_host(targets.values), row_draws, self.oob_score, n_threads
            )
        self._become(model, attributes | self._describe(table) | {"_batches": batches})
        return self

    def _check_forest_settings(self) -> None:
        if not settings.is_whole(self.n_estimators, 1):
            settings.refuse("n_estimators", self.n_estimators, "an integer from 1")
        if not (settings.is_flag(self.verbose) or settings.is_whole(self.verbose, 0)):
            settings.refuse("verbose", self.verbose, "True, False or an integer from 0")
        if not (settings.is_flag(self.oob_score) or callable(self.oob_score)):
            settings.refuse("oob_score", self.oob_score, "True, False or metric(y_true, y_pred)")
        settings.check_flag("warm_start", self.warm_start)
        if not settings.check_flag("bootstrap", self.bootstrap):
            if self.oob_score:
                raise ValueError("oob_score needs bootstrap=True: without it no row is out of bag.")
            if self.max_samples is not None:
                raise ValueError("max_samples needs bootstrap=True: without it no rows are drawn.")

    def _starting_point(
        self, table: Table, classes: np.ndarray | None
    ) -> tuple[Model | None, tuple[Batch, ...]]:
        """The trees that a warm start keeps, once it is clear that the new data suits them."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None, ()
        self._check_columns(table, self._model)
        if classes is not None and not np.array_equal(classes, known := vars(self)["classes_"]):
            raise ValueError(
                f"warm_start needs the classes of the first fit, {known}, not {classes}."
            )
        if self.oob_score and any(old.sampling.n_rows != table.shape[0] for old in self._batches):
            raise ValueError("oob_score with warm_start needs the same rows in every fit.")
        return self._model, self._batches

    def _tree_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _TREE_PARAMETERS} | {
            "splitter": self._splitter
        }

    def _next_batch(
        self, earlier: tuple[Batch, ...], shape: tuple[int, int], weights: np.ndarray | None
    ) -> Batch:
        n_kept = sum(len(batch.seeds) for batch in earlier)
        if self.n_estimators < n_kept:
            allowed = f"at least the {n_kept} trees that warm_start keeps"
            settings.refuse("n_estimators", self.n_estimators, allowed)
        parameters = self._tree_parameters()
        rules = settings.make_rules(parameters, self._criteria, shape, weights)
        bootstrap = make_bootstrap(self.max_samples, shape[0], weights) if self.bootstrap else None
        sampling = Sampling(shape[0], bootstrap)
        if earlier and sampling.equals(earlier[-1].sampling):
            sampling = earlier[-1].sampling  # Many warm starts then hold the weights only once.
        seeds = settings.forest_seeds(self.random_state, self.n_estimators)[n_kept:]
        return Batch(seeds, parameters, rules, sampling)

    def _extend(
        self,
        model: Model | None,
        batch: Batch,
        table: Table,
        targets: Targets,
        n_threads: int,
        backend: str,
    ) -> Model:
        """`model` with the trees of `batch` added."""
        binned = bin_table(table, self.max_bins, n_jobs=n_threads, backend=backend)
        if bootstrap := batch.sampling.bootstrap:
            targets = targets._replace(weights=None)  # They act through the draws.
        plan = Plan(binned.bins, targets, batch.rules, batch.seeds, bootstrap, n_threads)
        if self.verbose:
            with progress_bar(len(batch.seeds)) as advance:
                trees = self._grow(replace(plan, on_progress=advance), backend)
        else:
            trees = self._grow(plan, backend)
        fingerprint = lossy_fingerprint(binned)
        if model is not None:
            trees = join_trees([model.trees, trees], n_threads)
            fingerprint = fingerprint if fingerprint == model.fingerprint else None
        return Model(trees, table.shape[1], targets.n_classes, fingerprint)

    def _grow(self, plan: Plan, backend: str) -> Trees:
        return grow_trees(plan, backend)

    @property
    def estimator_(self) -> BaseTree:
        """An unfitted tree with the settings of the trees that were grown last."""
        self._fitted_model()
        return self._tree_class(**self._batches[-1].parameters)

    @property
    def estimators_(self) -> tuple[BaseTree, ...]:
        """The fitted trees, as views of the forest's arrays."""
        model, built = self._fitted_model(), self._built
        if "estimators_" not in built:
            shared = {name: value for name, value in vars(self).items() if name in _TREE_ATTRIBUTES}
            built["estimators_"] = tuple(
                self._tree_class(**batch.parameters, random_state=seed)._become_tree(
                    model._replace(trees=take_tree(model.trees, number)), batch.rules, shared
                )
                for number, (batch, seed) in enumerate(_members(self._batches))
            )
        return built["estimators_"]

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the rows that it drew, rising and with repeats. Computed on each use."""
        self._fitted_model()
        draws = (batch.sampling.row_draws(seed) for batch, seed in _members(self._batches))
        return [np.arange(len(own), dtype=np.int32).repeat(own) for own in draws]

    @property
    def feature_importances_(self) -> np.ndarray:
        """(n_features,) the mean importances of the trees that split; zeros if none does."""
        trees, built = self.estimators_, self._built
        if "importances" not in built:
            # Throwaway views, so that the per-node arrays of all trees are never held at once.
            shares = run_jobs(
                lambda tree: tree._make_view().compute_feature_importances(),
                trees,
                settings.choose_threads(self.n_jobs),
            )
            total = np.sum(shares, axis=0)
            built["importances"] = total / (total.sum() or 1)
        return built["importances"].copy()

    def apply(self, X: Any) -> np.ndarray:
        """(n_rows, n_trees) the index of each row's leaf in each tree's `tree_`."""
        leaves = self._find_leaves(X).astype(np.intp, copy=False)
        trees = self.estimators_

        def renumber(number: int) -> None:
            leaves[:, number] = trees[number].tree_.node_ids(leaves[:, number])

        run_jobs(renumber, range(len(trees)), settings.choose_threads(self.n_jobs))
        return leaves

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """(n_rows, n_nodes) CSR matrix of the nodes passed, and where each tree's nodes start."""
        leaves = self.apply(X).T
        paths = [
            t.tree_.decision_path(own) for t, own in zip(self.estimators_, leaves, strict=True)
        ]
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    def __len__(self) -> int:
        return len(self._fitted_model().trees.node_starts) - 1

    def __bool__(self) -> bool:
        return True  # Otherwise `if forest:` would ask an unfitted one for its length.

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]


class ForestClassifier(Classifier, BaseForest):
    """A forest of classes, which can balance them within each bootstrap sample."""

    def _balances_each_tree(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _class_weight_of_table(self) -> str | Mapping[Any, float] | None:
        check_class_weight(self.class_weight, ("balanced", "balanced_subsample"))
        return None if self._balances_each_tree() else self.class_weight

    def _grow(self, plan: Plan, backend: str) -> Trees:
        return (grow_balanced_trees if self._balances_each_tree() else grow_trees)(plan, backend)
