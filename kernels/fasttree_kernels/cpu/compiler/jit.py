"""The decorators that turn Python functions into kernels."""

import contextlib
import functools
import gc
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from fasttree_kernels import formulas
from fasttree_kernels.cpu.compiler import (
    cache,
    interruptions,
    pipeline,
    processors,
    progress,
    vector,  # noqa: F401 (importing it teaches Numba the primitives that the formulas call)
)

Function = TypeVar("Function", bound=Callable[..., Any])

_wide_kernels: list[Any] = []


@contextlib.contextmanager
def _garbage_collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects, and searching them for cycles takes a tenth of it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _refusing_to_run(function: Function) -> Function:
    """Fail on a call rather than on import, since much of the library needs no kernel."""

    @functools.wraps(function)
    def refuse(*arguments: Any) -> NoReturn:
        raise RuntimeError(
            "fasttree's CPU kernels use instructions that only exist in compiled code, so they "
            "cannot run with NUMBA_DISABLE_JIT. Unset it. To step through a kernel in gdb, set "
            "NUMBA_DEBUGINFO=1 instead."
        )

    return refuse


def _make_kernel(function: Function, is_wide: bool) -> Any:
    if numba.config.DISABLE_JIT:
        return _refusing_to_run(function)
    runnable = processors.runnable(is_wide)
    dispatcher = pipeline.make_dispatcher(function, runnable[0])
    disk = cache.make_cache(function, runnable)
    if disk:
        dispatcher._cache = disk
    load_or_compile = dispatcher.compile

    def compile_safely(signature: Any) -> Any:
        with global_compiler_lock, contextlib.ExitStack() as stack:
            if disk and signature not in dispatcher.overloads and not disk.read(signature):
                stack.enter_context(progress.explained_wait())
                stack.enter_context(disk.locked(signature))
            # If another process held the lock, the kernel is on disk by now.
            with interruptions.signals_deferred(), _garbage_collector_paused():
                return load_or_compile(signature)

    dispatcher.compile = compile_safely
    return dispatcher


def kernel(function: Function) -> Function:
    """Make a function that Python calls. It is compiled on first use, and cached on disk.

    A kernel releases the GIL and cannot allocate, so its caller passes all scratch arrays.
    """
    return _make_kernel(function, is_wide=False)


def wide_kernel(function: Function) -> Function:
    """A `kernel` that is faster with AVX-512, and so is compiled for it where the host has it."""
    dispatcher = _make_kernel(function, is_wide=True)
    _wide_kernels.append(dispatcher)
    return dispatcher


def compile_narrow_copies() -> None:
    """Cache each wide kernel that has run so far for processors without AVX-512 as well."""
    for dispatcher in _wide_kernels:
        for signature in dispatcher.signatures:
            _make_kernel(dispatcher.py_func, is_wide=False).compile(signature)


def inline_as(function: Function, choose: Callable[..., Callable[..., Any]]) -> Function:
    """Let kernels call `function`, with an implementation that depends on the arguments' types.

    Parameters
    ----------
    function : callable
        What kernels call. Its body runs only if Python calls it.
    choose : callable
        Takes the Numba types of a call's arguments, and returns the Python function to inline.
    """

    class Typing(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            if kws:
                return None
            return pipeline.compile_inlined(choose(*args), args).signature

    infer_global(function, numba.types.Function(Typing))

    @lower_builtin(function, numba.types.VarArg(numba.types.Any))
    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        compiled = pipeline.compile_inlined(choose(*call.args), call.args)
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, call, args)

    return function


def inlined(function: Function) -> Function:
    """Let kernels call a function, with positional arguments, at no cost for the call."""
    return inline_as(function, lambda *argument_types: function)


# The formulas are shared with the other back ends, so they carry no decorator.
for _, _formula in inspect.getmembers(formulas, inspect.isfunction):
    if _formula.__module__ == formulas.__name__:
        inlined(_formula)
