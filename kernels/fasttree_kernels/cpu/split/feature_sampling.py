"""Which features a node tries: a lazy shuffle, less those that an ancestor found useless."""

from typing import Any

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get, int64
from fasttree_kernels.cpu.grow.state import by_field

# A constraint's direction, LEVELS, or 0.
kind_of = by_field(
    "kinds", lambda data, feature: int64(get(data.kinds, feature)), lambda data, _: 0
)


@inlined
def draw_feature(features: np.ndarray, max_features: int, key: Any, position: int) -> int:
    """A node's next feature. Where all are tried, their order does not matter."""
    if max_features == len(features):
        return position
    partner = formulas.swap_partner(key, position, len(features))
    own = get(features, position)
    other = get(features, partner)
    feature = int64(other.drawn)
    other.drawn = own.drawn
    own.partner = partner
    return feature


@inlined
def undo_draws(features: np.ndarray, max_features: int, n_drawn: int) -> None:
    if max_features < len(features):
        for position in range(n_drawn):
            partner = get(features, position).partner
            get(features, partner).drawn = partner


@inlined
def mark_feature(features: np.ndarray, counters: Any, feature: int, is_dead: bool) -> None:
    """Log a live feature if it cannot split a node, and therefore no part of the node."""
    get(features, feature).is_dead = is_dead
    get(features, counters.n_dead).dead = feature
    counters.n_dead += is_dead


@inlined
def revive_features(features: np.ndarray, counters: Any, n_dead: int) -> None:
    """Cut the log of dead features back to its first `n_dead`."""
    while counters.n_dead > n_dead:
        counters.n_dead -= 1
        get(features, get(features, counters.n_dead).dead).is_dead = 0
