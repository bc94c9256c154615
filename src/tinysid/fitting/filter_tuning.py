"""Choosing, from the training run, the start and the noise levels that a model stores."""

import numpy as np

from tinysid.arrays import Floats
from tinysid.filtering.correction import track
from tinysid.model.parts import Noise, Start
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.network.running import free_run, settle
from tinysid.training.objective import Objective
from tinysid.training.result import Trained

MOST_SETTLING = 4096
QUIETEST = 1e-14  # variance; a log with no noise still needs a filter that can divide


def start_and_noise(trained: Trained, objective: Objective, *, quick: bool = False) -> tuple[Start, Noise]:
    """`quick` looks at fewer rows and settings, for judging many candidates."""
    network, outputs = trained.network, objective.y.shape[1]
    units, lags = network.plan.slots[: network.plan.dynamic].T
    carried, column = np.unique(units, return_inverse=True)
    values = objective.run(network, trained.starts, np.append(network.outputs, carried))
    squares = np.square(objective.y - values[:, :outputs]).sum(axis=0, where=objective.trained_cells)
    variance = (
        np.ones(outputs)
        if objective.samples.labels
        else squares / np.maximum(objective.trained_cells.sum(axis=0), 1) + QUIETEST
    )
    process: Floats = np.zeros(len(network.kinds))
    if not len(units):
        return Start(state=[], steps=0), Noise(process=process.tolist(), measurement=variance.tolist(), prior=[])

    rows = np.arange(0, len(values), len(values) // 5000 + 1)
    states = values[np.maximum(rows[:, None] - lags + 1, 0), outputs + column]
    mean = states.mean(axis=0)
    spread = (states - mean).T @ (states - mean) / len(states)
    prior = 4 * spread + np.diag(1e-3 * np.diag(spread) + 1e-9)
    integrating = network.kinds[units] == Kind.INTEGRATOR
    prior[integrating, integrating] *= 100  # a new log may start at any level
    process[carried] = values[:, outputs:].var(axis=0) + 1e-9
    process[np.intersect1d(carried, network.outputs)] = 1.0  # a series runs free to a constant, yet is disturbed
    process, variance = _noise_levels(trained, objective, process, variance, prior, quick)
    start = Start(
        state=mean.tolist(), steps=_settling_steps(network, mean, objective.samples.u, 512 if quick else MOST_SETTLING)
    )
    return start, Noise(process=process.tolist(), measurement=variance.tolist(), prior=prior.tolist())


def _noise_levels(
    trained: Trained, objective: Objective, shape: Floats, variance: Floats, prior: Floats, quick: bool
) -> tuple[Floats, Floats]:
    """The ratio of process to measurement noise that predicts best one step ahead, sized to its errors."""
    network, samples = trained.network, objective.samples
    segment = int(np.argmax(np.diff(objective.edges)))
    first, stop = objective.segments[segment]
    rows = slice(first, min(stop, first + (400 if quick else int(np.clip(1e6 / len(prior) ** 2, 500, 3000)))))
    u, y, state = samples.u[rows], samples.y[rows], objective.states(network, trained.starts)[segment]
    count = max(int((~np.isnan(y)).sum()), 1)
    ratios, errors, sizes = 10.0 ** np.arange(-6, 4, 2 if quick else 1), [], []
    for ratio in ratios:
        predicted, surprise = track(network, shape * variance.mean() * ratio, variance, state.copy(), prior * 0, u, y)
        errors.append(np.sqrt(np.square(predicted - y).sum(axis=0, where=~np.isnan(y))).sum())
        sizes.append(surprise / count)
    # Of equals take the largest ratio: a filter that trusts measurements recovers soonest from a wrong start.
    close = np.nan_to_num(errors, nan=np.inf) <= 1.003 * np.fmin.reduce(errors) + 1e-7
    best = int(np.flatnonzero(close).max(initial=0))
    size = max(sizes[best], QUIETEST / variance.min()) if np.isfinite(sizes[best]) else 1.0
    return shape * variance.mean() * ratios[best] * size, variance * size


@np.errstate(all="ignore")
def _settling_steps(network: Network, mean: Floats, u: Floats, most: int) -> int:
    """How long the outputs take to come to rest at a steady input; 0 if they never do."""
    if not network.input_count:
        return 0
    steps = 0
    for level in np.quantile(u[:: len(u) // 5000 + 1], [0.1, 0.9], axis=0):
        state = settle(network, mean, level, 0)
        outputs = free_run(network, np.tile(level, (2 * most, 1)), state)
        if Kind.INTEGRATOR in network.kinds:
            outputs = np.diff(outputs, axis=0) / (np.abs(np.diff(outputs, axis=0)).max() + 1e-300)
        if not np.abs(outputs).max() < 1e3:
            return 0
        moving = np.flatnonzero(np.abs(outputs - outputs[-1]).max(axis=1) > 1e-5)
        steps = max(steps, int(moving.max(initial=0)) + 1)
    return min(steps, most)
