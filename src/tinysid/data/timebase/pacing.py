"""A stream's stamps, checked as they come: what `timing` does for a whole log, without looking ahead."""

import math
from collections.abc import Container
from functools import cache

import numpy as np

from tinysid.data.timebase.timing import JITTER, LONGEST_BRIDGE, SAME_STEP, SET_BACK, UNEVEN_SAME_STEP, find_timing
from tinysid.errors import DataError, warn

FEWEST_STAMPS = 8  # different ones, from which the sample time is first judged
FEWEST_EVEN_STAMPS = 3  # the same, if they are evenly spaced
WINDOW = 1000  # rows, over which it is judged later on


class Pacing:
    """`step` is the model's sample time. If it has none, the stream's own is taken as soon as it shows."""

    def __init__(self, step: float | None, max_gap: float | None, source: str) -> None:
        self.step, self.max_gap, self.source = step, max_gap, source
        self.warn_once = cache(lambda message: warn(f"{source}: {message}"))
        self._times: list[float] = []  # the latest stamps
        self._checksums: list[float] = []  # of their rows
        self._unchecked = 0  # rows since the window was last judged
        self._sampled: float | None = None  # the stamp of the last row that became a sample
        self._since = 0  # samples since then, with no stamp of their own
        self._tick = math.inf  # the shortest step so far, which is the clock's resolution if stamps are coarse

    def check_step(self, step: float, tolerance: float = SAME_STEP) -> None:
        if self.step and abs(step / self.step - 1) > tolerance:
            raise DataError(
                f"{self.source} has a sample time of {step:.6g} s, but the model has {self.step:.6g} s. Only a file "
                f"can be resampled, with --resample {self.step:.9g}. If the stamps are wrong, add "
                f"--sample-time {self.step:.9g}"
            )

    def advance(
        self, seconds: list[float], checksums: list[float], malformed: Container[int]
    ) -> tuple[list[int], list[int]]:
        """How many samples each row lies after the one before, and the rows that start a new run.

        `seconds` count from the last stamp of the call before. A row that moves on by 0 samples is left out.
        """
        latest = self._times[-1] if self._times else 0.0
        times = [latest + since for since in seconds]
        for time, checksum in zip(times, checksums, strict=True):
            if not math.isnan(time):
                self._times.append(time)
                self._checksums.append(checksum)
                self._unchecked += 1
        if 2 * self._unchecked >= min(len(self._times), WINDOW):
            self._check_window(max(WINDOW, len(times)))
        moves = [1] * len(times)
        restarts: list[int] = []
        if self.step is None:
            return moves, restarts
        for row, time in enumerate(times):
            if math.isnan(time):
                # A malformed line may be no sample at all. If it was one, the next stamp shows a dropout.
                if row in malformed and self._sampled is not None:
                    moves[row] = 0
                self._since += moves[row]
            elif (move := self._move(time, self.step)) is None:
                restarts.append(row)
            else:
                moves[row] = move
        return moves, restarts

    def _move(self, time: float, step: float) -> int | None:
        """The samples from the last one to this stamp; None across a gap."""
        if self._sampled is None:
            self._sampled = time
            return 1
        elapsed = time - self._sampled
        if 0 < elapsed < self._tick:
            self._tick = elapsed
        if not self._since and abs(elapsed - step) < JITTER * step:  # the usual case
            self._sampled = time
            return 1
        coarse = self._tick > 1.5 * step
        if coarse and elapsed == 0:
            self._since += 1
            return 1
        if -SET_BACK * step <= elapsed < JITTER * step:
            self.warn_once("a row that repeats a stamp or comes late is answered, but not learnt from")
            return 0
        move = max(1, math.ceil(elapsed / step - 0.51) - self._since)
        if coarse and self._since and 0 < elapsed < 1.5 * self._tick:
            move = 1
        self._sampled = time
        self._since = 0
        if elapsed < 0 or (elapsed > self.max_gap if self.max_gap else move > LONGEST_BRIDGE + 1):
            self.warn_once("at a gap in time, or a jump back, the model's state starts again")
            return None
        if move > 1:
            self.warn_once("a short dropout is filled: inputs are interpolated and outputs missing")
        return move

    def _check_window(self, kept: int) -> None:
        """Judge the order and the sample time early, and then each time that half the window is new."""
        del self._times[:-kept], self._checksums[:-kept]
        times = np.array(self._times)
        stamps, steps = len(np.unique(times)), np.diff(times)
        evenly_spaced = stamps >= FEWEST_EVEN_STAMPS and np.ptp(steps) < JITTER * np.abs(steps).min()
        if stamps < FEWEST_STAMPS and not (evenly_spaced and self.step):
            return
        self._unchecked = 0
        if np.sum(steps < 0) > 4 * np.sum(steps > 0):
            raise DataError(f"{self.source} has its newest row first. A stream cannot be sorted; give it as a file")
        timing = find_timing(times, lambda: [np.array(self._checksums)], str, self.max_gap)
        if timing.step:
            self.step = self.step or timing.step
            # Jitter at the ends of a short window may be worth two steps.
            self.check_step(timing.step, SAME_STEP + 2 / stamps if timing.even else UNEVEN_SAME_STEP)
        if not timing.even:
            self.warn_once("the stamps are uneven, so each row is taken as the nearest sample")
