"""The reference back end: slow, plain NumPy that the others are checked against."""

import numpy as np

from fasttree.grow.request import GrowRequest
from fasttree.model.packing import join_trees
from fasttree_kernels.records import Trees
from fasttree_kernels.reference.bootstrap import count_draws
from fasttree_kernels.reference.criteria import find_criterion
from fasttree_kernels.reference.quantiser import Quantiser
from fasttree_kernels.reference.tree import Problem, grow_tree


def make_problem(request: GrowRequest) -> Problem:
    """A request in the reference's terms."""
    values = request.targets.values
    return Problem(
        bins=request.dense_bins,
        lossy_values=request.lossy_values,
        targets=values.reshape(len(values), -1),
        n_classes=request.targets.n_classes,
        criterion=find_criterion(request.criterion.name),
        quantiser=Quantiser(request.has_float_weights(), request.count_bits()),
        params=request.params,
        features=request.feature_constraints(),
    )


def tree_weights(request: GrowRequest, seed: int) -> np.ndarray:
    """(n_rows,) float64: each row's weight in the tree with this seed."""
    n_rows = len(request.targets.values)
    bootstrap = request.bootstrap
    if bootstrap is not None:
        draws = count_draws(seed, bootstrap.block_draws(seed), bootstrap.running, n_rows)
        return draws.astype(np.float64)
    if request.targets.weights is None:
        return np.ones(n_rows)
    return request.targets.weights.astype(np.float64)


def grow(request: GrowRequest) -> Trees:
    """One tree per seed."""
    problem = make_problem(request)
    trees = []
    for seed in request.seeds:
        trees.append(grow_tree(problem, tree_weights(request, seed), seed))
        request.on_progress(1)
    return join_trees(trees)
