"""A few doubles as one value inside a kernel.

Numba vectorises only innermost loops, which would send a running sum through memory at every link. A pack stays in
registers, on any processor that LLVM knows.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _PackType(types.Type):
    pass


_PACK = _PackType(f"pack{WIDTH}")
register_model(_PackType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """array.flat[at : at + WIDTH], of a C-order array."""
    return _PACK(array, at), lambda *call: call[1].load(_address(*call), align=8, typ=_VECTOR)


@intrinsic
def store(_: Any, array: Any, at: Any, pack: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, at, pack), generate


@intrinsic
def zeros(_: Any) -> Any:
    return _PACK(), lambda *_: ir.Constant(_VECTOR, [0.0] * WIDTH)


@intrinsic
def multiply_add(_: Any, one: Any, other: Any, total: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, packs: Any) -> Any:
        return builder.fadd(builder.fmul(*packs[:2], flags=["contract"]), packs[2], flags=["contract"])

    return _PACK(one, other, total), generate
