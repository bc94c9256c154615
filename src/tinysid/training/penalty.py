"""How the parameters that least squares moves give the trainable weights, and what they cost."""

import math
from typing import NamedTuple

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.jit.compiling import folded, kernel
from tinysid.jit.lapack import N, T, dgemm
from tinysid.training.normal_equations import Normal

ALPHA = 10.0  # the steepness of a gate
MOST_DOUBLINGS = 26  # a core that has not died away in 2²⁶ steps counts as unstable


class PenaltyTerms(NamedTuple):
    """Σ precision · (w − centre)² + (m / memory)² + Σ (gate_cost · g + gate_precision · W²).

    m = Σ_k ‖Aᵏ‖² is about the steps that the matrix A remembers; the `core` weights fill its `cells`.
    The parameters are W for each weight, and then C for each gate. w = W, or with a gate W · g(C). `owners` gives each
    parameter's weight.
    """

    precision: Floats
    centre: Floats
    core: Ints
    cells: Ints
    memory: float
    owners: Ints
    gate_cost: float
    gate_precision: Floats


class PenaltyAtPoint(NamedTuple):
    """What `evaluate_penalty` finds at a point.

    By weight: its value, half the `gradient` of its cost, and the slope of m / memory (`barrier`).
    By parameter: its weight's slope by it, and half the derivatives of a gate's own cost.
    """

    weights: Floats
    gradient: Floats
    barrier: Floats
    slopes: Floats
    own_gradient: Floats
    own_curvature: Floats
    openings: Floats
    scratch: Floats


class Penalty:
    def __init__(self, terms: PenaltyTerms) -> None:
        self.terms, weights, parameters = terms, len(terms.precision), len(terms.owners)
        states = int(terms.cells.max(initial=-1)) + 1
        self.at_point = PenaltyAtPoint(
            weights=np.zeros(weights),
            gradient=np.zeros(weights),
            barrier=np.zeros(weights),
            slopes=np.zeros(parameters),
            own_gradient=np.zeros(parameters),
            own_curvature=np.zeros(parameters),
            openings=np.ones(weights),
            scratch=np.empty((5, states, states)),
        )

    @property
    def precision(self) -> Floats:
        return self.terms.precision

    def cost(self, parameters: Floats) -> float:
        return float(evaluate_penalty(self.terms, self.at_point, np.ascontiguousarray(parameters)))

    def weights(self, parameters: Floats) -> Floats:
        self.cost(parameters)
        return self.at_point.weights.copy()

    def penalised_equations(self, parameters: Floats, normal: Normal) -> Normal:
        """The equations for the parameters, with this penalty in them, from those for the weights."""
        self.cost(parameters)
        penalised = Normal.empty(len(parameters), normal.x)
        add_penalty_gradient(self.terms, self.at_point, normal, penalised)
        add_penalty_curvature(self.terms, self.at_point, normal, penalised)
        return penalised


@kernel
def evaluate_penalty(terms: PenaltyTerms, at_point: PenaltyAtPoint, parameters: Floats) -> float:
    """The cost; infinite if the core is unstable. Each gate_cost · g counts as the square of a residual."""
    weights, count, cost = at_point.weights, len(at_point.weights), 0.0
    for p in range(count):
        weights[p], at_point.slopes[p] = parameters[p], 1.0
    for gate in range(count, len(terms.owners)):
        p, g = terms.owners[gate], 0.5 + 0.5 * math.tanh(0.5 * ALPHA * parameters[gate])
        inner, precision, half = parameters[p], terms.gate_precision[p], ALPHA * (1 - g) / 2
        weights[p], at_point.openings[p], at_point.slopes[p], at_point.slopes[gate] = (
            inner * g,
            g,
            g,
            2 * inner * g * half,
        )
        at_point.own_gradient[p], at_point.own_gradient[gate] = precision * inner, terms.gate_cost * g * half
        at_point.own_curvature[p], at_point.own_curvature[gate] = precision, terms.gate_cost * g * half * half
        cost += terms.gate_cost * g + precision * inner * inner
    for p in range(count):
        at_point.gradient[p] = terms.precision[p] * (weights[p] - terms.centre[p])
        cost += at_point.gradient[p] * (weights[p] - terms.centre[p])
    return cost + _stability_barrier(terms, at_point) if len(terms.core) else cost


@folded
def _stability_barrier(terms: PenaltyTerms, at_point: PenaltyAtPoint) -> float:
    """(m / memory)², whose gradient is added to the weights'.

    m = trace G, with G = I + A G Aᵀ summed by doubling; ∂m/∂A = 2 L A G, with L = I + Aᵀ L A.
    """
    weights = at_point.weights
    scratch, n, left = at_point.scratch, at_point.scratch.shape[1], 1.0
    power, gramian, dual, work, core = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    scratch.fill(0.0)
    for link in range(len(terms.core)):
        i, j = terms.cells[0, link], terms.cells[1, link]
        power[j, i] = core[j, i] = weights[terms.core[link]]
    for i in range(n):
        gramian[i, i] = dual[i, i] = 1.0
    for _ in range(MOST_DOUBLINGS):
        dgemm((N, N, n, n, n, 1.0, power, n, gramian, n, 0.0, work, n))
        dgemm((N, T, n, n, n, 1.0, work, n, power, n, 1.0, gramian, n))
        dgemm((T, N, n, n, n, 1.0, power, n, dual, n, 0.0, work, n))
        dgemm((N, N, n, n, n, 1.0, work, n, power, n, 1.0, dual, n))
        dgemm((N, N, n, n, n, 1.0, power, n, power, n, 0.0, work, n))
        power, work, left = work, power, 0.0
        for value in power.flat:
            left += value * value
        if not 1e-16 < left < 1e30:
            break
    if not left <= 1e-16:
        return np.inf
    dgemm((N, N, n, n, n, 1.0, dual, n, core, n, 0.0, work, n))
    dgemm((N, N, n, n, n, 2.0 / terms.memory, work, n, gramian, n, 0.0, power, n))
    remembered = 0.0
    for i in range(n):
        remembered += gramian[i, i] / terms.memory
    for link in range(len(terms.core)):
        p = terms.core[link]
        at_point.barrier[p] = power[terms.cells[1, link], terms.cells[0, link]]
        at_point.gradient[p] += remembered * at_point.barrier[p]
    return remembered * remembered


@kernel
def add_penalty_gradient(terms: PenaltyTerms, at_point: PenaltyAtPoint, plain: Normal, penalised: Normal) -> None:
    """This and `add_penalty_curvature` are `Penalty.penalised_equations`, at the point last evaluated."""
    owners, slopes, weights, count = terms.owners, at_point.slopes, len(plain.ww), len(penalised.ww)
    for p in range(count):
        penalised.gradient[p] = (
            slopes[p] * (plain.gradient[owners[p]] - at_point.gradient[owners[p]]) - at_point.own_gradient[p]
        )
    for i in range(len(plain.gradient) - weights):
        penalised.gradient[count + i] = plain.gradient[weights + i]


@kernel
def add_penalty_curvature(terms: PenaltyTerms, at_point: PenaltyAtPoint, plain: Normal, penalised: Normal) -> None:
    owners, slopes, barrier, count = terms.owners, at_point.slopes, at_point.barrier, len(penalised.ww)
    for p in range(count):
        for q in range(count):
            a, b = owners[p], owners[q]
            curvature = plain.ww[a, b] + 3 * barrier[a] * barrier[b]  # 3, since m grows as 1 / (1 − pole)
            penalised.ww[p, q] = slopes[p] * slopes[q] * (curvature + (a == b) * terms.precision[a])
        penalised.ww[p, p] += at_point.own_curvature[p]
    for segment in range(plain.xx.shape[0]):
        for i in range(plain.xx.shape[1]):
            for p in range(count):
                penalised.xw[segment, i, p] = slopes[p] * plain.xw[segment, i, owners[p]]
            for j in range(plain.xx.shape[1]):
                penalised.xx[segment, i, j] = plain.xx[segment, i, j]
