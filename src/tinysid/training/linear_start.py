"""First guesses at a linear model, for least squares to refine."""

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.data.gaps import interpolated
from tinysid.training.objective import Objective
from tinysid.training.state_space import StateSpace, Tap

MOST_ROWS = 4000


def pole_start(objective: Objective, states: int, taps: tuple[Tap, ...], pole: float, seed: int) -> StateSpace:
    """Real poles near `pole`, driven at random, with a small read-out."""
    rng, outputs = np.random.default_rng(seed), objective.y.shape[1]
    poles = pole ** (2 ** rng.uniform(-1, 2, states))
    matrix = np.zeros((states + outputs, states + len(taps) + 1))
    matrix[:states, :states] = np.diag(poles)
    matrix[:states, states:-1] = rng.normal(size=(states, len(taps))) * (1 - poles[:, None]) ** 0.75
    matrix[states:, :states] = rng.normal(0, 0.1, (outputs, states))
    return StateSpace(matrix, states, taps)


def subspace_start(
    objective: Objective, states: int, taps: tuple[Tap, ...], horizon: int, stride: int = 1
) -> StateSpace | None:
    """States are the blend of past samples that best foretells the outputs to come (N4SID).

    Past and future each span `horizon` samples, `stride` rows apart. None if the records are too short for that.
    """
    samples, reach = objective.samples, horizon * stride
    longest = max((delay for _, delay in taps), default=0)
    rows = objective.rows[objective.trained_cells.any(axis=1)]
    ends = samples.records[np.searchsorted(samples.records[:, 0], rows, side="right") - 1]
    rows = rows[(rows - reach - longest >= ends[:, 0]) & (rows + reach < ends[:, 1])]
    rows = rows[:: len(rows) // MOST_ROWS + 1]
    y = samples.y if objective.held is None else np.where(objective.held[:, None], np.nan, samples.y)
    y = np.nan_to_num(interpolated(y))
    if len(rows) < 2 * horizon * (2 * len(taps) + y.shape[1]) or horizon * y.shape[1] < states:
        return None
    inputs, delays = np.array(taps, dtype=np.int64).reshape(-1, 2).T

    def taps_at(at: Ints) -> Floats:
        return samples.u[at[..., None] - delays, inputs].reshape(len(at), -1)

    def past(at: Ints) -> Floats:
        before = at[:, None] - 1 - stride * np.arange(horizon)
        return np.hstack([y[before].reshape(len(at), -1), taps_at(before)])

    after, ones = rows[:, None] + stride * np.arange(horizon), np.ones((len(rows), 1))
    known = past(rows)
    blend = _ridge(np.hstack([known, taps_at(after), ones]), y[after].reshape(len(rows), -1))[: known.shape[1]]
    foretold = known @ blend
    blend = blend @ np.linalg.eigh(foretold.T @ foretold)[1][:, ::-1][:, :states]
    blend /= (known @ blend).std(axis=0) + 1e-12
    matrix = _ridge(np.hstack([known @ blend, taps_at(rows), ones]), np.hstack([past(rows + 1) @ blend, y[rows]])).T
    radius = np.abs(np.linalg.eigvals(matrix[:states, :states])).max(initial=0)
    matrix[:states, :states] *= min(1, 0.9995 / max(radius, 1e-9))
    return StateSpace(matrix, states, taps)


def _ridge(features: Floats, wanted: Floats) -> Floats:
    gram = features.T @ features
    return np.linalg.solve(gram + 1e-10 * len(features) * np.eye(len(gram)), features.T @ wanted)
