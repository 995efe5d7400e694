"""Run GIL-free kernels on a shared thread pool that survives forks and Ctrl-C."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import joblib

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_THREADS = 4096
_current = threading.local()


class _Abandoned(Exception):
    """Another job of the same `run_jobs` call has failed."""


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # Threads start only when none is idle, so concurrent callers never wait for each other.
    return ThreadPoolExecutor(_MOST_THREADS, "fasttree")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)

_usable_cores = functools.cache(joblib.cpu_count)


def count_threads(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for. None is every core that this process may use."""
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MOST_THREADS)
    cores = _usable_cores()
    # joblib shares the cores among its worker processes through this variable.
    limit = os.environ.get("NUMBA_NUM_THREADS", "")
    if limit.isdigit():
        cores = min(cores, int(limit))
    return max(1, cores if n_jobs is None else cores + 1 + int(n_jobs))


def even_ranges(length: int, n_ranges: int, least: int = 1) -> list[tuple[int, int]]:
    """Cut range(length) into at most `n_ranges` (start, stop) pairs of at least `least`."""
    n_ranges = max(1, min(n_ranges, length // least))
    return [(length * i // n_ranges, length * (i + 1) // n_ranges) for i in range(n_ranges)]


def checkpoint() -> None:
    """End the calling job if a `run_jobs` call that it serves has failed. Long jobs call this."""
    if any(getattr(_current, "watched", ())):
        raise _Abandoned


def run_jobs(work: Callable[[Job], Result], jobs: Sequence[Job], n_threads: int) -> list[Result]:
    """`[work(job) for job in jobs]` on up to `n_threads` threads, the caller's among them.

    Ctrl-C is seen between kernel calls, so keep each to a fraction of a second. After an error no
    further job starts, and the error is raised once every thread has let go of the jobs' arrays.
    """
    n_threads = min(n_threads, len(jobs))
    if n_threads <= 1:
        return [work(job) for job in jobs]
    results: list[Any] = [None] * len(jobs)
    numbers = iter(range(len(jobs)))
    failures: list[BaseException] = []
    watched = (*getattr(_current, "watched", ()), failures)

    def drain() -> None:
        outer = getattr(_current, "watched", ())
        _current.watched = watched
        try:
            for number in numbers:
                checkpoint()
                results[number] = work(jobs[number])
        except BaseException as error:
            failures.append(error)
        finally:
            _current.watched = outer

    helpers = []
    try:
        # The pool takes no work once the main thread has ended. The caller then does it all.
        with contextlib.suppress(RuntimeError):
            for _ in range(n_threads - 1):
                helpers.append(_pool().submit(drain))
        drain()
        wait([helper for helper in helpers if not helper.cancel()])
    except BaseException as error:
        failures.append(error)
        wait([helper for helper in helpers if not helper.cancel()])
    if failures:
        raise failures[0]
    return results
