"""What a method is given, and how its model is scored."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.plants.dynamics import Controller

# A model: the free run for some inputs, given the outputs of their first rows (perhaps of none).
Simulate = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Log:
    """One unbroken record. `wrong` marks the values that a fault has spoilt, for `u` and `y` side by side."""

    u: np.ndarray
    y: np.ndarray
    setpoint: np.ndarray | None = None
    wrong: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Case:
    """The model is fitted to `training`. It sees the first `warmup` outputs of each of `tests`, and is scored after.

    `level_unknown` says that the training log had a load, so that the mean error does not count.
    An unstable plant has no free run, so its model is run under the `controller`, on the test's setpoint.
    """

    training: list[Log]
    tests: list[Log]
    warmup: int = 0
    level_unknown: bool = False
    controller: Controller | None = None

    def errors(self, simulate: Simulate) -> list[np.ndarray]:
        """On the scored rows of each test."""
        errors = []
        for test in self.tests:
            warmup = self._warmup(test)
            y = self._under_control(simulate, test) if self.controller else simulate(test.u, test.y[:warmup])
            error = (y - test.y)[warmup:]
            errors.append(error - np.nanmean(error, axis=0) if self.level_unknown else error)
        return errors

    def relative(self, errors: list[np.ndarray]) -> float:
        """Each output's RMSE over its standard deviation in the tests, averaged."""
        truth = np.vstack([test.y[self._warmup(test) :] for test in self.tests])
        return float(np.mean(np.sqrt(np.nanmean(np.vstack(errors) ** 2, axis=0)) / np.nanstd(truth, axis=0)))

    def error(self, simulate: Simulate) -> float:
        return self.relative(self.errors(simulate))

    def _warmup(self, test: Log) -> int:
        return min(self.warmup, len(test.y) // 4)

    def _under_control(self, simulate: Simulate, test: Log) -> np.ndarray:
        """The test is at rest through the warm-up, and the controller's bias is the input there."""
        u, y, warmup = test.u.copy(), test.y.copy(), self._warmup(test)
        act = self.controller.start(y[0, 0])
        for row in range(warmup, len(u)):
            u[row] = u[row - 1]  # all that a model with feedthrough can be given, before the controller has acted
            y[row] = simulate(u[: row + 1], test.y[:warmup])[row]
            u[row] = test.u[0] + act(test.setpoint[row, 0], y[row, 0])
        return y
