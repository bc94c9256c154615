"""Test signals within ±1, and disturbances of unit standard deviation. `time` is the plant's time constant, in rows."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

COLOUR_POLE, WANDER_POLE = 0.9, 0.995


def steps(rows: int, time: float, rng: Generator) -> np.ndarray:
    """Levels that cover the range evenly, in random order, each held for 0.3 to 3 time constants."""
    mean_hold = min(1.65 * time, rows / 8)
    holds = np.ceil(rng.uniform(0.18, 1.82, rows) * mean_hold).astype(int)
    count = int(np.searchsorted(np.cumsum(holds), rows)) + 1
    return np.repeat(rng.permutation(np.linspace(-1, 1, count)), holds[:count])[:rows]


def multisine(rows: int, time: float, rng: Generator) -> np.ndarray:
    """Random phases, with a spectrum that is flat up to the plant's bandwidth and falls from there."""
    frequency = 2 * np.pi * np.fft.rfftfreq(rows)
    amplitude = np.where((frequency > 0) & (frequency < 10 / time), 1 / np.hypot(1, frequency * time / 2), 0)
    wave = np.fft.irfft(amplitude * np.exp(2j * np.pi * rng.random(len(frequency))), rows)
    return wave / np.abs(wave).max()


def bump(rows: int, time: float, rng: Generator) -> np.ndarray:
    """One step up, and one back."""
    wave = np.zeros(rows)
    wave[int(rows * rng.uniform(0.1, 0.2)) : int(rows * rng.uniform(0.5, 0.6))] = 1
    return wave


def white(rows: int, rng: Generator) -> np.ndarray:
    return rng.normal(size=rows)


def coloured(rows: int, rng: Generator) -> np.ndarray:
    return _standardised(lfilter([1], [1, -COLOUR_POLE], white(rows, rng)))


def wandering(rows: int, rng: Generator) -> np.ndarray:
    return _standardised(lfilter([1], [1, -WANDER_POLE], white(rows, rng)))


def stepping(rows: int, rng: Generator) -> np.ndarray:
    """Five changes of level, at random rows."""
    changes = np.sort(rng.choice(np.arange(1, rows), 5, replace=False))
    return _standardised(rng.normal(size=6)[np.searchsorted(changes, np.arange(rows), side="right")])


def drifting(rows: int, rng: Generator) -> np.ndarray:
    return _standardised(np.arange(rows) * rng.choice([-1.0, 1.0]))


# The poles of the linear process that describes each disturbance best.
POLES = {white: [], coloured: [COLOUR_POLE], wandering: [WANDER_POLE], stepping: [0.998], drifting: [0.999, 0.999]}


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()
