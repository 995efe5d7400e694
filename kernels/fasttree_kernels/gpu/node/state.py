"""What the growth kernels read and where they work. fasttree/grow/cuda builds the bundles.

A batch of trees grows depthwise, in rounds. The nodes of one round are the *frontier*, and each
has a TASK record.

A *row entry* is the row number, weight and target of one drawn row of one tree. There are two
buffers of entries. A node owns one range in one buffer, in rising order of row, and partitioning
moves that range to the other buffer.

A histogram holds int64 running sums over the codes, for each drawn feature and stat: see lines.py.
A *weight stat* is (weight << count_bits) + rows. Regression has one weight stat and a sum per
output; classification has a weight stat per class.
"""

from types import ModuleType

from fasttree_kernels.gpu.compiler.language import Array, Bundle, Records, record_type

NONE = -1
INT_MAX = 2**63 - 1

# What a node gets from its parent. Siblings are neighbours in the frontier.
#   start, stop      its range of entries; the task is unused if they are equal
#   buffer           where its buffer begins among the entries
#   order            its place in the finished trees: see `nodes.order_of`
#   weight           in fixed point
#   lowest, highest  the range of its targets: see target_range.py
#   first_draw       how many of its features have been searched and found constant
#   parent_slot      its parent's histogram, among those of the previous round
#   centre_row       with several outputs, the row whose targets are the centres
#   key              the source of its random numbers
#   weight_scale, centre, target_scale, sum_scale   its scales: see quantiser.py
#   root_weight      its tree's weight, unscaled
#   lower, upper     the bounds that monotonic constraints set on its value
INHERITED = record_type(
    i8="start stop buffer depth order weight lowest highest first_draw parent_slot centre_row",
    u8="key",
    f8="weight_scale centre target_scale sum_scale root_weight lower upper",
)

# The same, and then what the round finds out.
#   slot            its histogram among the frontier's, or NONE
#   has_new_scales  it got its scales in this round
#   is_derived      its histogram is its parent's minus its sibling's
#   first_piece     the first of its consecutive PIECE records
#   feature         the best split's, NONE if there is none, or SEARCH_ON
#   cut, missing_right, left_weight, level_order, threshold, middle   that split's: see BEST
#   gain            its fall in weight * impurity, per output
#   n_left          how many entries go left
#   next_bin        the lowest bin above the cut that holds a row, or else NaN's code
#   has_missing     whether a row has NaN in the split's feature
#   first_child     its left child's task in the next frontier
#   heaviest, coarse_total                 steps towards `weight_scale`, for float weights
#   weight_squares, squares, low_squares   sums for the cardinality penalty
# The number of words is even, so that they load in pairs.
TASK = record_type(
    INHERITED,
    i8="slot has_new_scales is_derived first_piece feature n_left next_bin has_missing cut "
    "missing_right left_weight first_child heaviest coarse_total weight_squares squares "
    "low_squares level_order",
    f8="threshold middle gain",
)
SEARCH_ON = -2  # All drawn features are constant in the node, so the next round draws more.

# A finished node, or none if `order` is INT_MAX.
#   child_order     a split's left child's `order`
#   feature, value  as in `records.NODE`, where a leaf's `feature` is its number of rows
#   first_entry     a leaf's, among both buffers; NONE for a split
#   is_plain        the leaf is pure and has one output, so `value` is already its value
FINISHED = record_type(i8="order child_order feature first_entry is_plain", f8="value weight")

# A range of one node's entries that one warp partitions, and how many of them go left.
PIECE = record_type(i8="task n_left")

# A range of a large node's entries that one block adds to the histogram. Chunk 0 is not listed.
CHUNK = record_type(i8="task number")

# The lengths of the frontier's lists.
COUNTERS = record_type(i8="n_open n_tiny n_large n_pieces n_chunks")


class DeviceBins(Bundle):
    """The binned table. Kernels read `codes` only through bins.py."""

    codes: Array  # (n_rows, n_features) uint8 or uint16
    n_features: int
    # As in `records.Edges`.
    starts: Array
    uppers: Array
    centres: Array
    lossless: Array
    missing: Array


# Where one feature's values lie. `number_type` is a place in NUMBER_TYPES, or NONE if it has none.
VECTOR = record_type(i8="address stride number_type")


class DeviceValues(Bundle):
    """The values of lossy features. Kernels read them only through values.py."""

    are_at_hand: bool  # Whether any feature has values. If not, no code for them is compiled.
    vectors: Records  # (n_features,) VECTOR


class DeviceTargets(Bundle):
    """What is learned, and how the rows are weighted."""

    values: Array  # (n_rows, n_outputs) float64, or class numbers as uint8 or int32
    is_multi_output: bool
    n_outputs: int
    n_classes: int  # Of all outputs together; 0 for regression.
    has_weights: int  # 0 if every entry weighs 1.
    has_float_weights: bool  # Float weights need a scale. Integers are used as they are.


class HistogramLayout(Bundle):
    """Which stats a histogram holds, and how a search reads them.

    Searches read either a weight and a sum per output, or a weight per class. Two classes can be
    read in the first way, with the second class's weight as the sum.
    """

    is_regression: bool
    has_sums: bool  # Searches read a weight and sums.
    n_stats: int
    n_weight_stats: int  # The first stats, which add up to a bin's weight.
    width: int  # The most codes, with NaN's, of any feature that is not wide: see lines.py.
    total_width: int  # Of all lines of one stat.
    wide_starts: Array  # (n_features,) int64: the sum of the widths before a wide feature, or NONE
    count_bits: int  # The low bits of a weight stat that count rows; 0 if no count is needed.


class DeviceParams(Bundle):
    """How trees grow."""

    # As in `records.GrowthParams`.
    max_features: int
    random_thresholds: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction: float
    min_impurity_decrease: float
    # As in `records.Features`.
    categorical: Array
    directions: Array
    set_words: int  # The length of a set of levels; 0 if no feature is categorical.
    # Whether to compile the code for categorical features and monotonic constraints. To keep the
    # variants few, these share one, and several outputs always use it.
    is_general: bool


class Tuning(Bundle):
    """How the work is divided. None of this changes the trees."""

    tiny_rows: int  # Nodes up to this size are searched without a histogram.
    piece_rows: int  # The entries of a PIECE: 2 ** piece_shift.
    piece_shift: int
    chunk_rows: int  # The entries of a CHUNK.


class Scratch(Bundle):
    """The two buffers of row entries, end to end. Kernels read them through rows.py."""

    n_entries: int  # In one buffer.
    rows: Array  # (2 * n_entries,) int32
    weights: Array  # (2 * n_entries,) int32 or float64; (1,) if every entry weighs 1
    targets: Array  # (2 * n_entries,) like `DeviceTargets.values`; empty for several outputs
    goes_left: Array  # (n_entries,) bool
    slots: Array  # (n_entries,) uint8, with values: the slots between which a split on them cuts


class Fit(Bundle):
    """Everything that stays the same while one batch of trees grows."""

    criterion: ModuleType  # One of `fasttree_kernels.gpu.criteria`.
    bins: DeviceBins
    values: DeviceValues
    targets: DeviceTargets
    layout: HistogramLayout
    params: DeviceParams
    tuning: Tuning
    scratch: Scratch


class Frontier(Bundle):
    """The nodes of one round, and the lists of work that `nodes.open_nodes` makes for them."""

    tasks: Records  # (n_tasks,) TASK
    n_tasks: int  # Even.
    may_subtract: int  # Whether a histogram may be found as its parent's minus its sibling's.
    finished: Records  # (n_tasks,) FINISHED
    sets: Array  # (n_tasks, 2, set_words) int64: the codes that go left, and those that go right
    counters: Records  # (1,) COUNTERS
    open_tasks: Array  # (n_tasks,) int32: the tasks to search, each also in one of the next two
    tiny_tasks: Array
    large_tasks: Array  # By histogram slot.
    pieces: Records
    chunks: Records
