"""What a quantile forest predicts from: the kept rows of all leaves, as sparse matrices."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fasttree.model.leaf_rows import LeafRows, distinct_targets, number_leaves
from fasttree.model.model import Model
from fasttree.model.monotonic import leaf_bounds
from fasttree.model.packing import take_tree
from fasttree.model.shared_leaves import as_csr
from fasttree.threads import run_jobs


class Output(NamedTuple):
    """One output's observations.

    Attributes
    ----------
    members : CSR array of shape (n_leaves, n_values), dtype float64
        How many observations of each value a leaf has.
    values : ndarray of shape (n_values,)
        They rise, and may repeat.
    """

    members: csr_array
    values: np.ndarray


def _subsample(tree: LeafRows, counts: np.ndarray, ranks: np.ndarray, seed: int) -> np.ndarray:
    """The rows' weights, once no leaf has more than `max_samples` observations.

    A leaf's observations are sorted, and taken at even steps from a random start. So each is
    equally likely, and the choice does not depend on the order of the rows.
    """
    limit = tree.max_samples
    weights = tree.weights.astype(np.float64)
    if limit is None:
        return weights
    if len(counts) == len(weights):  # Each leaf has one row, so there is nothing to choose.
        return np.minimum(weights, limit)
    starts = counts.cumsum() - counts
    order = np.argsort(np.arange(len(counts)).repeat(counts) << 32 | ranks)
    sorted_weights = weights.take(order)
    running = sorted_weights.cumsum()
    running -= (running - sorted_weights).take(starts).repeat(counts)
    totals = running.take(starts + counts - 1).repeat(counts)
    # NumPy keeps the streams of RandomState and of bit generators the same for ever.
    offsets = np.random.RandomState(np.random.PCG64(seed).jumped()).random_sample(len(counts))
    taken = np.floor(limit * (running / totals) + offsets.repeat(counts)).clip(max=limit)
    new = np.diff(taken, prepend=0)
    new[starts] = taken.take(starts)
    weights[order] = np.where(totals > limit, new, sorted_weights)
    return weights


def _ranks(values: np.ndarray) -> np.ndarray:
    ranks = np.empty(len(values), np.int32)
    ranks[values.argsort(kind="stable")] = np.arange(len(values))
    return ranks


class LeafIndex:
    """The leaves of all trees are numbered end to end, and so are the rows of all fits.

    Attributes
    ----------
    leaf_numbers : ndarray of shape (n_nodes,)
        The number of the leaf at each position of the forest's nodes.
    members : CSR array of shape (n_leaves, n_training_rows), dtype float64
        How many observations of each training row a leaf has.
    sizes : ndarray of shape (n_leaves,)
        Each leaf's observations.
    outputs : list of Output
    """

    def __init__(self, model: Model, n_threads: int) -> None:
        arrays, array_numbers = distinct_targets(model.leaf_rows)
        first_rows = np.cumsum([0, *map(len, arrays)]).tolist()
        targets = np.concatenate(arrays)
        ranks = run_jobs(_ranks, list(targets.T), n_threads)
        seeds = [seed for _, seed in model.batches_and_seeds()]

        def list_tree(number: int) -> tuple[np.ndarray, ...]:
            kept = model.leaf_rows[number]
            leaves = number_leaves(take_tree(model.trees, number))
            rows = kept.rows + first_rows[array_numbers[number]]
            weights = _subsample(kept, leaves.counts, ranks[0].take(rows), seeds[number])
            first_leaf = (int(model.trees.node_starts[number]) + number) // 2
            return leaves.numbers + np.int64(first_leaf), leaves.counts, rows, weights

        by_tree = run_jobs(list_tree, range(model.n_trees), n_threads)
        self.leaf_numbers, counts, rows, weights = map(np.concatenate, zip(*by_tree, strict=True))
        members = as_csr(weights, rows, counts, len(targets))
        members.eliminate_zeros()
        self.members = members
        self.sizes = np.add.reduceat(members.data, members.indptr[:-1])
        if any(params.is_constrained for params in model.tree_params):
            self.outputs = [self._clipped(model, targets[:, 0])]
        else:
            self.outputs = list(map(self._output, targets.T, ranks, [members.indices] * len(ranks)))

    def _output(self, values: np.ndarray, ranks: np.ndarray, entries: np.ndarray) -> Output:
        """`entries` says which of the `values` each entry of `members` has."""
        members = self.members
        by_rank = as_csr(members.data, ranks.take(entries), np.diff(members.indptr), len(values))
        return Output(by_rank, np.sort(values))

    def _clipped(self, model: Model, targets: np.ndarray) -> Output:
        """Each observation is held to the bounds that the monotonic constraints set its leaf."""
        bounds = [
            leaf_bounds(take_tree(model.trees, number), model.output_spec, params.directions)
            for number, params in enumerate(model.tree_params)
        ]
        lower, upper = np.hstack(bounds).repeat(np.diff(self.members.indptr), axis=1)
        values = targets.take(self.members.indices).clip(lower, upper)
        return self._output(values, _ranks(values), np.arange(len(values)))
