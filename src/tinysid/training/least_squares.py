"""Levenberg-Marquardt on the free-run error."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from tinysid.arrays import Floats
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.training.objective import EXACT, Normal, Objective
from tinysid.training.result import Stop, Trained, early_stop

MOST_DAMPING = 1e8


class Penalty(Protocol):
    """How the parameters that the solver moves give the trainable weights, and what they cost."""

    def weights(self, parameters: Floats) -> Floats: ...

    def cost(self, parameters: Floats) -> float: ...

    def pull_back(self, parameters: Floats, normal: Normal) -> Normal:
        """The equations for the parameters, with this penalty in them, from those for the weights."""
        ...


class Decay:
    """Σ precision · w². Links between linear units are nearly free, so that decay pulls towards the linear model."""

    def __init__(self, network: Network, strength: float) -> None:
        bends = network.kinds > Kind.INTEGRATOR
        nonlinear = (bends[network.source] | bends[network.target])[network.trainable]
        self.precision = np.where(nonlinear, strength, min(strength, 0.1))

    def weights(self, parameters: Floats) -> Floats:
        return parameters

    def cost(self, parameters: Floats) -> float:
        return float(self.precision @ np.square(parameters))

    def pull_back(self, parameters: Floats, normal: Normal) -> Normal:
        return replace(normal, ww=normal.ww + np.diag(self.precision), w=normal.w - self.precision * parameters)


def least_squares(
    start: Trained, objective: Objective, steps: int, *, tolerance: float = 1e-5, patience: int | None = None
) -> Trained:
    """Train the weights and the starts, under `start.decay`.

    Stops when the squared error keeps falling by less than the share `tolerance` a step. With `patience`, returns the
    step with the least held-back error, and stops once that many steps have not bettered it.
    """
    network = start.network
    penalty, weights = Decay(network, start.decay), network.weight[network.trainable]
    return minimise(start, objective, penalty, weights, steps, tolerance=tolerance, patience=patience)[0]


def minimise(
    start: Trained,
    objective: Objective,
    penalty: Penalty,
    parameters: Floats,
    steps: int,
    *,
    tolerance: float = 1e-5,
    patience: int | None = None,
) -> tuple[Trained, Floats]:
    """`least_squares` for any parameters and penalty. Also returns the parameters."""
    network, starts, damping = start.network.with_trainable(penalty.weights(parameters)), start.starts, start.damping
    run = objective.evaluate(network, starts)
    cost = run.cost + penalty.cost(parameters)
    best, best_error = (network, starts, parameters, run, cost), np.inf
    history, slow_steps, worse_steps = [], 0, 0
    while True:
        history.append(float(np.sqrt(run.variance)) if not objective.samples.labels else run.cost / objective.count)
        held_error = objective.error(run.outputs, objective.held_cells) if patience else np.nan
        worse_steps += 1
        if not held_error >= best_error:
            best, best_error, worse_steps = (network, starts, parameters, run, cost), held_error, 0
        reasons = {
            Stop.DIVERGED: not np.isfinite(cost),
            Stop.CONVERGED: slow_steps >= 3 or run.variance < 2 * EXACT or not parameters.size + starts.size,
            Stop.HELD_BACK: worse_steps == patience,
            Stop.STEP_LIMIT: len(history) > steps,
        }
        if stop := next((reason for reason, holds in reasons.items() if holds), None) or early_stop():
            break

        normal, growth = penalty.pull_back(parameters, objective.normal(network, starts, run)), 2.0
        while damping < MOST_DAMPING:
            step, start_step, promised = _damped_step(normal, damping)
            trial = network.with_trainable(penalty.weights(parameters + step))
            trial_run = objective.evaluate(trial, starts + start_step)
            gained = cost - trial_run.cost - penalty.cost(parameters + step)
            if gained > 0:
                break
            damping, growth = damping * growth, growth * 2
        else:
            stop, damping = Stop.CONVERGED, start.damping
            break
        # Nielsen's rule: trust the model more when it foretold the gain well.
        damping = max(damping * max(1 / 4, 1 - (2 * min(gained / max(promised, 1e-300), 1) - 1) ** 3), 1e-15)
        slow_steps = slow_steps + 1 if gained < tolerance * objective.count else 0
        network, starts, parameters, run, cost = trial, starts + start_step, parameters + step, trial_run, cost - gained

    network, starts, parameters, run, cost = best
    error, held_error = (objective.error(run.outputs, c) for c in (objective.trained_cells, objective.held_cells))
    history = [*start.history, *history[bool(start.history) :]]
    return Trained(network, starts, error, held_error, cost, stop, tuple(history), start.decay, damping), parameters


@np.errstate(all="ignore")
def _damped_step(normal: Normal, damping: float) -> tuple[Floats, Floats, float]:
    """The step for the parameters and for the starts, and the fall in cost that it promises."""
    curvature, start_curvature = np.diag(normal.ww), np.diagonal(normal.xx, axis1=1, axis2=2)
    # Marquardt's scaling alone lets a weight that does nothing yet, as in a fresh unit, fly off.
    floor = np.sqrt(curvature).mean() ** 2 if curvature.size else 0.0
    scale, start_scale = damping * (curvature + floor) / 2, damping * start_curvature
    try:
        hessian, gradient, eliminated = normal.reduced(start_scale)
        hessian.flat[:: len(hessian) + 1] += scale
        step = np.linalg.solve(hessian, gradient)
    except np.linalg.LinAlgError:
        return np.full_like(normal.w, np.nan), np.full_like(normal.x, np.nan), 0.0
    start_step = eliminated[..., -1] - eliminated[..., :-1] @ step
    promised = step @ (normal.w + scale * step) + np.vdot(start_step, normal.x + start_scale * start_step)
    return step, start_step, float(promised)
