"""Put trees end to end, and take them apart."""

from collections.abc import Callable, Sequence

import numpy as np

from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.records import CATEGORICAL, Trees

_LEAST_BYTES_PER_THREAD = 1 << 20


def concatenate(arrays: Sequence[np.ndarray], n_threads: int = 1) -> np.ndarray:
    """`np.concatenate` of contiguous vectors on several threads, and quick for records."""
    dtype = np.result_type(*{array.dtype for array in arrays})
    plain = np.dtype(np.uint8) if dtype.names else dtype
    parts = [array.view(plain) for array in arrays] if dtype.names else arrays
    starts = np.cumsum([0, *map(len, parts)])
    joined = np.empty(starts[-1], plain)

    def copy(group: tuple[int, int]) -> None:
        first, last = group
        np.concatenate(parts[first:last], out=joined[starts[first] : starts[last]])

    n_threads = min(n_threads, joined.nbytes // _LEAST_BYTES_PER_THREAD)
    run_jobs(copy, even_ranges(len(parts), n_threads), n_threads)
    return joined.view(dtype)


def _join_starts(starts: Sequence[np.ndarray]) -> np.ndarray:
    sizes = [own[1:] - own[:-1] for own in starts]
    return np.concatenate([[0], *sizes]).cumsum()


def count_trees(trees: Trees) -> int:
    return len(trees.node_starts) - 1


def has_set(nodes: np.ndarray) -> np.ndarray:
    """(n,) bool: which of these NODE split by level, so that their `value` points at a set."""
    return (nodes["link"] > 0) & (nodes["feature"] & CATEGORICAL != 0)


def _with_node_arrays(parts: Sequence[Trees]) -> Sequence[Trees]:
    """A warm start may change the settings. What some trees keep for each node, all must."""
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
    if len(parts) == 1:
        return parts[0]
    parts = _with_node_arrays(parts)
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
        trees.nodes[first:last],
        np.array([0, last - first]),
        trees.leaf_weights[leaves],
        trees.leaf_impurities[leaves],
        trees.mixed_classes[mixed],
        trees.mixed_shares[mixed],
        np.array([0, mixed.stop - mixed.start]),
        np.array([0, sets.stop - sets.start]),
        trees.level_sets[sets],
        trees.node_values[first * n_values : last * n_values],
        trees.node_impurities[first:last],
    )


def map_trees(change: Callable[[Trees], Trees], trees: Trees, n_threads: int) -> Trees:
    """The trees that `change` makes of each single one."""
    changed = run_jobs(lambda t: change(take_tree(trees, t)), range(count_trees(trees)), n_threads)
    return join_trees(changed, n_threads)


def graft(
    top: np.ndarray, top_sets: np.ndarray, places: list[int], subtrees: list[Trees], n_threads: int
) -> Trees:
    """One tree from `top` (n,) NODE, its level sets, and a subtree for each unset place.

    A subtree's root moves to its place, and the rest follows `top`. The inputs are changed.
    """
    # Single leaves come first and in the order of their places, as their statistics must.
    order = sorted(range(len(places)), key=lambda at: (len(subtrees[at].nodes) > 1, places[at]))
    parts = [subtrees[at] for at in order]
    n_nodes = len(top)
    n_mixed = 0
    n_words = len(top_sets)
    for at, part in zip(order, parts, strict=True):
        if n_mixed and len(part.mixed_shares):
            part.nodes["value"][part.nodes["link"] < 0] += n_mixed
        if n_words and len(part.level_sets):
            part.nodes["value"][has_set(part.nodes)] += n_words
        top[places[at]] = part.nodes[0]
        if len(part.nodes) > 1:
            top["link"][places[at]] += n_nodes - 1 - places[at]
        n_nodes += len(part.nodes) - 1
        n_mixed += len(part.mixed_shares)
        n_words += len(part.level_sets)
    return Trees(
        concatenate([top, *(part.nodes[1:] for part in parts)], n_threads),
        np.array([0, n_nodes]),
        concatenate([part.leaf_weights for part in parts], n_threads),
        concatenate([part.leaf_impurities for part in parts], n_threads),
        concatenate([part.mixed_classes for part in parts], n_threads),
        concatenate([part.mixed_shares for part in parts], n_threads),
        np.array([0, n_mixed]),
        np.array([0, n_words]),
        concatenate([top_sets, *(part.level_sets for part in parts)], n_threads),
    )
