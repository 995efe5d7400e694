"""Run GIL-free kernels on a shared thread pool that survives forks and Ctrl-C."""

import contextlib
import functools
import heapq
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import joblib

Job = TypeVar("Job")
Result = TypeVar("Result")

_MAX_THREADS = 4096
_SECONDS_PER_WAIT = 0.05  # An idle thread then looks whether another has failed.


class _ThreadState(threading.local):
    # The lists of errors of the nested `run_jobs` calls that this thread is working for.
    error_lists: tuple[list[BaseException], ...] = ()


_thread_state = _ThreadState()


class _Cancelled(Exception):
    """Another job of the same `run_jobs` call has failed."""


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # Threads start only when none is idle, so concurrent callers never wait for each other.
    return ThreadPoolExecutor(_MAX_THREADS, "fasttree")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)

_usable_cores = functools.cache(joblib.cpu_count)


def count_threads(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for. None and -1 mean every core that this process may use."""
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MAX_THREADS)
    cores = _usable_cores()
    # joblib shares the cores among its worker processes through this variable.
    limit = os.environ.get("NUMBA_NUM_THREADS", "")
    if limit.isdigit():
        cores = min(cores, int(limit))
    n_spared = 0 if n_jobs is None else -1 - int(n_jobs)  # -2 means all cores but one.
    return max(1, cores - n_spared)


def even_ranges(length: int, n_ranges: int, min_length: int = 1) -> list[tuple[int, int]]:
    """Cut range(length) into at most `n_ranges` (start, stop) pairs, none below `min_length`."""
    n_ranges = max(1, min(n_ranges, length // min_length))
    return [(length * i // n_ranges, length * (i + 1) // n_ranges) for i in range(n_ranges)]


def raise_if_cancelled() -> None:
    """End the calling job if a `run_jobs` call that it serves has failed. Long jobs call this."""
    if any(_thread_state.error_lists):
        raise _Cancelled


def run_jobs(work: Callable[[Job], Result], jobs: Sequence[Job], n_threads: int) -> list[Result]:
    """`[work(job) for job in jobs]` on up to `n_threads` threads, the caller's among them.

    Ctrl-C is seen between kernel calls, so keep each to a fraction of a second. After an error no
    further job starts, and the error is raised once every thread has let go of the jobs' arrays.
    """
    n_threads = min(n_threads, len(jobs))
    if n_threads <= 1:
        return [work(job) for job in jobs]
    results: list[Any] = [None] * len(jobs)
    job_numbers = iter(range(len(jobs)))
    numbers_lock = threading.Lock()  # Without the GIL, two threads could get the same number.
    errors: list[BaseException] = []
    error_lists = (*_thread_state.error_lists, errors)

    def next_number() -> int | None:
        with numbers_lock:
            return next(job_numbers, None)

    def take_jobs() -> None:
        outer_lists = _thread_state.error_lists
        _thread_state.error_lists = error_lists
        try:
            while (number := next_number()) is not None:
                raise_if_cancelled()
                results[number] = work(jobs[number])
        except BaseException as error:
            errors.append(error)
        finally:
            _thread_state.error_lists = outer_lists

    futures: list[Future[None]] = []
    try:
        # The pool takes no work once the main thread has ended. The caller then does it all.
        with contextlib.suppress(RuntimeError):
            for _ in range(n_threads - 1):
                futures.append(_pool().submit(take_jobs))
        take_jobs()
        _cancel_or_await(futures)
    except BaseException as error:  # Ctrl-C between jobs, or while waiting.
        errors.append(error)
        _cancel_or_await(futures)
    if errors:
        raise errors[0]
    return results


def run_queue(work: Callable[[Job], Sequence[Job]], jobs: Sequence[Job], n_threads: int) -> None:
    """Like `run_jobs`, but each job returns further jobs. The least of those that wait is next."""
    waiting: list[Any] = list(jobs)
    heapq.heapify(waiting)
    n_open = len(waiting)  # Those that wait or run.
    has_changed = threading.Condition()

    def take_jobs(_: int) -> None:
        nonlocal n_open
        while True:
            with has_changed:
                while n_open and not waiting:
                    raise_if_cancelled()
                    has_changed.wait(_SECONDS_PER_WAIT)
                if not n_open:
                    return
                job = heapq.heappop(waiting)
            raise_if_cancelled()
            further_jobs = work(job)
            with has_changed:
                for job in further_jobs:
                    heapq.heappush(waiting, job)
                n_open += len(further_jobs) - 1
                has_changed.notify(len(further_jobs) if n_open else n_threads)

    run_jobs(take_jobs, range(n_threads), n_threads)


def _cancel_or_await(futures: list[Future[None]]) -> None:
    """Cancel those that have not started, and wait for the others."""
    wait([future for future in futures if not future.cancel()])
