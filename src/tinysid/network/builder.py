"""Putting a network together unit by unit."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from tinysid.network.kinds import Kind
from tinysid.network.network import Network


class Builder:
    """Starts with the inputs and the constant. Units are evaluated in the order in which they are added.

    `reserved` holds the outputs' names, so that no inner unit takes one.
    """

    def __init__(self, inputs: Sequence[str], reserved: Sequence[str] = ()) -> None:
        self.names: list[str] = []
        self.kinds: list[Kind] = []
        self.bounds: list[tuple[float, float]] = []
        self._links: list[tuple[int, Sequence[tuple[int, int]], Sequence[float], bool]] = []  # a bundle for each call
        self._taken = {*inputs, *reserved}
        self.inputs = [self.unit(name, Kind.INPUT, signal=True) for name in inputs]
        self.one = self.unit("1", Kind.CONSTANT)

    def unit(
        self, name: str, kind: Kind = Kind.LINEAR, low: float = -np.inf, high: float = np.inf, *, signal: bool = False
    ) -> int:
        """Add a unit and return its index. A name that is taken gains a mark, unless it is a `signal`'s own."""
        while name in self._taken and not signal:
            name += "_"
        self._taken.add(name)
        self.names.append(name)
        self.kinds.append(kind)
        self.bounds.append((low, high))
        if kind == Kind.INTEGRATOR:
            self.link(len(self.names) - 1, len(self.names) - 1, 1, frozen=True)
        return len(self.names) - 1

    def link(self, source: int, target: int, delay: int = 0, weight: float = 1.0, *, frozen: bool = False) -> None:
        self.connect([(source, delay)], target, [weight], frozen=frozen)

    def connect(
        self, values: Iterable[tuple[int, int]], target: int, weights: Iterable[float], *, frozen: bool = False
    ) -> None:
        """Link several (source, delay) values to one unit. A negative source counts back from the last unit built."""
        values, weights = tuple(values), tuple(weights)
        assert len(values) == len(weights)
        self._links.append((target, values, weights, frozen or self.kinds[target] == Kind.PRODUCT))

    def include(self, network: Network, prefix: str = "") -> list[int]:
        """Copy in another network on the same inputs, and return where each of its units now is.

        With no prefix, its units keep their names exactly.
        """
        place = [*self.inputs, self.one]
        for index in self.inputs:
            low, high = self.bounds[index]
            self.bounds[index] = max(low, network.low[index]), min(high, network.high[index])
        for index in range(len(place), len(network.kinds)):
            name, low, high = prefix + network.names[index], network.low[index], network.high[index]
            place.append(self.unit(name, Kind.LINEAR, low, high, signal=not prefix))
            self.kinds[-1] = Kind(network.kinds[index])
        columns = network.source, network.target, network.delay, network.weight, network.frozen
        for source, target, delay, weight, frozen in zip(*(own.tolist() for own in columns), strict=True):
            self.link(place[source], place[target], delay, weight, frozen=frozen)
        return place

    def build(self, outputs: Sequence[int]) -> Network:
        targets, values, weights, flags = zip(*self._links or [(0, (), (), False)], strict=True)
        counts = [len(own) for own in values]
        source, delay = np.fromiter(chain.from_iterable(chain.from_iterable(values)), np.int64).reshape(-1, 2).T
        source[source < 0] += len(self.names)
        target = np.repeat(np.array(targets, dtype=np.int64), counts)
        weight = np.fromiter(chain.from_iterable(weights), float)
        frozen = np.repeat(np.array(flags, bool), counts)
        order = np.lexsort((delay, source, target))
        links = source[order], target[order], delay[order], weight[order], frozen[order]
        low, high = np.array(self.bounds).T.copy()
        kinds, units = np.array(self.kinds, dtype=np.int64), np.array(outputs, dtype=np.int64)
        return Network(tuple(self.names), kinds, low, high, *links, units).check()
