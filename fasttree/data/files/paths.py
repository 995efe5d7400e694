"""Find the local files that a path, folder, pattern or list of them stands for."""

import glob
import itertools
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

_PACKED = r"(\.(gz|zstd?|bz2|xz|lz4|zip))?"  # Some are refused, which is better than left out.
# A folder stands for its files of the first of these kinds that it has.
_TABLE_NAMES = (
    rf"(?i).*\.(csv|tsv|tab|psv|parquet|parq|pq|arrows?|feather|ipc){_PACKED}",
    rf"(?i).*\.(xlsx|svm|libsvm|svmlight){_PACKED}",
    rf"[^.]*{_PACKED}",  # Hive and Hadoop write files without an extension.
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

    @property
    def n_bytes(self) -> int:
        return os.path.getsize(self.path)

    def __fspath__(self) -> str:
        return self.path


def find_files(source: Any) -> list[Found]:
    """A list keeps its order. The files of a folder or a pattern come in natural order.

    The result can be given again, and a pipe is then not read a second time.
    """
    entries = source if isinstance(source, list | tuple) and source else [source]
    if not all(isinstance(entry, str | os.PathLike) for entry in entries):
        raise TypeError(f"Expected a path or a list of paths, not {source!r:.60}.")
    return [file for entry in entries for file in _expand_entry(entry)]


def _expand_entry(entry: Any) -> list[Found]:
    if isinstance(entry, Found):
        return [entry]
    entry = os.fspath(entry)
    if entry == "-":
        spool = Spool(sys.stdin.buffer)
        return [Found(spool.path, "standard input", spool=spool)]
    if re.match(r"\w\w+://", entry):
        raise ValueError(f"{entry} is an address, but only local files are read. Download it.")
    path = Path(os.path.expanduser(entry))
    if not entry:  # As a Path, that would be the working folder.
        raise FileNotFoundError("The path is empty.")
    if path.is_file():  # A name that exists is never taken for a pattern.
        return [Found(str(path.absolute()), str(path))]
    if path.is_dir():
        root = path
        paths = _choose_tables(list(_walk(path)))
    elif path.exists():
        with path.open("rb") as pipe:
            spool = Spool(pipe)
        return [Found(spool.path, str(path), spool=spool)]
    elif _is_pattern(str(path)):
        root = Path(*itertools.takewhile(lambda part: not _is_pattern(part), path.parts))
        paths = _match_pattern(path, root)
    else:
        raise FileNotFoundError(f"There is no file or folder {entry!r}.")
    if not paths:
        raise FileNotFoundError(f"There is no CSV, TSV, Parquet or Arrow file in {entry!r}.")
    # Each file counts once, though ** matches it and its folder, or a link leads to it again.
    distinct: dict[str, Path] = {}
    for path in sorted(paths, key=_natural_order):
        distinct.setdefault(os.path.realpath(path), path)
    return [
        Found(str(path.absolute()), str(path), _folder_keys(path.relative_to(root)))
        for path in distinct.values()
    ]


def _is_pattern(text: str) -> bool:
    return glob.escape(text) != text


def _match_pattern(pattern: Path, root: Path) -> list[Path]:
    """The matches, chosen as the files of the folder `root` are. Any name will do if none fits."""
    matches = [
        path
        for path in map(Path, glob.glob(str(pattern), recursive=True))
        if not any(map(_is_hidden, path.relative_to(root).parts))
    ]
    files = [path for path in matches if path.is_file()]
    in_folders = [file for path in matches if path.is_dir() for file in _walk(path)]
    return _choose_tables(files + in_folders) or files


def _walk(folder: Path) -> Iterator[Path]:
    """The files at any depth that are not hidden. A folder that cannot be listed is an error."""
    for path in folder.iterdir():
        if _is_hidden(path.name):
            continue
        if not path.is_dir():
            yield path
        elif not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve())):
            yield from _walk(path)


def _choose_tables(paths: list[Path]) -> list[Path]:
    for pattern in _TABLE_NAMES:
        if tables := [path for path in paths if re.fullmatch(pattern, path.name)]:
            return tables
    return []


def _folder_keys(path: Path) -> tuple[tuple[str, str], ...]:
    """The name and the value in each of a file's folders that is called name=value."""
    pairs = (folder.split("=", 1) for folder in path.parts[:-1] if "=" in folder)
    return tuple(
        (unquote(name), "" if value == _HIVE_NULL else unquote(value)) for name, value in pairs
    )


def _is_hidden(name: str) -> bool:
    """Whether a file or folder holds no rows, like .crc, _SUCCESS or Excel's ~$sales.xlsx."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _natural_order(path: Path) -> tuple[list[list[int | str]], str]:
    """A sort key that puts part-2 before part-10, whatever the locale."""
    return [_split_digits(name) for name in path.parts], str(path)


def _split_digits(name: str) -> list[int | str]:
    pieces = re.split(r"([0-9]+)", name)  # The runs of digits are at the odd positions.
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]
