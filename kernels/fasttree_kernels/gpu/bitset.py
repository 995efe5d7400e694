"""Sets of bin codes, as a bit per code in int64 words."""

from fasttree_kernels.gpu.compiler.language import Array, atomic_or


def is_in_set(words: Array, code: int) -> bool:
    return (words[code >> 6] >> (code & 63)) & 1 != 0


def add_to_set(words: Array, first_word: int, code: int) -> None:
    """Set a bit of the set that begins at `words[first_word]`. Threads may do so at once."""
    atomic_or(words, first_word + (code >> 6), 1 << (code & 63))
