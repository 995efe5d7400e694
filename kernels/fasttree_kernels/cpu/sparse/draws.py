"""List the features that a sparse node draws, less many that store nothing in its rows."""

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get, int64, prefetch, put
from fasttree_kernels.cpu.node.rows import NodeRows
from fasttree_kernels.cpu.node.state import Draws
from fasttree_kernels.cpu.sparse.bins import SparseFitData, StoredBins, find_cells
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
def suits_pass_by_row(bins: StoredBins, draws: Draws, rows: NodeRows, n_draws: int) -> bool:
    """Whether `list_by_row` is quicker than so many draws, and has room for the node's cells."""
    if rows.n_rows * draws.draws_per_row >= n_draws:
        return False
    n_cells = 0
    for position in range(rows.n_rows):
        row = get(rows.entries, position).row
        n_cells += get(bins.by_row.starts, row + 1) - get(bins.by_row.starts, row)
    return n_cells < len(draws.links)


@inlined
def list_by_row(
    data: SparseFitData, draws: Draws, rows: NodeRows, first_draw: int, stop_draw: int
) -> tuple[int, int]:
    """List the features of some draws in which the node has cells, and chain those cells.

    Returns how many there are, and the next draw of such a feature, or else `n_features`.
    """
    n_features = data.bins.n_features
    by_row = data.bins.by_row
    next_draw = n_features
    n_links = 0
    n_listed = 0
    for position in range(rows.n_rows):
        row = get(rows.entries, position).row
        for place in range(get(by_row.starts, row), get(by_row.starts, row + 1)):
            feature = draw = int64(get(by_row.features, place))
            if data.params.max_features < n_features:
                draw = formulas.shuffled_position(rows.task.key, feature, n_features)
            next_draw = min(next_draw, select(draw < stop_draw, n_features, draw))
            if first_draw <= draw < stop_draw:
                n_links += 1
                link = get(draws.links, n_links)
                link.offset = get(by_row.offsets, place)
                link.previous = get(draws.heads, feature)
                put(draws.heads, feature, n_links)
                put(draws.features, n_listed, feature)
                n_listed += link.previous == 0
    return n_listed, next_draw


@inlined
def take_cells(bins: StoredBins, draws: Draws, rows: NodeRows, feature: int) -> int:
    """Do what `find_cells` does. If the feature has a chain, use that up instead."""
    number = int64(get(draws.heads, feature))
    if number == 0:
        return find_cells(bins, rows, feature)
    put(draws.heads, feature, 0)
    first_cell = get(bins.by_column.starts, feature)
    n_cells = 0
    while number:
        link = get(draws.links, number)
        put(bins.node_cells.cells, n_cells, first_cell + link.offset)
        n_cells += 1
        number = int64(link.previous)
    return n_cells
