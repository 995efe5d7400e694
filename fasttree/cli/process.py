"""Spare a command's process the work that only a long-lived program would repay."""

import atexit
import gc
import os
import sys
from typing import Any

import click

from fasttree.cli.errors import Commands

_OBJECTS_BETWEEN_COLLECTIONS = 300_000  # More than the imports make.
_KEPT_BLOCK_BYTES = 1 << 24
_IS_MAIN_PROGRAM = "main program"  # As click's `obj`: the process exists only for this command.


class Program(Commands):
    """The commands, in a process tuned for one short run.

    If another program calls it with arguments, it leaves the interpreter as it is.
    """

    def main(self, args: Any = None, *more: Any, **settings: Any) -> Any:  # type: ignore[override]
        if args is None:
            settings["obj"] = _IS_MAIN_PROGRAM
            # Imports make a great many lasting objects. Searching them for cycles, again and again
            # and once more at exit, is a good part of a short command.
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            atexit.register(gc.freeze)
            # No command multiplies large matrices, and OpenBLAS's threads spin when they start.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            # Once glibc has freed a block of this size, it keeps smaller ones for the next batch
            # instead of having the system clear new pages for each.
            bytes(_KEPT_BLOCK_BYTES)
        return super().main(args, *more, **settings)


class _NoPandas:
    """An import hook that hides pandas."""

    @staticmethod
    def find_spec(name: str, *search_arguments: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("This command runs without pandas.", name=name)


def do_without_pandas() -> None:
    """Hide pandas from this process, if it runs only this command.

    Arrow and scikit-learn import pandas wherever it is installed, only to look for its types.
    """
    if click.get_current_context().obj is _IS_MAIN_PROGRAM:
        sys.meta_path.insert(0, _NoPandas)
