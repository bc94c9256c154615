"""Choosing, from the training run, the start and the noise levels that a model stores."""

from dataclasses import dataclass, replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.filtering.correction import Tracker
from tinysid.model.parts import Noise, Start
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.network.running import free_run, full_states, settle
from tinysid.training.objective import Objective
from tinysid.training.result import Trained

MOST_SETTLING = 4096
QUIETEST = 1e-14  # variance; a log with no noise still needs a filter that can divide
RESTARTS, RESTART_ROWS, WARMUPS = 12, 300, (12, 40)


@dataclass(frozen=True, eq=False)
class Filter:
    """`Start` and `Noise` as arrays, ready to run."""

    state: Floats
    steps: int
    process: Floats
    measurement: Floats
    prior: Floats
    tracker: Tracker

    def track(self, state: Floats, covariance: Floats, u: Floats, y: Floats) -> tuple[Floats, float]:
        self.tracker.set_noise(self.process, self.measurement)
        return self.tracker.run(state, covariance, u, y)

    def restart(self, network: Network, objective: Objective, segment: int, at: int, warmup: int, rows: int) -> Floats:
        """The errors of a run begun as a user would begin it, `at` rows into a segment. NaN during the warm-up."""
        samples, (first, stop) = objective.samples, objective.segments[segment]
        row, stop = first + at, min(stop, first + at + rows)
        dynamic = settle(network, self.state, samples.u[row], self.steps)[None, : len(self.state)]
        state = full_states(network, dynamic, samples.u, np.array([row]), objective.origins[[segment]])[0]
        warm, errors = slice(row, min(row + warmup, stop)), np.full((stop - row, samples.y.shape[1]), np.nan)
        self.track(state, self.prior.copy(), samples.u[warm], samples.y[warm])
        free = slice(warm.stop, stop)
        errors[warm.stop - row :] = samples.y[free] - np.nan_to_num(
            free_run(network, samples.u[free], state), nan=1e100
        )
        return errors


def start_and_noise(trained: Trained, objective: Objective) -> tuple[Start, Noise]:
    tuned = tuned_filter(trained, objective)
    noise = Noise(process=tuned.process.tolist(), measurement=tuned.measurement.tolist(), prior=tuned.prior.tolist())
    return Start(state=tuned.state.tolist(), steps=tuned.steps), noise


@np.errstate(all="ignore")
def tuned_filter(trained: Trained, objective: Objective, *, quick: bool = False) -> Filter:
    """`quick` looks at fewer rows and settings, for judging many candidates."""
    network, outputs, cells = trained.network, objective.y.shape[1], objective.trained_cells
    units, lags = network.plan.slots[: network.plan.dynamic].T
    carried, column = np.unique(units, return_inverse=True)
    values = objective.run(network, trained.starts, np.append(network.outputs, carried))
    variance = np.square(objective.y - values[:, :outputs]).sum(axis=0, where=cells) / np.maximum(cells.sum(axis=0), 1)
    variance = np.ones(outputs) if objective.samples.labels else variance + QUIETEST
    shape = np.zeros(len(network.kinds))
    if not len(units):
        return Filter(np.empty(0), 0, shape, variance, np.empty((0, 0)), Tracker(network, shape, variance))

    rows = np.arange(0, len(values), len(values) // 5000 + 1)
    states = values[np.maximum(rows[:, None] - lags + 1, 0), outputs + column]
    mean = states.mean(axis=0)
    spread = (states - mean).T @ (states - mean) / len(states)
    prior = 2 * spread + np.diag(1e-3 * np.diag(spread) + 1e-9)
    integrating = network.kinds[units] == Kind.INTEGRATOR
    prior[integrating, integrating] *= 100  # a new log may start at any level
    shape[carried] = values[:, outputs:].var(axis=0) + 1e-9
    shape[np.intersect1d(carried, network.outputs)] = 1.0  # a series runs free to a constant, yet is disturbed
    steps = _settling_steps(network, states, prior, objective.samples.u, 512 if quick else MOST_SETTLING)
    plain = Filter(mean, steps, shape * variance.mean(), variance, prior, Tracker(network, shape, variance))
    tuned = _with_noise_levels(plain, trained, objective, quick)
    careful = not quick and network.input_count and objective.stable
    return _with_safest_start(tuned, network, objective) if careful else tuned


def _with_safest_start(tuned: Filter, network: Network, objective: Objective) -> Filter:
    """Less settling or a narrower prior, where either clearly helps: a bold warm-up can land in the wrong basin."""
    integrating = network.kinds[network.plan.slots[: network.plan.dynamic, 0]] == Kind.INTEGRATOR
    narrowed = tuned.prior * np.outer(*[np.where(integrating, 1.0, 0.25)] * 2)
    best, least = tuned, 0.9 * _restart_error(tuned, network, objective, 3)
    for steps, prior in (tuned.steps, narrowed), (tuned.steps // 8, tuned.prior), (tuned.steps // 8, narrowed):
        tried = replace(tuned, steps=steps, prior=prior)
        if (error := _restart_error(tried, network, objective, 3)) < least:
            best, least = tried, error
    return best


def _with_noise_levels(plain: Filter, trained: Trained, objective: Objective, quick: bool) -> Filter:
    """The ratio of process to measurement noise that serves best, both one step ahead and after a warm-up.

    The two can differ: a filter that follows every disturbance may leave it in a slow state, to spoil the run to come.
    """
    network, samples = trained.network, objective.samples
    segment = int(np.argmax(np.diff(objective.edges)))
    first, stop = objective.segments[segment]
    rows = slice(first, min(stop, first + (400 if quick else int(np.clip(1e6 / len(plain.prior) ** 2, 500, 3000)))))
    u, y, state = samples.u[rows], samples.y[rows], objective.states(network, trained.starts)[segment]
    known, filters, errors = ~np.isnan(y), [], []
    for ratio in 10.0 ** np.arange(-6, 4, 2 if quick else 1):
        process = plain.process * ratio
        predicted, surprise = replace(plain, process=process).track(state.copy(), plain.prior * 0, u, y)
        size = max(surprise / max(known.sum(), 1), QUIETEST / plain.measurement.min()) if np.isfinite(surprise) else 1.0
        filters.append(replace(plain, process=process * size, measurement=plain.measurement * size))
        errors.append(np.sqrt(np.square(predicted - y).sum(axis=0, where=known)).sum() + 1e-6)
        if not quick and network.input_count and objective.stable:
            errors[-1] = errors[-1] ** 0.25 * _restart_error(filters[-1], network, objective) ** 0.75
    # Of equals take the largest ratio: a filter that trusts measurements recovers soonest from a wrong start.
    close = np.nan_to_num(errors, nan=np.inf) <= 1.001 * np.fmin.reduce(errors)
    return filters[int(np.flatnonzero(close).max(initial=0))]


def _restart_error(tried: Filter, network: Network, objective: Objective, care: int = 1) -> float:
    runs, count = [], care * RESTARTS
    for index, place in enumerate(np.arange(count) * len(objective.rows) // count):
        segment = int(np.searchsorted(objective.edges, place, side="right")) - 1
        at, warmup = place - objective.edges[segment], WARMUPS[index % 2]
        runs.append(tried.restart(network, objective, segment, at, warmup, RESTART_ROWS))
    return float(np.sqrt(np.nansum(np.square(np.vstack(runs)), axis=0)).sum()) + 1e-6


def _settling_steps(network: Network, states: Floats, prior: Floats, u: Floats, most: int) -> int:
    """How long the state takes to come to rest at a steady input, or else to leave the region that training saw.

    A slow plant under a fast input never rests: held at one value of it, it would run beyond a warm-up's reach.
    """
    if not network.input_count:
        return 0
    mean, (units, _) = states.mean(axis=0), network.plan.slots[: network.plan.dynamic].T
    free = network.kinds[units] != Kind.INTEGRATOR
    whiten = np.linalg.inv(np.linalg.cholesky(prior[np.ix_(free, free)])).T
    farthest = 2 * np.square((states - mean)[:, free] @ whiten).sum(axis=1).max()

    def held_at(level: Floats) -> Floats:
        return free_run(network, np.tile(level, (most, 1)), settle(network, mean, level, 0), units[free])

    resting, leaving = [0], []
    for path in map(held_at, u[(2 * np.arange(4) + 1) * len(u) // 8]):
        outside = ~(np.square((path - mean[free]) @ whiten).sum(axis=1) <= farthest)
        moving = np.abs((path - path[-1]) @ whiten).max(axis=1, initial=0) > 1e-5
        leaving.append(int(outside.argmax()) if outside[-1] else most)
        resting.append(int(np.flatnonzero(moving).max(initial=0)) + 1)
    steps = min(max(resting), sorted(leaving)[1])
    # At a bound the derivatives vanish, so no start may end there, even from an input well beyond the log's.
    inner, some = ~np.isin(units[free], network.outputs), u[:: len(u) // 5000 + 1]
    extremes = some[[some.sum(axis=1).argmin(), some.sum(axis=1).argmax()]]
    for path in map(held_at, extremes + 1.5 * (extremes - some.mean(axis=0))):
        pinned = (path <= network.low[units[free]]) | (path >= network.high[units[free]])
        arrivals = pinned.argmax(axis=0)[inner & pinned[-1]]
        steps = int(np.min(0.8 * arrivals[arrivals > min(WARMUPS)], initial=steps))  # a fast state gets there anyway
    return steps
