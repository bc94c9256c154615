"""Nonlinear plants, each a function of the random generator that draws its parameters."""

from dataclasses import replace
from math import asinh, exp, sin, sqrt, tanh

from numpy.random import Generator

from benchmarks.plants.dynamics import Controller, NonlinearPlant

TRAVEL = 1.3  # of the actuator under control, either way


def _first(*state: float) -> list[float]:
    return [state[0]]


def _last(*state: float) -> list[float]:
    return [state[-1]]


def _outflow(level: float) -> float:
    return sqrt(max(level, 0.0))


def _pi(gain: float, integral_time: float) -> tuple[Controller]:
    return (Controller(gain, integral_time, limit=TRAVEL),)


def tanks(rng: Generator) -> NonlinearPlant:
    """Fluid: two tanks in cascade, which drain by Torricelli's law."""
    upper, lower = rng.uniform(4, 7), rng.uniform(8, 14)

    def slope(h1: float, h2: float, u: float) -> list[float]:
        return [(1 + 0.6 * u - _outflow(h1)) / upper, (_outflow(h1) - _outflow(h2)) / lower]

    return NonlinearPlant(slope=slope, output=_last, near_rest=[1, 1], time=2 * lower, controllers=_pi(1.2, 3 * lower))


def four_tanks(rng: Generator) -> NonlinearPlant:
    """Fluid: Johansson's four tanks, with two pumps and two measured levels."""
    area, split = rng.uniform(7, 12), rng.uniform(0.6, 0.75)

    def slope(h1: float, h2: float, h3: float, h4: float, u1: float, u2: float) -> list[float]:
        pump1, pump2 = 1 + 0.6 * u1, 1 + 0.6 * u2
        return [
            (split * pump1 + (1 - split) * _outflow(h3) - _outflow(h1)) / area,
            (split * pump2 + (1 - split) * _outflow(h4) - _outflow(h2)) / (1.4 * area),
            (pump2 - _outflow(h3)) / (0.6 * area),
            (pump1 - _outflow(h4)) / (0.8 * area),
        ]

    return NonlinearPlant(slope=slope, output=lambda *h: h[:2], near_rest=[1] * 4, time=2 * area, inputs=2)


def valve(rng: Generator) -> NonlinearPlant:
    """Fluid: an equal-percentage valve, a lag and a dead time."""
    time, curve = rng.uniform(8, 16), rng.uniform(0.8, 1.2)
    return NonlinearPlant(
        slope=lambda flow, u: [(exp(curve * u) - flow) / time],
        output=_first,
        near_rest=[1],
        time=time,
        dead_time=int(rng.integers(2, 5)),
        controllers=_pi(0.5, time),
    )


def worn_valve(rng: Generator) -> NonlinearPlant:
    """Fluid: a valve with backlash."""
    return replace(valve(rng), backlash=rng.uniform(0.15, 0.3))


def duffing(rng: Generator) -> NonlinearPlant:
    """Mechanical: a mass on a hardening spring."""
    frequency, damping, hardening = rng.uniform(0.2, 0.3), rng.uniform(0.15, 0.3), rng.uniform(0.7, 1.5)

    def slope(x: float, speed: float, u: float) -> list[float]:
        return [speed, frequency**2 * (u - x - hardening * x**3) - 2 * damping * frequency * speed]

    return NonlinearPlant(slope=slope, output=_first, near_rest=[0, 0], time=8)


def pendulum(rng: Generator) -> NonlinearPlant:
    """Mechanical: a pendulum under a torque that never takes it over the top."""
    frequency, damping = rng.uniform(0.2, 0.3), rng.uniform(0.25, 0.35)

    def slope(angle: float, speed: float, u: float) -> list[float]:
        return [speed, frequency**2 * (0.75 * u - sin(angle)) - 2 * damping * frequency * speed]

    return NonlinearPlant(slope=slope, output=_first, near_rest=[0, 0], time=10)


def motor(rng: Generator) -> NonlinearPlant:
    """Electromechanical: the speed of a DC motor with Coulomb friction."""
    inertia, winding, friction = rng.uniform(12, 20), rng.uniform(2, 3), rng.uniform(0.15, 0.3)

    def slope(speed: float, current: float, u: float) -> list[float]:
        return [
            (current - 0.5 * speed - friction * tanh(speed / 0.08)) / inertia,
            (u - current - 0.5 * speed) / winding,
        ]

    return NonlinearPlant(slope=slope, output=_first, near_rest=[0, 0], time=inertia, controllers=_pi(2, inertia))


def furnace(rng: Generator) -> NonlinearPlant:
    """Thermal: power is the square of the voltage, heat leaves by radiation, and the thermocouple lags."""
    capacity, sensor = rng.uniform(50, 90), rng.uniform(3, 6)

    def slope(temperature: float, reading: float, u: float) -> list[float]:
        loss = 0.8 * temperature**4 + 0.2 * temperature
        return [((1 + 0.6 * u) ** 2 - loss) / capacity, (temperature - reading) / sensor]

    time = capacity / 3.4
    return NonlinearPlant(slope=slope, output=_last, near_rest=[1, 1], time=time, controllers=_pi(5, time))


def reactor(rng: Generator) -> NonlinearPlant:
    """Chemical: the temperature of a stirred tank with an exothermic reaction, cooled through its jacket."""
    residence, heat = rng.uniform(15, 25), rng.uniform(3.5, 4.5)

    def slope(conversion: float, temperature: float, u: float) -> list[float]:
        rate = 0.2 * (1 - conversion) * exp(temperature / (1 + temperature / 20))
        return [(rate - conversion) / residence, (heat * rate - temperature + 1.5 * (u - temperature)) / residence]

    return NonlinearPlant(slope=slope, output=_last, near_rest=[0.25, 0.4], time=15, controllers=_pi(1.5, 15))


def neutraliser(rng: Generator) -> NonlinearPlant:
    """Chemical: mixing, then a titration curve."""
    time, buffer = rng.uniform(10, 20), rng.uniform(0.15, 0.3)
    return NonlinearPlant(
        slope=lambda excess, u: [(u - excess) / time],
        output=lambda excess: [asinh(excess / buffer)],
        near_rest=[0],
        time=time,
        dead_time=2,
        controllers=_pi(2 * buffer, time),
    )


def choke(rng: Generator) -> NonlinearPlant:
    """Electrical: the current in an inductor whose core saturates."""
    time, saturation = rng.uniform(15, 25), rng.uniform(2, 4)

    def current(flux: float) -> float:
        return flux + saturation * flux**5

    return NonlinearPlant(
        slope=lambda flux, u: [(1.5 * u - current(flux)) / time],
        output=lambda flux: [current(flux)],
        near_rest=[0],
        time=0.6 * time,
    )


def vehicle(rng: Generator) -> NonlinearPlant:
    """Mechanical, set aside: speed against quadratic drag, with an engine that lags and saturates."""
    mass, engine = rng.uniform(30, 50), rng.uniform(3, 6)

    def slope(speed: float, force: float, u: float) -> list[float]:
        return [(force - speed * abs(speed)) / mass, (1 + 0.9 * tanh(1.2 * u) - force) / engine]

    return NonlinearPlant(slope=slope, output=_first, near_rest=[1, 1], time=mass / 2, controllers=_pi(3, mass / 2))


def fermenter(rng: Generator) -> NonlinearPlant:
    """Chemical, set aside: the substrate in a chemostat with Monod growth, against the dilution rate."""
    time, affinity = rng.uniform(8, 12), rng.uniform(0.25, 0.35)

    def slope(biomass: float, substrate: float, u: float) -> list[float]:
        growth, dilution = substrate / (affinity + substrate), 0.4 + 0.2 * u
        return [(growth - dilution) * biomass / time, (dilution * (1 - substrate) - growth * biomass) / time]

    return NonlinearPlant(slope=slope, output=_last, near_rest=[0.8, 0.2], time=1.5 * time, controllers=_pi(5, time))


def rectifier(rng: Generator) -> NonlinearPlant:
    """Electrical, set aside: a capacitor that charges through a diode and leaks through a resistor."""
    charging, leaking = rng.uniform(3, 5), rng.uniform(20, 35)

    def slope(voltage: float, u: float) -> list[float]:
        forward = 1 + u - voltage
        return [(forward + sqrt(forward**2 + 0.01)) / (2 * charging) - voltage / leaking]

    return NonlinearPlant(slope=slope, output=_first, near_rest=[0.9], time=12)
