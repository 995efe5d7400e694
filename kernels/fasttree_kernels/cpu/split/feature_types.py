"""How a feature may split. Where `FitData.features` is None, these compile to constants."""

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get, int64
from fasttree_kernels.records import Features


@inlined
def is_categorical(features: Features | None, feature: int) -> bool:
    if features is None:
        return False
    return get(features.categorical, feature)


@inlined
def direction_of(features: Features | None, feature: int) -> int:
    """A feature's monotonic constraint: 1, -1, or 0 for none."""
    if features is None:
        return 0
    return int64(get(features.directions, feature))
