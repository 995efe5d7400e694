"""How public classes and functions appear outside: in pickles, and in `help()`."""

import importlib
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)
Public = TypeVar("Public")


def new_instance(name: str) -> Any:
    """An empty instance of the class `fasttree.<name>`, for a pickle to fill."""
    return object.__new__(getattr(importlib.import_module("fasttree"), name))


new_instance.__module__ = "fasttree"  # Pickles find it there, so it must stay there for ever.


def pickled_by_public_name(cls: Class) -> Class:
    """Pickle a class that `fasttree` exports by that name, which stays when its module moves.

    Its subclasses are pickled in the usual way.
    """

    def reduce(self: Any, protocol: int) -> Any:
        if type(self) is not cls:
            return object.__reduce_ex__(self, protocol)
        return new_instance, (cls.__name__,), self.__getstate__()

    cls.__reduce_ex__ = reduce  # type: ignore[method-assign, assignment]
    return cls


def with_plain_signatures(public: Public) -> Public:
    """Make `help()` show a function, or a class and its methods, without annotations.

    It would spell out each alias, and one `ArrayLike` takes 300 characters. The docstrings give the
    types in words, and `typing.get_type_hints` still finds the annotations.
    """
    import inspect  # Slow to import, and `import fasttree` does not need it.

    members: list[Any] = [public]
    if isinstance(public, type):
        bases = [base for base in public.__mro__ if base.__module__.startswith("fasttree.")]
        members = [
            getattr(member, "__func__", member)
            for base in bases
            for name, member in vars(base).items()
            if not name.startswith("_") or name.endswith("__")
        ]
    for function in members:
        if inspect.isfunction(function) and "__signature__" not in vars(function):
            parameters = inspect.signature(function).parameters.values()
            plain = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
            vars(function)["__signature__"] = inspect.Signature(plain)
    return public
