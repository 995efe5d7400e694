"""Pass named tuples of arrays between inlined functions by address.

Numba spells out every field of every array at each call, which is slow to compile.
Once the functions are inlined, LLVM removes the addresses again.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model


class Bundle(types.Type):
    def __init__(self, named_tuple: Any) -> None:
        self.fields = dict(zip(named_tuple.fields, named_tuple.types, strict=True))
        super().__init__(f"Bundle({named_tuple})")


@register_model(Bundle)
class _BundleModel(models.PrimitiveModel):
    def __init__(self, manager: Any, bundle: Bundle) -> None:
        super().__init__(manager, bundle, cgutils.voidptr_t.as_pointer())


@infer_getattr
class _BundleFields(AttributeTemplate):
    key = Bundle

    def generic_resolve(self, bundle: Bundle, name: str) -> Any:
        return bundle.fields.get(name)


@lower_getattr_generic(Bundle)
def _load_field(context: Any, builder: Any, bundle: Bundle, addresses: Any, name: str) -> Any:
    address = builder.load(cgutils.gep(builder, addresses, list(bundle.fields).index(name)))
    field = context.get_value_type(bundle.fields[name])
    return builder.load(builder.bitcast(address, field.as_pointer()))


@intrinsic
def bundle(typing: Any, named_tuple: Any) -> Any:
    """A stand-in with the same fields, until the calling kernel returns."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        addresses = cgutils.alloca_once(builder, cgutils.voidptr_t, len(named_tuple))
        for number, field in enumerate(cgutils.unpack_tuple(builder, args[0])):
            address = builder.bitcast(cgutils.alloca_once_value(builder, field), cgutils.voidptr_t)
            builder.store(address, cgutils.gep(builder, addresses, number))
        return addresses

    return Bundle(named_tuple)(named_tuple), emit
