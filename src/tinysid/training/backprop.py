"""Classic backpropagation through time, by Werbos's ordered derivatives."""

from dataclasses import replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.network.running import Tape
from tinysid.training.descent import Schedule, descend
from tinysid.training.objective import Objective
from tinysid.training.result import Trained


class Backpropagation:
    """E = 1/(2P) Σ_t Σ_k (y_k(t) − d_k(t))² over the P trained rows, and its gradient by the trainable weights.

    For a classifier E is the mean log loss. Each segment runs from its start in `start`, which is not trained.
    """

    def __init__(self, start: Trained, objective: Objective) -> None:
        self.network, self.objective = start.network, objective
        self.states = objective.states(start.network, start.starts)
        self.cells = objective.row_weighted(objective.trained_cells)
        self.tapes = {rows: Tape(start.network, rows) for rows in set(np.diff(objective.edges).tolist())}

    def __call__(self, weights: Floats) -> tuple[float, Floats]:
        objective, weight = self.objective, self.network.with_trainable(weights).weight
        loss = objective.samples.loss
        total, gradient = 0.0, np.zeros(len(weight))
        for (first, stop), at, state in zip(objective.segments, objective.edges, self.states, strict=False):
            tape, own = self.tapes[stop - first], slice(at, at + stop - first)
            outputs = tape.forward(weight, objective.samples.u[first:stop], state.copy())
            total += loss.total(objective.y[own], outputs, self.cells[own])
            gradient += tape.backward(-loss.residuals(objective.y[own], outputs) * self.cells[own])[0]
        patterns = objective.count / objective.y.shape[1]
        return total / patterns, gradient[self.network.trainable] / patterns


def backpropagate(start: Trained, objective: Objective, schedule: Schedule) -> Trained:
    network = start.network
    descent = descend(Backpropagation(start, objective), network.weight[network.trainable], schedule)
    trained = Trained.of(network.with_trainable(descent.parameters), objective, start.starts, start.decay)
    return replace(trained, stop=descent.stop, history=descent.history)
