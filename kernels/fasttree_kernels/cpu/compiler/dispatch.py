"""Choose code by the types of its arguments, so that a fit compiles only what it uses."""

import functools
import inspect
from collections import namedtuple
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform

from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from fasttree_kernels.cpu.compiler.bundles import Bundle

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_INSTANCE_SLOTS = ("__dict__", "__weakref__")
_modules_by_class_name: dict[str, str] = {}


def do_nothing(*arguments: Any) -> None:
    """Stand in for a step that is not needed. In a kernel, a call of it compiles to no code."""


@infer_global(do_nothing)
class _NothingTyping(AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        return types.none(*args)


@lower_builtin(do_nothing, types.VarArg(types.Any))
def _emit_nothing(context: Any, builder: Any, call: Any, args: Any) -> Any:
    return context.get_dummy_value()


def _is_given(value_type: Any, attributes: list[str]) -> bool:
    """Whether a chain of attributes ends in neither None nor a constant that is False."""
    for name in attributes:
        assert isinstance(value_type, Bundle)
        if name not in value_type.fields:
            return bool(value_type.class_attribute(name))
        value_type = value_type.fields[name]
    return value_type != types.none


def _switch(function: Function, path: str, if_given: Any, if_absent: Any) -> Function:
    """A function for kernels, with the signature of `function`, that is one of two."""
    argument, *attributes = path.split(".")
    position = list(inspect.signature(function).parameters).index(argument)

    @functools.wraps(function)
    def switched(*arguments: Any) -> Any:
        raise TypeError(f"Only kernels can call {function.__name__}.")

    def chosen_type(typing_context: Any, args: Any) -> Any:
        chosen = if_given if _is_given(args[position], attributes) else if_absent
        return typing_context.resolve_value_type(chosen)

    class Typing(AbstractTemplate):
        key = switched

        def generic(self, args: Any, kws: Any) -> Any:
            return chosen_type(self.context, args).get_call_type(self.context, args, kws)

    infer_global(switched, types.Function(Typing))

    @lower_builtin(switched, types.VarArg(types.Any))
    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        chosen = chosen_type(context.typing_context, call.args)
        return context.get_function(chosen, call)(builder, args)

    return switched


def only_with(path: str, otherwise: Any = do_nothing) -> Callable[[Function], Function]:
    """Compile an inlined function only where a part of its arguments is given.

    Parameters
    ----------
    path : str
        An argument and its attributes, such as "data.features". It is given unless it is None, or
        a class's constant that is False.
    otherwise : inlined function
        What a call runs where the part is not given.
    """
    return lambda function: _switch(function, path, function, otherwise)


def only_without(path: str, otherwise: Any = do_nothing) -> Callable[[Function], Function]:
    """The opposite of `only_with`: where the part is given, a call runs `otherwise`."""
    return lambda function: _switch(function, path, otherwise, function)


def _members_of(protocol: type) -> list[str]:
    names = [*vars(protocol), *inspect.get_annotations(protocol)]
    return [name for name in names if not name.startswith("_")]


def _as_named_tuple(cls: type) -> type:
    """The class again, as a named tuple of its annotations."""
    fields = namedtuple(cls.__name__, inspect.get_annotations(cls))  # type: ignore[misc]
    members = {name: value for name, value in vars(cls).items() if name not in _INSTANCE_SLOTS}
    return type(cls.__name__, (fields,), {**members, "__slots__": ()})


@dataclass_transform(kw_only_default=True)
def implements(*protocols: type) -> Callable[[Class], Class]:
    """Make a class that kernels can bundle, and check that it states every member of protocols.

    Its annotations become the fields of a named tuple. Its other members are constants and
    `inlined` methods.
    """

    def make(cls: Class) -> Class:
        full_name = f"{cls.__module__}.{cls.__name__}"
        named_tuple = _as_named_tuple(cls)
        wanted = [name for protocol in protocols for name in _members_of(protocol)]
        lacking = [name for name in wanted if not hasattr(named_tuple, name)]
        if lacking:
            raise TypeError(f"{full_name} lacks {', '.join(lacking)}.")
        # Numba tells named tuples apart by their class's name, and would mix up their kernels.
        first_module = _modules_by_class_name.setdefault(cls.__name__, cls.__module__)
        if first_module != cls.__module__:
            raise TypeError(f"{full_name} has the name of one in {first_module}.")
        return named_tuple

    return make
