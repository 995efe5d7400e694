"""Speed targets of the features around fit and predict. Each module is a suite.

A suite's docstring is its title, and `measure(scale, data)` yields its rows. `scale` is the share
of the full sizes to use, and `data` the folder of real tables, or None.
"""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from bench.report import seconds


class Row(NamedTuple):
    """`ours` beside `other`'s figure `theirs`; less is better. `remark` gives accuracy or size.

    The target is the least lead, theirs / ours, or with `is_ceiling` the most ours / theirs.
    """

    work: str
    ours: float
    other: str
    theirs: float
    target: float | None = None
    is_ceiling: bool = False
    text: Callable[[float], str] = seconds
    remark: str = ""


def best_time(work: Callable[[], object], budget: float = 2.0) -> float:
    """The best of as many runs as start within `budget` seconds, at most 30."""
    best, deadline = math.inf, time.perf_counter() + budget
    for _ in range(30):
        start = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - start)
        if time.perf_counter() > deadline:
            break
    return best
