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
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class Spool:
    """Some bytes, in a temporary file that lasts as long as this object."""

    def __init__(self, stream: Any) -> None:
        handle, self.path = tempfile.mkstemp(prefix="fasttree-")
        weakref.finalize(self, Path(self.path).unlink, missing_ok=True)
        with open(handle, "wb") as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)

    def __reduce__(self) -> Any:
        raise ValueError("A pipe cannot be read by other processes. Save it to a file first.")


class Found(NamedTuple):
    """`path` is absolute, and `label` is for messages. `keys` come from folders like year=2024."""

    path: str
    label: str
    keys: tuple[tuple[str, str], ...] = ()
    spool: Spool | None = None


def is_file_source(source: Any) -> bool:
    """Whether this is a path, or a list of paths."""
    entries = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(entry, str | os.PathLike) for entry in entries)


def _natural(path: Path) -> tuple[list[list[Any]], str]:
    """Sorts part-2 before part-10, whatever the locale."""
    pieces = (enumerate(re.split(r"([0-9]+)", part)) for part in path.parts)
    return [[int(text) if i % 2 else text for i, text in own] for own in pieces], str(path)


def _is_marker(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def _in_folder(folder: Path) -> list[Found]:
    inside = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    inside = [path for path in inside if not any(map(_is_marker, path.parts))]
    # Hive and Hadoop write files without an extension.
    tables = [path for path in inside if _TABLE_NAME.fullmatch(path.name)]
    found = []
    for path in sorted(tables or [path for path in inside if not path.suffix], key=_natural):
        pairs = (part.split("=", 1) for part in path.parts[:-1] if "=" in part)
        keys = tuple((unquote(key), "" if own == _NO_KEY else unquote(own)) for key, own in pairs)
        found.append(Found(str((folder / path).absolute()), str(folder / path), keys))
    return found


def _at(path: Path) -> list[Found]:
    if path.is_dir():
        return _in_folder(path)
    if path.is_file():
        return [Found(str(path.absolute()), str(path))]
    with path.open("rb") as pipe:
        spool = Spool(pipe)
    return [Found(spool.path, str(path), spool=spool)]


def _find(entry: str) -> list[Found]:
    if entry == "-":
        spool = Spool(sys.stdin.buffer)
        return [Found(spool.path, "standard input", spool=spool)]
    if re.match(r"\w\w+://", entry):
        raise ValueError(f"{entry} is an address, but only local files are read. Download it.")
    entry = os.path.expanduser(entry)
    if os.path.exists(entry):  # A name is never taken for a pattern.
        paths = [Path(entry)]
    elif glob.escape(entry) == entry:
        raise FileNotFoundError(f"There is no file or folder {entry!r}.")
    else:
        paths = [Path(match) for match in glob.glob(entry, recursive=True)]
        paths = [path for path in paths if not _is_marker(path.name)]
    found = [file for path in sorted(paths, key=_natural) for file in _at(path)]
    if not found:
        raise FileNotFoundError(f"There is no CSV, TSV, Parquet or Arrow file in {entry!r}.")
    return list({file.path: file for file in found}.values())  # ** matches a file and its folder.


def find_files(source: Any) -> list[Found]:
    """A list keeps its order, and a folder's or a pattern's files are in natural order."""
    if not is_file_source(source):
        raise TypeError(f"Expected a path or a list of paths, not {source!r:.60}.")
    entries = source if isinstance(source, list | tuple) else [source]
    return [file for entry in entries for file in _find(os.fspath(entry))]
