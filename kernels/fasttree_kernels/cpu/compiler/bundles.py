"""Pass named tuples between inlined functions by address, and call their methods.

Numba spells out every field of every array at each call, which is slow to compile. A bundle is one
pointer to a table of its fields' addresses. Once the functions are inlined, LLVM removes the table.

A kernel sees these attributes on a bundle:

- its fields. A named tuple is seen as a bundle, and a 0-d record array or the `address_of` a
  record as that record;
- the `int` and `bool` constants of its class, which the compiler folds;
- the `inlined` methods of its class. The class is part of the type, so a call costs nothing.
"""

import functools
import hashlib
from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import cgutils, errors
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    signature,
)
from numba.extending import intrinsic, lower_getattr_generic, models, register_model


def _is_one_record(field: Any) -> bool:
    """Whether a field is a record's address, or a 0-d array that holds one."""
    is_scalar_array = isinstance(field, types.Array) and field.ndim == 0
    is_address = isinstance(field, types.CPointer)
    return (is_scalar_array or is_address) and isinstance(field.dtype, types.Record)


class Bundle(types.Type):
    """The type of a bundled named tuple.

    Attributes
    ----------
    python_class : type
    fields : dict of str to Numba type
    positions : dict of str to int
        Each field's place in the table of addresses.
    nested : set of str
        The fields that are named tuples. Their tables lie within this one.
    n_addresses : int
    """

    def __init__(self, named_tuple: Any) -> None:
        self.python_class = named_tuple.instance_class
        self.fields: dict[str, Any] = {}
        self.positions: dict[str, int] = {}
        self.nested: set[str] = set()
        self.n_addresses: int = 0
        for name, field in zip(named_tuple.fields, named_tuple.types, strict=True):
            self.positions[name] = self.n_addresses
            if isinstance(field, types.BaseNamedTuple):
                self.nested.add(name)
                self.fields[name] = _bundle_type(field)
                self.n_addresses += self.fields[name].n_addresses
            else:
                self.fields[name] = field.dtype if _is_one_record(field) else field
                self.n_addresses += 1
        # The name is part of every function's symbol, so a short one compiles sooner.
        contents = (self.python_class.__module__, self.fields, sorted(self.nested))
        digest = hashlib.sha256(repr(contents).encode()).hexdigest()[:12]
        super().__init__(f"{self.python_class.__name__}_{digest}")

    def class_attribute(self, name: str) -> Any:
        if not hasattr(self.python_class, name):
            owner = f"{self.python_class.__module__}.{self.python_class.__name__}"
            raise errors.TypingError(f"{owner} has no field, constant or method '{name}'.")
        return getattr(self.python_class, name)


_bundle_type = functools.cache(Bundle)


@register_model(Bundle)
class _BundleModel(models.PrimitiveModel):
    def __init__(self, manager: Any, bundle: Bundle) -> None:
        super().__init__(manager, bundle, cgutils.voidptr_t.as_pointer())


class _Method(types.BoundFunction):
    """A function that kernels can call, with a bundle as its first argument."""

    def __init__(self, function_type: Any, bundle: Bundle) -> None:
        self.function_type = function_type
        template = type("Method", (AbstractTemplate,), {"key": function_type.typing_key})
        super().__init__(template, bundle)

    @property
    def key(self) -> Any:
        return self.function_type, self.this

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        call = self.function_type.get_call_type(context, (self.this, *args), kws)
        return signature(call.return_type, *call.args[1:], recvr=self.this)

    def get_impl_key(self, call: Any) -> Any:
        return self.function_type.get_impl_key(call.as_function())


register_model(_Method)(_BundleModel)
_method_type = functools.cache(_Method)


@infer_getattr
class _BundleAttributes(AttributeTemplate):
    key = Bundle

    def generic_resolve(self, bundle: Bundle, name: str) -> Any:
        if name in bundle.fields:
            return bundle.fields[name]
        value = bundle.class_attribute(name)
        value_type = self.context.resolve_value_type(value)
        return _method_type(value_type, bundle) if callable(value) else value_type


@lower_getattr_generic(Bundle)
def _load_attribute(context: Any, builder: Any, bundle: Bundle, table: Any, name: str) -> Any:
    if name not in bundle.fields:
        value = bundle.class_attribute(name)
        value_type = context.typing_context.resolve_value_type(value)
        return context.get_constant_generic(builder, value_type, value)
    entry = cgutils.gep(builder, table, bundle.positions[name])
    if name in bundle.nested:
        return entry
    field = context.get_value_type(bundle.fields[name])
    return builder.load(builder.bitcast(builder.load(entry), field.as_pointer()))


def _flatten(context: Any, builder: Any, named_tuple: Any, value: Any) -> Iterator[Any]:
    """The values of a named tuple's fields, in the order of its table."""
    for number, field in enumerate(named_tuple.types):
        member = builder.extract_value(value, number)
        if isinstance(field, types.BaseNamedTuple):
            yield from _flatten(context, builder, field, member)
        elif isinstance(field, types.Array) and _is_one_record(field):
            yield context.data_model_manager[field].get(builder, member, "data")
        else:
            yield member


@intrinsic
def address_of(typing: Any, record: Any) -> Any:
    """A record as a field of a named tuple. Numba cannot return a tuple that holds it directly."""
    return types.CPointer(record)(record), lambda context, builder, call, args: args[0]


@intrinsic
def bundle(typing: Any, named_tuple: Any) -> Any:
    """A bundle of a named tuple. It lasts until the calling function returns: never return one."""
    bundle_type = _bundle_type(named_tuple)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        table = cgutils.alloca_once(builder, cgutils.voidptr_t, bundle_type.n_addresses)
        for position, field in enumerate(_flatten(context, builder, named_tuple, args[0])):
            address = builder.bitcast(cgutils.alloca_once_value(builder, field), cgutils.voidptr_t)
            builder.store(address, cgutils.gep(builder, table, position))
        return table

    return bundle_type(named_tuple), emit
