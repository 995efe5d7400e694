"""Room for columns of values: in memory while they are small, and else in a nameless file.

The file has no name from the start, so the system removes it however the process ends. It is
written with ordinary calls and mapped only for reading: on a full disk, a write through a map
would end the process.
"""

import contextlib
import mmap
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from fasttree.data.memory import memory_bytes
from fasttree.data.value_blocks import ValueBlock
from fasttree.storage.atomic import NO_ROOM

_FIXED_BYTES = 1 << 28
_MAX_SHARE_OF_MEMORY = 1 / 8
_ALIGNMENT = 64
_ROWS_MOVED_AT_ONCE = 1 << 20


def memory_for_values(saves_memory: bool) -> float:
    """The bytes of values that stay in memory.

    Whoever keeps rows on disk, or sparse, `saves_memory`, and gets a fixed amount at most.
    """
    share = _MAX_SHARE_OF_MEMORY * memory_bytes()
    return min(share, _FIXED_BYTES) if saves_memory else share


def temporary_folder() -> Path:
    """Python's temporary folder, or /var/tmp where that is only a default and lies in memory."""
    folder = tempfile.gettempdir()
    if folder == "/tmp" and not os.environ.get("TMPDIR") and os.access("/var/tmp", os.W_OK):
        with contextlib.suppress(OSError):
            if b" /tmp tmpfs " in Path("/proc/mounts").read_bytes():
                folder = "/var/tmp"
    return Path(folder)


@dataclass(eq=False)
class _Segment:
    """Columns of one type, end to end: in `array`, or else from `offset` on in the file."""

    features: Sequence[int]
    dtype: np.dtype
    array: np.ndarray | None = None
    offset: int = 0


class ScratchColumns(contextlib.AbstractContextManager["ScratchColumns"]):
    """A column for each of some features. Threads may write to different ones side by side.

    Parameters
    ----------
    n_rows : int
    max_memory_bytes : float
        Columns beyond this go to the file.
    folder : Path, optional
        Where the file lies, if not in the temporary folder.
    """

    def __init__(self, n_rows: int, max_memory_bytes: float, folder: Path | None = None) -> None:
        self._n_rows = n_rows
        self._memory_left = max_memory_bytes
        self._folder = folder
        self._segments: list[_Segment] = []
        self._places: dict[int, tuple[_Segment, int]] = {}  # By feature, with its position.
        self._lock = threading.Lock()  # For the file and its position, and for adding segments.
        self._file: BinaryIO | None = None
        self._file_bytes = 0

    def __exit__(self, *exception: object) -> None:
        if self._file is not None:
            self._file.close()  # A map keeps the content for as long as it lives.

    def __contains__(self, feature: int) -> bool:
        return feature in self._places

    def dtype_of(self, feature: int) -> np.dtype:
        return self._places[feature][0].dtype

    def add(self, features: Sequence[int], dtype: DTypeLike) -> None:
        """Make room for the columns of `features`, in place of any that they had."""
        if not features:
            return
        segment = _Segment(features, np.dtype(dtype))
        n_bytes = len(features) * self._n_rows * segment.dtype.itemsize
        with self._lock:
            if n_bytes <= self._memory_left:
                self._memory_left -= n_bytes
                segment.array = np.empty((len(features), self._n_rows), dtype)
            else:
                segment.offset = self._extend_file(n_bytes + -n_bytes % _ALIGNMENT)
            self._segments.append(segment)
            self._places |= {feature: (segment, i) for i, feature in enumerate(features)}

    def write(self, feature: int, start: int, values: np.ndarray) -> None:
        """Write a feature's rows from `start` on. Its type must hold the `values`."""
        segment, position = self._places[feature]
        if segment.array is not None:
            segment.array[position, start : start + len(values)] = values
            return
        cells = np.ascontiguousarray(values, segment.dtype).view(np.uint8).data
        with self._lock, self._explaining_full_disk():
            file = self._seek(segment, position, start)
            while cells:
                cells = cells[file.write(cells) :]

    def widen(self, feature: int, n_written: int) -> None:
        """Make a feature's column float64, and keep its first `n_written` rows."""
        segment, position = self._places[feature]
        self.add([feature], np.float64)
        for start in range(0, n_written, _ROWS_MOVED_AT_ONCE):
            stop = min(start + _ROWS_MOVED_AT_ONCE, n_written)
            if segment.array is not None:
                values = segment.array[position, start:stop]
            else:
                with self._lock:
                    file = self._seek(segment, position, start)
                    values = np.fromfile(file, segment.dtype, stop - start)
            self.write(feature, start, values)

    def finish(self) -> list[ValueBlock]:
        """The columns, read-only. All their rows must have been written."""
        mapped = None
        if self._file is not None:
            mapped = mmap.mmap(self._file.fileno(), self._file_bytes, access=mmap.ACCESS_READ)
        blocks = []
        for segment in self._segments:
            array = segment.array
            if array is None:
                shape = (len(segment.features), self._n_rows)
                # joblib would send an `np.memmap` as the name of its file.
                array = np.ndarray(shape, segment.dtype, mapped, segment.offset)
            array.flags.writeable = False
            for run in self._runs_in_use(segment):
                blocks.append(ValueBlock(np.array(segment.features[run], np.int64), array[run]))
        return blocks

    def _runs_in_use(self, segment: _Segment) -> Iterator[slice]:
        """The runs of a segment's columns that have not been widened since."""
        start = 0
        for holder, run in groupby(self._places[feature][0] for feature in segment.features):
            stop = start + len(list(run))
            if holder is segment:
                yield slice(start, stop)
            start = stop

    def _seek(self, segment: _Segment, position: int, row: int) -> BinaryIO:
        assert self._file is not None
        self._file.seek(segment.offset + (position * self._n_rows + row) * segment.dtype.itemsize)
        return self._file

    def _extend_file(self, n_bytes: int) -> int:
        """Reserve `n_bytes` more on the disk, and return where they begin."""
        folder = self._folder or temporary_folder()
        offset = self._file_bytes
        self._file_bytes += n_bytes
        with self._explaining_full_disk():
            if n_bytes > (free := shutil.disk_usage(folder).free):
                raise OSError(NO_ROOM[0], f"only {offset + free:,} are free")
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
            self._file.truncate(self._file_bytes)
            if hasattr(os, "posix_fallocate"):  # So that a full disk shows before the long pass.
                os.posix_fallocate(self._file.fileno(), offset, n_bytes)
        return offset

    @contextlib.contextmanager
    def _explaining_full_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            elsewhere = "write the table to" if self._folder else "set TMPDIR to a folder on"
            raise OSError(
                error.errno,
                f"The values of X need a temporary file of {self._file_bytes:,} bytes in "
                f"{self._folder or temporary_folder()}, but there is no room: {error.strerror}. "
                f"Make room, {elsewhere} another disk, or keep only the bins with max_bins=255.",
            ) from None
