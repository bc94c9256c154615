"""What float would do to a model: which sums need more digits, and when only double will do.

The ordered derivatives of an output, over a probe run, say how far each rounding error on the way moves it.
"""

from dataclasses import dataclass

import numpy as np

from tinysid.arrays import Bools, Floats
from tinysid.data.plants import random_steps
from tinysid.model.model import Model
from tinysid.model.parts import Signal
from tinysid.network import kernels
from tinysid.network.kinds import Kind, is_linear, is_unweighted
from tinysid.network.network import Network
from tinysid.network.running import Tape, free_run

ROUNDING = 2.0**-24
TOLERANCE = 1e-3  # this and the next are in deviations of the output
WORTH_WIDENING = 5e-4
PEAK = 4  # the largest error in a record, over the likely one
FARTHEST_OFFSET = 10_000
PROBE_ROWS, PROBE_CELLS, LONG_RUN = 24_000, 2_000_000, 100_000
PROBES = [(hold, reach) for reach in (1.0, 2.0) for hold in (3, 30, 300)]


@dataclass(frozen=True)
class Rounding:
    """`wide` marks the units that carry a second float for their low digits. `obstacle` says why float cannot do."""

    wide: Bools
    obstacle: str | None = None


def split(value: float, precision: str) -> tuple[float, float]:
    """The nearest number in this precision, and what is left over."""
    nearest = float(np.float32(value)) if precision == "float" else float(value)
    return nearest, value - nearest


@np.errstate(all="ignore")
def rounding(model: Model, precision: str) -> Rounding:
    network = model.network
    if precision == "double":
        return Rounding(np.zeros(len(network.kinds), dtype=bool))
    worst, likely = _sensitivity(model)
    wide = is_linear(network.kinds) & ((worst > WORTH_WIDENING) | (network.kinds == Kind.INTEGRATOR))
    used = [signal for index, signal in enumerate(model.inputs) if index in network.source]
    obstacles = [text for signal in [*used, *model.outputs] if (text := _signal_obstacle(signal))]
    error = np.median(np.sqrt(np.square(likely[:, :, ~wide]).sum(axis=2)), axis=0).max()
    if not (PEAK * error < TOLERANCE and np.abs(network.weight).max(initial=0) < 1e30):
        obstacles.append("this model amplifies rounding errors past a thousandth of its output's deviation")
    return Rounding(wide, next(iter(obstacles), None))


def _signal_obstacle(signal: Signal) -> str | None:
    if abs(signal.offset) > FARTHEST_OFFSET * signal.scale:
        return f"{signal.name!r} varies by {signal.scale:.3g} around {signal.offset:.6g}, too finely for seven digits"
    if not 1e-30 < signal.scale < 1e30:
        return f"{signal.name!r} has values of about {signal.scale:.3g}, near the end of its range"
    return None


def probe_inputs(model: Model, rows: int, longest: int, reach: float, seed: int = 0) -> Floats:
    """Random steps within each input's training range and `reach` deviations of its mean, in the log's units."""
    rng, columns = np.random.default_rng(seed), []
    for signal in model.inputs:
        limits = np.clip(signal.offset + signal.scale * np.array([-reach, reach]), signal.low, signal.high)
        columns.append(random_steps(rows, rng, longest, *limits))
    return np.array(columns).reshape(-1, rows).T.copy()


def _probe(model: Model) -> tuple[Tape, Floats, list[int]]:
    """A recorded run, its outputs, and the row in each part of it where a nudge to the weights tells most.

    The run is cut short if an unstable model runs away.
    """
    network = model.network
    part = 50 if model.static else int(np.clip(PROBE_CELLS // len(network.kinds), 500, PROBE_ROWS)) // len(PROBES)
    parts = [
        model.input_scaling.apply(probe_inputs(model, part, 1 if model.static else hold, reach, seed))
        for seed, (hold, reach) in enumerate(PROBES)
    ]
    u, start = np.vstack(parts), model.initial_state(model.input_scaling.offset).values
    while True:
        tape = Tape(network, len(u))
        outputs = tape.forward(network.weight, u, start.copy())
        if np.abs(outputs).max() < 1e3 or len(u) < 4 * len(PROBES):
            break
        u = u[: len(u) // 2]
    nudged = network.weight * (1 + 1e-9 * np.random.default_rng(0).standard_normal(network.link_count))
    moved = np.abs(free_run(network.with_weights(nudged), u, start) - outputs).max(axis=1)
    return tape, outputs, [int(rows[moved[rows].argmax()]) for rows in np.array_split(np.arange(len(u)), len(PROBES))]


def _sensitivity(model: Model) -> tuple[Floats, Floats]:
    """How far each unit's rounding moves the outputs: at worst, and as is likely (by probe, output and unit).

    The likely error is the drift from rounded weights, with independent errors at each step. At worst, every
    step errs the same way, as when a slow state stalls.
    """
    network, (tape, outputs, rows) = model.network, _probe(model)
    plan, count = tape.plan, len(network.kinds)
    at = plan.at[:, None] + np.arange(tape.rows)
    size = np.sqrt(np.square(tape.buffer[at]).mean(axis=1))
    # A slow state has barely moved in the probe, but the prior knows how far it goes.
    np.maximum.at(size, plan.slots[: plan.dynamic, 0], np.sqrt(np.abs(np.diag(model.noise.prior or [[]]))) / 2)
    size[network.outputs] = size[network.outputs].clip(1)
    terms = _term_sizes(network, size)
    weight_errors = network.weight.astype(np.float32) - network.weight
    worst, likely = np.zeros(count), np.zeros((len(rows), len(network.outputs), count))
    for probe, output in np.ndindex(likely.shape[:2]):
        end, deviation = rows[probe] + 1, max(outputs[:, output].std(), 1)
        feedback, by_weight = np.zeros(len(tape.buffer)), np.zeros(network.link_count)
        feedback[plan.at[network.outputs[output]] + end - 1] = 1 / deviation
        kernels.sweep_back(plan.units, plan.links, network.weight, tape.buffer, feedback, end)
        kernels.weight_gradient(plan.units, plan.links, tape.buffer, feedback, end, by_weight)
        by_value, by_net = feedback[at], feedback[plan.sum_at[:, None] + np.arange(tape.rows)]
        effect = ROUNDING * np.hypot(by_value * size[:, None], by_net * terms[:, None])
        drift = np.bincount(network.target, by_weight * weight_errors, count)
        # What the first rows still do to the last ones goes on for longer than the probe.
        lasting = LONG_RUN * effect[:, : tape.rows // 100 + 1].mean(axis=1) * (probe == len(rows) - 1)
        likely[probe, output] = np.hypot(drift, np.sqrt(np.square(effect).sum(axis=1)))
        worst = np.fmax(worst, effect.sum(axis=1) + lasting)
    likely[:, :, network.input_count] = 0
    return worst, likely


def _term_sizes(network: Network, size: Floats) -> Floats:
    """The size of what each unit adds up, which sets its rounding error even when the terms cancel."""
    terms = np.abs(network.weight) * size[network.source] * ~is_unweighted(network.kinds[network.target])
    return np.bincount(network.target, terms, len(size)).astype(np.float64)
