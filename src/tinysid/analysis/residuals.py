"""A model's errors on a log: how they grow with the horizon, and what they are correlated with."""

import math
from dataclasses import dataclass

import numpy as np

from tinysid.analysis.comparison import ComparedRecord, Comparison, quietly, rms
from tinysid.arrays import Floats, Ints
from tinysid.model.intervals import deviations
from tinysid.model.simulator import predicted
from tinysid.selection.correlation import autocorrelation, spectra

HORIZONS = (1, 2, 5, 10, 20, 50, 100, 200)
ROWS_PER_HORIZON = 5  # a horizon is tried only on a record this many times as long
STRETCHES, MOST_ROWS, FEWEST_ROWS = 4, 6000, 1200  # of a long log, for the horizons
FILTER_WORK = 3e7  # rows × states³ for one horizon

LAGS = 50  # past the model's longest delay
CORRELATED_ROWS = 200_000  # on so many, chance correlations are far below those that are reported
CORRELATED_STRETCHES = 20
BARTLETT_REACH = 20  # autocorrelations are summed over this many times the lags that are shown
CONFIDENCE = 0.99
MATERIAL = 0.1  # on a long log a smaller correlation can be certain, and still explain under 1% of the error


@dataclass(frozen=True, eq=False)
class Horizons:
    """Errors over the standard deviation, by horizon and output, all on the same `rows` rows.

    `last_value` is the error of repeating the last measurement. `one_step` holds the residuals at horizon 1.
    """

    steps: Ints
    model: Floats
    last_value: Floats
    free_run: Floats
    one_step: Floats
    rows: int


def horizons(comparison: Comparison) -> Horizons:
    """On all of a short log, and on a few stretches of a long one."""
    model, plan = comparison.model, comparison.model.network.plan
    longest = max((record.part for record in comparison.judged), key=len)
    steps = [step for step in HORIZONS if step == 1 or ROWS_PER_HORIZON * step <= len(longest) - longest.unscored]
    # Each stretch starts anew, so its first rows only set the state and fill the delays.
    lead_in = longest.unscored + int(plan.depth[: len(model.inputs)].max(initial=0)) + steps[-1]
    skipped = min(lead_in, max(len(longest) // 2, longest.unscored))
    budget = int(np.clip(FILTER_WORK / (plan.dynamic + 1) ** 3, FEWEST_ROWS, MOST_ROWS))

    ahead, repeated, free = [], [], []
    for rows in _stretches(comparison, budget, skipped):
        u, y = comparison.u[rows], comparison.measured[rows]
        u = np.where(np.isnan(u).all(axis=0), [signal.middle for signal in model.inputs], u)
        with quietly():
            ahead.append([(y - predicted(model, u, y, step))[skipped:] for step in steps])
        scored = np.arange(skipped, len(y))
        repeated.append([y[scored] - y[np.maximum(scored - step, 0)] for step in steps])
        free.append((y - comparison.modelled[rows])[skipped:])

    def relative(errors: Floats) -> Floats:
        return rms(errors) / comparison.standard_deviations

    errors = np.concatenate(ahead, axis=1)
    return Horizons(
        steps=np.array(steps),
        model=np.array([relative(one) for one in errors]),
        last_value=np.array([relative(one) for one in np.concatenate(repeated, axis=1)]),
        free_run=relative(np.vstack(free)),
        one_step=errors[0],
        rows=errors.shape[1],
    )


def _stretches(comparison: Comparison, budget: int, skipped: int) -> list[slice]:
    """Rows of single records, about `budget` in all besides the first `skipped` of each, spread over the log."""
    records: list[ComparedRecord] = [record for record in comparison.judged if len(record.part) > skipped]
    lengths = [len(record.part) for record in records]
    if sum(lengths) <= budget:
        return [record.rows for record in records]
    length, pieces = budget // STRETCHES, []
    for record in records:
        for first in range(record.rows.start, record.rows.stop - skipped, length):
            stop = min(first + skipped + length, record.rows.stop)
            if comparison.scored[first + skipped : stop].any():
                pieces.append(slice(first, stop))
    if not pieces:
        return [records[0].rows]
    count = min(len(pieces), max(STRETCHES, budget // max(lengths)))
    return [pieces[int((index + 0.5) * len(pieces) / count)] for index in range(count)]


@dataclass(frozen=True, eq=False)
class Correlations:
    """`auto` is by lag and output. `cross` is by lag, output and input; at a positive lag the input comes first.

    `standard_errors` are those of `cross` if the two were unrelated, by Bartlett's formula: √(Σ ρ_e ρ_u / N).
    Slow signals agree by chance far more than 1/√N suggests.
    """

    lags: Ints
    auto: Floats
    cross: Floats
    standard_errors: Floats

    @property
    def bounds(self) -> Floats:
        return deviations(CONFIDENCE) * self.standard_errors

    @property
    def peaks(self) -> Floats:
        """The largest correlation of each error with each earlier input."""
        return np.abs(self.cross[self.lags >= 0]).max(axis=0)

    @property
    def suspect(self) -> list[tuple[int, int]]:
        """(output, input) pairs whose peak is more than chance gives at any of so many lags, the strongest first."""
        tests = max(self.cross[self.lags >= 0].size, 1)
        limit = deviations(1 - (1 - CONFIDENCE) / tests) * self.standard_errors  # Bonferroni's correction
        peaks = self.peaks
        pairs = [(output, cause) for output, cause in np.argwhere(peaks > np.maximum(limit, MATERIAL)).tolist()]
        return sorted(pairs, key=lambda pair: -peaks[pair])


def correlations(comparison: Comparison) -> Correlations:
    """Of the free-run residuals."""
    longest = max(len(record.part) - record.part.unscored for record in comparison.judged)
    reach = max(min(LAGS + int(comparison.model.network.delay.max()), longest // 4), 1)
    outputs, lags = comparison.residuals.shape[1], np.arange(-reach, reach + 1)
    table = _residuals_and_inputs(comparison, reach)
    residuals, u = np.hsplit(table, [outputs])

    input_spectra = spectra(u, reach).conj()
    cross = [np.fft.irfft(one[:, None] * input_spectra, axis=0)[lags] for one in spectra(residuals, reach).T]

    auto = autocorrelation(table, min(BARTLETT_REACH * reach, len(table) // 4 + reach))
    of_residuals, of_inputs = np.hsplit(auto, [outputs])
    taper = 2 * np.linspace(1, 0, len(auto), endpoint=False)[:, None]  # each lag but 0 stands for its negative too
    taper[0] = 1
    counts = np.maximum((~np.isnan(residuals)).sum(axis=0), 1)[:, None]
    standard_errors = np.sqrt(np.maximum((taper * of_residuals).T @ of_inputs, 0) / counts)
    return Correlations(lags, of_residuals[: reach + 1], np.stack(cross, axis=1), standard_errors)


def _residuals_and_inputs(comparison: Comparison, reach: int) -> Floats:
    """Side by side. Unbroken stretches are set apart by missing values, so that no lag reaches across two."""
    rows = _correlated_rows(comparison)
    table = np.hstack([comparison.residuals[rows], comparison.u[rows]])
    table[~comparison.scored[rows]] = np.nan
    breaks = np.flatnonzero((np.diff(rows) > 1) | np.isin(rows[1:], comparison.starts)) + 1
    return np.insert(table, np.repeat(breaks, reach), np.nan, axis=0)


def _correlated_rows(comparison: Comparison) -> Ints:
    """The judged rows past each warm-up; of a very long log, a few stretches of them."""
    rows = np.flatnonzero(comparison.counted)
    if len(rows) <= CORRELATED_ROWS:
        return rows
    length = CORRELATED_ROWS // CORRELATED_STRETCHES
    stretches = rows[: len(rows) - len(rows) % length].reshape(-1, length)
    useful = stretches[comparison.scored[stretches].any(axis=1)]
    if not len(useful):
        return rows[-CORRELATED_ROWS:]
    return useful[:: math.ceil(len(useful) / CORRELATED_STRETCHES)].ravel()
