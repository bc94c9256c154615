"""Calls from one kernel to another by address.

Numba compiles a callee again inside each caller. The solver's three calls by address spare a first fit about 0.7 s of
its 20 s of CPU time, and make no difference after that. In the filter they saved nothing, so it calls directly.

`address` compiles the callee and `call` calls it. A call with other types than it was compiled for raises TypeError,
and an error in the callee reaches the caller.
"""

import ctypes
import zlib
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import typeof, types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.extending import intrinsic

_WORD = ir.IntType(64)

# By kernel and argument types: the compiled function's address, and the checksum of those types. Never freed.
_entries: dict[tuple[Any, bytes], ctypes.Array[ctypes.c_uint64]] = {}


def address(kernel: Any, *arguments: Any) -> int:
    """For `call`, of a kernel that returns an integer or nothing, and takes arguments like these in C order."""
    key = kernel, compute_fingerprint(arguments)  # many times quicker than `typeof`
    if key not in _entries:
        kinds = [typeof(argument) for argument in arguments]
        signature = _plain(kind.copy(layout="C") if isinstance(kind, types.Array) else kind for kind in kinds)
        kernel.compile(signature)
        compiled = kernel.overloads[signature]
        if compiled.signature.return_type not in (types.none, types.int64, types.uint64):
            raise TypeError(f"{kernel.__name__} returns {compiled.signature.return_type}, and not an integer")
        function = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        _entries.setdefault(key, (ctypes.c_uint64 * 2)(function, _checksum(signature)))
    return ctypes.addressof(_entries[key])


def _plain(kinds: Iterable[Any]) -> tuple[Any, ...]:
    """The types, less the distinctions that make no difference to how a value is passed."""
    return tuple(
        kind.copy(readonly=False) if isinstance(kind, types.Array) else types.unliteral(kind) for kind in kinds
    )


def _checksum(signature: tuple[Any, ...]) -> int:
    return zlib.crc32(str(signature).encode())


def _call(_: Any, at: Any, leading: Any, rest: Any) -> Any:
    """kernel(*leading, *rest), for the kernel whose `address` is `at`."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        kinds, convention = _plain((*leading, *rest)), context.call_conv
        entry = builder.inttoptr(values[0], _WORD.as_pointer())
        function, checksum = (builder.load(builder.gep(entry, [_WORD(k)])) for k in range(2))
        with cgutils.if_unlikely(builder, builder.icmp_unsigned("!=", checksum, _WORD(_checksum(kinds)))):
            convention.return_user_exc(builder, TypeError, ("A kernel was compiled for other types than it is given",))
        kernel = builder.inttoptr(function, convention.get_function_type(types.int64, kinds).as_pointer())
        arguments = [value for group in values[1:] for value in cgutils.unpack_tuple(builder, group)]
        status, result = convention.call_function(builder, kernel, types.int64, kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(at, leading, rest), generate


call: Any = intrinsic(_call)
