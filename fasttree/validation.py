"""Check the values of settings, and report to the user."""

import inspect
import math
import warnings
from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np

from fasttree.sklearn_conventions import parameter_error
from fasttree.threads import count_threads
from fasttree_kernels.records import MAX_ROWS


def refuse(name: str, value: object, allowed: str) -> NoReturn:
    raise parameter_error(f"{name} must be {allowed}, not {value!r}.")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's program that called into fasttree."""
    stacklevel = 1
    caller = inspect.currentframe()
    while caller and caller.f_globals.get("__name__", "").startswith("fasttree."):
        stacklevel += 1
        caller = caller.f_back
    warnings.warn(message, category, stacklevel=stacklevel)


def is_integer(value: Any, minimum: float = -math.inf) -> bool:
    if type(value) is bool or not isinstance(value, (int, np.integer)):
        return False
    return bool(value >= minimum)


def is_fraction(value: Any, maximum: float = 1.0) -> bool:
    return isinstance(value, (float, np.floating)) and bool(0 < value <= maximum)


def is_flag(value: object) -> bool:
    return isinstance(value, (bool, np.bool_))


def check_flag(name: str, value: object) -> bool:
    if not is_flag(value):
        refuse(name, value, "True or False")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        refuse(name, value, "one of " + ", ".join(map(repr, choices)))
    return value


def check_count(name: str, value: Any, minimum: int) -> int:
    if not is_integer(value, minimum):
        refuse(name, value, f"an integer from {minimum}")
    return int(value)


def check_limit(name: str, value: Any, minimum: int) -> int | None:
    """None, or a count that is capped at the most rows that a table can have."""
    if value is None:
        return None
    if not is_integer(value, minimum):
        refuse(name, value, f"None or an integer from {minimum}")
    return min(int(value), MAX_ROWS)


def check_amount(name: str, value: Any, maximum: float = math.inf) -> float:
    """A finite number from 0 to `maximum`."""
    is_number = isinstance(value, (float, np.floating)) or is_integer(value)
    if not (is_number and 0 <= value <= maximum and value < math.inf):
        allowed = f"in [0, {maximum}]" if maximum < math.inf else "a finite number from 0"
        refuse(name, value, allowed)
    return float(value)


def choose_threads(n_jobs: Any) -> int:
    if n_jobs is not None and (not is_integer(n_jobs) or n_jobs == 0):
        refuse("n_jobs", n_jobs, "None or an integer other than 0")
    return count_threads(n_jobs)
