"""Find the best split of a few rows, as most nodes of a deep tree have, without their histogram.

So few rows have few subsets. Each is scored once, and every feature looks up the subsets that
its cuts send left. A subset is a byte with a bit per row. A feature's `subsets` are a word of
eight: byte i is what the cut at row i's bin sends left.
"""

import numpy as np

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler.bundles import bundle
from fasttree_kernels.cpu.compiler.dispatch import only_without
from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import (
    after,
    bit_mask,
    compare_pairs,
    count_bits,
    get,
    int64,
    lane,
    load,
    lowest_bit,
    put,
)
from fasttree_kernels.cpu.histogram.build import clear, load_block
from fasttree_kernels.cpu.node.bins import DenseBins, DenseView
from fasttree_kernels.cpu.node.feature_sampling import draw_feature, undo_draws
from fasttree_kernels.cpu.node.interfaces import Criterion
from fasttree_kernels.cpu.node.records import NO_ROW, NO_SLOT
from fasttree_kernels.cpu.node.rows import NodeRows, Vector
from fasttree_kernels.cpu.node.state import FitData, OpenNode, ScoreLines, Scratch
from fasttree_kernels.cpu.split.best_split import (
    NO_SPLIT_RANK,
    beats,
    check_gain,
    threshold_between_rows,
)
from fasttree_kernels.cpu.split.feature_types import is_categorical
from fasttree_kernels.cpu.split.scan import scan_histogram
from fasttree_kernels.cpu.split.value_search import cut_at
from fasttree_kernels.cpu.split.zoom import spans_few_bins
from fasttree_kernels.primitives import select
from fasttree_kernels.records import FEATURE_MASK, MAX_BINS

TINY_ROWS = 8
_FIRST_SUBSET_SLOT = 4  # The slots before it hold all rows, for the node's totals.
TINY_SLOTS = _FIRST_SUBSET_SLOT + 2 ** (TINY_ROWS - 1)
_ROW_NUMBERS = np.arange(TINY_ROWS)
_EVERY_BYTE = 0x0101010101010101
_ALL_PAIRS = -1
# By a node's number of rows, the bits of `compare_pairs` that compare two of them.
_PAIRS_OF_ROWS = np.array(
    [sum((2**n - 1) << 8 * row for row in range(n)) for n in range(TINY_ROWS + 1)], np.uint64
).view(np.int64)


Draws = tuple[int, int]


def _list_subset_slots() -> np.ndarray:
    """The slot that scores each subset: flat (TINY_ROWS + 1, 256), by a node's rows and a byte.

    Subsets stand in the order of the Gray code. One that holds the last row shares the slot of
    its complement, whose score is the same. Bits beyond the node's rows are ignored.
    """
    table = np.zeros((TINY_ROWS + 1, 256), np.uint8)
    for n_rows in range(2, TINY_ROWS + 1):
        steps = np.arange(2 ** (n_rows - 1))
        subsets = steps ^ (steps >> 1)
        complements = 2**n_rows - 1 - subsets
        slots = np.empty(2**n_rows, np.uint8)
        slots[subsets] = slots[complements] = _FIRST_SUBSET_SLOT + steps
        table[n_rows] = np.resize(slots, 256)
    return table.reshape(-1)


_SUBSET_SLOTS = _list_subset_slots()


@inlined
def _score_subsets(
    criterion: Criterion, data: FitData, scratch: Scratch, node: OpenNode, view: DenseView
) -> None:
    """Score the subsets of a node's rows, which it leaves loaded in the block.

    Neighbours in the Gray code differ by one row. So the subsets are the running sums of a made-up
    feature, each of whose slots adds a row or takes one away.
    """
    layout = criterion.layout
    width = layout.slot_width
    block = scratch.block
    histogram = scratch.batch.histogram
    n_rows = node.rows.n_rows
    n_subsets = 1 << (n_rows - 1)
    clear(layout, node.planes, node.n_planes, histogram, _FIRST_SUBSET_SLOT + max(n_subsets, 4))
    for sweep in range(layout.count_sweeps(data.targets)):
        load_block(layout, data, view, node.rows, sweep, block)
        for row in range(n_rows):
            layout.add(histogram, (row & 3) * width, block.stats_of(row))
        for step in range(1, n_subsets):
            row = lowest_bit(step)
            row_leaves = (step & (2 << row)) != 0
            stats = block.stats_of(row)
            stats = select(row_leaves, layout.negate(stats), stats)
            layout.add(histogram, (_FIRST_SUBSET_SLOT + step) * width, stats)
    scan = get(scratch.batch.scans, 0)
    scan.missing_slot = NO_SLOT
    scan.first_slot = 0
    scan.n_slots = _FIRST_SUBSET_SLOT
    node.search.parent_stat = layout.sum_node(criterion, node, histogram, scan)
    scan.first_slot = _FIRST_SUBSET_SLOT
    scan.n_slots = n_subsets
    scan_histogram(criterion, node, histogram, scan, scratch.lines)


@inlined
def _score_of(lines: ScoreLines, slots: np.ndarray, subsets: int, row: int) -> float:
    return get(lines.scores, get(slots, (subsets >> (8 * row)) & 255))


@inlined
def _best_of_four(lines: ScoreLines, slots: np.ndarray, subsets: int) -> float:
    a = _score_of(lines, slots, subsets, 0)
    b = _score_of(lines, slots, subsets, 1)
    c = _score_of(lines, slots, subsets, 2)
    d = _score_of(lines, slots, subsets, 3)
    a = select(a > b, a, b)
    c = select(c > d, c, d)
    return select(a > c, a, c)


@inlined
def _best_score(lines: ScoreLines, slots: np.ndarray, subsets: int, n_rows: int) -> float:
    best = _best_of_four(lines, slots, subsets)
    if n_rows > 4:
        later = _best_of_four(lines, slots, subsets >> 32)
        best = select(best > later, best, later)
    return best


@inlined
def _missing_rows(bins: DenseBins, feature: int, codes: Vector) -> int:
    """The subset of rows that hold NaN, in every byte."""
    return bit_mask(codes == bins.count_bins(feature)) * _EVERY_BYTE


@inlined
def _score_feature(
    bins: DenseBins, lines: ScoreLines, n_rows: int, feature: int, codes: Vector
) -> tuple[float, bool]:
    """A feature's best score, and whether NaN goes left for it."""
    slots = after(_SUBSET_SLOTS, 256 * n_rows)
    subsets = compare_pairs(codes)
    score = _best_score(lines, slots, subsets, n_rows)
    if not get(bins.edges.missing, feature):
        return score, False
    left_score = _best_score(lines, slots, subsets | _missing_rows(bins, feature, codes), n_rows)
    missing_left = left_score > score
    return select(missing_left, left_score, score), missing_left


@inlined
def _shares_a_bin(codes: Vector, n_rows: int) -> bool:
    """Whether two rows have the same code."""
    n_pairs_in_order = count_bits(compare_pairs(codes) & get(_PAIRS_OF_ROWS, n_rows))
    return 2 * n_pairs_in_order > n_rows * (n_rows + 1)


@inlined
def _codes_by_value(
    bins: DenseBins, scratch: Scratch, rows: NodeRows, feature: int, low: int, high: int
) -> Vector:
    """New codes: one for each value in the bins `low` to `high`, and one on either side."""
    column = bundle(bins.values_of(feature))
    values = scratch.window.values
    missing_code = bins.count_bins(feature)
    for position in range(rows.n_rows):
        row = int64(get(rows.entries, position).row)
        code = bins.code_at(row, feature)
        put(values, position, column.value_of(row) if low <= code <= high else np.nan)
    for place in range(TINY_ROWS):
        position = select(place < rows.n_rows, place, 0)
        code = bins.code_at(int64(get(rows.entries, position).row), feature)
        new_code = 1 + count_bits(
            bit_mask(load(values, 0, TINY_ROWS) < get(values, position)) & ((1 << rows.n_rows) - 1)
        )
        new_code = select(code < low, 0, select(code > high, missing_code - 1, new_code))
        put(scratch.batch.codes, place, select(code == missing_code, code, new_code))
    return load(scratch.batch.codes, 0, TINY_ROWS)


@inlined
def _read_cut(bins: DenseBins, lines: ScoreLines, node: OpenNode, codes: Vector) -> int:
    """Set the cut and the left weight of a split whose `raw_score` and side for NaN are known.

    Returns the next code above the cut.
    """
    split = node.split
    n_rows = node.rows.n_rows
    slots = after(_SUBSET_SLOTS, 256 * n_rows)
    missing = (
        _missing_rows(bins, split.feature, codes) if get(bins.edges.missing, split.feature) else 0
    )
    subsets = compare_pairs(codes) | select(split.missing_goes_left, missing, 0)

    # The lowest cut with the best score, packed with its subset in the low byte.
    lowest = MAX_BINS << 8
    for row in range(TINY_ROWS):
        candidate = (int64(lane(codes, row)) << 8) | ((subsets >> (8 * row)) & 255)
        is_best = _score_of(lines, slots, subsets, row) == split.raw_score
        lowest = min(lowest, select(is_best, candidate, lowest))
    cut = lowest >> 8
    left_rows = lowest & 255
    next_bin = MAX_BINS
    for row in range(TINY_ROWS):
        code = int64(lane(codes, row))
        next_bin = min(next_bin, select(code > cut, code, next_bin))

    weight = int64(get(lines.left_weights, get(slots, left_rows)))
    is_complement = ((left_rows >> (n_rows - 1)) & 1) != 0
    split.left_weight = select(is_complement, node.task.weight - weight, weight)
    split.has_missing = missing != 0
    split.cut = cut
    return next_bin


@inlined
def _complete_split(
    bins: DenseBins, scratch: Scratch, node: OpenNode, codes: Vector, is_zoomed: bool
) -> None:
    """Complete a split whose feature, score and side for NaN are known, from its rows' codes."""
    split = node.split
    rows = node.rows
    feature = split.feature
    all_rows = (1 << rows.n_rows) - 1
    split.raw_score = split.score
    split.threshold = np.inf
    split.is_within_bin = False
    split.below_row = NO_ROW
    is_by_value = is_zoomed
    while True:
        next_code = _read_cut(bins, scratch.lines, node, codes)
        if next_code >= bins.count_bins(feature):  # Only NaN goes right.
            split.cut = bins.count_bins(feature) - 1
            return
        if not (is_by_value or bins.needs_values(feature, split.cut, next_code)):
            split.threshold = bins.threshold_between(feature, split.cut, next_code)
            return
        below = bit_mask(codes == split.cut) & all_rows
        above = bit_mask(codes == next_code) & all_rows
        if is_by_value or count_bits(below | above) == 2 or not get(bins.is_zoomable, feature):
            break
        codes = _codes_by_value(bins, scratch, rows, feature, split.cut, next_code)
        split.raw_score, split.missing_goes_left = _score_feature(
            bins, scratch.lines, rows.n_rows, feature, codes
        )
        is_by_value = True
    split.below_row = get(rows.entries, lowest_bit(below)).row
    split.above_row = get(rows.entries, lowest_bit(above)).row
    if is_by_value:
        cut_at(bins, split, threshold_between_rows(bins, feature, split.below_row, split.above_row))


@inlined
def _search_bins(
    data: FitData, scratch: Scratch, node: OpenNode, view: DenseView, offsets: Vector, draws: Draws
) -> tuple[int, bool, bool]:
    """Let a range of the node's feature draws compete with its best split so far, by their bins.

    Features in which zooming could find more cuts are listed in `batch.zoomed`. Returns how many
    those are, whether all rows share one bin in every feature, and whether they differ in a
    categorical one.
    """
    bins = data.bins
    sampler = scratch.sampler
    split = node.split
    key = node.task.key
    n_rows = node.rows.n_rows
    best_score = split.score
    best_rank = split.rank
    best_missing_left = split.missing_goes_left
    pairs_in_all = pairs_in_levels = _ALL_PAIRS
    n_listed = 0
    for position in range(draws[0], draws[1]):
        feature = draw_feature(sampler, data.params.max_features, key, position)
        if get(sampler.states, feature).is_dead:
            continue
        codes = view.gather_vector(feature, offsets)
        if is_categorical(data.features, feature):
            pairs_in_levels &= compare_pairs(codes)
            continue
        put(scratch.batch.zoomed, n_listed, feature)
        n_listed += get(bins.is_zoomable, feature) & _shares_a_bin(codes, n_rows)
        pairs_in_all &= compare_pairs(codes)
        score, missing_left = _score_feature(bins, scratch.lines, n_rows, feature, codes)
        rank = formulas.tie_rank(key, feature)
        wins = beats(score, rank, best_score, best_rank)
        best_rank = select(wins, rank, best_rank)
        best_missing_left = select(wins, missing_left, best_missing_left)
        best_score = select(score > best_score, score, best_score)
    split.score = best_score
    split.rank = best_rank
    split.missing_goes_left = best_missing_left
    return n_listed, pairs_in_all & pairs_in_levels == _ALL_PAIRS, pairs_in_levels != _ALL_PAIRS


@inlined
def _search_features(data: FitData, scratch: Scratch, node: OpenNode, view: DenseView) -> int:
    """Find the feature that sends the best of the scored subsets left. See `search_tiny_node`."""
    bins = data.bins
    split = node.split
    rows = node.rows
    # Copies of the first row fill the vector. They only repeat its cut.
    is_row = load(_ROW_NUMBERS, 0, TINY_ROWS) < rows.n_rows
    offsets = select(
        is_row, load(scratch.block.offsets, 0, TINY_ROWS), get(scratch.block.offsets, 0)
    )
    split.score = -np.inf
    split.rank = NO_SPLIT_RANK
    split.is_categorical = False
    best_of_subsets = get(scratch.batch.scans, 0).score
    zoomed_rank = -1
    zoomed_codes = load(scratch.batch.codes, 0, TINY_ROWS)  # Any vector of their type.
    draws = (0, data.params.max_features)
    while True:
        n_listed, all_are_constant, levels_differ = _search_bins(
            data, scratch, node, view, offsets, draws
        )
        for number in range(n_listed):
            feature = int64(get(scratch.batch.zoomed, number))
            rank = formulas.tie_rank(node.task.key, feature)
            leads = rank == split.rank
            may_win = leads | beats(best_of_subsets, rank, split.score, split.rank)
            if not (may_win and spans_few_bins(bins, feature, rows, rows.n_rows, False)):
                continue
            codes = _codes_by_value(bins, scratch, rows, feature, 0, bins.count_bins(feature) - 1)
            all_are_constant &= compare_pairs(codes) == _ALL_PAIRS
            # These cuts include those between bins, so a feature that leads goes on leading.
            score, missing_left = _score_feature(bins, scratch.lines, rows.n_rows, feature, codes)
            if leads or beats(score, rank, split.score, split.rank):
                split.score = score
                split.rank = zoomed_rank = rank
                split.missing_goes_left = missing_left
                zoomed_codes = codes
        n_drawn = draws[1]
        if not all_are_constant or n_drawn == bins.n_features:
            break
        draws = (n_drawn, n_drawn + 1)
    undo_draws(scratch.sampler, data.params.max_features, n_drawn)

    if split.score > -np.inf:
        split.feature = split.rank & FEATURE_MASK  # A rank ends in its feature.
        is_zoomed = split.rank == zoomed_rank
        codes = select(is_zoomed, zoomed_codes, view.gather_vector(split.feature, offsets))
        _complete_split(bins, scratch, node, codes, is_zoomed)
    return select(levels_differ, n_drawn, 0)


@inlined
def _search_nothing(criterion: Criterion, data: FitData, scratch: Scratch, node: OpenNode) -> int:
    return 0


@only_without("criterion.scores_from_rows", otherwise=_search_nothing)
@inlined
def search_tiny_node(criterion: Criterion, data: FitData, scratch: Scratch, node: OpenNode) -> int:
    """What `search_node` does, for up to TINY_ROWS rows, no random threshold and no constraint.

    A subset has one score whatever the ordered feature, but a categorical one's is penalised. So
    this returns the number of draws whose categorical features must still be searched, or 0.
    """
    view = bundle(data.bins.view_by_row())
    _score_subsets(criterion, data, scratch, node, view)
    n_level_draws = _search_features(data, scratch, node, view)
    check_gain(criterion, data.params, node)
    scratch.path_counts.tiny_nodes += 1
    return n_level_draws
