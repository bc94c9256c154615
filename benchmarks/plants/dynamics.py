"""Linear and nonlinear plants, and the controller. Time is in rows, and inputs are nominally within ±1."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import cont2discrete

Vector = Sequence[float]
Step = Callable[[Vector], Vector]  # holds the inputs for one row, and gives the outputs at the next

SETTLING = 30  # time constants that a nonlinear plant rests for before a log starts


@dataclass(frozen=True)
class Controller:
    """PID, with the derivative on the measurement. The integral stops while the actuator is at its limit."""

    gain: float
    integral_time: float = np.inf
    derivative_time: float = 0.0
    limit: float = np.inf

    def start(self, measured: float) -> Callable[[float, float], float]:
        """A function of each row's setpoint and measurement, which gives that row's input."""
        integral, previous = 0.0, measured

        def act(setpoint: float, measured: float) -> float:
            nonlocal integral, previous
            error = setpoint - measured
            demand = self.gain * (error + integral - self.derivative_time * (measured - previous))
            previous = measured
            if abs(demand) < self.limit:
                integral += error / self.integral_time
            return min(max(demand, -self.limit), self.limit)

        return act


@dataclass(frozen=True, eq=False)
class Channel:
    """From one input to one output: q^-delay B(q)/F(q), with coefficients in rising powers of 1/q."""

    b: np.ndarray
    f: np.ndarray
    delay: int

    @staticmethod
    def sampled(numerator: Vector, denominator: Vector, dead_time: int = 0) -> "Channel":
        """A strictly proper transfer function in s, behind a zero-order hold."""
        b, f, _ = cont2discrete((numerator, denominator), 1.0)
        return Channel(b[0, 1:], f, dead_time + 1)

    def start(self) -> Callable[[float], float]:
        b, f = [0.0] * (self.delay - 1) + self.b.tolist(), self.f[1:].tolist()
        inputs, outputs = deque([0.0] * len(b), len(b)), deque([0.0] * len(f), len(f))

        def step(u: float) -> float:
            inputs.appendleft(u)
            outputs.appendleft(sum(map(float.__mul__, b, inputs)) - sum(map(float.__mul__, f, outputs)))
            return outputs[0]

        return step


@dataclass(frozen=True, eq=False, kw_only=True)
class Plant:
    """`time` is the dominant time constant. `controllers` pair each output with the input of the same number."""

    time: float
    inputs: int = 1
    controllers: tuple[Controller, ...] = ()
    integrating: bool = False
    unstable: bool = False

    def start(self) -> tuple[Vector, Step]:
        """The outputs at rest under zero input, and the step from there."""
        raise NotImplementedError

    def response(self, u: np.ndarray) -> np.ndarray:
        y, step = self.start()
        return np.array([y, *map(step, u[:-1].tolist())])


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearPlant(Plant):
    channels: Sequence[Sequence[Channel]]  # by output, then by input

    def start(self) -> tuple[Vector, Step]:
        rows = [[channel.start() for channel in row] for row in self.channels]

        def step(u: Vector) -> Vector:
            return [sum(channel(float(value)) for channel, value in zip(row, u, strict=True)) for row in rows]

        return [0.0] * len(rows), step


@dataclass(frozen=True, eq=False, kw_only=True)
class NonlinearPlant(Plant):
    """dx/dt = slope(*x, *u) and y = output(*x), by one Runge-Kutta step a row. `backlash` is the actuator's play."""

    slope: Callable[..., Vector]
    output: Callable[..., Vector]
    near_rest: Vector
    dead_time: int = 0
    backlash: float = 0.0

    def start(self) -> tuple[Vector, Step]:
        state, position = self.near_rest, [0.0] * self.inputs
        for _ in range(int(SETTLING * self.time)):
            state = self._advanced(state, position)
        in_transit, play = deque([position] * self.dead_time), self.backlash / 2

        def step(u: Vector) -> Vector:
            nonlocal state, position
            position = [min(max(old, new - play), new + play) for old, new in zip(position, u, strict=True)]
            in_transit.append(position)
            state = self._advanced(state, in_transit.popleft())
            return self.output(*state)

        return self.output(*state), step

    def _advanced(self, x: Vector, u: Vector) -> Vector:
        def along(slope: Vector, time: float) -> Iterator[float]:
            return (value + time * rate for value, rate in zip(x, slope, strict=True))

        k1 = self.slope(*x, *u)
        k2 = self.slope(*along(k1, 0.5), *u)
        k3 = self.slope(*along(k2, 0.5), *u)
        k4 = self.slope(*along(k3, 1.0), *u)
        return [value + (a + 2 * b + 2 * c + d) / 6 for value, a, b, c, d in zip(x, k1, k2, k3, k4, strict=True)]
