"""State-space models as ordered networks: a linear core, and the hidden units that bend it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinysid.arrays import Floats
from tinysid.network.builder import Builder
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.training.objective import Objective
from tinysid.training.result import Trained
from tinysid.training.samples import Samples

Tap = tuple[int, int]  # an input and its delay


@dataclass(frozen=True, eq=False)
class StateSpace:
    """[x(k); y(k)] = matrix · [x(k − 1); taps(k); 1]."""

    matrix: Floats
    states: int
    taps: tuple[Tap, ...]

    def network(
        self, samples: Samples, hidden: Sequence[Kind] = (), rng: np.random.Generator | None = None, spread: float = 0.6
    ) -> Network:
        """Hidden units read what the core reads, and add to what it writes with weights that start at zero."""
        builder = Builder(samples.inputs, samples.outputs)
        bends = [builder.unit(f"h{index + 1}", kind) for index, kind in enumerate(hidden)]
        states = [builder.unit(f"x{index + 1}") for index in range(self.states)]
        outputs = [builder.unit(name, signal=True) for name in samples.outputs]
        values = [*((state, 1) for state in states), *self.taps, (builder.one, 0)]
        for unit, row in zip(states + outputs, self.matrix, strict=True):
            builder.connect(values, unit, row)
            builder.connect(((bend, 0) for bend in bends), unit, np.zeros(len(bends)))
        for bend in bends:
            assert rng is not None
            weights = rng.normal(0, spread / np.sqrt(max(len(values) - 1, 1)), len(values))
            weights[-1] = rng.normal(0, spread)
            builder.connect(values, bend, weights)
        return builder.build(outputs)

    def taken_from(self, trained: Trained, objective: Objective) -> tuple["StateSpace", Floats]:
        """The trained form of this linear model, and its starts, with states of zero mean and unit covariance."""
        network, count = trained.network, self.states
        first = network.input_count + 1
        values = [*((first + index, 1) for index in range(count)), *self.taps, (first - 1, 0)]
        matrix = np.zeros_like(self.matrix)
        columns = [values.index(value) for value in zip(network.source, network.delay, strict=True)]
        matrix[network.target - first, columns] = network.weight

        states = objective.run(network, trained.starts, np.arange(first, first + count))
        mean = states.mean(axis=0)
        variances, axes = np.linalg.eigh((states - mean).T @ (states - mean) / len(states))
        deviations = np.sqrt(np.maximum(variances, 1e-8 * variances.max(initial=1e-8)))
        forward, back = (axes / deviations).T, axes * deviations
        matrix[:, -1] += matrix[:, :count] @ mean
        matrix[:count, -1] -= mean
        matrix[:, :count] = matrix[:, :count] @ back
        matrix[:count] = forward @ matrix[:count]
        return StateSpace(matrix, count, self.taps), (trained.starts - mean) @ forward.T
