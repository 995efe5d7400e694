"""The reference back end: slow, plain NumPy that the others are checked against."""

import numpy as np

from fasttree.grow.plan import Plan
from fasttree.model.packing import join_trees
from fasttree_kernels.records import Trees
from fasttree_kernels.reference.bootstrap import count_draws
from fasttree_kernels.reference.histogram import Quantiser
from fasttree_kernels.reference.tree import Problem, grow_tree


def grow(plan: Plan) -> Trees:
    y, n_classes, weights = plan.targets
    quantiser = Quantiser(
        plan.rules.criterion, n_classes, plan.has_real_weights(), plan.count_bits()
    )
    problem = Problem(plan.bins, y.reshape(len(y), -1), quantiser, plan.rules, plan.feature_rules())
    trees = []
    for seed in plan.seeds:
        if bootstrap := plan.bootstrap:
            weights = count_draws(seed, bootstrap.block_draws(seed), bootstrap.running, len(y))
        row_weights = np.ones(len(y)) if weights is None else weights.astype(np.float64)
        trees.append(grow_tree(problem, row_weights, seed))
        plan.on_progress(1)
    return join_trees(trees)
