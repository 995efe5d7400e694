"""The features that a node searches: the first `max_features` of a shuffle, and more if need be."""

from fasttree_kernels import formulas
from fasttree_kernels.gpu.compiler.language import Record
from fasttree_kernels.gpu.node.state import Fit


def drawn_feature(fit: Fit, key: int, draw: int) -> int:
    """The feature at place `draw` of a node's shuffle.

    It is traced back through the earlier swaps, so that the shuffle need not be stored.
    """
    n_features = fit.bins.n_features
    if fit.params.max_features == n_features:
        return draw
    if n_features > formulas.MAX_SWAPPED_FEATURES:
        return formulas.shuffled_feature(key, draw, n_features)
    place = formulas.swap_partner(key, draw, n_features)
    for earlier in range(draw - 1, -1, -1):
        if place == formulas.swap_partner(key, earlier, n_features):
            place = earlier
    return place


def count_drawn(fit: Fit, task: Record) -> int:
    """How many features a large node searches in this round."""
    return min(fit.params.max_features, fit.bins.n_features - task.first_draw)
