"""Fitting and inspecting a forest."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fasttree.distributed.collections import check_local, is_on_cluster
from fasttree.distributed.predict import map_partitions
from fasttree.estimators.base import Classifier, Estimator
from fasttree.estimators.base_tree import BaseTree
from fasttree.grow.request import GrowRequest
from fasttree.model.model import Model
from fasttree.model.packing import count_trees, join_trees, take_tree
from fasttree.model.two_classes import with_second_shares
from fasttree.threads import run_jobs
from fasttree.training import growth
from fasttree.training import params as settings
from fasttree.training.growth import Training, TreeParams
from fasttree.training.out_of_bag import Metric, out_of_bag_attributes
from fasttree.training.progress import progress_bar
from fasttree.training.sampling import Sampling, grow_balanced_trees, make_bootstrap
from fasttree.training.targets import open_outputs, warn_of_column_vector
from fasttree.training.weights import ClassWeight, check_class_weight
from fasttree.validation import choose_threads
from fasttree_kernels.records import Trees

# What a forest hands down to its trees.
_TREE_PARAMETERS = (
    "criterion",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "ccp_alpha",
    "monotonic_cst",
    "categorical_features",
    "max_bins",
    "backend",
    "n_jobs",
)


class Batch(NamedTuple):
    """The trees that one `fit` added, one per seed. Settings may change between warm starts."""

    seeds: np.ndarray
    parameters: dict[str, Any]
    tree_params: TreeParams
    sampling: Sampling


def _members(batches: tuple[Batch, ...]) -> list[tuple[Batch, int]]:
    """Each tree's batch and seed."""
    return [(batch, seed) for batch in batches for seed in batch.seeds.tolist()]


class BaseForest(Estimator):
    """The base of the four forests."""

    _tree_class: ClassVar[Any]
    _splitter: ClassVar[str]
    _list_counts = list

    n_estimators: int
    bootstrap: bool
    oob_score: bool | Metric
    verbose: int
    warm_start: bool
    max_samples: int | float | None

    _batches: tuple[Batch, ...]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest. If this fails or is interrupted, the estimator stays as it was.

        X              (n_rows, n_features) array, frame, sparse matrix, BinnedTable or Dask
                       collection, or the path of files
        y              (n_rows,) or (n_rows, n_outputs) labels or numbers. This and the weights may
                       also be the name of a column of X, which is then no feature.
        sample_weight  (n_rows,) at least 0; with `bootstrap`, rows are drawn in proportion to it
        """
        self._check_forest_settings()
        model = self._model if self.warm_start and self.__sklearn_is_fitted__() else None
        batches = () if model is None else self._batches
        y = open_outputs(y)
        warn_of_column_vector(y)
        training = self._read_training(X, y, sample_weight, model.schema if model else None)
        if model is not None:
            self._check_warm_start(model, training)
            model = model._replace(schema=model.schema.after_warm_start(X, training.table))
        batch = self._next_batch(batches, training)
        if model is None or len(batch.seeds):
            model = self._extend(model, batch, training)
        if len(batch.seeds):
            batches += (batch,)
        else:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=2)
        kept = tuple(own._replace(sampling=own.sampling.off_cluster()) for own in batches)
        attributes: dict[str, Any] = {"_batches": kept}
        if self.oob_score:
            draws = [(own.sampling, seed) for own, seed in _members(batches)]
            attributes |= out_of_bag_attributes(model, training, draws, self.oob_score)
        self._become(model, attributes)
        return self

    def _check_forest_settings(self) -> None:
        settings.check_count("n_estimators", self.n_estimators, 1)
        if not (settings.is_flag(self.verbose) or settings.is_integer(self.verbose, 0)):
            settings.refuse("verbose", self.verbose, "True, False or an integer from 0")
        if not (settings.is_flag(self.oob_score) or callable(self.oob_score)):
            settings.refuse("oob_score", self.oob_score, "True, False or metric(y_true, y_pred)")
        settings.check_flag("warm_start", self.warm_start)
        if not settings.check_flag("bootstrap", self.bootstrap):
            if self.oob_score:
                raise ValueError("oob_score needs bootstrap=True: without it no row is out of bag.")
            if self.max_samples is not None:
                raise ValueError("max_samples needs bootstrap=True: without it no rows are drawn.")

    def _check_warm_start(self, model: Model, training: Training) -> None:
        """Refuse input and settings that do not suit the trees that are kept."""
        before = model.output_spec.n_outputs
        now = training.output_spec.n_outputs
        if before != now:
            raise ValueError(f"warm_start needs the {before} outputs of the first fit, not {now}.")
        for known, classes in zip(model.classes, training.classes, strict=True):
            if not np.array_equal(classes, known):
                raise ValueError(
                    f"warm_start needs the classes of the first fit, {known}, not {classes}."
                )
        first = self._batches[0].parameters["categorical_features"]
        if not np.array_equal(self.categorical_features, first):
            raise ValueError(f"warm_start needs the first fit's categorical_features, {first!r}.")
        n_rows = training.table.shape[0]
        samplings = [old.sampling for old in self._batches if not old.sampling.forgotten]
        if self.oob_score and any(own.n_rows != n_rows for own in samplings):
            raise ValueError("oob_score with warm_start needs the same rows in every fit.")

    def _tree_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _TREE_PARAMETERS} | {
            "splitter": self._splitter
        }

    def _next_batch(self, earlier: tuple[Batch, ...], training: Training) -> Batch:
        n_kept = sum(len(batch.seeds) for batch in earlier)
        if self.n_estimators < n_kept:
            allowed = f"at least the {n_kept} trees that warm_start keeps"
            settings.refuse("n_estimators", self.n_estimators, allowed)
        parameters = self._tree_parameters()
        tree_params = growth.make_tree_params(parameters, self._criteria, training)
        n_rows = training.table.shape[0]
        weights = training.targets.weights
        bootstrap = make_bootstrap(self.max_samples, n_rows, weights) if self.bootstrap else None
        sampling = Sampling(n_rows, bootstrap)
        if earlier and sampling.equals(earlier[-1].sampling):
            sampling = earlier[-1].sampling  # Many warm starts then hold the weights only once.
        seeds = settings.forest_seeds(self.random_state, self.n_estimators)[n_kept:]
        return Batch(seeds, parameters, tree_params, sampling)

    def _extend(self, model: Model | None, batch: Batch, training: Training) -> Model:
        """`model` with the trees of `batch` added."""
        binned = training.bin(self.max_bins)
        request = growth.make_request(training, batch.tree_params, binned, batch.seeds)
        if bootstrap := batch.sampling.bootstrap:  # The weights act through the draws.
            request = replace(
                request, targets=request.targets._replace(weights=None), bootstrap=bootstrap
            )
        grow = functools.partial(growth.grow, training, batch.tree_params)
        if self.verbose:
            with progress_bar(len(batch.seeds)) as advance:
                trees = self._grow(replace(request, on_progress=advance), grow, training.backend)
        else:
            trees = self._grow(request, grow, training.backend)
        added = training.model_of(trees, binned)
        if model is None:
            return added
        model = with_second_shares(model)
        return model._replace(
            trees=join_trees([model.trees, trees], training.n_threads),
            fingerprint=model.fingerprint if model.fingerprint == added.fingerprint else None,
        )

    def _grow(
        self, request: GrowRequest, grow: Callable[[GrowRequest], Trees], backend: str
    ) -> Trees:
        return grow(request)

    def _recipes(self) -> list[TreeParams]:
        return [batch.tree_params for batch, _ in _members(self._batches)]

    @property
    def estimator_(self) -> BaseTree:
        """An unfitted tree with the settings of the trees that were grown last."""
        self._fitted_model()
        return self._tree_class(**self._batches[-1].parameters)

    @property
    def estimators_(self) -> tuple[BaseTree, ...]:
        """The fitted trees, as views of the forest's arrays. Indexing the forest gives them too."""
        model = self._fitted_model()
        built = self._built
        if "estimators_" not in built:
            built["estimators_"] = tuple(
                self._tree_class(**batch.parameters, random_state=seed)._become_tree(
                    model._replace(trees=take_tree(model.trees, number)), batch.tree_params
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
        trees = self.estimators_
        built = self._built
        if "importances" not in built:
            # Throwaway views, so that the per-node arrays of all trees are never held at once.
            shares = run_jobs(
                lambda tree: tree._make_view().compute_feature_importances(),
                trees,
                choose_threads(self.n_jobs),
            )
            total = np.sum(shares, axis=0)
            built["importances"] = total / (total.sum() or 1)
        return built["importances"].copy()

    def apply(self, X: Any) -> np.ndarray:
        """(n_rows, n_trees) the index of each row's leaf in each tree's `tree_`."""
        if is_on_cluster(X):
            return map_partitions(BaseForest.apply, self, X)
        leaves = self._find_leaves(X).astype(np.intp, copy=False)
        trees = self.estimators_

        def renumber(number: int) -> None:
            leaves[:, number] = trees[number].tree_.node_ids(leaves[:, number])

        run_jobs(renumber, range(len(trees)), choose_threads(self.n_jobs))
        return leaves

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """(n_rows, n_nodes) CSR matrix of the nodes passed, and where each tree's nodes start."""
        from scipy import sparse

        check_local(X, "decision_path")
        leaves = self.apply(X).T
        paths = [
            t.tree_.decision_path(own) for t, own in zip(self.estimators_, leaves, strict=True)
        ]
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    def __len__(self) -> int:
        return count_trees(self._fitted_model().trees)

    def __bool__(self) -> bool:
        return True  # Otherwise `if forest:` would ask an unfitted one for its length.

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]


class ForestClassifier(Classifier, BaseForest):
    """A forest of classes, which can balance them within each bootstrap sample."""

    def _balances_each_tree(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _class_weight_of_table(self) -> ClassWeight:
        check_class_weight(self.class_weight, ("balanced", "balanced_subsample"))
        return None if self._balances_each_tree() else self.class_weight

    def _grow(
        self, request: GrowRequest, grow: Callable[[GrowRequest], Trees], backend: str
    ) -> Trees:
        return (
            grow_balanced_trees(request, grow, backend)
            if self._balances_each_tree()
            else grow(request)
        )
