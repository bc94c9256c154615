"""The table of unit kinds, as parts of kernels. Each takes floats or packs."""

from typing import Any

import numpy as np

from tinysid.arrays import Floats
from tinysid.jit.compiling import folded, inline
from tinysid.jit.packs import Pack, clip, fill, if_less, load
from tinysid.jit.spans import span
from tinysid.network.kinds import ACTIVATIONS, ALL_NUMBERS, Activation, Kind
from tinysid.network.plan import Table

TANH, PRODUCT = np.uint64(Kind.TANH), np.uint64(Kind.PRODUCT)
_NEED_NET = np.uint64(
    sum(1 << kind for kind, own in ACTIVATIONS.items() if own.slope_needs_net or own.domain != ALL_NUMBERS)
)


def _formulas(activation: Activation) -> tuple[Any, Any]:
    """Its value and its slope, extended beyond its domain."""
    value_of, slope_of = folded(activation.value), folded(activation.slope)
    if activation.domain == ALL_NUMBERS:
        return value_of, slope_of
    low, high = map(float, activation.domain)
    return (
        folded(lambda net: value_of(clip(net, low, high))),
        folded(lambda net, value: if_less(low, net, if_less(net, high, slope_of(net, value), 0.0), 0.0)),
    )


def _with_branch(own: Kind, other_values: Any, other_slopes: Any) -> tuple[Any, Any]:
    """The two functions of a kind, with a branch for one more."""
    number = np.uint64(own)
    value_of, slope_of = _formulas(ACTIVATIONS[own])
    return (
        folded(lambda kind, net: value_of(net) if kind == number else other_values(kind, net)),
        folded(lambda kind, net, value: slope_of(net, value) if kind == number else other_slopes(kind, net, value)),
    )


# A kernel cannot look a function up in a table, so the table becomes a chain of branches that ends in the identity.
_value, _slope = folded(lambda kind, net: net), folded(lambda kind, net, value: 1.0)
for _kind in ACTIVATIONS.keys() - {Kind.TANH}:
    _value, _slope = _with_branch(_kind, _value, _slope)
# Most units are tanh or linear. Testing for those first keeps them clear of the jump table that the chain becomes.
_tanh, _tanh_slope = _formulas(ACTIVATIONS[Kind.TANH])
_IN_CHAIN = np.uint64(sum(1 << kind for kind in ACTIVATIONS if kind != Kind.TANH))


@inline
def activate(kind: np.uint64, net: Pack, low: Pack, high: Pack) -> Pack:
    """A unit's value."""
    if kind == TANH:
        net = _tanh(net)
    elif _IN_CHAIN >> kind & np.uint64(1):
        net = _value(kind, net)
    return clip(net, low, high)


@inline
def slope(kind: np.uint64, net: Pack, value: Pack, low: float, high: float) -> Pack:
    """The derivative of a unit's value by its net input."""
    unclipped = 1.0
    if kind == TANH:
        unclipped = _tanh_slope(net, value)
    elif _IN_CHAIN >> kind & np.uint64(1):
        unclipped = _slope(kind, net, value)
    return if_less(low, value, if_less(value, high, unclipped, 0.0), 0.0)


@folded
def needs_net(kind: np.uint64) -> np.uint64:
    """Whether `slope` reads the net input of this kind."""
    return _NEED_NET >> kind & np.uint64(1)


@inline
def other_factors(unit: Table, links: Table, buffer: Floats, link: np.uint64, t: np.uint64) -> Pack:
    """The derivative of a product by the value that one of its links brings, from time t on."""
    product = fill(1.0)
    for k in span(unit["first"], unit["stop"]):
        if k != link:
            product *= load(buffer, links[k]["at"] + t)
    return product
