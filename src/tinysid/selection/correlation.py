"""Correlation along time, for series with missing values."""

import numpy as np

from tinysid.arrays import Floats
from tinysid.training.objective import Objective
from tinysid.training.result import Trained

MOST_ROWS, FEWEST_INDEPENDENT = 8000, 20


def standardized(values: Floats) -> Floats:
    """Columns with zero mean and unit length. Missing values, and flat columns, become zero."""
    known = ~np.isnan(values)
    centred = np.where(known, values - values.sum(axis=0, where=known) / np.maximum(known.sum(axis=0), 1), 0)
    varies = np.ptp(centred, axis=0) > 1e-13 * np.abs(values).max(axis=0, where=known, initial=0)
    return centred / np.where(varies & centred.any(axis=0), np.linalg.norm(centred, axis=0), np.inf)


def spectra(values: Floats, lags: int) -> np.ndarray:
    """Of the standardized columns, padded so that no lag up to `lags` wraps round."""
    return np.fft.rfft(standardized(values), 1 << (len(values) + lags).bit_length(), axis=0)


def autocorrelation(values: Floats, lags: int) -> Floats:
    """Each column's, at lags 0 to `lags`."""
    return np.fft.irfft(np.square(np.abs(spectra(values, lags))), axis=0)[: lags + 1]


def correlation_time(series: Floats) -> float:
    """How many rows are worth one independent value: 1 + 2 Σ ρ, summed until ρ first falls to zero."""
    correlation = autocorrelation(series[:, None], len(series) // 2)[1:, 0]
    return 1 + 2 * float(correlation[: np.argmax(np.append(correlation, 0) <= 0)].sum())


def error_correlation_time(trained: Trained, objective: Objective) -> float:
    """Of the errors as training weighs them. A penalty is that much weaker against the data than it looks."""
    errors = np.zeros(objective.y.shape)
    errors[objective.trained_cells] = objective.evaluate(trained.network, trained.starts).residual
    if not np.isfinite(errors).all():
        return 1.0
    columns = [column[known][:MOST_ROWS] for column, known in zip(errors.T, objective.trained_cells.T, strict=True)]
    times = [correlation_time(column) for column in columns if len(column) > 3]
    return float(np.clip(np.mean(times or [1]), 1, max(objective.count / errors.shape[1] / FEWEST_INDEPENDENT, 1)))
