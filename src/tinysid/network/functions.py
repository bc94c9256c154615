"""What each kind of unit computes, and its derivatives, as parts of kernels."""

import math

import numpy as np

from tinysid.arrays import Floats
from tinysid.jit.compiling import inline
from tinysid.jit.packs import Pack, fill, if_less, load
from tinysid.jit.spans import span
from tinysid.network.kinds import Kind
from tinysid.network.plan import Table

TANH, LOGISTIC, SINE, ABS, PRODUCT = (np.uint64(kind) for kind in Kind if Kind.TANH <= kind <= Kind.PRODUCT)


@inline
def clip(x: Pack, low: Pack, high: Pack) -> Pack:
    """For floats or packs. NaN passes through, so that a divergence is never hidden."""
    x = if_less(x, low, low, x)
    return if_less(high, x, high, x)


@inline
def activate(kind: np.uint64, net: Pack, low: Pack, high: Pack) -> Pack:
    """A unit's value. The tanh is within 1e-12: Lambert's continued fraction for a quarter, and two double angles."""
    if TANH <= kind <= LOGISTIC:
        z = clip(net * (0.25 if kind == TANH else 0.125), -4.5, 4.5)
        square = z * z
        fourth = square * square
        top = z * ((135135.0 + 17325.0 * square) + fourth * (378.0 + square))
        bottom = (135135.0 + 62370.0 * square) + fourth * (3150.0 + 28.0 * square)
        top, bottom = 2.0 * top * bottom, top * top + bottom * bottom
        net = 2.0 * top * bottom / (top * top + bottom * bottom)
        if kind == LOGISTIC:
            net = 0.5 + 0.5 * net
    elif kind == ABS:
        net = abs(net)
    elif kind == SINE:
        net = math.sin(net)
    return clip(net, low, high)


@inline
def slope(kind: np.uint64, net: Pack, value: Pack, low: float, high: float) -> Pack:
    """The derivative of a unit's value by its net input, for floats or packs."""
    if kind == TANH:
        result = 1.0 - value * value
    elif kind < TANH or kind >= PRODUCT:
        result = 1.0
    elif kind == ABS:
        result = if_less(net, 0.0, -1.0, 1.0)
    else:
        result = value * (1.0 - value) if kind == LOGISTIC else math.cos(net)
    return if_less(low, value, if_less(value, high, result, 0.0), 0.0)


@inline
def partial(unit: Table, links: Table, buffer: Floats, link: np.uint64, t: np.uint64) -> Pack:
    """The derivative of a product or a median by the value that one of its links brings, from time t on."""
    value, others, rank = load(buffer, links[link]["at"] + t), fill(1.0), fill(0.0)
    for k in span(unit["first"], unit["stop"]):
        other = load(buffer, links[k]["at"] + t)
        if k != link and unit["kind"] == PRODUCT:
            others *= other
        elif k != link:
            rank += if_less(value, other, 0.0, 1.0) if k < link else if_less(other, value, 1.0, 0.0)
    if unit["kind"] == PRODUCT:
        return others
    off_centre = abs(rank - 0.5 * (unit["stop"] - unit["first"] - 1.0))
    return if_less(off_centre, 1.0, 1.0 - off_centre, 0.0)


@inline
def median(unit: Table, links: Table, buffer: Floats, t: np.uint64) -> Pack:
    net = fill(0.0)
    for k in span(unit["first"], unit["stop"]):
        net += partial(unit, links, buffer, k, t) * load(buffer, links[k]["at"] + t)
    return net
