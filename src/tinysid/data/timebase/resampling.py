"""Putting a log's rows on an even grid."""

import math
from itertools import pairwise

import numpy as np

from tinysid.arrays import Floats
from tinysid.data.timebase.timing import Timing


def onto_grid(
    u: Floats, y: Floats, timing: Timing, target: float | None, *, asked: bool, labels: bool
) -> tuple[list[tuple[Floats, Floats]], Floats | None]:
    """Each run's inputs and outputs at the sample time `target`, and each row's place among them, end to end.

    The places are None if the rows are the samples. Unless resampling was `asked` for, an even log keeps its own grid.
    """
    step, inputs = timing.step, u.shape[1]
    bounds = list(pairwise([*timing.starts, len(y)]))
    regrid = bool(step and target and (not timing.even or (asked and abs(target / step - 1) > 1e-6)))
    if timing.order is None and timing.times is None and not regrid:
        return [(u[start:end], y[start:end]) for start, end in bounds], None
    assert step is not None and target is not None
    order = np.arange(len(y)) if timing.order is None else timing.order
    values = np.hstack([u, y])[order]
    times = step * np.arange(len(y)) if timing.times is None else timing.times
    runs = []
    places = np.empty(len(y))
    offset = 0
    for start, end in bounds:
        since = times[start:end] - times[start]
        at, samples = _merge_repeats(since, values[start:end])
        if regrid:
            columns = [
                _resample(at, column, step, target, labels and place == inputs)
                for place, column in enumerate(samples.T)
            ]
            samples = np.column_stack(columns)
        else:
            samples = _fill_dropouts(at, samples, step, inputs)
        within = np.round(since / (target if regrid else step), 6)
        places[order[start:end]] = offset + within.clip(0, len(samples) - 1)
        offset += len(samples)
        runs.append((samples[:, :inputs].copy(), samples[:, inputs:].copy()))
    return runs, places


def _merge_repeats(times: Floats, values: Floats) -> tuple[Floats, Floats]:
    """One row for each stamp, with each column's last value at that stamp."""
    group = np.cumsum(np.diff(times, prepend=times[0]) > 0)
    if group[-1] == len(times) - 1:
        return times, values
    merged = np.full((group[-1] + 1, values.shape[1]), np.nan)
    for target, column in zip(merged.T, values.T, strict=True):
        known = np.flatnonzero(~np.isnan(column))
        last = known[np.diff(group[known], append=-1) != 0]
        target[group[last]] = column[last]
    return np.unique(times), merged


def _fill_dropouts(times: Floats, values: Floats, step: float, inputs: int) -> Floats:
    """Add the samples that an even log lost. Only the first `inputs` columns are interpolated: an invented output
    would be scored, and would show a predictor the next measurement."""
    slots = np.rint(times / step).astype(np.int64)
    filled = np.full((slots[-1] + 1, values.shape[1]), np.nan)
    for place in range(inputs):
        filled[:, place] = np.interp(np.arange(len(filled)), slots, values[:, place])
    filled[slots] = values
    return filled


def _resample(times: Floats, column: Floats, step: float, target: float, labels: bool = False) -> Floats:
    """A column at times 0, target, 2 target..., from samples that are about `step` apart. `times` start at 0."""
    grid = target * np.arange(math.floor(times[-1] / target + 1e-6) + 1)
    known = ~np.isnan(column)
    if labels:
        return column[np.rint(np.interp(grid, times, np.arange(len(times)))).astype(np.int64)]
    if not known.any():
        return np.full(len(grid), np.nan)
    if target > 1.1 * step and len(grid) > 1:
        factor = math.ceil(target / step - 1e-6)
        if not np.allclose(np.diff(times), target / factor, rtol=1e-3, atol=0):
            factor *= 4  # the corners of straight-line interpolation would alias on a coarser grid
        fine = target / factor * np.arange(math.floor(times[-1] / target * factor + 1e-6) + 1)
        result = _decimate(np.interp(fine, times[known], column[known]), factor)[: len(grid)]
    else:
        result = np.interp(grid, times[known], column[known])
    if not known.all():  # a missing value stays missing, unless a known one is about as near
        result[_distance(grid, times[known]) > _distance(grid, times) + target / 2] = np.nan
    return result


def _decimate(signal: Floats, factor: int) -> Floats:
    """A zero-phase filter that is flat to 0.6 of the new Nyquist frequency, and 60 dB down from there on."""
    from scipy.signal import firwin, resample_poly

    taps = firwin(20 * factor + 1, 0.8 / factor, window=("kaiser", 6.0))
    return resample_poly(signal, 1, factor, window=taps, padtype="antireflect")


def _distance(points: Floats, times: Floats) -> Floats:
    """From each point to the nearest of the sorted times."""
    after = np.searchsorted(times, points).clip(0, len(times) - 1)
    return np.minimum(np.abs(times[after] - points), np.abs(times[(after - 1).clip(0)] - points))
