"""What the formulas need beyond arithmetic, in NumPy. Numba and CUDA have their own versions."""

from typing import Any

import numpy as np


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true` where the condition holds, else `if_false`. Both are computed: no branch."""
    return np.where(condition, if_true, if_false)[()]


def bits_of(x: Any) -> Any:
    """The int64 with the bits of a float64."""
    return np.asarray(x, np.float64).view(np.int64)[()]


def float_of(bits: Any) -> Any:
    """The float64 with the bits of an int64."""
    return np.asarray(bits, np.int64).view(np.float64)[()]
