"""Which of two splits wins, and whether the winner gains enough."""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.state import OpenNode
from fasttree_kernels.records import GrowthParams

NO_SPLIT_RANK = 2**62  # Above every feature's rank, so that no score of -inf wins a tie.


@inlined
def beats(score: float, rank: int, best_score: float, best_rank: int) -> bool:
    """Whether a split wins: by its score, and then by its feature's rank. It takes no branch."""
    return (score > best_score) | ((score == best_score) & (rank > best_rank))


@inlined
def check_gain(criterion: Criterion, params: GrowthParams, node: OpenNode) -> None:
    """Set whether a node's best split `is_weak`."""
    split = node.split
    split.is_weak = False
    if params.min_impurity_decrease > 0.0 and split.score > -np.inf:
        score = split.raw_score if split.is_categorical else split.score
        gain = criterion.gain(node, score) / node.n_outputs
        root_weight = node.task.root_weight * node.task.weight_scale
        split.is_weak = formulas.gains_too_little(gain, root_weight, params.min_impurity_decrease)
