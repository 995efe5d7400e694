"""Tell whether a node zooms into a feature: whether it spans so few bins that it needs values."""

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get
from fasttree_kernels.cpu.node.bins import DenseBins
from fasttree_kernels.cpu.node.rows import NodeRows
from fasttree_kernels.primitives import select

NO_ZOOM = -1

Witnesses = tuple[int, int, int, int]


@inlined
def choose_witnesses(rows: NodeRows) -> Witnesses:
    """Four rows whose codes rule out most features: far apart, as a table may be sorted."""
    entries = rows.entries
    n_rows = min(rows.n_rows, len(entries))  # A driver without rows passes one blank entry.
    last = n_rows - 1
    step = (n_rows * 21) >> 6  # A third.
    return (
        get(entries, 0).row,
        get(entries, step).row,
        get(entries, last - step).row,
        get(entries, last).row,
    )


@inlined
def may_zoom(bins: DenseBins, feature: int, witnesses: Witnesses, n_rows: int) -> bool:
    """False for nearly every feature that the node does not zoom into. It takes no branch."""
    a = bins.code_at(witnesses[0], feature)
    b = bins.code_at(witnesses[1], feature)
    c = bins.code_at(witnesses[2], feature)
    d = bins.code_at(witnesses[3], feature)
    low = min(min(a, b), min(c, d))
    high = max(max(a, b), max(c, d))
    has_missing = high == bins.count_bins(feature)
    return get(bins.is_zoomable, feature) & (has_missing | formulas.zooms(n_rows, low, high))


@inlined
def find_zoom(bins: DenseBins, feature: int, rows: NodeRows) -> int:
    """The node's lowest bin in a zoomable feature if it zooms into that, or else NO_ZOOM.

    Zooming into pure bins would find only the cuts between them.
    """
    view = bundle(bins.choose_view(rows.n_rows, 1))
    missing_code = bins.count_bins(feature)
    low = missing_code
    high = 0
    for position in range(rows.n_rows):
        code = view.code_of(feature, rows.entries, position)
        low = min(low, code)
        high = max(high, select(code == missing_code, 0, code))
        if not formulas.zooms(rows.n_rows, low, high):
            return NO_ZOOM
    for code in range(low, high + 1):
        if not bins.is_pure(feature, code):
            return low
    return NO_ZOOM
