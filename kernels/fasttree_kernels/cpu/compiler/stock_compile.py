"""Numba's compiler as it comes, and the options that every kernel is compiled with."""

import functools
from collections.abc import Callable
from typing import Any

import numba

# There is no fast-math, so results are the same on every CPU.
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",  # A division needs no test for zero.
    "_nrt": False,  # Without Numba's runtime, passing an array costs no atomic reference count.
    "no_cfunc_wrapper": True,
}


def make_dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    """Numba's callable for a kernel, which compiles it for each combination of argument types."""
    return numba.njit(nogil=True, **OPTIONS, **options)(function)


@functools.cache
def compile_inlined(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    """Numba's `CompileResult` of a function that only kernels call."""
    dispatcher = numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function)
    dispatcher.compile(argument_types)
    return dispatcher.overloads[argument_types]
