"""Random networks, and a plain recursion to hold the kernels to."""

import math

import numpy as np

from tinysid.network.builder import Builder
from tinysid.network.kinds import Kind, is_source

FUNCTIONS = {Kind.TANH: math.tanh, Kind.LOGISTIC: lambda x: 1 / (1 + math.exp(-x)), Kind.SINE: math.sin, Kind.ABS: abs}
KINDS = [Kind.LINEAR, Kind.LINEAR, Kind.TANH, Kind.TANH, *FUNCTIONS, Kind.PRODUCT, Kind.PRODUCT]


def random_network(seed, inputs=2, outputs=2, max_delay=3):
    """A contracting network with the kinds of unit that fits make, bounds, frozen links and delays."""
    rng = np.random.default_rng(seed)
    names = [f"y{index + 1}" for index in range(outputs)]
    builder = Builder([f"u{index + 1}" for index in range(inputs)], names)
    if inputs:
        builder.bounds[0] = (-1.5, 1.5)
    units = []
    for index in range(rng.integers(1, 8)):
        kind = KINDS[rng.integers(len(KINDS))]
        limit = 0.9 if kind == Kind.PRODUCT or rng.random() < 0.2 else np.inf
        units.append(builder.unit(f"n{index}", kind, -limit, limit))
    units += [builder.unit(name, signal=True) for name in names]
    for target in units:
        weighted, count = builder.kinds[target] != Kind.PRODUCT, rng.integers(2, 5)
        count = min(count, max(target - 1, 1) * (max_delay + 1) if inputs or target > 1 else 1)
        values = {(int(rng.integers(target)), 0)}
        while len(values) < count:
            source = int(rng.integers(len(builder.names) if weighted else target))
            delay = int(rng.integers(source >= target, max_delay + 1))
            values.add((source, 0 if source == builder.one else delay))
        for source, delay in sorted(values):
            weight = rng.uniform(-1, 1) * (1 if source <= builder.one else 0.2) if weighted else 1
            builder.link(source, target, delay, weight, frozen=rng.random() < 0.15)
    return builder.build(units[-outputs:])


def plain_run(network, u, state=None):
    slots = network.plan.slots
    state = np.zeros(len(slots)) if state is None else state
    values = {(unit, -lag): value for (unit, lag), value in zip(slots.tolist(), state, strict=True)}
    for t, row in enumerate(u):
        for unit, kind in enumerate(network.kinds):
            links = np.flatnonzero(network.target == unit)
            terms = [network.weight[k] * values[network.source[k], t - network.delay[k]] for k in links]
            if is_source(kind):
                value = row[unit] if kind == Kind.INPUT else 1.0
            elif kind == Kind.PRODUCT:
                value = math.prod(terms)
            else:
                value = FUNCTIONS.get(kind, float)(sum(terms))
            values[unit, t] = min(max(value, network.low[unit]), network.high[unit])
    return np.array([[values[unit, t] for unit in network.outputs] for t in range(len(u))])


def finite_differences(function, point, step=1e-6):
    """The Jacobian of `function`, with one last axis entry for each entry of `point`."""
    shifts = step * np.eye(point.size).reshape(point.size, *point.shape)
    columns = [(function(point + shift) - function(point - shift)) / (2 * step) for shift in shifts]
    return np.stack(columns, axis=-1) if columns else np.empty((*np.shape(function(point)), 0))
