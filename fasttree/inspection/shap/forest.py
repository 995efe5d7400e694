"""A model's trees as the SHAP kernels read them."""

import numpy as np

from fasttree.data.table import Table, as_selection
from fasttree.model.model import Model
from fasttree.model.packing import count_trees, take_tree
from fasttree.model.used_features import keep_features, mark_used_features
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.cpu.model.shap.measure import measure_tree
from fasttree_kernels.cpu.model.shap.state import ShapForest

_MIN_NODES_PER_GROUP = 1 << 14
_MAX_GROUPS = 16


class MeasuredForest:
    """A model's trees, and the room that their SHAP values need.

    Attributes
    ----------
    features : ndarray of int
        The features that the kernels see. One that no tree uses has only zeros, so where those are
        most of a table, they are left out.
    arrays : ShapForest
    total : float
        What turns the kernels' sums into means over the trees, by division.
    tree_groups : list of (int, int)
        Ranges of trees whose values are added up apart. They depend only on the model.
    path_features : tuple of int
        For each tree, the most distinct features on one path.
    n_depths, n_slots : int
        The lengths of the kernels' stacks.
    """

    def __init__(self, model: Model, n_threads: int) -> None:
        self.output_spec = model.output_spec
        trees = model.trees
        self.features = np.flatnonzero(mark_used_features(trees, model.schema.n_features))
        if 0 < len(self.features) <= model.schema.n_features // 2:
            trees = keep_features(trees, self.features)
        else:
            self.features = np.arange(model.schema.n_features if len(self.features) else 1)
        n_trees = count_trees(trees)
        scale = 0.5 ** (n_trees.bit_length() + 4)
        self.total = scale * n_trees
        self.arrays = ShapForest(
            nodes=trees.nodes,
            node_starts=trees.node_starts,
            mixed_classes=trees.mixed_classes,
            mixed_shares=trees.mixed_shares,
            mixed_starts=trees.mixed_starts,
            set_starts=trees.set_starts,
            level_sets=trees.level_sets,
            light_shares=np.empty(len(trees.nodes)),
            is_scalar=model.output_spec.is_scalar,
            scale=scale,
        )
        n_groups = min(_MAX_GROUPS, len(trees.nodes) // _MIN_NODES_PER_GROUP)
        self.tree_groups = even_ranges(n_trees, n_groups)

        def measure(number: int) -> tuple[int, int, int]:
            tree = take_tree(model.trees, number)
            weights = tree.leaf_weights.astype(np.float64)
            scratch = np.empty((3, len(tree.nodes)))
            feature_uses = np.zeros(len(self.features), np.int64)
            n_columns = model.output_spec.n_sums
            return measure_tree(self.arrays, number, weights, n_columns, scratch, feature_uses)

        measures = run_jobs(measure, range(n_trees), min(n_threads, n_groups))
        depths, self.path_features, slot_counts = zip(*measures, strict=True)
        self.n_depths = max(depths) + 2  # With depth 0, which stands for no split, and the leaves.
        self.n_slots = max(slot_counts) + 1  # With slot 0, which holds zeros.

    def narrow(self, table: Table) -> tuple[Table, np.ndarray | slice]:
        """The table to read, and where `features` lie in it. A sparse one loses its others."""
        if sparse_table := table.as_sparse_table():
            return sparse_table.take_features(self.features), slice(None)
        return table, as_selection(self.features)
