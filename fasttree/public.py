"""Pickle instances by their class's public name, which stays when its module moves."""

import importlib
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


def new_instance(name: str) -> Any:
    """An empty instance of the class `fasttree.<name>`, for a pickle to fill."""
    return object.__new__(getattr(importlib.import_module("fasttree"), name))


new_instance.__module__ = "fasttree"  # Pickles find it there, so it must stay there for ever.


def pickled_by_public_name(cls: Class) -> Class:
    """Decorate a class that `fasttree` exports. Its subclasses are pickled in the usual way."""

    def reduce(self: Any, protocol: int) -> Any:
        if type(self) is not cls:
            return object.__reduce_ex__(self, protocol)
        return new_instance, (cls.__name__,), self.__getstate__()

    cls.__reduce_ex__ = reduce  # type: ignore[method-assign, assignment]
    return cls
