"""The free-run error that every solver minimises, and its Gauss-Newton equations."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.network.network import Network
from tinysid.network.running import Sensitivities, full_states, run_segments
from tinysid.training.samples import Samples

EXACT = 1e-22  # a mean squared error that is only rounding


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One free run. `cost` is twice the negative log likelihood: N log(variance), or the deviance of a classifier.

    A penalty on that scale weighs less as the fit gets better, so that a log with no noise is fitted exactly.
    """

    outputs: Floats
    residual: Floats
    variance: float
    cost: float


@dataclass(frozen=True, eq=False)
class Normal:
    """H δ = g, where the cost changes by δᵀHδ − 2gᵀδ, in blocks: the weights (w), and each segment's start (x)."""

    ww: Floats
    w: Floats
    xw: Floats
    xx: Floats
    x: Floats

    def reduced(self, damping: Floats | float = 0.0) -> tuple[Floats, Floats, Floats]:
        """H and g for the weights alone, with the starts eliminated; and E, where a start moves by E · [−δ, 1]."""
        right = np.concatenate([self.xw, self.x[..., None]], axis=2)
        if not self.x.size:
            return self.ww.copy(), self.w, right
        eliminated = np.linalg.solve(self.xx + np.asarray(damping)[..., None] * np.eye(self.x.shape[1]), right)
        removed = self.xw.reshape(self.x.size, -1).T @ eliminated.reshape(self.x.size, -1)
        return self.ww - removed[:, :-1], self.w - removed[:, -1], eliminated


class Objective:
    """A free run over `segments` (first, stop) of the samples, each from a starting state that is trained too.

    Rows marked in `held` are simulated but not trained on, so one run gives both errors.
    `skip` starts each record that many rows late, where past inputs are known.
    `whitening` a trains on e(t) − a e(t − 1), which suits a drifting disturbance or an integrator.
    `importance` weighs each output's error. Unless `stable`, a linear core may train to be unstable.
    """

    def __init__(
        self,
        samples: Samples,
        held: Bools | None = None,
        segments: Ints | None = None,
        *,
        skip: int = 0,
        whitening: Floats | float = 0.0,
        importance: Floats | float = 1.0,
        stable: bool = True,
    ) -> None:
        self.samples, self.held, self.whitening, self.importance = samples, held, whitening, importance
        first, stop = (samples.records if segments is None else segments).T
        first = np.maximum(first, samples.origins(first) + skip)
        self.segments = np.column_stack([first, stop])[first < stop]
        self.origins = samples.origins(self.segments[:, 0])
        self.rows = np.concatenate([np.arange(first, stop) for first, stop in self.segments])
        self.edges = np.append(0, np.cumsum(np.diff(self.segments)))

        # A record says little of modes that last more than a fraction of it.
        # A series with no input, though, may ring for ever.
        lasts = int(np.diff(samples.records).max()) * (0.1 if len(samples.usable) else 100)
        self.memory = max(lasts, 20) if stable else None
        self.stable = stable

        y = samples.y[self.rows]
        self.y, measured = np.nan_to_num(y), ~np.isnan(y)
        self.held_cells = measured & (False if held is None else held[self.rows, None])
        self.trained_cells = measured & ~self.held_cells
        self.count = max(int(self.trained_cells.sum()), 1)

        follows = np.roll(self.trained_cells, 1, axis=0)
        follows[self.edges[:-1]] = False
        self.gain = self.trained_cells * np.where(follows, 1.0, np.sqrt(1 - np.square(whitening))) * importance
        self.carry = (self.trained_cells & follows) * np.multiply(whitening, importance)
        self._cell_edges = np.append(0, np.cumsum(self.trained_cells.sum(axis=1)))[self.edges].tolist()
        self._whitens = bool(np.any(whitening))
        self._cells = slice(None) if self.trained_cells.all() else np.flatnonzero(self.trained_cells)

    def changed(self, **changes: Any) -> "Objective":
        """The same objective but for the given arguments, as in `changed(held=None)` to train on every row."""
        names = ("samples", "held", "segments", "whitening", "importance", "stable")
        return Objective(**{name: getattr(self, name) for name in names} | changes)

    def states(self, network: Network, starts: Floats) -> Floats:
        return full_states(network, starts, self.samples.u, self.segments[:, 0], self.origins)

    def run(self, network: Network, starts: Floats, watch: Ints | None = None) -> Floats:
        """The outputs, or the units in `watch`, at `rows`."""
        return run_segments(network, self.samples.u, self.segments, self.states(network, starts), watch)

    @np.errstate(all="ignore")
    def evaluate(self, network: Network, starts: Floats) -> Evaluation:
        outputs = self.run(network, starts)
        if self.samples.labels:
            chances = np.maximum(softmax(outputs), 1e-30)
            residual = ((self.y - chances) / np.sqrt(chances)).ravel()[self._cells]
            variance, cost = 1.0, -2 * np.sum(self.gain * self.y * np.log(chances))
        else:
            error = self.y - outputs
            filtered = self.gain * error
            if self._whitens:
                filtered[1:] -= self.carry[1:] * error[:-1]
            residual = filtered.ravel()[self._cells]
            variance = residual @ residual / self.count + EXACT
            cost = self.count * np.log(variance)
        cost += np.vdot(starts, starts)  # a unit normal prior keeps a start from explaining away a trend
        return Evaluation(outputs, residual, variance, float(cost) if np.isfinite(cost) else np.inf)

    @np.errstate(all="ignore")
    def error(self, outputs: Floats, cells: Bools) -> float:
        """Each output's RMSE over its training deviation, averaged; or a classifier's log loss. NaN with no cells."""
        counts = cells.sum(axis=0)
        if not counts.any():
            return np.nan
        if self.samples.labels:
            error = -np.sum(cells * self.y * np.log(np.maximum(softmax(outputs), 1e-30))) / counts[0]
        else:
            squares = np.square(self.y - outputs).sum(axis=0, where=cells)
            error = np.sqrt(squares[counts > 0] / counts[counts > 0]).mean()
        return float(error) if np.isfinite(error) else np.inf

    @np.errstate(all="ignore")
    def normal(self, network: Network, starts: Floats, evaluation: Evaluation, store: Floats | None = None) -> Normal:
        """The Gauss-Newton equations of `evaluation.cost`, for the trainable weights and the starts.

        A `store` is filled with the Jacobian, for `aimed_at`.
        """
        sensitivities, states = Sensitivities(network), self.states(network, starts)
        weights, size = sensitivities.weights, sensitivities.weights + starts.shape[1]
        total = np.zeros((sensitivities.width, sensitivities.width))
        by_start = np.zeros((len(starts), starts.shape[1], sensitivities.width))
        done = 0
        for segment, (first, stop) in enumerate(self.segments):
            own = slice(self.edges[segment], self.edges[segment + 1])
            u, rest = self.samples.u[first:stop], None if store is None else store[done:]
            for chunk in sensitivities.chunks(u, states[segment], self.gain[own], self.carry[own], rest):
                cells = slice(done, done + len(chunk))
                if self.samples.labels:
                    self._through_softmax(chunk, evaluation.outputs.ravel()[self._cells][cells])
                chunk[:, -1] = evaluation.residual[cells]  # one product then gives both JᵀJ and Jᵀr
                product = chunk.T @ chunk
                total += product
                by_start[segment] += product[weights:size]
                done += len(chunk)
        total /= evaluation.variance
        by_start /= evaluation.variance
        return Normal(
            ww=total[:weights, :weights],
            w=total[:weights, -1],
            xw=by_start[..., :weights],
            xx=by_start[..., weights:size] + np.eye(starts.shape[1]),
            x=by_start[..., -1] - starts,
        )

    def aimed_at(self, normal: Normal, jacobian: Floats, residual: Floats, starts: Floats) -> Normal:
        """The same equations for another residual, which has been divided by their variance."""
        edges = self._cell_edges
        pulls = np.array([residual[first:stop] @ jacobian[first:stop] for first, stop in pairwise(edges)])
        weights = len(normal.w)
        by_start = pulls[:, weights : weights + starts.shape[1]] - starts
        return Normal(normal.ww, pulls[:, :weights].sum(axis=0), normal.xw, normal.xx, by_start)

    def _through_softmax(self, chunk: Floats, logits: Floats) -> None:
        """Row k becomes √p_k (J_k − Σ p_j J_j), whose square is the Hessian of the log loss."""
        chances = np.maximum(softmax(logits.reshape(-1, self.y.shape[1])), 1e-30)[..., None]
        rows = chunk.reshape(len(chances), self.y.shape[1], chunk.shape[1])
        rows -= (chances * rows).sum(axis=1, keepdims=True)
        rows *= np.sqrt(chances)
