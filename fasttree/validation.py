"""The checks of settings that `bin_table` shares with the estimators."""

import math
from typing import Any, NoReturn

import numpy as np

from fasttree.threads import count_threads


def refuse(name: str, value: object, allowed: str) -> NoReturn:
    raise ValueError(f"{name} must be {allowed}, not {value!r}.")


def is_integer(value: Any, least: float = -math.inf) -> bool:
    return isinstance(value, (int, np.integer)) and type(value) is not bool and bool(value >= least)


def choose_threads(n_jobs: Any) -> int:
    if n_jobs is not None and (not is_integer(n_jobs) or n_jobs == 0):
        refuse("n_jobs", n_jobs, "None or an integer other than 0")
    return count_threads(n_jobs)
