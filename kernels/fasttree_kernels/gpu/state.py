"""What the growth kernels read and where they work.

A batch of trees grows level by level. Its rows are `items`: the row number, weight and target of
every drawn row of every tree. There are two buffers of them, and a node owns one range in one
buffer, in rising order of row. A histogram is (n_tried, n_lanes, n_slots) int64 and cumulative
over the slots. A weight lane holds (weight << count_bits) + rows. Regression has a weight lane and
a sum per output; classes have a weight lane each.
"""

from typing import Any

from fasttree_kernels.gpu.compiler.language import record_type
from fasttree_kernels.records import MAX_OUTPUTS

# Kernels' arguments. `Fit` and `Level` are bundles that fasttree/grow/cuda builds.
Array = Any
Record = Any
Fit = Any
Level = Any

NONE = -1
LAST = 2**63 - 1
OWN_ORDER = MAX_OUTPUTS  # Of levels as they are numbered. It follows the orders by an output.

# What a node of the current level is born with. It is void if start == stop. Siblings are
# neighbours.
#   buffer            where its buffer begins among the items
#   order             its place in the finished trees: see `order_of`
#   lowest, highest   see extents.py
#   first_draw        how many of its features have been searched in vain
#   centre_row        with several outputs, the row on whose targets the frame is centred
#   lower, upper      the bounds that constraints set on its value
BIRTH = record_type(
    i8="start stop buffer depth order weight lowest highest first_draw parent_slot centre_row",
    u8="key",
    f8="weight_scale centre target_scale sum_scale root_weight lower upper",
)

# The same, and then what the level finds out.
#   slot         its histogram among the level's, or NONE
#   is_fresh     it has just got a frame
#   is_derived   its histogram is its parent's minus its sibling's
#   feature      the best split's, NONE if there is none, or SEARCH_ON
#   next_bin     the lowest bin above the cut, or else NaN's
#   padding      makes the words even, so that they load in pairs
TASK = record_type(
    BIRTH,
    i8="slot is_fresh is_derived first_piece feature n_left next_bin has_missing cut missing_right "
    "left_weight first_child heaviest coarse_total weight_squares squares low_squares level_order",
    f8="threshold middle padding",
)
SEARCH_ON = -2

# A finished node, or none if `order` is LAST. A leaf has `first_item` >= 0, among both buffers.
# A plain one is pure and has one output, so `value` is its value.
FINISHED = record_type(i8="order child_order feature first_item is_plain", f8="value weight")

# A range of one node's items, for one warp.
PIECE = record_type(i8="task n_left")

# A further range of a large node's items, for one block.
CHUNK = record_type(i8="task number")

COUNTERS = record_type(i8="n_open n_small n_large n_pieces n_chunks")
