"""One step of a network in any algebra. The printed equations and every export are written by this one walk."""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tinysid.network.graph import reached
from tinysid.network.kinds import ALL_NUMBERS, Activation, Kind, is_computed, is_unweighted
from tinysid.network.network import Network

Value = TypeVar("Value")


class Incoming(NamedTuple):
    """A link, as the unit that it enters sees it. `number` is its place in the network's arrays."""

    number: int
    source: int
    delay: int
    weight: float


class ComputedUnit(NamedTuple):
    number: int
    kind: Kind
    links: list[Incoming]


def computed_units(network: Network) -> list[ComputedUnit]:
    """In order, every unit after the constant that reaches an output or the state."""
    count = len(network.kinds)
    seeds = np.union1d(network.outputs, np.flatnonzero(network.plan.depth))
    needed = reached(seeds, network.target, network.source, count) & is_computed(network.kinds)
    columns = network.source.tolist(), network.delay.tolist(), network.weight.tolist()
    links = [Incoming(number, *link) for number, link in enumerate(zip(*columns, strict=True))]
    edges = np.searchsorted(network.target, np.arange(count + 1))
    return [
        ComputedUnit(unit, Kind(network.kinds[unit]), links[edges[unit] : edges[unit + 1]])
        for unit in np.flatnonzero(needed).tolist()
    ]


class Algebra(ABC, Generic[Value]):
    """The few operations of which a step is made. A `Value` stands for a scaled number: as text, or as a symbol."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.units = computed_units(network)

    def walk(self) -> None:
        """Compute and store each unit in turn."""
        for unit in self.units:
            values = [self.read(link.source, link.delay) for link in unit.links]
            result = self.product(values) if is_unweighted(unit.kind) else self.weighted_sum(unit, values)
            if unit.kind.activation:
                result = self.activate(unit.number, unit.kind.activation, result)
            self.store(unit.number, self.within_bounds(unit.number, result))

    def activate(self, unit: int, activation: Activation, net: Value) -> Value:
        if activation.domain != ALL_NUMBERS:
            net = self.clip(net, *activation.domain)
        return self.apply(unit, activation, net)

    def within_bounds(self, unit: int, value: Value) -> Value:
        bounds = float(self.network.low[unit]), float(self.network.high[unit])
        return value if bounds == ALL_NUMBERS else self.clip(value, *bounds)

    @abstractmethod
    def read(self, unit: int, delay: int) -> Value:
        """An input, the constant, a unit that has been stored, or a value of the state."""

    @abstractmethod
    def weighted_sum(self, unit: ComputedUnit, values: list[Value]) -> Value:
        """`values` has one entry for each of the unit's links, and may be empty."""

    @abstractmethod
    def product(self, values: list[Value]) -> Value: ...

    @abstractmethod
    def apply(self, unit: int, activation: Activation, net: Value) -> Value:
        """The function of a net input that is within its domain."""

    @abstractmethod
    def clip(self, value: Value, low: float, high: float) -> Value:
        """One of the limits may be infinite."""

    @abstractmethod
    def store(self, unit: int, value: Value) -> None: ...
