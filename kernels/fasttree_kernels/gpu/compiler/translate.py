"""Turn a Python kernel into CUDA C with `cupyx.jit`. This needs no GPU.

This is the one file that uses CuPy's private translator, which is why CuPy's version is pinned.
It adds what that lacks: calls to plain Python functions, records, bundles and our intrinsics.
"""

import ast
import builtins
import functools
import inspect
import itertools
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from cupyx.jit import _compile
from cupyx.jit._cuda_types import PointerBase, Ptr, Scalar, TypeBase, void
from cupyx.jit._internal_types import BuiltinFunc, Constant, Data

from fasttree_kernels import primitives
from fasttree_kernels.gpu.compiler import language

# A fused multiply-add rounds once where the CPU rounds twice, which would change splits.
COMPILE_OPTIONS = ("--fmad=false", "--std=c++17")
_REGISTERS_PER_MULTIPROCESSOR = 65_536


def _get_field(make: Callable[[str], Any], owner: Any) -> Any:
    return make(owner.code)


class _Struct(TypeBase):
    """A pointer to words. `fields` maps a name to a function from the pointer's code to a value."""

    def __init__(self, key: Any, c_type: str, fields: dict[str, Callable[[str], Any]]) -> None:
        self._key = key
        self._c_type = c_type
        for name, make in fields.items():
            # The translator takes an attribute from a method of its owner's type.
            setattr(self, name, types.MethodType(_get_field, make))

    def __str__(self) -> str:
        return self._c_type

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Struct) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class _Pointer(Ptr):
    """A pointer that equals any other to the same type."""

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


class _Records(PointerBase):
    def __str__(self) -> str:
        return f"Records<{len(self.child_type._key)}>"


def _size(kind: Any) -> int:
    """In words."""
    return sum(map(_size, kind.kinds)) if isinstance(kind, language.BundleKind) else 1


def _value(kind: Any, offset: int, words: str) -> Any:
    """The argument or field of this kind that begins at `words[offset]`."""
    word = f"{words}[{offset}]"
    match kind:
        case ("constant", value):
            return Constant(_callable_in_kernel(value))
        case ("scalar", dtype):
            return Data(f"{word}.{np.dtype(dtype).kind}", Scalar(dtype))
        case ("array", dtype):
            return Data(f"global<{Scalar(dtype)}>({word})", _Pointer(Scalar(dtype)))
        case ("records", dtype):
            records = _Records(_record(dtype))
            return Data(f"{records}{{global<Word>({word})}}", records)
    return Data(f"({words} + {offset})", _bundle(kind))


def _fields(kinds: Any) -> list[Callable[[str], Any]]:
    offsets = itertools.accumulate(map(_size, kinds), initial=0)
    pairs = zip(kinds, offsets, strict=False)
    return [functools.partial(_value, kind, offset) for kind, offset in pairs]


@functools.cache
def _bundle(kind: language.BundleKind) -> _Struct:
    return _Struct(kind, "const Word*", dict(zip(kind.names, _fields(kind.kinds), strict=True)))


@functools.cache
def _record(dtype: Any) -> _Struct:
    fields = _fields([("scalar", dtype[name]) for name in dtype.names])
    return _Struct(dtype, "Word*", dict(zip(dtype.names, fields, strict=True)))


class _LocalArray(TypeBase):
    def __init__(self, element: Any, length: int) -> None:
        self.element = element
        self.length = length

    def __str__(self) -> str:
        return f"{self.element}*"

    def declvar(self, name: str, init: None) -> str:
        return f"{self.element} {name}[{self.length}]"


def _declare(env: Any, element: Any, length: int) -> str:
    name = env.get_fresh_variable_name("_local")
    env.decls[name] = Data(name, _LocalArray(element, length))
    return name


class _Builtin(BuiltinFunc):
    def __init__(self, emit: Callable[..., Any]) -> None:
        self.call = emit


def _call_intrinsic(intrinsic: language.Intrinsic, env: Any, *arguments: Any) -> Any:
    if intrinsic is language.local_record:
        return Data(_declare(env, "Word", len(arguments[0].obj)), _record(arguments[0].obj))
    if intrinsic is language.local_array:
        element = Scalar(arguments[0].obj)
        return Data(_declare(env, element, arguments[1].obj), _Pointer(element))
    if intrinsic is language.shared_array:
        pointer = _Pointer(Scalar(arguments[0].obj))
        offset = Data.init(arguments[1], env).code
        return Data(f"(({pointer}){intrinsic.code.format(None, offset)})", pointer)
    if intrinsic is language.shared_records:
        records = _Records(_record(arguments[0].obj))
        offset = Data.init(arguments[1], env).code
        return Data(f"{records}{{{intrinsic.code.format(None, offset)}}}", records)
    values = [Data.init(argument, env) for argument in arguments]
    size = None
    if intrinsic is language.copy_record:
        size = min(len(record.ctype._key) for record in values)
    code = intrinsic.code.format(*(f"({value.code})" for value in values), size=size)
    if intrinsic.result is None:
        return Data(f"({code})", values[0].ctype)
    if intrinsic.result is language.ELEMENT:
        return Data(f"({code})", values[0].ctype.child_type)
    return Data(f"({code})", void if intrinsic.result is np.void else Scalar(intrinsic.result))


def _promoting(template: str) -> Callable[..., Any]:
    """An expression whose last two arguments are brought to a common type, which it has too."""

    def emit(env: Any, *arguments: Any) -> Any:
        *leading, a, b = (Data.init(argument, env) for argument in arguments)
        common = Scalar(np.result_type(a.ctype.dtype, b.ctype.dtype))
        codes = [x.code for x in leading] + [f"({common})({x.code})" for x in (a, b)]
        return Data(template.format(*codes), common)

    return emit


_REPLACEMENTS: dict[Any, Any] = {
    min: _Builtin(_promoting("lesser({}, {})")),
    max: _Builtin(_promoting("greater({}, {})")),
    primitives.select: _Builtin(_promoting("(({}) ? {} : {})")),
    primitives.bits_of: language.Intrinsic("__double_as_longlong({0})", np.int64),
    primitives.float_of: language.Intrinsic("__longlong_as_double({0})", np.float64),
}
_ASSIGN = language.Intrinsic("{0} = {1}", np.void)


class _AssignFields(ast.NodeTransformer):
    """The translator cannot assign to an attribute, but it can call an intrinsic that does."""

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        if not isinstance(node.targets[0], ast.Attribute):
            return node
        call = ast.Call(ast.Name("_assign", ast.Load()), [node.targets[0], node.value], [])
        return ast.fix_missing_locations(ast.copy_location(ast.Expr(call), node))


@functools.cache
def _parse(function: Any) -> tuple[ast.FunctionDef, str]:
    source = inspect.getsource(function)
    return _AssignFields().visit(ast.parse(source).body[0]), source


def _callable_in_kernel(value: Any) -> Any:
    """What the translator must see in place of a function, an intrinsic or one of our modules."""
    if inspect.isfunction(value) or inspect.isbuiltin(value):
        value = _REPLACEMENTS.get(value, value)
    if isinstance(value, language.Intrinsic):
        return _Builtin(functools.partial(_call_intrinsic, value))
    if inspect.isfunction(value):
        return _Builtin(functools.partial(_call_function, value))
    if inspect.ismodule(value) and value.__name__.startswith("fasttree_kernels"):
        return _module_in_kernel(value)
    return value


@functools.cache
def _module_in_kernel(module: types.ModuleType) -> types.SimpleNamespace:
    members = {name: _callable_in_kernel(value) for name, value in vars(module).items()}
    return types.SimpleNamespace(**members)


@functools.cache
def _names_seen_by(function: Any) -> dict[str, Any]:
    known = {**vars(builtins), **function.__globals__}
    names = set(function.__code__.co_names) - set(function.__code__.co_varnames)
    seen = {name: _callable_in_kernel(known[name]) for name in names if name in known}
    return {**seen, "_assign": _callable_in_kernel(_ASSIGN)}


def _call_function(function: Any, env: Any, *arguments: Any) -> Any:
    """A call of a Python function, which is translated once for each set of argument types."""
    values = [Data.init(argument, env) for argument in arguments]
    kinds = tuple(value.ctype for value in values)
    translated = env.generated.device_function
    key = (function, tuple(getattr(kind, "_key", str(kind)) for kind in kinds))
    if key not in translated:
        name = f"{function.__name__}_{len(translated)}"
        tree, source = _parse(function)
        translated[key] = None  # Takes its number before the functions that it calls.
        code, inner = _compile._transpile_function(
            tree,
            name,
            attributes="__device__ __forceinline__",
            mode="numpy",
            consts=_names_seen_by(function),
            in_types=kinds,
            ret_type=None,
            generated=env.generated,
            source=source,
        )
        env.generated.codes.append(code)
        translated[key] = (name, inner.ret_type)
    name, result = translated[key]
    return Data(f"{name}({', '.join(value.code for value in values)})", result)


@functools.cache
def translate(function: Callable[..., None], kinds: tuple[Any, ...], n_registers: int) -> str:
    """CUDA C for a kernel. It keeps its name, and takes the words from `language.pack`."""
    env = _compile.Environment("numpy", {}, {}, None, _compile.Generated())
    call = _call_function(function, env, *(make("arguments.words") for make in _fields(kinds)))
    n_blocks = _REGISTERS_PER_MULTIPROCESSOR // (language.MAX_THREADS * n_registers)
    entry = (
        f'extern "C" __global__ void __launch_bounds__({language.MAX_THREADS}, {n_blocks}) '
        f"{function.__name__}(const __grid_constant__ Words<{sum(map(_size, kinds))}> arguments) "
        f"{{ {call.code}; }}"
    )
    return "\n".join([language.PRELUDE, *env.generated.codes, entry, ""])
