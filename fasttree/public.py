"""Give a public class its public name."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)


def public(cls: Class) -> Class:
    """Make pickles name the class as `fasttree.Name`, which stays when its module moves."""
    cls.__module__ = "fasttree"
    return cls
