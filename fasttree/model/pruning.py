"""Cut grown trees back: to a depth, by cost and complexity, or to their best splits.

`is_kept` is always (n_nodes,) bool by id: the splits that stay. It includes each one's parent.
"""

from typing import NamedTuple

import numpy as np

from fasttree.criteria import Criterion
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import has_level_set, map_trees
from fasttree.model.summary import TreeSummary, join_ranges
from fasttree_kernels.cpu.model import prune
from fasttree_kernels.records import Trees

_PRIORITY_BITS = 28  # The back ends' leaves agree in more bits than these.
_NOISE = 2.0**-22  # sqrt(gain) / 2 below this share of sqrt(weighted impurity) is only rounding.


# ---- The smaller tree


def _exact_shares(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Merged shares as the ratios of integer weights that they were, so classes tie exactly."""
    class_weights = shares * weights
    rounded = class_weights.round()
    is_integer = np.abs(class_weights - rounded) < 2.0**-44 * class_weights
    return np.where(is_integer, rounded / weights, shares)


class _NewLeaves(NamedTuple):
    """The fields `value` and `link` of NODE for each leaf, and the arrays of `Trees` they use."""

    values: np.ndarray
    links: np.ndarray
    mixed_classes: np.ndarray
    mixed_shares: np.ndarray


def _new_leaves(summary: TreeSummary, is_kept: np.ndarray, leaves: np.ndarray) -> _NewLeaves:
    """The nodes with the ids `leaves`, written as leaves."""
    output_spec = summary.output_spec
    weights = summary.weights[leaves]
    if output_spec.is_scalar:
        values = summary.values[leaves, 0]
        if output_spec.n_classes:
            values = _exact_shares(values, weights)
        return _NewLeaves(values, np.zeros(len(leaves), int), np.empty(0, int), np.empty(0))

    if not output_spec.n_classes:
        lengths = np.full(len(leaves), output_spec.width)
        outputs = np.tile(np.arange(output_spec.width), len(leaves))
        first_entries = lengths.cumsum() - lengths
        return _NewLeaves(first_entries, -lengths, outputs, summary.values[leaves].ravel())

    lists = summary.classes_after_pruning(is_kept)
    starts = lists.starts[leaves]
    lengths = lists.lengths[leaves]
    lengths[lengths == 1] = 0  # A pure leaf has no entries: its value is its class.
    values = np.where(lengths > 0, lengths.cumsum() - lengths, lists.classes[starts])
    entries = join_ranges(starts, lengths)
    shares = _exact_shares(lists.shares[entries], weights.repeat(lengths))
    return _NewLeaves(values, -lengths, lists.classes[entries], shares)


def _take_level_sets(tree: Trees, nodes: np.ndarray) -> np.ndarray:
    """The level sets of `nodes`, copies of some of the tree's, which are changed to point there."""
    if not len(tree.level_sets):
        return tree.level_sets
    all_starts = np.sort(tree.nodes["value"][has_level_set(tree.nodes)])
    bounds = np.append(all_starts, len(tree.level_sets))  # A set ends where the next one begins.
    is_categorical = has_level_set(nodes)
    starts = nodes["value"][is_categorical]
    lengths = (bounds[bounds.searchsorted(starts, "right")] - starts).astype(np.intp)
    nodes["value"][is_categorical] = lengths.cumsum() - lengths
    return tree.level_sets[join_ranges(starts.astype(np.intp), lengths)]


def keep_splits(summary: TreeSummary, is_kept: np.ndarray) -> Trees:
    """The tree of only the `is_kept` splits; the same object if those are all."""
    tree = summary.tree
    split_positions = np.flatnonzero(is_kept[summary.order.ids])
    if len(split_positions) == len(summary.splits):
        return tree

    # The root and the children of the kept splits stay, in their present order.
    left_positions = split_positions + tree.nodes["link"][split_positions]
    positions = np.sort(np.concatenate([[0], left_positions, left_positions + 1]))
    ids = summary.order.ids[positions]
    is_split = is_kept[ids]
    nodes = tree.nodes[positions]
    nodes["link"][is_split] = positions.searchsorted(left_positions) - np.flatnonzero(is_split)

    is_leaf = ~is_split
    leaves = ids[is_leaf]
    new_leaves = _new_leaves(summary, is_kept, leaves)
    nodes["value"][is_leaf] = new_leaves.values
    nodes["link"][is_leaf] = new_leaves.links
    nodes["feature"][is_leaf] = summary.counts[leaves]
    weights = summary.weights[leaves]
    if tree.leaf_weights.dtype.kind == "u":
        weights = weights.astype(np.min_scalar_type(int(weights.max())))
    impurities = np.empty(0) if summary.output_spec.n_classes else summary.impurities[leaves]

    level_sets = _take_level_sets(tree, nodes)
    pruned = Trees(
        nodes=nodes,
        node_starts=np.array([0, len(nodes)]),
        leaf_weights=weights,
        leaf_impurities=impurities,
        mixed_classes=new_leaves.mixed_classes.astype(np.int32),
        mixed_shares=new_leaves.mixed_shares,
        mixed_starts=np.array([0, len(new_leaves.mixed_shares)]),
        set_starts=np.array([0, len(level_sets)]),
        level_sets=level_sets,
    )
    if not summary.uses_medians:
        return pruned
    medians = summary.values[ids].ravel()
    return pruned._replace(node_values=medians, node_impurities=tree.node_impurities[positions])


def _denoised_half_sqrt_gains(summary: TreeSummary) -> np.ndarray:
    """`half_sqrt_gains`, with 0 for what is only rounding, which differs between back ends."""
    splits = summary.splits
    half_sqrt_gains = summary.half_sqrt_gains
    with np.errstate(invalid="ignore"):
        noise = _NOISE * summary.sqrt_weight_shares[splits] * np.sqrt(summary.impurities[splits])
    return np.where((half_sqrt_gains < noise) & np.isfinite(noise), 0.0, half_sqrt_gains)


def _empty_heaps(summary: TreeSummary) -> np.ndarray:
    return np.full((summary.n_nodes, 2), -1)


# ---- Depth


def prune_by_depth(
    tree: Trees, output_spec: OutputSpec, criterion: Criterion, max_depth: int
) -> Trees:
    """One tree without its splits from `max_depth` on; the same object if it has none there."""
    summary = TreeSummary(tree, output_spec, criterion)
    return keep_splits(summary, (summary.order.right >= 0) & (summary.order.depths < max_depth))


def values_as_leaves(summary: TreeSummary) -> np.ndarray:
    """(n_nodes, output_spec.n_sums) what each node would predict as a leaf."""
    output_spec = summary.output_spec
    if not output_spec.n_classes:
        return summary.values
    shares = summary.values if output_spec.is_scalar else summary.class_shares()
    return _exact_shares(shares, summary.weights[:, None])


# ---- Cost and complexity


class _WeakestLinks(NamedTuple):
    """(n_nodes,) arrays by id, as `prune.find_weakest_links` leaves them."""

    gains: np.ndarray
    sizes: np.ndarray
    alphas: np.ndarray


def _weakest_links(summary: TreeSummary, min_alpha: float) -> _WeakestLinks:
    right = summary.order.right
    gains = np.zeros(summary.n_nodes)
    with np.errstate(over="ignore"):
        gains[summary.splits] = np.square(2 * _denoised_half_sqrt_gains(summary))
    sizes = (right >= 0).astype(np.intp)
    alphas = np.zeros(summary.n_nodes)
    tops = np.full_like(right, -1)
    prune.find_weakest_links(right, min_alpha, _empty_heaps(summary), tops, (gains, sizes, alphas))
    return _WeakestLinks(gains, sizes, alphas)


def prune_by_cost(
    trees: Trees, output_spec: OutputSpec, criterion: Criterion, ccp_alpha: float, n_threads: int
) -> Trees:
    """Each tree's smallest subtree that minimises weighted impurity + ccp_alpha * leaves.

    As in scikit-learn, 0 prunes nothing.
    """
    min_alpha = float(ccp_alpha) * prune.SLACK

    def prune_tree(tree: Trees) -> Trees:
        summary = TreeSummary(tree, output_spec, criterion)
        return keep_splits(summary, _weakest_links(summary, min_alpha).alphas > min_alpha)

    return map_trees(prune_tree, trees, n_threads) if ccp_alpha > 0 else trees


def pruning_path(
    tree: Trees, output_spec: OutputSpec, criterion: Criterion
) -> tuple[np.ndarray, np.ndarray]:
    """The steps of cost-complexity pruning.

    Returns
    -------
    ccp_alphas : ndarray of shape (n_steps,)
        0, and then each `ccp_alpha` that removes a branch.
    impurities : ndarray of shape (n_steps,)
        The leaves' total weighted impurity after each step.
    """
    summary = TreeSummary(tree, output_spec, criterion)
    gains, sizes, alphas = _weakest_links(summary, min_alpha=-1.0)
    steps = np.flatnonzero(sizes)
    steps = steps[alphas[steps].argsort(kind="stable")]
    leaf_shares = summary.weights[summary.leaves] / summary.weights[0]
    with np.errstate(over="ignore"):
        unpruned_impurity = (leaf_shares * summary.impurities[summary.leaves]).sum()
        return np.append(0.0, alphas[steps]), np.append(unpruned_impurity, gains[steps]).cumsum()


# ---- Best first


class BestFirst(NamedTuple):
    """A tree of the best splits, and what is needed to tell whether deeper ones could be better.

    Attributes
    ----------
    tree : Trees
        The tree.
    min_gain : float
        The gain of its weakest split; 0 if there is room for more leaves.
    leaf_depths : ndarray of shape (n_leaves,)
        The depth of each leaf.
    max_leaf_gains : ndarray of shape (n_leaves,)
        Each leaf's weighted impurity, which the gain of no split below it could exceed.
    """

    tree: Trees
    min_gain: float
    leaf_depths: np.ndarray
    max_leaf_gains: np.ndarray


def _priorities(summary: TreeSummary) -> np.ndarray:
    """(n_nodes,) `half_sqrt_gains`, rounded so that equal gains tie on every back end."""
    fractions, exponents = np.frexp(_denoised_half_sqrt_gains(summary))
    priorities = np.zeros(summary.n_nodes)
    with np.errstate(over="ignore"):
        leading_bits = np.ldexp(fractions, _PRIORITY_BITS).round()
        priorities[summary.splits] = np.ldexp(leading_bits, exponents - _PRIORITY_BITS)
    return priorities


def keep_best_first(
    tree: Trees, output_spec: OutputSpec, criterion: Criterion, max_leaf_nodes: int
) -> BestFirst:
    """Split the leaf that gains most, from the root on. Ties go to the earlier in preorder."""
    summary = TreeSummary(tree, output_spec, criterion)
    right = summary.order.right
    priorities = _priorities(summary)
    is_kept = np.zeros(summary.n_nodes, bool)
    max_splits = min(int(max_leaf_nodes) - 1, summary.n_nodes)
    prune.pick_best_first(right, priorities, max_splits, _empty_heaps(summary), is_kept)

    splits = np.flatnonzero(is_kept)
    nodes = np.concatenate([[0], splits + 1, right[splits]])
    leaves = nodes[~is_kept[nodes]]
    is_full = len(leaves) == max_leaf_nodes
    min_priority = priorities[splits].min(initial=np.inf) if is_full else 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        sqrt_impurities = summary.sqrt_weight_shares[leaves] * np.sqrt(summary.impurities[leaves])
        max_leaf_gains = np.square(sqrt_impurities)
        min_gain = float(np.square(2 * min_priority))
    return BestFirst(
        keep_splits(summary, is_kept), min_gain, summary.order.depths[leaves], max_leaf_gains
    )
