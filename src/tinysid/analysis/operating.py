"""How a model behaves about a few steady inputs: steps, gains, poles and frequency response."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tinysid.analysis.comparison import quietly
from tinysid.analysis.linear import AT_REST, MOST_SLOTS, Jacobians, jacobians
from tinysid.arrays import Floats
from tinysid.errors import DivergenceError
from tinysid.model.model import Model
from tinysid.model.parts import Signal
from tinysid.network.graph import reached

STEP_SIZE = 0.1  # of an input's training range
MOST_STATES = 500
ON_CIRCLE = 1e-9
SHORTEST_STEP, LONGEST_STEP = 20, 20_000

Complexes = NDArray[np.complex128]


@dataclass(frozen=True, eq=False)
class OperatingPoint:
    """A model about the steady input `near.u`. Responses are by frequency or time, output and input."""

    name: str
    model: Model
    near: Jacobians
    poles: Complexes

    @property
    def at_rest(self) -> bool:
        return bool(np.abs(self.near.next_state - self.near.state).max(initial=0) <= AT_REST)

    @property
    def integrates(self) -> bool:
        return bool(np.any(np.abs(self.poles - 1) < ON_CIRCLE))

    @property
    def stable(self) -> bool:
        return bool(np.all(np.abs(self.poles) < 1 + ON_CIRCLE))

    @property
    def slowest(self) -> float:
        """The longest time constant, in samples, integrators apart. For an unstable pole, that of its growth."""
        radii = np.abs(self.poles)
        return float(np.max(1 / np.abs(np.log(radii[(np.abs(radii - 1) > ON_CIRCLE) & (radii > 0)])), initial=0))

    @cached_property
    def gains(self) -> Floats:
        """Steady change of output per change of input; infinite through an integrator."""
        if not self.integrates:
            return self.response(np.zeros(1))[0].real
        # Just outside z = 1, the response through an integrator grows as the distance shrinks.
        close, closer = self.response(np.array([-1e-8j, -1e-9j])).real
        return np.where(np.abs(closer) > 5 * np.abs(close), np.copysign(np.inf, closer), closer)

    def response(self, angles: Floats | Complexes) -> Complexes:
        """C (zI − A)⁻¹ B + D at z = exp(i · angle). Past inputs enter as powers of z, so dead time costs nothing."""
        from scipy.linalg import schur, solve_triangular

        near, plan = self.near, self.model.network.plan
        size, z = plan.dynamic, np.exp(1j * angles)
        lag = plan.slots[size:, 1]
        # Each past input follows from the newest one of its line, which B writes.
        newest = near.B[size + np.arange(len(lag)) - lag + 1]
        by_past = np.vstack([near.A[:size, size:], near.C[:, size:]])
        read = by_past.any(axis=0)
        driven = (by_past[:, read] * z[:, None, None] ** -lag[read]) @ newest[read] + np.vstack([near.B[:size], near.D])
        if not size:
            return driven
        triangle, basis = schur(near.A[:size, :size], output="complex")
        triangle[np.diag_indices(size)] -= 1e-15  # never exactly singular
        states = [
            solve_triangular(at * np.eye(size) - triangle, pushed, check_finite=False)
            for at, pushed in zip(z, basis.conj().T @ driven[:, :size], strict=True)
        ]
        return near.C[:, :size] @ basis @ np.array(states) + driven[:, size:]

    def step(self, index: int, rows: int) -> Floats:
        """The full model's answer to a step in one input, towards the middle of its range, per unit of that step."""
        signal, steady = self.model.inputs[index], np.tile(self.near.u, (rows, 1))
        size = step_size(signal)
        size *= -1 if self.near.u[index] > (signal.low + signal.high + size) / 2 else 1
        state = replace(self.model.initial_state(self.near.u), values=self.near.state)
        try:
            stepped = self.model.simulate(steady + size * (np.arange(steady.shape[1]) == index), state=state)
            return (stepped - self.model.simulate(steady, state=state)) / size
        except DivergenceError:
            return np.full((rows, len(self.model.outputs)), np.nan)


def operating_points(model: Model, u: Floats, linear: bool = False) -> list[OperatingPoint]:
    """Low, middle and high, along the direction in which the log's inputs vary most, within the training range."""
    plan = model.network.plan
    if plan.dynamic > MOST_STATES or len(plan.slots) > MOST_SLOTS:
        return []
    points = []
    for name, level in _levels(model, u).items():
        if linear and name in ("low", "high"):  # it is the same everywhere
            continue
        try:
            with quietly():
                near = jacobians(model, level)
        except DivergenceError:
            continue
        if np.isfinite(near.A).all():
            points.append(OperatingPoint(name, model, near, _poles(near, plan.dynamic)))
    return points


def step_size(signal: Signal) -> float:
    return STEP_SIZE * (signal.high - signal.low or 1)


def step_rows(points: list[OperatingPoint]) -> int:
    """Enough for the slowest pole to settle, but no longer than the training log, beyond which nothing is known."""
    rows = min(6 * max(point.slowest for point in points), points[0].model.summary.rows or LONGEST_STEP)
    return int(np.clip(rows, SHORTEST_STEP, LONGEST_STEP)) + 2 * int(points[0].model.network.delay.max())


def _levels(model: Model, u: Floats) -> dict[str, Floats]:
    low, high = (np.array([getattr(signal, end) for signal in model.inputs]) for end in ("low", "high"))
    if not len(low):
        return {"rest": low}
    span = np.where(high > low, high - low, 1)
    shares = ((u[:: len(u) // 5000 + 1] - low) / span).clip(0, high > low)
    shares = shares[~np.isnan(shares).any(axis=1)]
    if len(shares) < 2 or np.ptp(shares, axis=0).max() < 2 * STEP_SIZE:  # the log stays in one place
        return {name: low + share * (high - low) for name, share in (("low", 0.2), ("middle", 0.5), ("high", 0.8))}
    mean = shares.mean(axis=0)
    direction = np.linalg.eigh((shares - mean).T @ (shares - mean))[1][:, -1]
    along = (shares - mean) @ (direction := direction * np.copysign(1, direction.sum()))
    first, last = np.quantile(along, [0.05, 0.95])
    if last - first < STEP_SIZE:
        first, last = along.min(), along.max()
    places = {"low": first, "middle": (first + last) / 2, "high": last}
    return {name: low + (mean + place * direction).clip(0, 1) * (high - low) for name, place in places.items()}


def _poles(near: Jacobians, size: int) -> Complexes:
    """Of the states that reach an output here: a committee's median listens to one member at a time."""
    reader, read = np.nonzero(near.A[:size, :size])
    heard = reached(np.flatnonzero(near.C[:, :size].any(axis=0)), reader, read, size)
    return np.linalg.eigvals(near.A[:size, :size][np.ix_(heard, heard)]).astype(np.complex128)
