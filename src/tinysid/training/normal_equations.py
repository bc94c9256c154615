"""The compiled side of an objective: its residuals, and their Gauss-Newton equations."""

import math
from typing import NamedTuple

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.jit.compiling import folded, kernel
from tinysid.jit.lapack import N, U, dsyrk
from tinysid.jit.linking import call
from tinysid.training.losses import LEAST_PROBABILITY
from tinysid.training.whitening import Whitening, whiten_rows, whiten_segments


class Targets(NamedTuple):
    """What an `Objective` asks of a run. `edges` count each segment's rows, and `cell_edges` its residuals."""

    u: Floats
    segments: Ints
    edges: Ints
    cell_edges: Ints
    y: Floats
    gain: Floats
    carry: Floats
    whitening: Whitening
    cells: int
    floor: float
    log_loss: bool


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
    flat: Floats  # the same memory
    filter_state: Floats
    product: Floats
    chunk: int
    stored: bool


@kernel
def residuals(
    targets: Targets, outputs: Floats, starts: Floats, residual: Floats, roots: Floats, filter_state: Floats
) -> tuple[float, float]:
    """Fill `residual`, and return the variance and the cost. `filter_state` is scratch space for whitening."""
    if targets.log_loss:
        variance, cost = 1.0, _log_loss_residuals(targets, outputs, residual, roots)
    else:
        variance = _squared_residuals(targets, outputs, residual, filter_state) / targets.cells + targets.floor
        cost = targets.cells * math.log(variance)
    for start in starts:  # a unit normal prior keeps a start from explaining away a trend
        cost += start * start
    return variance, cost if abs(cost) < np.inf else np.inf


@folded
def _squared_residuals(targets: Targets, outputs: Floats, residual: Floats, filter_state: Floats) -> float:
    """The weighted errors, or their innovations. Returns their sum of squares."""
    y, gain, cell, total = targets.y, targets.gain, 0, 0.0
    for t in range(len(y)):
        for k in range(y.shape[1]):
            if gain[t, k] != 0.0:
                residual[cell] = gain[t, k] * (y[t, k] - outputs[t, k])
                cell += 1
    if targets.whitening.active:
        whiten_segments(targets.whitening, targets.edges, residual, filter_state)
    for value in residual:
        total += value * value
    return total


@folded
def _log_loss_residuals(targets: Targets, logits: Floats, residual: Floats, roots: Floats) -> float:
    """Pearson's residuals, with the square roots of the probabilities in `roots`. Returns the deviance."""
    y, gain, cell, deviance = targets.y, targets.gain, 0, 0.0
    for t in range(len(y)):
        largest, total = -np.inf, 0.0
        for logit in logits[t]:
            largest = max(largest, logit)
        for logit in logits[t]:
            total += math.exp(logit - largest)
        for k in range(y.shape[1]):
            if gain[t, k] != 0.0:
                roots[cell] = root = math.sqrt(math.exp(logits[t, k] - largest) / total + LEAST_PROBABILITY)
                residual[cell] = gain[t, k] * (y[t, k] / root - root)
                deviance -= 4 * gain[t, k] * gain[t, k] * y[t, k] * math.log(root)
                cell += 1
    return deviance


@kernel
def normal_equations(
    targets: Targets,
    derivatives: Derivatives,
    states: Floats,
    residual: Floats,
    roots: Floats,
    variance: float,
    normal: Normal,
) -> None:
    """Fill `normal`, for the runs from `states`, which are used up."""
    product, width, done = derivatives.product, len(derivatives.product), 0
    ring, first_ring = derivatives.ring.flat, derivatives.first_ring.flat
    weights, dynamic = len(normal.ww), normal.xx.shape[1]
    product.fill(0.0)
    for segment in range(len(states)):
        for i in range(derivatives.ring.size):
            ring[i] = first_ring[i]
        derivatives.filter_state.fill(0.0)
        for i in range(dynamic):
            normal.gradient[weights + segment * dynamic + i] = -states[segment, i]
        first, stop = targets.edges[segment], targets.edges[segment + 1]
        shift = targets.segments[segment, 0] - first
        for row in range(first, stop, derivatives.chunk):
            end = min(row + derivatives.chunk, stop)
            at = done if derivatives.stored else 0
            rows = derivatives.jacobian[at:]
            signals = targets.u[row + shift : end + shift], targets.gain[row:end], targets.carry[row:end]
            count = call(derivatives.kernel, derivatives.arguments, (states[segment], row - first, *signals, rows))
            if targets.whitening.active:
                whiten_rows(targets.whitening, row, end, derivatives.flat[at * width :], derivatives.filter_state)
            if targets.log_loss:
                _centre_on_probabilities(rows, count, roots[done:], targets.y.shape[1])
            for k in range(count):  # with the residuals in the spare column, one product gives both JᵀJ and Jᵀr
                rows[k, width - 1] = residual[done + k]
            dsyrk((U, N, width, count, 1.0 / variance, rows, width, 1.0, product, width))
            done += count
        _take_start_block(product, segment, normal)
    for p in range(weights):
        normal.gradient[p] = product[width - 1, p]
        for q in range(p + 1):
            normal.ww[p, q] = normal.ww[q, p] = product[p, q]


@folded
def _centre_on_probabilities(rows: Floats, count: int, roots: Floats, classes: int) -> None:
    """The row of class k becomes √p_k (J_k − Σ p_j J_j), whose square is the Hessian of the log loss."""
    for top in range(0, count, classes):
        for p in range(rows.shape[1] - 1):
            mean = 0.0
            for k in range(top, top + classes):
                mean += roots[k] * roots[k] * rows[k, p]
            for k in range(top, top + classes):
                rows[k, p] = roots[k] * (rows[k, p] - mean)


@folded
def _take_start_block(product: Floats, segment: int, normal: Normal) -> None:
    """Move one segment's rows for its start out of the product, which goes on summing those of the weights."""
    weights, dynamic, last = len(normal.ww), normal.xx.shape[1], len(product) - 1
    for i in range(dynamic):
        row = product[weights + i]
        for p in range(weights):
            normal.xw[segment, i, p] = row[p]
        for j in range(i + 1):
            normal.xx[segment, i, j] = normal.xx[segment, j, i] = row[weights + j]
        normal.xx[segment, i, i] += 1.0  # the prior on the start
        normal.gradient[weights + segment * dynamic + i] += product[last, weights + i]
        product[last, weights + i] = 0.0
        row.fill(0.0)
