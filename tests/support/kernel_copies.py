"""Run a small kernel in new processes, from a copy of the kernels' package that tests may edit."""

import contextlib
import functools
import importlib
import io
import logging.handlers
import multiprocessing
import os
import shutil
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numba
import pytest

import fasttree_kernels

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="it forks")

CALLEE = """
from fasttree_kernels.cpu.compiler.jit import inlined
@inlined
def scaled(x):
    return {expression}
"""
CALLER = """
from fasttree_kernels.cpu.compiler.jit import {decorator}
from fasttree_kernels.cpu.outer.inner.callee import scaled
@{decorator}
def tiny(x):
    return scaled(x)
"""


class Call(NamedTuple):
    """What happened in one process. `result` is the kernel's, or its error as text."""

    result: object
    was_cached: bool
    stock_reason: str | None
    warnings: list[str]
    logged: list[str]
    printed: str
    llvm: str


@functools.cache
def _load_numbas_tables():
    """Once here, so that no child has to."""
    numba.njit(lambda: 0)()


class KernelCopy:
    """A copy of the package, with a kernel `tiny` that doubles a number through a callee."""

    def __init__(self, folder, decorator="kernel"):
        self.folder = folder
        self.package = folder / "fasttree_kernels"
        unused = shutil.ignore_patterns("__pycache__", "precompiled", "gpu", "reference")
        shutil.copytree(Path(fasttree_kernels.__file__).parent, self.package, ignore=unused)
        (self.package / "cpu/outer/inner").mkdir(parents=True)
        (self.package / "cpu/caller.py").write_text(CALLER.format(decorator=decorator))
        self.write_callee("2 * x")

    def write_callee(self, expression):
        path = self.package / "cpu/outer/inner/callee.py"
        path.write_text(CALLEE.format(expression=expression))

    def call(self, argument=3, before="", run="tiny(argument)", **environment):
        """Call the kernel in a new process, which first runs the code `before`.

        The expression `run` makes the call. It sees the names that `before` has defined.
        """
        (call,) = self.call_at_once([argument], before, run, **environment)
        return call

    def call_at_once(self, arguments, before="", run="tiny(argument)", **environment):
        """The same for each argument, all at the same moment."""
        _load_numbas_tables()
        context = multiprocessing.get_context("fork")
        barrier = context.Barrier(len(arguments))
        children = []
        for argument in arguments:
            receiver, sender = context.Pipe(duplex=False)
            child = context.Process(
                target=self._child, args=(argument, before, run, environment, barrier, sender)
            )
            child.start()
            sender.close()
            children.append((child, receiver))
        calls = [receiver.recv() for _, receiver in children]
        for child, _ in children:
            child.join()
            assert child.exitcode == 0
        return calls

    def _isolate(self, environment):
        for name in [name for name in sys.modules if name.startswith("fasttree_kernels")]:
            del sys.modules[name]
        sys.path.insert(0, str(self.folder))
        sys.dont_write_bytecode = True  # Python would miss an edit of equal length within a second.
        for name in [name for name in os.environ if name.startswith(("NUMBA_", "FASTTREE_"))]:
            if name != "NUMBA_NUM_THREADS":  # Numba may refuse a change of that one.
                del os.environ[name]
        home = str(self.folder / "home")
        os.environ.update(environment, HOME=home, XDG_CACHE_HOME=home)
        numba.config.reload_config()

    def _child(self, argument, before, run, environment, barrier, sender):
        self._isolate(environment)
        names = {"numba": numba, "sys": sys}
        exec(before, names)
        tiny = importlib.import_module("fasttree_kernels.cpu.caller").tiny
        pipeline = importlib.import_module("fasttree_kernels.cpu.compiler.pipeline")
        log = logging.handlers.BufferingHandler(capacity=100)
        logging.getLogger("fasttree").addHandler(log)
        barrier.wait(100)
        with (
            warnings.catch_warnings(record=True, action="always") as caught,
            contextlib.redirect_stdout(io.StringIO()) as printed,
        ):
            try:
                result = eval(run, names, {"tiny": tiny, "argument": argument})
            except Exception as error:
                result = f"{type(error).__name__}: {error}"
        has_run = not isinstance(result, str)
        was_cached = has_run and bool(tiny.stats.cache_hits)
        call = Call(
            result=result,
            was_cached=was_cached,
            stock_reason=pipeline.stock_reason,
            warnings=[str(warning.message) for warning in caught],
            logged=[record.getMessage() for record in log.buffer],
            printed=printed.getvalue(),
            llvm="".join(tiny.inspect_llvm().values()) if has_run and not was_cached else "",
        )
        sender.send(call)
