"""The derivatives of a network's step, and which of its states belong to the plant."""

import numpy as np

from tinysid.arrays import Bools, Floats
from tinysid.errors import DivergenceError
from tinysid.network.graph import reached
from tinysid.network.kinds import is_linear
from tinysid.network.network import Network
from tinysid.network.running import Tape

ON_CIRCLE = 1e-9  # a pole whose size is this close to 1 neither decays nor grows


def disturbance_units(network: Network) -> Bools:
    """The inner linear units with frozen links that no input and no constant reaches. Only a correction moves them."""
    plant = ~is_linear(network.kinds)
    plant[network.outputs] = True
    plant[network.target[network.trainable]] = True
    return ~reached(np.flatnonzero(plant), network.source, network.target, len(plant))


def plant_slots(network: Network) -> Bools:
    """Which values of a state belong to the plant, and not to a disturbance."""
    return ~disturbance_units(network)[network.plan.slots[:, 0]]


def step_derivatives(
    network: Network, u: Floats, state: Floats, first: int | None = None
) -> tuple[Floats, Floats, Floats]:
    """[next state; outputs], and its derivatives by the state and by the inputs: of all its rows, or the `first`."""
    tape, next_state, size = Tape(network, 1), state.copy(), len(state)
    outputs = tape.forward(network.weight, u[None], next_state)
    after = np.append(next_state, outputs)
    if not np.isfinite(after).all():
        raise DivergenceError("The model diverges at this operating point. Is the input within its training range?")
    rows = len(after) if first is None else first
    by_state, by_input = np.empty((rows, size)), np.empty((rows, len(u)))
    for row, seed in enumerate(np.eye(rows, len(after))):
        _, by_state[row], by_input[row : row + 1] = tape.backward(seed[None, size:], seed[:size])
    return after, by_state, by_input


def memory_rows(network: Network, u: Floats, state: Floats) -> float:
    """For how many rows the plant remembers, near this state: its longest delay and its slowest time constant."""
    size = network.plan.dynamic
    plant = np.flatnonzero(plant_slots(network)[:size])
    transition = step_derivatives(network, u, state, size)[1][np.ix_(plant, plant)]
    radius = np.abs(np.linalg.eigvals(transition)).max(initial=0)
    if radius > 1 - ON_CIRCLE:
        return np.inf
    time_constant = -1 / np.log(radius) if radius else 0.0
    return float(network.delay.max(initial=0) + time_constant)
