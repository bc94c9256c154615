"""The ordered network as the exporters read it, and one step of it in any algebra."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tinysid.export.spellings import SPELLINGS, Spelling
from tinysid.model.parts import Signal
from tinysid.network.graph import reached
from tinysid.network.kinds import Kind
from tinysid.network.network import Network


class Link(NamedTuple):
    number: int
    source: int
    delay: int
    weight: float


@dataclass(frozen=True)
class Unit:
    index: int
    spelling: Spelling
    links: list[Link]


def computed_units(network: Network) -> list[Unit]:
    """In order, every unit after the constant that reaches an output or the state."""
    count = len(network.kinds)
    seeds = np.union1d(network.outputs, np.flatnonzero(network.plan.depth))
    needed = reached(seeds, network.target, network.source, count) & (network.kinds > Kind.CONSTANT)
    columns = network.source.tolist(), network.delay.tolist(), network.weight.tolist()
    links = [Link(number, *link) for number, link in enumerate(zip(*columns, strict=True))]
    edges = np.searchsorted(network.target, np.arange(count + 1))
    return [
        Unit(unit, SPELLINGS[Kind(network.kinds[unit])], links[edges[unit] : edges[unit + 1]])
        for unit in np.flatnonzero(needed).tolist()
    ]


def caption(signal: Signal) -> str:
    return f"{signal.name} [{signal.unit}]" if signal.unit else signal.name


class Algebra(ABC):
    """The few operations of which a step is made, on the symbols of one library."""

    @abstractmethod
    def total(self, values: Sequence[Any], weights: Sequence[float], constant: float) -> Any: ...

    @abstractmethod
    def multiply(self, left: Any, right: Any) -> Any: ...

    @abstractmethod
    def least(self, left: Any, right: Any) -> Any: ...

    @abstractmethod
    def most(self, left: Any, right: Any) -> Any: ...

    @abstractmethod
    def apply(self, spelling: Spelling, net: Any) -> Any: ...

    def step(self, network: Network, read_input: Callable[[int], Any], read_slot: Callable[[int], Any]) -> tuple:
        """The outputs, and the values that enter the state, which `state_order` puts in place. All are scaled."""
        slots = {(unit, lag): slot for slot, (unit, lag) in enumerate(network.plan.slots.tolist())}
        values: dict[tuple[int, int], Any] = {}

        def value(unit: int, delay: int = 0) -> Any:
            if (unit, delay) not in values:
                if delay:
                    values[unit, delay] = read_slot(slots[unit, delay])
                elif unit == network.input_count:
                    values[unit, 0] = self.total([], [], 1.0)
                else:
                    values[unit, 0] = self._clip(network, unit, read_input(unit))
            return values[unit, delay]

        for unit in computed_units(network):
            if unit.spelling.combine == "sum":
                links = [link for link in unit.links if link.source != network.input_count]
                bias = sum(link.weight for link in unit.links if link.source == network.input_count)
                net = self.total([value(k.source, k.delay) for k in links], [k.weight for k in links], bias)
            else:
                terms = [value(link.source, link.delay) for link in unit.links]
                net = reduce(self.multiply, terms) if unit.spelling.combine == "product" else self._median(terms)
            values[unit.index, 0] = self._clip(network, unit.index, self.apply(unit.spelling, net))
        return [value(unit) for unit in network.outputs.tolist()], [value(unit) for unit, lag in slots if lag == 1]

    def _clip(self, network: Network, unit: int, value: Any) -> Any:
        for bound, pick in (network.low[unit], self.most), (network.high[unit], self.least):
            if np.isfinite(bound):
                value = pick(value, self.total([], [], bound))
        return value

    def _median(self, terms: list[Any]) -> Any:
        """A bubble sort that stops once the middle is in place."""
        count = len(terms)
        for done in range(count // 2 + 1):
            for k in range(count - 1 - done):
                terms[k], terms[k + 1] = self.least(terms[k], terms[k + 1]), self.most(terms[k], terms[k + 1])
        return self.total([terms[(count - 1) // 2], terms[count // 2]], [0.5, 0.5], 0.0)


def state_order(network: Network) -> list[int]:
    """Where each slot of the next state is found, in the entering values followed by the present state."""
    enters = network.plan.slots[:, 1] == 1
    return np.where(enters, np.cumsum(enters) - 1, enters.sum() + np.arange(len(enters)) - 1).tolist()
