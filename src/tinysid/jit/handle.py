"""Many arrays behind one address, which a kernel reads by name.

Numba takes a tuple of arrays apart at every call. With the filter's arrays in a tuple, `Live.step` of a small recurrent
net took 2.9 µs of CPU time instead of 1.8, and the filter 7.7 s to compile instead of 5.8.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba._dispatcher import compute_fingerprint
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, unbox

_WORD = ir.IntType(64)
_ROW = 4  # words for each array: the address of its data, and up to three lengths

_entry_points: dict[tuple[Any, bytes], Callable[..., Any]] = {}


def bind(kernel: Any, arrays: NamedTuple, *examples: Any) -> Callable[..., Any]:
    """The kernel, with a handle to these arrays as its first argument.

    It skips Numba's check of each argument's type, so the caller must see that the others are like the `examples`.
    """
    key = kernel, compute_fingerprint((arrays, *examples))
    if key not in _entry_points:
        _entry_points[key] = kernel.compile((HandleType(arrays), *map(typeof, examples)))
    return partial(_entry_points[key], Handle(arrays))


class Handle(int):
    """The address of a table that describes these arrays, which are all in C order. It keeps them alive."""

    arrays: NamedTuple
    table: np.ndarray

    def __new__(cls, arrays: NamedTuple) -> "Handle":
        table = np.array([(array.ctypes.data, *array.shape, 0, 0)[:_ROW] for array in arrays], dtype=np.uint64)
        handle = super().__new__(cls, table.ctypes.data)
        handle.arrays, handle.table = arrays, table
        return handle

    def __reduce__(self) -> NoReturn:
        raise TypeError("An address means nothing in another process")


class HandleType(types.Type):
    """What a kernel sees of a handle to arrays like these."""

    def __init__(self, arrays: NamedTuple) -> None:
        self.fields = dict(zip(arrays._fields, map(typeof, arrays), strict=True))
        if any(kind.layout != "C" or kind.ndim >= _ROW for kind in self.fields.values()):
            raise TypeError(f"A handle takes arrays in C order, of up to {_ROW - 1} dimensions")
        super().__init__(f"{type(arrays).__name__}Handle")

    @property
    def key(self) -> tuple[Any, ...]:
        return tuple(self.fields.items())


register_model(HandleType)(models.OpaqueModel)


@unbox(HandleType)
def _unbox(_: HandleType, handle: Any, c: Any) -> NativeValue:
    return NativeValue(c.pyapi.long_as_voidptr(handle))


@infer_getattr
class _Fields(AttributeTemplate):
    key = HandleType

    def generic_resolve(self, handle: HandleType, name: str) -> Any:  # type: ignore[override]
        return handle.fields.get(name)


@lower_getattr_generic(HandleType)
def _field(context: Any, builder: Any, handle: HandleType, value: Any, name: str) -> Any:
    kind, table = handle.fields[name], builder.bitcast(value, _WORD.as_pointer())
    first = _ROW * list(handle.fields).index(name)
    data, *shape = words = [builder.load(builder.gep(table, [_WORD(first + k)])) for k in range(kind.ndim + 1)]
    for word in words:  # so that loops need not read the table again after each store
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(data, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()
