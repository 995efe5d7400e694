"""Find the local files that a path, folder, pattern or list of them stands for."""

import glob
import os
import re
import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

_TABLE_NAME = re.compile(
    r"(?i).*\.((csv|tsv|tab|psv)(\.(gz|zstd?|bz2))?|parquet|parq|pq|arrows?|feather|ipc)"
)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Spool:
    """A copy of a stream, in a temporary file that lasts as long as this object."""

    def __init__(self, stream: Any) -> None:
        handle, self.path = tempfile.mkstemp(prefix="fasttree-")
        weakref.finalize(self, Path(self.path).unlink, missing_ok=True)
        with open(handle, "wb") as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)

    def __reduce__(self) -> Any:
        raise ValueError("A pipe cannot be read by other processes. Save it to a file first.")


class Found(NamedTuple):
    """A file that `find_files` has found.

    Attributes
    ----------
    path : str
        Absolute.
    label : str
        What messages call the file.
    keys : tuple of (name, value)
        Columns that come from the names of its folders, such as year=2024.
    spool : Spool or None
        Keeps the file in existence, if it is the copy of a pipe.
    """

    path: str
    label: str
    keys: tuple[tuple[str, str], ...] = ()
    spool: Spool | None = None


def find_files(source: Any) -> list[Found]:
    """A list keeps its order. The files of a folder or a pattern come in natural order."""
    entries = source if isinstance(source, list | tuple) and source else [source]
    if not all(isinstance(entry, str | os.PathLike) for entry in entries):
        raise TypeError(f"Expected a path or a list of paths, not {source!r:.60}.")
    return [file for entry in entries for file in _expand_entry(os.fspath(entry))]


def _expand_entry(entry: str) -> list[Found]:
    if entry == "-":
        spool = Spool(sys.stdin.buffer)
        return [Found(spool.path, "standard input", spool=spool)]
    if re.match(r"\w\w+://", entry):
        raise ValueError(f"{entry} is an address, but only local files are read. Download it.")
    entry = os.path.expanduser(entry)
    if os.path.exists(entry):  # A name that exists is never taken for a pattern.
        paths = [Path(entry)]
    elif glob.escape(entry) == entry:
        raise FileNotFoundError(f"There is no file or folder {entry!r}.")
    else:
        paths = [Path(match) for match in glob.glob(entry, recursive=True)]
        paths = [path for path in paths if not _is_hidden(path.name)]
    files = [file for path in sorted(paths, key=_natural_order) for file in _files_at(path)]
    if not files:
        raise FileNotFoundError(f"There is no CSV, TSV, Parquet or Arrow file in {entry!r}.")
    # Drop repeats, since ** matches both a file and its folder.
    return list({file.path: file for file in files}.values())


def _files_at(path: Path) -> list[Found]:
    if path.is_dir():
        return _files_in_folder(path)
    if path.is_file():
        return [Found(str(path.absolute()), str(path))]
    with path.open("rb") as pipe:
        spool = Spool(pipe)
    return [Found(spool.path, str(path), spool=spool)]


def _files_in_folder(folder: Path) -> list[Found]:
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    paths = [path for path in paths if not any(map(_is_hidden, path.parts))]
    tables = [path for path in paths if _TABLE_NAME.fullmatch(path.name)]
    if not tables:  # Hive and Hadoop write files without an extension.
        tables = [path for path in paths if not path.suffix]
    return [
        Found(str((folder / path).absolute()), str(folder / path), _folder_keys(path))
        for path in sorted(tables, key=_natural_order)
    ]


def _folder_keys(path: Path) -> tuple[tuple[str, str], ...]:
    """The name and the value in each of a file's folders that is called name=value."""
    pairs = (folder.split("=", 1) for folder in path.parts[:-1] if "=" in folder)
    return tuple(
        (unquote(name), "" if value == _HIVE_NULL else unquote(value)) for name, value in pairs
    )


def _is_hidden(name: str) -> bool:
    """Whether a file or folder is one like .crc or _SUCCESS, which holds no rows."""
    return name.startswith((".", "_")) and "=" not in name


def _natural_order(path: Path) -> tuple[list[list[int | str]], str]:
    """A sort key that puts part-2 before part-10, whatever the locale."""
    return [_split_digits(name) for name in path.parts], str(path)


def _split_digits(name: str) -> list[int | str]:
    pieces = re.split(r"([0-9]+)", name)  # The runs of digits are at the odd positions.
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]
