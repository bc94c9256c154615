"""Free runs and both kinds of derivative, for any network. Signals here are already scaled."""

from collections.abc import Iterator

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.jit.packs import aligned, whole
from tinysid.network import kernels
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.network.plan import Plan

JACOBIAN_CELLS = 200_000  # a chunk of the Jacobian: large enough for BLAS, small enough for the processor's cache


def run_segments(network: Network, u: Floats, segments: Ints, states: Floats, probes: Ints | None = None) -> Floats:
    """Run rows (first, stop) of `u`, each from its row of `states`, which is updated in place.

    Returns the outputs, or the values of the units in `probes`, end to end.
    """
    plan = network.plan
    probes_at = plan.output_at if probes is None else plan.at[probes].astype(np.uint64)
    out = np.empty((sum(stop - first for first, stop in segments.tolist()), len(probes_at)))
    kernels.run_segments(*plan.arguments(network.weight), states, u, segments, probes_at, out)
    return out


def free_run(network: Network, u: Floats, state: Floats | None = None, probes: Ints | None = None) -> Floats:
    """`run_segments` for one run. `state` is updated in place, and is zero if not given."""
    state = np.zeros(len(network.plan.slots)) if state is None else state
    return run_segments(network, u, np.array([[0, len(u)]]), state[None], probes)


def full_states(network: Network, dynamic: Floats, u: Floats, rows: Ints, origins: Ints) -> Floats:
    """The states before `rows`: the dynamic part as given, then past inputs, none from before a row's origin."""
    plan = network.plan
    if plan.dynamic == len(plan.slots):
        return dynamic.copy()
    unit, lag = plan.slots[plan.dynamic :].T
    past = u[np.maximum(rows[:, None] - lag, origins[:, None]), unit]
    return np.concatenate([dynamic, np.minimum(np.maximum(past, network.low[unit]), network.high[unit])], axis=1)


def settle(network: Network, dynamic: Floats, first_input: Floats, steps: int) -> Floats:
    """The start rule: fill the input delays with the first input, and run at it with the integrators held."""
    at_start = np.zeros(1, dtype=np.int64)
    state = full_states(network, dynamic[None], first_input[None], at_start, at_start)[0]
    plan, u = network.plan, first_input[None].repeat(steps, axis=0)
    held = network.kinds[plan.slots[:, 0]] == Kind.INTEGRATOR
    before = state[held]
    arguments = plan.holding(held, before, network.weight) if len(before) else plan.arguments(network.weight)
    kernels.run_segments(*arguments, state[None], u, np.array([[0, steps]]), plan.output_at[:0], np.empty((steps, 0)))
    state[held] = before
    return state


class Tape:
    """One whole run kept in memory, so that ordered derivatives can be taken back through it."""

    def __init__(self, network: Network, rows: int) -> None:
        self.plan, self.rows = Plan(network.topology, block=rows), rows
        self.buffer = np.zeros(self.plan.buffer_size)

    def forward(self, weight: Floats, u: Floats, state: Floats) -> Floats:
        """The outputs for these weights. `state` is updated in place."""
        plan, self.weight = self.plan, weight
        tables = plan.units, plan.links, plan.slot_at, weight, self.buffer, plan.groups, plan.terms
        kernels.advance(*tables, state, u, kernels.ZERO, np.uint64(len(u)))
        return np.column_stack([self.buffer[at : at + self.rows] for at in plan.at[plan.topology.outputs]])

    def backward(self, by_output: Floats, by_final_state: Floats | None = None) -> tuple[Floats, Floats, Floats]:
        """From ∂E/∂y at each row, the ordered derivatives of E by every weight, the first state and the inputs."""
        plan, feedback, by_weight = self.plan, np.zeros(len(self.buffer)), np.zeros(len(self.weight))
        for at, column in zip(plan.at[plan.topology.outputs], by_output.T, strict=True):
            feedback[at : at + self.rows] += column
        if by_final_state is not None:
            feedback[plan.slot_at + np.uint64(self.rows)] += by_final_state
        kernels.sweep_back(plan.units, plan.links, self.weight, self.buffer, feedback, self.rows)
        kernels.weight_gradient(plan.units, plan.links, self.buffer, feedback, self.rows, by_weight)
        inputs_at = plan.sum_at[: plan.topology.input_count]
        return by_weight, feedback[plan.slot_at], feedback[inputs_at + np.arange(self.rows)[:, None]]


class Sensitivities:
    """Forward derivatives of the outputs by the trainable weights and then by the first dynamic state.

    Rows come in chunks, so that memory does not grow with the log.
    """

    def __init__(self, network: Network) -> None:
        plan, tables = network.plan, network.plan.derivatives
        self.weights, self.outputs = len(network.trainable), len(network.outputs)
        self.width = whole(self.weights + plan.dynamic + 1)  # at least one column is spare
        self.ring = aligned(*tables.ring_shape)
        self.first_ring = np.zeros(tables.ring_shape)  # each slot of the first state has a derivative of 1 by itself
        columns = self.weights + np.arange(plan.dynamic)
        self.first_ring[-tables.slots["lag"].astype(np.int64), tables.slots["target"], columns] = 1
        self.chunk = max(JACOBIAN_CELLS // (self.width * self.outputs), 256)
        self.jacobian = np.empty((self.chunk * self.outputs, self.width))
        self.arguments = (
            *plan.arguments(network.weight),
            *tables.arguments(),
            *(tables.reads, tables.read_edges, tables.pieces, tables.shares, tables.read_at, tables.output_targets),
            self.ring,
        )

    def chunks(self, u: Floats, state: Floats, gain: Floats, carry: Floats) -> Iterator[Floats]:
        """Rows gain · S(t) − carry · S(t − 1), by time and then output, leaving out those whose gain is zero.

        Each chunk is overwritten by the next. `state` is updated in place.
        """
        self.ring[:], out = self.first_ring, self.jacobian
        for first in range(0, len(u), self.chunk):
            rows = slice(first, first + self.chunk)
            yield out[: kernels.sensitivities(*self.arguments, state, first, u[rows], gain[rows], carry[rows], out)]
