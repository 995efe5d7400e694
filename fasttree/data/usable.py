"""Arrays in the one form that kernels are compiled for."""

from typing import Any

import numpy as np


def usable(array: Any) -> Any:
    """A plain, contiguous, aligned and writable array: `array` itself if it is one, or None.

    An array that came from another process may be read-only, and kernels would compile again.
    """
    return None if array is None else np.require(array, requirements=["C", "A", "W", "E"])
