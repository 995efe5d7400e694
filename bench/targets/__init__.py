"""Speed targets of the features around fit and predict. Each module is a suite.

A suite's docstring is its title, and `measure(scale, data)` yields its rows. `scale` is the share
of the full sizes to use, and `data` the folder of real tables, or None.
"""

from collections.abc import Callable
from typing import NamedTuple

from bench import measures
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
    """The seconds alone, for work whose result is not needed."""
    return measures.best_time(work, budget)[0]
