"""Reads that the kernels on fitted trees share."""

from typing import Any

import numpy as np

from fasttree_kernels.cpu.compiler.jit import inlined
from fasttree_kernels.cpu.compiler.simd import get


@inlined
def record_at(records: np.ndarray, index: int) -> Any:
    """records[index], to read or write its fields. Unsigned, an index needs no test of its sign."""
    return records[np.uint64(index)]


@inlined
def bit_at(words: np.ndarray, index: int) -> int:
    """Bit number `index` of int64 words laid end to end."""
    return (get(words, index >> 6) >> (index & 63)) & 1
