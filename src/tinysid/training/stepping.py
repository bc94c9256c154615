"""One step of Levenberg-Marquardt, compiled whole: on a short log the interpreter would cost more than the sums."""

import math
from typing import NamedTuple

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.jit.compiling import folded, kernel
from tinysid.jit.lapack import N, R, T, U, dgemv, dpotrf, dsyrk, dtrsm, dtrsv
from tinysid.jit.linking import call
from tinysid.network.plan import Table
from tinysid.training.normal_equations import Derivatives, Normal, Targets, residuals
from tinysid.training.penalty import (
    PenaltyAtPoint,
    PenaltyTerms,
    add_penalty_curvature,
    add_penalty_gradient,
    evaluate_penalty,
)

MOST_DAMPING = 1e8
CORRECTIONS = 3  # geodesic corrections of one step
ENOUGH_GAIN = 0.9  # of what the equations foretold, past which a step needs no correction


class Run(NamedTuple):
    """A network's kernel arguments, among which is `weight`. `first_states` hold each segment's past inputs."""

    kernel: int
    arguments: tuple
    output_at: Table
    weight: Floats
    trainable: Ints
    first_states: Floats
    states: Floats


class Points(NamedTuple):
    """Three rows each: the present point, a trial and its correction. A `place` is parameters, then starts."""

    place: Floats
    outputs: Floats
    residual: Floats
    roots: Floats
    variance: Floats
    cost: Floats


class System(NamedTuple):
    """The equations for the weights, those for the parameters, and the Cholesky factor of the damped ones."""

    kernel: int
    plain: Normal
    penalised: Normal
    factor: Normal
    vectors: Floats
    filter_state: Floats


@kernel
def step(
    targets: Targets,
    run: Run,
    derivatives: Derivatives,
    terms: PenaltyTerms,
    at_point: PenaltyAtPoint,
    system: System,
    points: Points,
    here: int,
    damping: float,
) -> tuple[int, float]:
    """The row of a point of lower cost than row `here`, and the next damping; or `here`, if no damping finds one.

    If a step falls short, the residual that it leaves goes through the same equations again. That corrects the step
    along a curved valley, as geodesic acceleration does, for a tenth of the cost of a new Jacobian.
    """
    _, plain, penalised, factor, vectors, filter_state = system
    scale, gradient, taken, move, spare = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    size, cost, variance, growth = len(move), points.cost, points.variance[here], 2.0
    _move_to(points.place[here], run, terms, at_point, plain)
    call(
        system.kernel, (targets, derivatives, run.states), (points.residual[here], points.roots[here], variance, plain)
    )
    add_penalty_curvature(terms, at_point, plain, penalised)
    add_penalty_gradient(terms, at_point, plain, penalised)
    for i in range(size):
        gradient[i] = penalised.gradient[i]
    while damping < MOST_DAMPING:
        best, promised, gain = here, 0.0, 0.0
        attempts = CORRECTIONS + 1 if _factored(penalised, damping, scale, factor) else 0
        for attempt in range(attempts):
            correcting = attempt > 0
            for i in range(size):
                taken[i] = taken[i] if correcting else 0.0
                move[i] = penalised.gradient[i] - scale[i] * taken[i] if correcting else gradient[i]
            _solve(factor, move)
            trial = 3 - here - best if correcting else (here + 1) % 3  # the row of `points` that is free
            length, so_far, slope = 0.0, 0.0, 0.0
            for i in range(size):
                length += scale[i] * move[i] * move[i]
                so_far += scale[i] * taken[i] * taken[i]
                slope += gradient[i] * move[i]
                taken[i] += move[i]
                points.place[trial, i] = points.place[best, i] + move[i]
            if not correcting:
                promised = slope + length
            elif not length < so_far / 2:  # a correction must be small beside its step
                break
            cost[trial], starts = _move_to(points.place[trial], run, terms, at_point, plain)
            outputs, residual, roots = points.outputs[trial], points.residual[trial], points.roots[trial]
            if cost[trial] < np.inf:
                call(run.kernel, run.arguments, (run.states, targets.u, targets.segments, run.output_at, outputs))
                points.variance[trial], misfit = residuals(targets, outputs, starts, residual, roots, filter_state)
                cost[trial] += misfit
            if not cost[trial] < (cost[best] if correcting else np.inf):
                break
            # The gain is on the scale of the Gauss-Newton model, which knows nothing of the logarithm.
            best, gain = trial, -math.expm1((cost[trial] - cost[here]) / targets.cells) * targets.cells
            if attempt == CORRECTIONS or not derivatives.stored or not -np.inf < gain < ENOUGH_GAIN * promised:
                break
            _set_gradient(targets, derivatives.jacobian, residual, variance, starts, spare, plain)
            add_penalty_gradient(terms, at_point, plain, penalised)
        if cost[best] < cost[here]:
            # Nielsen's rule: trust the model more when it foretold the gain well.
            lean = 2 * min(gain / max(promised, 1e-300), 1.0) - 1
            return best, max(damping * max(1 / 4, 1 - lean * lean * lean), 1e-15)
        damping, growth = damping * growth, growth * 2
    return here, damping


@folded
def _move_to(
    place: Floats, run: Run, terms: PenaltyTerms, at_point: PenaltyAtPoint, plain: Normal
) -> tuple[float, Floats]:
    """Set the weights and the first states. Returns the penalty, and the starts."""
    penalty, starts, dynamic = evaluate_penalty(terms, at_point, place), place[len(terms.owners) :], plain.xx.shape[1]
    for p in range(len(run.trainable)):
        run.weight[run.trainable[p]] = at_point.weights[p]
    for segment in range(len(run.states)):
        for i in range(run.states.shape[1]):
            run.states[segment, i] = starts[segment * dynamic + i] if i < dynamic else run.first_states[segment, i]
    return penalty, starts


@folded
def _set_gradient(
    targets: Targets, jacobian: Floats, residual: Floats, variance: float, starts: Floats, spare: Floats, plain: Normal
) -> None:
    """The gradient for another residual, through the same Jacobian."""
    weights, dynamic, width = len(plain.ww), plain.xx.shape[1], jacobian.shape[1]
    spare.fill(0.0)
    for segment in range(len(plain.xx)):
        first, count = targets.cell_edges[segment], targets.cell_edges[segment + 1] - targets.cell_edges[segment]
        dgemv((N, weights + dynamic, count, 1 / variance, jacobian[first:], width, residual[first:], 1, 1.0, spare, 1))
        for i in range(dynamic):
            plain.gradient[weights + segment * dynamic + i] = spare[weights + i] - starts[segment * dynamic + i]
            spare[weights + i] = 0.0
    for p in range(weights):
        plain.gradient[p] = spare[p]


@folded
def _factored(normal: Normal, damping: float, scale: Floats, factor: Normal) -> bool:
    """Cholesky's factor of H + diag(scale), with the starts first, so that each segment's block stays apart."""
    count, (segments, dynamic, _) = len(normal.ww), normal.xx.shape
    lead, typical, failed = max(count, 1), 0.0, 0
    for p in range(count):
        below = 0
        for q in range(count):
            factor.ww[p, q] = normal.ww[p, q]
            below += normal.ww[q, q] < normal.ww[p, p]
        typical = max(typical, normal.ww[p, p]) if below <= count // 2 else typical
    for p in range(count):  # Marquardt's scaling alone lets a weight that does nothing yet, as in a fresh unit, fly off
        scale[p] = damping * (normal.ww[p, p] + typical)
        factor.ww[p, p] += scale[p]
    for segment in range(segments if dynamic else 0):
        block, coupling = factor.xx[segment], factor.xw[segment]
        for i in range(dynamic):
            for j in range(dynamic):
                block[i, j] = normal.xx[segment, i, j]
            for p in range(count):
                coupling[i, p] = normal.xw[segment, i, p]
            scale[count + segment * dynamic + i] = damping * block[i, i]
            block[i, i] *= 1 + damping
        failed |= dpotrf((U, dynamic, block, dynamic))
        dtrsm((R, U, N, N, count, dynamic, 1.0, block, dynamic, coupling, lead))
    dsyrk((U, N, count, segments * dynamic, -1.0, factor.xw, lead, 1.0, factor.ww, lead))
    return not (failed | dpotrf((U, count, factor.ww, lead)))


@folded
def _solve(factor: Normal, vector: Floats) -> None:
    count, (segments, dynamic, _) = len(factor.ww), factor.xx.shape
    lead, starts = max(count, 1), vector[count:]
    for segment in range(segments if dynamic else 0):
        dtrsv((U, T, N, dynamic, factor.xx[segment], dynamic, starts[segment * dynamic :], 1))
    dgemv((N, count, len(starts), -1.0, factor.xw, lead, starts, 1, 1.0, vector, 1))
    dtrsv((U, T, N, count, factor.ww, lead, vector, 1))
    dtrsv((U, N, N, count, factor.ww, lead, vector, 1))
    dgemv((T, count, len(starts), -1.0, factor.xw, lead, vector, 1, 1.0, starts, 1))
    for segment in range(segments if dynamic else 0):
        dtrsv((U, N, N, dynamic, factor.xx[segment], dynamic, starts[segment * dynamic :], 1))
