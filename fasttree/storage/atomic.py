"""Write a file so that a failure or an interruption leaves the former one whole."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

_MAX_NAME_CHARACTERS = 48  # Of up to four bytes each, where a name may take 255.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty temporary file with `path`'s suffix, which takes its place on success.

    A symbolic link is followed, and an existing file's permissions are kept. A pipe or a device
    has no content to keep, so it is yielded itself.
    """
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        yield Path(path)
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(6)}.{target.name[-_MAX_NAME_CHARACTERS:]}")
    try:
        try:
            if target.exists():
                open(target, "r+b").close()  # Renaming would ignore that it is read-only.
            temporary.touch(exist_ok=False)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with open(temporary, "r+b") as file:
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        if error.errno in NO_ROOM:  # A failed write does not say which file it was for.
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now what `replacing` would raise only after long work."""
    with contextlib.suppress(GeneratorExit), replacing(path):
        raise GeneratorExit
