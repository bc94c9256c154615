"""Whether an input's suspect values are true: if so, the outputs answer them."""

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.data.gaps import interpolated
from tinysid.fitting.prepare.faults import thresholds
from tinysid.fitting.prepare.scaling import standard_scaling
from tinysid.training.linear_start import ridge


def have_no_effect(u: Floats, y: Floats, index: int, suspect: Bools) -> bool:
    """Whether the outputs are explained far better if an input's suspect values are replaced by interpolation.

    Not if clipping them to the range of the rest does better still: a plant may saturate on a true pulse.
    """
    logged = u[:, index]
    rest = np.where(suspect, np.nan, logged)
    clipped = np.clip(logged, np.nanmin(rest), np.nanmax(rest))
    arx = _Arx(u, y, index, suspect)
    if not arx.usable:
        return False

    def cost(column: Floats) -> float:
        return len(arx.rows) * float(np.log(arx.squared_residuals(column).sum(axis=0)).sum())

    mended = cost(rest)
    return cost(logged) - mended > thresholds.EVIDENCE and mended - cost(clipped) < thresholds.EVIDENCE_OF_SATURATION


def outputs_move_unexplained(u: Floats, y: Floats, index: int, held: Bools) -> bool:
    """Whether some output is far less predictable while an input seems to hold, as it is if the input really moves."""
    arx = _Arx(u, y, index, held)
    during = held[arx.rows]
    if not arx.usable or during.all() or not during.any():
        return False
    squares = arx.squared_residuals(u[:, index], fitted=~during)
    by_chance = 1 + thresholds.UNEXPLAINED_SIGMAS * np.sqrt(2 / during.sum())
    limit = max(thresholds.UNEXPLAINED_VARIANCE, by_chance) * squares[~during].mean(axis=0)
    return bool(np.any(squares[during].mean(axis=0) > limit))


class _Arx:
    """A linear one-step model, with lags enough for a dead time on one input, on the rows round its suspect values."""

    def __init__(self, u: Floats, y: Floats, index: int, suspect: Bools) -> None:
        self.lags = min(thresholds.INPUT_LAGS, len(y) // thresholds.ROWS_PER_LAG)
        output_lags = min(thresholds.OUTPUT_LAGS, self.lags)
        rows = np.arange(1, len(y))
        counts = np.cumsum(suspect)
        after_suspects = counts[rows] > counts[np.maximum(rows - self.lags, 0)]
        self.rows = np.union1d(_subsampled(rows[after_suspects]), _subsampled(rows))
        outputs = _standardised(y[:, : thresholds.MOST_ARX_SIGNALS])
        others = _standardised(np.delete(u, index, axis=1)[:, : thresholds.MOST_ARX_SIGNALS])
        self.targets = outputs[self.rows]
        self.known = np.column_stack(
            [
                _lagged(outputs, self.rows - 1, output_lags),
                _lagged(others, self.rows, thresholds.OTHER_INPUT_LAGS),
                np.ones(len(self.rows)),
            ]
        )
        self.usable = len(self.rows) > 2 * (self.known.shape[1] + self.lags)

    def squared_residuals(self, column: Floats, fitted: Bools | slice = slice(None)) -> Floats:
        regressors = np.hstack([self.known, _lagged(_standardised(column[:, None]), self.rows, self.lags)])
        residuals = self.targets - regressors @ ridge(regressors[fitted], self.targets[fitted])
        return residuals**2 + thresholds.ROUNDING


def _subsampled(rows: Ints) -> Ints:
    return rows[:: len(rows) // thresholds.MOST_ARX_ROWS + 1]


def _lagged(values: Floats, rows: Ints, lags: int) -> Floats:
    """The first value stands for those before it, so that the answer to an early suspect is seen too."""
    return values[np.maximum(rows[:, None] - np.arange(lags), 0)].reshape(len(rows), lags * values.shape[1])


def _standardised(values: Floats) -> Floats:
    filled = np.nan_to_num(interpolated(values))
    return standard_scaling(filled).apply(filled)
