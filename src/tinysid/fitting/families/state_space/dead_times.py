"""Guessing how long each input takes to show in each output."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tinysid.arrays import Floats
from tinysid.data.gaps import interpolated
from tinysid.training.samples import Samples
from tinysid.training.state_space import Tap

LONGEST, MOST_ROWS = 1000, 12_000
TIME_CONSTANTS = (0.01, 1.5, 6, 25, 100, 400)


def scanned_taps(samples: Samples, *, changes: bool) -> tuple[Tap, ...]:
    """For each input and output, the delay at which smoothed copies of the input and its square explain most.

    With `changes`, from row to row: that is deaf to drift, and more easily misled by noise.
    """
    longest = min(LONGEST, int(np.diff(samples.records).max()) // 4, MOST_ROWS // 4)
    u, y = samples.u[:MOST_ROWS, samples.usable], np.nan_to_num(interpolated(samples.y[:MOST_ROWS]))
    if longest < 2 or not u.size:
        return tuple((int(index), 0) for index in samples.usable)
    banks = [_bank(column) for column in u.T]
    if changes:
        banks, y = [np.diff(bank, axis=0) for bank in banks], np.diff(y, axis=0)
    y = y[longest:] - y[longest:].mean(axis=0)
    scans = [_Scan(np.column_stack([bank, np.ones(len(bank))]), longest) for bank in banks]
    explained, delays = np.zeros((len(scans), *y.shape)), np.zeros((len(scans), y.shape[1]), dtype=np.int64)
    shares = np.zeros(delays.shape)
    for _ in range(1 if len(scans) == 1 else 3):  # each input in turn, on what the others leave
        for index, scan in enumerate(scans):
            rest = y - explained.sum(axis=0) + explained[index]
            delays[index], explained[index] = scan.best(rest)
            shares[index] = 1 - np.square(rest - explained[index]).sum(axis=0) / (np.square(rest).sum(axis=0) + 1e-300)
    taps = []
    for index, own, share in zip(samples.usable, delays, shares, strict=True):
        ordered = np.unique(own[share >= min(0.3, share.max())])
        taps += [(int(index), int(delay)) for delay in ordered[np.diff(ordered, prepend=-9) > 4]]
    return tuple(taps)


def _bank(column: Floats) -> Floats:
    """The input and its square through first-order lags."""
    lags = np.array([time for time in TIME_CONSTANTS if time < max(len(column) / 8, 2)])
    size = 1 << (2 * len(column)).bit_length()
    poles = np.exp(-1 / lags)
    responses = np.fft.rfft((1 - poles) * poles ** np.arange(min(len(column), 8000))[:, None], size, axis=0)
    signals = [column - column[0], (column**2 - column[0] ** 2) / 2]
    return np.hstack([np.fft.irfft(np.fft.rfft(s, size)[:, None] * responses, axis=0)[: len(column)] for s in signals])


class _Scan:
    """Regressions on one bank of features at every delay up to `longest`, over the same rows of the outputs."""

    def __init__(self, bank: Floats, longest: int) -> None:
        self.bank, self.longest, self.rows = bank, longest, len(bank) - longest
        entering, leaving = bank[:longest][::-1], bank[self.rows :][::-1]
        steps = entering[:, :, None] * entering[:, None] - leaving[:, :, None] * leaving[:, None]
        grams = np.concatenate([(bank[longest:].T @ bank[longest:])[None], steps]).cumsum(axis=0)
        self.inverses = np.linalg.inv(grams + np.diag(1e-7 * np.square(bank).sum(axis=0) + 1e-12))
        self.size = 1 << len(bank).bit_length()
        self.spectra = np.fft.rfft(bank, self.size, axis=0)

    def best(self, y: Floats) -> tuple[Floats, Floats]:
        """Each output's delay, which is 0 unless another is clearly better, and what the features explain at it."""
        products = self.spectra[:, :, None] * np.fft.rfft(y, self.size, axis=0).conj()[:, None]
        crossed = np.fft.irfft(products, axis=0)[self.longest :: -1]
        weights = self.inverses @ crossed
        total = np.square(y).sum(axis=0)
        left = np.maximum(total - (weights * crossed).sum(axis=1), 1e-9 * total)
        delays = np.where(left.min(axis=0) < (0.9 - 20 / self.rows) * left[0], left.argmin(axis=0), 0)
        delays[delays > 0.97 * self.longest] = 0  # still rising at the edge: a periodic input, not a delay
        windows = sliding_window_view(self.bank, self.rows, axis=0)
        fits = [weights[delay, :, k] @ windows[self.longest - delay] for k, delay in enumerate(delays)]
        return delays, np.column_stack(fits)
