"""Whether a network can diverge, and whether it behaves like a plant away from its training inputs."""

from dataclasses import replace

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.network.kinds import Kind, is_computed, is_nonlinear
from tinysid.network.network import Network
from tinysid.network.running import free_run
from tinysid.training.objective import Objective
from tinysid.training.result import Trained

LONGEST_TRIAL = 4000
RUNS_AWAY, FRAGILE = "runs away on other inputs", "is thrown by a slight change of input"


def is_bounded(network: Network) -> bool:
    """Whether bounded inputs must give bounded values, apart from explicit integrators.

    So it is if every feedback loop either passes through a bounded unit, or is linear and stable.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(network.kinds)
    bounded = network.bounded
    own_sum = (network.source == network.target) & (network.kinds[network.target] == Kind.INTEGRATOR)
    free = np.flatnonzero(~bounded[network.target])
    graph = coo_array((np.ones(len(free)), (network.source[free], network.target[free])), shape=(count, count))
    group = connected_components(graph, connection="strong")[1]
    looped = free[group[network.source[free]] == group[network.target[free]]]
    for label in np.unique(group[network.target[looped[~own_sum[looped]]]]):
        units = np.flatnonzero(group == label)
        linear = not is_nonlinear(network.kinds[units]).any()
        if not linear or _radius(network, units, looped[group[network.target[looped]] == label]) >= 1:
            return False
    return True


def _radius(network: Network, units: Ints, links: Ints) -> float:
    """The largest pole of linear units that are joined by these links."""
    size, depth = len(units), int(network.delay[links].max())
    by_delay = np.zeros((size, depth + 1, size))
    target, source = np.searchsorted(units, network.target[links]), np.searchsorted(units, network.source[links])
    np.add.at(by_delay, (target, network.delay[links], source), network.weight[links])
    companion = np.eye(size * depth, k=-size)
    companion[:size] = np.linalg.solve(np.eye(size) - by_delay[:, 0], by_delay[:, 1:].reshape(size, -1))
    return float(np.abs(np.linalg.eigvals(companion)).max())


def tightened(trained: Trained, objective: Objective) -> Trained:
    """Each inner unit that has bounds gets new ones: its training range, widened by that range on either side."""
    network = trained.network
    units = np.setdiff1d(np.flatnonzero(np.isfinite(network.low) & is_computed(network.kinds)), network.outputs)
    if not len(units) or not network.plan.dynamic or not np.isfinite(trained.error):
        return trained
    values, low, high = objective.run(network, trained.starts, units), network.low.copy(), network.high.copy()
    span = np.ptp(values, axis=0) + 1e-6
    low[units], high[units] = values.min(axis=0) - span, values.max(axis=0) + span
    return replace(trained, network=replace(network, low=low, high=high))


def flaws(trained: Trained, objective: Objective) -> set[str]:
    """Its faults, and whether it could diverge."""
    return {*faults(trained, objective), *["is not bounded"] * (not is_bounded(trained.network))}


@np.errstate(all="ignore")
def drifts_from(part: Trained, whole: Trained, objective: Objective) -> bool:
    """Whether a pruned net parts from the whole one on slightly larger inputs, by far more than its error.

    An integrator sums any slip beyond the training range, so a net can be right on the log and useless on the next.
    """
    first, stop = objective.segments[0]
    u = 1.3 * objective.samples.u[first : min(stop, first + LONGEST_TRIAL)]
    own, usual = (free_run(one.network, u, objective.states(one.network, one.starts)[0]) for one in (part, whole))
    return not np.abs(own - usual).mean() < max(0.01, 5 * part.estimated_error)


def _fragile(network: Network, u: Floats, start: Floats) -> bool:
    """Whether a change of 3% in the input has far from the opposite effect when it is reversed.

    So it is with a net that has learnt to balance on an edge, which the very inputs of the log keep it on.
    """
    pieces = np.array_split(0.03 * (u - u.mean(axis=0)), 120)
    change = np.vstack([pieces[49 * place % 120] for place in range(120)])
    more, less, usual = (free_run(network, inputs, start.copy()) for inputs in (u + change, u - change, u))
    return not np.abs(more + less - 2 * usual).mean() < 0.1


@np.errstate(all="ignore")
def faults(trained: Trained, objective: Objective) -> list[str]:
    """What the network does wrong on reversed, amplified and constant inputs, and from another start."""
    network = trained.network
    if not network.plan.dynamic:
        return []
    segment = int(np.argmax(np.diff(objective.edges)))
    first, stop = objective.segments[segment]
    u = objective.samples.u[first : min(stop, first + LONGEST_TRIAL)]
    u = np.resize(u, (max(len(u), 1000), u.shape[1]))
    start = objective.states(network, trained.starts)[segment]
    middle, integrates = u.mean(axis=0), network.kinds[network.outputs] == Kind.INTEGRATOR
    centre, reach, pace = objective.trained_mean(), np.ptp(objective.y[objective.trained_cells]) + 1, 1.0

    def run(inputs: Floats, state: Floats = start) -> Floats:
        """An integrator is judged by its speed, against its usual one."""
        outputs = free_run(network, np.ascontiguousarray(inputs), state.copy())
        return np.where(integrates, np.diff(outputs, axis=0) / pace, outputs[1:] - centre)

    if integrates.any():
        pace = np.sqrt(np.mean(run(u[: stop - first]) ** 2, axis=0)) + 1e-12

    found = [FRAGILE] * _fragile(network, objective.samples.u[first : min(stop, first + 3 * LONGEST_TRIAL)], start)
    if not all(np.abs(run(inputs)).max() < 3 * reach for inputs in (u[::-1], middle + 1.25 * (u - middle))):
        found.append(RUNS_AWAY)
    units, usual = network.plan.slots[: network.plan.dynamic, 0], run(u)
    nudge = np.zeros(len(start))  # about as far as a warm-up may leave each state from the truth
    nudge[: len(units)] = free_run(network, u, start.copy(), units).std(axis=0) * (-1.0) ** np.arange(len(units)) / 2
    for other in start + nudge, start - nudge, start - np.abs(nudge):
        apart = np.abs(usual - run(u, other)).max(axis=1)
        if not apart[-len(u) // 10 :].mean() < max(0.02, 0.5 * apart[: len(u) // 10].max()):
            found.append("does not forget its start")
            break
    if network.input_count:
        for level in np.quantile(u, [0.1, 0.5, 0.9], axis=0):
            *_, earlier, later = np.array_split(run(np.tile(level, (len(u), 1))), 3)
            if not np.ptp(later, axis=0).max() < max(0.1, 0.8 * np.ptp(earlier, axis=0).max()):
                return [*found, "oscillates at a steady input"]
    return found
