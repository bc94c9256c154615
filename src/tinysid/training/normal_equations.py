"""The compiled side of an objective: its residuals, and their Gauss-Newton equations."""

import math
from typing import NamedTuple

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.jit.compiling import kernel
from tinysid.jit.lapack import N, U, dsyrk
from tinysid.jit.linking import call


class Targets(NamedTuple):
    """What an `Objective` asks of a run. `edges` count each segment's rows, and `cell_edges` its residuals."""

    u: Floats
    segments: Ints
    edges: Ints
    cell_edges: Ints
    y: Floats
    gain: Floats
    carry: Floats
    cells: int
    floor: float
    classes: bool


class Normal(NamedTuple):
    """H δ = g, where the cost changes by δᵀHδ − 2gᵀδ, in blocks: the weights (w), and each segment's start (x)."""

    ww: Floats
    xw: Floats
    xx: Floats
    gradient: Floats

    @staticmethod
    def empty(weights: int, starts: Floats) -> "Normal":
        blocks = np.empty((*starts.shape, weights)), np.empty((*starts.shape, starts.shape[1]))
        return Normal(np.empty((weights, weights)), *blocks, np.empty(weights + starts.size))

    @property
    def w(self) -> Floats:
        return self.gradient[: len(self.ww)]

    @property
    def x(self) -> Floats:
        return self.gradient[len(self.ww) :].reshape(self.xx.shape[:2])

    def reduced(self, damping: Floats | float = 0.0) -> tuple[Floats, Floats, Floats]:
        """H and g for the weights alone, with the starts eliminated; and E, where a start moves by E · [−δ, 1]."""
        right = np.concatenate([self.xw, self.x[..., None]], axis=2)
        if not self.x.size:
            return self.ww.copy(), self.w, right
        eliminated = np.linalg.solve(self.xx + np.asarray(damping)[..., None] * np.eye(self.x.shape[1]), right)
        removed = self.xw.reshape(self.x.size, -1).T @ eliminated.reshape(self.x.size, -1)
        return self.ww - removed[:, :-1], self.w - removed[:, -1], eliminated


class Derivatives(NamedTuple):
    """`Sensitivities` with room for their products. The Jacobian is one `chunk` of rows at a time, unless `stored`."""

    kernel: int
    arguments: tuple
    ring: Floats
    first_ring: Floats
    jacobian: Floats
    product: Floats
    chunk: int
    stored: bool


@kernel
def residuals(wanted: Targets, outputs: Floats, starts: Floats, residual: Floats, roots: Floats) -> tuple[float, float]:
    """Returns the variance and the cost. For a classifier, `roots` become the square roots of the chances."""
    y, gain, carry, cell, total = wanted.y, wanted.gain, wanted.carry, 0, 0.0
    for t in range(len(y)):
        most, powers = -np.inf, 0.0
        for k in range(y.shape[1] * wanted.classes):
            most = max(most, outputs[t, k])
        for k in range(y.shape[1] * wanted.classes):
            powers += math.exp(outputs[t, k] - most)
        for k in range(y.shape[1]):
            if gain[t, k] == 0.0:
                continue
            if wanted.classes:
                roots[cell] = root = math.sqrt(math.exp(outputs[t, k] - most) / powers + 1e-30)
                residual[cell] = y[t, k] / root - root
                total -= 4 * gain[t, k] * y[t, k] * math.log(root)
            else:
                error = gain[t, k] * (y[t, k] - outputs[t, k])
                if carry[t, k] != 0.0:
                    error -= carry[t, k] * (y[t - 1, k] - outputs[t - 1, k])
                residual[cell] = error
                total += error * error
            cell += 1
    variance = 1.0 if wanted.classes else total / wanted.cells + wanted.floor
    cost = total if wanted.classes else wanted.cells * math.log(variance)
    for start in starts:  # a unit normal prior keeps a start from explaining away a trend
        cost += start * start
    return variance, cost if abs(cost) < np.inf else np.inf


@kernel
def normal_equations(
    wanted: Targets,
    derivatives: Derivatives,
    states: Floats,
    residual: Floats,
    roots: Floats,
    variance: float,
    normal: Normal,
) -> None:
    """Fill `normal`, for the runs from `states`, which are used up."""
    product, (ww, xw, xx, gradient) = derivatives.product, normal
    weights, dynamic, width, outputs = len(ww), xx.shape[1], len(product), wanted.y.shape[1]
    ring, first_ring, done = derivatives.ring.flat, derivatives.first_ring.flat, 0
    product.fill(0.0)
    for segment in range(len(states)):
        for i in range(derivatives.ring.size):
            ring[i] = first_ring[i]
        for i in range(dynamic):
            gradient[weights + segment * dynamic + i] = -states[segment, i]
        first, stop = wanted.edges[segment], wanted.edges[segment + 1]
        shift = wanted.segments[segment, 0] - first
        for row in range(first, stop, derivatives.chunk):
            end, rows = min(row + derivatives.chunk, stop), derivatives.jacobian[done * derivatives.stored :]
            u, gain, carry = wanted.u[row + shift : end + shift], wanted.gain[row:end], wanted.carry[row:end]
            count = call(
                derivatives.kernel, derivatives.arguments, (states[segment], row - first, u, gain, carry, rows)
            )
            # Row k becomes √p_k (J_k − Σ p_j J_j), whose square is the Hessian of the log loss.
            for top in range(0, count * wanted.classes, outputs):
                for p in range(width - 1):
                    mean = 0.0
                    for k in range(top, top + outputs):
                        mean += roots[done + k] * roots[done + k] * rows[k, p]
                    for k in range(top, top + outputs):
                        rows[k, p] = roots[done + k] * (rows[k, p] - mean)
            for k in range(count):  # one product then gives both JᵀJ and Jᵀr
                rows[k, width - 1] = residual[done + k]
            dsyrk((U, N, width, count, 1.0 / variance, rows, width, 1.0, product, width))
            done += count
        for i in range(dynamic):
            own = product[weights + i]
            for p in range(weights):
                xw[segment, i, p] = own[p]
            for j in range(i + 1):
                xx[segment, i, j] = xx[segment, j, i] = own[weights + j] + (i == j)
            gradient[weights + segment * dynamic + i] += product[width - 1, weights + i]
            product[width - 1, weights + i] = 0.0
            own.fill(0.0)
    for p in range(weights):
        gradient[p] = product[width - 1, p]
        for q in range(p + 1):
            ww[p, q] = ww[q, p] = product[p, q]
