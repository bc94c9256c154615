"""Sensor and logger faults. Each spoils a log in place, and returns which of its values are now wrong."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

# Takes the inputs and outputs side by side; the first column is an input, and the last an output.
Fault = Callable[[np.ndarray, Generator], np.ndarray]
INPUT, OUTPUT, ALL = slice(0, 1), slice(-1, None), slice(None)


def _stretches(rows: int, count: int, shortest: int, longest: int, rng: Generator) -> list[slice]:
    """One in each of `count` equal parts of the log, clear of its ends."""
    part, stretches = rows // count, []
    for start in range(0, count * part, part):
        length = int(rng.integers(shortest, longest + 1))
        first = start + int(rng.integers(5, part - length - 5))
        stretches.append(slice(first, first + length))
    return stretches


def dropouts(signals: slice, fill: float, longest: int) -> Fault:
    def spoil(log: np.ndarray, rng: Generator) -> np.ndarray:
        wrong = np.zeros(log.shape, dtype=bool)
        for rows in _stretches(len(log), 3, 1, min(longest, len(log) // 15), rng):
            wrong[rows, signals] = True
        log[wrong] = fill
        return wrong

    return spoil


def frozen(signals: slice) -> Fault:
    def spoil(log: np.ndarray, rng: Generator) -> np.ndarray:
        wrong = np.zeros(log.shape, dtype=bool)
        for rows in _stretches(len(log), 1, len(log) // 20, len(log) // 7, rng):
            log[rows, signals] = log[rows.start - 1, signals]
            wrong[rows, signals] = True
        return wrong

    return spoil


def spikes(signals: slice) -> Fault:
    """Of 3 to 30 standard deviations, either way."""

    def spoil(log: np.ndarray, rng: Generator) -> np.ndarray:
        wrong, size = np.zeros(log.shape, dtype=bool), log[:, signals].std(axis=0)
        for rows in _stretches(len(log), 5, 1, 2, rng):
            log[rows, signals] += rng.choice([-3, 3]) * 10 ** rng.random() * size
            wrong[rows, signals] = True
        return wrong

    return spoil


def repeated(signals: slice) -> Fault:
    """A historian stores a value every 2 to 6 rows, not always a whole number, and the export repeats it."""

    def spoil(log: np.ndarray, rng: Generator) -> np.ndarray:
        period, rows = rng.choice([2, 2.5, 10 / 3, 4, 6]), np.arange(len(log))
        stored = np.searchsorted(rows // period, rows // period)
        log[:, signals] = log[stored, signals]
        wrong = np.zeros(log.shape, dtype=bool)
        wrong[stored != rows, signals] = True
        return wrong

    return spoil


FAULTS = {
    "dropouts": dropouts(OUTPUT, 0.0, 12),
    "long dropouts": dropouts(OUTPUT, 0.0, 80),
    "fill values": dropouts(OUTPUT, -9999.0, 40),
    "input dropouts": dropouts(INPUT, 0.0, 20),
    "frozen output": frozen(OUTPUT),
    "frozen input": frozen(INPUT),
    "hung logger": frozen(ALL),
    "spikes": spikes(OUTPUT),
    "input spikes": spikes(INPUT),
    "slow historian": repeated(OUTPUT),
}
