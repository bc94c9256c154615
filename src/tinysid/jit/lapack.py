"""SciPy's BLAS and LAPACK from inside a kernel, in place and free of the interpreter's lock.

Numba's own `np.linalg` allocates, which kernels cannot. A 4 × 4 Cholesky factor takes 0.08 µs from a kernel and 0.45 µs
from Python, and JᵀJ of 96 columns takes 1.7 times as long in a compiled loop as in `dsyrk` (x86-64).

Fortran sees a C-order matrix as its transpose, so its "U" is the lower triangle here.
"""

from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

_BYTES = ir.IntType(8).as_pointer()


def _routine(library: str, name: str) -> Any:
    """Takes one tuple of the routine's arguments, less `info`, and returns that. Letters are given by `ord`."""
    symbol = f"tinysid_{name}"  # by name and not by address, so that callers can be cached
    llvmlite.binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers, info = [], cgutils.alloca_once_value(builder, ir.IntType(32)(0))
        for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True):
            if isinstance(kind, types.Array):
                pointers.append(context.make_array(kind)(context, builder, value).data)
            else:
                narrow = types.int32 if isinstance(kind, types.Integer) else types.float64
                pointers.append(cgutils.alloca_once_value(builder, context.cast(builder, value, kind, narrow)))
        if library == "lapack":
            pointers.append(info)
        routine = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.VoidType(), [_BYTES] * len(pointers)), symbol
        )
        builder.call(routine, [builder.bitcast(pointer, _BYTES) for pointer in pointers])
        return builder.load(info)

    return intrinsic(lambda _, arguments: (types.int32(arguments), generate))


dgemm, dgemv, dsyrk, dtrsm, dtrsv = (_routine("blas", f"d{name}") for name in ("gemm", "gemv", "syrk", "trsm", "trsv"))
dpotrf = _routine("lapack", "dpotrf")
U, N, T, R = map(ord, "UNTR")
