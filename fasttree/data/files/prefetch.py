"""Work on other threads ahead of the caller, who gets the results in order."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def map_ahead(
    work: Callable[[Job], Result], jobs: Iterable[Job], n_threads: int, n_ahead: int
) -> Iterator[Result]:
    """`map(work, jobs)`, with up to `n_ahead` results ready or in progress."""
    pool = ThreadPoolExecutor(n_threads, "fasttree-files")
    try:
        futures = (pool.submit(work, job) for job in jobs)  # Taking a future starts its job.
        pending = deque(itertools.islice(futures, n_ahead))
        while pending:
            pending.extend(itertools.islice(futures, 1))
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(iterator: Iterator[Result], n_ahead: int) -> Iterator[Result]:
    """Run an iterator on one other thread. It must not yield None."""
    results = map_ahead(lambda _: next(iterator, None), itertools.count(), 1, n_ahead)
    while (result := next(results)) is not None:
        yield result
