"""Cut grown trees back: to a depth, by cost and complexity, or to their best splits."""

from typing import NamedTuple

import numpy as np

from fasttree.criteria import ABSOLUTE_ERROR, Criterion
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import has_set, map_trees
from fasttree.model.summary import Summary, spans
from fasttree_kernels.cpu.model import prune
from fasttree_kernels.records import Trees

_PRIORITY_BITS = 28  # The back ends' leaves agree in more bits than these.
_NOISE = 2.0**-22  # A root gain below this share of the node's root impurity is rounding.


# ---- The smaller tree


def _whole_shares(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Merged shares as the ratios of whole weights that they were, so that classes tie exactly."""
    parts = shares * weights
    whole = parts.round()
    return np.where(np.abs(parts - whole) < 2.0**-44 * parts, whole / weights, shares)


def _leaf_entries(summary: Summary, kept: np.ndarray, leaves: np.ndarray) -> tuple[np.ndarray, ...]:
    """The `value` and `link` of each of the new `leaves`, and their mixed classes and shares."""
    output_spec = summary.output_spec
    weights = summary.weights[leaves]
    if output_spec.is_scalar:
        values = summary.values[leaves, 0]
        values = _whole_shares(values, weights) if output_spec.n_classes else values
        return values, np.zeros(len(leaves), int), np.empty(0, int), np.empty(0)
    if not output_spec.n_classes:
        lengths = np.full(len(leaves), output_spec.width)
        outputs = np.arange(output_spec.width)
        entries = np.tile(outputs, len(leaves)), summary.values[leaves].ravel()
        return lengths.cumsum() - lengths, -lengths, *entries
    lists = summary.classes_below(kept)
    starts = lists.starts[leaves]
    lengths = lists.lengths[leaves]
    lengths[lengths == 1] = 0
    values = np.where(lengths > 0, lengths.cumsum() - lengths, lists.classes[starts])
    slots = spans(starts, lengths)
    shares = _whole_shares(lists.shares[slots], weights.repeat(lengths))
    return values, -lengths, lists.classes[slots], shares


def _move_sets(tree: Trees, nodes: np.ndarray) -> np.ndarray:
    """The level sets of `nodes`, which are some of the tree's and are pointed at them."""
    if not len(tree.level_sets):
        return tree.level_sets
    # A set ends where the next one begins.
    ends = np.append(np.sort(tree.nodes["value"][has_set(tree.nodes)]), len(tree.level_sets))
    owners = has_set(nodes)
    starts = nodes["value"][owners]
    lengths = (ends[ends.searchsorted(starts, "right")] - starts).astype(np.intp)
    nodes["value"][owners] = lengths.cumsum() - lengths
    return tree.level_sets[spans(starts.astype(np.intp), lengths)]


def keep_splits(summary: Summary, kept: np.ndarray) -> Trees:
    """The tree of the splits in `kept` (n_nodes,) bool by id, which has each one's parent too."""
    tree = summary.tree
    ids = summary.order.ids
    parents = np.flatnonzero(kept[ids])
    if len(parents) == len(summary.splits):
        return tree
    firsts = parents + tree.nodes["link"][parents]
    positions = np.sort(np.concatenate([[0], firsts, firsts + 1]))
    nodes = tree.nodes[positions]
    is_leaf = ~kept[ids[positions]]
    nodes["link"][~is_leaf] = positions.searchsorted(firsts) - np.flatnonzero(~is_leaf)
    leaves = ids[positions[is_leaf]]
    values, links, classes, shares = _leaf_entries(summary, kept, leaves)
    nodes["value"][is_leaf] = values
    nodes["link"][is_leaf] = links
    nodes["feature"][is_leaf] = summary.counts[leaves]
    weights = summary.weights[leaves]
    sets = _move_sets(tree, nodes)
    if tree.leaf_weights.dtype.kind == "u":
        weights = weights.astype(np.min_scalar_type(int(weights.max())))
    pruned = Trees(
        nodes=nodes,
        node_starts=np.array([0, len(nodes)]),
        leaf_weights=weights,
        leaf_impurities=np.empty(0)
        if summary.output_spec.n_classes
        else summary.impurities[leaves],
        mixed_classes=classes.astype(np.int32),
        mixed_shares=shares,
        mixed_starts=np.array([0, len(shares)]),
        set_starts=np.array([0, len(sets)]),
        level_sets=sets,
    )
    if summary.criterion != ABSOLUTE_ERROR:
        return pruned
    medians = summary.values[ids[positions]].ravel()
    return pruned._replace(node_values=medians, node_impurities=tree.node_impurities[positions])


def _clear_root_gains(summary: Summary) -> np.ndarray:
    """`root_gains`, with 0 for what is only rounding, which differs between back ends."""
    splits = summary.splits
    roots = summary.root_gains
    with np.errstate(invalid="ignore"):
        noise = _NOISE * summary.root_shares[splits] * np.sqrt(summary.impurities[splits])
    return np.where((roots < noise) & np.isfinite(noise), 0.0, roots)


def _empty_heaps(summary: Summary) -> np.ndarray:
    return np.full((summary.n_nodes, 2), -1)


# ---- Depth


def prune_by_depth(
    tree: Trees, output_spec: OutputSpec, criterion: Criterion, max_depth: int
) -> Trees:
    """One tree without its splits from `max_depth` on; the same object if it has none there."""
    summary = Summary(tree, output_spec, criterion)
    return keep_splits(summary, (summary.order.right >= 0) & (summary.order.depths < max_depth))


def values_as_leaves(summary: Summary) -> np.ndarray:
    """(n_nodes, 1 if head.is_scalar else head.width) what each node would hold as a leaf."""
    output_spec = summary.output_spec
    if not output_spec.n_classes:
        return summary.values
    shares = summary.values if output_spec.is_scalar else summary.class_shares()
    return _whole_shares(shares, summary.weights[:, None])


# ---- Cost and complexity


def _weakest_links(summary: Summary, floor: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    right = summary.order.right
    gains = np.zeros(summary.n_nodes)
    with np.errstate(over="ignore"):
        gains[summary.splits] = np.square(2 * _clear_root_gains(summary))
    links = gains, (right >= 0).astype(np.intp), np.zeros(len(right))
    prune.find_weakest_links(right, floor, _empty_heaps(summary), np.full_like(right, -1), links)
    return links


def prune_by_cost(
    trees: Trees, output_spec: OutputSpec, criterion: Criterion, ccp_alpha: float, n_threads: int
) -> Trees:
    """Each tree's smallest subtree of least weighted impurity + ccp_alpha * leaves.

    As in scikit-learn, 0 prunes nothing.
    """
    floor = float(ccp_alpha) * prune.SLACK

    def cut(tree: Trees) -> Trees:
        summary = Summary(tree, output_spec, criterion)
        _, _, strengths = _weakest_links(summary, floor)
        return keep_splits(summary, strengths > floor)

    return map_trees(cut, trees, n_threads) if ccp_alpha > 0 else trees


def pruning_path(
    tree: Trees, output_spec: OutputSpec, criterion: Criterion
) -> tuple[np.ndarray, np.ndarray]:
    """0 and each `ccp_alpha` that takes a branch, with the weighted impurity of what then stays."""
    summary = Summary(tree, output_spec, criterion)
    gains, sizes, strengths = _weakest_links(summary, -1.0)
    steps = np.flatnonzero(sizes)
    steps = steps[strengths[steps].argsort(kind="stable")]
    shares = summary.weights[summary.leaves] / summary.weights[0]
    with np.errstate(over="ignore"):
        least = (shares * summary.impurities[summary.leaves]).sum()
        return np.append(0.0, strengths[steps]), np.append(least, gains[steps]).cumsum()


# ---- Best first


class BestFirst(NamedTuple):
    """A tree of the best splits.

    least_gain  that of the weakest split in it; 0 if there is room for more
    depths      (n_leaves,) of its leaves
    most_gains  (n_leaves,) their weighted impurities, which no split of theirs could exceed
    """

    tree: Trees
    least_gain: float
    depths: np.ndarray
    most_gains: np.ndarray


def _priorities(summary: Summary) -> np.ndarray:
    """The root gains, rounded so that equal gains tie on every back end."""
    fractions, exponents = np.frexp(_clear_root_gains(summary))
    priorities = np.zeros(summary.n_nodes)
    with np.errstate(over="ignore"):
        whole = np.ldexp(fractions, _PRIORITY_BITS).round()
        priorities[summary.splits] = np.ldexp(whole, exponents - _PRIORITY_BITS)
    return priorities


def keep_best_first(
    tree: Trees, output_spec: OutputSpec, criterion: Criterion, max_leaf_nodes: int
) -> BestFirst:
    """Split the leaf that gains most, from the root on. Ties go to the earlier in preorder."""
    summary = Summary(tree, output_spec, criterion)
    priorities = _priorities(summary)
    kept = np.zeros(summary.n_nodes, bool)
    most = min(int(max_leaf_nodes) - 1, summary.n_nodes)
    prune.pick_best_first(summary.order.right, priorities, most, _empty_heaps(summary), kept)
    splits = np.flatnonzero(kept)
    nodes = np.concatenate([[0], splits + 1, summary.order.right[splits]])
    leaves = nodes[~kept[nodes]]
    least = priorities[splits].min(initial=np.inf) if len(leaves) == max_leaf_nodes else 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        most_gains = np.square(summary.root_shares[leaves] * np.sqrt(summary.impurities[leaves]))
        least_gain = float(np.square(2 * least))
    return BestFirst(
        keep_splits(summary, kept), least_gain, summary.order.depths[leaves], most_gains
    )
