"""A few doubles as one value inside a kernel.

Numba vectorises only innermost loops, which would send a running sum through memory at every link. A pack stays in
registers, on any processor that LLVM knows. It takes + − × ÷, `abs`, `if_less`, `clip` and the `MATH` functions, lane
by lane, and a float that meets a pack fills every lane. Arrays are C-order, and are indexed as if flat.

With packs of one lane, a net of 3 states and 8 tanh units takes 2 times as long to run and 4 times as long to
differentiate, and a static net of 25 units takes 5 times as long to run (x86-64).
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

from tinysid.arrays import Floats
from tinysid.jit.compiling import inline

Pack = Any
WIDTH = 4
STRIP = 4 * WIDTH  # the lanes of a wide pack: enough separate sums to keep a processor busy
MATH = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "exp", "expm1", "log", "log1p", "sqrt", "erf")
_intrinsic: Any = intrinsic
_lane = ir.IntType(32)


class _PackType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"pack{width}")

    def can_convert_from(self, _context: Any, other: Any) -> Any:
        return Conversion.safe if other == types.float64 else None


_PACK = _PackType(WIDTH)
register_model(_PackType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.DoubleType(), kind.width))
)


def whole(count: Any, width: int = WIDTH) -> Any:
    """`count`, rounded up to whole packs."""
    return -(-count // width) * width


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no pack straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + 8)
    return spare[-spare.ctypes.data % 64 // 8 :][:size].reshape(shape)


def _pack_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _PackType)), None)


def _joined(builder: Any, values: list[Any]) -> Any:
    pack = ir.VectorType(ir.DoubleType(), len(values))(ir.Undefined)
    for lane, value in enumerate(values):
        pack = builder.insert_element(pack, value, _lane(lane))
    return pack


@lower_cast(types.Float, _PackType)
def _fill(_context: Any, builder: Any, _from: Any, kind: Any, value: Any) -> Any:
    return _joined(builder, [value] * kind.width)


def _define(function: Callable[..., Any], count: int, generate: Callable[..., Any]) -> None:
    """Let a function of one or two floats take packs."""

    def signature(*given: Any) -> Any:
        kind = _pack_among(*given)
        return kind and kind(*[kind] * count)

    type_callable(function)(lambda _: (lambda x: signature(x)) if count == 1 else (lambda x, y: signature(x, y)))
    lower_builtin(function, *[_PackType] * count)(lambda context, builder, _, packs: generate(context, builder, *packs))


def _instruction(name: str) -> Callable[..., Any]:
    return lambda _context, builder, x, y: getattr(builder, name)(x, y, flags=["contract"])


def _lane_by_lane(function: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, pack: Any) -> Any:
        of_float = context.get_function(function, types.float64(types.float64))
        lanes = [builder.extract_element(pack, _lane(lane)) for lane in range(pack.type.count)]
        return _joined(builder, [of_float(builder, [lane]) for lane in lanes])

    return generate


def _absolute(_context: Any, builder: Any, pack: Any) -> Any:
    kind, symbol = ir.FunctionType(pack.type, [pack.type]), f"llvm.fabs.v{pack.type.count}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), [pack])


for _operator, _name in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _operator), 2, _instruction(_name))
    _define(getattr(operator, "i" + _operator), 2, _instruction(_name))
for _name in MATH:
    _define(getattr(math, _name), 1, _lane_by_lane(getattr(math, _name)))
_define(abs, 1, _absolute)
_define(operator.neg, 1, lambda _context, builder, pack: builder.fneg(pack))


@_intrinsic
def fill(_: Any, value: Any) -> Any:
    """A float in every lane."""
    return _PACK(_PACK), lambda _context, _builder, _types, values: values[0]


@_intrinsic
def first_lane(_: Any, pack: Any) -> Any:
    return types.float64(pack), lambda _context, builder, _types, packs: builder.extract_element(packs[0], _lane(0))


@_intrinsic
def if_less(_: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    """`then if x < y else otherwise`, for floats or lane by lane."""

    def generate(_context: Any, builder: Any, _types: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])

    kind = _pack_among(x, y, then, otherwise) or types.float64
    return kind(kind, kind, kind, kind), generate


@inline
def clip(x: Pack, low: Pack, high: Pack) -> Pack:
    """For floats or packs. NaN passes through, so that a divergence is never hidden."""
    x = if_less(x, low, low, x)
    return if_less(high, x, high, x)


def _start(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of array[at], where these are the first two arguments."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


def _lane_addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    start = _start(context, builder, signature, arguments)
    places = context.make_array(signature.args[2])(context, builder, arguments[2]).data
    return [builder.gep(start, [builder.load(builder.gep(places, [_lane(lane)]))]) for lane in range(WIDTH)]


def loader(width: int) -> Any:
    """The function of (array, at) that gives array[at : at + width]."""
    vector = ir.VectorType(ir.DoubleType(), width)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_start(context, builder, signature, arguments), vector.as_pointer())
        return builder.load(address, align=8, typ=vector)

    return _intrinsic(lambda _, array, at: (_PackType(width)(array, at), generate))


load, load_strip = loader(WIDTH), loader(STRIP)


@_intrinsic
def store(_: Any, array: Any, at: Any, pack: Any) -> Any:
    """array[at : at + width] = pack"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_start(context, builder, signature, arguments), arguments[2].type.as_pointer())
        builder.store(arguments[2], address, align=8)

    return types.void(array, at, _pack_among(pack, _PACK)), generate


@_intrinsic
def gather(_: Any, array: Any, at: Any, places: Any) -> Any:
    """array[at + places]"""
    return _PACK(array, at, places), lambda *call: _joined(call[1], list(map(call[1].load, _lane_addresses(*call))))


@_intrinsic
def scatter(_: Any, array: Any, at: Any, places: Any, pack: Any) -> Any:
    """array[at + places] = pack. Where places repeat, the first lane wins."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        addresses = _lane_addresses(context, builder, signature, arguments)
        for lane in reversed(range(WIDTH)):
            builder.store(builder.extract_element(arguments[3], _lane(lane)), addresses[lane])

    return types.void(array, at, places, pack), generate
