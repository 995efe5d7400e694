"""What a quantile forest says of the targets that a row may have: check the arguments, then ask."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fasttree.model import weighted_samples
from fasttree.model.leaf_index import LeafIndex
from fasttree.model.leaf_rows import distinct_targets
from fasttree.model.model import Model
from fasttree.model.predict import visit_leaves
from fasttree.model.proximity import find_nearest
from fasttree.model.shared_leaves import add_leaves
from fasttree.prediction import Query
from fasttree.validation import check_choice, refuse, warn

# Takes weighted samples, their values, and the number in X of each sample's row.
_Statistic = Callable[[csr_array, np.ndarray, np.ndarray], np.ndarray]


def check_quantiles(name: str, quantiles: Any) -> np.ndarray | None:
    """(n_quantiles,), or None for the mean."""
    listed = np.atleast_1d(np.asarray(quantiles, object))
    if listed.tolist() in (["mean"], [None]):
        return None
    are_levels = all(
        isinstance(level, int | float | np.integer | np.floating)
        and not isinstance(level, bool)
        and 0 <= level <= 1
        for level in listed
    )
    if not (are_levels and len(listed)):
        refuse(name, quantiles, 'a number from 0 to 1, a list of those, or "mean"')
    return listed.astype(np.float64)


def _row_numbers(name: str, given: Any, lowest: int, n_rows: int) -> np.ndarray:
    numbers = np.array(list(given) if isinstance(given, Iterable) else given)
    are_integers = numbers.ndim == 1 and (numbers.dtype.kind in "iu" or not len(numbers))
    if not are_integers or ((numbers < lowest) | (numbers >= n_rows)).any():
        raise ValueError(f"{name} must list numbers of training rows, {lowest} to {n_rows - 1}.")
    return numbers.astype(np.intp)


def count_training_rows(model: Model, caller: str) -> int:
    """Refuse a forest whose trees number their rows differently."""
    targets, _ = distinct_targets(model.leaf_rows)
    if len(targets) > 1:
        raise ValueError(f"{caller} needs the same rows in every fit of a warm start.")
    return len(targets[0])


def find_in_bag(query: Query, indices: Any, duplicates: Any) -> np.ndarray:
    """(n_trees, n_rows) bool: whether a tree drew a row of X, or one of its `duplicates`."""
    model = query.model
    if not all(batch.sampling.method or batch.sampling.forgotten for batch in model.batches):
        raise ValueError("oob_score needs bootstrap=True: without it no row is out of bag.")
    n_training_rows = count_training_rows(model, "oob_score")
    n_rows = query.table.shape[0]
    if indices is None:
        if n_rows != n_training_rows:
            raise ValueError(
                f"X has {n_rows:,} rows, but fit had {n_training_rows:,}. With oob_score, pass "
                "the training rows, or say in indices which ones these are."
            )
        _warn_of_other_rows(query)
        indices = slice(n_rows)
    else:
        indices = _row_numbers("indices", indices, -1, n_training_rows)
        if len(indices) != n_rows:
            raise ValueError(f"X has {n_rows:,} rows, but indices has {len(indices):,}.")
    groups = [] if duplicates is None else duplicates
    groups = [_row_numbers("Each of duplicates", rows, 0, n_training_rows) for rows in groups]
    grouped = np.concatenate([np.empty(0, np.intp), *groups])
    if len(np.unique(grouped)) < len(grouped):
        raise ValueError("duplicates must not list a row twice.")
    # Each group's first row stands for all of it. The last entry, for -1, is never drawn.
    leaders = np.arange(n_training_rows + 1)
    for rows in groups:
        leaders[rows] = rows[:1]
    asked = leaders[indices]
    in_bag = np.empty((model.n_trees, n_rows), bool)
    for number, tree in enumerate(model.leaf_rows):
        is_drawn = np.zeros(len(leaders), bool)
        is_drawn[leaders.take(tree.rows)] = True
        is_drawn[leaders.take(tree.weightless_rows)] = True
        in_bag[number] = is_drawn.take(asked)
    if n_lost := np.count_nonzero(in_bag.all(axis=0)):
        warn(
            f"{n_lost} of {n_rows} rows were never out of bag, and have no result. Grow more trees."
        )
    return in_bag


def _warn_of_other_rows(query: Query) -> None:
    """The training rows reach the first tree's leaves in the order in which it lists them."""
    tree = query.model.single_tree(0)
    leaves = tree.view().node_ids(query._replace(model=tree).leaves()[:, 0])
    leaves = leaves.take(query.model.leaf_rows[0].rows)
    n_leaves = len(tree.trees.leaf_weights)
    steps = np.diff(leaves)
    if (steps < 0).any() or np.count_nonzero(steps) != n_leaves - 1:
        warn("X is not the training rows in their order, but oob_score takes it for them.")


class Distributions(NamedTuple):
    """For each row of a query, the training targets in its leaves.

    Attributes
    ----------
    in_bag : ndarray of shape (n_trees, n_rows), dtype bool, or None
        The trees to leave out for each row.
    weighs_leaves : bool
        Whether every leaf weighs the same, and not every observation.
    pools_leaves : bool
        Whether a row's leaves make one sample. Otherwise the results of each are averaged.
    """

    query: Query
    kept: LeafIndex
    in_bag: np.ndarray | None = None
    weighs_leaves: bool = False
    pools_leaves: bool = True

    def quantiles(self, levels: np.ndarray | None, interpolation: Any) -> np.ndarray:
        """(n_rows, n_outputs, n_levels), or the means if `levels` is None."""
        check_choice("interpolation", interpolation, weighted_samples.INTERPOLATIONS)

        def statistic(samples: csr_array, values: np.ndarray, _: np.ndarray) -> np.ndarray:
            if levels is None:
                return weighted_samples.means(samples, values)
            return weighted_samples.quantiles(samples, values, levels, interpolation)

        width = 1 if levels is None else len(levels)
        return self._compute([statistic] * len(self.kept.outputs), width)

    def ranks(self, y: np.ndarray, kind: Any) -> np.ndarray:
        """(n_rows, n_outputs, 1) the ranks of y (n_rows, n_outputs)."""
        check_choice("kind", kind, weighted_samples.RANK_KINDS)
        if y.shape[1] != len(self.kept.outputs):
            raise ValueError(f"y has {y.shape[1]} outputs, but fit had {len(self.kept.outputs)}.")

        def ranking(scores: np.ndarray) -> _Statistic:
            return lambda samples, values, rows: weighted_samples.ranks(
                samples, values, scores.take(rows), kind
            )

        return self._compute(list(map(ranking, y.T)), 1)

    def nearest(self, n_neighbors: int | None) -> list[csr_array]:
        """Consecutive blocks of each row's training rows, by falling number of observations."""
        count_training_rows(self.query.model, "proximity_counts")
        found = {}

        def on_block(rows: slice, leaves: np.ndarray, factors: np.ndarray) -> None:
            found[rows.start] = find_nearest(self.kept.members, leaves, factors, n_neighbors)

        self._visit(on_block)
        return [block for start in sorted(found) for block in found[start]]

    def _visit(self, on_block: Callable[[slice, np.ndarray, np.ndarray], None]) -> None:
        """Call `on_block(rows, leaves, factors)`, with the last two as `add_leaves` takes them."""
        model, table, n_threads, backend = self.query

        def visit(rows: slice, positions: np.ndarray) -> None:
            nodes = positions + model.trees.node_starts[:-1, None]
            leaves = np.ascontiguousarray(self.kept.leaf_numbers.take(nodes).T)
            factors = np.ones(leaves.shape)
            if self.in_bag is not None:
                factors[self.in_bag[:, rows].T] = 0
            if self.weighs_leaves and self.pools_leaves:
                # Each leaf gets the mean size, so the number of observations stays.
                sizes = self.kept.sizes.take(leaves)
                mean_sizes = (factors * sizes).sum(axis=1) / factors.sum(axis=1).clip(1)
                factors *= mean_sizes[:, None] / sizes
            on_block(rows, leaves, factors)

        visit_leaves(model.trees, table, n_threads, backend, visit)

    def _compute(self, statistics: list[_Statistic], width: int) -> np.ndarray:
        """(n_rows, n_outputs, width) each output's statistic. NaN for a row without a tree."""
        results = np.zeros((self.query.table.shape[0], len(statistics), width))

        def add(rows: np.ndarray, leaves: np.ndarray, factors: np.ndarray, shares: Any) -> None:
            for number, (members, values) in enumerate(self.kept.outputs):
                for block, samples in add_leaves(members, leaves, factors):
                    found = statistics[number](samples, values, rows[block])
                    results[rows[block], number] += shares[block, None] * found

        def on_block(block: slice, leaves: np.ndarray, factors: np.ndarray) -> None:
            rows = np.arange(block.start, block.stop)
            n_trees = np.count_nonzero(factors, axis=1)
            results[rows[n_trees == 0]] = np.nan
            trees = range(leaves.shape[1])
            groups = [slice(None)] if self.pools_leaves else [slice(t, t + 1) for t in trees]
            shares = np.ones(len(rows)) if self.pools_leaves else 1 / n_trees.clip(1)
            for group in groups:
                used = np.flatnonzero(factors[:, group].any(axis=1))
                if len(used):
                    add(rows[used], leaves[used, group], factors[used, group], shares[used])

        self._visit(on_block)
        return results
