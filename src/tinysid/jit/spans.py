"""`range` for the short loops of kernels."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model, type_callable


def span(*limits: Any) -> Any:
    """As `range`, but unsigned, rising, and never unrolled.

    LLVM unrolls a `range` eight times. Over a handful of links, choosing among the copies costs more than the loop
    does: with `range`, derivatives take 7 to 22% longer, runs in lock-step 18 to 38% longer, and compiling a third
    longer (x86-64).
    """
    return range(*limits)


class _SpanType(types.SimpleIteratorType):
    pass


_SPAN = _SpanType("span", types.uint64)
_FIELDS = [("last", types.EphemeralPointer(types.uint64)), ("stop", types.uint64), ("step", types.uint64)]
register_model(_SpanType)(lambda manager, kind: models.StructModel(manager, kind, _FIELDS))


@type_callable(span)
def _type(_: Any) -> Any:
    return lambda a, b=None, c=None: _SPAN(*(types.uint64 for limit in (a, b, c) if limit is not None))


@lower_builtin(span, types.VarArg(types.uint64))
def _begin(context: Any, builder: Any, _signature: Any, limits: Any) -> Any:
    zero, one = limits[0].type(0), limits[0].type(1)
    state = cgutils.create_struct_proxy(_SPAN)(context, builder)
    first, state.stop, state.step = [zero, *limits, one] if len(limits) == 1 else [*limits, one][:3]
    state.last = cgutils.alloca_once_value(builder, builder.sub(first, state.step))
    return state._getvalue()


@lower_builtin("iternext", _SpanType)
@iternext_impl(RefType.UNTRACKED)
def _step(context: Any, builder: Any, _signature: Any, arguments: Any, result: Any) -> None:
    state = cgutils.create_struct_proxy(_SPAN)(context, builder, arguments[0])
    index = builder.add(builder.load(state.last), state.step)
    # An empty piece of assembly, on any processor, hides the count of steps from the optimiser.
    index = builder.asm(ir.FunctionType(index.type, [index.type]), "", "=r,0", [index], side_effect=False)
    builder.store(index, state.last)
    result.set_valid(builder.icmp_unsigned("<", index, state.stop))
    result.yield_(index)
