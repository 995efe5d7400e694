"""The bytes that growth on the CPU holds for each row, besides its bins."""

ITEM_BYTES = 16  # The row's number and whole weight, and its first target.

# A tree on a thread of its own: items, as many spare ones to partition them, and uint32 draws.
TREE_ROW_BYTES = 2 * ITEM_BYTES + 4

# The least that a fit needs: a target, and one tree that partitions its items in halves.
FIT_ROW_BYTES = 8 + ITEM_BYTES + ITEM_BYTES // 2
