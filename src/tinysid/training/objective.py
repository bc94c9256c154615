"""The free-run error that every solver minimises, and its Gauss-Newton equations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.jit.linking import address
from tinysid.network.kernels import sensitivities
from tinysid.network.network import Network
from tinysid.network.running import Sensitivities, full_states, run_segments
from tinysid.training.losses import softmax as softmax
from tinysid.training.normal_equations import Derivatives, Normal, Targets, normal_equations, residuals
from tinysid.training.samples import Samples

EXACT = 1e-22  # a mean squared error that is only rounding


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One free run. `cost` is twice the negative log likelihood: N log(variance), or the deviance of a classifier.

    A penalty on that scale weighs less as the fit gets better, so that a log with no noise is fitted exactly.
    """

    outputs: Floats
    residual: Floats
    roots: Floats
    variance: float
    cost: float


class Objective:
    """A free run over `segments` (first, stop) of the samples, each from a starting state that is trained too.

    Rows marked in `validation` are simulated but not trained on, so one run gives both errors.
    `skip` starts each record that many rows late, where past inputs are known.
    `whitening` a trains on e(t) − a e(t − 1), which suits a drifting disturbance or an integrator.
    `importance` weighs each output's error. Unless `stable`, a linear core may train to be unstable.
    `floor` is added to the variance.
    """

    def __init__(
        self,
        samples: Samples,
        validation: Bools | None = None,
        segments: Ints | None = None,
        *,
        skip: int = 0,
        whitening: Floats | float = 0.0,
        importance: Floats | float = 1.0,
        stable: bool = True,
        floor: float = EXACT,
    ) -> None:
        self.samples, self.validation, self.whitening, self.importance = samples, validation, whitening, importance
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
        self.stable, self.floor = stable, floor

        y = samples.y[self.rows]
        self.y, measured = np.nan_to_num(y), ~np.isnan(y)
        self.validation_cells = measured & (False if validation is None else validation[self.rows, None])
        self.trained_cells = measured & ~self.validation_cells
        self.count = max(int(self.trained_cells.sum()), 1)

        follows = np.roll(self.trained_cells, 1, axis=0)
        follows[self.edges[:-1]] = False
        self.gain = self.trained_cells * np.where(follows, 1.0, np.sqrt(1 - np.square(whitening))) * importance
        self.carry = (self.trained_cells & follows) * np.multiply(whitening, importance)
        cell_edges = np.append(0, np.cumsum(self.trained_cells.sum(axis=1)))[self.edges]
        self.wanted = Targets(
            *(samples.u, self.segments, self.edges, cell_edges, self.y, self.gain, self.carry),
            *(self.count, float(floor), bool(samples.labels)),
        )

    def changed(self, **changes: Any) -> "Objective":
        """The same objective but for the given arguments, as in `changed(validation=None)` to train on every row."""
        names = ("samples", "validation", "segments", "whitening", "importance", "stable", "floor")
        return Objective(**{name: getattr(self, name) for name in names} | changes)

    def trained_mean(self) -> Floats:
        """Of each output."""
        return (self.y * self.trained_cells).sum(axis=0) / np.maximum(self.trained_cells.sum(axis=0), 1)

    def states(self, network: Network, starts: Floats) -> Floats:
        return full_states(network, starts, self.samples.u, self.segments[:, 0], self.origins)

    def run(self, network: Network, starts: Floats, probes: Ints | None = None) -> Floats:
        """The outputs, or the units in `probes`, at `rows`."""
        return run_segments(network, self.samples.u, self.segments, self.states(network, starts), probes)

    def evaluate(self, network: Network, starts: Floats) -> Evaluation:
        outputs, residual = self.run(network, starts), np.empty(self.wanted.cell_edges[-1])
        roots = np.empty(len(residual) * self.wanted.classes)
        return Evaluation(outputs, residual, roots, *residuals(self.wanted, outputs, starts.ravel(), residual, roots))

    def error(self, outputs: Floats, cells: Bools) -> float:
        return self.samples.loss.error(self.y, outputs, cells)

    def normal(self, network: Network, starts: Floats, run: Evaluation) -> Normal:
        """The Gauss-Newton equations of `run.cost`, for the trainable weights and the starts."""
        normal, states = Normal.empty(len(network.trainable), starts), self.states(network, starts)
        normal_equations(self.wanted, self.derivatives(network), states, run.residual, run.roots, run.variance, normal)
        return normal

    def derivatives(self, network: Network, most_stored: int = 0) -> Derivatives:
        own = Sensitivities(network)
        stored = self.count * own.width <= most_stored and not self.samples.labels
        jacobian = np.empty((self.count, own.width)) if stored else own.jacobian
        product = np.empty((own.width, own.width))
        kernel = address(sensitivities, *own.arguments, jacobian[0], 0, self.y, self.gain, self.carry, jacobian)
        return Derivatives(kernel, own.arguments, own.ring, own.first_ring, jacobian, product, own.chunk, stored)
