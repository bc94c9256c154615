"""Linear plants, each a function of the random generator that draws its parameters."""

import numpy as np
from numpy.random import Generator

from benchmarks.plants.dynamics import Channel, Controller, LinearPlant


def lags(*time_constants: float) -> np.ndarray:
    """The product of (τs + 1)."""
    return np.poly([-1 / time for time in time_constants]) * np.prod(time_constants)


def mode(period: float, damping: float) -> np.ndarray:
    """(s/ω)² + 2ζs/ω + 1."""
    frequency = 2 * np.pi / period
    return np.array([frequency**-2, 2 * damping / frequency, 1])


def oven(rng: Generator) -> LinearPlant:
    """Thermal: first order with dead time, under a tight PI controller."""
    gain, time, dead_time = rng.uniform(1.5, 2.5), rng.uniform(35, 60), int(rng.integers(3, 8))
    channel = Channel.sampled([gain], lags(time), dead_time)
    return LinearPlant(channels=[[channel]], time=time, controllers=(Controller(3 / gain, time),))


def exchanger(rng: Generator) -> LinearPlant:
    """Thermal: second order with dead time and a negative gain, under PID."""
    gain, slow, fast = -rng.uniform(0.5, 2), rng.uniform(15, 30), rng.uniform(4, 8)
    channel = Channel.sampled([gain], lags(slow, fast), int(rng.integers(2, 7)))
    return LinearPlant(channels=[[channel]], time=slow, controllers=(Controller(1.5 / gain, slow + fast, 2),))


def pipeline(rng: Generator) -> LinearPlant:
    """Fluid: a dead time several times as long as the lag."""
    time, dead_time = rng.uniform(5, 10), int(rng.integers(25, 45))
    controller = Controller(0.25, 0.6 * dead_time)
    return LinearPlant(channels=[[Channel.sampled([1], lags(time), dead_time)]], time=25, controllers=(controller,))


def spring(rng: Generator) -> LinearPlant:
    """Mechanical: one lightly damped mode."""
    channel = Channel.sampled([1], mode(rng.uniform(15, 30), rng.uniform(0.08, 0.25)))
    return LinearPlant(channels=[[channel]], time=10)


def drive(rng: Generator) -> LinearPlant:
    """Mechanical: the speed of a motor that turns a load through an elastic shaft."""
    time, period = rng.uniform(15, 30), rng.uniform(9, 14)
    channel = Channel.sampled(mode(1.4 * period, 0.08), np.polymul(lags(time), mode(period, 0.1)))
    return LinearPlant(channels=[[channel]], time=time, controllers=(Controller(2, time),))


def ladder(rng: Generator) -> LinearPlant:
    """Electrical: a fourth-order LC filter."""
    period = rng.uniform(14, 22)
    channel = Channel.sampled([1], np.polymul(mode(period, 0.6), mode(0.6 * period, 0.15)))
    return LinearPlant(channels=[[channel]], time=6)


def level(rng: Generator) -> LinearPlant:
    """Fluid: a pumped tank, which integrates, behind a slow valve."""
    rate = rng.uniform(0.03, 0.06)
    channel = Channel.sampled([rate], [rng.uniform(3, 6), 1, 0], int(rng.integers(1, 4)))
    return LinearPlant(channels=[[channel]], time=20, controllers=(Controller(0.05 / rate, 80),), integrating=True)


def column(rng: Generator) -> LinearPlant:
    """Chemical: Wood and Berry's distillation column, with two inputs and two outputs."""

    def channel(gain: float, time: float, dead_time: int) -> Channel:
        return Channel.sampled([gain * rng.uniform(0.9, 1.1)], lags(time * rng.uniform(0.8, 1.2)), dead_time)

    channels = [[channel(12.8, 16.7, 1), channel(-18.9, 21, 3)], [channel(6.6, 10.9, 7), channel(-19.4, 14.4, 3)]]
    controllers = (Controller(0.2, 12), Controller(-0.06, 20))
    return LinearPlant(channels=channels, time=18, inputs=2, controllers=controllers)


def levitator(rng: Generator) -> LinearPlant:
    """Electromechanical: a ball under a magnet, y'' = p²(y − u), which only its PD controller holds up."""
    pole = rng.uniform(0.12, 0.18)
    channel = Channel.sampled([-(pole**2)], [1, 0, -(pole**2)])
    controller = Controller(-2.5, derivative_time=0.9 / pole)
    return LinearPlant(channels=[[channel]], time=1 / pole, controllers=(controller,), unstable=True)


def drum(rng: Generator) -> LinearPlant:
    """Fluid, set aside: an inverse response."""
    slow, fast, zero = rng.uniform(20, 35), rng.uniform(5, 9), rng.uniform(5, 10)
    channel = Channel.sampled([-zero, 1], lags(slow, fast), 1)
    return LinearPlant(channels=[[channel]], time=slow, controllers=(Controller(0.8, slow),))


def beam(rng: Generator) -> LinearPlant:
    """Mechanical, set aside: two modes, with an antiresonance between them."""
    period = rng.uniform(30, 45)
    channel = Channel.sampled(mode(period / 2.5, 0.05), np.polymul(mode(period, 0.08), mode(period / 4, 0.05)))
    return LinearPlant(channels=[[channel]], time=12)


def room(rng: Generator) -> LinearPlant:
    """Thermal, set aside: quick air and slow walls."""
    walls, air = rng.uniform(60, 100), rng.uniform(5, 10)
    channel = Channel.sampled([0.4 * walls, 1], lags(walls, air), 2)
    return LinearPlant(channels=[[channel]], time=40, controllers=(Controller(2.5, 25),))
