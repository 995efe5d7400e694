"""Numba's compiler, without the work that kernels do not need.

Each part overrides a step of Numba's for kernels alone, and only saves time: other code in the
process compiles as ever.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, codegen, compiler, compiler_machinery, ir, lowering, typed_passes
from numba.core.registry import cpu_target

OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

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


@functools.cache
def _resolve(function: Any, argument_types: tuple[Any, ...]) -> Any:
    return cpu_target.typing_context.resolve_function_type(function, argument_types, {})


class _Typing:
    """Numba's typing context, which would try every template again at each `+`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        if kws:
            return cpu_target.typing_context.resolve_function_type(function, args, kws)
        return _resolve(function, tuple(args))


class _Lower(lowering.Lower):
    """Without the text and the sizes that Numba makes for debugging at each instruction."""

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
        emit = self.context.get_function(function, _resolve(function, call.args))
        result = emit(self.builder, list(map(self._cast_var, operands, call.args)))
        return self.context.cast(self.builder, result, call.return_type, result_type)

    def alloca_lltype(self, name: str, lltype: Any, datamodel: Any = None) -> Any:
        return cgutils.alloca_once(self.builder, lltype)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = f"{__name__}.lowering"
    lowering_class = _Lower


class _Part(codegen.JITCodeLibrary):
    """An inlined function's code. Numba would link, optimise and assemble it at each caller."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True


class _Whole(codegen.JITCodeLibrary):
    """A kernel's code with all its parts."""

    def add_linking_library(self, library: Any) -> None:
        if library not in self._linking_libraries:
            super().add_linking_library(library)
            for own in library._linking_libraries if isinstance(library, _Part) else ():
                self.add_linking_library(own)

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            # The wrapper that Python calls is long, and spends its time in Python's own functions.
            if function.blocks and function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)


class _Compiler(compiler.CompilerBase):
    skipped = _SKIPPED_PASSES | {"annotate_types"}

    def define_pipelines(self) -> list[Any]:
        self.state.typingctx = _Typing()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in dict.fromkeys(pipeline.passes)
            if step._name not in self.skipped
        ]
        pipeline.finalize()
        return [pipeline]


class KernelCompiler(_Compiler):
    skipped = _SKIPPED_PASSES  # The cache holds the annotation.

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        return super().compile_extra(function)

    # Python maps and unmaps its stack 16 KiB at a time, which takes a tenth of so deep a recursion.
    # A frame of half a megabyte makes it map a whole megabyte, once.
    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=1 << 16)

    def define_pipelines(self) -> list[Any]:
        _resolve.cache_clear()  # Other code may have compiled `min` with other flags since.
        self.state.library = _Whole(self.state.targetctx.codegen(), self.state.func_id.func_name)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


@functools.cache
def compile_inlined(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    flags = cpu_target.options.parse_as_flags(compiler.Flags(), {**OPTIONS, "nopython": True})
    flags.forceinline = flags.no_compile = flags.no_cpython_wrapper = True
    typing = cpu_target.typing_context
    target = cpu_target.target_context
    library = _Part(target.codegen(), function.__name__)
    return compiler.compile_extra(
        typing, target, function, argument_types, None, flags, {}, library, _Compiler
    )
