"""Batch gradient descent with a fixed or a variable step: the driver of the delta rule and of backpropagation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tinysid.arrays import Floats
from tinysid.training.result import Stop, early_stop
from tinysid.watch import watch

ErrorAndGradient = Callable[[Floats], tuple[float, Floats]]


@dataclass(frozen=True)
class Schedule:
    """`step_rule` is fixed, bold (the bold driver) or line (a line search). `tolerance` is on the error E."""

    step_size: float = 0.1
    step_rule: str = "fixed"
    tolerance: float = 1e-4
    epochs: int = 1000


@dataclass(frozen=True, eq=False)
class Descent:
    """The best parameters met, the error before the first epoch and after each, and why it stopped."""

    parameters: Floats
    history: tuple[float, ...]
    stop: Stop


@np.errstate(all="ignore")
def descend(function: ErrorAndGradient, parameters: Floats, schedule: Schedule) -> Descent:
    """parameters −= step · gradient, once an epoch."""
    error, gradient = function(parameters)
    history, best, best_error = [error], parameters, error
    watch().stage("Training", schedule.epochs)
    while not (stop := _reason_to_stop(history, schedule) or early_stop()):
        parameters = parameters - schedule.step_size * gradient
        error, gradient = function(parameters)
        history.append(error)
        if error < best_error:
            best, best_error = parameters, error
        watch().advance()
    return Descent(best, tuple(history), stop)


def _reason_to_stop(history: list[float], schedule: Schedule) -> Stop | None:
    if not history[-1] < 1e6 * (history[0] + 1):
        return Stop.DIVERGED
    if history[-1] <= schedule.tolerance:
        return Stop.TOLERANCE
    return Stop.EPOCH_LIMIT if len(history) > schedule.epochs else None
