"""Find the features that have missing values in training, for which rules say "or missing"."""

from functools import partial

import numpy as np

from fasttree.binning.sparse_forms import features_of_cells
from fasttree.device import to_host
from fasttree.training.training_set import TrainingSet
from fasttree_kernels.records import Bins, SparseBins


def _has_missing(
    features: np.ndarray, missing_codes: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each of `features`, whether a row of positive weight has its code for NaN."""
    is_missing = to_host(codes)[:, features] == missing_codes
    return is_missing[weights > 0].any(axis=0)


def find_missing_features(bins: Bins | SparseBins, training_set: TrainingSet) -> np.ndarray:
    """The features in which a row of positive weight has NaN, rising."""
    features = np.flatnonzero(bins.edges.missing)
    executor = training_set.executor
    counted = executor.table.counted
    if counted is None or not len(features):
        return features
    # The edges also mark NaN in rows of weight 0, so the codes must tell.
    missing_codes = np.diff(bins.edges.starts)
    if isinstance(bins, SparseBins):
        cell_features = features_of_cells(bins.starts)
        is_missing = bins.codes == missing_codes[cell_features]
        return np.unique(cell_features[is_missing & counted[bins.rows]])
    in_block = partial(_has_missing, features, missing_codes[features])
    by_block = executor.blocks.map(in_block, [bins.codes, training_set.targets.weights])
    return features[np.any(by_block, axis=0)]
