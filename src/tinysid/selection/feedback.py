"""Whether an input was set by a controller, from the log alone.

A controller acts on the present output, and a plant with feedthrough on the present input, so that a link within one
row does not say which is the cause. Each test here is one way in which feedback gives itself away.
"""

from dataclasses import dataclass

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.data.gaps import interpolated
from tinysid.training.linear_start import ridge
from tinysid.training.samples import Samples

MOST_ROWS, FEWEST_ROWS, ROWS_PER_REGRESSOR = 4000, 60, 15
MOST_LAGS, INPUT_LAG_FACTOR = 8, 4  # an input's own past reaches further, so that the outputs add no memory of it
MOST_INPUTS = 12  # with more, the regressions cost more than the fit
# A gain is the logarithm of the factor by which the error in foretelling an input falls.
LAGGED_GAIN, PRESENT_GAIN = 0.05, 0.03  # from past outputs, and from the present ones
BULK_GAIN = 1.0  # more on the median row than in squares, where setpoint steps count
LAW_GAIN, INTEGRAL_GAIN = 1.5, 1.0  # from a law in the outputs, and from its integral term
CHANCE = 10.0  # over the number of rows: five times the standard deviation of a gain by chance
LEAST_EFFECT = 0.01  # in standard deviations of the input; weaker feedback biases nothing
LEAST_ROUGHNESS = 1e-3  # a smoother input is matched by any outputs of a noise-free plant
LEAST_MOVING_SHARE = 0.3  # of the rows; a controller moves its input all the time
JUMP = 8.0  # times the input's median unforeseen move
LEAST_CORRELATION = 0.3
LEAST_EXCITATION = 0.05  # the share of an input's standard deviation that a controller's law must leave
SLOW_INPUT = 0.5  # the share of an input's standard deviation that its own past leaves unforeseen
REWEIGHTINGS = 12
ROUNDING = 1e-6


@dataclass(frozen=True)
class Feedback:
    """The `inputs` that follow the outputs. If `unexcited`, nothing else moves them: the log shows the controller."""

    inputs: tuple[int, ...] = ()
    unexcited: bool = False

    def __bool__(self) -> bool:
        return bool(self.inputs)


def find_feedback(samples: Samples) -> Feedback:
    inputs, outputs = len(samples.usable), samples.y.shape[1]
    lags = min(len(samples) // ROWS_PER_REGRESSOR // (INPUT_LAG_FACTOR * inputs + outputs), MOST_LAGS)
    rows = rows_with_past(samples, INPUT_LAG_FACTOR * lags, MOST_ROWS)
    if lags < 2 or len(rows) < FEWEST_ROWS or not 0 < inputs <= MOST_INPUTS:
        return Feedback()
    u, y = samples.u[:, samples.usable], interpolated(samples.y)
    own_past = np.column_stack([past(u, rows, INPUT_LAG_FACTOR * lags), np.ones(len(rows))])
    regressors = np.hstack([y[rows], past(y, rows, lags), own_past])
    longest = slice(*samples.records[np.argmax(np.diff(samples.records))])
    controlled, unexcited = [], 0
    for index, column in zip(samples.usable.tolist(), u.T, strict=True):
        moving = column[rows] != column[rows - 1]
        if moving.sum() < max(LEAST_MOVING_SHARE * len(rows), 2 * regressors.shape[1]):
            continue
        tests = _Regressions(column[rows[moving]], regressors[moving], outputs, lags)
        by_law = tests.follows_a_law(_has_integral_action(column[longest], y[longest]))
        if by_law or tests.follows_past_outputs() or tests.opposes_the_output() or tests.holds_but_for_jumps():
            controlled.append(index)
        unexcited += by_law and _has_a_fixed_setpoint(column[longest], y[longest])
    return Feedback(tuple(controlled), bool(unexcited == inputs))


class _Regressions:
    """Of one input: on past inputs, then on past outputs too, and then on the present outputs too.

    `regressors` has the present outputs, their past, and the inputs' past. Rows at which the input jumps are left out
    of `errors`, since a step of the setpoint would outweigh all that the controller does in between.
    """

    def __init__(self, u: Floats, regressors: Floats, outputs: int, lags: int) -> None:
        self.u, self.y, self.everything = u, regressors[:, :outputs], regressors
        self.all_past, own_past = regressors[:, outputs:], regressors[:, outputs * (lags + 1) :]
        moves = np.abs(u - own_past @ ridge(own_past, u))
        calm = moves <= JUMP * np.median(moves)
        self.errors = [_spread(x[calm], u[calm]) for x in (own_past, self.all_past, regressors)]
        self.chance = CHANCE / calm.sum()
        self.at_once = ridge(regressors[calm], u[calm])[:outputs]
        self.output = int(np.argmax(np.abs(self.at_once)))

    def _helps(self, without: float, given: float, least_gain: float) -> bool:
        return np.log(without / given) > max(least_gain, self.chance) and without**2 - given**2 > LEAST_EFFECT**2

    def follows_past_outputs(self) -> bool:
        """Granger's test."""
        return self._helps(self.errors[0], self.errors[1], LAGGED_GAIN)

    def opposes_the_output(self) -> bool:
        """Negative feedback moves the input against the way in which input and output go together in the long run."""
        in_the_long_run = np.mean(self.u * self.y[:, self.output])
        opposed = np.sign(self.at_once[self.output]) * in_the_long_run < -LEAST_CORRELATION
        return opposed and self._helps(self.errors[1], self.errors[2], PRESENT_GAIN)

    def holds_but_for_jumps(self) -> bool:
        """The input goes with the present outputs, but not where it jumps. Feedthrough would pass a jump on too."""
        if np.log(self.errors[1] / self.errors[2]) < PRESENT_GAIN:
            return False
        in_squares = np.log(_spread(self.all_past, self.u) / _spread(self.everything, self.u))
        in_bulk = np.log(_median_error(self.all_past, self.u) / _median_error(self.everything, self.u))
        return in_bulk > in_squares + BULK_GAIN + self.chance * self.everything.shape[1]

    def follows_a_law(self, integral_action: bool) -> bool:
        """The outputs give the input almost exactly.

        So they do for a plant with feedthrough and little noise. Two of three more signs are therefore needed: a
        negative gain, integral action, and an input that wanders as a load does.
        """
        own_past, _, everything = self.errors
        signs = self.at_once[self.output] < 0, integral_action, own_past < SLOW_INPUT
        exact = np.log(own_past / everything) > LAW_GAIN and own_past > LEAST_ROUGHNESS
        return bool(exact and np.count_nonzero(signs) >= 2)


def _has_integral_action(u: Floats, y: Floats) -> bool:
    """Whether the running sum of the outputs is needed to explain one record's input."""
    changes = np.diff(y, axis=0, prepend=y[:1])
    with_pd = np.column_stack([y, changes, np.roll(changes, 1, axis=0), np.ones(len(y))])
    with_pid = np.column_stack([with_pd, y.cumsum(axis=0) / len(y), np.linspace(0, 1, len(y))])
    return np.log(_spread(with_pd, u) / _spread(with_pid, u)) > INTEGRAL_GAIN


def _has_a_fixed_setpoint(u: Floats, y: Floats) -> bool:
    """Whether a PID law explains one record's input: what it leaves of the moves sums to the setpoint's effect."""
    rows = 4 + np.flatnonzero(u[4:] != u[3:-1])  # not while the input is saturated
    regressors = np.column_stack([past(y, rows + 1, 4), u[rows - 1] - u[rows - 2], np.ones(len(rows))])
    moves = u[rows] - u[rows - 1]
    return (
        len(rows) > FEWEST_ROWS
        and np.cumsum(moves - regressors @ ridge(regressors, moves)).std() < LEAST_EXCITATION * u.std()
    )


def _spread(regressors: Floats, target: Floats) -> float:
    """The standard deviation of what least squares leaves."""
    left = target - regressors @ ridge(regressors, target)
    return float(np.sqrt(left @ left / max(len(left) - regressors.shape[1], 1))) + ROUNDING


def _median_error(regressors: Floats, target: Floats) -> float:
    """Of a regression that ignores outliers, by reweighting for a Cauchy loss."""
    weights = np.ones(len(target))
    for _ in range(REWEIGHTINGS):
        left = target - regressors @ ridge(regressors * weights[:, None], target * weights)
        median = float(np.median(np.abs(left))) + ROUNDING
        weights = 1 / np.hypot(1, left / (2 * median))
    return median


def rows_with_past(samples: Samples, lags: int, most: int) -> Ints:
    """At most `most` measured rows, spread along the log, that have this many rows before them in their record."""
    rows = np.flatnonzero(~np.isnan(samples.y).any(axis=1))
    rows = rows[rows - samples.origins(rows) >= lags]
    return rows[:: len(rows) // most + 1]


def past(values: Floats, rows: Ints, lags: int) -> Floats:
    """The values at the `lags` rows before each of `rows`, side by side."""
    return values[rows[:, None] - 1 - np.arange(lags)].reshape(len(rows), lags * values.shape[1])
