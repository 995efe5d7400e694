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
    """`map(work, jobs)`, with up to `n_ahead` results waiting or in the making."""
    pool = ThreadPoolExecutor(n_threads, "fasttree-files")
    try:
        started = (pool.submit(work, job) for job in jobs)
        coming = deque(itertools.islice(started, n_ahead))
        while coming:
            coming.extend(itertools.islice(started, 1))
            yield coming.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[Result], n_ahead: int) -> Iterator[Result]:
    """The same items, none of them None, made on one other thread."""
    results = map_ahead(lambda _: next(items, None), itertools.count(), 1, n_ahead)
    while (item := next(results)) is not None:
        yield item
