"""Numba's compiler, without the work that kernels do not need.

Each class overrides private steps of Numba's, for kernels alone, to save time or to choose the
processor. Other code in the process compiles as usual. If importing this module or compiling with
it raises an error, `pipeline` takes the stock pipeline instead. So what does not fit should raise.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import (
    cgutils,
    codegen,
    compiler,
    compiler_machinery,
    errors,
    ir,
    lowering,
    typed_passes,
)
from numba.core.registry import cpu_target

from fasttree_kernels.cpu.compiler.processors import Processor
from fasttree_kernels.cpu.compiler.stock_compile import OPTIONS

# Passes for closures, array expressions, `with`, and freeing variables: kernels have none.
_SKIPPED_PASSES = {
    "find_literally",
    "inline_closure_likes",
    "inline_inlinables",
    "inline_overloads",
    "ir_legalization",
    "ir_processing",
    "literal_unroll",
    "LiteralPropagation",
    "make_function_op_code_to_jit_function",
    "nopython_rewrites",
    "rewrite_semantic_constants",
    "with_lifting",
}
_PYTHON_WRAPPER_PREFIX = "_ZN7cpython"


def _checked_overrides(subclass: type) -> type:
    """Raise if Numba has renamed a method that the class overrides, which would go unnoticed."""
    (base,) = subclass.__bases__
    for name, member in vars(subclass).items():
        if callable(member) and not hasattr(base, name):
            raise AttributeError(f"{base.__name__} has no {name}")
    return subclass


@functools.cache
def _resolve_call(function: Any, argument_types: tuple[Any, ...]) -> Any:
    return cpu_target.typing_context.resolve_function_type(function, argument_types, {})


class _CachingTypingContext:
    """Numba's typing context, which would otherwise try every template again at each `+`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        if kws:
            return cpu_target.typing_context.resolve_function_type(function, args, kws)
        return _resolve_call(function, tuple(args))


@_checked_overrides
class _Lower(lowering.Lower):
    """Emits LLVM IR without the text and sizes that Numba makes for debugging at each step."""

    def lower_block(self, block: Any) -> None:
        for instruction in block.body:
            self.loc = instruction.loc
            if isinstance(instruction, ir.Assign):
                name = instruction.target.name
                self.storevar(self.lower_assign(self.typeof(name), instruction), name)
            else:
                self.lower_inst(instruction)

    def lower_binop(self, result_type: Any, expression: Any, operator: Any) -> Any:
        call = self.fndesc.calltypes[expression]
        operands = (expression.lhs, expression.rhs)
        function = cpu_target.typing_context.resolve_value_type(operator)
        emit = self.context.get_function(function, _resolve_call(function, call.args))
        result = emit(self.builder, list(map(self._cast_var, operands, call.args)))
        return self.context.cast(self.builder, result, call.return_type, result_type)

    def alloca_lltype(self, name: str, lltype: Any, datamodel: Any = None) -> Any:
        return cgutils.alloca_once(self.builder, lltype)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
@_checked_overrides
class _LoweringPass(typed_passes.NativeLowering):
    _name = f"{__name__}.lowering"
    lowering_class = _Lower


@_checked_overrides
class _InlinedLibrary(codegen.JITCodeLibrary):
    """An inlined function's code. Numba would link, optimise and assemble it at each caller."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True


@_checked_overrides
class _KernelLibrary(codegen.JITCodeLibrary):
    """A kernel's code, into which all that it inlines is linked once."""

    def add_linking_library(self, library: Any) -> None:
        """Keep each library before its callees: the linker drops what nothing calls as yet."""
        if library in self._linking_libraries:
            return
        if isinstance(library, _InlinedLibrary):
            for callee in library._linking_libraries:
                self.add_linking_library(callee)
        super().add_linking_library(library)
        self._linking_libraries.insert(0, self._linking_libraries.pop())

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            # The wrapper that Python calls is long and spends its time in Python's own functions,
            # so optimising it gains nothing.
            if function.blocks and function.name.startswith(_PYTHON_WRAPPER_PREFIX):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)


@functools.cache
@_checked_overrides
class _Codegen(codegen.JITCPUCodegen):
    """Makes machine code for one processor. Numba's own makes it for the host."""

    def __init__(self, processor: Processor) -> None:
        self._processor = processor
        super().__init__(processor.name)

    def _get_host_cpu_name(self) -> str:
        return self._processor.name

    def _get_host_cpu_features(self) -> str:
        return self._processor.features


def _shorten_pipeline(state: Any, skipped_passes: set[str]) -> Any:
    """Numba's passes without the skipped ones and repeats, and with the quicker lowering."""
    state.typingctx = _CachingTypingContext()
    pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
    names = {step._name for step, _ in pipeline.passes}
    if missing := (skipped_passes | {typed_passes.NativeLowering._name}) - names:
        raise LookupError(f"Numba's pipeline lacks the passes {sorted(missing)}")
    pipeline.passes = [
        (_LoweringPass if step is typed_passes.NativeLowering else step, description)
        for step, description in dict.fromkeys(pipeline.passes)
        if step._name not in skipped_passes
    ]
    pipeline.finalize()
    return pipeline


@_checked_overrides
class _InlinedCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        # Only kernels need the annotation, because the disk cache holds it.
        return [_shorten_pipeline(self.state, _SKIPPED_PASSES | {"annotate_types"})]


@_checked_overrides
class KernelCompiler(compiler.CompilerBase):
    def __init__(self, processor: Processor, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._processor = processor

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        try:
            return super().compile_extra(function)
        except errors.TypingError as error:
            # The dispatcher would remember a TypingError, and not let the stock pipeline try.
            raise RuntimeError(str(error)) from error

    # Python maps and unmaps its stack 16 KiB at a time, which takes a tenth of the time of Numba's
    # deep recursion. A call that claims half a megabyte makes it map a whole megabyte, once.
    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=1 << 16)

    def define_pipelines(self) -> list[Any]:
        _resolve_call.cache_clear()  # Other code may have compiled `min` with other flags since.
        state = self.state
        state.library = _KernelLibrary(_Codegen(self._processor), state.func_id.func_name)
        state.library.enable_object_caching()
        return [_shorten_pipeline(state, _SKIPPED_PASSES)]


@functools.cache
def compile_inlined(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    """Numba's `CompileResult` of a function that only kernels call."""
    flags = cpu_target.options.parse_as_flags(compiler.Flags(), {**OPTIONS, "nopython": True})
    flags.forceinline = True
    flags.no_compile = True
    flags.no_cpython_wrapper = True
    return compiler.compile_extra(
        cpu_target.typing_context,
        cpu_target.target_context,
        function,
        argument_types,
        return_type=None,
        flags=flags,
        locals={},
        library=_InlinedLibrary(cpu_target.target_context.codegen(), function.__name__),
        pipeline_class=_InlinedCompiler,
    )
