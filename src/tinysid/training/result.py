"""What a solver returns."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from tinysid.arrays import Floats
from tinysid.network.network import Network
from tinysid.progress import current_progress
from tinysid.training.objective import Objective

FIRST_DAMPING = 1e-3


class Stop(StrEnum):
    """Why training stopped."""

    SOLVED = "solved directly"
    TOLERANCE = "reached the tolerance"
    CONVERGED = "converged"
    VALIDATION = "the validation error stopped falling"
    STEP_LIMIT = "reached the step limit"
    EPOCH_LIMIT = "reached the epoch limit"
    STALLED = "stalled"
    OSCILLATING = "oscillating"
    DIVERGED = "diverged"
    TIME_LIMIT = "reached the time limit"
    INTERRUPTED = "interrupted"


def early_stop() -> Stop | None:
    """The reason, if the user or the clock has asked work to wind down."""
    if not current_progress().stopped():
        return None
    return Stop.INTERRUPTED if current_progress().interrupted else Stop.TIME_LIMIT


@dataclass(frozen=True, eq=False)
class Trained:
    """A network, with the starting state of each of an objective's segments and its errors on that objective.

    `decay` is the strength of the penalty on its weights, and `damping` lets least squares carry on where it was.
    """

    network: Network
    starts: Floats
    error: float = np.inf
    validation_error: float = np.nan
    cost: float = np.inf
    stop: Stop = Stop.SOLVED
    history: tuple[float, ...] = ()
    decay: float = 1.0
    damping: float = FIRST_DAMPING

    @staticmethod
    def of(network: Network, objective: Objective, starts: Floats | None = None, decay: float = 1.0) -> "Trained":
        """Score a network as it is, from these starts or from zero."""
        starts = np.zeros((len(objective.segments), network.plan.dynamic)) if starts is None else starts
        run = objective.evaluate(network, starts)
        error, validation_error = (
            objective.error(run.outputs, c) for c in (objective.trained_cells, objective.validation_cells)
        )
        return Trained(network, starts, error, validation_error, run.cost, decay=decay)

    def judged_on(self, objective: Objective) -> "Trained":
        """With its errors on another objective over the same segments."""
        errors = Trained.of(self.network, objective, self.starts)
        return replace(self, error=errors.error, validation_error=errors.validation_error, cost=errors.cost)

    @property
    def estimated_error(self) -> float:
        """The validation error, or the training error if there are no validation rows."""
        return self.error if np.isnan(self.validation_error) else self.validation_error
