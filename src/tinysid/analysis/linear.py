"""The Jacobians of a model's step, and its linear system at an operating point."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tinysid.arrays import Floats
from tinysid.errors import DataError, DivergenceError, OptionError, import_extra, warn
from tinysid.model.model import Model, State
from tinysid.model.signals import matched
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.network.running import Tape, settle
from tinysid.training.objective import softmax

MOST_SLOTS = 5000  # A is dense
SETTLING_STEPS = 500
NEWTON_STEPS = 50
AT_REST = 1e-9


@dataclass(frozen=True, eq=False)
class Jacobians:
    """Near (state, u), a step gives next_state + A δstate + B δu, and y + C δstate + D δu.

    u and y are in the log's units. The state is scaled, and laid out as `State.values`.
    """

    A: Floats
    B: Floats
    C: Floats
    D: Floats
    state: Floats
    u: Floats
    next_state: Floats
    y: Floats


def jacobians(model: Model, u: Any = (), state: State | Floats | None = None) -> Jacobians:
    """The exact derivatives of one step at the input `u`: from `state`, or else at the equilibrium for `u`."""
    network, size = model.network, len(model.network.plan.slots)
    if size > MOST_SLOTS:
        raise OptionError(f"This model's state has {size:,} values; Jacobians are limited to {MOST_SLOTS:,}")
    point = matched(u if hasattr(u, "columns") else np.reshape(u, (1, -1)), model.inputs, "u")
    if len(point) != 1 or np.isnan(point).any():
        raise DataError("An operating point is one finite value for each input")
    scaled = model.input_scaling.apply(point[0])
    if state is None:
        values = _equilibrium(model, scaled)
    else:
        values = np.array(state.values if isinstance(state, State) else state, dtype=np.float64).ravel()
        if len(values) != size:
            raise OptionError(f"This model's state has {size} values, not {len(values)}")
    after, by_state, by_input = _derivatives(network, scaled, values)
    if model.labels:
        y = softmax(after[None, size:])[0]
        outer = np.diag(y) - np.outer(y, y)
    else:
        y, outer = model.output_scaling.undo(after[size:]), np.diag(model.output_scaling.scale)
    by_input = by_input / model.input_scaling.scale
    matrices = by_state[:size], by_input[:size], outer @ by_state[size:], outer @ by_input[size:]
    return Jacobians(*matrices, values, point[0], after[:size], y)


def linearize(model: Model, u: Any = (), state: State | Floats | None = None) -> Any:
    """`jacobians` as a discrete python-control system, from deviations of u to deviations of y."""
    if not model.inputs:
        raise OptionError("python-control needs a system with an input; for this model's poles, use jacobians(model).A")
    control, near = import_extra("control", "control"), jacobians(model, u, state)

    def names(given: Any) -> list[str]:  # python-control keeps the point for "system.signal"
        return [name.replace(".", "_") for name in given]

    signals = {"inputs": names(model.input_names), "outputs": names(model.labels or model.output_names)}
    return control.ss(near.A, near.B, near.C, near.D, model.sample_time or True, **signals)


def _derivatives(network: Network, u: Floats, state: Floats) -> tuple[Floats, Floats, Floats]:
    """[next state; outputs], and its derivatives by the state and by the inputs."""
    tape, after, size = Tape(network, 1), state.copy(), len(state)
    after = np.append(after, tape.forward(network.weight, u[None], after))
    if not np.isfinite(after).all():
        raise DivergenceError("The model diverges at this operating point. Is the input within its training range?")
    rows = [tape.backward(seed[None, size:], seed[:size])[1:] for seed in np.eye(len(after))]
    return after, np.array([row[0] for row in rows]), np.array([row[1][0] for row in rows])


@np.errstate(all="ignore")
def _equilibrium(model: Model, u: Floats) -> Floats:
    """Where the model settles, with integrators held, made exact by Newton's method, which also finds unstable rest."""
    network, start = model.network, np.array(model.start.state)
    state = settle(network, start, u, max(model.start.steps, SETTLING_STEPS))
    if not np.abs(state).max(initial=0) < 1e6:
        state = settle(network, start, u, 0)
    free = np.flatnonzero(network.kinds[network.plan.slots[: len(start), 0]] != Kind.INTEGRATOR)
    best, least = state, np.inf
    for _ in range(NEWTON_STEPS):
        after, by_state, _ = _derivatives(network, u, state)
        motion = after[free] - state[free]
        if (size := np.abs(motion).max(initial=0)) < least:
            best, least = state.copy(), size
        if not 1e-14 < size < 1e6:
            break
        state[free] += np.linalg.lstsq(np.eye(len(free)) - by_state[np.ix_(free, free)], motion)[0]
    if least > AT_REST:
        warn("The model does not come to rest at this input; it was linearized at the state where it moves least")
    return best
