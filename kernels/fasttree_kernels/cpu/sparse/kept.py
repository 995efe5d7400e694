"""The kept histogram of a sparse fit that tries most features.

It has the stored cells of the features that have many for each bin. A thread has only one, which
passes from a node to its larger child, less the cells of the smaller. So a long branch that peels
off few rows at a time costs only what it peels off.
"""

from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.jit import inlined, kernel
from fasttree_kernels.cpu.compiler.simd import after, get, int64, put
from fasttree_kernels.cpu.histogram.build import block_of, clear, load_block
from fasttree_kernels.cpu.histogram.totals import add_remainder
from fasttree_kernels.cpu.node.interfaces import Layout
from fasttree_kernels.cpu.node.records import FeatureScan, Task
from fasttree_kernels.cpu.node.rows import NodeRows
from fasttree_kernels.cpu.node.state import OpenNode, Scratch
from fasttree_kernels.cpu.sparse.bins import ByColumn, ByRow, KeptSlots, SparseFitData, StoredBins
from fasttree_kernels.primitives import select

NO_OWNER = -1
# A node takes the histogram from a waiting one up to so much larger, which must then fill it again.
# Without it, the node might scan all columns.
_OWNER_ROWS_PER_ROW = 48


@kernel
def find_cell_slots(by_column: ByColumn, by_row: ByRow, kept: KeptSlots) -> None:
    """Write `kept.cell_slots`."""
    unread_slot = get(kept.firsts, 0) - 1
    for place in range(len(kept.cell_slots)):
        feature = get(by_row.features, place)
        first_slot = get(kept.firsts, feature)
        code = get(by_column.codes, get(by_column.starts, feature) + get(by_row.offsets, place))
        has_slots = first_slot < get(kept.firsts, feature + 1)
        put(kept.cell_slots, place, select(has_slots, first_slot + int64(code), unread_slot))


@inlined
def owns_histogram(bins: StoredBins, task: Task) -> bool:
    return bins.kept_owner.node == task.node


@inlined
def is_kept(bins: StoredBins, task: Task, feature: int) -> bool:
    """Whether a node's cells in a feature are in the histogram."""
    firsts = bins.kept.firsts
    return owns_histogram(bins, task) and get(firsts, feature) < get(firsts, feature + 1)


@inlined
def _add_rows(
    layout: Layout, data: SparseFitData, scratch: Scratch, rows: NodeRows, subtracts: bool
) -> None:
    bins = data.bins
    block = scratch.block
    view = bundle(bins.view_by_row())
    for sweep in range(layout.count_sweeps(data.targets)):
        for start in range(0, rows.n_rows, len(block.offsets)):
            block_rows = bundle(block_of(rows, start, block))
            load_block(layout, data, view, block_rows, sweep, block)
            for position in range(block_rows.n_rows):
                stats = block.stats_of(position)
                if subtracts:
                    stats = layout.negate(stats)
                row = get(block_rows.entries, position).row
                for place in range(get(bins.by_row.starts, row), get(bins.by_row.starts, row + 1)):
                    word = int64(get(bins.kept.cell_slots, place)) * layout.slot_width
                    layout.add(scratch.batch.histogram, word, stats)


@inlined
def take_histogram(layout: Layout, data: SparseFitData, scratch: Scratch, node: OpenNode) -> None:
    """Fill the histogram for a large node that lacks it, unless a far larger one is waiting."""
    bins = data.bins
    owner = bins.kept_owner
    is_waiting = owner.node != NO_OWNER and owner.n_rows > _OWNER_ROWS_PER_ROW * node.n_rows
    if node.n_rows < bins.kept.min_rows or is_waiting or owns_histogram(bins, node.task):
        return
    first_slot = int64(get(bins.kept.firsts, 0))
    n_slots = get(bins.kept.firsts, bins.n_features) - first_slot
    slots = after(node.histogram, first_slot * layout.slot_width)
    clear(layout, node.planes, node.n_planes, slots, (n_slots + 3) & -4)
    _add_rows(layout, data, scratch, node.rows, False)
    owner.node = node.task.node
    owner.n_rows = node.n_rows


@inlined
def release_histogram(bins: StoredBins, task: Task) -> None:
    if owns_histogram(bins, task):
        bins.kept_owner.node = NO_OWNER


@inlined
def hand_histogram_down(
    layout: Layout, data: SparseFitData, scratch: Scratch, larger: Task, smaller: NodeRows
) -> None:
    """Give the larger child of the owner the histogram, if it can be of use when its turn comes."""
    owner = data.bins.kept_owner
    owner.n_rows = larger.stop - larger.start
    is_safe = owner.n_rows > _OWNER_ROWS_PER_ROW * smaller.n_rows
    is_wanted = owner.n_rows >= data.bins.kept.min_rows and larger.depth < data.params.max_depth
    owner.node = NO_OWNER
    if is_safe and is_wanted:
        _add_rows(layout, data, scratch, smaller, True)
        owner.node = larger.node


@inlined
def copy_kept_slots(layout: Layout, bins: StoredBins, node: OpenNode, scan: FeatureScan) -> None:
    """Fill a dense feature's slots from the histogram, and add the rows that hold 0."""
    width = layout.slot_width
    first_word = int64(get(bins.kept.firsts, scan.feature)) * width
    clear(layout, node.planes, node.n_planes, node.histogram, (scan.n_slots + 3) & -4)
    for position in range(node.n_planes):
        plane = after(node.histogram, get(node.planes, position).number * layout.plane_size)
        for word in range(scan.n_slots * width):
            put(plane, word, get(plane, first_word + word))
    add_remainder(layout, node, scan, int64(get(bins.by_column.zero_codes, scan.feature)))
