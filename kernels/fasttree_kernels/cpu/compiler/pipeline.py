"""Choose how kernels are compiled: by `fast_compile`, or by Numba's stock pipeline.

Both give the same results. The stock pipeline takes several times as long to compile, but supports
all of Numba's tools and relies on few of its internals. It is taken

- if FASTTREE_STOCK_PIPELINE is set to anything but 0;
- under Numba's debug and profiling switches;
- if this version of Numba is untested, or lacks something that `fast_compile` uses;
- from the moment that it compiles a kernel on which `fast_compile` has failed.

The environment is read once, on import.
"""

import functools
import os
import re
import warnings
from collections.abc import Callable
from typing import Any

import numba
from numba.core.compiler import Compiler

from fasttree_kernels.cpu.compiler import stock_compile
from fasttree_kernels.cpu.compiler.processors import Processor

STOCK_VARIABLE = "FASTTREE_STOCK_PIPELINE"

# Keep these in step with the bounds in pyproject.toml.
OLDEST_TESTED_NUMBA = (0, 61)
NEWEST_TESTED_NUMBA = (0, 68)

# Settings in `numba.config` that add information for debuggers and profilers to the machine code.
DEBUG_INFO_SWITCHES = ("DEBUGINFO_DEFAULT", "ENABLE_PROFILING", "EXTEND_VARIABLE_LIFETIMES")

# Settings that report on the compiler's work. DEBUG_CACHE is left out: it is for watching the cache
# of the usual pipeline.
_REPORTING_SWITCH = re.compile(
    r"DEBUG|DEBUG_(?!CACHE)\w+|DUMP_\w+|ANNOTATE|HTML|TRACE|CHROME_TRACE|LLVM_PASS_TIMINGS"
    r"|JIT_COVERAGE"
)


def _is_on(switch: str) -> bool:
    value = getattr(numba.config, switch, None)
    return bool(value) and value != "none"  # The switches that take names of passes default to it.


reporting_switches = [
    name for name in dir(numba.config) if _REPORTING_SWITCH.fullmatch(name) and _is_on(name)
]


def _reason_to_skip_fast_compile() -> str | None:
    if os.environ.get(STOCK_VARIABLE, "") not in ("", "0"):
        return f"{STOCK_VARIABLE} is set"
    switches = [*filter(_is_on, DEBUG_INFO_SWITCHES), *reporting_switches]
    if switches:
        return f"numba.config.{switches[0]} is set"
    version = tuple(int(part) for part in re.findall(r"\d+", numba.__version__)[:2])
    if not OLDEST_TESTED_NUMBA <= version <= NEWEST_TESTED_NUMBA:
        return f"Numba {numba.__version__} is untested"
    return None


# Why the stock pipeline is in use, or None while `fast_compile` is.
stock_reason = _reason_to_skip_fast_compile()

if stock_reason is None:
    try:
        from fasttree_kernels.cpu.compiler import fast_compile
    except Exception as error:
        stock_reason = f"fast_compile does not fit this Numba: {error!r}"


def is_stock() -> bool:
    return stock_reason is not None


def compile_inlined(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    """Numba's `CompileResult` of a function that only kernels call."""
    if is_stock():
        return stock_compile.compile_inlined(function, argument_types)
    return fast_compile.compile_inlined(function, argument_types)


def make_dispatcher(function: Callable[..., Any], processor: Processor) -> Any:
    """Numba's callable for a kernel, which compiles it for each combination of argument types.

    Its `compile` must be called under Numba's lock, as no other thread may compile while the
    pipeline changes. The stock pipeline compiles for the native processor, not for `processor`.
    """
    if is_stock():
        return stock_compile.make_dispatcher(function)
    make_compiler = functools.partial(_make_compiler, processor)
    dispatcher = stock_compile.make_dispatcher(function, pipeline_class=make_compiler)
    compile_signature = dispatcher.compile

    def compile_with_fallback(signature: Any) -> Any:
        try:
            return compile_signature(signature)
        except Exception as error:
            if is_stock():
                raise
            reason = f"fast_compile failed on {function.__name__}: {error!r}"
        return _retry_with_stock(compile_signature, signature, reason)

    dispatcher.compile = compile_with_fallback
    return dispatcher


def _make_compiler(processor: Processor, *arguments: Any, **keywords: Any) -> Any:
    if is_stock():
        return Compiler(*arguments, **keywords)
    return fast_compile.KernelCompiler(processor, *arguments, **keywords)


def _retry_with_stock(compile_signature: Callable[[Any], Any], signature: Any, reason: str) -> Any:
    """If the stock pipeline fails too, the kernel is at fault, and Numba's error says where."""
    global stock_reason
    stock_reason = reason
    try:
        entry_point = compile_signature(signature)
    except BaseException:
        stock_reason = None
        raise
    warnings.warn(
        f"fasttree has switched to Numba's stock pipeline, which compiles more slowly and gives "
        f"the same results, because {reason}. Set {STOCK_VARIABLE}=1 to use it from the start.",
        RuntimeWarning,
        stacklevel=1,
    )
    return entry_point
