"""The reference back end: slow, plain NumPy that the others are checked against."""

import numpy as np

from fasttree.grow.request import GrowRequest
from fasttree.model.packing import join_trees
from fasttree_kernels.records import Trees
from fasttree_kernels.reference.bootstrap import count_draws
from fasttree_kernels.reference.histogram import Quantiser
from fasttree_kernels.reference.tree import Problem, grow_tree


def grow(request: GrowRequest) -> Trees:
    y, n_classes, weights = request.targets
    quantiser = Quantiser(
        request.criterion.name, n_classes, request.has_float_weights(), request.count_bits()
    )
    problem = Problem(
        request.bins,
        y.reshape(len(y), -1),
        quantiser,
        request.params,
        request.feature_constraints(),
    )
    trees = []
    for seed in request.seeds:
        if bootstrap := request.bootstrap:
            weights = count_draws(seed, bootstrap.block_draws(seed), bootstrap.running, len(y))
        row_weights = np.ones(len(y)) if weights is None else weights.astype(np.float64)
        trees.append(grow_tree(problem, row_weights, seed))
        request.on_progress(1)
    return join_trees(trees)
