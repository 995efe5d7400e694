"""The records that growth reads and writes in place: each a class of fields, and its dtype."""

from fasttree_kernels.cpu.compiler.structs import Int32, UInt64, dtype_of

NO_SLOT = -1
NO_ROW = -1
NO_FEATURE = -1


class RowEntry:
    """One row of a tree. Each node owns a range of the tree's entries, in rising order of row.

    Attributes
    ----------
    row
        Its number in the table.
    weight
        Its integer weight or its bootstrap draws; 1 under float weights. Never 0.
    target
        Its first output, or that output's class number.
    """

    row: Int32
    weight: Int32
    target: float


class Task:
    """A node that waits to grow, or is growing.

    Attributes
    ----------
    start, stop
        Its range of row entries.
    depth
    node
        Its place in the array of nodes.
    weight
        Its total weight, in fixed point.
    histogram_number
        Its place among the thread's kept histograms. Its subtree may use those from there on.
    n_dead
        How many features its ancestors found to be constant.
    weight_scale, centre, target_scale, sum_scale
        Its scales, from the quantiser. A `weight_scale` of 0 means that it has none yet.
    root_weight
        The total weight of its tree, unscaled.
    lower, upper
        The bounds that monotonic constraints put on its value.
    key
        The seed of its random draws.
    centre_row
        With several outputs, the row on whose targets its scales are centred.
    has_histogram
        Whether its kept histogram is filled.
    """

    start: int
    stop: int
    depth: int
    node: int
    weight: int
    histogram_number: int
    n_dead: int
    weight_scale: float
    centre: float
    target_scale: float
    sum_scale: float
    root_weight: float
    lower: float
    upper: float
    key: UInt64
    centre_row: Int32
    has_histogram: bool


class Split:
    """The best split of a node so far.

    Attributes
    ----------
    score
        What it competes by; -inf if there is no split. A categorical split's is penalised.
    raw_score
        Its score without the penalty, and after refining.
    rank
        Its feature's random rank. Among equal scores the highest rank wins.
    feature
    cut
        The last bin that goes left, on an ordered feature; wholly, unless it `is_within_bin`.
    threshold
        The last value that goes left, on an ordered feature.
    below_row, above_row
        Unless the first is NO_ROW, the threshold has yet to be set from these two rows' values.
    left_weight
        The weight of its left side, in fixed point.
    direction
        Its feature's monotonic constraint: 1, -1, or 0 for none.
    middle
        Under a constraint, the value between its sides' values.
    is_categorical
    is_within_bin
        Whether the rows of the bin `cut` must be compared with the threshold.
    has_missing
        Whether the node holds NaN in an ordered feature.
    missing_goes_left
        Whether it does, and those rows go left.
    is_weak
        Whether it gains less than `min_impurity_decrease`.
    """

    score: float
    raw_score: float
    rank: int
    feature: int
    cut: int
    threshold: float
    below_row: int
    above_row: int
    left_weight: int
    direction: int
    middle: float
    is_categorical: bool
    is_within_bin: bool
    has_missing: bool
    missing_goes_left: bool
    is_weak: bool


class FeatureScan:
    """One feature of the batch that a node is searching.

    Attributes
    ----------
    feature
    first_slot, n_slots
        Its range of slots in the histogram and in the `ScoreLines`.
    missing_slot
        Which of them holds NaN, counted from `first_slot`; or NO_SLOT.
    score
        Its best score.
    threshold, cut
        For extra trees: the random threshold, and the last bin that it sends left.
    last_slot
        For extra trees: the last occupied slot before NaN's.
    is_ranked
        Whether a slot is the rank of a bin among the node's, and not the bin itself.
    is_window
        Whether the slots are those of the thread's `Window`.
    """

    feature: int
    first_slot: int
    n_slots: int
    missing_slot: int
    score: float
    threshold: float
    cut: Int32
    last_slot: Int32
    is_ranked: bool
    is_window: bool


class ZoomedBin:
    """The range of a node's values in one bin, and the first of the slots that divide it."""

    lowest: float
    highest: float
    first_slot: int


class WindowState:
    """What a `Window` holds.

    Attributes
    ----------
    n_rows
    needed_rows
        The most for which it has needed room.
    coded_feature
        The feature of its `codes`, or NO_FEATURE.
    n_hidden, stand_in
        A sparse search leaves `n_hidden` rows that hold 0 out of the node's entries. The entry at
        the position `stand_in`, which is the last, holds 0 too and stands for them.
    """

    n_rows: int
    needed_rows: int
    coded_feature: int
    n_hidden: int
    stand_in: int


class PendingThreshold:
    """A written split whose two values are on their way into the cache.

    Attributes
    ----------
    node
        Its place in the array of nodes.
    feature, below_row, above_row
        As in `Split`.
    """

    node: int
    feature: int
    below_row: int
    above_row: int


class SearchState:
    """What a search has learned of its node, apart from the best split.

    Attributes
    ----------
    parent_stat
        The unsplit node's value of the statistic that scores take for each side.
    penalty, concentration
        The node's factors of the cardinality penalty.
    weight_squares, target_squares, low_target_squares
        Sums over the node's rows for that penalty, if `has_squares`.
    left_slot, right_slot, right_bin
        The occupied slots on either side of the latest cut between bins to take the lead, and the
        bin in the right one.
    n_read
        How many features the latest batch read together. With it, later steps choose the copy of
        the codes that is still in the cache.
    has_parent_stat, has_penalty
        Whether `parent_stat` and the penalty's factors have been computed yet.
    has_squares
        Set by a driver whose rows lie elsewhere. Otherwise the search adds up the squares itself.
    skips_histogram
        Whether the criterion scores this node's features without a histogram.
    """

    parent_stat: float
    penalty: float
    concentration: float
    weight_squares: int
    target_squares: int
    low_target_squares: int
    left_slot: int
    right_slot: int
    right_bin: int
    n_read: int
    has_parent_stat: bool
    has_penalty: bool
    has_squares: bool
    skips_histogram: bool


class PlaneState:
    """One of the histogram planes that a node uses. Planes that are not listed hold rubbish.

    Attributes
    ----------
    number
        Its place in the histogram. For class planes, that is its class.
    total
        The node's total in it.
    running
        The total of the slots that a scan has passed.
    changed
        A list of its own: entry i is the i-th listed plane that a scan's step changes.
    """

    number: int
    total: float
    running: int
    changed: int


class ClassState:
    """Scratch space by class number.

    Attributes
    ----------
    leaf_weight
        The class's weight in the leaf that is being written.
    seen
        A bit set of its own: entry i has a bit for each class from 64 * i on. 0 between uses.
    """

    leaf_weight: float
    seen: int


class FeatureState:
    """Four lists of the feature sampler, side by side.

    Attributes
    ----------
    shuffled
        The feature at this position of the shuffle. Between nodes, the position itself.
    partner
        The position with which the draw at this position swapped.
    is_dead
        1 if the feature of this number is constant in the node, else 0.
    logged
        The feature at this position of the log of dead features.
    """

    shuffled: Int32
    partner: Int32
    is_dead: Int32
    logged: Int32


class CellLink:
    """A stored cell, by its `offset` in its column, and the `previous` link of its chain."""

    offset: Int32
    previous: Int32


class KeptOwner:
    """The `node` whose cells are in a sparse fit's kept histogram, and its `n_rows`."""

    node: int
    n_rows: int


class DeadLog:
    """The length of the log of dead features."""

    length: int


class Progress:
    """How far `grow_subtrees` has come.

    Attributes
    ----------
    n_roots
        The trees that it has begun.
    n_waiting
        The tasks on the stack.
    n_nodes, n_mixed, n_words
        How much it has written to `nodes`, `mixed_shares` and `level_sets`.
    first_mixed, first_word
        Where the latest tree begins in the last two.
    """

    n_roots: int
    n_waiting: int
    n_nodes: int
    n_mixed: int
    n_words: int
    first_mixed: int
    first_word: int


class FeatureGroup:
    """Features of few values that share a line of a `Tally`.

    Attributes
    ----------
    first_feature
        Where the word of a row begins that holds their codes.
    mask
        Their bytes of that word.
    multiplier
        The masked word times this has their combined code in its highest byte.
    """

    first_feature: int
    mask: int
    multiplier: int


class TallyBand:
    """The singles and groups of a `Tally` to which a block of rows is added in one pass.

    Its first singles come in `n_runs` runs of RUN_LENGTH consecutive features.
    """

    first_feature: int
    last_feature: int
    first_single: int
    n_singles: int
    n_runs: int
    first_group: int
    n_groups: int


class PathCounts:
    """How often each fast path has run on one thread. Tests and profiles read them."""

    presorted_subtrees: int
    tiny_nodes: int
    sorted_nodes: int
    ranked_features: int
    subtractions: int
    tallied_blocks: int
    column_reads: int
    zoomed_features: int
    refinements: int


class Piece:
    """A range of the row entries of a node that several threads partition.

    Attributes
    ----------
    node
        The node's place among those that are being partitioned.
    start, stop
    spare_start
        Where it lies in the spare entries, between the two steps of the partition.
    n_left
        How many of its rows go left.
    left_start, right_start
        Where its two sides end up.
    """

    node: int
    start: int
    stop: int
    spare_start: int
    n_left: int
    left_start: int
    right_start: int


ROW_ENTRY = dtype_of(RowEntry)
TASK = dtype_of(Task)
SPLIT = dtype_of(Split)
FEATURE_SCAN = dtype_of(FeatureScan)
FEATURE_GROUP = dtype_of(FeatureGroup)
TALLY_BAND = dtype_of(TallyBand)
ZOOMED_BIN = dtype_of(ZoomedBin)
WINDOW_STATE = dtype_of(WindowState)
PENDING_THRESHOLD = dtype_of(PendingThreshold)
SEARCH_STATE = dtype_of(SearchState)
PLANE_STATE = dtype_of(PlaneState)
CLASS_STATE = dtype_of(ClassState)
FEATURE_STATE = dtype_of(FeatureState)
CELL_LINK = dtype_of(CellLink)
KEPT_OWNER = dtype_of(KeptOwner)
DEAD_LOG = dtype_of(DeadLog)
PROGRESS = dtype_of(Progress)
PATH_COUNTS = dtype_of(PathCounts)
PIECE = dtype_of(Piece)
