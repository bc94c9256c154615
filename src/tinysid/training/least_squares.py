"""Levenberg-Marquardt on the free-run error."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dpotrs

from tinysid.arrays import Floats
from tinysid.network.network import Network
from tinysid.network.running import jacobian_width
from tinysid.training.decay import Decay
from tinysid.training.objective import EXACT, Evaluation, Normal, Objective
from tinysid.training.result import FIRST_DAMPING, Stop, Trained, early_stop

MOST_DAMPING = 1e8
BENDS = 3
MOST_STORED = 20_000_000  # cells of the Jacobian; past this, steps are not bent and memory stays flat


class Penalty(Protocol):
    """How the parameters that the solver moves give the trainable weights, and what they cost."""

    def weights(self, parameters: Floats) -> Floats: ...

    def cost(self, parameters: Floats) -> float: ...

    def pull_back(self, parameters: Floats, normal: Normal) -> Normal:
        """The equations for the parameters, with this penalty in them, from those for the weights."""
        ...


def least_squares(
    start: Trained, objective: Objective, steps: int, *, tolerance: float = 1e-5, patience: int | None = None
) -> Trained:
    """Train the weights and the starts, under `start.decay`.

    Stops when the squared error keeps falling by less than the share `tolerance` a step. With `patience`, returns the
    step with the least held-back error, and stops once that many steps have not bettered it.
    """
    network = start.network
    penalty, weights = Decay(network, start.decay, objective.memory), network.weight[network.trainable]
    return minimise(start, objective, penalty, weights, steps, tolerance=tolerance, patience=patience)[0]


@dataclass(frozen=True, eq=False)
class _Point:
    parameters: Floats
    network: Network
    starts: Floats
    run: Evaluation
    cost: float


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
    solver = _Solver(start, objective, penalty)
    best = point = solver.at(parameters, start.starts)
    best_error, history, slow_steps, worse_steps = np.inf, [], 0, 0
    while True:
        run = point.run
        history.append(run.cost / objective.count if objective.samples.labels else float(np.sqrt(run.variance)))
        held_error = objective.error(run.outputs, objective.held_cells) if patience else np.nan
        worse_steps += 1
        if not held_error >= best_error:
            best, best_error, worse_steps = point, held_error, 0
        reasons = {
            Stop.DIVERGED: not np.isfinite(point.cost),
            Stop.CONVERGED: slow_steps >= 3 or run.variance < 2 * EXACT or not parameters.size + start.starts.size,
            Stop.HELD_BACK: worse_steps == patience,
            Stop.STEP_LIMIT: len(history) > steps,
        }
        if stop := next((reason for reason, holds in reasons.items() if holds), None) or early_stop():
            break
        if not (better := solver.step(point)):
            stop, solver.damping = Stop.CONVERGED, FIRST_DAMPING
            break
        slow_steps = slow_steps + 1 if point.cost - better.cost < tolerance * objective.count else 0
        point = better

    errors = [objective.error(best.run.outputs, cells) for cells in (objective.trained_cells, objective.held_cells)]
    whole = (*start.history, *history[bool(start.history) :])
    trained = Trained(
        best.network, best.starts, errors[0], errors[1], best.cost, stop, whole, start.decay, solver.damping
    )
    return trained, best.parameters


class _Solver:
    def __init__(self, start: Trained, objective: Objective, penalty: Penalty) -> None:
        self.network, self.objective, self.penalty, self.damping = start.network, objective, penalty, start.damping
        shape = objective.count, jacobian_width(start.network)
        self.jacobian = np.empty(shape) if math.prod(shape) <= MOST_STORED and not objective.samples.labels else None

    def at(self, parameters: Floats, starts: Floats) -> _Point:
        network = self.network.with_trainable(self.penalty.weights(parameters))
        run = self.objective.evaluate(network, starts)
        return _Point(parameters, network, starts, run, run.cost + self.penalty.cost(parameters))

    @np.errstate(all="ignore")
    def step(self, point: _Point) -> _Point | None:
        """A point of lower cost, or None if no damping finds one."""
        plain = self.objective.normal(point.network, point.starts, point.run, self.jacobian)
        normal, growth = self.penalty.pull_back(point.parameters, plain), 2.0
        while self.damping < MOST_DAMPING:
            try:
                trial, promised = self._follow(point, plain, normal)
            except np.linalg.LinAlgError:
                trial, promised = point, 0.0
            if trial.cost < point.cost:
                # Nielsen's rule: trust the model more when it foretold the gain well.
                quality = min(self._gain(point, trial) / max(promised, 1e-300), 1)
                self.damping = max(self.damping * max(1 / 4, 1 - (2 * quality - 1) ** 3), 1e-15)
                return trial
            self.damping, growth = self.damping * growth, growth * 2
        return None

    def _follow(self, point: _Point, plain: Normal, normal: Normal) -> tuple[_Point, float]:
        """The damped step, and the fall in cost that it promises.

        If it falls short, the residual that it leaves goes through the same equations again. That bends the step
        along a curved valley, as geodesic acceleration does, for a tenth of the cost of a new Jacobian.
        """
        damped = _Damped(normal, self.damping)
        step = damped.solve(normal.w, normal.x)
        promised = float(step[0] @ normal.w + np.vdot(step[1], normal.x)) + damped.size(step)
        trial = self.at(point.parameters + step[0], point.starts + step[1])
        for _ in range(BENDS):
            if self.jacobian is None or not -np.inf < self._gain(point, trial) < 0.9 * promised:
                break
            aimed = self.objective.aimed_at(plain, self.jacobian, trial.run.residual / point.run.variance, trial.starts)
            aimed = self.penalty.pull_back(trial.parameters, aimed)
            bend = damped.solve(aimed.w - damped.scale * step[0], aimed.x - damped.start_scale * step[1])
            if not damped.size(bend) < damped.size(step) / 2:
                break
            bent = self.at(trial.parameters + bend[0], trial.starts + bend[1])
            if not bent.cost < trial.cost:
                break
            trial, step = bent, (step[0] + bend[0], step[1] + bend[1])
        return trial, promised

    def _gain(self, point: _Point, trial: _Point) -> float:
        """The fall in cost, on the scale of the Gauss-Newton model, which knows nothing of the logarithm."""
        return float(-np.expm1((trial.cost - point.cost) / self.objective.count) * self.objective.count)


class _Damped:
    """The damped equations, factored once."""

    def __init__(self, normal: Normal, damping: float) -> None:
        curvature = np.diag(normal.ww)
        # Marquardt's scaling alone lets a weight that does nothing yet, as in a fresh unit, fly off.
        self.scale = damping * (curvature + (np.sort(curvature)[len(curvature) // 2] if len(curvature) else 0))
        self.start_scale = damping * np.diagonal(normal.xx, axis1=1, axis2=2)
        self.inverse = np.linalg.inv(normal.xx + self.start_scale[..., None] * np.eye(normal.x.shape[1]))
        self.coupling = (self.inverse @ normal.xw).reshape(normal.x.size, len(curvature))
        hessian = normal.ww - normal.xw.reshape(self.coupling.shape).T @ self.coupling
        hessian.flat[:: len(hessian) + 1] += self.scale
        self.factor = np.linalg.cholesky(hessian).T

    def solve(self, by_weight: Floats, by_start: Floats) -> tuple[Floats, Floats]:
        step = dpotrs(self.factor, by_weight - by_start.ravel() @ self.coupling)[0] if len(by_weight) else by_weight
        return step, (self.inverse @ by_start[..., None])[..., 0] - (self.coupling @ step).reshape(by_start.shape)

    def size(self, step: tuple[Floats, Floats]) -> float:
        return float(step[0] @ (self.scale * step[0]) + np.vdot(step[1], self.start_scale * step[1]))
