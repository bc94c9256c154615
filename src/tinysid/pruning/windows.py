"""Pruning on windows of a long log, since a few thousand rows tell which links matter."""

from dataclasses import replace

import numpy as np

from tinysid.arrays import Ints
from tinysid.network.network import carry_states
from tinysid.network.running import free_run
from tinysid.pruning.problem import Problem, Subnet
from tinysid.training.least_squares import least_squares
from tinysid.training.objective import Objective
from tinysid.training.result import Trained

ROWS, WINDOWS, TABLE_WINDOWS = 9000, 11, 101
REFIT_STEPS = 8


def narrowed(problem: Problem, most: int | None = None) -> Problem:
    """The same problem on windows spread along the log; itself if the log is short. Fewer links need fewer rows."""
    objective, trained = problem.objective, problem.whole.trained
    rows = max(ROWS, 120 * min(len(problem.network.trainable), 2 * (most or problem.whole.links)))
    if len(objective.rows) < 1.5 * rows:
        return problem
    count = TABLE_WINDOWS if objective.samples.static else WINDOWS
    network, states = trained.network, objective.states(trained.network, trained.starts)
    segments, starts = [], []
    for at in _places(problem, count, rows // count):
        edges = objective.edges.clip(at, at + rows // count)
        for segment in np.flatnonzero(np.diff(edges)):
            origin = objective.segments[segment, 0]
            first, stop = origin + edges[segment : segment + 2] - objective.edges[segment]
            state = states[segment].copy()
            if network.plan.dynamic:
                free_run(network, objective.samples.u[origin:first], state)
            segments.append((first, stop))
            starts.append(state[: network.plan.dynamic])
    windows = with_trained_starts(objective.changed(segments=np.array(segments)))
    if 4 * windows.count < rows:  # the measurements are too sparse for windows
        return problem
    # Refitted, so that it has no lead over its subnets from the rows that they will not see.
    trained = least_squares(Trained.of(network, windows, np.array(starts), trained.decay), windows, REFIT_STEPS)
    return Problem(trained, windows, problem.protected)


def _places(problem: Problem, count: int, length: int) -> Ints:
    """Where windows begin: most evenly along the log, and some where the fit is hardest, since those rows are rare."""
    objective, trained = problem.objective, problem.whole.trained
    blocks = len(objective.rows) // length
    squares = np.square(objective.y - objective.run(trained.network, trained.starts)) * objective.trained_cells
    hardness = squares[: blocks * length].reshape(blocks, -1).sum(axis=1)
    hard = np.argsort(-hardness)[: 0 if objective.samples.static else count // 3]
    others = np.setdiff1d(np.arange(blocks), hard)
    even = others[np.linspace(0, len(others) - 1, count - len(hard)).round().astype(np.int64)]
    return length * np.union1d(hard, even)


def with_trained_starts(objective: Objective) -> Objective:
    """The objective with no rows held back at the head of a segment, since those rows tell its starting state."""
    if objective.validation is None or objective.samples.static:
        return objective
    held = objective.validation.copy()
    for first, stop in objective.segments:
        held[first : first + min((stop - first) // 8, 200)] = False
    return objective.changed(validation=held)


def widened(subnet: Subnet, problem: Problem) -> Subnet:
    """A subnet that was found on windows of `problem`, refitted on all of it."""
    whole = problem.whole.trained
    carried = carry_states(whole.network, subnet.network, whole.starts)  # no use if the states have changed basis
    trials = [Trained.of(subnet.network, problem.objective, starts, whole.decay) for starts in (carried, 0 * carried)]
    trained = replace(min(trials, key=lambda one: one.cost), damping=1e-7)
    return problem.refit(problem.subnet(subnet.kept, trained), 2 * REFIT_STEPS, 1e-3)
