"""What ONNX and CasADi share: a step as a graph of symbols, from the inputs and one vector of state."""

from abc import abstractmethod

import numpy as np

from tinysid.network.network import Network
from tinysid.network.walk import Algebra, Value


class GraphAlgebra(Algebra[Value]):
    """The state has the layout of `Plan.slots`. An input or a slot gets its node when it is first read."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self.slots = {(unit, lag): slot for slot, (unit, lag) in enumerate(network.plan.slots.tolist())}
        self.values: dict[tuple[int, int], Value] = {}

    @abstractmethod
    def one(self) -> Value: ...

    @abstractmethod
    def scaled_input(self, index: int) -> Value: ...

    @abstractmethod
    def state_value(self, slot: int) -> Value: ...

    def read(self, unit: int, delay: int) -> Value:
        if (unit, delay) not in self.values:
            if delay:
                self.values[unit, delay] = self.state_value(self.slots[unit, delay])
            elif unit == self.network.input_count:
                self.store(unit, self.one())
            else:
                self.store(unit, self.within_bounds(unit, self.scaled_input(unit)))
        return self.values[unit, delay]

    def store(self, unit: int, value: Value) -> None:
        self.values[unit, 0] = value

    def step(self) -> tuple[list[Value], list[Value]]:
        """The scaled outputs, and the values that enter the state, which `state_order` puts in place."""
        self.walk()
        outputs = [self.read(unit, 0) for unit in self.network.outputs.tolist()]
        return outputs, [self.read(unit, 0) for unit, lag in self.slots if lag == 1]

    def state_order(self) -> list[int]:
        """Where each slot of the next state is found, in the entering values followed by the present state."""
        enters = self.network.plan.slots[:, 1] == 1
        return np.where(enters, np.cumsum(enters) - 1, enters.sum() + np.arange(len(enters)) - 1).tolist()
