"""Keep large read-only maps from filling this process's resident memory.

Every page that has been read counts as resident until it is released, although the system could
drop it at any time. Releasing leaves it in the system's cache, and reading it again takes
some microseconds.
"""

import contextlib
import mmap
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

_SMALL_BYTES = 1 << 28  # Smaller maps are never released.
_RESIDENT_BYTES = 1 << 29  # So much may stay of maps that are read in no order.
_MEMORY_STATUS = "/proc/self/statm"
_POLL_SECONDS = 0.002
_PIECE_ROWS = 1 << 16
_ROWS_PER_RELEASE = 1 << 22


def _read_only_map(array: Any) -> mmap.mmap | None:
    """The map that an array lies in. The pages of a writable one might hold changes."""
    while array is not None and not isinstance(array, mmap.mmap):
        array = getattr(array, "base", None)
    if array is None or not hasattr(mmap, "MADV_DONTNEED"):
        return None
    with memoryview(array) as view:
        return array if view.readonly else None


def large_maps(arrays: Iterable[Any]) -> list[mmap.mmap]:
    """The read-only maps that `arrays` lie in, if together they are too large to stay resident."""
    found = map(_read_only_map, arrays)
    maps = list({id(mapped): mapped for mapped in found if mapped is not None}.values())
    return maps if sum(map(len, maps)) > _SMALL_BYTES else []


def release_maps(maps: Sequence[mmap.mmap]) -> None:
    """Drop their pages from this process. Other threads may go on reading them."""
    for mapped in maps:
        mapped.madvise(mmap.MADV_DONTNEED)


def pieces_of(vector: Any) -> Iterator[tuple[slice, Any]]:
    """Yield runs of rows that fit the cache, and their values. A large map does not pile up."""
    maps = large_maps([vector])
    for start in range(0, len(vector), _PIECE_ROWS):
        stop = start + _PIECE_ROWS
        yield slice(start, stop), vector[start:stop]
        if stop % _ROWS_PER_RELEASE == 0:
            release_maps(maps)
    release_maps(maps)


def _count_file_bytes() -> int:
    """This process's resident pages of files."""
    with open(_MEMORY_STATUS, "rb", buffering=0) as status:
        return int(status.read(256).split()[2]) * mmap.PAGESIZE


def _watch(maps: Sequence[mmap.mmap], other_bytes: int, done: threading.Event) -> None:
    """Release the maps whenever the resident pages of files exceed `other_bytes` by the limit."""
    while not done.wait(_POLL_SECONDS):
        if _count_file_bytes() - other_bytes > _RESIDENT_BYTES:
            release_maps(maps)
            other_bytes = _count_file_bytes()  # The codes of a saved table come in and stay.


@contextlib.contextmanager
def limiting_resident(arrays: Iterable[Any]) -> Iterator[None]:
    """Let other threads read `arrays` in any order, while one more releases their pages.

    One call of a kernel can touch every page, so it would not do to release them between calls.
    """
    maps = large_maps(arrays)
    done = threading.Event()
    try:
        if sum(map(len, maps)) > 2 * _RESIDENT_BYTES and os.path.exists(_MEMORY_STATUS):
            arguments = (maps, _count_file_bytes(), done)
            threading.Thread(target=_watch, args=arguments, daemon=True).start()
        yield
    finally:
        done.set()
        release_maps(maps)
