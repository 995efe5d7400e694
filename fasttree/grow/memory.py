"""The bytes that growth on the CPU holds for each row, besides its bins."""

ENTRY_BYTES = 16  # A row entry: the row's number, its integer weight and its first target.

# A tree on a thread of its own: entries, as many spare ones to partition them, and uint32 draws.
TREE_ROW_BYTES = 2 * ENTRY_BYTES + 4

# The least that a fit needs: a target, and one tree that partitions its entries in halves.
FIT_ROW_BYTES = 8 + ENTRY_BYTES + ENTRY_BYTES // 2
