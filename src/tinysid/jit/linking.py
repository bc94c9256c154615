"""Calls from one kernel to another by address.

Numba compiles a callee again inside each caller, which takes seconds for a large one, and keeps that copy in its cache
after the callee has changed.
"""

from typing import Any

from numba import typeof, types
from numba.core import cgutils
from numba.extending import intrinsic

_addresses: dict[Any, int] = {}


def address(kernel: Any, *arguments: Any) -> int:
    """Of a kernel that is always given arguments of these types, with arrays in C order."""
    if kernel not in _addresses:
        signature = tuple(map(typeof, arguments))
        kernel.compile(signature)
        compiled = kernel.overloads[signature]
        _addresses[kernel] = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return _addresses[kernel]


def _call(_: Any, at: Any, leading: Any, rest: Any) -> Any:
    """kernel(*leading, *rest), for one that returns an integer or nothing. Nothing checks the types."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        kinds, convention = (*leading, *rest), context.call_conv
        kernel = builder.inttoptr(values[0], convention.get_function_type(types.int64, kinds).as_pointer())
        arguments = [value for group in values[1:] for value in cgutils.unpack_tuple(builder, group)]
        return convention.call_function(builder, kernel, types.int64, kinds, arguments)[1]

    return types.int64(at, leading, rest), generate


call: Any = intrinsic(_call)
