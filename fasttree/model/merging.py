"""Merge pieces of leaves. A piece is a one-leaf tree, made from some of a leaf's rows."""

import numpy as np

from fasttree.criteria import Criterion
from fasttree.model.output_spec import OutputSpec
from fasttree.model.pruning import keep_splits
from fasttree.model.summary import TreeSummary
from fasttree_kernels.records import NODE, Trees


def _tree_of_pieces(pieces: Trees, owners: np.ndarray) -> tuple[Trees, np.ndarray]:
    """One tree with a branch for each owner's pieces, and the positions of the splits above those.

    Split number s has its children at the positions 2s + 1 and 2s + 2. The first splits form a
    spine, from which the branches hang. A branch is a chain of splits with one piece on the left
    of each, and the last piece on the right of the last. For three owners, of the pieces (a), (b,
    c, d) and (e)::

        spine ---- spine ---- e
          |          |
          a        chain ---- chain ---- d
                     |          |
                     b          c
    """
    order = owners.argsort(kind="stable")
    n_pieces = np.bincount(owners)
    owners = owners[order]
    n_spine_splits = len(n_pieces) - 1
    spine = 2 * np.arange(n_spine_splits)

    # For each piece: its rank among its owner's, and where the rest of the chain begins from it on.
    # That is the split that has the piece on its left, or the piece itself if it is the last.
    ranks = np.arange(len(owners)) - (n_pieces.cumsum() - n_pieces)[owners]
    split_numbers = n_spine_splits + np.arange(len(owners)) - owners
    branch_positions = np.minimum(2 * owners + 1, 2 * n_spine_splits)
    chain_positions = np.where(ranks > 0, 2 * split_numbers, branch_positions)
    is_last = ranks == n_pieces[owners] - 1
    leaf_positions = np.where(is_last, chain_positions, 2 * split_numbers + 1)

    leaves = pieces.nodes.copy()
    leaves["value"] += np.where(leaves["link"] < 0, pieces.mixed_starts[:-1], 0)
    nodes = np.zeros(2 * len(owners) - 1, NODE)
    nodes["link"][spine] = 1
    nodes["link"][chain_positions] = leaf_positions - chain_positions
    nodes[leaf_positions] = leaves[order]

    leaf_order = order[leaf_positions.argsort()]
    impurities = pieces.leaf_impurities  # Empty for classes.
    tree = pieces._replace(
        nodes=nodes,
        node_starts=np.array([0, len(nodes)]),
        leaf_weights=pieces.leaf_weights[leaf_order],
        leaf_impurities=impurities[leaf_order] if len(impurities) else impurities,
        mixed_starts=pieces.mixed_starts[[0, -1]],
        set_starts=np.zeros(2, np.int64),
    )
    return tree, spine


def _leaves_as_trees(tree: Trees) -> list[Trees]:
    """A one-leaf tree for each leaf, in the order of their positions."""
    leaves = tree.nodes[tree.nodes["link"] <= 0]
    lengths = -leaves["link"].astype(np.int64)
    starts = np.where(lengths > 0, leaves["value"], 0).astype(np.int64)
    leaves["value"][lengths > 0] = 0
    return [
        tree._replace(
            nodes=leaves[leaf : leaf + 1],
            node_starts=np.array([0, 1]),
            leaf_weights=tree.leaf_weights[leaf : leaf + 1],
            leaf_impurities=tree.leaf_impurities[leaf : leaf + 1],
            mixed_classes=tree.mixed_classes[start : start + length],
            mixed_shares=tree.mixed_shares[start : start + length],
            mixed_starts=np.array([0, length]),
        )
        for leaf, (start, length) in enumerate(zip(starts.tolist(), lengths.tolist(), strict=True))
    ]


def merge_leaves(
    pieces: Trees, owners: np.ndarray, output_spec: OutputSpec, criterion: Criterion
) -> list[Trees]:
    """A one-leaf tree for each owner, merged from its pieces.

    `owners` (n_pieces,) says which leaf each piece belongs to, and holds every number from 0 to
    its largest. Pruning already merges leaves, so the pieces are put in a tree that is then pruned.
    """
    tree, spine = _tree_of_pieces(pieces, owners)
    summary = TreeSummary(tree, output_spec, criterion)
    is_kept = np.zeros(summary.n_nodes, bool)
    is_kept[summary.order.ids[spine]] = True
    return _leaves_as_trees(keep_splits(summary, is_kept))
