"""The record of a fitted model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fasttree.bootstrap import Sampling
from fasttree.criteria import Criterion
from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.model.leaf_rows import LeafRows
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import take_tree
from fasttree.model.precision import DeferredPrecision
from fasttree.model.tree_view import TreeView
from fasttree.threads import run_jobs
from fasttree_kernels.records import FEATURE_MASK, GrowthParams, Trees


class TreeParams(NamedTuple):
    """The checked settings of one tree, with fractions turned into counts.

    `directions` are the monotonic constraints as in `Features`, or None if there are none.
    """

    criterion: Criterion
    growth: GrowthParams
    max_leaf_nodes: int | None
    ccp_alpha: float
    directions: np.ndarray | None

    @property
    def is_constrained(self) -> bool:
        return self.directions is not None and bool(self.directions.any())


class TreeBatch(NamedTuple):
    """The trees that one fit added to a forest. Each warm start adds another batch.

    Attributes
    ----------
    seeds : ndarray of shape (n_trees,), dtype int64
    settings : dict
        The settings that the forest handed down to these trees, as the user gave them.
    """

    seeds: np.ndarray
    settings: dict[str, Any]
    sampling: Sampling


class Model(NamedTuple):
    """A fitted tree or forest. It is one record, so that a predict never sees half a refit.

    Attributes
    ----------
    classes : list of ndarray
        The sorted labels of each output of a classifier. Empty for a regressor.
    fingerprint : str or None
        That of the bin edges, if they lose values and every tree was grown on them.
    tree_params : tuple of TreeParams
        One for each tree.
    batches : tuple of TreeBatch
        Empty for a single tree.
    precision : array-like of shape (n_features,), dtype int8, or None
        How well float32 holds each training column, as from `measure_precision`, if that is known.
    leaf_rows : tuple of LeafRows
        One for each tree of a quantile forest. No other model holds training rows.
    missing_features : ndarray of integers, or None
        The features that were NaN in some training row, rising. None if that is not known.
    """

    trees: Trees
    schema: Schema
    output_spec: OutputSpec
    classes: list[np.ndarray]
    fingerprint: str | None
    tree_params: tuple[TreeParams, ...]
    batches: tuple[TreeBatch, ...] = ()
    precision: np.ndarray | DeferredPrecision | None = None
    leaf_rows: tuple[LeafRows, ...] = ()
    missing_features: np.ndarray | None = None

    @property
    def n_trees(self) -> int:
        return len(self.tree_params)

    @property
    def is_forest(self) -> bool:
        return bool(self.batches)

    def batches_and_seeds(self) -> list[tuple[TreeBatch, int]]:
        """The batch and the seed of each tree of a forest."""
        return [(batch, seed) for batch in self.batches for seed in batch.seeds.tolist()]

    def first_trees(self) -> list[int]:
        """The number of each batch's first tree."""
        sizes = [len(batch.seeds) for batch in self.batches]
        return np.cumsum([0, *sizes])[:-1].tolist()

    def single_tree(self, number: int) -> "Model":
        """One tree as a model of its own, which shares this one's arrays."""
        trees = take_tree(self.trees, number)
        tree_params = (self.tree_params[number],)
        return self._replace(trees=trees, tree_params=tree_params, batches=(), leaf_rows=())

    def split_features(self) -> list[int]:
        """The features that some tree splits, rising."""
        nodes = self.trees.nodes
        features = nodes["feature"][nodes["link"] > 0] & FEATURE_MASK
        return np.flatnonzero(np.bincount(features)).tolist()

    def had_missing(self, feature: int) -> bool | None:
        """Whether some training row had NaN in a feature. None if that is not known."""
        return None if self.missing_features is None else feature in self.missing_features

    def without_unused_levels(self) -> "Model":
        """The model as it is saved and exported. It predicts the same.

        Levels are cells of the training table, so a column that no tree splits keeps none.
        """
        types = self.schema.column_types
        levels = {feature: each for feature, each in types.items() if isinstance(each, Levels)}
        if not levels:
            return self
        unused = levels.keys() - self.split_features()
        withheld = {feature: levels[feature].withhold() for feature in unused}
        return self._replace(schema=replace(self.schema, column_types=types | withheld))

    def view(self, number: int = 0) -> TreeView:
        """A new view of one tree's nodes."""
        params = self.tree_params[number]
        tree = take_tree(self.trees, number)
        schema = self.schema
        return TreeView(
            tree, schema.n_features, self.output_spec, params.criterion, params.directions, schema
        )

    def feature_importances(self, n_threads: int) -> np.ndarray:
        """(n_features,) the mean importances of the trees that split; zeros if none does."""

        def importances_of(number: int) -> tuple[np.ndarray, np.ndarray]:
            # The view is dropped at once, so the per-node arrays of all trees are never all held.
            importances = self.view(number).compute_feature_importances()
            features = np.flatnonzero(importances != 0)  # Of a wide table, a tree uses few.
            return features, importances[features]

        if not self.is_forest:
            return self.view().compute_feature_importances()
        total = np.zeros(self.schema.n_features)
        for features, importances in run_jobs(importances_of, range(self.n_trees), n_threads):
            total[features] += importances
        return total / (total.sum() or 1)

    def all_labels(self) -> np.ndarray:
        """The classes of all outputs in turn. They are objects if those mix text and numbers."""
        if len(self.classes) == 1:
            return self.classes[0]
        kinds = {classes.dtype.kind for classes in self.classes}
        is_mixed = len(kinds) > 1 and not kinds <= set("biuf")
        return np.concatenate(self.classes, dtype=object if is_mixed else None)

    def result_names(self, proba: bool) -> list[str]:
        """The columns of a table of results: each output's prediction, then the shares."""
        n_outputs = self.output_spec.n_outputs
        suffixes = [f"_{output}" for output in range(n_outputs)] if n_outputs > 1 else [""]
        names = [f"prediction{suffix}" for suffix in suffixes]
        for suffix, classes in zip(suffixes, self.classes if proba else [], strict=False):
            names += [f"proba{suffix}_{label}" for label in classes]
        return names
