"""Draw the features that a node tries: a lazy shuffle, less those that an ancestor found dead.

A feature is dead in a node if it is constant there, and therefore in every part of the node.
"""

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get, int64
from fasttree_kernels.cpu.node.state import Sampler


@inlined
def draw_feature(sampler: Sampler, max_features: int, key: int, position: int) -> int:
    """A node's feature at the next position of its shuffle. It may be dead."""
    states = sampler.states
    if max_features == len(states):  # All are tried, so their order does not matter.
        return position
    if len(states) > formulas.MAX_SWAPPED_FEATURES:
        return formulas.shuffled_feature(key, position, len(states))
    partner = formulas.swap_partner(key, position, len(states))
    feature = int64(get(states, partner).shuffled)
    get(states, partner).shuffled = get(states, position).shuffled
    get(states, position).partner = partner
    return feature


@inlined
def undo_draws(sampler: Sampler, max_features: int, n_drawn: int) -> None:
    """Put the shuffle back in order for the next node."""
    states = sampler.states
    if max_features < len(states) <= formulas.MAX_SWAPPED_FEATURES:
        for position in range(n_drawn):
            partner = get(states, position).partner
            get(states, partner).shuffled = partner


@inlined
def mark_feature(sampler: Sampler, feature: int, is_dead: bool) -> None:
    """Note whether a feature that was live has turned out dead. It takes no branch."""
    get(sampler.states, feature).is_dead = is_dead
    get(sampler.states, sampler.dead_log.length).logged = feature
    sampler.dead_log.length += is_dead


@inlined
def revive_features(sampler: Sampler, n_dead: int) -> None:
    """Cut the log of dead features back to its first `n_dead`."""
    log = sampler.dead_log
    while log.length > n_dead:
        log.length -= 1
        feature = get(sampler.states, log.length).logged
        get(sampler.states, feature).is_dead = 0
