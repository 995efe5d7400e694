"""The container of model files and saved tables: an uncompressed zip of JSON and .npy arrays.

    with write_container(path, "table", version=1) as out:
        out.add("starts", starts)
        with out.pieces("codes", np.uint8, (n_rows, n_features)) as append:
            append(block)                     # Rows in order, until all are written.
        out.metadata["schema"] = schema_to_json(schema)

    with open_container(path, "table", newest=1) as source:
        source.metadata["schema"], source.array("starts"), source.mapped("codes")

Every member has the zip format's CRC-32, and an array's cells start at a multiple of 64 bytes.
"""

import ast
import contextlib
import functools
import io
import json
import math
import os
import re
import shutil
import struct
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from fasttree.storage.atomic import replacing

_METADATA = "metadata.json"
_ALIGNMENT = 64
_PIECE_BYTES = 1 << 20
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extras.
_ZIP64_EXTRA_BYTES = 20
_PADDING = struct.Struct("<HH")
_PADDING_ID = 0xD935  # The extra field that Android's zipalign pads with.
# NumPy compiles each header as Python, which takes longer than all else in a small file.
_NPY_MAGIC = np.lib.format.magic(1, 0)
_NPY_START = struct.Struct("<8sH")
_NPY_MAX_DIGITS = 21
_NPY_FIELDS = re.compile(
    rb"\{'descr': (.{1,999}), 'fortran_order': False, 'shape': \(([\d, ]*)\), \} *\n"
)


class UnreadableFile(ValueError):
    """A file is damaged, of another kind, or from a newer version."""


def require(condition: object, problem: str) -> None:
    """Inside `open_container`, the error also names the file."""
    if not condition:
        raise ValueError(problem)


def _bytes_of(array: np.ndarray) -> Any:
    return array.reshape(-1).view(np.uint8)


def _npy_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    descr = dtype.descr if dtype.names else dtype.str
    text = f"{{'descr': {descr!r}, 'fortran_order': False, 'shape': {shape}, }}".encode()
    text += b" " * (_NPY_MAX_DIGITS - len(str(shape[0])) if shape else 0)  # As NumPy does.
    text += b" " * (-(_NPY_START.size + len(text) + 1) % _ALIGNMENT) + b"\n"
    return _NPY_START.pack(_NPY_MAGIC, len(text)) + text


@functools.lru_cache
def _parse_type(text: bytes) -> np.dtype | None:
    """None unless it is a number or a record of numbers."""
    dtype = np.lib.format.descr_to_dtype(ast.literal_eval(text.decode()))
    kinds = {field[0].kind for field in dtype.fields.values()} if dtype.fields else {dtype.kind}
    return dtype if kinds <= set("biuf") else None


def _send_to_disk(file: BinaryIO, n_bytes: int) -> None:
    """On this advice Linux starts to write the last bytes, so the final flush waits for fewer."""
    if sys.platform == "linux":
        os.posix_fadvise(file.fileno(), file.tell() - n_bytes, n_bytes, os.POSIX_FADV_DONTNEED)


class ContainerWriter:
    """`metadata` is written last, and must then be JSON-able."""

    def __init__(self, file: BinaryIO, archive: zipfile.ZipFile) -> None:
        self._file = file
        self._archive = archive
        self.metadata: dict[str, Any] = {}

    def add(self, name: str, array: np.ndarray) -> None:
        with self.pieces(name, array.dtype, array.shape) as append:
            append(array)

    @contextlib.contextmanager
    def pieces(
        self, name: str, dtype: DTypeLike, shape: tuple[int, ...]
    ) -> Iterator[Callable[[np.ndarray], None]]:
        """Yield what appends the next rows of an array. One array is open at a time."""
        stored = np.dtype(dtype).newbyteorder("<")
        member = zipfile.ZipInfo(f"{name}.npy")
        before = _LOCAL_HEADER.size + len(member.filename) + _PADDING.size + _ZIP64_EXTRA_BYTES
        gap = -(self._file.tell() + before) % _ALIGNMENT
        member.extra = _PADDING.pack(_PADDING_ID, gap) + bytes(gap)
        n_left = math.prod(shape)
        with self._archive.open(member, "w", force_zip64=True) as out:
            out.write(_npy_header(stored, tuple(map(int, shape))))

            def append(rows: np.ndarray) -> None:
                nonlocal n_left
                n_left -= rows.size
                cells = _bytes_of(rows.astype(stored, "C", "equiv", copy=False))
                for start in range(0, len(cells), _PIECE_BYTES):  # Summed and written in cache.
                    if out.write(cells[start : start + _PIECE_BYTES]) == _PIECE_BYTES:
                        _send_to_disk(self._file, _PIECE_BYTES)

            yield append
        require(n_left == 0, f"The pieces of {name!r} do not add up to the shape {shape}.")


@contextlib.contextmanager
def _seekable(path: Path) -> Iterator[BinaryIO]:
    """A zip file's headers are completed afterwards, which a pipe or a device does not allow."""
    with open(path, "wb") as file:
        if path.is_file():
            yield file
            return
        with tempfile.TemporaryFile() as buffer:
            yield buffer
            buffer.seek(0)
            shutil.copyfileobj(buffer, file)


@contextlib.contextmanager
def write_container(
    path: str | os.PathLike[str], kind: str, version: int
) -> Iterator[ContainerWriter]:
    """Write a container atomically. The same content always gives the same bytes."""
    with (
        replacing(path) as temporary,
        _seekable(temporary) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        writer = ContainerWriter(file, archive)
        yield writer
        metadata = {"format": f"fasttree {kind}", "version": version, **writer.metadata}
        archive.writestr(zipfile.ZipInfo(_METADATA), json.dumps(metadata, allow_nan=False))


class ContainerReader:
    """Nothing is allocated that the file's own size does not account for."""

    def __init__(self, file: BinaryIO, archive: zipfile.ZipFile) -> None:
        self._file = file
        self._archive = archive
        members = archive.infolist()
        for member in members:
            is_stored = member.compress_type == zipfile.ZIP_STORED
            require(is_stored and member.compress_size == member.file_size, "it is compressed")
        total = sum(member.file_size for member in members)
        require(total <= os.fstat(file.fileno()).st_size, "its members are larger than itself")
        self.metadata: dict[str, Any] = json.loads(archive.read(_METADATA))

    @property
    def names(self) -> list[str]:
        """The names of the arrays."""
        return [name[:-4] for name in self._archive.namelist() if name.endswith(".npy")]

    def _seek(self, name: str) -> tuple[np.dtype, tuple[int, ...], int]:
        """Move to an array's cells. Also returns the checksum of the header before them."""
        member = self._archive.getinfo(f"{name}.npy")
        file = self._file
        file.seek(member.header_offset)
        file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
        header = file.read(_NPY_START.size)
        magic, length = _NPY_START.unpack(header)
        require(magic == _NPY_MAGIC, f"{name} is not in .npy format 1.0")
        fields = _NPY_FIELDS.fullmatch(text := file.read(length))
        dtype = _parse_type(fields[1]) if fields else None
        if fields is None or dtype is None:
            raise ValueError(f"{name} is no C-ordered array of numbers")
        shape = tuple(map(int, fields[2].replace(b",", b" ").split()))
        n_bytes = len(header) + length + math.prod(shape) * dtype.itemsize
        require(n_bytes == member.file_size, f"the shape of {name} does not match its size")
        return dtype, shape, zlib.crc32(header + text)

    def _verify(self, name: str, checksum: int) -> None:
        is_intact = checksum == self._archive.getinfo(f"{name}.npy").CRC
        require(is_intact, f"the checksum of {name} does not match")

    def array(self, name: str) -> np.ndarray:
        """A checked copy, writable and in this machine's byte order."""
        dtype, shape, checksum = self._seek(name)
        array = np.empty(shape, dtype)
        cells = _bytes_of(array)
        for start in range(0, len(cells), _PIECE_BYTES):
            piece = cells[start : start + _PIECE_BYTES]
            n_read = self._file.readinto(piece)  # type: ignore[attr-defined]
            require(n_read == len(piece), f"{name} is cut short")
            checksum = zlib.crc32(piece, checksum)
        self._verify(name, checksum)
        return array.astype(dtype.newbyteorder("="), copy=False)

    def mapped(self, name: str, verify: bool = True, writable: bool = True) -> np.memmap:
        """A memory map that outlives the reader. Writes to it never reach the file.

        An array that kernels take must be `writable`, or they would be compiled again. `verify`
        reads it all once, in small pieces, for its checksum.
        """
        dtype, shape, checksum = self._seek(name)
        offset = self._file.tell()
        n_bytes = math.prod(shape) * dtype.itemsize
        if verify:
            for start in range(0, n_bytes, _PIECE_BYTES):
                checksum = zlib.crc32(self._file.read(min(_PIECE_BYTES, n_bytes - start)), checksum)
            self._verify(name, checksum)
        return np.memmap(self._file, dtype, "c" if writable else "r", offset, shape)


@contextlib.contextmanager
def open_container(
    path: str | os.PathLike[str], kind: str, newest: int
) -> Iterator[ContainerReader]:
    """Open a container of a version up to `newest`.

    Whatever fails inside the block counts as damage to the file, and raises `UnreadableFile`.
    """
    name = repr(os.fspath(path))
    with open(path, "rb") as file:
        start = file.read(2)
        if start != b"PK":
            hint = " It looks like a pickle." if start.startswith(b"\x80") else ""
            raise UnreadableFile(f"{name} is not a fasttree {kind} file.{hint}")
        try:
            with zipfile.ZipFile(file) as archive:
                reader = ContainerReader(file, archive) if _METADATA in archive.namelist() else None
                if reader is None or reader.metadata.get("format") != f"fasttree {kind}":
                    raise UnreadableFile(f"{name} is not a fasttree {kind} file.")
                version = reader.metadata["version"]
                require(type(version) is int and version >= 1, "it has no valid version")
                if version > newest:
                    raise UnreadableFile(
                        f"{name} is a {kind} file of version {version}, but this fasttree reads "
                        f"up to version {newest}. Upgrade fasttree to open it."
                    )
                yield reader
        except (UnreadableFile, ImportError, MemoryError):
            raise
        except Exception as error:  # The parsers of zip, JSON and .npy raise a dozen kinds.
            raise UnreadableFile(f"{name} is damaged: {describe_damage(error)}.") from error


def describe_damage(error: Exception) -> str:
    if isinstance(error, zipfile.BadZipFile) and "not a zip file" in str(error):
        return "its end is missing, as after an unfinished copy"
    text = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return repr(text[:200])[1:-1].replace("\\'", "'").rstrip(".")
