"""Where compiled kernels lie, and when old ones are deleted.

A cache has one folder for each version: a hash of the kernels' sources, Python, Numba and llvmlite.
It holds no path, so installations of one version share a folder, and a folder can be moved.

Each installation leaves a claim, an empty file, in the folder that it uses, and withdraws its
claims on other versions. A folder is deleted with its last claim.
"""

import contextlib
import functools
import hashlib
import importlib.machinery
import platform
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import llvmlite
import numba
from numba.misc.appdirs import user_cache_dir

import fasttree_kernels

_PACKAGE = Path(fasttree_kernels.__file__).parent
_PRECOMPILED = _PACKAGE / "precompiled"  # The build of a wheel fills it.

# An installation that is removed cannot withdraw its claim.
_CLAIM_SECONDS = 30 * 24 * 3600


def short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def hash_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _hash_version() -> str:
    # These are all the files that a CPU kernel can take code from.
    paths = [*_PACKAGE.glob("*.py"), *_PACKAGE.glob("cpu/**/*.py")]
    sources = sorted((path.relative_to(_PACKAGE).as_posix(), hash_file(path)) for path in paths)
    python_abi = importlib.machinery.EXTENSION_SUFFIXES[0]  # It names the platform too.
    return short_hash(sources, python_abi, numba.__version__, llvmlite.__version__)


# On import, since the sources may be edited while a process runs their old code.
_VERSION = _hash_version()


def _cache_folders() -> list[Path]:
    """This version's folder in each of the places that Numba would try, in its order."""
    places = [_PACKAGE / "__pycache__", Path(user_cache_dir("numba", appauthor=False))]
    if numba.config.CACHE_DIR:
        places.insert(0, Path(numba.config.CACHE_DIR).absolute())
    return [place / "fasttree" / _VERSION for place in places]


def _withdraw(folder: Path, own_claim: str) -> None:
    """Give up another version's folder, and delete it unless others still use it."""
    claims = list(folder.glob("*.claim"))
    oldest = time.time() - _CLAIM_SECONDS
    if any(claim.name != own_claim and claim.stat().st_mtime > oldest for claim in claims):
        (folder / own_claim).unlink(missing_ok=True)
    elif claims:  # Without any, another process is just making the folder.
        shutil.rmtree(folder)


@functools.cache
def writable_folder() -> Path | None:
    """Claim the first folder that can be written, if there is one."""
    # Containers of different versions often have the same paths, but not the same host name.
    claim = short_hash(platform.node(), sys.prefix, str(_PACKAGE)) + ".claim"
    for folder in _cache_folders():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / claim).touch()
        except OSError:
            continue
        for other in folder.parent.glob("[0-9a-f]" * len(_VERSION)):
            if other != folder:
                with contextlib.suppress(OSError):  # It is another user's, or already gone.
                    _withdraw(other, claim)
        return folder
    return None


def readable_folders() -> Iterator[Path]:
    """Where to look for a kernel. Nothing is written if the wheel has it."""
    yield _PRECOMPILED / _VERSION
    for folder in _cache_folders():
        is_last = folder == writable_folder()
        yield folder
        if is_last:
            return
