"""What is left over: how the error grows with the horizon, and what it is correlated with."""

from dataclasses import dataclass

import numpy as np

from tinysid.analysis.comparison import Comparison, Run, quietly, rms
from tinysid.arrays import Floats, Ints
from tinysid.model.intervals import deviations
from tinysid.selection.correlation import autocorrelation, spectra

HORIZONS = (1, 2, 5, 10, 20, 50, 100, 200)
STRETCHES, MOST_ROWS, FEWEST_ROWS = 4, 6000, 1200
FILTER_WORK = 3e7  # rows × states³ for one horizon
CORRELATED_ROWS = 200_000  # on so many, chance correlations are far below those that are reported
CONFIDENCE = 0.99
MATERIAL = 0.1  # on a long log a smaller correlation can be certain, and still explain under 1% of the error


@dataclass(frozen=True, eq=False)
class Horizons:
    """Errors over the deviation, by horizon and output, all on the same `rows` rows.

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
    model, longest = comparison.model, max(len(run.u) for run in comparison.judged)
    steps = [step for step in HORIZONS if step == 1 or 5 * step <= longest - comparison.warmup]
    lead_in = comparison.warmup + int(model.network.plan.depth[: len(model.inputs)].max(initial=0))
    skipped = min(lead_in + steps[-1], max(longest // 2, comparison.warmup))
    budget = int(np.clip(FILTER_WORK / (model.network.plan.dynamic + 1) ** 3, FEWEST_ROWS, MOST_ROWS))
    ahead, repeated, free = [], [], []
    for run, rows in _stretches(comparison.judged, budget, skipped):
        u, y = run.u[rows], run.measured[rows]
        if np.isnan(u).all(axis=0).any():
            u = np.where(np.isnan(u).all(axis=0), [(signal.low + signal.high) / 2 for signal in model.inputs], u)
        with quietly():
            ahead.append([(y - model.predict(u, y, step))[skipped:] for step in steps])
        repeated.append([y[skipped:] - y[(np.arange(skipped, len(y)) - step).clip(0)] for step in steps])
        free.append((y - run.modelled[rows])[skipped:])
    errors, repeats = np.concatenate(ahead, axis=1), np.concatenate(repeated, axis=1)
    curves = (np.array([rms(one) for one in each]) / comparison.deviations for each in (errors, repeats))
    free_run = rms(np.vstack(free)) / comparison.deviations
    return Horizons(np.array(steps), next(curves), next(curves), free_run, errors[0], errors.shape[1])


def _stretches(runs: list[Run], budget: int, skipped: int) -> list[tuple[Run, slice]]:
    runs = [run for run in runs if len(run.u) > skipped]
    if sum(len(run.u) for run in runs) <= budget:
        return [(run, slice(None)) for run in runs]
    length = budget // STRETCHES
    pieces = [
        (run, slice(first, first + skipped + length))
        for run in runs
        for first in range(0, len(run.u) - skipped, length)
        if not np.isnan(run.measured[first + skipped : first + skipped + length]).all()
    ] or [(runs[0], slice(None))]
    count = min(len(pieces), max(STRETCHES, budget // max(len(run.u) for run in runs)))
    return [pieces[int((index + 0.5) * len(pieces) / count)] for index in range(count)]


@dataclass(frozen=True, eq=False)
class Correlations:
    """`auto` is by lag and output. `cross` is by lag, output and input; at a positive lag the input comes first.

    `parallel_map` is the deviation of `cross` if the two were unrelated, by Bartlett's formula: √(Σ ρ_e ρ_u / N).
    Slow signals agree by chance far more than 1/√N suggests.
    """

    lags: Ints
    auto: Floats
    cross: Floats
    spread: Floats

    @property
    def bounds(self) -> Floats:
        return deviations(CONFIDENCE) * self.spread

    @property
    def peaks(self) -> Floats:
        """The largest correlation of each error with each earlier input."""
        return np.abs(self.cross[self.lags >= 0]).max(axis=0)

    @property
    def suspect(self) -> list[tuple[int, int]]:
        """(output, input) pairs whose peak is more than chance gives at any of so many lags, the strongest first."""
        limit = deviations(1 - (1 - CONFIDENCE) / max(self.cross[self.lags >= 0].size, 1)) * self.spread
        pairs = np.argwhere(self.peaks > np.maximum(limit, MATERIAL)).tolist()
        return sorted(((output, cause) for output, cause in pairs), key=lambda pair: -self.peaks[pair])


def _correlated_rows(comparison: Comparison) -> Ints:
    """The judged rows past each warm-up; of a very long log, a few stretches of them."""
    rows = np.flatnonzero(comparison.counted)
    if len(rows) <= CORRELATED_ROWS:
        return rows
    stretches = rows[: len(rows) // (length := CORRELATED_ROWS // 20) * length].reshape(-1, length)
    useful = stretches[comparison.scored[stretches].any(axis=1)]
    return useful[:: -(-len(useful) // 20)].ravel() if len(useful) else rows[-CORRELATED_ROWS:]


def correlations(comparison: Comparison) -> Correlations:
    """Of the free-run residuals. Records are set apart by missing values, so that no lag reaches across two."""
    longest, dead_time = max(len(run.u) for run in comparison.judged), int(comparison.model.network.delay.max())
    reach = max(min(50 + dead_time, (longest - comparison.warmup) // 4), 1)
    rows = _correlated_rows(comparison)
    table = np.hstack([comparison.residuals[rows], comparison.u[rows]])
    table[~comparison.scored[rows]] = np.nan
    breaks = np.flatnonzero((np.diff(rows) > 1) | np.isin(rows[1:], comparison.starts)) + 1
    table = np.insert(table, np.repeat(breaks, reach), np.nan, axis=0)
    residuals, u = np.hsplit(table, [comparison.residuals.shape[1]])
    lags, own = np.arange(-reach, reach + 1), autocorrelation(table, min(20 * reach, len(table) // 4 + reach))
    by_residual, by_input = np.hsplit(own, [residuals.shape[1]])
    of_inputs = spectra(u, reach).conj()
    cross = [np.fft.irfft(one[:, None] * of_inputs, axis=0)[lags] for one in spectra(residuals, reach).T]
    taper = 2 * np.linspace(1, 0, len(own), endpoint=False)[:, None]
    taper[0] = 1
    counts = np.maximum((~np.isnan(residuals)).sum(axis=0), 1)[:, None]
    spread = np.sqrt(np.maximum((taper * by_residual).T @ by_input, 0) / counts)
    return Correlations(lags, by_residual[: reach + 1], np.stack(cross, axis=1), spread)
