"""The one score by which searches rank their candidates and pruners their subnets. Lower is better.

    score = (error + floor) · size^exponent · penalty

The error blends the validation error with the training error. Each search names its own constants in a `ScoreRule`.
"""

from dataclasses import dataclass

import numpy as np

from tinysid.training.objective import Objective

ROUNDING = 1e-9  # errors closer than this are the same: both models are exact


@dataclass(frozen=True)
class ScoreRule:
    """Twice the size must lower the error by 70% of `size_exponent`: by 1.4%, if that is 0.02.

    A few validation rows can flatter a model or be hard on it, so the training error has the share `training_share`
    in a geometric mean. An overfitted model gains little by that: its training error counts as no less than
    `least_training` of its validation error. `floor` makes errors that are too small to matter count as equal, and
    `free_size` makes the first few links cost next to nothing.
    """

    size_exponent: float
    free_size: int = 1
    training_share: float = 0.0
    least_training: float = 0.0
    floor: float = ROUNDING

    def __call__(self, validation_error: float, size: int, training_error: float = 0.0, penalty: float = 1.0) -> float:
        training_error = max(training_error, self.least_training * validation_error)
        error = validation_error ** (1 - self.training_share) * training_error**self.training_share
        return (error + self.floor) * (size + self.free_size) ** self.size_exponent * penalty


def final_prediction_error(training_error: float, parameters: float, observations: float) -> float:
    """The training error, raised by what the parameters can be expected to have overfitted (Akaike's FPE)."""
    spare = max(observations - parameters, observations / 4)  # the formula has a pole where none are spare
    return training_error * (1 + 2 * parameters / spare) ** 0.5


def subnet_score(validation_error: float, expected_error: float) -> float:
    """For pruning, which keeps a subnet of each size and so needs no penalty on size: the mean of two estimates of the
    error on new data. Either alone is a poor guide on a short log. `validation_error` is NaN if there is none.
    """
    score = expected_error if np.isnan(validation_error) else (expected_error + validation_error) / 2
    return score if np.isfinite(score) else np.inf


def is_close(error: float, reference: float, tolerance: float) -> bool:
    """Whether an error is no more than the share `tolerance` above a reference."""
    return error <= (1 + tolerance) * reference + ROUNDING


def baseline_error(objective: Objective) -> float:
    """The error of always answering with the training mean."""
    guess = objective.samples.loss.best_constant(objective.trained_mean())
    cells = objective.validation_cells if objective.validation_cells.any() else objective.trained_cells
    return objective.error(np.broadcast_to(guess, objective.y.shape), cells)
