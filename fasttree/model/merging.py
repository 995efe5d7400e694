"""Merge leaves that were each written from a share of a node's rows."""

import numpy as np

from fasttree.criteria import Criterion
from fasttree.model.output_spec import OutputSpec
from fasttree.model.pruning import keep_splits
from fasttree.model.summary import Summary
from fasttree_kernels.records import NODE, Trees


def _hang(pieces: Trees, owners: np.ndarray) -> tuple[Trees, np.ndarray]:
    """One tree with a branch for each owner's pieces, and the positions of the splits above those.

    Split number s has its children at 2s + 1 and 2s + 2. The first ones form a spine, and each
    branch is a chain that sheds a piece to the left at every split.
    """
    order = owners.argsort(kind="stable")
    sizes = np.bincount(owners)
    owners = owners[order]
    n_spine = len(sizes) - 1
    ranks = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
    numbers = n_spine + np.arange(len(owners)) - owners
    places = np.where(ranks > 0, 2 * numbers, np.minimum(2 * owners + 1, 2 * n_spine))
    is_last = ranks == sizes[owners] - 1
    spine = 2 * np.arange(n_spine)
    positions = np.where(is_last, places, 2 * numbers + 1)

    leaves = pieces.nodes.copy()
    leaves["value"] += np.where(leaves["link"] < 0, pieces.mixed_starts[:-1], 0)
    nodes = np.zeros(2 * len(owners) - 1, NODE)
    nodes["link"][spine] = 1
    nodes["link"][places] = positions - places
    nodes[positions] = leaves[order]
    order = order[positions.argsort()]
    return pieces._replace(
        nodes=nodes,
        node_starts=np.array([0, len(nodes)]),
        leaf_weights=pieces.leaf_weights[order],
        leaf_impurities=pieces.leaf_impurities[order[: len(pieces.leaf_impurities)]],
        mixed_starts=pieces.mixed_starts[[0, -1]],
        set_starts=np.zeros(2, np.int64),
    ), spine


def merge_leaves(
    pieces: Trees, owners: np.ndarray, output_spec: OutputSpec, criterion: Criterion
) -> list[Trees]:
    """A one-leaf tree for each owner, from one-leaf `pieces`. `owners` holds every number from 0.

    Pruning already merges leaves, so the pieces are hung on a tree, which is then cut back.
    """
    tree, spine = _hang(pieces, owners)
    summary = Summary(tree, output_spec, criterion)
    kept = np.zeros(summary.n_nodes, bool)
    kept[summary.order.ids[spine]] = True
    tree = keep_splits(summary, kept)
    nodes = tree.nodes[tree.nodes["link"] <= 0]
    lengths = -nodes["link"].astype(np.int64)
    firsts = np.where(lengths > 0, nodes["value"], 0).astype(np.int64)
    nodes["value"][lengths > 0] = 0
    return [
        tree._replace(
            nodes=nodes[at : at + 1],
            node_starts=np.array([0, 1]),
            leaf_weights=tree.leaf_weights[at : at + 1],
            leaf_impurities=tree.leaf_impurities[at : at + 1],
            mixed_classes=tree.mixed_classes[first : first + length],
            mixed_shares=tree.mixed_shares[first : first + length],
            mixed_starts=np.array([0, length]),
        )
        for at, (first, length) in enumerate(zip(firsts.tolist(), lengths.tolist(), strict=True))
    ]
