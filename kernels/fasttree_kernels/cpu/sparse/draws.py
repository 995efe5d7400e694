"""List the features that a sparse node draws, less many that store nothing in its rows."""

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get, int64, prefetch, put
from fasttree_kernels.cpu.node.rows import NodeRows
from fasttree_kernels.cpu.node.state import Draws
from fasttree_kernels.cpu.sparse.bins import SparseFitData
from fasttree_kernels.primitives import select


@inlined
def list_by_draw(
    data: SparseFitData, draws: Draws, key: int, first_draw: int, stop_draw: int, min_cells: int
) -> int:
    """List the features of some draws whose columns have `min_cells`, and return how many."""
    n_features = data.bins.n_features
    columns = data.bins.by_column
    n_draws = stop_draw - first_draw
    for number in range(n_draws):
        feature = first_draw + number
        if data.params.max_features < n_features:
            feature = formulas.shuffled_feature(key, feature, n_features)
        put(draws.features, number, feature)
        prefetch(columns.starts, feature)
    n_listed = 0
    for number in range(n_draws):
        feature = int64(get(draws.features, number))
        first_cell = get(columns.starts, feature)
        prefetch(columns.rows, first_cell)
        put(draws.features, n_listed, feature)
        n_listed += get(columns.starts, feature + 1) - first_cell >= min_cells
    return n_listed


@inlined
def list_by_row(
    data: SparseFitData, draws: Draws, rows: NodeRows, first_draw: int, stop_draw: int
) -> tuple[int, int]:
    """List the features of some draws in which the node has cells.

    Returns how many there are, and the next draw of such a feature, or else `n_features`.
    """
    n_features = data.bins.n_features
    by_row = data.bins.by_row
    next_draw = n_features
    n_listed = 0
    for position in range(rows.n_rows):
        row = get(rows.entries, position).row
        for place in range(get(by_row.starts, row), get(by_row.starts, row + 1)):
            feature = draw = int64(get(by_row.features, place))
            if data.params.max_features < n_features:
                draw = formulas.shuffled_position(rows.task.key, feature, n_features)
            next_draw = min(next_draw, select(draw < stop_draw, n_features, draw))
            if first_draw <= draw < stop_draw and not get(draws.is_listed, feature):
                put(draws.is_listed, feature, True)
                put(draws.features, n_listed, feature)
                n_listed += 1
    for number in range(n_listed):
        put(draws.is_listed, get(draws.features, number), False)
    return n_listed, next_draw
