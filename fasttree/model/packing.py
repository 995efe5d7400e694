"""Put trees end to end, and take them apart."""

from collections.abc import Callable, Sequence

import numpy as np

from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.formulas import lists_levels
from fasttree_kernels.records import CATEGORICAL, FEATURE_MASK, LISTED, Trees
from fasttree_kernels.reference.level_sets import sides_of_levels, write_set

_MIN_BYTES_PER_THREAD = 1 << 20


def concatenate(arrays: Sequence[np.ndarray], n_threads: int = 1) -> np.ndarray:
    """`np.concatenate` of contiguous vectors on several threads, and quick for records."""
    dtype = np.result_type(*{array.dtype for array in arrays})
    # NumPy copies records field by field, so they are copied as bytes.
    copied_dtype = np.dtype(np.uint8) if dtype.names else dtype
    parts = [array.view(copied_dtype) for array in arrays] if dtype.names else arrays
    starts = np.cumsum([0, *map(len, parts)])
    joined = np.empty(starts[-1], copied_dtype)

    def copy(group: tuple[int, int]) -> None:
        first, last = group
        np.concatenate(parts[first:last], out=joined[starts[first] : starts[last]])

    n_threads = min(n_threads, joined.nbytes // _MIN_BYTES_PER_THREAD)
    run_jobs(copy, even_ranges(len(parts), n_threads), n_threads)
    return joined.view(dtype)


def _join_starts(starts_by_part: Sequence[np.ndarray]) -> np.ndarray:
    sizes = [starts[1:] - starts[:-1] for starts in starts_by_part]
    return np.concatenate([[0], *sizes]).cumsum()


def count_trees(trees: Trees) -> int:
    return len(trees.node_starts) - 1


def has_level_set(nodes: np.ndarray) -> np.ndarray:
    """(n,) bool: which of these NODE are categorical splits, whose `value` points at a set."""
    return (nodes["link"] > 0) & (nodes["feature"] & CATEGORICAL != 0)


def with_node_arrays(parts: Sequence[Trees]) -> Sequence[Trees]:
    """If any part has `node_values` or `node_impurities`, fill them in for the others.

    Parts differ in this when a warm start has changed the settings.
    """
    n_values = max(len(part.node_values) // len(part.nodes) for part in parts)
    has_impurities = any(len(part.node_impurities) for part in parts)

    def fill(part: Trees) -> Trees:
        if not len(part.node_values):
            part = part._replace(node_values=part.nodes["value"].repeat(n_values))
        if has_impurities and not len(part.node_impurities):
            part = part._replace(node_impurities=np.zeros(len(part.nodes)))
        return part

    return [fill(part) for part in parts] if n_values else parts


def join_trees(parts: Sequence[Trees], n_threads: int = 1) -> Trees:
    """The trees of all parts, end to end; the same object if there is only one."""
    if len(parts) == 1:
        return parts[0]
    parts = with_node_arrays(parts)
    return Trees._make(
        _join_starts(arrays) if name.endswith("_starts") else concatenate(arrays, n_threads)
        for name, arrays in zip(Trees._fields, zip(*parts, strict=True), strict=True)
    )


def take_tree(trees: Trees, number: int) -> Trees:
    """One tree, as views of the forest's arrays."""
    first, last = trees.node_starts[number : number + 2]
    leaves = slice((first + number) // 2, (last + number + 1) // 2)
    mixed = slice(*trees.mixed_starts[number : number + 2])
    sets = slice(*trees.set_starts[number : number + 2])
    n_values = len(trees.node_values) // len(trees.nodes)
    return Trees(
        nodes=trees.nodes[first:last],
        node_starts=np.array([0, last - first]),
        leaf_weights=trees.leaf_weights[leaves],
        leaf_impurities=trees.leaf_impurities[leaves],
        mixed_classes=trees.mixed_classes[mixed],
        mixed_shares=trees.mixed_shares[mixed],
        mixed_starts=np.array([0, mixed.stop - mixed.start]),
        set_starts=np.array([0, sets.stop - sets.start]),
        level_sets=trees.level_sets[sets],
        node_values=trees.node_values[first * n_values : last * n_values],
        node_impurities=trees.node_impurities[first:last],
    )


def map_trees(change: Callable[[Trees], Trees], trees: Trees, n_threads: int) -> Trees:
    """Apply `change` to each tree, and join the results."""
    changed = run_jobs(lambda t: change(take_tree(trees, t)), range(count_trees(trees)), n_threads)
    return join_trees(changed, n_threads)


def rewrite_level_sets(
    trees: Trees, find_sides: Callable[[np.ndarray, np.void, int], np.ndarray]
) -> Trees:
    """Write every set anew. `find_sides(level_sets, split, feature)` says which levels go right."""

    def rewrite(tree: Trees) -> Trees:
        nodes = tree.nodes.copy()
        sets = [tree.level_sets[:0]]
        n_words = 0
        for position in np.flatnonzero(has_level_set(nodes)):
            node = nodes[position]
            feature = int(node["feature"] & FEATURE_MASK)
            flags, words = write_set(find_sides(tree.level_sets, node, feature))
            node["feature"] = int(node["feature"]) & ~LISTED | flags
            node["value"] = n_words
            sets.append(words)
            n_words += len(words)
        level_sets = np.concatenate(sets)
        return tree._replace(nodes=nodes, set_starts=np.array([0, n_words]), level_sets=level_sets)

    return map_trees(rewrite, trees, 1)


def shorten_level_sets(trees: Trees, n_bins: np.ndarray) -> Trees:
    """Rewrite bit sets as lists where those are shorter. `n_bins` is by feature."""
    if not len(trees.level_sets):
        return trees
    features = trees.nodes["feature"][has_level_set(trees.nodes)] & FEATURE_MASK
    if not lists_levels(0, n_bins[features].max()):
        return trees

    def same_sides(level_sets: np.ndarray, split: np.void, feature: int) -> np.ndarray:
        return sides_of_levels(level_sets, split, int(n_bins[feature]))

    return rewrite_level_sets(trees, same_sides)


def graft(
    top: np.ndarray, top_sets: np.ndarray, places: list[int], subtrees: list[Trees], n_threads: int
) -> Trees:
    """One tree from its upper nodes and the subtrees below them. The inputs are changed.

    Parameters
    ----------
    top : ndarray of shape (n_upper_nodes,), dtype NODE
        The upper nodes, which are unset at `places`.
    top_sets : ndarray of shape (n_words,), dtype int64
        Their level sets.
    places : list of int
        The position in `top` to which each subtree's root moves. Its other nodes follow `top`.
    subtrees : list of Trees
        One tree for each place.
    n_threads : int
        The threads that copy.
    """

    # Leaves' statistics must be in the order of their positions. A subtree that is a single leaf
    # ends up within `top`, so those come first, in the order of their places.
    def rank(number: int) -> tuple[bool, int]:
        return len(subtrees[number].nodes) > 1, places[number]

    order = sorted(range(len(places)), key=rank)
    parts = [subtrees[number] for number in order]
    n_nodes = len(top)
    n_mixed = 0
    n_words = len(top_sets)
    for number, part in zip(order, parts, strict=True):
        place = places[number]
        if n_mixed and len(part.mixed_shares):
            part.nodes["value"][part.nodes["link"] < 0] += n_mixed
        if n_words and len(part.level_sets):
            part.nodes["value"][has_level_set(part.nodes)] += n_words
        top[place] = part.nodes[0]
        if len(part.nodes) > 1:
            top["link"][place] += n_nodes - 1 - place
        n_nodes += len(part.nodes) - 1
        n_mixed += len(part.mixed_shares)
        n_words += len(part.level_sets)
    return Trees(
        nodes=concatenate([top, *(part.nodes[1:] for part in parts)], n_threads),
        node_starts=np.array([0, n_nodes]),
        leaf_weights=concatenate([part.leaf_weights for part in parts], n_threads),
        leaf_impurities=concatenate([part.leaf_impurities for part in parts], n_threads),
        mixed_classes=concatenate([part.mixed_classes for part in parts], n_threads),
        mixed_shares=concatenate([part.mixed_shares for part in parts], n_threads),
        mixed_starts=np.array([0, n_mixed]),
        set_starts=np.array([0, n_words]),
        level_sets=concatenate([top_sets, *(part.level_sets for part in parts)], n_threads),
    )
